"""The app's names for commands and stages. An unlisted stage is named after its key."""

from polyomic.setting_syntax import capitalise_key

COMMAND_LABELS = {
    "run": "Predict an outcome",
    "markers": "Find markers",
    "explore": "Explore",
    "predict": "Apply a model",
}
_STAGE_LABELS = {
    "reading": "Reading the files",
    "planning": "Checking the data",
    "fitting": "Cross-validation",
    "refitting": "Fitting the final model",
    "saving": "Writing the tables and the report",
}


def format_stage_label(stage: str) -> str:
    return _STAGE_LABELS.get(stage, capitalise_key(stage))
