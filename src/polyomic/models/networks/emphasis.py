"""Supervised weighting of a network's input features and views, which the parameter `emphasis` controls.

Without it a network misses a sparse signal, and a wide view dominates a narrow one. See "Emphasis" in docs/methods.md.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from polyomic.data.view import View
from polyomic.models.core.base import Hyperparameters
from polyomic.models.core.cache import CacheNamespace
from polyomic.models.core.folds import ViewBlock, list_view_names, make_lazy_gram
from polyomic.models.core.screening import compute_feature_association
from polyomic.models.core.stacking import fit_stacking_weights
from polyomic.models.core.training_set import InnerFold, TrainingSet
from polyomic.models.fusion_learners import KernelLearner, get_view_ridge_learner
from polyomic.models.networks.inputs import InputBuilder, NetworkInput, build_scaled_input, is_high_dimensional
from polyomic.models.networks.model import NetworkModel
from polyomic.models.networks.results import TrainedNetworks
from polyomic.parameters import NonNegativeFloat, Tunable, define_estimator
from polyomic.predictor.nodes.linear import SelectNode

#: The total variance of the best view. Under Adam, a view changes the first layer's output in proportion to its
#: variance. Heuristic: a larger value trains in fewer epochs, but overshoots on few samples.
TARGET_VARIANCE = 300
#: Keeps a view without signal from becoming constant, so that it still has a projection.
_MIN_VIEW_SCALE = 0.01
#: Networks stop too early on a few hundred samples to learn curvature, which kernel features supply. They cost a copy
#: of each view, so larger cohorts go without. The bound is a heuristic: the suite measures the gain up to 250.
_MAX_KERNEL_SAMPLES = 1000
#: Keeps the rounding error of constant kernel features from being amplified.
_MIN_KERNEL_VARIANCE = 1e-6

#: By view name, powers, power fractions and view scale.
_INPUT_CACHE: CacheNamespace[tuple[str, tuple[float, ...], tuple[float, ...], float], NetworkInput] = CacheNamespace(
    "weighted network inputs"
)
#: By the values of the view, which folds share unless they select or adjust features.
_EXTENDED_BLOCK_CACHE: CacheNamespace[View, ViewBlock] = CacheNamespace("views with kernel features")


@dataclass(frozen=True)
class FeatureWeights:
    """Weights each feature by a mixture of `powers` of its association with the outcome.

    All folds share the mixture, but each estimates the associations from its own training samples.
    """

    powers: tuple[float, ...]
    #: By view, the fraction of the total weight that each power contributes. Kernel features have the rest.
    power_fractions: dict[str, tuple[float, ...]]
    #: By view, a factor that is 1 for the best view.
    view_scales: dict[str, float]
    #: By fold and view, its features followed by its kernel features. It is empty if those are not used.
    extended_blocks: dict[tuple[InnerFold, str], ViewBlock] = field(default_factory=dict)

    @classmethod
    def from_power(cls, views: Sequence[str], power: float) -> Self:
        """Return weights with a single `power` and equal view scales."""
        return cls((power,), dict.fromkeys(views, (1.0,)), dict.fromkeys(views, 1.0))

    @classmethod
    def fit(cls, data: TrainingSet, views: Sequence[str], powers: Sequence[float]) -> Self:
        """Estimate the mixtures and view scales by stacking one ridge regression for each view and power.

        The regressions are a cheap proxy for the networks. They are Fusion's base learners, so a study fits them once.
        With several `powers`, a small cohort's mixtures also include each view's kernel features.
        """
        has_kernels = len(powers) > 1 and len(data.cohort) <= _MAX_KERNEL_SAMPLES
        learners = [
            [get_view_ridge_learner(view, power) for power in powers] + [KernelLearner(view)] * has_kernels
            for view in views
        ]
        scores = np.array([learner.search_penalties(data).held_out_scores for row in learners for learner in row])
        weights = fit_stacking_weights(data, scores)[0].reshape(len(views), -1)
        scores_by_view = np.einsum("vp,vpnk->vnk", weights, scores.reshape(*weights.shape, *scores.shape[1:]))
        view_sds = scores_by_view.std(axis=(1, 2)) + 1e-12
        view_scales = np.maximum(view_sds / view_sds.max(), _MIN_VIEW_SCALE)
        power_fractions = weights[:, : len(powers)] / weights.sum(axis=1, keepdims=True)
        return cls(
            powers=tuple(powers),
            power_fractions={view: tuple(row) for view, row in zip(views, power_fractions.tolist(), strict=True)},
            view_scales=dict(zip(views, view_scales.tolist(), strict=True)),
            extended_blocks={
                (fold, view): _extend_block(data, fold, view)
                for fold in data.folds
                for view in fold.blocks
                if has_kernels
            },
        )

    def build_input(self, fold: InnerFold, view: str) -> NetworkInput:
        """Return the weighted features of `view` as a network input."""
        block = self.extended_blocks.get((fold, view), fold.blocks[view])

        def build_uncached() -> NetworkInput:
            scales = self.compute_feature_scales(fold, view)
            if self.extended_blocks:
                kernel_values = block.values[block.train_mask, len(scales) :]
                variance = self.view_scales[view] ** 2 * TARGET_VARIANCE * self._get_kernel_fraction(view)
                kernel_scale = np.sqrt(variance / max((kernel_values**2).sum(axis=1).mean(), _MIN_KERNEL_VARIANCE))
                scales = np.append(scales, np.full(kernel_values.shape[1], kernel_scale, np.float32))
            return build_scaled_input(block, scales, TARGET_VARIANCE)

        if not is_high_dimensional(block):
            return build_uncached()
        # Row-space coordinates cost a Gram matrix, so the fold's other networks reuse them.
        key = (view, self.powers, self.power_fractions[view], self.view_scales[view])
        return fold.cache.get_or_compute(_INPUT_CACHE, key, build_uncached)

    def compute_feature_scales(self, fold: InnerFold, view: str) -> np.ndarray:
        """Return the square roots of the feature weights, for a variance of `TARGET_VARIANCE` · scale² · fraction."""
        associations = compute_feature_association(fold, view) + 1e-12
        weights_by_power = (associations / associations.max()) ** np.array(self.powers)[:, None]
        weights_by_power = weights_by_power / weights_by_power.sum(axis=1, keepdims=True)
        weights = np.array(self.power_fractions[view]) @ weights_by_power
        variance = max(weights @ fold.blocks[view].mean_squares, 1e-12)
        target_variance = self.view_scales[view] ** 2 * TARGET_VARIANCE * sum(self.power_fractions[view])
        return np.sqrt(target_variance * weights / variance).astype(np.float32)

    def to_dict(self) -> dict[str, dict[str, float]]:
        """Return the value of the fitted attribute `emphasis_`."""
        return {
            view: {
                f"r^{power:g}": self.view_scales[view] * fraction
                for power, fraction in zip(self.powers, fractions, strict=True)
            }
            | ({"kernel": self.view_scales[view] * self._get_kernel_fraction(view)} if self.extended_blocks else {})
            for view, fractions in self.power_fractions.items()
        }

    def _get_kernel_fraction(self, view: str) -> float:
        return max(1 - sum(self.power_fractions[view]), 0)


def _extend_block(data: TrainingSet, fold: InnerFold, view: str) -> ViewBlock:
    """Return the block of `view` in `fold`, with its kernel features as further columns."""
    block = fold.blocks[view]

    def concatenate_features() -> ViewBlock:
        kernel_block = KernelLearner(view).get_block(data, fold)
        values = np.hstack([block.values, kernel_block.values])
        extended_view = View(values, pd.RangeIndex(values.shape[1]), block.view.present_mask)
        node = SelectNode.from_sources([block.node, kernel_block.node])
        return ViewBlock(extended_view, node, block.train_mask, make_lazy_gram(extended_view, "cpu"))

    shared_block = data.cache.get_or_compute(_EXTENDED_BLOCK_CACHE, block.view, concatenate_features)
    return replace(shared_block, train_mask=block.train_mask)


@define_estimator
class EmphasisedModel(NetworkModel):
    """A network model whose input features and views are weighted by their association with the outcome.

    Parameters
    ----------
    emphasis : float, list of float or None
        A feature's weight is this power of its association with the outcome. Given a list, the inner folds choose a
        mixture for each view, which in a small cohort includes the features of a Laplacian kernel. They also weight
        the views. None disables all weighting.

    Attributes
    ----------
    emphasis_ : dict
        By view, each power's weight and any kernel's. Those of the best view sum to 1.
    """

    _: KW_ONLY
    emphasis: Tunable[NonNegativeFloat] | None = (0, 6)

    def _train_supervised(
        self,
        data: TrainingSet,
        folds: list[InnerFold],
        grid: list[Hyperparameters],
        build_input: InputBuilder[InnerFold] | None = None,
    ) -> TrainedNetworks:
        if self.emphasis is None:
            return super()._train_supervised(data, folds, grid, build_input)
        views = list_view_names(folds)
        powers = np.ravel(self.emphasis).tolist()
        if self.patience is None:  # No sample is held out to choose a mixture.
            feature_weights = FeatureWeights.from_power(views, powers[0])
        else:
            feature_weights = FeatureWeights.fit(data, views, powers)
        trained = super()._train_supervised(data, folds, grid, feature_weights.build_input)
        return trained._replace(details=trained.details | {"emphasis_": feature_weights.to_dict()})
