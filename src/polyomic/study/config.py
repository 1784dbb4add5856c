"""The settings of a study, in groups by subject.

`StudyConfig` inherits every group, so its attributes are the flat keys of `study.toml`. A function that needs only one
group takes that group's type.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from polyomic.data.roles import Roles
from polyomic.exceptions import InputError, make_unknown_name_error
from polyomic.messages import Setting

DEFAULT_MODELS = ("fusion", "sdgcca", "attention_moi", "linear")
DEFAULT_FOLD_COUNT = 5
#: Settings that name files or machines, which results do not share.
_LOCAL_SETTINGS = {"views", "annotations", "gene_sets", "samples", "data", "targets", "checksums", "jobs", "scheduler"}
#: The keys of a layout that select which values are read, as opposed to where they are in the file.
_VALUE_LAYOUT_KEYS = ("value", "layer", "bin", "ignore", "missing", "undetected", "flagged", "scale")


def _parse_method_names(value: object) -> tuple[str, ...]:
    """Return a list or a comma-separated string as unique lower-case names."""
    names = value.split(",") if isinstance(value, str) else value
    if not isinstance(names, list | tuple):
        raise ValueError("Give a list of names")
    return tuple(dict.fromkeys(str(name).strip().lower() for name in names))


def _parse_column_names(value: object) -> object:
    return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value


def _parse_paths(value: object) -> object:
    return [value] if isinstance(value, str | Path) else value


def _parse_folds(folds: int | str) -> int | str:
    """Return a fold count as an int, and a column name unchanged."""
    if not str(folds).removeprefix("-").isdecimal():
        return folds
    if int(folds) < 2:
        raise ValueError("Give at least 2 folds, or the name of a column")
    return int(folds)


ExperimentName = Literal["views", "components", "projections", "samples"]
_MethodNames = Annotated[tuple[str, ...], Field(min_length=1), BeforeValidator(_parse_method_names)]
_ColumnNames = Annotated[tuple[str, ...], BeforeValidator(_parse_column_names)]


@dataclass(frozen=True, kw_only=True)
class InputConfig:
    """The files of the cohort, and their layouts by view."""

    views: dict[str, Path] = field(default_factory=dict)
    samples: Path | None = None
    data: Path | None = None
    #: The column of cell types, if the rows of `data` are cells.
    cell_type: str | None = None
    layouts: dict[str, dict[str, Any]] = field(default_factory=dict)

    def get_value_layouts(self) -> dict[str, dict[str, Any]]:
        """Return the part of each view's layout that a new cohort must share with the training data."""
        return {
            view: {key: layout[key] for key in _VALUE_LAYOUT_KEYS if key in layout}
            for view, layout in self.layouts.items()
        }


@dataclass(frozen=True, kw_only=True)
class PreprocessingConfig:
    """Each view's assay type, normalisation and imputation, and the largest fraction of missing values in a feature."""

    kinds: dict[str, str] = field(default_factory=dict)
    normalise: dict[str, bool] = field(default_factory=dict)
    impute: dict[str, str] = field(default_factory=dict)
    max_missing: Annotated[float, Field(ge=0, le=1)] = 0.9


@dataclass(frozen=True, kw_only=True)
class ValidationConfig:
    """The design of the cross-validation, and the experiments on its outer folds."""

    #: None stands for `DEFAULT_FOLD_COUNT`, or for no cross-validation if the cohort is too small for that.
    folds: Annotated[int | str, AfterValidator(_parse_folds)] | None = None
    repeats: Annotated[int, Field(ge=1, le=1000)] = 1
    protocol: Literal["nested", "holdout"] = "nested"
    experiments: Annotated[tuple[ExperimentName, ...], BeforeValidator(_parse_method_names)] = ()
    permutations: Annotated[int, Field(ge=0, le=100_000)] = 0


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """The models and selectors to compare, and whether the saved model may hold training samples."""

    models: _MethodNames = DEFAULT_MODELS
    parameters: dict[str, dict[str, Any]] = field(default_factory=dict)
    select: _MethodNames = ("none",)
    grid: Literal["default", "paper"] = "default"
    keep_samples: bool = False


@dataclass(frozen=True, kw_only=True)
class MarkerConfig:
    """Whether to search for markers, the column by which effects may differ, and the files that annotate features."""

    markers: bool = True
    interaction: str | None = None
    gene_sets: Annotated[tuple[Path, ...], BeforeValidator(_parse_paths)] = ()
    annotations: dict[str, Path] = field(default_factory=dict)
    targets: Path | None = None


