"""The table of feature pairs across views: the tested pairs, their null hypotheses and their q-values."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from polyomic.analysis.integration.adjusted_ranks import AdjustedRanks, Adjustment, compute_adjusted_ranks
from polyomic.analysis.integration.correlation import run_correlation_tests
from polyomic.analysis.markers.prepared_data import PreparedData
from polyomic.analysis.markers.view_tests import ViewTester
from polyomic.data.cohort import Cohort
from polyomic.findings.integration import PAIR_FAMILY_COLUMNS
from polyomic.predictor.nodes.covariates import CovariateNode
from polyomic.stats.multitest import MAX_Q_VALUE, compute_q_values

#: The leading markers of a view: an equal part of the total, within these limits. They bound time and the table's size.
_TOTAL_LEADING_MARKERS = 240
_MIN_LEADING_MARKERS = 10
_MAX_LEADING_MARKERS = 100
#: A same-gene pair needs one of the first so many features of its gene and view, so the pairs are linear in number.
_MAX_LEADING_GENE_FEATURES = 10
#: The usual ten subjects for each parameter. With fewer, a numeric covariate is adjusted for by a line.
_MIN_SPLINE_SUBJECTS = 30
_COLUMN_TYPES = {
    **dict.fromkeys(("view_a", "feature_a", "view_b", "feature_b"), "str"),
    "same_gene": "bool",
    **dict.fromkeys(("correlation", "p_value", "marginal_p_value"), "float"),
}


class _PairSet(NamedTuple):
    """Pairs of two views. The indices of their features are as `run_correlation_tests` takes them."""

    view_a: str
    view_b: str
    columns_a: np.ndarray
    columns_b: np.ndarray
    same_gene: bool


def select_leading_markers(markers: pd.DataFrame) -> pd.DataFrame:
    """Return each view's markers with the smallest p-values, from `markers` indexed by (view, feature)."""
    rows = markers[markers["is_marker"]].sort_index()
    rows = rows.iloc[np.lexsort((-rows["effect"].abs(), rows["p_value"]))]
    count = _TOTAL_LEADING_MARKERS // max(1, len(rows.index.unique("view")))
    return rows.groupby("view").head(int(np.clip(count, _MIN_LEADING_MARKERS, _MAX_LEADING_MARKERS)))


def build_adjustments(cohort: Cohort, data: PreparedData, technical_columns: Sequence[np.ndarray]) -> list[Adjustment]:
    """Return the adjustment with the outcome, and the one without it. A pair has to be significant under both.

    The first rules out two effects of the outcome. It has only the samples with an event, since censored samples
    differ in their unobserved times. The second rules out two independent causes, which adjusting for their common
    effect would correlate (collider bias).
    """
    node = CovariateNode.fit(cohort.covariates)
    covariates = node(cohort.covariates)
    if data.groups.max() + 1 < _MIN_SPLINE_SUBJECTS:
        covariates = covariates[:, ~node.is_hinge]
    view_counts = np.sum([view.present_mask for view in cohort.views.values()], axis=0)
    arrays = data.groups, data.target, view_counts, covariates, np.hstack([covariates[:, :0], *technical_columns])
    all_samples = np.ones(len(cohort), dtype=bool)
    has_known_outcome = data.target[:, 1] > 0 if data.task.is_censored else all_samples
    return [
        Adjustment.from_samples(has_known_outcome, *arrays, adjusts_for_outcome=True),
        Adjustment.from_samples(all_samples, *arrays, adjusts_for_outcome=False),
    ]


def build_pair_table(
    readings: Sequence[Mapping[str, ViewTester]],
    adjustments: Sequence[Adjustment],
    leading_markers: pd.Index,
    gene_links: pd.DataFrame,
) -> pd.DataFrame:
    """Test the same-gene pairs and the pairs of leading markers of each two views.

    Parameters
    ----------
    readings : sequence of mapping of str to ViewTester
        The testers under each reading of the undecided assumptions, starting with the primary one.
    adjustments : sequence of Adjustment
        From `build_adjustments`.
    leading_markers : MultiIndex
        Of (view, feature).
    gene_links : DataFrame
        `view`, `feature` and `gene`, with the most significant features first.

    Returns
    -------
    DataFrame
        The table `feature_pairs`, by p-value. `correlation` is that of the first reading, and the p-values are the
        largest over the readings (an intersection-union test).
    """
    features = {view: tester.normalised_view.features for view, tester in sorted(readings[0].items())}
    views, names = leading_markers.get_level_values("view"), leading_markers.get_level_values("feature")
    marker_columns = {view: np.sort(features[view].get_indexer(names[views == view])) for view in features}
    pair_sets = [*_iter_same_gene_pairs(features, gene_links), *_iter_marker_pairs(marker_columns)]
    table = pd.DataFrame(columns=list(_COLUMN_TYPES))
    if pair_sets:
        results = np.array(list(_iter_reading_results(readings, adjustments, pair_sets, marker_columns)))
        correlations = results[:, 0, 0]
        p_values, marginal_p_values = np.nan_to_num(results[:, :, 1], nan=1).max(axis=0)
        p_values[(correlations * correlations[0] < 0).any(axis=0)] = 1
        table = pd.concat([_name_pairs(pair_set, features) for pair_set in pair_sets], ignore_index=True)
        table = table.assign(correlation=correlations[0], p_value=p_values, marginal_p_value=marginal_p_values)
    table = table.astype(_COLUMN_TYPES).dropna(subset="correlation")
    table = table.drop_duplicates(["view_a", "feature_a", "view_b", "feature_b"])
    table["q_value"] = _compute_pair_q_values(table)
    return table.iloc[np.lexsort((-table["correlation"].abs(), table["p_value"]))].reset_index(drop=True)


