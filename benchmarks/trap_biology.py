"""The opposite scenarios of `traps.py`: studies in which real biology looks like a technical artefact.

Each `simulate_*` function takes a `Simulation`, records the features that truly differ, and returns the views and the
columns of the sample table.
"""

import numpy as np
import pandas as pd
from trap_studies import N_FEATURES, N_SAMPLES, make_view


def add_effects(simulation, log_values, y, effects):
    """Return `log_values` plus `effects` times `y`, and record the features whose effect is not 0."""
    simulation.true_features += log_values.columns[effects != 0].tolist()
    return log_values + np.outer(y, effects)


def draw_effects(simulation, n_features, n_changed, low, high):
    """Return positive effects for `n_changed` random features, and 0 for the others."""
    return simulation.rng.permutation(np.arange(n_features) < n_changed) * simulation.rng.uniform(low, high, n_features)


def draw_log_concentrations(simulation, n_features, mean, sd):
    rng = simulation.rng
    return make_view(rng.normal(mean, 2, n_features) + rng.normal(0, sd, (N_SAMPLES, n_features)))


def simulate_stroma_in_real_normalised_mrna(simulation):
    log_values, _ = simulation.sample_real_view("tcga_brca", "mrna")
    y = simulation.draw_labels()
    effects = draw_effects(simulation, N_FEATURES, 0.6 * N_FEATURES, 0.8, 1.4) * log_values.std().to_numpy()
    # A value of 0 stays 0, so a gene that is mostly undetected could not carry its effect.
    effects *= (log_values > 0).mean().to_numpy() > 0.9
    return {"mrna": add_effects(simulation, log_values, y, effects).where(log_values > 0, 0)}, {"y": y}


def simulate_inflammation_in_a_cytokine_panel(simulation):
    y = simulation.draw_labels()
    log_values = draw_log_concentrations(simulation, 92, 6, 0.6)
    return {"cytokines": 2 ** add_effects(simulation, log_values, y, draw_effects(simulation, 92, 69, 0.5, 1.5))}, {
        "y": y
    }


def simulate_inflammation_in_real_logged_proteins(simulation):
    log_values, samples = simulation.sample_real_view("labor", "protein", 150)
    log_values = log_values[~samples["subject"].duplicated()].reset_index(drop=True)
    y = simulation.draw_labels(len(log_values))
    effects = draw_effects(simulation, N_FEATURES, 0.7 * N_FEATURES, 1.2, 2) * log_values.std().to_numpy()
    return {"protein": add_effects(simulation, log_values, y, effects)}, {"y": y}


def simulate_small_panel_in_millimolar(simulation):
    y = simulation.draw_labels()
    log_values = draw_log_concentrations(simulation, 20, 3.5, 0.4)
    return {"panel": 2 ** add_effects(simulation, log_values, y, draw_effects(simulation, 20, 14, 0.4, 0.6)) / 1000}, {
        "y": y
    }


def simulate_lipids_with_concentrations_near_one(simulation):
    y = simulation.draw_labels()
    log_values = draw_log_concentrations(simulation, N_FEATURES, 0, 0.7)
    effects = draw_effects(simulation, N_FEATURES, N_FEATURES // 2, 0.6, 3)
    return {"lipids": (2 ** add_effects(simulation, log_values, y, effects)).round(3)}, {"y": y}


def simulate_diagnosis_named_like_a_study(simulation):
    y = simulation.draw_labels()
    diagnosis = y * simulation.rng.integers(1, 3, N_SAMPLES)
    log_values = draw_log_concentrations(simulation, N_FEATURES, 0, 1)
    effects = draw_effects(simulation, N_FEATURES, 40, 1, 1.5)
    values = add_effects(simulation, log_values, np.array([0, 0.7, 1.3])[diagnosis], effects)
    return {"metabolites": values}, {"y": y, "study_group": np.array(["control", "CD", "UC"])[diagnosis]}


def simulate_subtype_under_any_name(simulation):
    subtype = simulation.draw_labels()
    y = (simulation.rng.random(N_SAMPLES) < np.where(subtype, 0.8, 0.2)).astype(int)
    log_values = draw_log_concentrations(simulation, N_FEATURES, 0, 1)
    effects = draw_effects(simulation, N_FEATURES, 60, 2, 3) * simulation.rng.choice([-1, 1], N_FEATURES)
    return {"rna": add_effects(simulation, log_values, subtype, effects)}, {"y": y, "cluster": subtype}


def simulate_lineages_of_cell_lines(simulation):
    rng = simulation.rng
    lineage = np.arange(200) % 10
    y = rng.normal(size=200)
    log_values = make_view(0.6 * rng.normal(size=(10, N_FEATURES))[lineage] + rng.normal(size=(200, N_FEATURES)))
    values = add_effects(simulation, log_values, y, draw_effects(simulation, N_FEATURES, 20, 0.4, 0.6))
    return {"rna": values}, {"y": y, "lineage": [f"L{code}" for code in lineage]}


def simulate_tissues_as_classes(simulation):
    rng = simulation.rng
    tissue = np.arange(96) % 12
    is_specific = np.arange(N_FEATURES) < N_FEATURES // 2
    values = make_view(
        1.5 * is_specific * rng.normal(size=(12, N_FEATURES))[tissue] + rng.normal(size=(96, N_FEATURES))
    )
    simulation.true_features += values.columns[is_specific].tolist()
    return {"rna": values}, {"y": [f"tissue {code}" for code in tissue]}


def simulate_shared_copy_number_lesions(simulation):
    rng = simulation.rng
    y = simulation.draw_labels(180)
    is_driver = np.arange(30) < 3
    has_lesion = rng.random((180, 30)) < 0.02 + 0.4 * np.outer(y, is_driver)
    values = make_view(0.8 * has_lesion + rng.normal(0, 0.015, has_lesion.shape))
    simulation.true_features += values.columns[is_driver].tolist()
    return {"cnv": values}, {"y": y}


def simulate_proteins_detected_in_cases_only(simulation):
    y = simulation.draw_labels()
    values = simulation.draw_intensities(np.zeros(N_SAMPLES))
    induced = values.columns[(values > 0).all()][:20]
    values.loc[y == 0, induced] = 0
    simulation.true_features = induced.tolist()
    return {"protein": pd.DataFrame(values)}, {"y": y}


def simulate_inflammation_near_the_detection_limit(simulation):
    y = simulation.draw_labels()
    log_values = draw_log_concentrations(simulation, 92, 6, 0.8)
    limits = log_values.mean() - simulation.rng.uniform(0, 2, 92)
    log_values = add_effects(simulation, log_values, y, draw_effects(simulation, 92, 69, 0.7, 1.5))
    return {"cytokines": (2**log_values).where(log_values > limits, 0)}, {"y": y}


#: A scenario's index is part of its random seed, so add new ones at the end.
BIOLOGY_TRAPS = [
    simulate_stroma_in_real_normalised_mrna,
    simulate_inflammation_in_a_cytokine_panel,
    simulate_inflammation_in_real_logged_proteins,
    simulate_small_panel_in_millimolar,
    simulate_lipids_with_concentrations_near_one,
    simulate_diagnosis_named_like_a_study,
    simulate_subtype_under_any_name,
    simulate_lineages_of_cell_lines,
    simulate_tissues_as_classes,
    simulate_shared_copy_number_lesions,
    simulate_proteins_detected_in_cases_only,
    simulate_inflammation_near_the_detection_limit,
]
