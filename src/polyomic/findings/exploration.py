"""The result of an exploration, and that of applying its models to a new cohort."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import pandas as pd

from polyomic.exceptions import make_unknown_name_error
from polyomic.findings.labels import format_confounder_name
from polyomic.findings.schema.base import TableSchema
from polyomic.findings.schema.exploration import EXPLORATION_TABLES, PROJECTION_TABLES
from polyomic.findings.study import BaseResult, Check
from polyomic.notes import Note
from polyomic.stats.multitest import MAX_Q_VALUE

#: The topic of the note on subtypes that are too small for the classifier.
SMALL_SUBTYPE_TOPIC = "small subtype"
#: A report names a significantly associated column if it explains this fraction of a factor or of the subtypes.
#: A heuristic: a lower value would list associations that are significant in a large cohort but explain little.
_MIN_NOTABLE_R2 = 0.15
#: Subjects and sites differ in nearly everything, so their R² must exceed a clinical column's by this much before a
#: factor is attributed to them. A heuristic.
_CLINICAL_R2_MARGIN = 0.1
#: A subtype is called possibly technical if a technical column explains this fraction of its membership. A heuristic:
#: a subtype that consists of two batches or patterns of absent views reaches it with either.
_MIN_TECHNICAL_MEMBERSHIP_R2 = 0.3
#: Below this certainty, a sample's factor value is treated as unknown. A heuristic: a lower value would keep samples
#: that lack the factor's views, whose values are shrunk towards 0.
MIN_FACTOR_CERTAINTY = 0.3
#: A subtype's mean Jaccard index with its match in a resample. Hennig (2007) introduced this measure, and 0.75 is the
#: usual threshold for a stable cluster.
MIN_SUBTYPE_STABILITY = 0.75
#: In standard errors: the normal deviate of a one-sided p-value of 0.05.
MIN_DENSITY_DIP_Z = 1.65
#: Each further feature of one view has its loading multiplied by this, so that other views appear among the top ones.
_SAME_VIEW_DISCOUNT = 0.85


@dataclass(frozen=True, repr=False)
class Explored(BaseResult):
    """The tables of an exploration. They describe the cohort, and nothing in them is held out.

    Attributes
    ----------
    tables
        Each table under its file's name. The most used ones are also properties.
    check
        The data check, with the samples that seem swapped in `check.identity`.
    notes, settings
        As in `Findings`.
    """

    schemas: ClassVar[Mapping[str, TableSchema]] = EXPLORATION_TABLES

    tables: dict[str, pd.DataFrame]
    check: Check
    notes: list[Note]
    settings: dict[str, Any]

    @property
    def factors(self) -> pd.DataFrame:
        """Samples × factors."""
        return self.tables["factors"].set_index("sample_id")

    @property
    def variance(self) -> pd.DataFrame:
        """Views × factors: the fraction of the view's variance that the factor explains."""
        table = self.tables["variance"].pivot(index="view", columns="factor", values="r2")
        return table.reindex(columns=self.factors.columns)

    @property
    def loadings(self) -> pd.DataFrame:
        """(view, feature) × factors."""
        return self.tables["loadings"].set_index(["view", "feature"])

    @property
    def associations(self) -> pd.DataFrame:
        """Tests of each factor against the sample table's columns, and each view's depth and missingness."""
        return self.tables["associations"]

    @property
    def subtypes(self) -> pd.Series:
        """Each sample's subtype, numbered from 1. It is missing where the sample's views do not determine it."""
        return self.tables["subtypes"].set_index("sample_id")["subtype"]

    @property
    def n_subtypes(self) -> int:
        return len(self.tables["subtype_sizes"])

    @property
    def subtype_verdict(self) -> str | None:
        """Whether the chosen partition is "separated", only "stable" or "unstable". None if there are no subtypes."""
        trials = self.tables["subtype_trials"]
        return next(iter(classify_partitions(trials[trials["is_chosen"].astype(bool)])), None)

    @property
    def associated_columns(self) -> list[str]:
        """The columns to show beside the factors: clinical and technical ones alternating, strongest first."""
        rows = select_notable_associations(self.associations).query("kind in ('clinical', 'technical')")
        rows = rows.drop_duplicates("column")
        rows = rows[~rows["r2"].round(6).duplicated()]  # a column may repeat another under a second name
        rank_within_kind = rows.groupby("kind").cumcount()
        return rows["column"][rank_within_kind.sort_values(kind="stable").index].tolist()

    def summarise_subtypes(self) -> dict[str, Any]:
        """Return as JSON values what the report on a new cohort repeats about the subtypes and their classifier."""
        tests = self.tables["subtype_associations"].query("kind != 'subject'").assign(factor="")
        technical_columns = [
            *select_strongest_associations(tests).query("kind == 'technical'")["column"],
            *select_technical_memberships(self)["column"],
        ]
        agreements = self.tables["subtype_classifier"].set_index("view")["agreement"]
        sizes = self.tables["subtype_sizes"].dropna()[["subtype", "n_samples", "agreement"]]
        return {
            "method": self.settings["method"],
            "verdict": self.subtype_verdict,
            "technical_columns": list(dict.fromkeys(technical_columns)),
            "agreement": float(agreements.iloc[0]),
            "agreement_by_view": agreements.iloc[1:].to_dict(),
            "sizes": sizes.to_dict("list"),
            "hazard_ratios": self.tables.get("subtype_hazard_ratios", pd.DataFrame()).to_dict("list"),
        }

    def get_column(self, name: str) -> pd.Series:
        """Return by sample ID a column of the sample table, a view's depth or missingness, a factor or `subtype`."""
        sources = (self.tables["sample_columns"].set_index("sample_id"), self.factors)
        columns = {str(header): column for table in sources for header, column in table.items()}
        columns.setdefault("subtype", self.subtype_labels)
        aliases = {header.casefold(): header for header in columns} | {header: header for header in columns}
        header = aliases.get(name, aliases.get(name.casefold()))
        if header is None:
            raise make_unknown_name_error("There is no column", name, columns)
        return columns[header].rename(header)

    @property
    def subtype_labels(self) -> pd.Series:
        """`subtypes` as text, such as "subtype 1"."""
        return self.subtypes.map("subtype {:.0f}".format, na_action="ignore").astype(object)


