"""Detection of confounders: sites, batches, library size and missingness.

The thresholds are heuristics. `benchmarks/traps.py` measures their joint false-positive rate and power.
"""

from collections.abc import Mapping, Sequence

from polyomic.analysis.normalisation_choice import NormalisationChoice
from polyomic.analysis.qc.confounders.columns import ColumnRole, assign_column_roles
from polyomic.analysis.qc.confounders.record import Confounder, encode_indicators
from polyomic.analysis.qc.confounders.views import find_view_confounders
from polyomic.data.cohort import Cohort
from polyomic.data.roles import is_none_keyword
from polyomic.data.view import View
from polyomic.preprocessing.view_pipeline import ViewPipeline
from polyomic.stats.design import Design

__all__ = ["Confounder", "collect_confounders", "encode_indicators", "find_column_confounders"]


def find_column_confounders(cohort: Cohort, design: Design, prepared: Mapping[str, View]) -> list[Confounder]:
    """Return the confounders among the columns alone, which are screened in the preprocessed views `prepared`."""
    return collect_confounders(cohort, design, assign_column_roles(cohort, design, prepared), {}, {})


def collect_confounders(
    cohort: Cohort,
    design: Design,
    column_roles: Sequence[ColumnRole],
    pipelines: Mapping[str, ViewPipeline],
    normalisation: Mapping[str, NormalisationChoice],
) -> list[Confounder]:
    """Return the confounders that the cohort's roles name, then the detected ones in order of p-value.

    Parameters
    ----------
    cohort : Cohort
        A cohort with an outcome. With "none" among its confounders, no view is screened.
    design : Design
        The outcome's null model, with the subject groups.
    column_roles : sequence of ColumnRole
    pipelines : mapping of str to ViewPipeline
    normalisation : mapping of str to NormalisationChoice
        The choice for each view to screen.
    """
    confounders = [role.confounder for role in column_roles if role.confounder is not None]
    if not any(map(is_none_keyword, cohort.roles.confounders)):
        for name, choice in normalisation.items():
            candidates = find_view_confounders(name, cohort.views[name], pipelines[name], choice, design)
            confounders += [candidate for candidate in candidates if candidate.name not in cohort.roles.traits]
    return sorted(
        confounders, key=lambda confounder: -1 if confounder.name in cohort.roles.confounders else confounder.p_value
    )
