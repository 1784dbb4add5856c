"""What a patient's page says of its model, whichever release saved that."""

from dataclasses import replace

import pytest
from scipy.special import expit, logit

import polyomic as po
from polyomic.report.patient_accuracy import describe_prevalence, describe_study_verdicts, describe_validation_status
from tests.analysis.external.builders import COVARIATES, fit_classifier, make_tables
from tests.helpers.paths import FIXTURES


@pytest.mark.parametrize(
    "model_path", ["format1/models/03-Linear-label", "format2/models/Fusion-survival", "format2/models/SDGCCA-value"]
)
def test_patient_page_states_what_earlier_model_lacks(model_path, tmp_path):
    model = po.load(FIXTURES / f"{model_path}.polyomic")
    views = {name: FIXTURES / "format1" / f"{name}.csv" for name in model.needed_features()}
    roles = {name: model.about["roles"][name] for name in ("covariates", "batch")}
    cohort = po.read_cohort(views, FIXTURES / "format1" / "samples.csv", **roles)[-12:]
    cohort.samples = cohort.samples.drop(columns=["label", "value", "time", "event"])
    po.predict(model, cohort, patients=[cohort.sample_ids[0]], scale="keep").save(tmp_path)
    page = next(tmp_path.glob("patient_*.html")).read_text(encoding="utf-8")

    assert "Not validated." in page
    assert "holds no estimate of its accuracy" in page
    assert "The prediction assumes" in page


def test_describe_prevalence_shifts_log_odds_to_given_prevalence():
    views, samples = make_tables(20, seed=1)
    cohort = po.Cohort(views, samples[COVARIATES], covariates=COVARIATES)
    prediction = po.predict(fit_classifier(), cohort, patients=["s000"], prevalence=0.1)
    patient = replace(prediction.patients["s000"], value=0.8)
    expected = expit(logit(0.8) + logit(0.1) - logit(patient.mean_prediction))

    assert list(describe_prevalence(prediction, patient))[-1].endswith(f"would be {expected:.0%}.")


def test_recalibrated_model_keeps_verdict_of_its_validation():
    views, samples = make_tables(200, seed=1)
    model = po.predict(
        fit_classifier(), po.Cohort(views, samples, covariates=COVARIATES), recalibrate=True
    ).recalibrated
    views, samples = make_tables(20, seed=2)
    prediction = po.predict(model, po.Cohort(views, samples[COVARIATES], covariates=COVARIATES))

    assert describe_validation_status(prediction)[0] == "Validated externally."


@pytest.mark.slow
@pytest.mark.usefixtures("two_inner_folds")
def test_describe_study_verdicts_warns_of_confounded_study():
    views, samples = make_tables(80)
    cohort = po.Cohort(views, samples[["label"]].assign(site=samples["label"] + " site"), outcome="label")
    model = po.run(cohort, models="linear", folds=2, markers=False, jobs=1).model
    (warning,) = describe_study_verdicts(po.predict(model, po.Cohort(make_tables(20, seed=1)[0])))

    assert "study was confounded" in warning
