"""Running a study's command, with its events sent to the server."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from polyomic.app.message_parts import encode_message
from polyomic.app.settings import make_prediction_config
from polyomic.app.studies import Study, map_file_paths
from polyomic.app.tasks.confinement import confine_input_file, read_confined_config
from polyomic.events import Event, NoteAdded, StudyMonitor
from polyomic.predictor.persistence.model_files import load
from polyomic.report import FAILED_STAGE_TOPIC
from polyomic.report.patient_pages import assign_page_names
from polyomic.study.commands import execute_exploration, execute_marker_search, execute_prediction, execute_run

_STUDY_COMMANDS = {"run": execute_run, "markers": execute_marker_search, "explore": execute_exploration}


@dataclass(frozen=True)
class _EventSender:
    send_event: Callable[[dict[str, Any]], None]

    def handle_event(self, event: Event) -> None:
        if not isinstance(event, NoteAdded):  # the result has the notes
            self.send_event({"type": type(event).__name__, **vars(event)})


def run_study_command(study: Study, send_event: Callable[[dict[str, Any]], None]) -> dict[str, Any]:
    """Write the study's results, and return their conclusions, warnings, patients' pages and models."""
    monitor = StudyMonitor([_EventSender(send_event)])
    command, output_directory = study.metadata.command, study.results_directory
    result: Any
    if command == "predict":
        settings = map_file_paths(
            study.read_settings(), lambda path: str(confine_input_file(study, study.directory / path))
        )
        options = settings | vars(make_prediction_config(settings))
        result = execute_prediction(study.model_path, output_directory, False, monitor, **options)
        flags = []
    else:
        config = read_confined_config(study)
        result = _STUDY_COMMANDS[command](config, output_directory, False, monitor)
        flags = [*(note for note in result.notes if note.topic == FAILED_STAGE_TOPIC), *result.check.flags]
    model_files = {name: path for name, path in study.list_result_files().items() if name.endswith(".polyomic")}
    return {
        "conclusions": [encode_message(text, [*result.notes, *flags]) for text in result.answers()],
        "warnings": [encode_message(flag) for flag in flags],
        "notes": [encode_message(note) for note in result.notes],
        "pages": assign_page_names(getattr(result, "patients", {})),
        "models": {name: list(load(path).needed_features()) for name, path in model_files.items()},
    }
