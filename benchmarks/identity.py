"""The identity check's power for swaps and shifts, its false flags, and its cost."""

import time
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
from common import SHARED, find_view_files, measure_processor_seconds, print_tables, read_shared_cohort
from threadpoolctl import threadpool_limits

import polyomic as po
from polyomic.analysis.qc import check as data_check
from polyomic.analysis.qc.identity.view_pca import ViewPCA


def get_view_frames(cohort, names=None):
    """Return each view as a table of only the samples that have it."""
    return {name: cohort.frame(name)[cohort.views[name].present_mask] for name in names or cohort.views}


def get_reported_matches(identity, view):
    """Return the (sample ID, best match) pairs of `view` in the table `identity`."""
    rows = identity[identity["view"] == view]
    return set(zip(rows["sample_id"], rows["best_match"], strict=True))


def measure_swap_power():
    """Plant ten swaps (three in the small cohort) ten times. A sample counts if its true partner is reported."""
    cases = [("tcga_brca", "mrna", other_view) for other_view in ("methylation", "mirna", "rppa")]
    rows = {}
    for name, view, other_view in [*cases, ("cptac_coad", "mrna", "protein")]:
        views = get_view_frames(read_shared_cohort(name), [view, other_view])
        shared_ids = views[view].index.intersection(views[other_view].index)
        already_flagged = set(po.check(po.Cohort(views)).identity["sample_id"])
        n_swaps = 10 if len(shared_ids) > 200 else 3
        n_planted = n_detected = n_false = 0
        for seed in range(100, 110):
            pairs = np.random.default_rng(seed).choice(shared_ids, (n_swaps, 2), replace=False)
            partners = dict(pairs) | dict(pairs[:, ::-1])
            identity = po.check(po.Cohort(views | {view: views[view].rename(index=partners)})).identity
            n_planted += len(partners)
            n_detected += len(get_reported_matches(identity, view) & partners.items())
            n_false += len(set(identity["sample_id"]) - partners.keys() - already_flagged)
        rows[f"{name}: {view}, {other_view}"] = {"planted": n_planted, "named": n_detected, "others flagged": n_false}
    return pd.DataFrame(rows).T


def measure_shift_power():
    """Shuffle the rows of each view of each cohort, and shift by one either all its IDs or the second half."""
    rows = {}
    for cohort_name in sorted(path.name for path in (SHARED / "cohorts").iterdir()):
        if len(find_view_files(cohort_name)) < 2:
            continue
        cohort = read_shared_cohort(cohort_name)
        views = {name: view.iloc[:, :: view.shape[1] // 5000 + 1] for name, view in get_view_frames(cohort).items()}
        missed_views = {"whole": [], "half": []}
        for name, view in views.items():
            shuffled = view.sample(frac=1, random_state=1)
            for extent, start in (("whole", 0), ("half", len(shuffled) // 2)):
                shifted = shuffled.set_axis([*shuffled.index[:start], *np.roll(shuffled.index[start:], 1)])
                identity = po.check(po.Cohort(views | {name: shifted}, cohort.samples)).identity
                if not get_reported_matches(identity.query("reason == 'shift'"), name):
                    missed_views[extent].append(name)
        n_already_flagged = po.check(cohort).identity["sample_id"].nunique()
        rows[cohort_name] = {"samples": len(cohort), "flagged as given": n_already_flagged, "views": len(views)}
        rows[cohort_name] |= {f"{extent} missed": ", ".join(names) for extent, names in missed_views.items()}
    return pd.DataFrame(rows).T


def simulate_sound_cohort(seed):
    """Return correctly labelled samples with subtypes, ordered batches, repeats, library sizes, zeros and noise."""
    rng = np.random.default_rng(seed)
    n_samples = rng.choice([40, 100, 300, 800])
    subject = np.arange(n_samples) // rng.choice([1, 1, 3])
    batch = np.sort(rng.integers(5, size=n_samples))
    is_male = (rng.random(n_samples) < 0.5)[subject]
    n_factors = rng.choice([3, 10, 30])
    factors = rng.standard_t(5, (n_samples, n_factors))[subject] + 0.5 * rng.standard_normal((n_samples, n_factors))
    factors[:, 0] += 4 * (rng.random(n_samples) < 0.3)[subject]
    strength = rng.choice([0.1, 0.3, 0.6])

    def simulate_values(n_features):
        noise = rng.standard_normal((n_samples, n_features)) * rng.lognormal(0, 0.3, (n_samples, 1))
        signal = strength * factors @ rng.standard_normal((n_factors, n_features)) * (10 / n_factors) ** 0.5
        return signal + 0.5 * rng.standard_normal((5, n_features))[batch] + noise

    log_means = 2 + rng.normal(0, 2, 500) + 0.4 * simulate_values(500) + rng.normal(0, 0.5, (n_samples, 1))
    log_means[:, :4] = np.where(is_male, 5, -1)[:, None] + rng.normal(0, 0.7, (n_samples, 4))
    protein = np.exp(10 + 0.4 * simulate_values(120))
    arrays = {"rna": rng.poisson(np.exp(log_means)), "protein": protein * (protein > 1e4), "other": simulate_values(60)}
    sample_ids = [f"s{index:04d}" for index in range(n_samples)]
    views = {
        name: pd.DataFrame(values, sample_ids).add_prefix(name)[rng.random(n_samples) < 0.9]
        for name, values in arrays.items()
    }
    samples = pd.DataFrame({"subject": subject, "sex": np.where(is_male, "male", "female")}, sample_ids)
    return po.Cohort(views, samples)


def count_false_flags():
    cohorts = [simulate_sound_cohort(seed) for seed in range(200)]
    results = [po.check(cohort) for cohort in cohorts]
    flagged_counts = pd.Series([result.identity["sample_id"].nunique() for result in results])
    sizes = pd.Series(map(len, cohorts))
    row = {
        "samples": f"{sizes.sum():,}",
        "flagged": flagged_counts.sum(),
        "worst cohort's share": (flagged_counts / sizes).max(),
        "cohorts warned": sum(any(flag.topic == "identity" for flag in result.flags) for result in results),
    }
    return pd.DataFrame([row], ["200 cohorts"])


def record_durations(function, durations):
    """Return a wrapper of `function` that appends the processor seconds of each call to `durations`."""

    def wrapper(*args, **kwargs):
        start = time.process_time()
        result = function(*args, **kwargs)
        durations.append(time.process_time() - start)
        return result

    return wrapper


def measure_cost():
    """Give the processor seconds of the default study on one core, and of its identity check including the PCA."""
    rows = {}
    for name in ("ibd_prism", "cptac_coad", "tcga_kirc"):
        cohort = read_shared_cohort(name, outcome="label")
        durations = []
        with (
            patch.object(data_check, "check_identity", record_durations(data_check.check_identity, durations)),
            patch.object(ViewPCA, "fit", record_durations(ViewPCA.fit, durations)),
        ):
            study_seconds = measure_processor_seconds(partial(po.run, cohort, jobs=1))
        rows[name] = {"study": study_seconds, "identity": sum(durations), "share": sum(durations) / study_seconds}
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    with threadpool_limits(1):
        print_tables(
            swaps=measure_swap_power, shifts=measure_shift_power, false_flags=count_false_flags, cost=measure_cost
        )
