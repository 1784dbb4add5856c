"""Preprocessed views and inner cross-validation folds, independent of the outcome."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np
from sklearn.base import clone

from polyomic.data.cohort import Cohort, check_sample_limit
from polyomic.data.view import View
from polyomic.exceptions import InputError
from polyomic.messages import Setting
from polyomic.models.core.cache import TypedCache
from polyomic.predictor.computation import GraphEvaluator
from polyomic.predictor.node import Node, NodeOutput
from polyomic.preprocessing.preprocessor import Preprocessor
from polyomic.stats.decomposition import RowSpace
from polyomic.stats.splitting import assign_folds

#: The conventional choice. More folds give each member more training samples, at proportionally more time.
_N_INNER_FOLDS = 5
#: Validating on one of four folds of an 80% outer training part gives the SDGCCA paper's 60:20:20 split.
_N_HOLDOUT_FOLDS = 4
#: A fold omits a view with fewer training samples. Heuristic: with two, all features are perfectly correlated.
_MIN_BLOCK_SAMPLES = 3


@dataclass(eq=False)
class ViewBlock:
    """One view within one fold: standardised, reduced to the selected features, and 0 for absent samples."""

    view: View
    #: Computes the same features for new samples.
    node: Node
    #: The fold's training samples that have the view.
    train_mask: np.ndarray
    #: Returns the Gram matrix, of shape (n_samples, n_samples), which is computed on the first call.
    get_gram: Callable[[], np.ndarray]

    @property
    def values(self) -> np.ndarray:
        """The features of training and held-out samples alike, of shape (n_samples, n_features)."""
        return self.view.values

    @property
    def has_nonzero_values(self) -> bool:
        """Whether any training sample has a nonzero feature."""
        return any(self.values[row].any() for row in np.flatnonzero(self.train_mask))

    @cached_property
    def mean_squares(self) -> np.ndarray:
        """Each feature's mean square over the training samples."""
        sample_weights = self.train_mask / np.float32(self.train_mask.sum())
        return np.einsum("i,ij,ij->j", sample_weights, self.values, self.values)

    @cached_property
    def row_space(self) -> RowSpace:
        """An orthonormal basis of the training rows."""
        return RowSpace.from_gram(self.get_gram(), self.train_mask)


@dataclass(eq=False)
class Fold:
    """One split of a cohort into training and held-out samples."""

    train_mask: np.ndarray
    #: By view name. Views without usable features or training samples are omitted.
    blocks: dict[str, ViewBlock]
    seed: int
    #: Shared by all models fitted in this fold, and by copies of the fold with fewer views. So the key of a result
    #: that spans views must name them.
    cache: TypedCache = field(default_factory=TypedCache, kw_only=True)

    @property
    def nodes(self) -> tuple[Node, ...]:
        """The blocks' nodes, in the order of `blocks`."""
        return tuple(block.node for block in self.blocks.values())

    def compute_gram(self) -> np.ndarray:
        """Return the Gram matrix of the concatenated views, of shape (n_samples, n_samples)."""
        return np.sum([block.get_gram() for block in self.blocks.values()], axis=0)

    def concatenate_views(self) -> np.ndarray:
        """Return the features of all views, of shape (n_samples, n_features). A single view is not copied."""
        matrices = [block.values for block in self.blocks.values()]
        return matrices[0] if len(matrices) == 1 else np.hstack(matrices)

    def evaluate_node(self, node: Node) -> NodeOutput:
        """Evaluate `node`, whose inputs are the blocks' nodes, for training and held-out samples alike."""
        inputs = {block.node: NodeOutput(block.values, block.view.present_mask) for block in self.blocks.values()}
        return GraphEvaluator(inputs.get, len(self.train_mask))(node)


