"""DGCCA: deep generalised canonical correlation analysis, followed by an SVM."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, replace

import numpy as np

from polyomic.models.core.base import Hyperparameters
from polyomic.models.core.folds import Fold, UnlabelledSet
from polyomic.models.core.learner import FoldEnsemble
from polyomic.models.core.projecting import Unsupervised
from polyomic.models.core.search import Candidate, select_best_candidates
from polyomic.models.core.training_set import InnerFold, TrainingSet
from polyomic.models.networks.encoders import ViewEncoders
from polyomic.models.networks.network import Network, NetworkShape
from polyomic.models.networks.results import TrainedNetworks
from polyomic.models.networks.shared_space import SharedSpaceModel, compute_procrustes_rotations
from polyomic.models.svm import fit_svm_candidate
from polyomic.parameters import PositiveInt, Tunable, define_estimator
from polyomic.predictor.builders import networks
from polyomic.predictor.node import Node
from polyomic.stats.tasks import Task


@define_estimator
class DGCCA(SharedSpaceModel, Unsupervised):
    """SDGCCA's networks without the outcome. With two views it is deep CCA.

    Training stops when the views' held-out projections are most correlated. The other parameters are those of
    `SharedSpaceModel`, `Unsupervised`, `NetworkModel` and `Model`.

    Parameters
    ----------
    n_components : int or list
        The networks use the largest, and the SVM chooses how many leading ones to keep.

    Examples
    --------
    >>> cohort = polyomic.simulate(60).cohort(outcome="label")
    >>> polyomic.DGCCA(2, max_epochs=5).fit(cohort).transform(cohort).shape
    (60, 8)
    """

    n_components: Tunable[PositiveInt] = (16, 8)  # pyrefly: ignore[bad-override-mutable-attribute]
    _: KW_ONLY
    max_epochs: PositiveInt = 100

    def get_unsupported_reason(self, task: Task, n_views: int) -> str | None:
        return "it needs two views or more" if n_views < 2 else super().get_unsupported_reason(task, n_views)

    def _build_network(self, shape: NetworkShape, seed: int, grid: list[Hyperparameters]) -> Network:
        return ViewEncoders(shape, seed, self._get_encoder_widths(shape), grid, ridge=self.ridge)

    def _train_unsupervised(self, folds: Sequence[Fold], seed: int, n_components: int) -> TrainedNetworks:
        grid = [params | {"n_components": n_components} for params in self._build_grid()]
        return self._make_trainer().train_unsupervised(folds, grid, seed, self._build_input, _compute_view_correlation)

    def _fit_projections(self, data: UnlabelledSet) -> dict[str, Node]:
        folds = self._get_folds(data)
        n_components = self._build_grid(["n_components"])[0]["n_components"]
        members = self._train_unsupervised(folds, data.seed, n_components).members
        rotations = compute_procrustes_rotations(members, folds, n_components)
        return networks.build_aligned_projections(self._build_shared_spaces(members), rotations)

    def _fit_folds(self, data: TrainingSet, folds: list[InnerFold]) -> FoldEnsemble:
        trained = self._train_unsupervised(folds, data.seed, int(np.max(self.n_components)))
        spaces = self._build_shared_spaces(trained.members)
        svm_grid = self._build_grid(("n_components", "kernel", "C"))
        candidates_by_fold = {
            fold: _fit_svm_candidates(data, fold, space, svm_grid) for fold, space in zip(folds, spaces, strict=True)
        }
        result = select_best_candidates(data, len(folds), candidates_by_fold)
        best_params = trained.details["best_params_"] | svm_grid[result.grid_index]
        rotations = compute_procrustes_rotations(trained.members, folds, best_params["n_components"])
        return replace(
            result.to_ensemble(),
            held_out_scores=None if self.patience is None else result.held_out_scores,
            outputs={"projection": networks.build_aligned_projections(spaces, rotations)},
            details=trained.details | {"best_params_": best_params},
        )


def _fit_svm_candidates(
    data: TrainingSet, fold: InnerFold, space: networks.SharedSpace, grid: list[Hyperparameters]
) -> Iterator[Candidate]:
    """Yield an SVM on the leading components of all views' projections, for each element of `grid`."""
    coordinates_by_view = [fold.evaluate_node(projection).values for projection in space.projections.values()]
    for params in grid:
        n_components = params["n_components"]
        feature_node = networks.select_leading_components(space.projections.values(), n_components)
        features = np.hstack([coordinates[:, :n_components] for coordinates in coordinates_by_view])
        yield fit_svm_candidate(data, fold, {feature_node: features}, features @ features.T, params)


def _compute_view_correlation(projections: np.ndarray) -> float:
    """Return the sum of the cosine similarities between all pairs of views, with their components flattened.

    `projections` has shape (n_views, n_samples, n_components).
    """
    vectors = projections.reshape(len(projections), -1)
    unit_vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return float(np.triu(unit_vectors @ unit_vectors.T, 1).sum())
