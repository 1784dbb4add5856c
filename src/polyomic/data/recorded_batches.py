"""Adding the plates, plexes and slides that views record to the sample table, as technical columns."""

from collections.abc import Iterable, Mapping

import pandas as pd

from polyomic.data.column_names import is_technical_header
from polyomic.data.columns import parse_labels, to_text
from polyomic.data.roles import Roles

#: Sample names that contain their batch, which is the group. Illumina names an array by its slide's Sentrix ID and its
#: position, and FragPipe names a TMT sample by its plex and channel.
_BATCH_PATTERNS = {
    "slide": r"(?<!\d)(\d{10,12})[_.-]R\d\dC\d\d",
    "plex": r"^(.+?)[\W_]+(?:126C?|1(?:2[7-9]|3[0-5])[NC]D?|131)$",
}
#: Heuristic: a field with fewer samples a level identifies samples, as a run's name or an injection order does.
_MIN_SAMPLES_PER_BATCH = 2


def parse_batches_from_ids(sample_ids: Iterable[object]) -> pd.DataFrame:
    """Return a column of batch labels for each naming convention that most of `sample_ids` follow."""
    names = pd.Series(list(map(str, sample_ids)), dtype=object)
    labels_by_field = {field: names.str.extract(pattern, expand=False) for field, pattern in _BATCH_PATTERNS.items()}
    return pd.DataFrame({field: labels for field, labels in labels_by_field.items() if labels.notna().mean() > 0.5})


def add_recorded_batches(
    samples: pd.DataFrame, batches: Mapping[str, pd.DataFrame], row_indices: pd.DataFrame, roles: Roles
) -> tuple[pd.DataFrame, list[str]]:
    """Add each field of `batches` to `samples` as the column "FIELD:VIEW", unless a technical column repeats it.

    Parameters
    ----------
    samples : DataFrame
        The sample table, indexed by ID.
    batches : dict of DataFrame
        By view, a table of batch labels in the order of the view's rows.
    row_indices : DataFrame
        Each sample's row in each view, or -1, indexed by ID.
    roles : Roles
        A column that it names is always added, since a new cohort may have a single batch.

    Returns
    -------
    samples : DataFrame
    recorded_columns : list of str
        The names of the added columns, and of the existing ones that repeat a field.
    """
    named_columns = {name.casefold() for name in (roles.group or "", *roles.covariates, *roles.confounders)}
    recorded_columns: list[str] = []
    for view_name in sorted(batches):
        rows = row_indices[view_name][samples.index]
        for field, cells in batches[view_name].items():
            name = f"{field}:{view_name}"
            labels = parse_labels(cells.reset_index(drop=True).reindex(rows).set_axis(samples.index))
            if name.casefold() not in named_columns and not roles.is_batch(name):
                if not 1 < labels.nunique() <= labels.count() / _MIN_SAMPLES_PER_BATCH:
                    continue
                name = _find_equivalent_column(samples, labels, str(field), recorded_columns, roles) or name
            if name not in samples.columns.map(to_text):
                samples = samples.assign(**{name: labels})
            if name not in recorded_columns and not roles.is_batch(name):
                recorded_columns.append(name)
    return samples, recorded_columns


def _find_equivalent_column(
    samples: pd.DataFrame, labels: pd.Series, field: str, recorded_columns: list[str], roles: Roles
) -> str | None:
    """Return the name of a technical column, or one named `field`, that partitions the samples as `labels` does."""
    traits = {name.casefold() for name in roles.traits}
    for name, column in sorted(samples.rename(columns=to_text).items(), key=lambda item: str(item[0])):
        name = str(name)
        is_candidate = name == field or name in recorded_columns or is_technical_header(name) or roles.is_batch(name)
        if is_candidate and not (roles.is_outcome(name) or roles.is_group(name) or name.casefold() in traits):
            pairs = pd.DataFrame({"label": labels, "other": parse_labels(column)})[labels.notna()].drop_duplicates()
            if len(pairs) == labels.nunique() == pairs["other"].nunique():
                return name
    return None
