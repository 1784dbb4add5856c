"""`Preprocessor`: the scikit-learn transformer that fits a `ViewTransform` to each view."""

from typing import Any, Self, override

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from polyomic.data.cohort import Cohort
from polyomic.parameters import define_estimator
from polyomic.preprocessing.base_preprocessor import BasePreprocessor


@define_estimator
class Preprocessor(BasePreprocessor, BaseEstimator):
    """Normalise, impute and standardise each view of a `Cohort`. Every model does this internally.

    The steps, in order: mark undetected intensities as missing; drop constant and mostly missing features; normalise
    by assay type; average promoter CpGs; correct the cohort's batches by ComBat; impute; standardise and clip. Views
    and features come out sorted by name. A view or feature that a later cohort lacks is treated as missing.

    Parameters
    ----------
    kinds : dict, optional
        The assay type by view, in place of the inferred one: "counts", "log_counts", "intensity", "log_intensity",
        "composition", "log_composition", "beta" or "none".
    normalise : dict, optional
        By view, whether to remove each sample's size factor: True, False or "auto". The default is True for a view in
        `kinds`, and else "auto", which follows the file format and normalises raw counts. Where nothing decides it,
        models remove the size factors, and association tests consider both readings.
    impute : dict, optional
        The imputation by view. "cause" puts undetected zeros at the detection limit and other missing values at the
        mean. "mean", "knn" and "limit" treat both alike. The default is "limit" for intensities whose missing values
        are concentrated in features of low abundance, and otherwise "cause".
    promoters : dict of Series, optional
        By view, gene names indexed by their promoter CpGs.
    max_missing : float
        The largest fraction of missing values in a feature that is kept, among the samples that have the view.
    clip : float
        The bound of the output, in standard deviations. It keeps one outlier, or one rare mutation, from dominating
        a sample.
    featurewise : bool
        Whether to preprocess for a panel: size factors come from three stable features, and compositions are only
        log-transformed.

    Attributes
    ----------
    notes_ : list of str
        A description of the steps applied to each view.
    steps_ : dict
        Each view's fitted transform, as a model file stores it.

    Examples
    --------
    >>> cohort = polyomic.simulate(60).cohort(outcome="label")
    >>> polyomic.Preprocessor().fit(cohort[:50]).transform(cohort[50:]).frame("protein").shape
    (10, 150)
    """

    def fit(self, X: Cohort, y: Any = None) -> Self:
        """Fit each view's transform.

        Parameters
        ----------
        X : Cohort
        y : None
            Ignored.

        Returns
        -------
        Preprocessor
            The fitted transformer.
        """
        self.fit_transform(X)
        return self

    @override
    def transform(self, X: Cohort) -> Cohort:
        """Transform each sample, independently of the others.

        Parameters
        ----------
        X : Cohort
            The samples. Views and features are matched by name, and may be absent.

        Returns
        -------
        Cohort
            The same samples, with standardised features and no missing values in the views that they have.
        """
        check_is_fitted(self)
        return super().transform(X)
