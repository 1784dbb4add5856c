"""`TableSchema`, and the columns, prerequisites and tables that several kinds of result share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import ClassVar, Literal

import pandas as pd
from pandas.api.types import infer_dtype

from polyomic.messages import Message, Setting

type ColumnType = Literal["text", "integer", "number", "boolean", "any"]
type Columns = Mapping[str, Column]

#: The results of `pandas.api.types.infer_dtype` that each type accepts.
_INFERRED_TYPES = {
    "text": {"string"},
    "integer": {"integer"},
    "number": {"integer", "floating", "mixed-integer-float"},
    "boolean": {"boolean"},
}


@dataclass(frozen=True)
class Column:
    """A column of any type. `definition` is for readers of the results, and the workbook prints it."""

    definition: str
    dtype: ClassVar[ColumnType] = "any"


class Text(Column):
    dtype = "text"


class Integer(Column):
    dtype = "integer"


class Number(Column):
    dtype = "number"


class Boolean(Column):
    dtype = "boolean"


@dataclass(frozen=True)
class TableSchema:
    """The definition of one result table.

    Attributes
    ----------
    columns
        The columns that every such table has, with their types and definitions. Any cell may be missing.
    optional_columns
        The columns that depend on the task or the data. A name may be a glob pattern, such as `p_*` for the classes.
    prerequisite
        What the table needs, completing "It needs …". None if it is always computed.
    needs_marker
        Whether the table also needs at least one feature that is a marker.
    """

    columns: Columns
    optional_columns: Columns = field(default_factory=dict)
    prerequisite: str | None = None
    needs_marker: bool = False

    def get_column(self, name: str) -> Column | None:
        """Return the type and definition of the column `name`, or None if the schema does not allow it."""
        if name in self.columns:
            return self.columns[name]
        return next((column for pattern, column in self.optional_columns.items() if fnmatchcase(name, pattern)), None)

    def list_violations(self, table: pd.DataFrame) -> list[str]:
        """Return a message for each column of `table` that is missing, unknown or of the wrong type."""
        violations = [f"{name} is missing" for name in self.columns if name not in table]
        for name, column in table.items():
            expected = self.get_column(str(name))
            actual = infer_dtype(column.dropna().astype(object))
            if expected is None:
                violations.append(f"{name} is unknown")
            elif expected.dtype != "any" and actual != "empty" and actual not in _INFERRED_TYPES[expected.dtype]:
                violations.append(f"{name} is {actual}, not {expected.dtype}")
        return violations

    def add_missing_columns(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return `table` with a column of missing values for each required column that it lacks."""
        missing_columns = {
            name: pd.Series(index=table.index, dtype="str" if column.dtype == "text" else float)
            for name, column in self.columns.items()
            if name not in table
        }
        return table.assign(**missing_columns)


def define_interval(estimate: str, prefix: str = "", suffix: str = "") -> dict[str, Column]:
    """Return the columns `low` and `high`, with `prefix` and `suffix`, that bound the column `estimate`."""
    return {
        f"{prefix}low{suffix}": Number(f"Lower limit of the 95% confidence interval of `{estimate}`."),
        f"{prefix}high{suffix}": Number(f"Upper limit of the 95% confidence interval of `{estimate}`."),
    }


FOLLOW_UP = Message(t"follow-up, from {Setting('time')} and {Setting('event')}")
GENE_SETS = Message(t"{Setting('gene_sets')} whose genes match some features")

