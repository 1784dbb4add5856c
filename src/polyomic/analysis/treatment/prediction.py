"""Predicting the benefit of a treatment in a new cohort."""

from collections.abc import Iterator

import pandas as pd

from polyomic.analysis.external.dataset_shift import DatasetShiftCheck
from polyomic.notes import Note
from polyomic.predictor.computation import GraphEvaluator
from polyomic.predictor.predictor import Predictor


def predict_arms(shift_check: DatasetShiftCheck) -> pd.DataFrame:
    """Return the result of `BenefitModel.predict_arms` by sample ID. Only a trial's model gives columns."""
    model, sample_ids = shift_check.model, shift_check.cohort.sample_ids
    if model.benefit_model is None:
        return pd.DataFrame(index=sample_ids)
    evaluator = GraphEvaluator(shift_check.reader, len(sample_ids))
    return model.benefit_model.predict_arms(evaluator, model.about["roles"]).set_axis(sample_ids)


def describe_benefit_limits(model: Predictor, recalibrate: bool) -> Iterator[Note]:
    """Yield what the development study leaves open about the column `benefit`."""
    if model.benefit_model is None:
        return
    evidence = model.about["treatment"]
    if evidence["benefit_varies"] != "yes":
        text = "In development, the treatment's effect was not shown to vary with the measurements"
        yield Note(f"{text}, so do not choose a treatment by them.", "benefit")
    if not evidence["is_randomised"]:
        text = "In development, the arms did not look randomised"
        yield Note(f"{text}, so unmeasured causes may account for a predicted effect.", "benefit")
    if recalibrate:
        yield Note(
            "Recalibration changes the prognosis only. The predicted benefit stays as developed.", "recalibration"
        )
