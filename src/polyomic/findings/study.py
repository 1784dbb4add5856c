"""The result of a study and of its data check, and the base classes of all results."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import pandas as pd

from polyomic.data.columns import find_column
from polyomic.data.covariates import read_covariate
from polyomic.data.identifiers import MIN_GROUP_SIZE
from polyomic.exceptions import InputError, make_unknown_name_error
from polyomic.findings.assumptions import describe_open_assumptions
from polyomic.findings.contrasts import summarise_contrasts
from polyomic.findings.issues import Issue
from polyomic.findings.labels import TASK_PRESENTATIONS, TaskPresentation
from polyomic.findings.schema.base import TableSchema
from polyomic.findings.schema.markers import MARKER_SEARCH
from polyomic.findings.schema.study import STUDY_CORE_TABLES, STUDY_TABLES, UNSCORED_TABLE_NAMES
from polyomic.formatting import join_words
from polyomic.messages import Message
from polyomic.notes import Note
from polyomic.registry import format_candidate_name
from polyomic.stats.horizon import format_horizon, infer_time_unit
from polyomic.stats.metrics import METRICS, Metric

#: The commands that write a study's tables.
type Command = Literal["run", "markers"]

#: The topic of the note that says why `run` gave no score.
NO_SCORE_TOPIC = "no score"
#: Completes "It needs …", for a table or figure that a result without scores lacks.
SCORES_PREREQUISITE = "cross-validated scores, from `run` on enough samples"
NO_FLAGS_MESSAGE = "The data check found no sign of swaps, duplicates, confounding or data leakage."
#: For each column of `Check.view_statistics`, its title and format in `Check.views`.
VIEW_STATISTIC_FORMATS = {
    "n_samples": ("Samples", "{:,}"),
    "n_features": ("Features", "{:,}"),
    "missing_fraction": ("Missing values", "{:.1%}"),
    "zero_fraction": ("Zeros", "{:.1%}"),
}


@dataclass(frozen=True, repr=False)
class Check:
    """The result of the data check.

    Attributes
    ----------
    view_statistics
        For each view, `n_samples`, `n_features`, and the `missing_fraction` and `zero_fraction` of its values.
    overlap
        Views × views: the number of samples that have both.
    principal_components
        Each sample's first two principal components in each view, and the fractions of variance that they explain.
    identity
        The samples whose view seems to belong to another sample.
    assumptions
        Every choice about a view or a column, with its source and the setting that states it.
    labels
        The classes or, for other outcomes, the names of the groups that figures show.
    issues
        A record of each finding, with its statistics, the action taken and the setting that overrides it.
    notes
        What was done to the data, including the text of the issues that are not warnings.
    flags
        The text of the warnings, which cast doubt on the scores.
    subjects
        If the check inferred the groups, the words that complete "samples that …".
    confounders
        What verdicts and markers are adjusted for, and whether its association with the outcome is significant.
    """

    view_statistics: pd.DataFrame
    overlap: pd.DataFrame
    principal_components: pd.DataFrame
    identity: pd.DataFrame
    assumptions: pd.DataFrame
    labels: list[str]
    issues: list[Issue]
    notes: list[Note]
    flags: list[Note]
    subjects: str | None
    confounders: dict[str, bool]

    @cached_property
    def views(self) -> pd.DataFrame:
        """`view_statistics`, formatted for display."""
        columns = {
            title: self.view_statistics[name].map(template.format)
            for name, (title, template) in VIEW_STATISTIC_FORMATS.items()
            if self.view_statistics[name].notna().any()
        }
        return pd.DataFrame(columns)

    @property
    def warnings(self) -> list[Issue]:
        """A record for each of `flags`. A note that was appended to `flags` gets the code "message"."""
        recorded = [issue for issue in self.issues if issue.severity == "warning"]
        return recorded + [Issue.from_note(flag) for flag in self.flags[len(recorded) :]]

    def add_warning(self, issue: Issue) -> None:
        """Append a warning that a later stage found to `issues`, and its text to `flags`."""
        self.issues.extend([*(record for record in self.warnings if record not in self.issues), issue])
        self.flags.append(issue.to_note())

    def format_text(self) -> Message:
        """Return the open assumptions, notes, views' sizes and warnings, keeping their references to settings."""
        parts: list[str] = []
        for question in describe_open_assumptions(self.assumptions):
            parts += [question, "\n\n"]
        for note in self.notes:
            parts += [note, "\n"]
        parts.append(f"\n{self.views.to_string()}\n\nSamples shared:\n{self.overlap}\n")
        for flag in self.flags:
            parts += ["\nWarning: ", flag]
        if not self.flags:
            parts.append(f"\n{NO_FLAGS_MESSAGE}")
        return Message(*parts)

    def __repr__(self) -> str:
        return self.format_text()


