"""Feature pairs across views: false reports, the power for planted pairs, known biology, and the added time."""

import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from common import SURVIVAL_ROLES, measure_processor_seconds, print_tables, read_shared_cohort
from scipy.special import expit, ndtri

import polyomic as po
from polyomic.analysis.integration.gene_names import build_gene_links
from polyomic.analysis.integration.pairs import build_adjustments, build_pair_table, select_leading_markers
from polyomic.analysis.markers.association import compute_association_tests
from polyomic.analysis.markers.prepared_data import prepare_marker_data
from polyomic.analysis.markers.view_tests import build_view_testers
from polyomic.events import StudyMonitor
from polyomic.parallel import WorkerPool
from polyomic.stats.gene_sets import GeneAnnotations
from polyomic.stats.multitest import compute_q_values
from polyomic.study import markers

#: Each two views of a simulation count as a study, which gives 28 studies for the cost of four.
N_VIEWS = 8
N_SIMULATIONS = 4
N_GENES = 300
N_MARKERS = 40
N_PLANTED = 50
NULL_DESIGNS = [
    *("Two classes", "6 against 6", "Five classes and a covariate", "Unequal variances, heavy tails"),
    *("Missing values, absent samples", "Shared dropout", "Mutations", "Replicates of subjects"),
    *("Three visits of 20 subjects", "Number with a U-shaped effect", "Number with a threshold"),
    *("Number with a periodic effect", "Survival, 60% censored"),
]
ANTIBODY_GENES = {"ER-alpha": "ESR1", "HER2": "ERBB2"}


def compute_pairs(views: dict[str, pd.DataFrame], samples: pd.DataFrame, **roles) -> pd.DataFrame:
    """Return the table `feature_pairs`, without the data check and the other tables."""
    cohort = po.Cohort(views, samples, **{"group": "none"} | roles).prepare_for_fit()
    data = prepare_marker_data(cohort, po.Preprocessor())
    testers = build_view_testers(cohort, data, [])
    tests = compute_association_tests(testers, WorkerPool(1, StudyMonitor([])))
    features = {view: tester.normalised_view.features for view, tester in testers.items()}
    links = build_gene_links(features, GeneAnnotations())
    return build_pair_table([testers], build_adjustments(cohort, data, []), select_leading_markers(tests).index, links)


def simulate_null_study(design: str, rng: np.random.Generator) -> tuple[dict[str, pd.DataFrame], pd.DataFrame, dict]:
    """Return views of the same genes that share only the outcome and the covariates, the samples and the roles."""
    n_samples = 12 if design == "6 against 6" else 60 if "visits" in design else 300
    shape = N_VIEWS, n_samples, N_GENES
    noise = rng.standard_normal(shape)
    loadings = rng.choice([-2, 2], (N_VIEWS, 1, N_GENES)) * (np.arange(N_GENES) < N_MARKERS)
    is_case, number = np.arange(n_samples) % 2, rng.standard_normal(n_samples)
    columns, roles, signal = {"y": is_case}, {"outcome": "y"}, is_case
    match design:
        case "Five classes and a covariate":
            classes, is_male = rng.choice(5, n_samples, p=[0.5, 0.2, 0.15, 0.1, 0.05]), rng.integers(2, size=n_samples)
            columns = {"y": np.array(list("ABCDE"))[classes], "sex": np.where(is_male, "male", "female")}
            roles, signal = roles | {"covariates": ["sex"]}, np.array([0, 2, -1, 1, 3])[classes] + 2 * is_male
        case "Unequal variances, heavy tails":
            columns["y"] = signal = (np.arange(n_samples) % 5 == 0).astype(int)
            noise = rng.standard_t(2, shape) * (1 + 4 * signal[:, None])
        case "Number with a U-shaped effect":
            columns["y"], signal = number, (number + 0.5) ** 2
        case "Number with a threshold":
            columns["y"], signal = number, 2 * (number > 0.3)
        case "Number with a periodic effect":
            columns["y"], signal = number, number + np.sin(4 * number)
        case "Survival, 60% censored":
            event_time, censoring_time = np.exp(number), rng.exponential(0.8, n_samples)
            columns = {"time": np.minimum(event_time, censoring_time), "event": (event_time < censoring_time) * 1}
            roles, signal = {"time": "time", "event": "event"}, number
        case "Replicates of subjects" | "Three visits of 20 subjects":
            subjects = np.arange(n_samples) // 3
            signal = subjects % 2 if "Replicates" in design else np.arange(n_samples) % 3 + 0.2 * number
            columns, roles = {"y": signal, "subject": subjects}, roles | {"group": "subject"}
            noise = 0.3 * noise + noise[:, 3 * subjects] + noise[:, 3 * subjects + 1] * signal[:, None]
    values = noise + loadings * signal[:, None]
    match design:
        case "Missing values, absent samples":
            values[rng.random(shape) < expit(-1 - values)] = np.nan
            values[rng.random(shape[:2]) < 0.25] = np.nan
        case "Shared dropout":
            values = np.where(values + rng.normal(0, 0.7, (n_samples, 1)) < 0, 0, np.exp(values + 8))
        case "Mutations":
            values = (0.4 * values + noise > rng.uniform(1.5, 3.5, N_GENES)).astype(float)
    ids, genes = [f"s{index:03d}" for index in range(n_samples)], [f"GENE{index}" for index in range(N_GENES)]
    views = {f"view{index}": pd.DataFrame(view, ids, genes).dropna(how="all") for index, view in enumerate(values)}
    return views, pd.DataFrame(columns, ids), roles


