"""The inference of assay types, and the normalisation and imputation that follow from each."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

import polyomic as po

N_SAMPLES = 80
N_FEATURES = 200
LABELS = np.arange(N_SAMPLES) % 2


def make_view(values, features=None):
    """Return a copy of `values` as a table with sample IDs. A DataFrame keeps its labels."""
    if isinstance(values, pd.DataFrame):
        return values.copy()
    sample_ids = [f"s{index:02}" for index in range(len(values))]
    return pd.DataFrame(values, sample_ids, features, copy=True).rename(columns=str)


def make_cohort(values):
    view = make_view(values)
    return po.Cohort({"v": view}, pd.DataFrame({"y": LABELS}, view.index), outcome="y")


def resolve_assay_type(values):
    return po.Preprocessor().resolve_config(make_cohort(values)).kinds["v"]


def stack_taxonomic_ranks(proportions):
    """Return percentages of a kingdom, its genera and their species in one table, as MetaPhlAn writes them."""
    species = make_view(100 * proportions, [f"k__B|g__{index // 10}|s__{index}" for index in range(N_FEATURES)])
    genera = species.T.groupby(species.columns.str.rsplit("|", n=1).str[0]).sum().T
    return pd.concat([genera.sum(axis=1).rename("k__B"), genera, species], axis=1)


def simulate_assays():
    """Return the values and the expected assay type of each example, by name."""
    rng = np.random.default_rng(0)
    shape = (N_SAMPLES, N_FEATURES)
    noise = rng.normal(size=shape)
    log_size_factors = rng.normal(0, 0.4, (N_SAMPLES, 1))
    counts = rng.poisson(np.exp(rng.normal(3, 2.2, N_FEATURES) + 0.4 * noise + log_size_factors)).astype(float)
    proportions = counts / counts.sum(axis=1, keepdims=True)
    intensities = np.exp(rng.normal(14, 1.3, N_FEATURES) + 0.5 * noise + log_size_factors)
    partial_proportions = proportions * rng.uniform(0.5, 0.95, (N_SAMPLES, 1))
    taxa = [f"s__{index}" for index in range(N_FEATURES)]
    methylation = expit(rng.normal(0, 2, N_FEATURES) + 0.6 * noise)
    return {
        "integer_counts": (counts, "counts"),
        "estimated_counts": (counts * rng.uniform(0.9, 1, shape), "counts"),
        "partly_estimated_counts": (counts * np.minimum(1 + 0.1 * noise[::-1], 1), "counts"),
        "counts_per_million": (1e6 * proportions, "composition"),
        "log_counts": (np.log2(counts + 1), "log_counts"),
        "intensities": (intensities, "intensity"),
        "background_subtracted": (intensities - np.quantile(intensities, 0.03), "intensity"),
        "log_intensities": (np.log2(intensities), "log_intensity"),
        "log_ratios_with_size_factors": (noise + log_size_factors, "log_intensity"),
        "percentages": (100 * proportions, "composition"),
        "taxa_without_unclassified": (make_view(partial_proportions, taxa), "composition"),
        "genes_with_total_below_one": (partial_proportions, "counts"),
        "counts_per_gene_length": (counts / rng.lognormal(0, 0.7, N_FEATURES), "counts"),
        "censored_intensities": (intensities * (intensities > np.quantile(intensities, 0.1)), "intensity"),
        "concentrations_near_one": (intensities / np.median(intensities), "intensity"),
        "concentrations_below_one": (intensities / intensities.max(), "intensity"),
        "concentration_panel": (intensities[:, :8] / intensities[:, :8].max(), "intensity"),
        "ratios_to_the_median": (np.exp(0.3 * noise), "intensity"),
        "log_panel": (np.log2(intensities[:, :20]), "none"),
        "logs_of_mostly_small_values": (np.log2(intensities / np.quantile(intensities, 0.6) + 1), "none"),
        "methylation_sites": (methylation, "beta"),
        "methylation_percentages": (100 * methylation, "none"),
        "stacked_ranks": (stack_taxonomic_ranks(proportions), "composition"),
        "log_proportions": (np.log10(proportions + 1e-6), "log_composition"),
        "beta_values": (rng.beta(0.5, 0.5, shape), "beta"),
        "standardised": (noise, "none"),
        "broad_signal": (noise + np.outer(LABELS, np.arange(N_FEATURES) < 80), "none"),
        "mixed_units": (np.abs(5 + noise) * np.geomspace(0.001, 3, N_FEATURES), "intensity"),
        "mutations": ((noise > 2).astype(float), "none"),
        "genotypes": (rng.integers(3, size=shape).astype(float), "none"),
    }


ASSAYS = simulate_assays()
VALUES = {name: values for name, (values, _) in ASSAYS.items()}


@pytest.mark.parametrize("name", ASSAYS)
def test_assay_type_is_inferred(name):
    values, expected = ASSAYS[name]

    assert resolve_assay_type(values) == expected


@settings(max_examples=80)
@given(
    name=st.sampled_from(sorted(ASSAYS)),
    row=st.integers(0, N_SAMPLES - 1),
    column=st.integers(0, N_FEATURES - 1),
    value=st.sampled_from([-1e6, -0.3, 0, 0.5, 1.5, 30, 1e9, np.nan]),
)
def test_assay_type_is_unchanged_by_any_single_value(name, row, column, value):
    values, expected = ASSAYS[name]
    view = make_view(values)
    view.iloc[row, column % view.shape[1]] = value

    assert resolve_assay_type(view) == expected


@pytest.mark.parametrize("model", [po.Linear(), po.Panel(5)], ids=["linear", "panel"])
@pytest.mark.parametrize(
    ("name", "apply_size_factor"),
    [
        ("estimated_counts", lambda values: 3 * values),
        ("log_counts", lambda values: np.log2(3 * (2**values - 1) + 1)),
        ("background_subtracted", lambda values: 3 * values),
        ("log_intensities", lambda values: values + 2),
    ],
)
def test_predictions_are_invariant_to_size_factor(name, apply_size_factor, model):
    values = VALUES[name].copy()
    values[:, :20] *= 1 + 0.2 * LABELS[:, None]
    expected = model.fit(make_cohort(values)).raw_scores(make_cohort(values))

    # A panel adds its pseudocount before the correction, so it is only approximate for features of low abundance.
    tolerance = 0.1 if isinstance(model, po.Panel) and name != "log_intensities" else 1e-3
    assert_allclose(model.raw_scores(make_cohort(apply_size_factor(values))), expected, atol=tolerance)


def test_panel_features_include_housekeeping_features():
    counts = make_view(VALUES["integer_counts"])

    panel = po.Panel(5).fit(make_cohort(counts))

    assert len(panel.features_) == 5 + len(panel.references_) <= 8
    panel_counts = counts[panel.features_.get_level_values("feature")]
    assert_allclose(panel.raw_scores(make_cohort(panel_counts)), panel.raw_scores(make_cohort(counts)), atol=1e-5)


def test_panel_ignores_library_size_that_is_confounded_with_outcome():
    rng = np.random.default_rng(0)
    abundances = np.exp(rng.normal(1, 2.5, 1500))

    def simulate_cohort():
        return make_cohort(rng.poisson(np.outer(np.exp(rng.normal(1.1 * LABELS, 0.3)), abundances)))

    scores = po.Panel(50).fit(simulate_cohort()).raw_scores(simulate_cohort())

    assert abs(np.corrcoef(scores[:, 1], LABELS)[0, 1]) < 0.3


@pytest.mark.slow
@pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")
def test_run_records_inferred_kinds_and_imputation(tmp_path):
    values = VALUES["log_intensities"]
    cohort = make_cohort(np.where(values < 18.5, np.nan, values))

    result = po.run(cohort, models="linear", folds=2, markers=False, jobs=1)
    result.save(tmp_path)

    config = tomllib.loads((tmp_path / "study.toml").read_text())
    assert (config["kinds"], config["impute"]) == ({"v": "log_intensity"}, {"v": "limit"})
    assert result.model.preprocessor.kinds == config["kinds"]


def test_preprocessor_imputes_undetected_at_limit_and_unmeasured_at_mean():
    intensities = make_view(VALUES["intensities"])
    intensities.iloc[:10, 0] = 0
    intensities.iloc[10:20, 0] = np.nan
    cohort = make_cohort(intensities)
    preprocessor = po.Preprocessor().fit(cohort)

    feature = preprocessor.transform(cohort).frame("v")["0"]

    assert feature[:10].max() < feature[20:].min()
    assert (feature[10:20] == 0).all()
    expected_note = "10 undetected values put at the detection limit; 10 missing values imputed with the training mean"
    assert expected_note in preprocessor.notes_[0]


@pytest.mark.parametrize("impute", ["cause", "limit"])
def test_transform_imputes_mean_for_feature_absent_from_new_cohort(impute):
    intensities = make_view(VALUES["intensities"]).mask(lambda values: values < 2e5, 0)
    preprocessor = po.Preprocessor(impute={"v": impute}).fit(make_cohort(intensities))
    absent_feature = intensities.median().idxmax()

    transformed = preprocessor.transform(make_cohort(intensities.drop(columns=absent_feature)))

    assert (transformed.frame("v")[absent_feature] == 0).all()
