"""The suite's tasks: real outcomes and features to predict in the shared cohorts, and the samples to train on."""

from dataclasses import dataclass
from functools import lru_cache
from math import ceil
from zlib import crc32

import numpy as np
from common import SURVIVAL_ROLES, read_shared_cohort

import polyomic as po
from polyomic.stats.splitting import assign_folds
from polyomic.stats.tasks import make_task

#: These were set aside before any task was scored. Never tune on their scores.
HELD_OUT_COHORTS = ("cll", "ibs_mars", "labor", "metabric", "tcga_lgg", "tcga_luad")
MAX_TRAINING_SAMPLES = 250
#: A small cohort is split up to three times, so that about this many samples are scored.
_TARGET_TEST_SAMPLES = 100
_MAX_FOLDS = 30
_N_CANDIDATE_FEATURES = 20

_GROUP_COLUMNS = {"ibs_mars": "subject", "labor": "subject", "mice_hs": "cage", "pregnancy": "subject"}
#: These filters keep any person from being in two cohorts.
_SAMPLE_FILTERS = {
    "crc_studies": "study != 'YachidaS_2019'",
    "gut_age": "study not in ('YachidaS_2019', 'WirbelJ_2018')",
    "tcga_kipan": "cancer_type != 'KIRC'",
}
_ENDPOINT_ROLES = {
    "survival": SURVIVAL_ROLES,
    "progression": {"time": "pfi_time_days", "event": "pfi_event"},
}
_CLASSES = {
    ("metabric", "subtype"): ("LumA", "LumB", "Her2", "claudin-low", "Basal", "Normal"),
    ("tcga_brca", "histology"): ("Infiltrating Ductal Carcinoma", "Infiltrating Lobular Carcinoma"),
    ("tcga_kirc", "grade"): ("G2", "G3", "G4"),
}
#: By cohort: a column of its sample table, a survival endpoint, or a view with one feature to predict from the others.
_TARGETS = {
    "cll": ("label", "survival", "methylation_cluster", "drugs"),
    "cptac_coad": ("subtype", "mucinous", "protein"),
    "crc_studies": ("label", "age", "bmi", "sex", "species", "pathways"),
    "crc_yachida": ("label", "age", "sex", "species", "metabolites"),
    "gut_age": ("value", "bmi", "sex"),
    "ibd_prism": ("diagnosis", "age", "species", "metabolites"),
    "ibd_validation": ("diagnosis", "metabolites"),
    "ibs_mars": ("diagnosis", "genera", "metabolites"),
    "labor": ("value", "cytof", "protein"),
    "metabric": ("label", "survival", "subtype", "age", "er_ihc", "mrna"),
    "mice_hs": ("value", "bmi", "body_length", "blood"),
    "pregnancy": ("gestational_weeks", "plasmasomalogic"),
    "tcga_brca": ("label", "histology", "age", "rppa", "mirna", "methylation"),
    "tcga_kipan": ("survival", "stage", "age", "rppa"),
    "tcga_kirc": ("label", "survival", "grade", "subtype", "age", "rppa", "mirna"),
    "tcga_lgg": ("label", "survival", "histology", "age", "rppa"),
    "tcga_luad": ("label", "progression", "age", "rppa"),
}
#: The covariates of the tasks that train on four fifths of a cohort, which is over 1,000 samples.
_LARGE_TASK_COVARIATES = {
    ("aml_trials", "survival"): ("age", "sex"),
    ("aml_trials", "age"): ("sex",),
    ("aml_trials", "blood"): ("age", "sex"),
    ("crc_studies", "label"): ("age", "sex", "bmi"),
    ("gut_age", "value"): ("sex", "bmi"),
    ("gut_age", "sex"): ("value", "bmi"),
    ("metabric", "survival"): ("age", "tumor_size_mm", "positive_nodes", "er_ihc"),
    ("metabric", "label"): ("age", "tumor_size_mm", "positive_nodes", "er_ihc"),
    ("mice_hs", "value"): ("sex",),
}
_N_LARGE_TASK_FOLDS = 5
#: A large task scores as many of its folds as hold about this many samples.
_TARGET_LARGE_TEST_SAMPLES = 1300


