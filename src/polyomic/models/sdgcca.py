"""SDGCCA: supervised deep generalised canonical correlation analysis."""

from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from polyomic.data.cohort import MAX_SAMPLES, Cohort
from polyomic.models.core.base import Hyperparameters
from polyomic.models.core.learner import FoldEnsemble
from polyomic.models.core.stacking import fit_stacking_weights
from polyomic.models.core.training_set import InnerFold, TrainingSet
from polyomic.models.networks.emphasis import EmphasisedModel
from polyomic.models.networks.model import LayerWidths
from polyomic.models.networks.shared_space import SharedSpaceModel, compute_procrustes_rotations
from polyomic.parameters import PositiveFloat, PositiveInt, Tunable, define_estimator
from polyomic.predictor.attribution import compute_graph_attributions
from polyomic.predictor.builders.networks import build_aligned_projections, build_leading_units, build_view_vote
from polyomic.predictor.nodes.linear import build_constant_node, build_weighted_sum
from polyomic.predictor.predictor import build_attribution_table

if TYPE_CHECKING:
    from polyomic.models.networks.network import Network, NetworkShape


@define_estimator
class SDGCCA(SharedSpaceModel, EmphasisedModel):
    """One network for each view, trained to correlate with the other views and the outcome in a shared space.

    Each view predicts through the outcome's projection, and the predictions are combined by a vote. A view that a
    sample lacks has no projection and no vote. The label view is the covariate model's residuals, for every task.

    The other parameters are those of `SharedSpaceModel`, `EmphasisedModel`, `NetworkModel` and `Model`.

    Parameters
    ----------
    n_components : int or list of int, optional
        The dimension k of the shared space. By default one less than the number of classes, and at least 1.
    losses : {"both", "in turn", "corr", "ce"}
        An epoch is one update on the sum of the correlation and the prediction loss, or, as in the paper, one on
        each in turn. "corr" and "ce" are its ablations, with only the one or the other.
    label_weight : float
        The weight of the label view, relative to 1 for each other view. At the paper's value of 1, a factor that the
        views share can dominate the shared space even if it is unrelated to the outcome.
    vote : {"weighted", "equal"}
        Weight the views by their held-out scores, or equally as in the paper.

    Attributes
    ----------
    votes_ : dict
        Each view's weight.

    References
    ----------
    Moon, Hwang and Lee, "SDGCCA: Supervised Deep Generalized Canonical Correlation Analysis for
    Multi-omics Integration", 2022.

    Examples
    --------
    >>> cohort = polyomic.simulate(60).cohort(outcome="label")
    >>> polyomic.SDGCCA(2, max_epochs=10).fit(cohort[:50]).project(cohort[50:])["mrna"].shape
    (10, 2)
    """

    _max_samples = MAX_SAMPLES
    _grid_parameters = (*SharedSpaceModel._grid_parameters, "n_components")

    _: KW_ONLY
    losses: Literal["both", "in turn", "corr", "ce"] = "both"
    label_weight: PositiveFloat = 10.0
    vote: Literal["weighted", "equal"] = "weighted"
    widths: LayerWidths = (64, 16)
    ridge: PositiveFloat = 1.0
    learning_rate: Tunable[PositiveFloat] = 5e-4
    patience: PositiveInt | None = 8

    def explain_units(self, X: Cohort) -> pd.DataFrame:
        """Attribute each view's leading output unit to the features, as the paper does with Deep SHAP.

        The leading unit has the largest weight in the first component. It takes the sign of that weight, so that the
        folds' networks can be averaged. `explain` attributes the prediction instead.

        Parameters
        ----------
        X : Cohort
            The samples. Views and features are matched by name, and may be absent.

        Returns
        -------
        DataFrame
            Samples × (view, feature).
        """
        units = self._fitted_predictor.outputs.get("units", {})
        unit_sum = build_weighted_sum(dict.fromkeys(units.values(), 1)) if units else build_constant_node(np.zeros(1))
        attributions = compute_graph_attributions(unit_sum, self.predictor_.make_evaluator(X), np.ones((len(X), 1)))
        return build_attribution_table(attributions, X)

    def _build_network(self, shape: NetworkShape, seed: int, grid: list[Hyperparameters]) -> Network:
        from polyomic.models.networks.encoders import ViewEncoders

        return ViewEncoders(
            shape,
            seed,
            self._get_encoder_widths(shape),
            grid,
            ridge=self.ridge,
            losses=self.losses,
            label_weight=self.label_weight,
        )

    def _compute_validation_score(self, data: TrainingSet, head_scores: np.ndarray) -> float:
        if self.vote == "weighted":
            # One NNLS fit approximates the bootstrapped stacking weights, which would be too slow in every epoch.
            sqrt_weights = np.sqrt(data.working_residuals.weights)[:, None]
            design = (head_scores * sqrt_weights).reshape(len(head_scores), -1).T
            view_weights, _ = nnls(design, (data.working_residuals.response * sqrt_weights).ravel())
            head_scores = head_scores * (view_weights + 1e-6)[:, None, None]
        return super()._compute_validation_score(data, head_scores)

    def _fit_folds(self, data: TrainingSet, folds: list[InnerFold]) -> FoldEnsemble:
        default_n_components = min(max(1, data.task.n_outputs - 1), self.widths[-1])
        grid = [
            params | {"n_components": params["n_components"] or default_n_components} for params in self._build_grid()
        ]
        members, view_scores, details = self._train_supervised(data, folds, grid)
        view_weights = {}  # Empty for an equal vote.
        if view_scores is None:
            held_out_scores = None
        elif self.vote == "weighted":
            weights, held_out_scores = fit_stacking_weights(data, view_scores)
            view_weights = dict(zip(members[0].inputs, weights.tolist(), strict=True))
        else:
            held_out_scores = _average_view_scores(view_scores)
        spaces = self._build_shared_spaces(members)
        rotations = compute_procrustes_rotations(members, folds, details["best_params_"]["n_components"])
        score_node = build_view_vote(spaces, [member.buffers["decoder"][0] for member in members], view_weights)
        outputs = {
            "projection": build_aligned_projections(spaces, rotations),
            "units": build_leading_units(spaces, rotations),
        }
        return FoldEnsemble(score_node, held_out_scores, outputs, details | {"votes_": view_weights})


def _average_view_scores(view_scores: np.ndarray) -> np.ndarray:
    """Average `view_scores`, of shape (n_views, n_samples, n_outputs), over the views that each sample has."""
    n_present_views = view_scores.any(axis=2).sum(axis=0)
    return view_scores.sum(axis=0) / np.maximum(n_present_views, 1)[:, None]
