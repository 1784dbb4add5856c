"""Files that earlier releases saved still open, and give the recorded predictions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import polyomic as po
from polyomic.study.study_file import read_study_config
from tests.helpers.cohorts import MODELS
from tests.helpers.paths import FIXTURES

FORMAT1_ESTIMATORS = FIXTURES / "format1_estimators"


def find_input_directory(root_directory, version):
    """Return the directory with the input tables of a format's files. Those without any use the tables of format 1."""
    directory = root_directory / f"format{version}"
    return directory if (directory / "samples.csv").exists() else root_directory / "format1"


def read_test_cohort(directory, model=None):
    """Return the 12 samples whose predictions were recorded, with the roles that `model` needs."""
    views = {name: directory / f"{name}.csv" for name in ("rna", "protein", "methylation", "species")}
    roles = {} if model is None else {name: model.about_["roles"][name] for name in ("covariates", "batch")}
    return po.read_cohort(views, directory / "samples.csv", **roles)[-12:]


def predict_recorded_columns(model, cohort):
    if model.about_["task"] == "classification":
        return model.predict_proba(cohort)
    predictions = model.predict(cohort)[:, None]
    if model.about_["task"] == "survival":
        return np.hstack([predictions, model.predict_survival(cohort, [100, 400])])
    return predictions


@pytest.fixture(params=["fixtures", "shared"])
def root_directory(request):
    """A directory with the subdirectories `format1` and `format2`."""
    return FIXTURES if request.param == "fixtures" else request.getfixturevalue("shared")


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_load_reproduces_recorded_predictions_before_and_after_resaving(version, root_directory, tmp_path):
    paths = sorted(root_directory.glob(f"format{version}/models/*.polyomic"))
    assert paths
    for path in paths:
        migrated = po.load(path)
        po.save(migrated, tmp_path / "model.polyomic")
        cohort = read_test_cohort(find_input_directory(root_directory, version), migrated)
        expected = pd.read_csv(path.with_suffix(".csv"), index_col=0)
        for model in (migrated, po.load(tmp_path / "model.polyomic")):
            assert_allclose(predict_recorded_columns(model, cohort), expected, atol=1e-5, err_msg=path.name)


@pytest.mark.parametrize("version", [1, 2])
def test_released_result_directories_open_and_predict(version, root_directory):
    for directory in root_directory.glob(f"format{version}/results/*"):
        findings = po.read_findings(directory)
        assert findings.primary.index.isin([findings.headline]).any()
        assert read_study_config(directory / "study.toml").samples.exists()
        for model in map(po.load, directory.glob("*.polyomic")):
            cohort = read_test_cohort(find_input_directory(root_directory, version), model)
            assert len(po.predict(model, cohort, top=2).top_features) > 0


def test_load_reproduces_recorded_factor_scores_of_format_2():
    cohort = read_test_cohort(FIXTURES / "format1")

    factor_scores = po.load(FIXTURES / "format2" / "factors.polyomic").transform(cohort)

    assert_allclose(factor_scores, pd.read_csv(FIXTURES / "format2" / "factors.csv", index_col=0), atol=1e-4)


@pytest.mark.parametrize("class_name", [cls.__name__ for cls in MODELS if cls is not po.Concatenated])
def test_load_reproduces_recorded_scores_of_each_format_1_estimator(class_name):
    views = {name: pd.read_csv(FORMAT1_ESTIMATORS / f"{name}.csv", index_col=0) for name in ("rna", "cnv")}
    cohort = po.Cohort(views, pd.read_csv(FORMAT1_ESTIMATORS / "samples.csv"), covariates=["age", "sex"])

    scores = po.load(FORMAT1_ESTIMATORS / f"{class_name}.polyomic").raw_scores(cohort)

    assert_allclose(scores[:, 0], pd.read_csv(FORMAT1_ESTIMATORS / "expected.csv")[class_name], atol=1e-3)