@dataclass(frozen=True, kw_only=True)
class ClinicalConfig:
    """The time horizon, decision threshold and populations for which predictions are evaluated."""

    horizon: Annotated[float, Field(gt=0)] | None = None
    cutoff: float | str | None = None
    prevalence: Annotated[float, Field(gt=0, lt=1)] | None = None
    subgroups: _ColumnNames = ()


@dataclass(frozen=True, kw_only=True)
class ExplorationConfig:
    """The numbers of factors and subtypes, the clustering method, and the columns that colour the plots."""

    factors: Annotated[int, Field(ge=1)] | None = None
    subtypes: Annotated[int, Field(ge=2)] | None = None
    method: Literal["factors", "snf", "nmf"] = "factors"
    colour: _ColumnNames = ()


@dataclass(frozen=True, kw_only=True)
class ExecutionConfig:
    """The random seed, and the hardware to run on."""

    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    jobs: Annotated[int, Field(ge=1)] | None = None
    device: Literal["auto", "cpu", "cuda"] = "cpu"
    scheduler: str | None = None


@dataclass(frozen=True, kw_only=True)
class ProvenanceConfig:
    """The study's title, and the versions and checksums by which a repeat detects changes."""

    title: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    checksums: dict[str, str] = field(default_factory=dict)
    #: The recorded settings that the user did not state. A repeat infers those again that were not edited since.
    inferred: dict[str, Any] = field(default_factory=dict)


# A dataclass orders its fields from the last base to the first, and `study.toml` follows that order.
@pydantic.dataclasses.dataclass(
    frozen=True, kw_only=True, config=ConfigDict(extra="forbid", coerce_numbers_to_str=True)
)
class StudyConfig(
    ProvenanceConfig,
    ExecutionConfig,
    ExplorationConfig,
    ClinicalConfig,
    MarkerConfig,
    ModelConfig,
    ValidationConfig,
    PreprocessingConfig,
    InputConfig,
    Roles,
):
    """All settings of a study, validated. The attribute names are the keys of `study.toml`."""

    def get_roles(self) -> dict[str, Any]:
        """Return the settings that name columns, as keywords of `Cohort`."""
        return {role.name: getattr(self, role.name) for role in fields(Roles)}

    def get_input_files(self) -> dict[str, Path]:
        """Return the input files and directories, under the keys of `checksums`."""
        paths = {
            "samples": self.samples,
            "data": self.data,
            **{f"view:{name}": path for name, path in self.views.items()},
            "targets": self.targets,
            **{f"annotation:{name}": path for name, path in self.annotations.items()},
            **{f"gene_sets:{number}": path for number, path in enumerate(self.gene_sets, start=1)},
        }
        return {key: path for key, path in paths.items() if path is not None}

    def list_input_paths(self) -> list[Path]:
        return list(self.get_input_files().values())

    def to_portable_dict(self) -> dict[str, Any]:
        """Return the settings as JSON values, without those that name files or machines."""
        return self.to_json_values(exclude=_LOCAL_SETTINGS)

    def to_json_values(self, **options: Any) -> dict[str, Any]:
        """Return the settings as JSON values. `options` are those of pydantic's `dump_python`."""
        return TypeAdapter(StudyConfig).dump_python(self, mode="json", **options)


def make_study_config(settings: Mapping[str, Any], source_name: str = "the settings") -> StudyConfig:
    """Validate flat `settings`. An InputError names the first invalid one, and `source_name` as its origin."""
    valid_names = [setting.name for setting in fields(StudyConfig)]
    for name in settings:
        if name not in valid_names:
            raise make_unknown_name_error(f"In {source_name} there is the unknown setting", name, valid_names)
    try:
        config = StudyConfig(**settings)
    except ValidationError as error:
        raise convert_validation_error(error, source_name) from error
    if config.entry is not None and config.time is None:
        raise InputError(t"{Setting('entry')} needs {Setting('time')} and {Setting('event')}.", code="missing_setting")
    return config


def convert_validation_error(error: ValidationError, source_name: str) -> InputError:
    """Return the first of pydantic's errors, naming its setting."""
    details = error.errors()[0]
    cause = details.get("ctx", {}).get("error")
    if isinstance(cause, InputError):  # from `Roles`; pydantic's text would lose its references to settings
        return InputError(t"In {source_name}: {cause.message}", code=cause.code, setting=cause.setting)
    reason = details["msg"].removeprefix("Value error, ").rstrip(".")
    if not details["loc"]:
        return InputError(f"In {source_name}: {reason}.", code="invalid_setting")
    name = str(details["loc"][0])
    return InputError(
        f"In {source_name}: {name} is {details['input']!r}. {reason}.", code="invalid_setting", setting=name
    )
