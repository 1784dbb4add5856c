"""The form of a command's settings, built from their schema, and the settings that a submitted form states."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, get_args

from starlette.datastructures import FormData

from polyomic.app.settings import (
    MAX_LISTED_NAMES,
    Command,
    CommandLine,
    Settings,
    get_setting_schemas,
    list_editable_settings,
)
from polyomic.io.options import OPTION_CHOICES, LayoutOptions
from polyomic.messages import Message
from polyomic.predictor.nodes.preprocessing import ImputationMethod
from polyomic.preprocessing.normalisation import ASSAY_TYPES
from polyomic.registry import METHODS, SELECTORS, TASK_NAMES
from polyomic.setting_syntax import format_setting_label, format_setting_value
from polyomic.study.inputs import FOLLOW_UP_SETTINGS, NO_OUTCOME_SETTINGS

#: The settings that apply only to follow-up, and only to an outcome column.
SURVIVAL_SETTINGS = (*FOLLOW_UP_SETTINGS, "survival_groups", "horizon")
OUTCOME_COLUMN_SETTINGS = tuple(name for name in NO_OUTCOME_SETTINGS if name not in SURVIVAL_SETTINGS)
#: Each section's title, whether it is folded, and its settings. Any other setting goes in the last.
_SECTIONS = (
    ("Outcome", False, ("outcome", "positive", "time", "event", "event_value")),
    ("Design", False, ("covariates", "group", "treatment", "control_arm")),
    ("Factors and subtypes", False, ("factors", "subtypes", "method", "colour")),
    ("Single patients", False, ("patients",)),
    ("More on the outcome", True, ("task", "classes", "order", "competing", "entry", "survival_groups", "horizon")),
    ("Roles of other columns", True, ("categorical", "confounders", "traits", "interaction", "weights")),
    ("Sample IDs and single cells", True, ("id", "view_ids", "cell_type")),
    ("Preprocessing", True, ("kinds", "normalise", "impute", "batch", "max_missing")),
    ("Models", True, ("models", "select", "grid", "markers", "keep_samples")),
    ("Validation", True, ("folds", "repeats", "protocol", "experiments", "permutations")),
    ("Clinical use", True, ("cutoff", "prevalence", "subgroups", "recalibrate")),
    ("Other options", True, ()),
)
#: The settings whose values are levels of the column that another setting names.
_LEVEL_SOURCES = {
    **dict.fromkeys(("positive", "classes", "order"), "outcome"),
    **dict.fromkeys(("event_value", "competing"), "event"),
    "control_arm": "treatment",
}
#: Lists of columns. A single column is known by its option's metavar.
_COLUMN_LIST_SETTINGS = ("covariates", "categorical", "confounders", "traits", "subgroups", "colour")
#: The settings that may name a column with another text in each row, which dates of measurement can be too.
_ID_SETTINGS = ("id", "view_ids", "confounders", "traits")
#: The names that the library validates, and the schema does not list.
_NAMED_CHOICES = {
    "task": [name for name in TASK_NAMES if name != "survival"],
    "models": list(METHODS),
    "select": ["none", *SELECTORS, "fsd+rfe"],
    "kinds": list(ASSAY_TYPES),
    "impute": list(get_args(ImputationMethod)),
}
_LIST_WIDGETS = ("select", "checkboxes", "ranking")
_NONE_CHOICES = {
    "group": "the samples are independent",
    "confounders": "adjust for nothing else",
    "cell_type": "pool all",
}


@dataclass(frozen=True)
class CohortSummary:
    """What the previews found, from which the form takes its choices."""

    #: Each has a `name`, a `summary` of its values, its `levels`, and `is_identifier`.
    columns: Sequence[Mapping[str, Any]] = ()
    view_names: Sequence[str] = ()
    sample_ids: Sequence[str] = ()
    #: Whether other columns may exist, such as the numeric ones of a table that also holds the features.
    has_unlisted_columns: bool = False


@dataclass(frozen=True)
class Control:
    """One input of a form. A `ranking` is a select for each rank."""

    name: str
    label: str
    widget: Literal["select", "checkboxes", "ranking", "checkbox", "number", "text"]
    values: list[str]
    #: Each value, with a description.
    choices: dict[str, str] = field(default_factory=dict)
    placeholder: str = ""
    #: Whether a text input takes values that `choices` lacks.
    allows_other: bool = False
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class FormField:
    """A setting with its controls: one, or one for each view."""

    name: str
    label: str
    help: Message
    controls: list[Control]
    is_set: bool
    #: The column whose levels are the choices, so that the page redraws the field when it changes.
    source_column: str = ""


@dataclass(frozen=True)
class FormSection:
    title: str
    is_folded: bool
    fields: list[FormField]


def build_form(
    command: Command, command_line: CommandLine, settings: Settings, cohort: CohortSummary
) -> list[FormSection]:
    """Return the sections with the fields of `command`, filled in from `settings`."""
    names = [name for name in list_editable_settings(command, command_line) if name != "layouts"]
    listed_names = {name for _, _, section_names in _SECTIONS for name in section_names}
    sections = []
    for title, is_folded, section_names in _SECTIONS:
        section_names = section_names or [name for name in names if name not in listed_names]
        form_fields = [
            _build_field(name, command, command_line, settings, cohort) for name in section_names if name in names
        ]
        if title == "Outcome" and command in ("explore", "predict"):
            title, is_folded = "Survival", True
        if form_fields:
            sections.append(FormSection(title, is_folded, form_fields))
    return sorted(sections, key=lambda section: section.is_folded)


def parse_form(form: FormData, command: Command, command_line: CommandLine, settings: Settings) -> Settings:
    """Return `settings` with the values of the fields that `form` has. A default is left out."""
    schemas = get_setting_schemas(command)
    new_settings = dict(settings)
    for name in set(_get_texts(form, "fields")) & set(list_editable_settings(command, command_line)):
        value = _parse_field(form, name, schemas[name], settings.get(name, schemas[name].get("default")))
        if value is None or (value == schemas[name].get("default") and value != settings.get(name)):
            new_settings.pop(name, None)
        else:
            new_settings[name] = value
    unused_names = {"survival": OUTCOME_COLUMN_SETTINGS, "column": SURVIVAL_SETTINGS}.get(
        str(form.get("outcome_type")), ()
    )
    stale_names = [name for name, source in _LEVEL_SOURCES.items() if new_settings.get(source) != settings.get(source)]
    return {name: value for name, value in new_settings.items() if name not in (*unused_names, *stale_names)}


def build_layout_controls(layout: Mapping[str, Any]) -> list[Control]:
    """Return a control for each layout option of one file."""
    controls = []
    for option in fields(LayoutOptions):
        choices = dict.fromkeys(OPTION_CHOICES.get(option.name, ()), "")
        value = layout.get(option.name, "")
        text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        label = format_setting_label(["layouts", "", option.name])
        controls.append(Control(option.name, label, "select" if choices else "text", [text], choices, "Automatic"))
    return sorted(controls, key=lambda control: control.name != "samples")


def parse_layout_form(form: FormData) -> dict[str, str]:
    return {option.name: text for option in fields(LayoutOptions) for text in _get_texts(form, option.name)}


def _build_field(
    name: str, command: Command, command_line: CommandLine, settings: Settings, cohort: CohortSummary
) -> FormField:
    schema, option = get_setting_schemas(command)[name], command_line.options[command][name]
    variants = _get_variants(schema)
    source_column = str(settings.get(_LEVEL_SOURCES.get(name, ""), ""))
    choices, allows_other = None, False
    if name in _LEVEL_SOURCES:
        levels = next((column["levels"] for column in cohort.columns if column["name"] == source_column), None)
        choices, allows_other = dict.fromkeys(levels or (), ""), levels is None and bool(source_column)
    elif name in _COLUMN_LIST_SETTINGS or "COLUMN" in option.metavar:
        columns = [column for column in cohort.columns if name in _ID_SETTINGS or not column["is_identifier"]]
        choices = {column["name"]: column["summary"] for column in columns[:MAX_LISTED_NAMES]}
        choices |= {"none": _NONE_CHOICES[name]} if name in _NONE_CHOICES else {}
        is_incomplete = cohort.has_unlisted_columns or len(cohort.columns) > MAX_LISTED_NAMES
        allows_other = is_incomplete or name == "time"  # which may be two columns
    elif name == "patients":
        choices = dict.fromkeys(cohort.sample_ids[:MAX_LISTED_NAMES], "")
        allows_other = len(cohort.sample_ids) > MAX_LISTED_NAMES
    elif (command, name) == ("markers", "select"):  # the other selectors serve only models
        choices = {"pathways": ""}
    elif name in _NAMED_CHOICES:
        choices = dict.fromkeys(_NAMED_CHOICES[name], "")

    label, value = format_setting_label([name]), settings.get(name)
    view_variant = variants.pop("object", None)
    controls = []
    if variants:
        common_value = None if isinstance(value, dict) else value
        control = _build_control(name, variants, common_value, schema.get("default"), choices)
        controls.append(replace(control, label="All views" if view_variant else label, allows_other=allows_other))
    if view_variant:
        view_values = value if isinstance(value, dict) else {}
        item_variants = _get_variants(view_variant["additionalProperties"])
        for view in dict.fromkeys([*cohort.view_names, *view_values]):
            control = _build_control(f"{name}:{view}", item_variants, view_values.get(view), None, choices)
            controls.append(replace(control, label=view))
    controls = [
        control
        for control in controls
        if control.choices or control.allows_other or control.widget not in _LIST_WIDGETS
    ]
    return FormField(name, label, option.help, controls, name in settings, source_column)


def _build_control(
    name: str, variants: Mapping[str, Any], value: Any, default: Any, choices: dict[str, str] | None
) -> Control:
    if "boolean" in variants:
        if default is not None:
            return Control(name, "", "checkbox", [format_setting_value(default if value is None else value)])
        choices = {"yes": "", "no": ""}
    if "array" in variants and value is None:
        value = default
    items = [] if value is None else value if isinstance(value, list) else [value]
    values = [format_setting_value(item) if isinstance(item, bool) else str(item) for item in items]
    for variant in variants.values():
        if enum := variant.get("items", variant).get("enum"):
            choices = dict.fromkeys(map(str, enum), "")
    placeholder = "" if default is None else str(default)
    if number_variant := variants.get("integer") or variants.get("number"):
        if "string" in variants:
            return Control(name, "", "text", values, choices or {}, placeholder)
        bounds = {"min": number_variant.get("minimum"), "step": 1 if "integer" in variants else "any"}
        return Control(name, "", "number", values, placeholder=placeholder, attributes=bounds)
    if choices is None:
        return Control(name, "", "text", [", ".join(values)])
    choices = choices | {item: "" for item in values if item not in choices}
    if "array" in variants:
        return Control(name, "", "ranking" if name == "order" else "checkboxes", values, choices)
    choices = {choice: description for choice, description in choices.items() if choice != default or choice in values}
    return Control(name, "", "select", values, choices, placeholder)


def _parse_field(form: FormData, name: str, schema: Mapping[str, Any], old_value: Any) -> Any:
    variants = _get_variants(schema)
    texts = _get_texts(form, name)
    if "array" in variants:
        texts += [item.strip() for text in _get_texts(form, f"{name}+") for item in text.split(",") if item.strip()]
        # Checkboxes come in the page's order, while the order of the models and covariates affects the report.
        kept_items = [item for item in old_value if item in texts] if isinstance(old_value, list) else []
        return list(dict.fromkeys(texts if name == "order" else [*kept_items, *texts])) or None
    texts += _get_texts(form, f"{name}+")
    if "boolean" in variants:
        return bool(texts)
    value = _parse_scalar(texts[-1], variants) if texts else None
    if "object" not in variants:
        return value
    item_variants = _get_variants(variants["object"]["additionalProperties"])
    view_texts = {key.partition(":")[2]: _get_texts(form, key) for key in form if key.startswith(f"{name}:")}
    if not any(view_texts.values()):
        return value
    view_values = {view: _parse_scalar(item[0], item_variants) if item else value for view, item in view_texts.items()}
    return {view: item for view, item in view_values.items() if item is not None}


def _parse_scalar(text: str, variants: Mapping[str, Any]) -> Any:
    """Return `text` as the type of `variants`, or else unchanged, for the validation to report."""
    if "boolean" in variants:
        return text == "yes"
    with suppress(ValueError):
        if "integer" in variants:
            return int(text)
        if "number" in variants and math.isfinite(float(text)):
            return float(text)
    return text


def _get_variants(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Return the alternatives of a JSON schema by type, without null."""
    return {variant["type"]: variant for variant in schema.get("anyOf", [schema]) if variant["type"] != "null"}


def _get_texts(form: FormData, name: str) -> list[str]:
    return [text for text in form.getlist(name) if isinstance(text, str) and text.strip()]