@dataclass(frozen=True, repr=False)
class Projected(BaseResult):
    """A new cohort under the subtypes or the factors of an exploration.

    Attributes
    ----------
    tables
        Each table under its file's name. The comparisons leave out the samples of the exploration.
    settings
        The columns of follow-up that were used.
    about
        The model's metadata.
    absent_views
        The model's views that the cohort lacks.
    is_apparent
        Whether all samples were in the exploration, so that the comparisons are of those and are no validation.
    """

    schemas: ClassVar[Mapping[str, TableSchema]] = PROJECTION_TABLES

    tables: dict[str, pd.DataFrame]
    settings: dict[str, Any]
    notes: list[Note]
    about: dict[str, Any]
    absent_views: list[str]
    is_apparent: bool

    @property
    def subtypes(self) -> pd.Series:
        """Each sample's most probable subtype. `tables["subtypes"]` has the probabilities."""
        return self.get_table("subtypes").set_index("sample_id")["subtype"]

    @property
    def factors(self) -> pd.DataFrame:
        """Samples × factors."""
        return self.get_table("factors").set_index("sample_id")

    @property
    def associations(self) -> pd.DataFrame:
        """Tests of each factor against the sample table's columns, and each view's depth and missingness."""
        return self.get_table("associations")


def classify_partitions(trials: pd.DataFrame) -> pd.Series:
    """Return "separated", "stable" (without a dip in density) or "unstable" for each row of `subtype_trials`."""
    verdicts = (trials["valley"] >= MIN_DENSITY_DIP_Z).map({True: "separated", False: "stable"})
    return verdicts.where(trials["stability"] >= MIN_SUBTYPE_STABILITY, "unstable").astype(str)


def floor_stability(stability: pd.Series) -> pd.Series:
    """Round `stability` down to two decimals, so that an unstable partition is not shown at the threshold."""
    return (100 * stability.astype(float)).round(6) // 1 / 100


def select_notable_associations(associations: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that are significant and strong enough to report, strongest first."""
    rows = associations[(associations["r2"] >= _MIN_NOTABLE_R2) & (associations["q_value"] < MAX_Q_VALUE)]
    return rows.sort_values("r2", ascending=False, kind="stable")


def select_strongest_associations(associations: pd.DataFrame, key: str = "factor") -> pd.DataFrame:
    """Return the notable row of the most associated column for each value of `key`, preferring clinical columns."""
    rows = select_notable_associations(associations).query("kind != 'survival'")
    priority = rows["r2"].mask(rows["kind"] == "clinical", rows["r2"] + _CLINICAL_R2_MARGIN)
    ranked = rows.assign(priority=priority).sort_values("priority", ascending=False)
    return ranked.drop_duplicates(key).sort_index()


def select_technical_memberships(result: BaseResult) -> pd.DataFrame:
    """Return the rows of `subtype_memberships` in which a technical column explains a subtype best, and much of it."""
    if not result.has_table("subtype_memberships"):
        return pd.DataFrame(columns=["subtype", "column", "r2"])
    rows = select_strongest_associations(result.tables["subtype_memberships"].query("kind != 'subject'"), "subtype")
    return rows[(rows["kind"] == "technical") & (rows["r2"] >= _MIN_TECHNICAL_MEMBERSHIP_R2)]


def format_column_name(name: str) -> str:
    """Return the short display name of a column, or of a view's property such as `depth:rna`."""
    return format_confounder_name(name).removeprefix("the column ")


def select_top_loadings(weights: pd.Series, count: int) -> pd.Series:
    """Return the `count` largest `weights`, indexed by (view, feature), favouring a mix of views."""
    largest = weights.abs().sort_values(ascending=False, kind="stable").groupby(level="view").head(count)
    discounted = largest * _SAME_VIEW_DISCOUNT ** largest.groupby(level="view").cumcount()
    return weights[discounted[discounted > 0].nlargest(count).index]
