"""The explanation of one sample's prediction, and its page."""

import pytest
from matplotlib.figure import Figure

import polyomic as po
from tests.analysis.external.builders import COVARIATES, fit_classifier, make_tables, predict_case_probabilities

#: An ID that needs escaping, both in HTML and in a file name.
TYPICAL_ID = "<b>/a"


@pytest.fixture(scope="module")
def cohort():
    """Samples without the view `cnv`. The first is typical, and the second is an outlier."""
    views, samples = make_tables(20, seed=1)
    views["rna"].loc["s001"] *= 4
    renamed_ids = {"s000": TYPICAL_ID}
    rna, covariates = views["rna"].rename(renamed_ids), samples[COVARIATES].rename(renamed_ids)
    return po.Cohort({"rna": rna}, covariates, covariates=COVARIATES)


@pytest.fixture(scope="module")
def result(cohort):
    return po.predict(fit_classifier(), cohort, patients=[TYPICAL_ID, "S001"])


def test_patient_has_prediction_and_percentile(cohort, result):
    model = fit_classifier()
    patient = result.patients[TYPICAL_ID]
    population_probabilities = predict_case_probabilities(model, *make_tables(500, 2))

    assert patient.value == pytest.approx(model.predict_proba(cohort)[0, 0], rel=1e-4)
    assert patient.percentile == pytest.approx(100 * (population_probabilities < patient.value).mean(), abs=12)


def test_patient_has_measured_values_and_complete_attributions(cohort, result):
    patient = result.patients[TYPICAL_ID]
    top_driver = patient.drivers.query("view == 'rna'").iloc[0]
    expected_value = make_tables(20, seed=1)[0]["rna"].at["s000", top_driver["feature"]]
    expected_total = fit_classifier().explain(cohort[:1], "case").sum().sum()

    assert float(top_driver["measured"]) == pytest.approx(expected_value, rel=1e-3)
    assert patient.drivers["attribution"].sum() + patient.remaining_attribution == pytest.approx(
        expected_total, abs=1e-4
    )
    top_label = po.plot.patient_drivers(patient, ax=Figure().subplots()).get_yticklabels()[0].get_text()
    assert top_label == "{feature} = {measured}".format(**patient.drivers.iloc[0])


def test_patient_lists_outlying_and_absent_views(result):
    typical, outlier = result.patients.values()

    assert (typical.unusual_inputs, outlier.unusual_inputs, typical.absent_views) == ([], ["rna"], ["cnv"])


@pytest.mark.slow
def test_save_writes_patient_pages_and_removes_stale_ones(cohort, result, tmp_path):
    result.save(tmp_path)
    assert "Sample &lt;b&gt;/a" in (tmp_path / "patient__b__a.html").read_text()
    assert "unlike any training sample in rna" in (tmp_path / "patient_s001.html").read_text()

    po.predict(fit_classifier(), cohort).save(tmp_path, overwrite=True)
    assert not list(tmp_path.glob("patient*"))


def test_predict_rejects_unknown_patient(cohort):
    with pytest.raises(po.InputError, match="no sample 'nobody'"):
        po.predict(fit_classifier(), cohort, patients=["nobody"])
