"""How the command line and the web app spell a `Setting`. A report gives both, since its reader may use either."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from polyomic.messages import Setting

#: A path of keys in `study.toml`, and the value there.
type Change = tuple[list[str], Any]

#: The values in messages that stand for one of the user's.
PLACEHOLDERS = ("NAME", "COLUMN", "PATH", "RANK", "VIEW")
#: Repeatable options have singular names.
OPTION_NAMES = {
    "views": "view",
    "view_ids": "id",
    "layouts": "layout",
    "kinds": "kind",
    "annotations": "annotation",
    "patients": "patient",
}
#: The web app's names for the roles of files, settings and layout options. An unlisted one is named after its key.
ROLE_LABELS = {
    "views": "Omics table",
    "samples": "Sample table",
    "data": "Whole cohort in one file",
    "gene_sets": "Gene sets",
    "annotations": "Annotation: features to genes",
    "targets": "miRNA targets",
}
_SETTING_LABELS = ROLE_LABELS | {
    "layouts": "Reading options",
    "id": "Column of sample IDs",
    "view_ids": "Other ID column",
    "cell_type": "Column of cell types",
    "outcome": "Outcome column",
    "treatment": "Treatment column",
    "task": "Type of outcome",
    "positive": "Case class",
    "classes": "Classes to keep",
    "order": "Order of the classes",
    "time": "Follow-up time",
    "event": "Event column",
    "competing": "Competing event",
    "entry": "Entry time",
    "survival_groups": "Split survival at",
    "horizon": "Time horizon",
    "weights": "Sampling weights",
    "categorical": "Categorical columns",
    "group": "Subject column",
    "confounders": "Technical columns",
    "traits": "Biological traits",
    "interaction": "Interaction column",
    "batch": "Batch correction",
    "kinds": "Assay type",
    "impute": "Imputation",
    "max_missing": "Largest missing fraction",
    "select": "Feature selection",
    "grid": "Search grid",
    "markers": "Search for markers",
    "keep_samples": "Allow training samples in the model file",
    "cutoff": "Cut-off",
    "factors": "Number of factors",
    "subtypes": "Number of subtypes",
    "method": "Clustering method",
    "colour": "Colour plots by",
    "title": "Report title",
    "seed": "Random seed",
    "jobs": "Worker processes",
    "patients": "Patient pages",
    "scale": "If the scale differs",
    "top": "Top features for each sample",
}
_LAYOUT_LABELS = {
    "samples": "Samples are in",
    "sheet": "Sheet or member",
    "layer": "Layer or assay",
    "view": "View in the file",
    "header": "Header line",
    "corner": "Cell above the row names",
    "sample": "Column of sample IDs",
    "feature": "Column of feature names",
    "value": "Column of values",
    "ignore": "Rows or columns to ignore",
    "missing": "Text for not measured",
    "undetected": "Text for not detected",
    "flagged": "Flagged values",
    "scale": "qPCR scale",
    "decimal": "Decimal mark",
    "encoding": "Text encoding",
    "bin": "Bin size in Mb",
    "ambiguous": "Ambiguous variants",
    "unaligned": "Unaligned variants",
}


def list_changes(setting: Setting) -> list[Change]:
    """Return a change for each leaf of the value of `setting`, which may be a nested dict. Without a value, none."""
    return [] if setting.value is None else list(_flatten_value([setting.name], setting.value))


def format_option(setting: Setting) -> str:
    """Return the command-line arguments that give `setting` its value, quoted for a shell."""
    name = OPTION_NAMES.get(setting.name, setting.name).replace("_", "-")
    if setting.value is None or isinstance(setting.value, bool):
        return f"--no-{name}" if setting.value is False else f"--{name}"
    return " ".join(f"--{name} {shlex.quote(_format_argument(*change))}" for change in list_changes(setting))


def format_fields(name: str, changes: Iterable[Change]) -> str:
    """Return the web app's labels of the fields of the setting `name`, with the values of its `changes`."""
    texts = [
        format_setting_label(keys) + ("" if value in PLACEHOLDERS else f": {format_setting_value(value)}")
        for keys, value in changes
    ]
    return "; ".join(texts) or format_setting_label([name])


def format_setting_label(keys: Sequence[str]) -> str:
    """Return the label of the field at `keys`, such as ["folds"], ["kinds", VIEW] or ["layouts", VIEW, OPTION]."""
    name, *inner_keys = keys
    if name == "layouts" and len(inner_keys) == 2:
        return _LAYOUT_LABELS.get(inner_keys[1], capitalise_key(inner_keys[1]))
    label = _SETTING_LABELS.get(name, capitalise_key(name))
    return f"{label} ({inner_keys[0]})" if inner_keys and name not in ROLE_LABELS else label


def format_setting_value(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value))
    return {".": "point", ",": "comma"}.get(str(value), str(value))


def capitalise_key(key: str) -> str:
    return key[:1].upper() + key[1:].replace("_", " ")


def _flatten_value(keys: list[str], value: Any) -> Iterator[Change]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _flatten_value([*keys, str(key)], item)
    else:
        yield keys, value


def _format_argument(keys: list[str], value: object) -> str:
    """Return the argument of an option, such as `rna.samples=rows`. The first of `keys` is the option's own."""
    if isinstance(value, bool):
        value = "yes" if value else "no"
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return f"{'.'.join(keys[1:])}={text}" if keys[1:] else text