class PreprocessedSet[FoldType: Fold]:
    """A cohort with its preprocessed views and inner folds, both computed on first use.

    Parameters
    ----------
    cohort : Cohort
        Sorted by sample ID, so that the input order changes no result.
    preprocessor : Preprocessor
    random_state : int or None
    holdout : bool
        Use a single inner fold, which holds out a quarter of the samples.
    device : str
        The torch device that computes Gram matrices. "cpu" uses NumPy.
    """

    def __init__(
        self, cohort: Cohort, preprocessor: Preprocessor, random_state: int | None, holdout: bool, device: str
    ) -> None:
        check_sample_limit(cohort)
        self.cohort = cohort
        self.preprocessor = preprocessor
        self.holdout = holdout
        self.device = device
        #: Results that all folds share.
        self.cache = TypedCache()
        self.seed = int(np.random.default_rng(random_state).integers(2**31))
        #: Each sample's group, as an integer code from 0.
        self.groups = np.unique(cohort.groups, return_inverse=True)[1]
        self.all_samples_mask = np.ones(len(cohort), dtype=bool)
        n_groups = int(self.groups.max()) + 1
        self._fold_ids = self._assign_folds(min(_N_HOLDOUT_FOLDS if holdout else _N_INNER_FOLDS, n_groups))
        #: The samples that some inner fold holds out.
        self.validation_mask = self._fold_ids == 0 if holdout else self.all_samples_mask

    @cached_property
    def blocks(self) -> dict[str, ViewBlock]:
        """Every preprocessed view, before splitting and feature selection."""
        preprocessor = clone(self.preprocessor)
        views = preprocessor.fit_transform(self.cohort).views
        return {
            name: ViewBlock(view, preprocessor.steps_[name], view.present_mask, make_lazy_gram(view, self.device))
            for name, view in views.items()
        }

    @property
    def views(self) -> dict[str, View]:
        """The preprocessed views, by name."""
        return {name: block.view for name, block in self.blocks.items()}

    @cached_property
    def folds(self) -> list[FoldType]:
        """The inner folds."""
        if not self._fold_ids.any():
            raise InputError(
                t"All training samples are in one group, so no inner fold can be held out for tuning. "
                t"Set {Setting('group')} to a column with more groups.",
                code="insufficient_data",
            )
        fold_ids = np.unique(self._fold_ids[self.validation_mask]).tolist()
        return [self._build_fold(self._fold_ids != fold_id, self.seed + 1 + fold_id) for fold_id in fold_ids]

    @cached_property
    def full_fold(self) -> FoldType:
        """A fold that trains on all samples and holds out none."""
        return self._build_fold(self.all_samples_mask, self.seed)

    def _assign_folds(self, n_folds: int) -> np.ndarray:
        """Return each sample's fold ID, from a stratified split that keeps groups whole."""
        return assign_folds(self._get_strata(), self.groups, n_folds, np.random.default_rng(self.seed))

    def _get_strata(self) -> np.ndarray:
        raise NotImplementedError

    def _build_fold(self, train_mask: np.ndarray, seed: int) -> FoldType:
        raise NotImplementedError

    def _iter_usable_blocks(self, train_mask: np.ndarray) -> Iterator[tuple[str, ViewBlock]]:
        """Yield the name and block of each view that has enough nonzero training data within `train_mask`."""
        for name, block in self.blocks.items():
            fold_block = ViewBlock(block.view, block.node, train_mask & block.train_mask, block.get_gram)
            if fold_block.train_mask.sum() >= _MIN_BLOCK_SAMPLES and fold_block.has_nonzero_values:
                yield name, fold_block


class UnlabelledSet(PreprocessedSet[Fold]):
    """Training data without an outcome, and so with unstratified folds."""

    def _get_strata(self) -> np.ndarray:
        return np.zeros(len(self.cohort), dtype=int)

    def _build_fold(self, train_mask: np.ndarray, seed: int) -> Fold:
        return Fold(train_mask, dict(self._iter_usable_blocks(train_mask)), seed)


def list_view_names(folds: Sequence[Fold]) -> list[str]:
    """Return the sorted names of the views that any of `folds` uses."""
    return sorted({view for fold in folds for view in fold.blocks})


def make_lazy_gram(view: View, device: str) -> Callable[[], np.ndarray]:
    """Return a memoised function that computes the Gram matrix of `view` on `device`."""

    @cache
    def compute_gram() -> np.ndarray:
        if device == "cpu":
            return view.values @ view.values.T
        import torch

        values = torch.tensor(view.values, device=device)
        return (values @ values.T).cpu().numpy()

    return compute_gram
