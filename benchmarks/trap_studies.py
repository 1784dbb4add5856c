"""The scenarios of `traps.py`: studies in which a technical artefact, the trap, is associated with the outcome.

Each `simulate_*` function takes a `Simulation`, and returns the views and the columns of the sample table.
"""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd
from common import read_shared_cohort

N_SAMPLES = 120
N_FEATURES = 400
N_PLANTED = 10


@dataclass
class Simulation:
    """The settings of one simulated study. The scenario records its ground truth in the fields that have defaults."""

    rng: np.random.Generator
    #: Whether the artefact is associated with the outcome.
    has_trap: bool
    #: The effect size of the planted features, in standard deviations.
    effect_size: float
    #: The features that truly differ.
    true_features: list = field(default_factory=list)
    #: Whether the trap is itself a biological effect, so that predicting the outcome is not an error.
    is_biology: bool = False
    #: Whether all features truly fall in cases, so that only a marker that is higher in cases is false.
    is_global_decrease: bool = False
    #: The first view before any trap or signal, from which gene sets are made.
    baseline_view: pd.DataFrame | None = None

    def draw_labels(self, n_samples=N_SAMPLES):
        """Return balanced labels, 0 and 1, in random order."""
        return self.rng.permutation(np.arange(n_samples) % 2)

    def apply_trap(self, y, case_value, control_value):
        """Return `case_value` for the cases if the trap is set, and `control_value` for all other samples."""
        return np.where(y * self.has_trap, case_value, control_value)

    def draw_confounded_labels(self, levels):
        """Return labels whose prevalence is 0.25 or 0.75 by level if the trap is set, and otherwise 0.5."""
        codes = pd.factorize(levels)[0]
        rates = self.rng.permutation(np.resize([0.25, 0.75], codes.max() + 1))[codes]
        return (self.rng.random(len(codes)) < (rates if self.has_trap else 0.5)).astype(int)

    def plant_signal(self, log_values, y, floor=-np.inf):
        """Return a copy of `log_values` in which ten well-detected features vary with `y`, half up and half down."""
        self.baseline_view = log_values
        log_values = log_values.copy()
        is_detected = log_values > floor
        detection_rates = is_detected.mean() + 1e-6 * log_values.mean().rank(pct=True)  # abundance breaks ties
        candidates = detection_rates.nlargest(max(3 * N_PLANTED, log_values.shape[1] // 10))
        planted = self.rng.choice(candidates.index, N_PLANTED, replace=False)
        shifts = self.effect_size * log_values[planted].std() * np.resize([1, -1], N_PLANTED)
        log_values[planted] += np.outer(y - np.mean(y), shifts) * is_detected[planted]
        if self.effect_size:
            self.true_features += list(planted)
        return log_values.clip(lower=floor)

    def draw_log_abundances(self, y, mean, between_feature_sd, within_feature_sd):
        """Return natural-log abundances, in modules of 20 correlated features."""
        modules = np.repeat(self.rng.normal(size=(len(y), N_FEATURES // 20)), 20, axis=1)
        noise = 0.5 * modules + 0.87 * self.rng.normal(size=modules.shape)
        return self.plant_signal(
            make_view(self.rng.normal(mean, between_feature_sd, N_FEATURES) + within_feature_sd * noise), y
        )

    def draw_counts(self, y, case_depth_ratio):
        depth = np.exp(self.rng.normal(0, 0.25, len(y))) * self.apply_trap(y, case_depth_ratio, 1)
        return make_view(self.rng.poisson(depth[:, None] * np.exp(self.draw_log_abundances(y, 3, 2.2, 0.35))))

    def draw_intensities(self, y, log_total=0.0):
        """Return intensities, with 0 below the detection limit."""
        log_values = self.draw_log_abundances(y, 16, 1.3, 0.5) + (log_total + self.rng.normal(0, 0.2, len(y)))[:, None]
        return np.exp(log_values).where(log_values > 14.5, 0)

    def sample_real_view(self, name, view, n_samples=N_SAMPLES, sample_filter=None):
        """Return random samples and features of a real view, renumbered, and their rows of the sample table."""
        values, samples = read_real_view(name, view)
        eligible_ids = values.index if sample_filter is None else samples.query(sample_filter).index
        rows = self.rng.permutation(eligible_ids)[:n_samples]
        columns = self.rng.permutation(values.columns)[: None if "species" in view else N_FEATURES]
        return values.loc[rows, columns].reset_index(drop=True), samples.loc[rows].reset_index(drop=True)


@cache
def read_real_view(name, view):
    cohort = read_shared_cohort(name)
    values = cohort.frame(view).dropna(how="all").astype(float)
    return values, cohort.samples.loc[values.index].apply(_parse_if_numeric)


def _parse_if_numeric(column):
    numbers = pd.to_numeric(column, errors="coerce")
    return numbers if numbers.notna().mean() > 0.5 else column


def make_view(values):
    return pd.DataFrame(values).add_prefix("f")


def to_percentages(abundances):
    return 100 * abundances.div(abundances.sum(axis=1), axis=0)


def simulate_depth_in_counts(simulation):
    y = simulation.draw_labels()
    return {"rna": simulation.draw_counts(y, 2)}, {"y": y}


def simulate_depth_in_estimated_counts(simulation):
    y = simulation.draw_labels()
    return {"rna": simulation.draw_counts(y, 1.5) * simulation.rng.uniform(0.97, 1, (N_SAMPLES, N_FEATURES))}, {"y": y}


def simulate_depth_in_logged_counts(simulation):
    y = simulation.draw_labels()
    return {"rna": np.log2(simulation.draw_counts(y, 1.5) + 1)}, {"y": y}


def simulate_depth_in_counts_per_million(simulation):
    y = simulation.draw_labels()
    return {"rna": 1e4 * to_percentages(simulation.draw_counts(y, 2))}, {"y": y}


def simulate_loading_in_spectra(simulation):
    y = simulation.draw_labels()
    return {"protein": simulation.draw_intensities(y, simulation.apply_trap(y, 0.3, 0))}, {"y": y}


def simulate_loading_in_real_logged_proteins(simulation):
    y = simulation.draw_labels(53)
    log_values, samples = simulation.sample_real_view("labor", "protein", 150)
    log_values = simulation.plant_signal(log_values[~samples["subject"].duplicated()].reset_index(drop=True), y)
    return {
        "protein": log_values.add(simulation.apply_trap(y, 0.4, 0) + simulation.rng.normal(0, 0.3, len(y)), axis=0)
    }, {"y": y}


def simulate_dropout_in_spectra(simulation):
    y = simulation.draw_labels()
    rates = simulation.rng.normal(simulation.apply_trap(y, 0.22, 0.12), 0.06)
    return {
        "protein": simulation.draw_intensities(y).mask(
            simulation.rng.random((N_SAMPLES, N_FEATURES)) < rates[:, None], 0
        )
    }, {"y": y}


def simulate_drift_with_run_order(simulation):
    order = simulation.rng.permutation(N_SAMPLES)
    y = simulation.rng.normal(size=N_SAMPLES) + simulation.has_trap * 3 * order / N_SAMPLES
    drift = np.outer(np.sin(3 * order / N_SAMPLES - 1.5), simulation.rng.normal(0, 0.5, N_FEATURES))
    return {"protein": simulation.draw_intensities(y / 2 / y.std()) * np.exp(drift)}, {"y": y, "run_order": order}


def simulate_low_diversity_in_real_species(simulation):
    proportions, _ = simulation.sample_real_view("ibd_prism", "species")
    y = simulation.draw_labels()
    simulation.is_biology = simulation.is_global_decrease = simulation.has_trap
    abundances = 10 ** simulation.plant_signal(np.log10(proportions + 1e-5), y, -5) * (proportions > 0)
    is_lost = simulation.rng.random(proportions.shape) < simulation.apply_trap(y, 0.5, 0)[:, None]
    is_lost &= abundances.lt(abundances.max(axis=1), axis=0) & ~proportions.columns.isin(simulation.true_features)
    return {"species": to_percentages(abundances.mask(is_lost, 0))}, {"y": y}


def simulate_bloom_in_real_species(simulation):
    proportions, _ = simulation.sample_real_view("ibd_prism", "species")
    y = simulation.draw_labels()
    simulation.is_biology = simulation.has_trap
    abundances = to_percentages(10 ** simulation.plant_signal(np.log10(proportions + 1e-5), y, -5) * (proportions > 0))
    abundances["bloom"] = simulation.apply_trap(y, 200, 1) * np.exp(simulation.rng.normal(0, 0.7, N_SAMPLES))
    if simulation.has_trap:
        simulation.true_features.append("bloom")
    return {"species": to_percentages(abundances).mask(lambda proportions: proportions < 0.001, 0)}, {"y": y}


def simulate_bloom_in_read_counts(simulation):
    y = simulation.draw_labels()
    simulation.is_biology = simulation.has_trap
    abundances = to_percentages(np.exp(simulation.draw_log_abundances(y, 0, 2.5, 1.2)))
    abundances["bloom"] = simulation.apply_trap(y, 200, 1) * np.exp(simulation.rng.normal(0, 0.7, N_SAMPLES))
    if simulation.has_trap:
        simulation.true_features.append("bloom")
    reads = simulation.rng.multinomial(simulation.rng.integers(3000, 6000, N_SAMPLES), to_percentages(abundances) / 100)
    return {"taxa": pd.DataFrame(reads, columns=abundances.columns)}, {"y": y}


def simulate_real_studies(simulation):
    log_values, samples = simulation.sample_real_view("crc_studies", "species", 300, "label == 'control'")
    y = simulation.draw_confounded_labels(samples["study"])
    return {"species": simulation.plant_signal(log_values, y, -6)}, {"y": y, "study": samples["study"]}


def simulate_real_batches(simulation):
    log_values, samples = simulation.sample_real_view("tcga_kirc", "rppa", 200)
    y = simulation.draw_confounded_labels(samples["batch"])
    return {"rppa": simulation.plant_signal(log_values, y)}, {"y": y, "batch": samples["batch"]}


def simulate_real_sites_and_survival(simulation):
    log_values, samples = simulation.sample_real_view("metabric", "mrna", 200)
    biological_risk = simulation.rng.normal(size=200)
    risk = (
        biological_risk
        + simulation.has_trap * simulation.rng.permutation(np.linspace(-1.2, 1.2, 5))[pd.factorize(samples["site"])[0]]
    )
    event_time, censoring_time = simulation.rng.exponential(np.exp(-risk)), simulation.rng.exponential(1.5, 200)
    follow_up = {"time": np.minimum(event_time, censoring_time), "event": (event_time < censoring_time).astype(int)}
    return {"mrna": simulation.plant_signal(log_values, biological_risk / 2)}, follow_up | {"site": samples["site"]}


def simulate_two_sites_split_67_to_33(simulation):
    y = simulation.draw_labels()
    site = (simulation.rng.random(N_SAMPLES) < simulation.apply_trap(y, 2 / 3, 1 / 3)).astype(int)
    return {
        "rna": simulation.draw_log_abundances(y, 0, 0, 1) + np.outer(site, simulation.rng.normal(0, 2, N_FEATURES))
    }, {"y": y, "site": site}


def simulate_site_codes_as_a_covariate(simulation):
    clinic = np.arange(N_SAMPLES) % 4
    y = simulation.draw_confounded_labels(clinic)
    values = simulation.draw_log_abundances(y, 0, 0, 1) + simulation.rng.normal(size=(4, N_FEATURES))[clinic]
    return {"rna": values}, {"y": y, "clinic": clinic + 1}


def simulate_batch_under_any_name(simulation):
    origin = np.arange(N_SAMPLES) % 4
    y = simulation.draw_confounded_labels(origin)
    values = simulation.draw_log_abundances(y, 0, 0, 1) + simulation.rng.normal(size=(4, N_FEATURES))[origin]
    return {"rna": values}, {"y": y, "origin": np.array(list("ABCD"))[origin]}


def simulate_real_subjects_under_any_name(simulation):
    log_values, samples = simulation.sample_real_view("ibs_mars", "genera", 444)
    rows = samples.groupby("subject").head(3 if simulation.has_trap else 1).index
    animal = pd.factorize(samples["subject"][rows])[0]
    y = simulation.draw_labels(animal.max() + 1)[animal]
    return {"genera": simulation.plant_signal(log_values.loc[rows].reset_index(drop=True), y, -6)}, {
        "y": y,
        "animal": animal,
    }


def simulate_subjects_without_a_column(simulation):
    subject = simulation.rng.permutation(np.repeat(np.arange(60), 3 if simulation.has_trap else 1))
    y = simulation.draw_labels(60)
    values = simulation.draw_log_abundances(y, 0, 0, 1).iloc[subject].reset_index(drop=True)
    return {"rna": values + simulation.rng.normal(0, 0.7, values.shape)}, {"y": y[subject]}


def simulate_real_subjects_before_and_after(simulation):
    log_values, samples = simulation.sample_real_view("labor", "protein", 150)
    rows = samples.groupby("subject").head(2).index
    y = samples.loc[rows].groupby("subject").cumcount().to_numpy()
    columns = {"y": y, "subject": samples["subject"][rows].to_numpy()}
    return {"protein": simulation.plant_signal(log_values.loc[rows].reset_index(drop=True), y)}, columns


def simulate_absent_real_view(simulation):
    y = simulation.draw_labels()
    mrna, rppa = (
        simulation.sample_real_view("tcga_brca", "mrna")[0],
        simulation.sample_real_view("tcga_brca", "rppa")[0],
    )
    return {
        "mrna": simulation.plant_signal(mrna, y),
        "rppa": rppa[simulation.rng.random(N_SAMPLES) > simulation.apply_trap(y, 0.7, 0.1)],
    }, {"y": y}


def simulate_unmeasured_real_mutations(simulation):
    mutations, _ = simulation.sample_real_view("metabric", "mutation", 200)
    y = simulation.draw_labels(200)
    simulation.baseline_view = mutations.copy()
    commonest = mutations.mean().nlargest(30).index
    if simulation.effect_size:
        planted = simulation.rng.choice(commonest, N_PLANTED, replace=False)
        simulation.true_features += list(planted)
        mutations[planted] = mutations[planted].mask(simulation.rng.random((200, N_PLANTED)) < 0.3 * y[:, None], 1)
    mutations.loc[simulation.rng.random(200) < simulation.apply_trap(1 - y, 0.7, 0.1), commonest[::2]] = np.nan
    return {"mutation": mutations}, {"y": y}


def simulate_correlated_real_genes(simulation):
    y = simulation.draw_labels()
    return {"mrna": simulation.plant_signal(simulation.sample_real_view("tcga_brca", "mrna")[0], y)}, {"y": y}


#: A scenario's index is part of its random seed, so add new ones at the end.
TRAPS = [
    simulate_depth_in_counts,
    simulate_depth_in_estimated_counts,
    simulate_depth_in_logged_counts,
    simulate_depth_in_counts_per_million,
    simulate_loading_in_spectra,
    simulate_loading_in_real_logged_proteins,
    simulate_dropout_in_spectra,
    simulate_drift_with_run_order,
    simulate_low_diversity_in_real_species,
    simulate_bloom_in_real_species,
    simulate_bloom_in_read_counts,
    simulate_real_studies,
    simulate_real_batches,
    simulate_real_sites_and_survival,
    simulate_two_sites_split_67_to_33,
    simulate_site_codes_as_a_covariate,
    simulate_batch_under_any_name,
    simulate_real_subjects_under_any_name,
    simulate_subjects_without_a_column,
    simulate_real_subjects_before_and_after,
    simulate_absent_real_view,
    simulate_unmeasured_real_mutations,
    simulate_correlated_real_genes,
]
