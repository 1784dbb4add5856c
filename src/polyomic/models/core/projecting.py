"""Base classes of the models that also project each view into a shared latent space."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags, TransformerTags

from polyomic.data.cohort import Cohort, validate_cohort
from polyomic.exceptions import InputError
from polyomic.models.core.base import Model
from polyomic.models.core.folds import UnlabelledSet
from polyomic.models.core.loadings import add_loadings, make_component_index
from polyomic.parameters import PositiveFloat, Tunable, define_estimator
from polyomic.predictor.node import Node
from polyomic.predictor.nodes.kernel import KernelName
from polyomic.predictor.predictor import Predictor
from polyomic.preprocessing.preprocessor import Preprocessor


class Projecting(Model):
    """A model that projects each view into a shared latent space.

    Attributes
    ----------
    loadings_ : dict of DataFrame
        By view, features × components: each preprocessed feature's correlation with its view's projection in the
        training samples.
    """

    loadings_: dict[str, pd.DataFrame]

    def project(self, X: Cohort) -> dict[str, pd.DataFrame]:
        """Project each view into the shared space.

        Parameters
        ----------
        X : Cohort
            The samples. Views and features are matched by name, and may be absent.

        Returns
        -------
        dict of DataFrame
            By view, samples × components, with NaN for a sample without the view.
        """
        evaluate = self._fitted_predictor.make_evaluator(X)
        projections = {}
        for view, node in self.predictor_.outputs.get("projection", {}).items():
            coordinates, present_mask = evaluate(node)
            coordinates = np.where(present_mask[:, None], coordinates, np.nan)
            projections[view] = pd.DataFrame(coordinates, X.sample_ids, make_component_index(node.n_columns))
        return projections

    def transform(self, X: Cohort) -> pd.DataFrame:
        """Return the concatenated projections of all views.

        Parameters
        ----------
        X : Cohort
            The samples. Views and features are matched by name, and may be absent.

        Returns
        -------
        DataFrame
            Samples × `VIEW_1` and so on, with 0 for a sample without the view.
        """
        tables = [projection.add_prefix(f"{view}_") for view, projection in self.project(X).items()]
        return pd.concat([pd.DataFrame(index=X.sample_ids), *tables], axis=1).fillna(0)

    def fit_transform(self, X: Cohort, y: Any = None) -> pd.DataFrame:
        """Call `fit`, and then `transform` on the same samples."""
        return self.fit(X, y).transform(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags()
        return tags


@define_estimator
class Unsupervised(Projecting):
    """Unsupervised projections, followed by an SVM.

    Fitted to a cohort without an outcome, it is only a transformer, with the first value of each list.

    Parameters
    ----------
    kernel, C : a value or a list
        As for `SVM`.
    """

    _: KW_ONLY
    kernel: Tunable[KernelName] = ("linear", "rbf")
    C: Tunable[PositiveFloat] = (1.0, 10.0)

    def fit(self, X: Cohort, y: Any = None) -> Self:
        """Fit the projections and, if there is an outcome, the SVM.

        Parameters
        ----------
        X : Cohort
        y : array or Series, optional
            The outcome, by default the cohort's. A Series is matched by sample ID.

        Returns
        -------
        Unsupervised
            The fitted estimator.
        """
        if y is not None or validate_cohort(X).y is not None:
            return super().fit(X, y)
        self.validate_parameters(X.views)
        if reason := self.get_unsupported_size_reason(len(X)):
            raise InputError(
                f"{type(self).__name__} cannot be fitted here: {reason}. Use Factors.", code="limit_exceeded"
            )
        preprocessor = self._resolve_preprocessor(Preprocessor())
        data = UnlabelledSet(X.sort_by_id(), preprocessor, self.random_state, holdout=False, device="cpu")
        outputs = {"projection": self._fit_projections(data)} if data.full_fold.blocks else {}
        predictor = Predictor(None, None, outputs, about=self._build_metadata(X)).fuse_row_space_nodes()
        return self.set_predictor(add_loadings(predictor, data.cohort))

    def _fit_projections(self, data: UnlabelledSet) -> dict[str, Node]:
        """Fit the projections without an outcome, and return each view's node."""
        raise NotImplementedError
