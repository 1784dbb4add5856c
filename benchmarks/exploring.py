"""Factor analysis against mofapy2, and the detection of subtypes in cohorts with and without them."""

import contextlib
import io
from functools import partial

import numpy as np
import pandas as pd
from common import measure_processor_seconds, print_tables, read_shared_cohort
from sklearn.metrics import adjusted_rand_score
from subtypes import read_known_labels
from threadpoolctl import threadpool_limits

import polyomic as po

#: Which of three views (columns) each of six simulated factors (rows) is active in.
FACTOR_ACTIVITY = np.array([[1, 1, 1], [1, 1, 0], [0, 1, 1], [1, 0, 0], [0, 1, 0], [0, 0, 1]])


def reconstruct_with_mofa(views):
    from mofapy2.run.entry_point import entry_point

    with contextlib.redirect_stdout(io.StringIO()):
        model = entry_point()
        model.set_data_matrix([[view.to_numpy(float)] for view in views.values()], ["gaussian"] * len(views))
        model.set_model_options(factors=10)
        model.set_train_options(seed=0, quiet=True)
        model.build()
        model.run()
    expectations = model.model.getExpectations()
    return {
        name: expectations["Z"]["E"] @ weights["E"].T + view.mean().to_numpy()
        for (name, view), weights in zip(views.items(), expectations["W"], strict=True)
    }


def reconstruct_with_polyomic(views):
    model = po.Factors(10, preprocessor=po.Preprocessor(dict.fromkeys(views, "none")))
    z_scores = model.inverse_transform(model.fit_transform(po.Cohort(views)))
    return {name: (z_scores[name] * view.std() + view.mean()).reindex_like(view) for name, view in views.items()}


def compare_with_mofa():
    """Time ten factors of the preprocessed tcga_brca, and give their R² on a masked tenth of its values."""
    cohort = po.Preprocessor().fit_transform(read_shared_cohort("tcga_brca"))
    views = {
        name: pd.DataFrame(view.select_observed(view.features), cohort.sample_ids, view.features)
        for name, view in cohort.views.items()
    }
    rng = np.random.default_rng(1)
    train_views = {name: view.mask(rng.random(view.shape) < 0.1) for name, view in views.items()}
    test_views = {name: view.where(train_views[name].isna()) for name, view in views.items()}
    totals = pd.Series({name: (view**2).sum().sum() for name, view in test_views.items()})
    rows = {}
    for method, reconstruct in {"polyomic": reconstruct_with_polyomic, "mofapy2": reconstruct_with_mofa}.items():
        predicted = reconstruct(train_views)
        errors = pd.Series({name: ((view - predicted[name]) ** 2).sum().sum() for name, view in test_views.items()})
        seconds = measure_processor_seconds(partial(reconstruct, views))
        rows[method] = {**(1 - errors / totals), "all": 1 - errors.sum() / totals.sum(), "seconds": seconds}
    return pd.DataFrame(rows).T.map("{:.4f}".format)


def simulate_factor_cohort(n_samples, seed):
    """Return a cohort, its true factors and its samples × views mask. Each view is absent in 30% of the samples."""
    rng = np.random.default_rng(seed)
    sample_ids = [f"s{index:04d}" for index in range(n_samples)]
    true_factors = rng.standard_normal((n_samples, len(FACTOR_ACTIVITY)))
    view_mask = rng.random((n_samples, 3)) > 0.3
    view_mask[~view_mask.any(axis=1), 0] = True
    views = {}
    for index, n_features in enumerate((2000, 300, 40)):
        loadings = rng.standard_normal((len(FACTOR_ACTIVITY), n_features))
        signal = 0.5 * true_factors * FACTOR_ACTIVITY[:, index] @ loadings
        views[f"v{index}"] = pd.DataFrame(signal + rng.standard_normal(signal.shape), sample_ids)[view_mask[:, index]]
    return po.Cohort(views, pd.DataFrame(index=sample_ids)), true_factors, view_mask


