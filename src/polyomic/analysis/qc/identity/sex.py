"""Comparison of each sample's recorded sex with the sex that its measurements indicate.

The thresholds are heuristics that favour specificity. `benchmarks/identity.py false_flags` counts their false flags.
"""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from polyomic.arrays import MAD_TO_SD
from polyomic.data.cohort import Cohort
from polyomic.data.covariates import parse_categories
from polyomic.data.view import View

_SEX_COLUMN_PATTERN = re.compile(r"(\w+[ _.])?(sex|gender)([ _.]at[ _.]birth)?", re.IGNORECASE)
_FEMALE_PATTERN = re.compile(r"f|female|w|woman|women", re.IGNORECASE)
#: Widely expressed genes of the human Y chromosome, by symbol and Ensembl ID.
_Y_GENES = {
    "RPS4Y1": "ENSG00000129824",
    "DDX3Y": "ENSG00000067048",
    "KDM5D": "ENSG00000012817",
    "EIF1AY": "ENSG00000198692",
    "UTY": "ENSG00000183878",
    "USP9Y": "ENSG00000114374",
}
_Y_GENE_PATTERN = re.compile(rf"(?<![\w-])(?:{'|'.join([*_Y_GENES, *_Y_GENES.values()])})(?![\w-])", re.IGNORECASE)

#: With fewer, one mislabelled sample distorts the mean and variance of its sex.
_MIN_SAMPLES_PER_SEX = 5
#: Strict, because every feature of the view is tested.
_SEX_DIFFERENCE_Z_THRESHOLD = 5
#: Cohen's d of every feature in a signature, and of its best. Smaller effects cannot classify single samples.
_MIN_EFFECT_SIZE = 1.5
_MIN_TOP_EFFECT_SIZE = 2.5
#: The distance between the sexes' median scores, in robust standard deviations, at which they hardly overlap.
_MIN_MEDIAN_SEPARATION_SD = 4
#: A signature score between these bounds is ambiguous, and flags no sample.
_MAX_UNEXPRESSED_SCORE = 0.25
_MIN_EXPRESSED_SCORE = 0.75
#: Y genes correlate this strongly with each other only if both sexes are present.
_MIN_Y_GENE_CORRELATION = 0.8
#: A lower correlation of the Y genes with the recorded sex is more than a few mislabelled samples can explain.
_MIN_RECORDED_SEX_CORRELATION = 0.3


class SexCheckResult(NamedTuple):
    """The result of checking the recorded sex against one view."""

    #: The indices of the samples whose measurements indicate the other sex.
    mismatched_rows: np.ndarray
    #: Whether the view's Y genes contradict the column as a whole.
    is_contradicted: bool = False


def find_recorded_sex(cohort: Cohort) -> pd.Series | None:
    """Return the first sex or gender column with two or more levels, with all but its two commonest set to missing."""
    column_names = map(str, cohort.samples.columns.drop_duplicates(keep=False))
    for name in filter(_SEX_COLUMN_PATTERN.fullmatch, column_names):
        labels = parse_categories(cohort.get_column(name)).rename(name)
        counts = labels.value_counts().sort_index().nlargest(2)
        if len(counts) == 2:
            return labels.where(labels.isin(counts.index))
    return None


