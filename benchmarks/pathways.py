"""Pathway scores on real cohorts: known biology, the cost in accuracy and time, and the rate of false markers."""

import logging
import time
from functools import cache

import numpy as np
import pandas as pd
from common import SHARED, compute_primary_metric, find_view_files, print_tables, read_shared_cohort

import polyomic as po
from polyomic.analysis.markers.prepared_data import prepare_marker_data
from polyomic.analysis.markers.readings import Readings
from polyomic.events import StudyMonitor
from polyomic.io.annotations import read_gene_sets
from polyomic.parallel import WorkerPool
from polyomic.stats.gene_sets import GeneAnnotations
from polyomic.study.config import StudyConfig
from polyomic.study.pathways import search_pathway_markers
from polyomic.study.setup import CheckedStudy, check_study_cohort

HALLMARK = SHARED / "genesets" / "hallmark.v7.0.symbols.gmt"
REACTOME = SHARED / "genesets" / "reactome.2021.symbols.gmt"
#: The cohort, view and Hallmark set, the class that is known to score higher, and the class that it is compared with.
KNOWN_BIOLOGY = [
    ("tcga_brca", "mrna", "ESTROGEN_RESPONSE_EARLY", "LumA", "Basal"),
    ("tcga_brca", "mrna", "E2F_TARGETS", "Basal", "LumA"),
    ("tcga_brca", "mrna", "G2M_CHECKPOINT", "LumB", "LumA"),
    ("cptac_coad", "mrna", "INTERFERON_GAMMA_RESPONSE", "MSI-H", "MSS"),
    ("cptac_coad", "protein", "INTERFERON_GAMMA_RESPONSE", "MSI-H", "MSS"),
    ("cptac_coad", "protein", "ALLOGRAFT_REJECTION", "MSI-H", "MSS"),
]
N_NULL_STUDIES = 50


@cache
def read_raw_view(name, view):
    return pd.read_csv(find_view_files(name)[view], sep="\t", index_col=0).T


@cache
def search_cohort(name):
    files = {view: path for view, path in find_view_files(name).items() if view in ("mrna", "protein")}
    cohort = po.read_cohort(files, SHARED / "cohorts" / name / "samples.csv", outcome="label")
    as_given = po.Preprocessor(normalise=dict.fromkeys(files, False)).fit_transform(cohort)
    result = po.find_markers(cohort, select="pathways", gene_sets=HALLMARK, jobs=1)
    return cohort, result.tables, po.Pathways(HALLMARK).fit_transform(as_given)


def compute_manual_scores(values, genes):
    """Return the standardised mean of the z-scores of `genes`, by pandas alone, and their first principal component."""
    z_scores = values.loc[:, values.columns.isin(genes)].pipe(lambda table: (table - table.mean()) / table.std())
    left, _, right = np.linalg.svd(z_scores.fillna(0), full_matrices=False)
    mean = z_scores.mean(axis=1)
    return (mean - mean.mean()) / mean.std(), pd.Series(left[:, 0] * np.sign(right[0].sum()), values.index)


def tabulate_biology():
    gene_sets = read_gene_sets(HALLMARK)
    rows = {}
    for name, view, short_name, higher, lower in KNOWN_BIOLOGY:
        gene_set = f"HALLMARK_{short_name}"
        cohort, tables, unnormalised = search_cohort(name)
        scores = tables["pathway_scores"].set_index("sample_id")
        manual, _ = compute_manual_scores(read_raw_view(name, view), gene_sets[gene_set])
        means = manual.groupby(cohort.get_column("label")).mean()
        tests = tables["pathway_contrasts"].set_index(["view", "gene_set", "contrast"]).sort_index().loc[view, gene_set]
        sign = 1 if f"{higher} vs {lower}" in tests.index else -1
        test = tests.loc[f"{higher} vs {lower}" if sign > 0 else f"{lower} vs {higher}"]
        rows[f"{name}, {view}, {short_name}, {higher} − {lower}"] = {
            "change": sign * test["change"],
            "by hand": means[higher] - means[lower],
            "q": f"{test['q_value']:.0e}",
            "r, not normalised": unnormalised.frame(view)[gene_set].corr(manual),
            "r, default": scores[f"{view}:{gene_set}"].corr(manual),
        }
    return pd.DataFrame(rows).T