@dataclass(frozen=True)
class Procedures:
    """The statistical procedures behind a study's tables, which its report has to describe.

    The defaults are those that `run` uses.
    """

    #: Intervals come from the samples' influence values, or from the folds' scores (Nadeau and Bengio, 2003).
    intervals: Literal["influence", "nadeau_bengio"] = "influence"
    #: Whether each view's design decides between a moderated test and a rank test, as `marker_tests` records.
    marker_test: Literal["by_design", "rank"] = "by_design"
    #: What a marker has to reach in the half-samples: a small p-value, or a high rank within its view.
    stability_criterion: Literal["p_value", "rank"] = "p_value"
    gene_set_test: Literal["rank", "hypergeometric"] = "rank"
    #: Whether the markers' hazard ratios are adjusted for covariates, confounders and groups.
    adjusts_hazard_ratios: bool = True
    #: Whether the data check looked for swapped samples.
    checks_identity: bool = True
    #: The scale of the percentiles in `feature_summaries`.
    summary_scale: Literal["measured", "standardised"] = "measured"


class BaseResult:
    """Tables by name, with the settings and notes of the command that computed them."""

    schemas: ClassVar[Mapping[str, TableSchema]]

    if TYPE_CHECKING:  # read-only attributes, which each subclass defines as fields of a frozen dataclass

        @property
        def tables(self) -> dict[str, pd.DataFrame]: ...
        @property
        def settings(self) -> dict[str, Any]: ...
        @property
        def notes(self) -> list[Note]: ...

    @property
    def time_axis_label(self) -> str:
        column = self.settings["time"]
        if unit := infer_time_unit(column):
            return f"Time ({unit})"
        return "Time (input units)" if column.lower() == "time" else f"Time (units of {column})"

    def get_notes(self, topic: str) -> list[Note]:
        """Return the notes with this `topic`."""
        return [note for note in self.notes if note.topic == topic]

    def has_table(self, name: str) -> bool:
        """Return whether the table `name` exists and has a row."""
        return len(self.tables.get(name, ())) > 0

    def get_table(self, name: str) -> pd.DataFrame:
        """Return the table `name`, or raise an InputError that states its prerequisite."""
        if self.has_table(name):
            return self.tables[name]
        if name not in self.schemas:
            raise make_unknown_name_error("There is no table", name, self.tables)
        prerequisite = self._get_missing_prerequisite(name)
        explanation = "" if prerequisite is None else t" It needs {prerequisite}."
        raise InputError(t"There is no table {name} here.{explanation}", code="unsupported")

    def _get_missing_prerequisite(self, name: str) -> str | None:
        return self.schemas[name].prerequisite


