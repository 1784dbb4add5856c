"""Cohorts whose views measure the same genes, with planted pairs."""

from functools import cache

import numpy as np
import pandas as pd

import polyomic as po

GENES = [f"{stem}{number}" for stem in ("ABCA", "CDK", "FOXA", "KRT", "SOX", "TP") for number in range(1, 11)]
#: The first genes are markers in every view. The first of those, and the last genes, are correlated between views.
N_MARKERS = 12
PAIRED_GENES = [*GENES[:6], *GENES[-6:]]


def build_cohort(views, sample_columns, **roles):
    """Return the cohort of arrays whose columns are the first `GENES`. The default outcome is the column `y`."""
    samples = pd.DataFrame(sample_columns)
    ids = [f"s{index:04d}" for index in range(len(samples))]
    frames = {name: pd.DataFrame(values, ids, GENES[: values.shape[1]]) for name, values in views.items()}
    defaults = {"group": "none"} | ({} if "time" in roles else {"outcome": "y"})
    return po.Cohort(frames, samples.set_axis(ids), **defaults | roles)


def make_gene_tables(n_samples=150, seed=0):
    """Return the views rna, protein and methylation, and the sample table. Methylation opposes the other two.

    The protein of the last marker changes against its RNA.
    """
    rng = np.random.default_rng(seed)
    ids = [f"s{index:04d}" for index in range(n_samples)]
    is_case = np.arange(n_samples) % 2
    shared = rng.standard_normal((n_samples, len(GENES))) * np.isin(GENES, PAIRED_GENES) * 1.5
    shared[:, :N_MARKERS] += 2.5 * is_case[:, None]
    views = {
        name: pd.DataFrame(sign * shared + rng.standard_normal(shared.shape), ids, GENES)
        for name, sign in (("rna", 1), ("protein", 1), ("methylation", -1))
    }
    views["protein"][GENES[N_MARKERS - 1]] *= -1
    views["protein"] = views["protein"].mask(rng.random(shared.shape) < 0.1)[10:]
    return views, pd.DataFrame({"y": np.where(is_case, "case", "control")}, ids)


@cache
def get_gene_result():
    """Return the markers of `make_gene_tables`, which have every table across views."""
    return po.find_markers(po.Cohort(*make_gene_tables(), outcome="y", group="none"), jobs=1)
