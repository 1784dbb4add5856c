"""The explanation of one sample's prediction: its rank in the training cohort and its largest attributions."""

from typing import cast

import numpy as np
import pandas as pd

from polyomic.analysis.external.pathway_scores import describe_score
from polyomic.data.cohort import Cohort
from polyomic.data.columns import to_text
from polyomic.findings.labels import TASK_PRESENTATIONS
from polyomic.findings.prediction import Patient
from polyomic.predictor.nodes.preprocessing import ViewTransform
from polyomic.predictor.predictor import Predictor
from polyomic.predictor.training_summary import SCORE_QUANTILE_LEVELS

_MAX_TOP_ATTRIBUTIONS = 10


def explain_patient(model: Predictor, sample: Cohort, prediction: pd.Series, outlier_flags: pd.Series) -> Patient:
    """Collect the contents of one sample's page.

    Parameters
    ----------
    model : Predictor
    sample : Cohort
        A cohort of one sample.
    prediction : Series
        The sample's row of `predictions.csv`.
    outlier_flags : Series of bool
        By view and covariate, whether the sample is outside the training range.
    """
    link = model.outcome_link
    outcome_name = str(model.about["roles"]["outcome"] or "outcome")
    output_index, description, target = link.select_reported_response(prediction, outcome_name)
    response = link.predict_response(model.raw_scores(sample))[0]

    attributions = model.explain(sample, target).iloc[0]
    attributions = attributions[attributions != 0]
    top_attributions = attributions[attributions.abs().nlargest(_MAX_TOP_ATTRIBUTIONS).index]
    view_attributions = attributions.groupby(level="view").sum().astype(float)
    quantiles = None
    if model.development is not None:
        quantiles = pd.Series(model.development.quantiles[:, output_index], SCORE_QUANTILE_LEVELS)
    absent_views = [
        view for view in model.needed_features() if view not in sample.views or not sample.views[view].present_mask[0]
    ]
    return Patient(
        prediction=prediction,
        description=description,
        value=float(response[output_index]),
        is_probability=link.predicts_probability,
        attribution_unit=TASK_PRESENTATIONS[link.task_name].attribution_unit or "the outcome's units",
        cutoff=link.get_cutoff(),
        quantiles=quantiles,
        drivers=_build_driver_table(model, sample, top_attributions),
        remaining_attribution=float(attributions.sum() - top_attributions.sum()),
        n_remaining=len(attributions) - len(top_attributions),
        view_attributions=view_attributions.sort_values(key=abs, ascending=False, kind="stable"),
        unusual_inputs=outlier_flags.index[outlier_flags].tolist(),
        absent_views=absent_views,
    )


def _build_driver_table(model: Predictor, sample: Cohort, attributions: pd.Series) -> pd.DataFrame:
    """Tabulate `attributions`, which are indexed by view and feature, with the sample's measurements."""
    rows = []
    for key, attribution in attributions.items():
        view, feature = cast(tuple[str, str], key)
        rows.append((view, feature, *_get_value_and_z_score(model, sample, view, feature), attribution))
    return pd.DataFrame(rows, columns=["view", "feature", "measured", "deviation", "attribution"])


def _get_value_and_z_score(model: Predictor, sample: Cohort, view: str, feature: str) -> tuple[str, float]:
    """Return the raw value as text, and its distance from the training mean in standard deviations, or NaN."""
    if view == "covariates":
        value = sample.covariates[feature].iloc[0]
        return "not given" if pd.isna(value) else to_text(value), np.nan
    if view not in sample.views:
        return "not measured", np.nan
    if score := describe_score(model, sample, view, feature):
        return score
    transform = next(node for node in model.find_nodes(ViewTransform) if node.view == view and feature in node.features)
    z_score = transform(sample).select_features(pd.Index([feature])).item()
    if sample.views[view].select_undetected(pd.Index([feature])).item():
        return "not detected", z_score
    value = sample.views[view].select_observed(pd.Index([feature])).item()
    return "no value" if np.isnan(value) else f"{value:.4g}", z_score