def measure_false_reports(designs: Sequence[str] = NULL_DESIGNS) -> pd.DataFrame:
    rows = {}
    for design in designs:
        counts = []
        for seed in range(N_SIMULATIONS):
            views, samples, roles = simulate_null_study(design, np.random.default_rng(seed))
            # This leaves out the q-values within families and of the marginal tests, which only remove pairs.
            studies = compute_pairs(views, samples, **roles).groupby(["view_a", "view_b"])["p_value"]
            counts += [(len(p_values), compute_q_values(p_values).min() < 0.05) for _, p_values in studies]
        n_tested, fraction = np.mean(counts, axis=0)
        rows[design] = {"Pairs tested": f"{n_tested:,.0f}", "Studies with a pair": f"{fraction:.1%}"}
    return pd.DataFrame(rows).T


def plant_pairs(first: pd.DataFrame, second: pd.DataFrame, strata: pd.Series, correlation: float) -> pd.DataFrame:
    """Return `second` with each column's values rearranged within `strata`, to correlate with that of `first`."""
    rng = np.random.default_rng(0)
    by_stratum = first.groupby(strata)
    scores = ndtri((by_stratum.rank(method="first") - 0.5) / by_stratum.transform("count")).fillna(0)
    scores = correlation * scores + np.sqrt(1 - correlation**2) * rng.standard_normal(scores.shape)
    planted = second.copy()
    for _, rows in second.groupby(strata):
        for gene, values in rows.items():
            values = values.dropna()
            planted.loc[scores.loc[values.index, gene].sort_values().index, gene] = np.sort(values)
    return planted


def measure_planted_pairs() -> pd.DataFrame:
    """Shuffle one real view within the outcome's strata, so that the views share only those, and plant pairs."""
    rows = {}
    for name, other_view, roles in (
        ("cptac_coad", "protein", {"outcome": "label"}),
        ("tcga_brca", "methylation", {"outcome": "label"}),
        ("tcga_brca", "methylation", SURVIVAL_ROLES),
    ):
        cohort = read_shared_cohort(name, **roles)
        first, second = (cohort.frame(view).dropna(how="all") for view in ("mrna", other_view))
        ids, genes = first.index.intersection(second.index), first.columns.intersection(second.columns)
        first, second = first.loc[ids, genes], second.loc[ids, genes]
        samples = pd.DataFrame({name: cohort.get_column(name).set_axis(cohort.sample_ids) for name in roles.values()})
        samples = samples.loc[ids]
        strata = samples[roles.get("outcome", "event")]
        shuffled = second.groupby(strata, group_keys=False).sample(frac=1, random_state=0)
        shuffled = shuffled.set_axis(strata.sort_values(kind="stable").index).loc[ids]
        row = {}
        candidates = genes[(first.count() > 0.8 * len(ids)) & (second.count() > 0.8 * len(ids))]
        planted_genes = candidates.to_series().sample(N_PLANTED, random_state=0).index
        for correlation in (0.6, 0.7):
            planted = shuffled.copy()
            planted[planted_genes] = plant_pairs(first[planted_genes], shuffled[planted_genes], strata, correlation)
            found = compute_pairs({"a": first, "b": planted}, samples, **roles).query("q_value < 0.05")
            is_planted = found["same_gene"] & found["feature_a"].isin(planted_genes)
            # A planted feature also correlates with whatever its partner does, and those pairs are true.
            n_false = (~found["feature_b"].isin(planted_genes)).sum()
            row[f"r = {correlation}"] = f"{is_planted.sum() / N_PLANTED:.0%} ({n_false} false)"
        label = f"{name}, {'classes' if 'outcome' in roles else 'survival'}"
        rows[label] = {"Samples": len(ids)} | row
    return pd.DataFrame(rows).T


