"""The labelled scores and loadings of the models with a shared latent space."""

import pytest
from numpy.testing import assert_allclose

import polyomic as po
from tests.helpers.cohorts import make_fast_estimator, make_small_tables


@pytest.mark.usefixtures("two_inner_folds")
@pytest.mark.parametrize(("model_class", "outcome"), [(po.GCCA, None), (po.DGCCA, None), (po.SDGCCA, "label")])
def test_transform_and_loadings_are_labelled_and_saved(model_class, outcome, tmp_path):
    cohort = po.Cohort(*make_small_tables(), outcome=outcome)
    model = make_fast_estimator(model_class, n_components=2).fit(cohort)

    scores = model.transform(cohort)

    assert scores.index.equals(cohort.sample_ids)
    assert scores.columns.tolist() == ["cnv_1", "cnv_2", "rna_1", "rna_2"]
    prepared = po.Preprocessor().fit_transform(cohort).frame("cnv")
    assert_allclose(model.loadings_["cnv"][1], prepared.corrwith(model.project(cohort)["cnv"][1]), atol=1e-4)
    po.save(model, tmp_path / "model.polyomic")
    assert_allclose(po.load(tmp_path / "model.polyomic").loadings_["rna"], model.loadings_["rna"])
