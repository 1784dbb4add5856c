"""A view of noisy log intensities, whose least variable features are markers."""

import numpy as np
import pandas as pd

FEATURES = [f"P{number:03d}" for number in range(300)]
#: They vary least of all features, and are higher in the cases.
QUIET_MARKERS = FEATURES[:3]
#: They are higher in the cases.
SIGNAL_FEATURES = FEATURES[10:80]


def make_noisy_tables(n_samples=120, seed=0):
    """Return the views and the sample table, with the column `label`. Each sample has its own size factor."""
    rng = np.random.default_rng(seed)
    sample_ids = pd.Index([f"s{index:03d}" for index in range(n_samples)])
    is_case = np.arange(n_samples) % 2
    noise = pd.DataFrame(rng.normal(size=(n_samples, len(FEATURES))), sample_ids, FEATURES)
    noise[QUIET_MARKERS] = 0.2 * noise[QUIET_MARKERS] + 0.5 * is_case[:, None]
    noise[SIGNAL_FEATURES] += 1.2 * is_case[:, None]
    levels = np.linspace(26, 16, len(FEATURES))
    samples = pd.DataFrame({"label": np.where(is_case, "case", "control")}, sample_ids)
    return {"protein": noise + levels + rng.normal(0, 0.5, (n_samples, 1))}, samples
