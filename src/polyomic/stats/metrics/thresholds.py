"""Fitting the thresholds that a model stores: its cut-off, risk groups and prediction-interval margin."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from polyomic.data.number_format import replace_decimal_comma
from polyomic.exceptions import InputError
from polyomic.stats.metrics import make_scorer
from polyomic.stats.metrics.binary import BinaryPredictions
from polyomic.stats.quantiles import compute_conformal_quantile
from polyomic.stats.tasks.links import Link

#: The cut-off at which the more probable of two classes is predicted.
MOST_PROBABLE_CUTOFF = 0.5
_CUTOFF_RULE_PATTERN = re.compile(
    r"(?P<keyword>prevalence|youden)|(?:(?P<metric>sensitivity|specificity)\s*=)?(?P<level>[\d.,e\s-]+)(?P<percent>%?)"
)


@dataclass(frozen=True)
class CutoffRule:
    """A rule for choosing the probability from which a sample is predicted positive."""

    #: "prevalence", "youden", "sensitivity", "specificity" or "probability".
    name: str
    #: The target value of the last three, between 0 and 1.
    level: float = np.nan

    @classmethod
    def from_setting(cls, setting: str | float | None) -> Self:
        """Parse a value of the setting `cutoff`, such as "youden", "sensitivity=90%" or 0.3. None is "prevalence"."""
        text = "prevalence" if setting is None else str(setting)
        if match := _CUTOFF_RULE_PATTERN.fullmatch(text.strip().lower()):
            if match["keyword"]:
                return cls(match["keyword"])
            level = _parse_number(match["level"]) / (100 if match["percent"] else 1)
            if 0 < level < 1:
                return cls(match["metric"] or "probability", level)
        raise InputError(
            f"The cut-off is {setting!r}. Give prevalence, youden, sensitivity=0.9, specificity=0.9, "
            "or a probability between 0 and 1.",
            code="invalid_setting",
            setting="cutoff",
        )

    def compute_cutoff(self, predictions: BinaryPredictions) -> float:
        """Return the cut-off that this rule gives on held-out `predictions`."""
        if self.name == "probability":
            return self.level
        risk = predictions.risk
        if not predictions.effective_sample_mask.any():
            # The observed prevalence is 0 or 1, which as a cut-off would give every sample the same prediction.
            return float(risk.mean())
        if self.name == "prevalence":
            # A constant probability equals the prevalence up to rounding, so it predicts the more probable outcome.
            return predictions.prevalence if np.ptp(risk) else MOST_PROBABLE_CUTOFF
        if self.name == "sensitivity":
            return compute_conformal_quantile(risk, predictions.case_weights, 1 - self.level)
        if self.name == "specificity":
            return float(np.nextafter(compute_conformal_quantile(risk, predictions.control_weights, self.level), 1))
        # The cut-off lies midway between the threshold that maximises Youden's J and the next lower one.
        points = predictions.compute_operating_points()
        best = (points["sensitivity"] + points["specificity"]).argmax()
        return float(points["threshold"].iloc[best : best + 2].mean())

    def format_description(self) -> str:
        """Return the phrase by which the report describes the cut-off."""
        descriptions = {
            "prevalence": "the prevalence",
            "youden": "set for the best Youden index",
            "probability": "as given",
        }
        return descriptions.get(self.name, f"set for a {self.name} of {self.level:.0%}")


def fit_thresholds(
    link: Link,
    scores: np.ndarray,
    y: np.ndarray,
    rule: CutoffRule,
    case_mix_columns: Mapping[str, np.ndarray] | None = None,
) -> Link:
    """Return `link` with its thresholds fitted to held-out `scores`.

    `rule` applies if it has a positive outcome, under the weights or strata of `case_mix_columns`.
    """
    columns = case_mix_columns or {}
    scorer = make_scorer(link, y).reweight(y, columns.get("sampling_weight"))
    table = scorer.build_prediction_table(y, link, scores).assign(**columns)
    link = link.fit_quantiles(scores, y, scorer.compute_population_weights(table))
    predictions = scorer.to_binary_predictions(table)
    return link if predictions is None else link.with_cutoff(rule.compute_cutoff(predictions))


def _parse_number(text: str) -> float:
    """Return the number in `text`, which may have a decimal comma, or NaN."""
    try:
        return float(replace_decimal_comma(text))
    except ValueError:
        return np.nan