def _compute_pair_q_values(table: pd.DataFrame) -> pd.Series:
    """Return the largest q-value: over all pairs, within the pair's family, and of the discoveries' marginal tests."""
    # Thousands of true same-gene pairs would make one threshold for all so lenient that most other pairs were false.
    family_q_values = table.groupby(PAIR_FAMILY_COLUMNS)["p_value"].transform(compute_q_values)
    q_values = compute_q_values(table["p_value"]).clip(lower=family_q_values)
    marginal_q_values = compute_q_values(table["marginal_p_value"][q_values < MAX_Q_VALUE])
    return q_values.clip(lower=marginal_q_values.reindex(table.index, fill_value=0))


def _iter_same_gene_pairs(features: Mapping[str, pd.Index], gene_links: pd.DataFrame) -> Iterator[_PairSet]:
    links_by_view: dict[str, pd.DataFrame] = {}
    for view, links in gene_links.assign(gene=pd.factorize(gene_links["gene"])[0]).groupby("view"):
        links_by_view[str(view)] = links[["gene"]].assign(
            column=features[str(view)].get_indexer(pd.Index(links["feature"])),
            is_leading=links.groupby("gene").cumcount() < _MAX_LEADING_GENE_FEATURES,
        )
    for (view_a, links_a), (view_b, links_b) in combinations(links_by_view.items(), 2):
        parts = [
            links_a[links_a["is_leading"]].merge(links_b, on="gene"),
            links_a[~links_a["is_leading"]].merge(links_b[links_b["is_leading"]], on="gene"),
        ]
        codes = np.unique(pd.concat([part["column_x"] * len(features[view_b]) + part["column_y"] for part in parts]))
        if len(codes):
            yield _PairSet(view_a, view_b, *np.divmod(codes, len(features[view_b])), same_gene=True)


def _iter_marker_pairs(columns: Mapping[str, np.ndarray]) -> Iterator[_PairSet]:
    for view_a, view_b in combinations([view for view in columns if len(columns[view])], 2):
        yield _PairSet(view_a, view_b, columns[view_a][:, None], columns[view_b][None, :], same_gene=False)


def _iter_reading_results(
    readings: Sequence[Mapping[str, ViewTester]],
    adjustments: Sequence[Adjustment],
    pair_sets: Sequence[_PairSet],
    marker_columns: Mapping[str, np.ndarray],
) -> Iterator[np.ndarray]:
    """Yield the correlations and p-values under each reading, of shape (n_adjustments, 2, n_pairs)."""
    parts: dict[str, list[np.ndarray]] = {}
    for pairs in pair_sets:
        parts.setdefault(pairs.view_a, []).append(pairs.columns_a)
        parts.setdefault(pairs.view_b, []).append(pairs.columns_b)
    columns = {view: np.unique(np.concatenate(arrays, axis=None)) for view, arrays in parts.items()}
    ranks: dict[str, list[AdjustedRanks]] = {}
    for previous, testers in pairwise([{}, *readings]):
        for view in columns:
            if testers[view] is not previous.get(view):
                ranks[view] = compute_adjusted_ranks(testers[view], columns[view], marker_columns[view], adjustments)
        results = []
        for view_a, view_b, columns_a, columns_b, _ in pair_sets:
            indices = columns[view_a].searchsorted(columns_a), columns[view_b].searchsorted(columns_b)
            tests = [
                run_correlation_tests(first, second, *indices, adjustment.subject_starts)
                for first, second, adjustment in zip(ranks[view_a], ranks[view_b], adjustments, strict=True)
            ]
            results.append(np.reshape(tests, (len(adjustments), 2, -1)))
        yield np.concatenate(results, axis=-1)


def _name_pairs(pairs: _PairSet, features: Mapping[str, pd.Index]) -> pd.DataFrame:
    columns_a, columns_b = np.broadcast_arrays(pairs.columns_a, pairs.columns_b)
    return pd.DataFrame(
        {
            "view_a": pairs.view_a,
            "feature_a": features[pairs.view_a][columns_a.ravel()],
            "view_b": pairs.view_b,
            "feature_b": features[pairs.view_b][columns_b.ravel()],
            "same_gene": pairs.same_gene,
        }
    )
