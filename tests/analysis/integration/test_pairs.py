"""Feature pairs against an oracle, and under designs in which two views share only the outcome."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit
from scipy.stats import norm

import polyomic as po
from polyomic.analysis.integration import adjusted_ranks
from polyomic.analysis.integration.pairs import build_adjustments, build_pair_table
from polyomic.analysis.markers.prepared_data import prepare_marker_data
from polyomic.analysis.markers.view_tests import build_view_testers
from tests.helpers.cohorts import shuffle_tables
from tests.helpers.integration import GENES, N_MARKERS, PAIRED_GENES, build_cohort, get_gene_result, make_gene_tables

N_SAMPLES, N_FEATURES = 240, 30
IS_CASE = np.arange(N_SAMPLES) % 2


def compute_pairs(*cohorts, gene_links=None):
    """Test all pairs of the views a and b, or only those of `gene_links`. Each of `cohorts` is one reading."""
    readings = []
    for cohort in cohorts:
        cohort = cohort.prepare_for_fit()
        data = prepare_marker_data(cohort, po.Preprocessor())
        readings.append(build_view_testers(cohort, data, []))
    features = pd.concat({view: tester.normalised_view.features.to_series() for view, tester in readings[0].items()})
    markers = features.index.set_names(["view", "feature"])
    if gene_links is None:
        gene_links = pd.DataFrame(columns=["view", "feature", "gene"])
    return build_pair_table(
        readings, build_adjustments(cohort, data, []), markers[: 0 if len(gene_links) else None], gene_links
    )


def simulate_null_design(design, rng):
    """Return 2 × samples × features, the sample columns and the roles. The views share only the outcome."""
    noise = rng.standard_normal((2, N_SAMPLES, N_FEATURES))
    number, subjects = rng.standard_normal(N_SAMPLES), np.arange(N_SAMPLES) // 6
    match design:
        case "classes":
            return noise + 3 * IS_CASE[:, None], {"y": IS_CASE}, {}
        case "unequal variances":
            is_rare = np.arange(N_SAMPLES) % 6 == 0
            return rng.standard_t(2, noise.shape) * (0.1 + 5 * is_rare[:, None]), {"y": is_rare * 1}, {}
        case "covariate":
            sex = rng.random(N_SAMPLES) < 0.25
            return noise + 4 * (IS_CASE + sex)[:, None], {"y": IS_CASE, "sex": sex * 1}, {"covariates": ["sex"]}
        case "missing values":
            values = noise + 3 * IS_CASE[:, None]
            values[:, rng.random(noise.shape[1:]) < 0.6 - 0.4 * IS_CASE[:, None]] = np.nan
            return values, {"y": IS_CASE}, {}
        case "rare mutations":
            values = (rng.random(noise.shape) < 0.01 + 0.04 * IS_CASE[:, None]).astype(float)
            values[0, :80] = values[1, -80:] = np.nan
            return values, {"y": IS_CASE}, {}
        case "parabola":
            return noise + 2 * number[:, None] ** 2, {"y": number}, {}
        case "threshold":
            return noise + 4 * (number[:, None] > 0.3), {"y": number}, {}
        case "common effect":
            return noise, {"y": noise[:, :, 0].sum(axis=0) + 0.3 * number}, {}
        case "censoring":
            time, limit = np.exp(number), rng.exponential(0.8, N_SAMPLES)
            columns = {"time": np.minimum(time, limit), "event": (time < limit) * 1}
            return noise + 2 * number[:, None], columns, {"time": "time", "event": "event"}
        case "replicates" | "visits":
            y = subjects % 2 if design == "replicates" else IS_CASE
            values = 0.2 * noise + noise[:, 6 * subjects] * (1 + y[:, None])
            return values, {"y": y, "subject": subjects}, {"group": "subject"}


@pytest.mark.parametrize(
    "design",
    [
        *("classes", "unequal variances", "covariate", "missing values", "rare mutations", "parabola", "threshold"),
        *("common effect", "censoring", "replicates", "visits"),
    ],
)
def test_build_pair_table_reports_nothing_if_views_share_only_outcome(design):
    (first, second), columns, roles = simulate_null_design(design, np.random.default_rng(1))

    pairs = compute_pairs(build_cohort({"a": first, "b": second}, columns, **roles))

    assert len(pairs) > 500
    assert pairs["q_value"].min() > 0.05
    assert (pairs["p_value"] < 0.01).mean() < 0.02


@pytest.mark.parametrize("design", ["covariate", "threshold", "censoring", "replicates", "visits"])
def test_build_pair_table_finds_planted_pair(design):
    rng = np.random.default_rng(0)
    (first, second), columns, roles = simulate_null_design(design, rng)
    second[:, 0] = first[:, 0] + rng.normal(0, 0.3, N_SAMPLES)

    top_pair = compute_pairs(build_cohort({"a": first, "b": second}, columns, **roles)).iloc[0]

    assert top_pair["feature_a"] == top_pair["feature_b"] == GENES[0]
    assert top_pair["q_value"] < 0.05


def test_build_pair_table_matches_partial_spearman_correlation():
    rng = np.random.default_rng(0)
    first = rng.standard_normal((N_SAMPLES, 4)) + IS_CASE[:, None]
    second = 0.3 * first + rng.standard_normal(first.shape) + IS_CASE[:, None]
    ranks = [pd.DataFrame(values).rank() for values in (first, second)]
    x, y = (table - table.groupby(IS_CASE).transform("mean") for table in ranks)

    pairs = compute_pairs(build_cohort({"a": first, "b": second}, {"y": IS_CASE}))

    pairs = pairs.query("feature_a == feature_b").sort_values("feature_a")
    assert_allclose(pairs["correlation"], x.corrwith(y), atol=1e-5)
    assert_allclose(norm.isf(pairs["p_value"] / 2), x.corrwith(y) * np.sqrt(N_SAMPLES - 2), rtol=0.2)


def test_build_pair_table_needs_every_reading():
    first, second, other = np.random.default_rng(0).standard_normal((3, N_SAMPLES, 3))
    second += first
    other[:, :2] += first[:, :2] * [1, -1]

    pairs = compute_pairs(*(build_cohort({"a": first, "b": values}, {"y": IS_CASE}) for values in (second, other)))

    assert pairs.query("q_value < 0.05")["feature_a"].tolist() == [GENES[0]]


def test_build_pair_table_is_linear_in_features_of_one_gene():
    first, second = np.random.default_rng(0).standard_normal((2, 40, 60))
    links = pd.DataFrame({"view": np.repeat(["a", "b"], 60), "feature": GENES * 2, "gene": "TP53"})

    pairs = compute_pairs(build_cohort({"a": first, "b": second}, {"y": IS_CASE[:40]}), gene_links=links)

    assert len(pairs) == 60**2 - 50**2


def test_build_pair_table_keeps_shared_samples_when_subsampling(monkeypatch):
    monkeypatch.setattr(adjusted_ranks, "_MAX_SUBJECTS", 50)
    first = np.random.default_rng(0).standard_normal((N_SAMPLES, 2))
    second = np.where(np.arange(N_SAMPLES)[:, None] < 40, first, np.nan)

    pairs = compute_pairs(build_cohort({"a": first, "b": second}, {"y": IS_CASE}))

    assert (pairs["q_value"][:2] < 1e-5).all()


def test_find_markers_reports_planted_pairs_and_links_them_in_network():
    tables = get_gene_result().tables
    found = tables["feature_pairs"].query("q_value < 0.05")

    assert tables["feature_pairs"]["same_gene"].sum() == 3 * len(GENES)
    assert not tables["feature_pairs"].duplicated(["view_a", "feature_a", "view_b", "feature_b"]).any()
    assert (found["feature_a"].value_counts()[PAIRED_GENES] == 3).all()
    assert len(found) <= 3 * len(PAIRED_GENES) + 3
    expected_edges = found[found["feature_a"].isin(GENES[:N_MARKERS])]
    assert sorted(tables["network"]["correlation"]) == sorted(expected_edges["correlation"])
    assert tables["network"].groupby("cluster")["feature"].nunique().max() == 1


def test_find_markers_ignores_order_of_rows_columns_and_views():
    result = po.find_markers(po.Cohort(*shuffle_tables(*make_gene_tables()), outcome="y", group="none"), jobs=1)

    for name in ("feature_pairs", "network", "genes"):
        assert_frame_equal(result.tables[name], get_gene_result().tables[name])


@pytest.mark.parametrize("cause", ["batch", "dropout"])
def test_find_markers_reports_no_pair_for_shared_artefact_unrelated_to_outcome(cause):
    rng = np.random.default_rng(0)
    values, batches = rng.standard_normal((2, N_SAMPLES, len(GENES))), np.arange(N_SAMPLES) // 2 % 4
    if cause == "batch":
        values += batches[:, None] * rng.standard_normal((2, 1, len(GENES)))
    else:
        is_undetected = rng.random(values.shape) < expit(rng.normal(-1, 2, (N_SAMPLES, 1)))
        values = np.where(is_undetected, 0, np.exp(values + 8))

    cohort = build_cohort({"a": values[0], "b": values[1]}, {"y": IS_CASE, "batch": batches})
    pairs = po.find_markers(cohort, jobs=1).tables["feature_pairs"]

    assert len(pairs) >= len(GENES)
    assert pairs["q_value"].min() > 0.05
