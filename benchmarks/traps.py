"""Error rates and power when an artefact is associated with the outcome, and when biology looks like an artefact.

Markers come from `find_markers`, and verdicts from a study without markers. A study's markers are those of
`find_markers`, or none if its verdict is `confounded`.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import format_markdown
from joblib import Parallel, delayed
from trap_biology import BIOLOGY_TRAPS
from trap_studies import N_PLANTED, TRAPS, Simulation

import polyomic as po
from polyomic.stats.multitest import MAX_Q_VALUE

#: In standard deviations of a planted feature.
EFFECT_SIZE = 1.2
N_GENE_SETS = 20
GENE_SET_SIZE = 15
OUTCOME_COLUMNS = {"y", "time", "event"}


def format_correlated_gene_sets(view, rng):
    """Return the text of a GMT file. Each set is a feature and those most correlated with it, like a real pathway."""
    varying = view.loc[:, view.std() > 0]
    z_scores = ((varying - varying.mean()) / varying.std()).fillna(0)
    lines = []
    for feature in rng.choice(z_scores.columns, N_GENE_SETS, replace=False):
        members = (z_scores[feature] @ z_scores).nlargest(GENE_SET_SIZE).index
        lines.append("\t".join([f"near {feature}", "-", *members]) + "\n")
    return "".join(lines)


def simulate_cohort(trap, seed, *, has_trap=True, effect_size=0, rename=False):
    """Return the ground truth and the cohort of one draw. With `rename`, no column's name says what it holds."""
    logging.disable(logging.WARNING)
    simulation = Simulation(np.random.default_rng([seed, [*TRAPS, *BIOLOGY_TRAPS].index(trap)]), has_trap, effect_size)
    views, columns = trap(simulation)
    names = {
        name: f"x{index}" if rename and name not in OUTCOME_COLUMNS else name for index, name in enumerate(columns)
    }
    roles = {"time": "time", "event": "event"} if "time" in columns else {"outcome": "y"}
    covariates = [names["clinic"]] if "clinic" in columns else []
    views = {name: view.rename("S{:03}".format) for name, view in views.items()}
    samples = pd.DataFrame(columns).rename("S{:03}".format).rename(columns=names)
    return simulation, po.Cohort(views, samples, covariates=covariates, **roles)


def compute_verdict(trap, seed, **scenario):
    """Return the verdict on fusion, beyond any covariates."""
    _, cohort = simulate_cohort(trap, seed, **scenario)
    study = po.run(cohort, models=["fusion"], markers=False, seed=seed, jobs=1)
    return study.primary.loc["fusion", "beats_covariates"]


def evaluate_markers(trap, seed, **scenario):
    """Compare one draw's markers and pathways with the ground truth."""
    simulation, cohort = simulate_cohort(trap, seed, **scenario)
    with tempfile.TemporaryDirectory() as directory:
        gene_set_paths = []
        if trap in TRAPS and not simulation.effect_size:
            gene_set_paths.append(Path(directory, "sets.gmt"))
            gene_set_paths[0].write_text(format_correlated_gene_sets(simulation.baseline_view, simulation.rng))
        result = po.find_markers(cohort, gene_sets=gene_set_paths, jobs=1)

    features = result.markers
    is_true = features["feature"].isin(simulation.true_features)
    is_false = features["is_marker"] & ~is_true
    pathways = result.tables.get("enrichment", pd.DataFrame({"q_value": [], "direction": pd.Series(dtype="str")}))
    is_false_pathway = pathways["q_value"] < MAX_Q_VALUE
    if simulation.is_global_decrease:
        is_false &= features["direction"].str.startswith("higher")
        is_false_pathway &= pathways["direction"].str.startswith("higher")
    is_planted = is_true & (features["feature"] != "bloom")
    n_planted = N_PLANTED if trap in TRAPS else len(simulation.true_features)
    return {
        "false_marker": is_false.any(),
        "false_pathway": is_false_pathway.any(),
        "found": (features["is_marker"] & is_planted).sum() / n_planted,
        "found_or_listed": ((features["is_marker"] | features["depends_on"].notna()) & is_planted).sum() / n_planted,
        "false_discovery_proportion": is_false.sum() / max(1, features["is_marker"].sum()),
    }


def run_draws(evaluate, trap, n_draws, **scenario):
    return Parallel(-1)(delayed(evaluate)(trap, seed, **scenario) for seed in range(n_draws))


def average_markers(trap, n_draws, **scenario):
    return pd.DataFrame(run_draws(evaluate_markers, trap, n_draws, **scenario)).astype(float).mean()


def count_verdicts(trap, n_draws, verdict, **scenario):
    """Return the fraction of the draws whose verdict is `verdict`."""
    return pd.Series(run_draws(compute_verdict, trap, n_draws, **scenario), dtype=object).eq(verdict).mean()


def measure_artefact(trap, options, *, rename):
    """Return the error rates of one scenario without a signal, and its power with one."""
    is_biology = simulate_cohort(trap, 0)[0].is_biology
    null = average_markers(trap, options.null, rename=rename)
    rates = {
        "False `yes`": np.nan if is_biology else count_verdicts(trap, options.verdicts, "yes", rename=rename),
        "False marker": null["false_marker"],
        "False pathway": null["false_pathway"],
    }
    if options.planted:
        planted = average_markers(trap, options.planted, effect_size=EFFECT_SIZE, rename=rename)
        without_trap = average_markers(trap, options.planted, effect_size=EFFECT_SIZE, has_trap=False, rename=rename)
        rates |= {
            "Planted: found": planted["found"],
            "Found or listed": planted["found_or_listed"],
            "Found without the trap": without_trap["found"],
        }
    return rates


def measure_biology(trap, options):
    rates = average_markers(trap, options.biology)
    return {
        "Found": rates["found"],
        "Found or listed": rates["found_or_listed"],
        "False among the found": rates["false_discovery_proportion"],
        "`yes`": count_verdicts(trap, min(options.biology, options.verdicts, options.planted), "yes"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="Substrings of the traps' names. Default: all.")
    parser.add_argument("--null", type=int, default=100, help="Draws without a signal, for the markers.")
    parser.add_argument("--verdicts", type=int, default=30, help="Draws without a signal, for the verdict.")
    parser.add_argument("--planted", type=int, default=5, help="Draws with a signal, with the trap and without.")
    parser.add_argument("--biology", type=int, default=30, help="Draws of each scenario that is biology.")
    options = parser.parse_args()
    for traps in (TRAPS, BIOLOGY_TRAPS):
        rows = {}
        for trap in traps:
            has_columns = len(simulate_cohort(trap, 0)[1].list_metadata_columns()) > 0
            for rename in (False, True) if has_columns and trap in TRAPS else (False,):
                name = trap.__name__.removeprefix("simulate_") + (", renamed" if rename else "")
                if options.names and not any(substring in name for substring in options.names):
                    continue
                rates = (
                    measure_artefact(trap, options, rename=rename) if trap in TRAPS else measure_biology(trap, options)
                )
                row = pd.Series(rates).map("{:.0%}".format, na_action="ignore")
                rows[name.replace("_", " ").capitalize()] = row
                print(name, *row, flush=True)
        print(format_markdown(pd.DataFrame(rows).T))


if __name__ == "__main__":
    main()
