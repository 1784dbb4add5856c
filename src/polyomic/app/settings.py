"""The commands that the app runs, and their settings as the plain values of a TOML file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, TypeAdapter, ValidationError

from polyomic.analysis.external.dataset_shift import ScaleMode
from polyomic.exceptions import InputError
from polyomic.messages import Message
from polyomic.study.config import InputConfig, StudyConfig, convert_validation_error, make_study_config

type Command = Literal["run", "markers", "explore", "predict"]
type Settings = dict[str, Any]

#: The settings that hold paths. Only the files step changes them.
FILE_SETTINGS = ("samples", "data", "views", "annotations", "gene_sets", "targets")
#: The setting that holds a network address, which the app refuses.
ADDRESS_SETTING = "scheduler"
#: A form lists this many columns or samples, and takes others as text.
MAX_LISTED_NAMES = 200


class Option(NamedTuple):
    """What the command line declares about a setting."""

    metavar: str
    help: Message


@dataclass(frozen=True)
class CommandLine:
    """What the app takes from the command line, which it cannot import."""

    #: By command and setting.
    options: Mapping[str, Mapping[str, Option]]
    #: Takes a command, its argument and its settings, and returns a line for a shell.
    format_command: Callable[[str, Path, Mapping[str, Any]], str]


@dataclass(frozen=True, kw_only=True)
class PredictionConfig(InputConfig):
    """The keywords of `execute_prediction` that need a default or a conversion from text."""

    id: str | None = None
    view_ids: dict[str, str] = field(default_factory=dict)
    group: str | None = None
    patients: tuple[str, ...] = ()
    scale: ScaleMode = "check"
    top: Annotated[int, Field(ge=0)] = 0
    prevalence: float | None = None
    recalibrate: bool = False


_PREDICTION_ADAPTER = TypeAdapter(PredictionConfig)


@cache
def get_setting_schemas(command: Command) -> dict[str, dict[str, Any]]:
    """Return the JSON schema of each setting, without references."""
    schemas = _get_field_schemas(TypeAdapter(StudyConfig))
    return schemas | _get_field_schemas(_PREDICTION_ADAPTER) if command == "predict" else schemas


def _get_field_schemas(adapter: TypeAdapter[Any]) -> dict[str, dict[str, Any]]:
    schema = adapter.json_schema()

    def inline_references(node: Any) -> Any:
        if isinstance(node, dict):
            definition = schema["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else {}
            return {key: inline_references(value) for key, value in (definition | node).items() if key != "$ref"}
        return [inline_references(item) for item in node] if isinstance(node, list) else node

    return inline_references(schema["properties"])


def list_editable_settings(command: Command, command_line: CommandLine) -> list[str]:
    """Return the settings of `command` that a form may change."""
    excluded_names = {*FILE_SETTINGS, ADDRESS_SETTING}
    return [
        name
        for name in command_line.options[command]
        if name in get_setting_schemas(command) and name not in excluded_names
    ]


def make_prediction_config(settings: Mapping[str, Any]) -> PredictionConfig:
    try:
        return _PREDICTION_ADAPTER.validate_python(settings)
    except ValidationError as error:
        raise convert_validation_error(error, "the settings") from error


def find_settings_error(command: Command, settings: Mapping[str, Any]) -> InputError | None:
    """Return the error of the first invalid setting, without reading any file."""
    try:
        if command == "predict":
            make_prediction_config(settings)
        else:
            make_study_config({name: value for name, value in settings.items() if name != "written_in"})
    except InputError as error:
        return error
    return None


def normalise_settings(settings: Mapping[str, Any], source_name: str) -> Settings:
    """Return `settings` without empty values, and raise InputError unless the files and layouts are well-formed."""
    names = {*FILE_SETTINGS, *(setting.name for setting in fields(InputConfig))}
    config = make_study_config({name: value for name, value in settings.items() if name in names}, source_name)
    return _drop_empty_values({**settings, "gene_sets": [path.as_posix() for path in config.gene_sets]})


def _drop_empty_values(values: Mapping[str, Any]) -> Settings:
    pruned = {key: _drop_empty_values(value) if isinstance(value, dict) else value for key, value in values.items()}
    return {key: value for key, value in pruned.items() if value not in (None, "", [], {})}