SAMPLE_COLUMNS = {"sample_id": Text("The sample's ID in the sample table.")}
SAMPLE_FLAG_COLUMNS = SAMPLE_COLUMNS | {
    "is_unusual": Boolean("Whether the sample is unlike any in the model's training set."),
    "in_training": Boolean("Whether the sample is recognised from the model's training set."),
}
VIEW_COLUMNS = {"view": Text("The view, which is one omics table.")}
FEATURE_COLUMNS = VIEW_COLUMNS | {"feature": Text("The feature, named as in its view's file.")}
GENE_SET_COLUMNS = VIEW_COLUMNS | {"gene_set": Text("The gene set, named as in its GMT file.")}
OUTCOME_COLUMNS = {"outcome": Text("The sample's class, event status, or half of a numeric outcome.")}
MODEL_COLUMNS = {
    "model": Text(
        "The model. `selected` is the one chosen within each training fold, `covariates` uses the covariates alone "
        "(without any, the base rate), and `view:NAME` uses that view and the covariates."
    ),
    "selector": Text("The feature selection that precedes the model, or `none`."),
}
METRIC_COLUMNS = {"metric": Text("The performance measure.")}
ESTIMATE_COLUMNS = {
    **METRIC_COLUMNS,
    "value": Number("The estimate of `metric`: cross-validated in a study, and on the new cohort in a validation."),
    **define_interval("value"),
}
_VERDICT_VALUES = (
    "`yes`, `not shown` (the data cannot tell) or `confounded` (it fails once confounders are adjusted for)"
)
CHANCE_VERDICT_COLUMNS = {"beats_chance": Text(f"Whether the primary metric is above chance: {_VERDICT_VALUES}.")}
COVARIATE_VERDICT_COLUMNS = {
    "beats_covariates": Text(f"Whether the omics add to the covariates, by a score test: {_VERDICT_VALUES}.")
}
VERDICT_COLUMNS = CHANCE_VERDICT_COLUMNS | COVARIATE_VERDICT_COLUMNS
TEST_VERDICT_COLUMNS = {"verdict": Text(f"The conclusion of the test: {_VERDICT_VALUES}.")}
SURVIVAL_CURVE_COLUMNS = {
    **define_interval("y"),
    "at_risk": Integer("The number of samples at risk at time `x`."),
    "censored": Integer("The number of samples censored at time `x`."),
}
EMBEDDING_COLUMNS = {
    **SAMPLE_COLUMNS,
    **OUTCOME_COLUMNS,
    "x": Number("The first t-SNE coordinate."),
    "y": Number("The second t-SNE coordinate."),
    "held_out": Boolean("Whether the sample was held out of the fit."),
}
TABLE_ONE_COLUMNS = {
    "characteristic": Text("A column of the sample table, a view, or the number of samples or subjects."),
    "level": Text("The category that is counted, or the statistic that is given."),
    "group": Text("The outcome group or subtype, or `all samples`."),
    "value": Text("The count (%) or the median (quartiles) in the group. `suppressed` protects 1 to 4 subjects."),
    "is_suppressed": Boolean("Whether `value` is withheld, since it describes or would reveal few subjects."),
}


def define_difference(reference: str) -> dict[str, Column]:
    """Return the columns of a paired difference in a metric from `reference`, with its interval."""
    difference = Number(f"The paired difference in the metric from {reference}, on the same samples.")
    return {"difference": difference} | define_interval("difference", "difference_")


def define_curve(curve: str, x: str, y: str) -> dict[str, Column]:
    """Return the columns of a curve's points, given the definition of each."""
    return {"curve": Text(curve), "x": Number(x), "y": Number(y)}


def define_survival_curve(curve: str) -> dict[str, Column]:
    """Return the columns of a survival curve's points, given the definition of `curve`."""
    probability = "The Kaplan-Meier survival probability or, with competing events, 1 − the cumulative incidence."
    return define_curve(curve, "The follow-up time.", probability)


GENE_MATCHING_TABLE = TableSchema(
    {
        **VIEW_COLUMNS,
        "n_features": Integer("The number of features in the view."),
        "n_matched": Integer("The number of them that map to a gene of some gene set."),
        "share": Number("`n_matched` as a proportion of `n_features`."),
    },
    prerequisite=GENE_SETS,
)
PARTICIPANT_FLOW_TABLE = TableSchema(
    {
        "stage": Text(
            "`read`: all samples in the input files. `excluded`: those removed for one reason. `analysed`: the rest. "
            "Of those, `subjects` counts the individuals, `group` an outcome group or subtype, `view` the samples "
            "measured in a view, and `fold` the samples held out in a fold of the first repeat."
        ),
        "label": Text("The reason for exclusion, or the name of the group, view or fold."),
        "count": Integer("The number of samples or, at the stage `subjects`, of individuals."),
    }
)

#: Attributes of `Check`.
CHECK_TABLES = {
    "principal_components": TableSchema(
        {
            **SAMPLE_COLUMNS,
            **OUTCOME_COLUMNS,
            **VIEW_COLUMNS,
            "x": Number("The sample's score on the view's first principal component."),
            "y": Number("The sample's score on the view's second principal component."),
        },
        {
            "x_r2": Number("The proportion of the view's variance that the first component explains."),
            "y_r2": Number("The proportion of the view's variance that the second component explains."),
        },
    ),
    "identity": TableSchema(
        {
            **VIEW_COLUMNS,
            **SAMPLE_COLUMNS,
            "best_match": Text("The sample to which this view's measurements seem to belong."),
            "reason": Text("The type of mismatch."),
        }
    ),
    "assumptions": TableSchema(
        {
            "subject": Text("The view or column that the choice concerns."),
            "setting": Text("The setting that states the choice."),
            "value": Text("What was assumed. `undecided` means that a result had to hold under both alternatives."),
            "source": Text("Where the choice came from: `user`, `format` (of the file) or `inferred` (from the data)."),
            "alternative": Text("The other value that fits the data."),
            "evidence": Text("Why `value` was chosen."),
            "changes_result": Boolean("Whether `alternative` would give another verdict or other markers."),
        }
    ),
}

IDENTITY_COLUMNS = list(CHECK_TABLES["identity"].columns)
