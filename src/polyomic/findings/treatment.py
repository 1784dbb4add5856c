"""The display names of a trial's arms, outcome and effect, which the report and the figures share."""

import re
from dataclasses import dataclass
from typing import Self

from polyomic.findings.study import ScoredResult

#: Labels that mean nothing without their column's name.
_ARM_CODE_PATTERN = re.compile(r"[\d.+-]+|true|false|yes|no|.", re.IGNORECASE)


@dataclass(frozen=True)
class TreatmentLabels:
    """Noun phrases for one result."""

    control: str
    treated: str
    #: The quantity in `expected_control` and `observed_control`.
    expected: str
    #: The quantity whose rise is a positive `benefit`.
    quantity: str
    #: The measure in `effect`, whose scale the verdict is on.
    effect: str
    is_probability: bool

    @classmethod
    def from_result(cls, result: ScoredResult) -> Self:
        """Read the settings of a study with arms, or of a prediction by its model."""
        settings = result.settings
        if result.has_table("treatment_effects"):
            arms = result.tables["treatment_effects"][["control_arm", "treated_arm"]].iloc[0].tolist()
        else:
            arms = [settings["control_arm"], settings["treated_arm"]]
        control, treated = (
            f"{settings['treatment']} {arm}" if _ARM_CODE_PATTERN.fullmatch(arm) else arm for arm in arms
        )
        outcome = settings["outcome"]
        if settings["task"] == "survival":
            expected = f"the probability of the event by {result.horizon_label}"
            if settings["competing"]:
                quantity = f"the probability of no such event by {result.horizon_label}"
                return cls(control, treated, expected, quantity, "subdistribution hazard ratio", True)
            return cls(control, treated, expected, f"survival at {result.horizon_label}", "hazard ratio", True)
        if settings["survival_groups"]:
            expected = f"the probability of {settings['positive']} survival"
            quantity = f"survival beyond {result.format_time(settings['survival_groups'])}"
            return cls(control, treated, expected, quantity, f"odds ratio of {settings['positive']} survival", True)
        quantity, effect = {
            "classification": (f"the probability that {outcome} is {settings['positive']}", "odds ratio"),
            "ordinal": (f"the mean level of {outcome}", "cumulative odds ratio"),
            "regression": (f"the mean of {outcome}", "difference in means"),
        }[settings["task"]]
        return cls(control, treated, quantity, quantity, effect, settings["task"] == "classification")

    @property
    def is_ratio(self) -> bool:
        return "ratio" in self.effect

    @property
    def effect_with_article(self) -> str:
        return f"{'an' if self.effect.startswith('o') else 'a'} {self.effect}"
