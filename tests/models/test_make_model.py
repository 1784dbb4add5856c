"""The registered methods, with their default parameters and their papers' grids."""

import pytest

import polyomic as po
from polyomic.models import make_model
from polyomic.registry import METHODS
from tests.helpers.cohorts import read_breast_tables


@pytest.mark.slow
@pytest.mark.parametrize("name", METHODS)
@pytest.mark.usefixtures("shared", "two_inner_folds")
def test_default_model_classifies_breast_cancer_test_set(name):
    train, test = (po.Cohort(*read_breast_tables(part), outcome="label") for part in ("train", "test"))
    assert make_model(name).fit(train).score(test) >= 0.85


def make_paper_model(name):
    return make_model(name).set_params(**METHODS[name].paper_grid)


@pytest.mark.parametrize("name", METHODS)
def test_paper_grid_is_valid(name):
    make_paper_model(name).validate_parameters([])


@pytest.mark.parametrize(("name", "expected_size"), [("sdgcca", 60), ("diablo", 50), ("svm", 21), ("smspl", 72)])
def test_paper_grid_has_published_size(name, expected_size):
    assert len(make_paper_model(name)._build_grid()) == expected_size


@pytest.mark.parametrize("name", ["sdgcca", "attention_moi"])
def test_paper_grid_selects_plain_variant(name):
    model = make_paper_model(name)
    assert model.get_params() == make_paper_model(f"{name}_plain").get_params()
    assert model.emphasis is None