def measure_known_biology() -> pd.DataFrame:
    """Compare same-gene pairs with the Spearman correlation of the files' values, after ranking within classes."""
    rows = {}
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "antibodies.csv")
        pd.Series(ANTIBODY_GENES, name="gene").rename_axis("antibody").to_csv(path)
        for name, view, annotations in (("tcga_brca", "rppa", {"rppa": path}), ("cptac_coad", "protein", {})):
            cohort = read_shared_cohort(name, outcome="label")
            views = {key: cohort.frame(key).dropna(how="all") for key in ("mrna", view)}
            labels = pd.Series(cohort.y, cohort.sample_ids, name="label")
            cohort = po.Cohort(views, labels.to_frame(), outcome="label")
            pairs = po.find_markers(cohort, annotations=annotations, jobs=1).tables["feature_pairs"].query("same_gene")
            x, y = (
                views[key][pairs[column]].set_axis(pairs.index, axis=1).groupby(labels).rank(pct=True)
                for key, column in (("mrna", "feature_a"), (view, "feature_b"))
            )
            pairs = pairs.assign(raw=x.corrwith(y), is_significant=pairs["q_value"] < 0.05)
            for label, group in pairs.groupby("feature_a") if annotations else [("all genes", pairs)]:
                rows[f"{name}, {label}"] = {
                    "Pairs": len(group),
                    "Significant": group["is_significant"].sum(),
                    "Of those, positive": (group["is_significant"] & (group["correlation"] > 0)).sum(),
                    "Median correlation": group["correlation"].median(),
                    "From the raw values": group["raw"].median(),
                }
    return pd.DataFrame.from_dict(rows, orient="index")


def measure_added_time() -> pd.DataFrame:
    """Time the default study of `cptac_coad` on one core, and the parts of it that join the views."""
    cohort, integrate_views, seconds = read_shared_cohort("cptac_coad", outcome="label"), markers.integrate_views, {}

    def time_integration(*arguments):
        start = time.process_time()
        tables = integrate_views(*arguments)
        seconds["Tests of pairs and genes"] = time.process_time() - start
        return tables

    start = time.process_time()
    with mock.patch.object(markers, "integrate_views", time_integration):
        result = po.run(cohort, jobs=1)
    run_seconds = time.process_time() - start

    omitted_tables = [(), ("genes", "gene_views"), ("genes", "gene_views", "feature_pairs", "network")]
    variants = [
        replace(result, tables={name: table for name, table in result.tables.items() if name not in names})
        for names in omitted_tables
    ]
    with tempfile.TemporaryDirectory() as directory:
        turns = [
            [
                measure_processor_seconds(partial(variant.save, Path(directory, f"{turn}_{index}")))
                for index, variant in enumerate(variants)
            ]
            for turn in range(3)
        ]
    with_all, without_genes, without_any = np.min(turns, axis=0)
    baseline = run_seconds - seconds["Tests of pairs and genes"] + without_any
    seconds["Files and figures of pairs"] = without_genes - without_any
    seconds["Files and figures of genes"] = with_all - without_genes
    table = pd.Series({"The rest of the study": baseline} | seconds).to_frame("Seconds")
    return table.assign(Fraction=table["Seconds"] / baseline)


if __name__ == "__main__":
    print_tables(
        null=measure_false_reports, planted=measure_planted_pairs, known=measure_known_biology, time=measure_added_time
    )