class ScoredResult(BaseResult):
    """The interface that a study and a validation share, so that the same plots and report sections serve both."""

    if TYPE_CHECKING:

        @property
        def headline(self) -> str: ...
        @property
        def curves(self) -> pd.DataFrame: ...
        @property
        def calibration(self) -> pd.DataFrame: ...

    @property
    def presentation(self) -> TaskPresentation:
        """The wording and figures of the task."""
        return TASK_PRESENTATIONS[self.settings["task"]](self)

    @property
    def metrics(self) -> dict[str, Metric]:
        """The task's metrics by name, starting with the primary one."""
        return METRICS[self.settings["task"]]

    @property
    def primary_metric(self) -> Metric:
        """The primary metric: AUC, R² or Harrell's C."""
        return next(iter(self.metrics.values()))

    @property
    def scored_samples(self) -> pd.DataFrame:
        """The rows of the predictions behind the scores, with each sample once for each model."""
        raise NotImplementedError

    @property
    def primary(self) -> pd.DataFrame:
        """The scores in the primary metric, indexed by model name."""
        raise NotImplementedError

    @property
    def class_labels(self) -> list[str]:
        """The classes or, for other outcomes, the names of the groups that figures show."""
        raise NotImplementedError

    @property
    def sample_set_label(self) -> str:
        """The name of the scored samples in a figure's title, such as "held-out samples"."""
        raise NotImplementedError

    @property
    def horizon_label(self) -> str:
        """The horizon, with its unit."""
        return self.format_time(self.settings["horizon"])

    @property
    def positive_class(self) -> str:
        """The class that sensitivity and the predicted probability refer to."""
        return str(self.settings["positive"] or self.calibration["curve"].iloc[0])

    @property
    def covariate_label(self) -> str:
        """The names of the covariates as one phrase, which is empty without any."""
        return join_words(self.settings["covariates"])

    def format_model_label(self, name: str) -> str:
        """Return the display name of the row `name` of the scores."""
        has_covariates = bool(self.settings["covariates"])
        if name.startswith("view:"):
            return name.removeprefix("view:") + (" + covariates" if has_covariates else " alone")
        labels = {"selected": "chosen model", "covariates": "covariates alone" if has_covariates else "base rate"}
        return labels.get(name, name)

    def format_time(self, time: float) -> str:
        """Return `time` with the unit that the time column's name implies."""
        return format_horizon(time, infer_time_unit(self.settings["time"]))

    def select_primary_metric(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the rows of `table` whose `metric` is the primary one."""
        return table[table["metric"] == next(iter(self.metrics))]


@dataclass(frozen=True, repr=False)
class Findings(ScoredResult):
    """The tables of a study. Its scores and predictions are of held-out samples; its markers are of all samples.

    Without cross-validation, `has_scores` is False, and `scores` to `costs`, `headline` and `chosen` are empty.

    Attributes
    ----------
    scores
        Each metric over the outer folds with a 95% interval, and each model's paired difference
        from the best reference.
    comparisons, pairs
        Each model's paired difference from each reference, and from each other model.
    fold_scores, predictions, curves, calibration
        The metrics of each fold, the prediction for each sample, and the points of the report's curves.
    costs
        Each model's seconds and number of features in a fold.
    tables
        By name, the tables on added value, decisions and markers, and those of the requested experiments.
    headline
        The name of the primary model: `selected`, or the only model.
    chosen, saved
        The `model` and `selector` that inner cross-validation on all samples picked, and those in `model.polyomic`.
    check
        The views' sizes and overlap, and the issues that cast doubt on the scores.
    notes
        What was dropped, inferred, transformed or imputed: strings, each with a `topic` and its `samples`.
    settings
        The settings of `study.toml`, without the files.
    procedures
        The statistical procedures behind the tables, which differ between releases.
    command
        "run", or "markers" for the result of `find_markers`.

    Examples
    --------
    >>> cohort = polyomic.simulate(60).cohort(outcome="label")
    >>> result = polyomic.run(cohort, models="linear", folds=2, markers=False, jobs=1)
    >>> result.held_out().shape[0]
    60
    """

    schemas: ClassVar[Mapping[str, TableSchema]] = STUDY_TABLES

    scores: pd.DataFrame
    comparisons: pd.DataFrame
    pairs: pd.DataFrame
    fold_scores: pd.DataFrame
    predictions: pd.DataFrame
    curves: pd.DataFrame
    calibration: pd.DataFrame
    costs: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    headline: str
    chosen: dict[str, str]
    saved: dict[str, str] | None
    check: Check
    notes: list[Note]
    settings: dict[str, Any]
    procedures: Procedures = field(default_factory=Procedures, kw_only=True)
    command: Command = field(default="run", kw_only=True)

    @property
    def has_scores(self) -> bool:
        """Whether models were cross-validated."""
        return bool(self.headline)

    @property
    def markers(self) -> pd.DataFrame | None:
        """Every feature with its test, effect size and verdict."""
        return self.tables.get("markers")

    @property
    def scored_samples(self) -> pd.DataFrame:
        return self.predictions.query("repeat == 1")

    @cached_property
    def primary(self) -> pd.DataFrame:
        """The scores in the primary metric, indexed by model name. References have no `reference`."""
        return index_by_model_name(self.select_primary_metric(self.scores).query("status == 'ok'"))

    @property
    def class_labels(self) -> list[str]:
        return self.check.labels

    @property
    def sample_set_label(self) -> str:
        return "held-out samples"

    @property
    def n_samples(self) -> int:
        """The number of samples that were analysed."""
        if self.has_scores:
            return self.predictions["sample_id"].nunique()
        return len(self.tables["held_out_samples"])

    @property
    def n_features(self) -> int:
        """The number of features in all views, before filtering."""
        return int(self.check.view_statistics["n_features"].sum())

    @property
    def feature_summaries(self) -> pd.DataFrame:
        """Each feature's percentiles by outcome group. It has no rows if the groups are small or markers are off."""
        return self.tables.get("feature_summaries", pd.DataFrame(columns=[*self.schemas["feature_summaries"].columns]))

    @cached_property
    def contrast_summary(self) -> pd.DataFrame:
        """Each contrast's numbers of tested and significant features. It has no rows without the table `contrasts`."""
        return summarise_contrasts(
            self.tables.get("contrasts", pd.DataFrame(columns=[*self.schemas["contrasts"].columns]))
        )

    @cached_property
    def is_tested(self) -> pd.Series:
        """For each row of `markers`, whether the feature was tested. Those that were not have a p-value of 1."""
        features = self.get_table("markers")
        if "contrasts" not in self.tables:  # a result of release 0.1 or 0.2
            return ~((features["p_value"] == 1) & (features["effect"] == 0) & features["change"].isna())
        tested = pd.MultiIndex.from_frame(self.tables["contrasts"][["view", "feature"]].drop_duplicates())
        return (features["p_value"] < 1) | pd.MultiIndex.from_frame(features[["view", "feature"]]).isin(tested)

    @property
    def standardised_columns(self) -> list[str]:
        """The technical columns within whose levels every score is computed."""
        confounders = self.tables.get("confounders", pd.DataFrame())
        if "is_standardised" not in confounders:
            return []
        return confounders["confounder"][confounders["is_standardised"]].unique().tolist()

    @property
    def feature_summary_unit(self) -> str:
        """The axis label of `feature_summaries`."""
        is_measured = self.procedures.summary_scale == "measured"
        return "Measured value (input units)" if is_measured else "Standard deviations from the mean"

    def require_scores(self, subject: str) -> None:
        """Raise InputError unless there are scores. `subject` starts the message, and names what needs them."""
        if not self.has_scores:
            raise InputError(f"{subject} needs {SCORES_PREREQUISITE}. This result has none.", code="unsupported")

    def get_column(self, name: str) -> pd.Series:
        """Return the column `name` of the sample table, as floats or text, indexed by sample ID."""
        column = find_column(self.get_table("held_out_samples").set_index("sample_id"), name, "the study's samples")
        return read_covariate(name, column, categorical=False)[0]

    def held_out(self, model: str | None = None) -> pd.DataFrame:
        """Return each sample's held-out prediction, with its columns of the sample table.

        Parameters
        ----------
        model : str, optional
            A row of the scores. By default `headline`.

        Returns
        -------
        DataFrame
            A row for each sample and repeat.
        """
        self.require_scores("A held-out prediction")
        predictions = index_by_model_name(self.predictions)
        model = model or self.headline
        if model not in predictions.index:
            raise make_unknown_name_error("There is no model", model, predictions.index.unique())
        table = predictions.loc[[model]].reset_index(drop=True)
        if not self.has_table("held_out_samples"):
            return table
        return table.merge(self.tables["held_out_samples"], how="left", on="sample_id", suffixes=("", "_given"))

    def _get_missing_prerequisite(self, name: str) -> str | None:
        if not (self.has_scores or name in UNSCORED_TABLE_NAMES):
            return SCORES_PREREQUISITE
        schema = self.schemas[name]
        if self.markers is not None and name == "feature_summaries":
            return f"an outcome group of {MIN_GROUP_SIZE} subjects, since a smaller one would reveal single values"
        if schema.needs_marker:
            if self.markers is None:
                return MARKER_SEARCH
            if not self.markers["is_marker"].any():
                return "a marker, and no feature is one"
        return schema.prerequisite


def build_empty_score_fields() -> dict[str, Any]:
    """Return the fields of `Findings` that cross-validation fills, for a result without it."""
    tables = {name: pd.DataFrame(columns=[*schema.columns]) for name, schema in STUDY_CORE_TABLES.items()}
    costs = pd.DataFrame(columns=["model", "selector", "seconds", "n_features"])
    return tables | {"costs": costs, "headline": "", "chosen": {}, "saved": None}


def index_by_model_name(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` indexed by the name that combines each row's `model` and `selector`."""
    return table.set_axis(list(map(format_candidate_name, table["model"], table["selector"], strict=True)))
