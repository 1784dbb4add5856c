"""The choice among models by their inner losses, which keeps the default model unless another is shown to beat it."""

from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np

from polyomic.models.core.training_set import TrainingSet

#: On the suite it is the best on average, and choosing among near-equals by a noisy loss does worse than keeping it.
PREFERRED_MODEL = "fusion"
#: In paired standard errors. The networks' inner losses are a little optimistic, since they also set the epoch.
_MIN_SUPERIORITY_Z = 2
#: The standard error then has a relative error of about 16%.
_N_JACKKNIFE_BLOCKS = 20


class ValidatedFit(Protocol):
    """A fit with the mean loss of its out-of-fold scores, and its result of `compute_jackknife_losses`."""

    @property
    def inner_loss(self) -> float: ...
    @property
    def jackknife_losses(self) -> np.ndarray: ...


def compute_jackknife_losses(data: TrainingSet, held_out_scores: np.ndarray) -> np.ndarray:
    """Return the mean loss of the validation samples' `held_out_scores`, without each block of their groups in turn.

    Unlike a loss for each sample, that is defined for a partial likelihood too.
    """
    mask = data.validation_mask
    block_codes = np.unique(data.groups[mask], return_inverse=True)[1] % _N_JACKKNIFE_BLOCKS
    weights = (block_codes != np.unique(block_codes)[:, None]) * data.weight_samples(mask)[mask]
    if len(weights) < 2:
        return np.zeros(1)
    scores = held_out_scores + data.working_residuals.nuisance_scores[mask]
    stacked_scores = np.broadcast_to(scores, (len(weights), *scores.shape))
    return data.task.compute_loss_and_gradient(stacked_scores, data.target[mask], weights)[0] / weights.sum(axis=1)


def rank_by_inner_loss[Fit: ValidatedFit](fits: Iterable[Fit], get_model_name: Callable[[Fit], str]) -> list[Fit]:
    """Sort fits of one training set by their loss, but put only superior ones before the preferred model's best."""
    ranked = sorted(fits, key=lambda fit: fit.inner_loss)
    preferred = next((fit for fit in ranked if get_model_name(fit) == PREFERRED_MODEL), None)
    if preferred is None:
        return ranked
    return sorted(ranked, key=lambda fit: not (fit is preferred or _is_superior(fit, preferred)))


def _is_superior(fit: ValidatedFit, reference: ValidatedFit) -> bool:
    differences = fit.jackknife_losses - reference.jackknife_losses
    standard_error = np.sqrt((len(differences) - 1) * differences.var())
    return bool(fit.inner_loss + _MIN_SUPERIORITY_Z * standard_error < reference.inner_loss)
