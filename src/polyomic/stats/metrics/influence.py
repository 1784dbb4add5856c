"""Statistics with their empirical influence values, for variances by the infinitesimal jackknife."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class InfluenceStatistic:
    """A statistic and its derivative with respect to each sample's weight. Arithmetic applies the chain rule."""

    value: np.ndarray
    #: Of shape (*value.shape, n_samples).
    influence: np.ndarray
    #: The samples whose number limits the statistic's precision, such as the cases. By default, all samples.
    support_mask: np.ndarray | None = None

    # This makes NumPy defer to the reflected operators, instead of broadcasting over this object.
    __array_ufunc__ = None

    def with_support(self, support_mask: np.ndarray) -> InfluenceStatistic:
        """Return a copy with the given `support_mask`."""
        return replace(self, support_mask=support_mask)

    def sum(self) -> InfluenceStatistic:
        """Return the sum over the first axis."""
        return InfluenceStatistic(self.value.sum(axis=0), self.influence.sum(axis=0), self.support_mask)

    def mean(self, weights: np.ndarray | float = 1.0) -> InfluenceStatistic:
        """Return the weighted mean of the finite values over the first axis."""
        finite_weights = np.isfinite(self.value) * weights
        is_included = finite_weights > 0
        return (self[is_included] * finite_weights[is_included]).sum() / finite_weights.sum()

    def __getitem__(self, index: np.ndarray | int) -> InfluenceStatistic:
        return InfluenceStatistic(self.value[index], self.influence[index], self.support_mask)

    def __add__(self, other: InfluenceStatistic | float) -> InfluenceStatistic:
        if isinstance(other, InfluenceStatistic):
            return InfluenceStatistic(self.value + other.value, self.influence + other.influence, self.support_mask)
        return replace(self, value=self.value + other)

    def __mul__(self, other: InfluenceStatistic | np.ndarray | float) -> InfluenceStatistic:
        if isinstance(other, InfluenceStatistic):
            # By the product rule. Only the first term carries the value.
            first_term = self._apply_chain_rule(self.value * other.value, other.value)
            return first_term + other._apply_chain_rule(0.0, self.value)
        return self._apply_chain_rule(self.value * other, other)

    def __pow__(self, power: float) -> InfluenceStatistic:
        with np.errstate(divide="ignore", invalid="ignore"):
            value = np.where((self.value == 0) & (power < 0), np.nan, self.value**power)
            return self._apply_chain_rule(value, np.where(self.value == 0, 0, power * value / self.value))

    def __truediv__(self, other: InfluenceStatistic | np.ndarray | float) -> InfluenceStatistic:
        """Return the quotient, which is NaN where `other` is 0."""
        if not isinstance(other, InfluenceStatistic):
            other = InfluenceStatistic(np.asarray(other, float), np.zeros(1))
        return replace(self * other**-1, value=self.value / np.where(other.value == 0, np.nan, other.value))

    def __sub__(self, other: InfluenceStatistic | float) -> InfluenceStatistic:
        return self + other * -1

    def __rsub__(self, other: float) -> InfluenceStatistic:
        return self * -1 + other

    __radd__ = __add__
    __rmul__ = __mul__

    def _apply_chain_rule(self, value: np.ndarray | float, derivative: np.ndarray | float) -> InfluenceStatistic:
        return InfluenceStatistic(
            np.asarray(value), np.asarray(derivative)[..., None] * self.influence, self.support_mask
        )


def sum_over_samples(terms: np.ndarray) -> InfluenceStatistic:
    """Return the sum of `terms`, of shape (..., n_samples), over the samples."""
    terms = np.asarray(terms, float)
    return InfluenceStatistic(terms.sum(axis=-1), terms)


def sum_over_pairs(terms: np.ndarray) -> InfluenceStatistic:
    """Return a sum over pairs, given `terms` that hold each sample's sum over its pairs and so count each twice."""
    return InfluenceStatistic(terms.sum(axis=-1) / 2, terms)


def average_over_samples(terms: np.ndarray, weights: np.ndarray | float = 1.0) -> InfluenceStatistic:
    """Return the weighted mean of `terms`, of shape (..., n_samples), over the samples."""
    return sum_over_samples(terms * weights) / sum_over_samples(np.ones(terms.shape[-1]) * weights)


def compute_weighted_proportion(is_counted: np.ndarray, weights: np.ndarray) -> InfluenceStatistic:
    """Return the weighted mean of the mask `is_counted`, with the samples of positive weight as its support."""
    return average_over_samples(is_counted, weights).with_support(weights > 0)
