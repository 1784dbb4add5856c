"""The wording of added value: a test's verdict together with the size of the gain. Every interface uses this one.

The verdict comes from a score test, which detects information that the covariates lack. The gain is the difference of
two cross-validated scores, and includes the noise of fitting both models. Its interval may therefore include 0 when
the test is significant.
"""

from dataclasses import dataclass
from math import isnan
from typing import Literal, Self

import pandas as pd

from polyomic.findings.study import ScoredResult
from polyomic.report.cells import format_p_value, format_with_interval
from polyomic.stats.metrics import Metric

type GainSize = Literal["negligible", "small", "moderate", "large"]

#: The upper limit of each size, as a fraction of the range from chance to a perfect score. That is 0.01, 0.05 and 0.1
#: of an AUC or C, and 0.02, 0.1 and 0.2 of an R². They are conventions for wording, which the glossary states.
_GAIN_SIZE_LIMITS: dict[GainSize, float] = {"negligible": 0.02, "small": 0.1, "moderate": 0.2}


def get_gain_limits(metric: Metric) -> dict[GainSize, float]:
    """Return the upper limit of each size but "large", in the unit of `metric`."""
    return {size: fraction * (1 - metric.chance_level) for size, fraction in _GAIN_SIZE_LIMITS.items()}


def classify_gain(metric: Metric, gain: float) -> GainSize:
    """Return the size of a `gain` in `metric`. A loss is negligible."""
    return next((size for size, limit in get_gain_limits(metric).items() if gain < limit), "large")


@dataclass(frozen=True)
class AddedValue:
    """Whether a model adds information to a reference model, and its gain in `metric` with a 95% interval."""

    metric: Metric
    verdict: str
    #: The p-value that decides `verdict`. NaN if the result does not hold it.
    p_value: float
    #: NaN without a reference model.
    gain: float
    low: float
    high: float
    #: The names of the covariates, as one phrase.
    reference: str

    @classmethod
    def from_row(cls, result: ScoredResult, row: pd.Series, verdict: str, p_value: float) -> Self:
        """Read `difference` and its interval from `row`, which may lack them."""
        gain, low, high = row.reindex(["difference", "difference_low", "difference_high"]).to_numpy(float)
        return cls(result.primary_metric, verdict, p_value, gain, low, high, result.covariate_label)

    @property
    def size(self) -> GainSize:
        return classify_gain(self.metric, self.gain)

    @property
    def has_positive_interval(self) -> bool:
        return self.low > 0

    def format_size(self) -> str:
        """Return the size of the gain if the verdict is "yes", and else the largest size that the interval allows."""
        if isnan(self.gain) or self.verdict == "confounded":
            return ""
        if self.verdict != "yes":
            largest_size = classify_gain(self.metric, self.high)
            return "of unknown size" if largest_size == "large" else f"at most {largest_size}"
        if self.has_positive_interval:
            return self.size
        if self.size == "negligible":
            return "estimated to be negligible"
        return "small and may be zero" if self.size == "small" else "uncertain and may be zero"

    def describe(self, subject: str, cause: str, *, is_plural: bool = True) -> str:
        """Return one sentence on the verdict and the gain. `cause` names what a confounded verdict may come from."""
        test = "" if isnan(self.p_value) else f" (adjusted {format_p_value(self.p_value)})"
        verb = {
            "yes": "add" if is_plural else "adds",
            "not shown": f"{'were' if is_plural else 'was'} not shown to add",
            "confounded": f"{'seem' if is_plural else 'seems'} to add",
        }[self.verdict]
        claim = f"{subject} {verb} information to {self.reference}"
        claim += f", but that cannot be told from {cause}{test}" if self.verdict == "confounded" else test
        if isnan(self.gain):
            return f"{claim}."
        change = f"{self.metric.title} changes by {format_with_interval((self.gain, self.low, self.high), '+')}"
        if self.verdict == "confounded":
            return f"{claim}: {change}."
        if self.verdict == "yes":
            conjunction = "and" if self.has_positive_interval and self.size in ("moderate", "large") else "but"
            return f"{claim}, {conjunction} the gain in prediction is {self.format_size()}: {change}."
        if self.has_positive_interval:
            return f"{claim}, although without the test's adjustments {change}."
        return f"{claim}, which does not rule it out: {change}, so any gain is {self.format_size()}."
