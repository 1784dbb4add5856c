"""Association tests of factors and subtypes with sample columns and survival."""

from math import comb

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import polyomic as po
from polyomic.analysis.exploration.associations import build_association_table
from polyomic.analysis.exploration.follow_up import SurvivalData
from polyomic.analysis.exploration.metadata import SampleMetadata


def compute_p_values(variables, columns, groups, survival=None):
    """Return the p-values by (column, variable)."""
    metadata = SampleMetadata(columns, dict.fromkeys(columns, "clinical"))
    return build_association_table(variables, metadata, groups, survival).set_index(["column", "factor"])["p_value"]


def test_association_p_values_match_scipy():
    rng = np.random.default_rng(0)
    columns = pd.DataFrame({"level": rng.choice(list("abc"), 90).astype(object), "number": rng.standard_normal(90)})
    factor = rng.standard_normal(90) + 0.3 * columns["number"] + 0.4 * (columns["level"] == "a")
    variables = pd.DataFrame({"factor": factor, "label": np.where(factor > 0, 1, 2)})
    time = rng.exponential(np.exp(0.4 * factor))
    event = rng.random(90) < 0.7
    survival = SurvivalData("survival", np.ones(90, dtype=bool), po.survival_outcome(time, event))

    p_values = compute_p_values(variables, columns, np.arange(90), survival)

    kruskal = stats.kruskal(*(values for _, values in factor.groupby(columns["level"])))
    spearman = stats.spearmanr(factor, columns["number"])
    contingency = stats.chi2_contingency(pd.crosstab(variables["label"], columns["level"]))
    halves = [stats.CensoredData.right_censored(time[mask], ~event[mask]) for mask in (factor > 0, factor <= 0)]
    assert p_values["level", "factor"] == pytest.approx(kruskal.pvalue)
    assert p_values["number", "factor"] == pytest.approx(stats.chi2.sf(89 * spearman.statistic**2, 1))
    assert p_values["level", "label"] == pytest.approx(stats.chi2.sf(contingency.statistic * 89 / 90, 2))
    assert p_values["survival", "label"] == pytest.approx(stats.logrank(*halves).pvalue, rel=1e-3)


def test_association_averages_subjects_or_pairs_within_them_for_repeated_samples():
    rng = np.random.default_rng(0)
    subjects, visits = np.divmod(np.arange(160), 8)
    factors = pd.DataFrame(rng.standard_normal((20, 40))[subjects] + rng.normal(0, 0.2, (160, 40)))
    factors[0] += 0.05 * visits
    columns = pd.DataFrame({"age": rng.standard_normal(20)[subjects], "visit": visits.astype(float)})

    grouped = compute_p_values(factors, columns, subjects)
    ungrouped = compute_p_values(factors, columns, np.arange(160))

    assert (grouped["age"] < 0.05).mean() <= 0.15
    assert (ungrouped["age"] < 0.05).mean() > 0.15
    assert grouped["visit", 0] < 0.001


def test_association_equals_permutation_bound_for_matching_rare_levels():
    labels = pd.DataFrame({"label": np.where(np.arange(200) < 3, "rare", "common")})

    assert compute_p_values(labels, labels, np.arange(200)).item() == pytest.approx(2 / comb(200, 3))
