import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn.impute import KNNImputer
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import StandardScaler

import polyomic as po
from polyomic.cli.messages import render_message
from tests.helpers.cohorts import make_small_cohort, make_small_tables


def preprocess_values(values, **kinds):
    """Return `values` preprocessed as the view "v"."""
    return po.Preprocessor(kinds).fit_transform(po.Cohort({"v": pd.DataFrame(values)})).frame("v")


def standardise_and_clip(values):
    return np.clip((values - values.mean(axis=0)) / values.std(axis=0), -5, 5)


def sort_columns_by_name(values):
    """Order the columns as `Preprocessor` orders the feature names "0", "1", "10" and so on."""
    return values[:, np.argsort(np.arange(values.shape[1]).astype(str))]


def test_transform_standardises_by_training_samples():
    train, test = make_small_cohort(), make_small_cohort(seed=1)
    expected = StandardScaler().fit(train.frame("rna")).transform(test.frame("rna"))

    assert_allclose(po.Preprocessor().fit(train).transform(test).frame("rna"), np.nan_to_num(expected), atol=1e-5)


def test_notes_describe_each_simulated_view():
    simulation = po.simulate(60)

    notes = dict(note.split(": ") for note in po.Preprocessor().fit(po.Cohort(simulation.views)).notes_)

    assert "counts, normalised for library size and logged" in notes["mrna"]
    assert "intensities, normalised for total intensity and logged" in notes["protein"]
    assert f"{simulation.views['protein'].isna().sum().sum()} missing values imputed" in notes["protein"]
    assert "logged intensities" in notes["metabolites"]


def test_preprocessor_removes_library_size_despite_dominant_gene():
    rng = np.random.default_rng(0)
    expression = np.exp(rng.normal(7, 1, 300) + rng.normal(0, 0.3, (50, 300)))
    expression[:25, 0] *= 500
    counts = (expression * rng.lognormal(0, 0.7, (50, 1))).round()

    correlations = preprocess_values(counts).corrwith(preprocess_values(np.log(expression), v="none"))

    assert correlations.min() > 0.97


def test_preprocessor_drops_constant_and_empty_features_and_clips_outliers():
    result = preprocess_values(pd.DataFrame({"constant": 0.1, "empty": np.nan, "outlier": [-1.0] + [0.0] * 99}))

    assert result.columns.tolist() == ["outlier"]
    assert result["outlier"].min() == -5


def test_kinds_override_inferred_assay_type():
    values = np.array([[1.0], [10], [100]])

    assert preprocess_values(values, v="none").iat[1, 0] < preprocess_values(values, v="intensity").iat[1, 0]


@pytest.mark.parametrize(
    ("kinds", "message"),
    [({"v": "counts"}, "negative"), ({"v": "raw"}, "no kind 'raw'"), ({"w": "none"}, "unknown view")],
)
def test_preprocessor_rejects_invalid_kinds(kinds, message):
    with pytest.raises(po.InputError, match=message):
        preprocess_values(-np.array([[1.0], [10], [100]]), **kinds)


def test_negative_counts_error_names_setting_in_each_interface():
    with pytest.raises(po.InputError, match=r"`kinds=\{'v': 'none'\}`") as error:
        preprocess_values(-np.array([[1.0], [10], [100]]), v="counts")

    assert (error.value.code, error.value.setting) == ("invalid_setting", "kinds")
    assert "--kind v=none" in render_message(error.value.message)


@pytest.mark.slow
def test_raw_counts_score_like_log_cpm():
    simulation = po.simulate(150)
    counts = simulation.views["mrna"]

    def compute_auc(view):
        cohort = po.Cohort({"v": view}, simulation.samples, outcome="label")
        return cross_val_score(po.Fusion(), cohort, cohort.y, cv=3, scoring="roc_auc").mean()

    raw_auc = compute_auc(counts)
    log_cpm_auc = compute_auc(np.log2(counts.div(counts.sum(axis=1), axis=0) * 1e6 + 1))

    assert raw_auc == pytest.approx(log_cpm_auc, abs=0.03)
    assert raw_auc > 0.75


def test_preprocessor_converts_beta_values_to_m_values():
    beta = np.random.default_rng(0).beta(0.5, 0.5, (40, 30))
    expected = standardise_and_clip(logit((beta + 0.01) / 1.02))

    assert_allclose(preprocess_values(beta), sort_columns_by_name(expected), atol=1e-4)


def test_preprocessor_converts_composition_to_centred_log_ratios():
    percentages = 100 * np.random.default_rng(0).dirichlet(np.full(30, 3), 40)
    log_values = np.log(percentages + np.quantile(percentages, 0.05))
    expected = standardise_and_clip(log_values - log_values.mean(axis=1, keepdims=True))

    assert_allclose(preprocess_values(percentages), sort_columns_by_name(expected), atol=1e-3)


def test_preprocessor_imputes_zero_intensities_at_detection_limit():
    values = np.exp(np.random.default_rng(0).normal(16, 2, (40, 5))).round()
    values[:10, 0] = 0
    values[:38, 1] = 0
    preprocessor = po.Preprocessor()

    view = preprocessor.fit_transform(po.Cohort({"v": pd.DataFrame(values)})).views["v"]

    assert view.features.tolist() == ["0", "2", "3", "4"]
    assert view.values[:10, 0].max() < view.values[10:, 0].min()
    assert "10 undetected values put at the detection limit" in preprocessor.notes_[0]


def test_knn_imputation_matches_scikit_learn():
    train, test = make_small_cohort(), make_small_cohort(seed=1)
    scaler = StandardScaler().fit(train.frame("rna"))
    imputer = KNNImputer(n_neighbors=10).fit(scaler.transform(train.frame("rna")))
    expected = imputer.transform(scaler.transform(test.frame("rna")))

    assert_allclose(po.Preprocessor(impute={"rna": "knn"}).fit(train).transform(test).frame("rna"), expected, atol=1e-4)


@pytest.mark.slow
@pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")
def test_run_averages_promoter_cpgs_given_illumina_manifest(tmp_path):
    manifest_lines = [
        "Illumina, Inc.,,",
        "[Assay],,,",
        "IlmnID,Name,UCSC_RefGene_Name,UCSC_RefGene_Group",
        "cg0,cg0,A;A;B,TSS200;TSS1500;Body",
        "cg1,cg1,A;B,TSS1500;TSS200",
        "cg2,cg2,,",
        "[Controls],,,",
        "1,2",
    ]
    (tmp_path / "manifest.csv").write_text("\n".join(manifest_lines))
    _, samples = make_small_tables()
    beta = pd.DataFrame(np.random.default_rng(0).random((80, 3)), samples.index, ["cg0", "cg1", "cg2"])
    cohort = po.Cohort({"v": beta}, samples, outcome="label")
    m_values = logit((beta + 0.01) / 1.02)
    expected = standardise_and_clip(np.column_stack([(m_values["cg0"] + m_values["cg1"]) / 2, m_values["cg1"]]))

    result = po.run(cohort, models="linear", annotations={"v": tmp_path / "manifest.csv"}, folds=2, jobs=1)

    assert_allclose(result.model.preprocessor_.transform(cohort).frame("v"), expected, atol=1e-4)
    assert sorted(result.markers["feature"]) == ["A", "B"]
