"""`predict` accepts inputs that are equivalent to the training data, and rejects those that would mislead it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyomic as po
from tests.analysis.external.builders import COVARIATES, fit_classifier, make_tables, predict_case_probabilities
from tests.helpers.cohorts import read_shared_cohort


def make_training_cohort(views):
    return po.Cohort(views, make_tables()[1], outcome="label")


def make_rna_view(seed):
    return make_tables(seed=seed)[0]["rna"]


def test_predict_matches_covariate_levels_or_rejects_other_coding():
    model = fit_classifier()
    views, samples = make_tables(seed=1)
    expected = predict_case_probabilities(model, views, samples)

    assert_allclose(predict_case_probabilities(model, views, samples.replace({"male": "M", "female": "F"})), expected)
    with pytest.raises(po.InputError, match=r"sex has '1', '2', but in training 'female', 'male'"):
        predict_case_probabilities(model, views, samples.replace({"male": "1", "female": "2"}))


@pytest.mark.parametrize("is_single_sample", [False, True])
def test_predict_rejects_covariate_in_other_unit(is_single_sample):
    views, samples = make_tables(seed=1)
    if is_single_sample:
        samples = samples[1:2].assign(age=60)

    with pytest.raises(po.InputError, match=r"age is typically 2\.\d+e\+04, but in training it was about 6"):
        predict_case_probabilities(fit_classifier(), views, samples.assign(age=365 * samples["age"]))


def test_predict_notes_sample_with_unknown_level_and_outlying_covariate():
    views, samples = make_tables(seed=1)
    samples.loc["s000", ["sex", "age"]] = "intersex", 140
    result = po.predict(fit_classifier(), po.Cohort(views, samples, covariates=COVARIATES))

    assert result.get_notes("covariate")[-1].samples == ["s000"]
    assert result.get_notes("is_unusual")[0].samples == ["s000"]


def test_predict_judges_missing_features_by_importance():
    model = po.Linear("l1").fit(po.Cohort(*make_tables(), outcome="label"))
    views, _ = make_tables(seed=1)
    rna = views["rna"]
    unused_features = model.coef_["rna"].abs().nsmallest(50).index

    actual = predict_case_probabilities(model, views | {"rna": rna.drop(columns=unused_features)})
    assert_allclose(actual, predict_case_probabilities(model, views), atol=1e-6)
    expected_message = r"24 of 120 features absent or empty .* with \d+% of the view's weight"
    for incomplete_rna in (rna.iloc[:, 24:], rna.assign(**dict.fromkeys(rna.columns[:24], np.nan))):
        with pytest.raises(po.InputError, match=expected_message):
            predict_case_probabilities(model, views | {"rna": incomplete_rna})


def test_predict_distinguishes_unlisted_empty_and_reference_features_of_intensities():
    def make_log_intensities(seed):
        values = make_rna_view(seed).fillna(0) + np.linspace(26, 20, 120)
        return values.where(values > 20.5)

    model = po.Panel(5).fit(make_training_cohort({"p": make_log_intensities(0)}))
    view = make_log_intensities(1)
    feature, reference_feature = model.features_[0][1], model.references_[0][1]

    probabilities = predict_case_probabilities(model, {"p": view.drop(columns=feature)})
    assert probabilities.mean() == pytest.approx(0.45, abs=0.1)
    with pytest.raises(po.InputError, match=f"no value for 1 feature .'{feature}'., which counts as not detected"):
        predict_case_probabilities(model, {"p": view.assign(**{feature: np.nan})})
    with pytest.raises(po.InputError, match="from which the panel estimates each sample's size factor"):
        predict_case_probabilities(model, {"p": view.drop(columns=reference_feature)})


@pytest.mark.parametrize("n_features", [2, 15])
def test_predict_rejects_doubled_intensities_but_accepts_cases_only(n_features):
    def make_intensity_tables(seed):
        views, samples = make_tables(200, seed)
        return {"p": np.exp2(14 + 0.7 * views["rna"].iloc[:, :n_features])}, samples

    model = po.Panel(n_features).fit(po.Cohort(*make_intensity_tables(0), outcome="label"))
    views, samples = make_intensity_tables(1)
    doubled_views = {"p": 2 * views["p"]}

    assert predict_case_probabilities(model, views, samples.query("label == 'case'")).mean() > 0.5
    with pytest.raises(po.InputError, match="'p' is on another scale"):
        predict_case_probabilities(model, doubled_views)
    restandardised = predict_case_probabilities(model, doubled_views, scale="restandardise")
    assert_allclose(restandardised, predict_case_probabilities(model, views), atol=0.2)
    with pytest.raises(po.InputError, match="Did you mean 'restandardise'"):
        predict_case_probabilities(model, views, scale="restandardize")


def test_predict_accepts_shifted_view_without_influence():
    views, samples = make_tables(effect=1.5)
    views["cnv"] = make_tables(effect=0, seed=1)[0]["cnv"].iloc[:, :2]
    model = po.Linear("l1").fit(po.Cohort(views, samples, outcome="label"))
    result = po.predict(model, po.Cohort(views | {"cnv": views["cnv"] + 9}))

    assert "hardly moves the predictions" in result.get_notes("scale")[0]


def test_predict_accepts_sparse_mutations_with_other_ensembl_version():
    def make_mutation_views(seed, version):
        values = make_rna_view(seed) > np.linspace(1, 3, 120)
        return {"v": values.set_axis([f"ENSG{index:011d}.{version}" for index in range(120)], axis=1)}

    model = po.Linear().fit(make_training_cohort(make_mutation_views(0, version=3)))
    expected = predict_case_probabilities(model, make_mutation_views(1, version=3))
    views = make_mutation_views(1, version=14)

    assert_allclose(predict_case_probabilities(model, views), expected)
    assert_allclose(model.predict_proba(po.Cohort(views))[:, 0], expected)


@pytest.mark.parametrize("model_class", [po.Linear, po.Panel])
@pytest.mark.parametrize("is_logged", [False, True])
def test_predict_accepts_composition_that_lists_only_detected_taxa(model_class, is_logged):
    def make_composition(seed):
        abundances = np.exp(2 * make_rna_view(seed).fillna(0))
        abundances = abundances.where(abundances > np.geomspace(1, 300, 120), 0)
        proportions = abundances.div(abundances.sum(axis=1), axis=0)
        return np.log10(proportions + 1e-6) if is_logged else proportions

    model = model_class().fit(make_training_cohort({"v": make_composition(0)}))
    all_taxa = make_composition(1)[:3]
    detected_taxa = all_taxa.loc[:, all_taxa.max() > (-6 if is_logged else 0)]

    assert detected_taxa.shape[1] < 60
    expected = predict_case_probabilities(model, {"v": all_taxa})
    assert_allclose(predict_case_probabilities(model, {"v": detected_taxa}), expected, atol=1e-6)
    with pytest.raises(po.InputError, match="Use the feature names of the training cohort"):
        predict_case_probabilities(model, {"v": all_taxa.add_prefix("s__")})


@pytest.mark.slow
@pytest.mark.usefixtures("shared")
def test_predict_finds_no_shift_between_halves_of_real_mutation_view():
    cohort = read_shared_cohort("tcga_kirc", outcome="label")
    cohort = cohort.replace_views({"mutation": cohort.views["mutation"]})
    result = po.predict(po.Panel(20).fit(cohort[::2]), cohort[1::2])

    assert not result.get_notes("scale")
    assert not result.predictions["in_training"].any()