def measure_factor_recovery():
    """Correlate each true factor with its best match, in the samples that have one of its views, over 20 cohorts."""
    rows = {}
    for n_samples in (60, 200, 1000):
        factor_counts, best_correlations, has_correct_views = [], [], []
        for seed in range(100, 120):
            cohort, true_factors, view_mask = simulate_factor_cohort(n_samples, seed)
            model = po.Factors()
            factors = model.fit_transform(cohort)
            factor_counts.append(factors.shape[1])
            for true_factor, activity in zip(true_factors.T, FACTOR_ACTIVITY, strict=True):
                is_observed = view_mask[:, activity > 0].any(axis=1)
                correlations = factors[is_observed].corrwith(pd.Series(true_factor, factors.index)).abs()
                best_correlations.append(correlations.max())
                has_correct_views.append(((model.variance_[correlations.idxmax()] > 0.02) == activity).all())
        rows[n_samples] = {
            "six factors": np.mean(np.equal(factor_counts, 6)),
            "median r": np.median(best_correlations),
            "least r": min(best_correlations),
            "right views": np.mean(has_correct_views),
        }
    return pd.DataFrame(rows).T


def compare_with_known_subtypes():
    """Give the adjusted Rand index and the purity of the subtypes found, for five seeds."""
    rows = {}
    for name in ("tcga_kipan", "tcga_lgg"):
        cohort = read_shared_cohort(name)
        true_labels = read_known_labels(name, cohort)
        for seed in range(5):
            subtypes = po.explore(cohort, seed=seed).subtypes[true_labels.index].fillna(0)
            rows[f"{name} {seed}"] = {
                "subtypes": subtypes.max(),
                "ARI": adjusted_rand_score(true_labels, subtypes),
                "pure": pd.crosstab(subtypes, true_labels).max(axis=1).sum() / len(true_labels),
            }
    return pd.DataFrame.from_dict(rows, "index")


def simulate_subtype_cohort(sample_first_factor, seed):
    """Return counts of unequal library size and a partly absent view, driven by one to five factors."""
    rng = np.random.default_rng(seed)
    n_samples = rng.choice([40, 100, 300])
    factors = rng.standard_normal((n_samples, rng.integers(1, 6)))
    factors[:, 0] = 2 * sample_first_factor(rng, n_samples)

    def simulate_values(n_features):
        signal = 0.4 * factors @ rng.standard_normal((factors.shape[1], n_features))
        return signal + rng.standard_normal(signal.shape)

    expression, other = simulate_values(300), simulate_values(60)
    counts = rng.poisson(np.exp(4 + rng.standard_normal(300) + 0.4 * expression + rng.normal(0, 0.4, (n_samples, 1))))
    sample_ids = [f"s{index:03d}" for index in range(n_samples)]
    has_other = rng.random(n_samples) < 0.8
    return po.Cohort({"rna": pd.DataFrame(counts, sample_ids), "other": pd.DataFrame(other, sample_ids)[has_other]})


def count_simulated_subtypes():
    """Give the fractions of cohorts with one and two subtypes found. Only the last two rows truly have two."""
    distributions = {
        "Gaussian": (200, lambda rng, size: rng.standard_normal(size)),
        "skewed": (50, lambda rng, size: rng.exponential(size=size) - 1),
        "flat": (50, lambda rng, size: rng.uniform(-1.7, 1.7, size)),
        "4 SD apart": (50, lambda rng, size: rng.normal(2 * (rng.random(size) < 1 / 3), 0.5)),
        "6 SD apart": (50, lambda rng, size: rng.normal(2 * (rng.random(size) < 1 / 3), 1 / 3)),
    }
    rows = {}
    for name, (n_cohorts, sampler) in distributions.items():
        counts = np.array([po.explore(simulate_subtype_cohort(sampler, seed)).n_subtypes for seed in range(n_cohorts)])
        rows[name] = {"draws": n_cohorts, "one": np.mean(counts == 1), "two": np.mean(counts == 2)}
    return pd.DataFrame.from_dict(rows, "index")


if __name__ == "__main__":
    with threadpool_limits(1):
        print_tables(
            against_mofa=compare_with_mofa,
            recovery=measure_factor_recovery,
            known_subtypes=compare_with_known_subtypes,
            clouds=count_simulated_subtypes,
        )
