"""Reading and writing `study.toml`, whose paths are relative to its directory."""

import os
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tomli_w

from polyomic.exceptions import InputError
from polyomic.findings.output_directory import OutputDirectory
from polyomic.io.sheets.text import read_lines
from polyomic.study.inputs import NO_OUTCOME_SETTINGS

if TYPE_CHECKING:
    from polyomic.study.config import StudyConfig

#: The second name is used if a file of the user's has the first.
CONFIG_FILE_NAMES = ("study.toml", "study_as_run.toml")
#: Settings that describe one outcome, and so are dropped if an override names another.
_OUTCOME_SETTINGS = (*NO_OUTCOME_SETTINGS, "horizon")
_PER_VIEW_SETTINGS = ("views", "view_ids", "kinds", "normalise", "impute", "annotations")


def read_study_config(path: Path, overrides: Mapping[str, Any] | None = None) -> StudyConfig:
    """Read a study file, and apply `overrides`. An override for one view keeps the values of the other views."""
    from polyomic.study.config import make_study_config  # a prediction imports this module, and has no use for that

    try:
        settings = tomllib.loads("\n".join(read_lines(path)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Put text, and Windows paths, in 'quotes'.", code="unreadable_file"
        ) from error
    original_directory = Path(str(settings.pop("written_in", path.parent)))

    def resolve_path(input_path: Path) -> Path:
        # The study file may have been moved with its data, or without.
        moved_path = path.parent / input_path.expanduser()
        original_path = Path(os.path.normpath(original_directory / input_path))
        return original_path if original_path.exists() and not moved_path.exists() else moved_path

    settings |= _map_paths(make_study_config(settings, str(path)), resolve_path)
    return make_study_config(_apply_overrides(_drop_inferred_settings(settings), overrides or {}))


def write_study_config(config: StudyConfig, staging_directory: Path, destination: OutputDirectory) -> str:
    """Write the study file for `destination` into `staging_directory`, and return its name."""
    default_name, fallback_name = CONFIG_FILE_NAMES
    name = default_name if destination.is_replaceable(default_name) else fallback_name
    (staging_directory / name).write_text(format_study_config(config, destination.path), encoding="utf-8")
    return name


def format_study_config(config: StudyConfig, directory: Path) -> str:
    """Return the text of a study file in `directory`."""
    directory = directory.resolve()

    def format_path(path: Path) -> str:
        path = path.resolve()
        has_common_ancestor = path.parts[:2] == directory.parts[:2]  # other than the root
        return (path.relative_to(directory, walk_up=True) if has_common_ancestor else path).as_posix()

    settings = config.to_json_values(exclude_none=True)
    settings |= _map_paths(config, format_path)
    # Distant inputs are unlikely to be moved together with the result.
    if any(format_path(path).startswith("../../") for path in config.list_input_paths()):
        settings["written_in"] = directory.as_posix()
    # TOML has no null.
    for parameters in settings["parameters"].values():
        parameters |= {name: "none" for name, value in parameters.items() if value is None}
    return tomli_w.dumps({name: value for name, value in settings.items() if value not in ([], {})})


def _drop_inferred_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return `settings` without the values that equal those under `inferred`, which would else count as stated."""
    stated = {name: value for name, value in settings.items() if name != "inferred"}
    for name, inferred_value in settings.get("inferred", {}).items():
        value = stated.get(name)
        if isinstance(value, dict) and isinstance(inferred_value, dict):
            stated[name] = {view: item for view, item in value.items() if item != inferred_value.get(view)}
        elif value == inferred_value:
            del stated[name]
    return stated


def _apply_overrides(settings: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    if "outcome" in overrides or "time" in overrides:
        settings = {name: value for name, value in settings.items() if name not in _OUTCOME_SETTINGS}
    if "classes" in overrides and settings.get("positive") not in overrides["classes"]:
        settings = {name: value for name, value in settings.items() if name != "positive"}
    merged = {**settings, **overrides}
    for name in overrides.keys() & _PER_VIEW_SETTINGS:
        merged[name] = settings.get(name, {}) | overrides[name]
    if "layouts" in overrides:
        layouts = settings.get("layouts", {})
        changed_layouts = {view: layouts.get(view, {}) | layout for view, layout in overrides["layouts"].items()}
        merged["layouts"] = layouts | changed_layouts
    return merged


def _map_paths(config: StudyConfig, convert_path: Callable[[Path], object]) -> dict[str, Any]:
    """Return the settings that hold paths, with `convert_path` applied to each path."""
    single_paths = {"samples": config.samples, "data": config.data, "targets": config.targets}
    return {
        "gene_sets": [convert_path(path) for path in config.gene_sets],
        "views": {view: convert_path(path) for view, path in config.views.items()},
        "annotations": {view: convert_path(path) for view, path in config.annotations.items()},
        **{name: convert_path(path) for name, path in single_paths.items() if path},
    }