def tabulate_stability():
    """Compare the mean with the first principal component: how well two random halves of a set's genes agree."""
    rng = np.random.default_rng(0)
    rows = {}
    for name, view in (("tcga_brca", "mrna"), ("cptac_coad", "mrna"), ("cptac_coad", "protein")):
        values = read_raw_view(name, view)
        correlations = []
        for genes in read_gene_sets(HALLMARK).values():
            members = rng.permutation(values.columns.intersection(genes))
            if len(members) >= 10:
                first, second = (compute_manual_scores(values, members[start::2]) for start in (0, 1))
                correlations.append([first[index].corr(second[index]) for index in (0, 1)])
        table = pd.DataFrame(correlations, columns=["mean", "component"])
        rows[f"{name}, {view}"] = pd.concat(
            [table.median().add_prefix("median r, "), (table < 0).sum().add_prefix("r < 0, ")]
        )
    return pd.DataFrame(rows).T


def tabulate_accuracy():
    """Return the held-out AUC of fusion in three fresh folds, and the processor seconds of one fit."""
    selectors = {"none": None, "Hallmark": po.Pathways(HALLMARK), "Reactome": po.Pathways(REACTOME)}
    rows = {}
    for name in ("cptac_coad", "tcga_brca", "metabric"):
        cohort = read_shared_cohort(name, outcome="label").prepare_for_fit()
        folds = np.random.default_rng(0).permutation(len(cohort)) % 3
        rows[name] = {}
        for label, selector in selectors.items():
            start = time.process_time()
            models = [po.Fusion(selector=selector).fit(cohort[folds != fold]) for fold in range(3)]
            rows[name][f"seconds, {label}"] = f"{(time.process_time() - start) / 3:.1f}"
            scores = [compute_primary_metric(model, cohort[folds == fold]) for fold, model in enumerate(models)]
            rows[name][f"AUC, {label}"] = np.mean(scores)
    return pd.DataFrame(rows).T.sort_index(axis=1)


def find_pathway_markers(cohort, gene_sets):
    """Return the table `pathway_markers` after the data check, without the tests of single features."""
    check_result = check_study_cohort(cohort, po.Preprocessor())
    annotations = GeneAnnotations(gene_sets)
    study = CheckedStudy(StudyConfig(select=("pathways",)), check_result, annotations, StudyMonitor())
    data = prepare_marker_data(study.cohort, check_result.preprocessor)
    readings = Readings(study.cohort, data, check_result.confounders, check_result.normalisation, WorkerPool(1))
    return search_pathway_markers(study, readings, None, is_confounded=False)["pathway_markers"]


def simulate_null_study(design, values, rng):
    """Return real expression values and a sample table, with an outcome on which no gene depends."""
    values = values.sample(10 if design == "shuffled, 5 against 5" else len(values), random_state=rng)
    is_case = np.arange(len(values)) % 2 == 0
    samples = pd.DataFrame({"label": np.where(is_case, "case", "control")}, values.index)
    if design == "batch, 80% against 20%":
        in_batch = rng.random(len(values)) < np.where(is_case, 0.8, 0.2)
        shifts = values.std().to_numpy() * rng.normal(0.3, 0.5, values.shape[1])
        return (values + np.outer(in_batch, shifts)).clip(lower=0), samples.assign(batch=np.where(in_batch, "A", "B"))
    if design == "counts, cases at a third of the depth":
        depths = np.where(is_case, 1 / 3, 1) * rng.lognormal(0, 0.3, len(values))
        counts = rng.poisson(depths[:, None] * 2**values / 100)
        return pd.DataFrame(counts, values.index, values.columns), samples
    return values, samples


def tabulate_false_markers():
    gene_sets = read_gene_sets(HALLMARK)
    genes = {gene for members in gene_sets.values() for gene in members}
    values = read_raw_view("cptac_coad", "mrna")
    values = values.loc[:, values.columns.isin(genes)].iloc[:, ::2]
    rows = {}
    for design in (
        "shuffled",
        "shuffled, 5 against 5",
        "batch, 80% against 20%",
        "counts, cases at a third of the depth",
    ):
        rng = np.random.default_rng(0)
        studies = (simulate_null_study(design, values, rng) for _ in range(N_NULL_STUDIES))
        cohorts = (po.Cohort({"mrna": view}, samples, outcome="label") for view, samples in studies)
        tables = [find_pathway_markers(cohort, gene_sets) for cohort in cohorts]
        rows[design] = {
            "studies with a marker": f"{sum(table['is_marker'].any() for table in tables)} of {len(tables)}",
            "without adjustment": sum((table["q_unadjusted"] < 0.05).any() for table in tables),
            "sets with p < 0.05": np.mean([(table["p_value"] < 0.05).mean() for table in tables]),
        }
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print_tables(
        biology=tabulate_biology,
        stability=tabulate_stability,
        accuracy=tabulate_accuracy,
        false=tabulate_false_markers,
    )
