"""The designs of the small studies in `intervals.py`: simulated, or subsampled from real cohorts."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from common import SURVIVAL_ROLES, read_shared_cohort
from simulated import ROLES

import polyomic as po

_N_MODULES = 6
_MODULE_SIZE = 25
#: By name: the latent score's effect on the outcome, the number of modules in it, and the features' noise.
SIGNALS = {"noise": (0, 3, 1.3), "faint": (0.9, 3, 1.3), "moderate": (1.5, 2, 1.3), "nearly perfect": (25, 1, 0.7)}
#: These map standardised covariates to their effect on the outcome.
AGE_EFFECTS = {"straight": lambda age, *_: 1.5 * age, "curved": lambda age, *_: 1.2 * (age**2 - 1)}
INTERACTIONS = {
    "product": lambda age, _, sex: 1.5 * age * sex,
    "curve by sex": lambda age, _, sex: (age**2 - 1) * sex,
    "thresholds": lambda age, bmi, _: 3 * ((age > 0.3) & (bmi > -0.2)) - 0.7,
}
REAL_COHORTS = {
    "metabric, survival": ("metabric", SURVIVAL_ROLES | {"covariates": ["age"]}),
    "crc_studies, classes": ("crc_studies", {"outcome": "label"}),
}


@dataclass(frozen=True)
class SimulatedDesign:
    """A design whose outcome depends on a latent score: the sum of some modules of correlated features."""

    outcome: str
    n_samples: int
    signal: str
    #: Whether cases or events are a tenth of the samples.
    is_rare: bool = False
    #: The samples per subject, which share its outcome and most of its profile.
    n_visits: int = 1
    #: A key of `AGE_EFFECTS` or `INTERACTIONS`. The last two modules are proxies for that effect.
    covariate_effect: str | None = None

    def sample_study_cohort(self, seed):
        return self._simulate_cohort(self.n_samples, seed)

    def sample_test_cohort(self, seed):
        """Return a large independent cohort, on which the true performance of a study's model is measured."""
        return self._simulate_cohort(3000, 10**6 + seed)

    def _simulate_cohort(self, n_samples, seed):
        rng = np.random.default_rng([seed, n_samples, *f"{self.outcome}{self.signal}{self.covariate_effect}".encode()])
        n_subjects = n_samples // self.n_visits
        effect, n_causal_modules, noise_sd = SIGNALS[self.signal]
        modules = rng.standard_normal((n_subjects, _N_MODULES))
        score = effect * modules[:, :n_causal_modules].sum(axis=1) / n_causal_modules**0.5
        age, bmi = rng.standard_normal((2, n_subjects))
        sex = rng.choice([-1, 1], n_subjects)
        if self.covariate_effect:
            covariate_score = (AGE_EFFECTS | INTERACTIONS)[self.covariate_effect](age, bmi, sex)
            score += covariate_score
            modules[:, -2:] = 0.3 * modules[:, -2:] + covariate_score[:, None] / 1.5
        values = np.repeat(modules, _MODULE_SIZE, axis=1) * np.resize([1, -1], _N_MODULES * _MODULE_SIZE)
        values += noise_sd * rng.standard_normal(values.shape)
        liability = score + rng.logistic(size=n_subjects)
        event_time = rng.exponential(np.exp(-0.6 * score))
        censoring_time = rng.exponential(0.11 if self.is_rare else 1.5, n_subjects)
        subjects = pd.DataFrame(
            {
                "label": liability > np.quantile(liability, 0.9 if self.is_rare else 0.5),
                "number": liability,
                "time": np.minimum(event_time, censoring_time),
                "event": event_time < censoring_time,
                "age": 60 + 10 * age,
                "bmi": 27 + 4 * bmi,
                "sex": np.where(sex > 0, "male", "female"),
                "subject": np.arange(n_subjects),
            }
        )
        rows = np.repeat(np.arange(n_subjects), self.n_visits)
        visit_sd = 0.7 if self.n_visits > 1 else 0
        values = values[rows] + visit_sd * rng.standard_normal((len(rows), values.shape[1]))
        covariates = ["age"] if self.covariate_effect else []
        covariates += ["bmi", "sex"] if self.covariate_effect in INTERACTIONS else []
        roles = ROLES[self.outcome] | {"covariates": covariates, "group": "subject"}
        return po.Cohort({"rna": pd.DataFrame(values)}, subjects.iloc[rows].reset_index(drop=True), **roles)


@dataclass(frozen=True)
class SubsampledDesign:
    """A design that studies a random subsample of one of `REAL_COHORTS`, and tests on the remaining samples."""

    name: str
    n_samples: int

    def sample_study_cohort(self, seed):
        return _read_real_cohort(self.name)[self._permute_rows(seed)[: self.n_samples]]

    def sample_test_cohort(self, seed):
        return _read_real_cohort(self.name)[self._permute_rows(seed)[self.n_samples :]]

    def _permute_rows(self, seed):
        return np.random.default_rng([seed, self.n_samples]).permutation(len(_read_real_cohort(self.name)))


@cache
def _read_real_cohort(name):
    cohort_name, roles = REAL_COHORTS[name]
    return read_shared_cohort(cohort_name, group="none", confounders="none", **roles)
