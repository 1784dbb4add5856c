"""The conclusions and the report of a prediction. The modules that word a validation load only if there is one."""

from pathlib import Path

from polyomic.findings.prediction import Predicted
from polyomic.findings.redaction import redact_note
from polyomic.formatting import format_count
from polyomic.report.pages import render_template, write_page

#: The topics of the notes that the first screen shows as warnings.
WARNING_TOPICS = ("scale", "is_unusual", "unknown class", "recognition", "untestable", "benefit", "arms")


def format_prediction_conclusions(predicted: Predicted) -> list[str]:
    """Return the conclusions that `Prediction.answers` and the report give, a sentence or two each."""
    if predicted.scores is None:
        sample_count = format_count(len(predicted.predictions), "sample")
        return [f"Predicted {sample_count}. Without outcomes, nothing is validated."]
    from polyomic.report.validation import format_validation_conclusions

    return format_validation_conclusions(predicted)


def write_prediction_report(predicted: Predicted, directory: Path) -> None:
    """Write `report.html` and any figures into `directory`."""
    context = {
        "findings": predicted,
        "settings": predicted.settings,
        "sentences": format_prediction_conclusions(predicted),
        "warnings": [note.text for note in predicted.notes if note.topic in WARNING_TOPICS],
        "notes": [redact_note(note).text for note in predicted.notes],
    }
    if predicted.scores is None:
        write_page(render_template("prediction.html", figures=(), **context), [], directory)
    else:
        from polyomic.report.validation import write_validation_report

        write_validation_report(predicted, context, directory)