@dataclass(frozen=True)
class Problem:
    """One prediction task: a shared cohort and one of its `_TARGETS`."""

    cohort: str
    target: str

    def __str__(self) -> str:
        return f"{self.cohort}.{self.target}"

    def make_splits(self, max_training_samples: int = MAX_TRAINING_SAMPLES) -> list[tuple[po.Cohort, po.Cohort]]:
        """Return (train, test) cohorts, with at most two thirds of the samples for training, and no group in both."""
        cohort = self._build_cohort(_SAMPLE_FILTERS.get(self.cohort))
        n_folds = min(_MAX_FOLDS, len(set(cohort.groups)))
        fold_ids = assign_folds(make_task(cohort.y).assign_strata(cohort.y), cohort.groups, n_folds, self._make_rng())
        n_training_folds = int(n_folds * min(2 / 3, max_training_samples / len(cohort)))
        n_splits = min(3, ceil(3 * _TARGET_TEST_SAMPLES / len(cohort)))
        train_masks = [
            (fold_ids + split_index * n_folds // 3) % n_folds < n_training_folds for split_index in range(n_splits)
        ]
        return [(cohort[train_mask], cohort[~train_mask]) for train_mask in train_masks]

    def _make_rng(self) -> np.random.Generator:
        return np.random.default_rng(crc32(str(self).encode()))

    def _build_cohort(self, sample_filter: str | None = None, covariates: tuple[str, ...] = ()) -> po.Cohort:
        full_cohort = _read_cached_cohort(self.cohort)
        views = {view: full_cohort.frame(view) for view in full_cohort.views}
        samples = full_cohort.samples
        if sample_filter:
            samples = samples.query(sample_filter)
        if self.target in views:
            samples = samples.assign(feature=self._choose_target_feature(views.pop(self.target).loc[samples.index]))
            roles = {"outcome": "feature", "task": "regression"}
        elif self.target in _ENDPOINT_ROLES:
            roles = _ENDPOINT_ROLES[self.target]
        else:
            roles = {"outcome": self.target, "classes": _CLASSES.get((self.cohort, self.target), ())}
        # The peers fit no nuisance terms, and a pooled score rewards a model for learning the site.
        group = _GROUP_COLUMNS.get(self.cohort)
        return po.Cohort(views, samples, covariates=covariates, group=group, confounders=["none"], **roles)

    def _choose_target_feature(self, view):
        """Return the ranks of a random choice from the most variable features, among those with few ties."""
        view = view.dropna(how="all")
        distinct_counts = np.count_nonzero(np.diff(np.sort(view, axis=0), axis=0) > 0, axis=0)
        standard_deviations = view.loc[:, distinct_counts >= distinct_counts.max() / 2].std()
        return view[self._make_rng().choice(standard_deviations.nlargest(_N_CANDIDATE_FEATURES).index)].rank()


class LargeProblem(Problem):
    """A task on a whole cohort, with covariates."""

    def make_splits(self, max_training_samples: int | None = None) -> list[tuple[po.Cohort, po.Cohort]]:
        """Return (train, test) cohorts of a cross-validation, whatever `max_training_samples` is."""
        cohort = self._build_cohort(covariates=_LARGE_TASK_COVARIATES[self.cohort, self.target])
        strata = make_task(cohort.y).assign_strata(cohort.y)
        fold_ids = assign_folds(strata, cohort.groups, _N_LARGE_TASK_FOLDS, self._make_rng())
        n_splits = min(_N_LARGE_TASK_FOLDS, ceil(_N_LARGE_TASK_FOLDS * _TARGET_LARGE_TEST_SAMPLES / len(cohort)))
        return [(cohort[fold_ids != fold_id], cohort[fold_ids == fold_id]) for fold_id in range(n_splits)]


LARGE_PROBLEMS = [LargeProblem(*key) for key in _LARGE_TASK_COVARIATES]
PROBLEMS = [Problem(cohort, target) for cohort, targets in _TARGETS.items() for target in targets]
_read_cached_cohort = lru_cache(1)(read_shared_cohort)