def check_sex(sex: pd.Series, view: View) -> SexCheckResult | None:
    """Check `sex` against the preprocessed `view`, or return None if no features separate the sexes.

    The separating features are learned from the data, so they may have any name.
    """
    levels = sorted(sex.dropna().unique(), key=lambda level: not _FEMALE_PATTERN.fullmatch(level))
    first_mask, second_mask = ((sex == level).to_numpy() & view.present_mask for level in levels)
    if min(first_mask.sum(), second_mask.sum()) < _MIN_SAMPLES_PER_SEX or not len(view.features):
        return None
    is_first_female = bool(_FEMALE_PATTERN.fullmatch(levels[0]))
    if _has_discordant_y_genes(view, first_mask, second_mask, is_first_female=is_first_female):
        return SexCheckResult(np.zeros(0, dtype=int), is_contradicted=True)

    effect_sizes = _compute_effect_sizes(view.values, first_mask, second_mask)
    first_signature = _SexSignature.fit(view, -effect_sizes, first_mask, second_mask)
    second_signature = _SexSignature.fit(view, effect_sizes, second_mask, first_mask)
    if not (first_signature.is_discriminative or second_signature.is_discriminative):
        return None
    # Tumours lose Y, and lose or gain XIST, so a call needs one signature present and the other absent.
    is_called_first = first_signature.expressed_mask & second_signature.unexpressed_mask
    is_called_second = second_signature.expressed_mask & first_signature.unexpressed_mask
    return SexCheckResult(np.flatnonzero((first_mask & is_called_second) | (second_mask & is_called_first)))


class _SexSignature(NamedTuple):
    """A summary of the features that are higher in one sex, the target."""

    #: Each sample's median over the features, scaled to be typically 1 in the target sex and 0 in the other.
    scores: np.ndarray
    is_discriminative: bool

    @classmethod
    def fit(
        cls, view: View, effect_sizes: np.ndarray, target_mask: np.ndarray, other_mask: np.ndarray
    ) -> _SexSignature:
        features = view.features[effect_sizes > max(_MIN_EFFECT_SIZE, effect_sizes.max() / 2)]
        medians = pd.DataFrame(view.select_observed(features)).median(axis=1)
        baseline = medians[other_mask].median()
        scores = (medians - baseline) / (medians[target_mask].median() - baseline)
        robust_sd = MAD_TO_SD * scores[other_mask].abs().median()
        is_discriminative = (
            len(features) > 1
            and effect_sizes.max() > _MIN_TOP_EFFECT_SIZE
            and robust_sd * _MIN_MEDIAN_SEPARATION_SD < 1
        )
        return cls(scores.to_numpy(float), is_discriminative)

    @property
    def expressed_mask(self) -> np.ndarray:
        return (self.scores > _MIN_EXPRESSED_SCORE) & self.is_discriminative

    @property
    def unexpressed_mask(self) -> np.ndarray:
        """The samples whose score is low or missing."""
        return ~(self.scores > _MAX_UNEXPRESSED_SCORE)


def _compute_effect_sizes(values: np.ndarray, first_mask: np.ndarray, second_mask: np.ndarray) -> np.ndarray:
    """Return each feature's Cohen's d, second group minus first, or 0 where the difference is not significant."""
    n_first, n_second = first_mask.sum(), second_mask.sum()
    weights = np.array([first_mask / n_first, second_mask / n_second], np.float32)
    means = weights @ values
    variances = np.maximum(weights @ values**2 - means**2, 1e-6)
    differences = means[1] - means[0]
    squared_thresholds = _SEX_DIFFERENCE_Z_THRESHOLD**2 * variances.max(axis=0) * (1 / n_first + 1 / n_second)
    return differences / np.sqrt(variances.mean(axis=0)) * (differences**2 > squared_thresholds)


def _has_discordant_y_genes(
    view: View, first_mask: np.ndarray, second_mask: np.ndarray, *, is_first_female: bool
) -> bool:
    """Return whether the view's Y genes correlate with each other, but not with the recorded sex."""
    is_recorded = first_mask | second_mask
    y_genes = view.values[:, view.features.str.contains(_Y_GENE_PATTERN)][is_recorded]
    y_genes = y_genes[:, y_genes.std(axis=0) > 0]
    n_genes = y_genes.shape[1]
    if n_genes < 2 or np.median(np.corrcoef(y_genes.T)[np.triu_indices(n_genes, 1)]) < _MIN_Y_GENE_CORRELATION:
        return False
    correlation = np.corrcoef(y_genes.mean(axis=1), second_mask[is_recorded])[0, 1]
    if not is_first_female:  # the coding is unknown, so either sign is consistent
        correlation = abs(correlation)
    return bool(correlation < _MIN_RECORDED_SEX_CORRELATION)
