"""The `Factors` transformer: group factor analysis with a scikit-learn interface."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, asdict
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from polyomic.analysis.exploration.factor_analysis import FactorBlock, fit_factors
from polyomic.data.cohort import Cohort, validate_cohort
from polyomic.data.view import View
from polyomic.exceptions import InputError
from polyomic.formatting import format_count
from polyomic.messages import Setting
from polyomic.parameters import PositiveInt, check_parameters, define_estimator, serialise_estimator
from polyomic.predictor.nodes.factors import FactorPosterior
from polyomic.predictor.nodes.preprocessing import ViewTransform
from polyomic.predictor.predictor import Predictor
from polyomic.preprocessing.preprocessor import Preprocessor

#: A view with fewer samples is left out. Heuristic: its loadings would be noise.
MIN_FACTOR_SAMPLES = 10
#: Limits the time of a fit.
MAX_FACTORS = 100


@define_estimator
class Factors(TransformerMixin, BaseEstimator):
    """Group factor analysis, the model behind MOFA: latent factors that are shared by views or specific to one.

    Samples may lack values or whole views. The outcome is not used.

    Parameters
    ----------
    n_factors : int, optional
        By default, up to 25 factors are kept: those that exceed the noise and explain 2% of some view's variance.
        There may be none.
    preprocessor : Preprocessor, optional
        By default, `Preprocessor()`.
    random_state : int or None
        The seed of the randomised SVD that initialises the fit.

    Attributes
    ----------
    variance_ : DataFrame
        Views × factors: the fraction of the view's variance that the factor explains.
    loadings_ : DataFrame
        (view, feature) × factors, in standard deviations of the preprocessed feature per standard deviation of the
        factor.

    Examples
    --------
    >>> cohort = polyomic.simulate(60).cohort()
    >>> polyomic.Factors(3).fit(cohort[:50]).transform(cohort[50:]).shape
    (10, 3)
    """

    n_factors: PositiveInt | None = None
    _: KW_ONLY
    preprocessor: Preprocessor | None = None
    random_state: int | None = 0

    def fit(self, X: Cohort, y: object = None) -> Self:
        """Fit the preprocessing and the loadings.

        Parameters
        ----------
        X : Cohort
        y : None
            Ignored.

        Returns
        -------
        Factors
            The fitted transformer.
        """
        cohort = validate_cohort(X).sort_by_id()
        preprocessor = clone(self.preprocessor or Preprocessor())
        return self.fit_preprocessed(preprocessor.fit_transform(cohort), preprocessor)

    def fit_preprocessed(self, prepared: Cohort, preprocessor: Preprocessor) -> Self:
        """Fit the loadings to `prepared`, a cohort sorted by ID that the fitted `preprocessor` has transformed."""
        check_parameters(self, prepared.views)
        blocks = build_factor_blocks(prepared.views)
        self._check_size(list(blocks.values()), len(prepared))
        seed = int(np.random.default_rng(self.random_state).integers(2**31))
        fit_factors(list(blocks.values()), len(prepared), self.n_factors, seed)

        view_transforms = tuple(preprocessor.steps_[name] for name in blocks)
        loadings = tuple(map(_expand_loadings, view_transforms, blocks.values(), strict=True))
        loading_covariances = np.array([block.loading_covariance for block in blocks.values()])
        noise_variances = np.array([block.effective_noise_variance for block in blocks.values()])
        node = FactorPosterior(view_transforms, loadings, loading_covariances, noise_variances)
        variance_ratios = np.array([block.explained_variance_ratio for block in blocks.values()], dtype=float)
        variance = pd.DataFrame(
            variance_ratios, pd.Index(list(blocks), name="view"), _make_factor_names(node.n_columns)
        )
        metadata: dict[str, Any] = {
            "model": "factors",
            "selector": "none",
            "parameters": serialise_estimator(self),
            "n_samples": len(prepared),
            "roles": asdict(prepared.roles),
            **prepared.source.get_model_metadata(),
        }
        return self.set_predictor(
            Predictor(None, None, {"factors": {"all": node}}, {"variance_": variance}, about=metadata)
        )

    def set_predictor(self, predictor: Predictor) -> Self:
        """Set the fitted state from `predictor`, after a fit or when a model file is loaded."""
        self.predictor_ = predictor
        self.variance_ = predictor.details["variance_"]
        return self

    def transform(self, X: Cohort) -> pd.DataFrame:
        """Compute the factor scores of each sample, independently of the other samples.

        Parameters
        ----------
        X : Cohort
            The samples. Views and features are matched by name, and may be absent.

        Returns
        -------
        DataFrame
            Samples × factors, in standard deviations. A factor is near 0 if the sample lacks its views.
        """
        return self.posterior(X)[0]

    def posterior(self, X: Cohort) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Compute the factor scores of each sample, with their certainty.

        Parameters
        ----------
        X : Cohort
            The samples. Views and features are matched by name, and may be absent.

        Returns
        -------
        factors, certainty : DataFrame
            Samples × factors. The scores are posterior means, and the certainty is 1 minus the posterior variance.
        """
        node = self._factor_posterior
        means, variances = node.compute_posterior(self.predictor_.make_evaluator(X).evaluate_sources(node))
        names = self.variance_.columns
        return pd.DataFrame(means, X.sample_ids, names), pd.DataFrame(1 - variances, X.sample_ids, names)

    def inverse_transform(self, factors: pd.DataFrame) -> pd.DataFrame:
        """Reconstruct every feature from the factor scores, whether or not it was measured.

        Parameters
        ----------
        factors : DataFrame
            Samples × factors.

        Returns
        -------
        DataFrame
            Samples × (view, feature), in standard deviations of the preprocessed feature.
        """
        return factors @ self.loadings_.T

    @property
    def loadings_(self) -> pd.DataFrame:
        """The loadings, (view, feature) × factors."""
        node = self._factor_posterior
        view_transforms = self.predictor_.find_nodes(ViewTransform)
        tables = {
            view_transform.view: pd.DataFrame(loadings, view_transform.features, self.variance_.columns)
            for view_transform, loadings in zip(view_transforms, node.loadings, strict=True)
        }
        return pd.concat(tables, names=["view", "feature"])

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Return the names of the factors. `input_features` is ignored."""
        return _make_factor_names(self._factor_posterior.n_columns).to_numpy(object)

    @property
    def _factor_posterior(self) -> FactorPosterior:
        check_is_fitted(self)
        return self.predictor_.find_nodes(FactorPosterior)[0]

    def _check_size(self, blocks: list[FactorBlock], n_samples: int) -> None:
        """Raise an `InputError` if the data cannot support a fit, or not one of `n_factors` factors."""
        if not blocks:
            raise InputError(
                f"Factor analysis needs a view whose features vary in at least {MIN_FACTOR_SAMPLES} samples.",
                code="insufficient_data",
            )
        max_factors = min(MAX_FACTORS, n_samples // 2, sum(min(block.values.shape) for block in blocks))
        if self.n_factors is not None and self.n_factors > max_factors:
            raise InputError(
                t"This cohort allows {format_count(max_factors, 'factor')}, not {self.n_factors}. Lower "
                t"{Setting('factors')}, which is the parameter n_factors of Factors.",
                code="limit_exceeded",
            )


def build_factor_blocks(views: Mapping[str, View]) -> dict[str, FactorBlock]:
    """Return the block of each preprocessed view that has varying features and enough samples."""
    blocks = {name: FactorBlock.from_view(view) for name, view in views.items()}
    return {
        name: block for name, block in blocks.items() if block.values.size and len(block.rows) >= MIN_FACTOR_SAMPLES
    }


def _expand_loadings(view_transform: ViewTransform, block: FactorBlock) -> np.ndarray:
    """Return the loadings of all the view's features, with 0 for those that the block left out."""
    loadings = np.zeros((view_transform.n_columns, block.loadings.shape[1]), np.float32)
    loadings[block.columns] = block.loadings
    return loadings


def _make_factor_names(n_factors: int) -> pd.Index:
    return pd.Index([f"factor_{number}" for number in range(1, n_factors + 1)], dtype=object)
