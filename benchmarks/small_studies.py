"""Markers of small studies beside limma and edgeR, which need R. PyDESeq2 is timed if it is installed."""

import subprocess
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from common import SHARED, find_view_files, measure_processor_seconds, print_tables
from scipy import stats
from trap_studies import TRAPS, Simulation

import polyomic as po
from polyomic.analysis.markers.association import compute_association_tests, compute_contrast_tests
from polyomic.analysis.markers.contrasts import build_contrast_table
from polyomic.analysis.markers.effect_sizes import estimate_contrast_changes
from polyomic.analysis.markers.prepared_data import prepare_marker_data
from polyomic.analysis.markers.view_tests import build_view_testers
from polyomic.analysis.normalisation_choice import NormalisationChoice
from polyomic.analysis.qc.confounders import collect_confounders
from polyomic.parallel import WorkerPool
from polyomic.stats.design import Design
from polyomic.stats.multitest import MAX_Q_VALUE, SIGNIFICANCE_LEVEL

#: The views that studies are drawn from, each with its control class and its case class.
DRAWN_VIEWS = {
    ("tcga_brca", "mrna"): ("LumA", "LumB"),
    ("tcga_brca", "methylation"): ("LumA", "Basal"),
    ("tcga_brca", "rppa"): ("LumA", "Basal"),
    ("tcga_kipan", "mirna"): ("KIRC", "KIRP"),
    ("metabric", "mrna"): None,
    ("cptac_coad", "protein"): ("MSS", "MSI-H"),
    ("ibd_prism", "metabolites"): ("control", "IBD"),
}
CLASS_SIZES = (3, 5, 10, 20, 40)
#: The test changes between these.
BOUNDARY_SIZES = (24, 25)
DRAW_COUNT = 6
#: Of each class, to judge replication in.
MIN_REMAINING_SAMPLES = 10
AIRWAY_GENES = ["ENSG00000103196", "ENSG00000120129", "ENSG00000163884", "ENSG00000179094", "ENSG00000157514"]
#: Substrings of the names of the traps that lie in a view and not in the sample table.
VIEW_TRAPS = ("depth_in", "loading_in_spectra", "dropout_in", "low_diversity", "bloom_in")
TRAP_STUDY_COUNT = 30
#: The classes to compare, by cohort and class size.
#: The mean count from which a gene is well expressed.
WELL_EXPRESSED_COUNT = 100


@cache
def read_view(cohort_name, view):
    """Return the file's values as samples × features, and their rows of the sample table."""
    values = pd.read_csv(find_view_files(cohort_name)[view], sep="\t", index_col=0).T.rename(columns=str)
    samples = pd.read_csv(SHARED / "cohorts" / cohort_name / "samples.csv", index_col=0).dropna(subset="label")
    sample_ids = values.index.intersection(samples.index)
    return values.loc[sample_ids], samples.loc[sample_ids]


def run_r_tests(method, values, designs):
    """Test each of `designs`, a table of `label` and optionally `block` that is indexed by its samples.

    Return the q-values and the log fold changes, both studies × features, and each study's seconds.
    """
    with tempfile.TemporaryDirectory() as directory:
        values.to_numpy(float).tofile(Path(directory, "values.bin"))
        rows = [
            design.assign(study=index, column=values.index.get_indexer(design.index))
            for index, design in enumerate(designs)
        ]
        pd.concat(rows).to_csv(Path(directory, "designs.csv"), index=False)
        subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), method, directory, str(len(values))], check=True)
        results = np.fromfile(Path(directory, "results.bin")).reshape(len(designs), -1)
    return *np.hsplit(results[:, :-1], 2), results[:, -1]


def build_testers(values, design, preprocessor=None, **roles):
    """Return the testers of the samples of `design`, without the data check."""
    cohort = po.Cohort({"view": values.loc[design.index]}, design, outcome="label", **roles).prepare_for_fit()
    return build_view_testers(cohort, prepare_marker_data(cohort, preprocessor or po.Preprocessor(), cohort.views), [])


def find_marker_signs(values, design, preprocessor=None, **roles):
    """Return each feature's direction if it is a marker, and else 0."""
    tests = compute_association_tests(build_testers(values, design, preprocessor, **roles), WorkerPool(1)).loc["view"]
    return (np.sign(tests["effect"]) * tests["is_marker"]).reindex(values.columns).to_numpy()


def compare_count_study(values, design, **roles):
    """Return one row of `compare_count_studies`."""
    (voom_q,), (voom_changes,), _ = run_r_tests("voom", values, [design])
    (edger_q,), _, _ = run_r_tests("edger", values, [design])
    is_marker = find_marker_signs(values, design, **roles) != 0
    is_voom_gene, is_edger_gene = voom_q < MAX_Q_VALUE, edger_q < MAX_Q_VALUE
    row = {"Markers": is_marker.sum(), "limma-voom": is_voom_gene.sum(), "edgeR": is_edger_gene.sum()}
    if is_voom_gene.any():
        row["Of limma's"] = f"{is_marker[is_voom_gene].mean():.1%}"
        row["Of edgeR's"] = f"{is_marker[is_edger_gene].mean():.1%}"
    # R's first coefficient is the second class against the first.
    first, second = sorted(design["label"].unique())[:2]
    contrasts = build_contrast_table(build_testers(values, design, **roles), WorkerPool(1)).set_index("feature")
    signs = contrasts["contrast"].map({f"{second} vs {first}": 1, f"{first} vs {second}": -1})
    changes = (signs * np.log2(contrasts["change"])).dropna().reindex(values.columns)
    differences = (changes - voom_changes)[values.mean() >= WELL_EXPRESSED_COUNT].abs().dropna()
    row["Log fold changes: median difference"] = differences.median()
    row["within 0.05"] = f"{(differences < 0.05).mean():.1%}"
    if values.columns.isin(AIRWAY_GENES).any():
        row["Known genes"] = is_marker[values.columns.isin(AIRWAY_GENES)].sum()
    return row


def compare_count_studies():
    """Compare the markers and the log fold changes of two RNA-seq studies with those of limma-voom and edgeR."""
    airway, samples = read_view("airway", "counts")
    paired = samples.rename(columns={"subject": "block"})
    is_exchanged = paired["block"].isin(paired["block"].unique()[:2])
    opposite_labels = paired["label"].map({"control": "treated", "treated": "control"})
    exchanged = paired.assign(label=paired["label"].mask(is_exchanged, opposite_labels))
    mammary, mammary_samples = read_view("mammary", "counts")
    rows = {
        "airway, paired": compare_count_study(airway, paired, group="block"),
        "airway, unpaired": compare_count_study(airway, paired[["label"]]),
        "airway, two pairs exchanged": compare_count_study(airway, exchanged, group="block"),
        "mammary": compare_count_study(
            mammary, mammary_samples.rename(columns={"cell_type": "block"}), covariates=["block"]
        ),
    }
    return pd.DataFrame(rows, dtype=object).T


def get_case_labels(cohort_name, view):
    """Return "control" or "case" for each sample of the view's two classes."""
    labels = read_view(cohort_name, view)[1]["label"]
    control, case = DRAWN_VIEWS[cohort_name, view] or sorted(labels.unique())
    return labels.map({control: "control", case: "treated"}).dropna()


def draw_designs(labels, is_permuted):
    """Return `DRAW_COUNT` balanced studies of each class size that `labels` allow."""
    designs = []
    for size in CLASS_SIZES if is_permuted else sorted(CLASS_SIZES + BOUNDARY_SIZES):
        if is_permuted or size + MIN_REMAINING_SAMPLES <= labels.value_counts().min():
            for seed in range(DRAW_COUNT):
                rng = np.random.default_rng([seed, is_permuted])
                sample_ids = rng.permutation(labels.index)
                drawn = pd.Series(np.resize(["control", "treated"], len(labels)), sample_ids)
                # The draws are nested, so that neighbouring sizes differ by their size and their test alone.
                drawn = drawn if is_permuted else labels[sample_ids]
                designs.append(drawn.groupby(drawn).head(size).to_frame("label"))
    return designs


def compute_replicated_signs(values, labels, design):
    """Return each feature's direction in the samples outside `design` if Welch's test has p < 0.05, and else 0."""
    remaining = labels.drop(design.index)
    summaries = []
    for label in ("treated", "control"):
        class_values = values.loc[remaining.index[remaining == label]]
        summaries += [class_values.mean(), class_values.std(), class_values.count().clip(lower=2)]
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics, p_values = stats.ttest_ind_from_stats(*(summary.to_numpy() for summary in summaries), False)
    return np.where(p_values < SIGNIFICANCE_LEVEL, np.sign(statistics), 0)


def count_discoveries(is_permuted):
    """Return a row for each drawn study, with the discoveries of both methods on the values as the file gives them."""
    rows = []
    for cohort_name, view in DRAWN_VIEWS:
        values, labels = read_view(cohort_name, view)[0], get_case_labels(cohort_name, view)
        designs = draw_designs(labels, is_permuted)
        q_values, changes, _ = run_r_tests("trend", values, designs)
        for design, limma_signs in zip(designs, np.where(q_values < MAX_Q_VALUE, np.sign(changes), 0), strict=True):
            signs = find_marker_signs(values, design, po.Preprocessor(normalise={"view": False}))
            is_counted = np.abs([signs, limma_signs]) > 0
            if not is_permuted:
                is_counted &= np.array([signs, limma_signs]) == compute_replicated_signs(values, labels, design)
            rows.append((f"{cohort_name} {view}", len(design) // 2, *is_counted.sum(axis=1)))
    return pd.DataFrame(rows, columns=["view", "size", "polyomic", "limma"])


def compare_replicated_discoveries():
    """Return the mean discoveries that replicate, by class size: polyomic's, then limma's."""
    means = count_discoveries(False).groupby(["view", "size"], sort=False).mean()
    totals = means.groupby("size").sum()
    table = means.apply(lambda row: f"{row['polyomic']:,.0f}, {row['limma']:,.0f}", axis=1).unstack(sort=False)
    table.loc["All, relative to limma"] = (totals["polyomic"] / totals["limma"]).map("{:.0%}".format)
    return table


def compare_false_discoveries():
    """Return the discoveries on permuted labels, over all views, by class size: polyomic's, then limma's."""
    counts = count_discoveries(True).drop(columns="view").set_index("size")
    rows = {"Studies with any": (counts > 0).groupby("size").sum(), "Discoveries": counts.groupby("size").sum()}
    table = pd.DataFrame(
        {name: sums.apply("{0.polyomic:,}, {0.limma:,}".format, axis=1) for name, sums in rows.items()}
    )
    return table.assign(Studies=counts.groupby("size").size()).T


def has_false_marker(views, labels, simulation, class_size):
    """Return whether a null study of `class_size` samples a class, drawn from a trap's `views`, has a false marker."""
    design = labels.groupby(labels).head(class_size).to_frame("label")
    cohort = po.Cohort({name: view.loc[design.index] for name, view in views.items()}, design, outcome="label")
    cohort = cohort.prepare_for_fit()
    data = prepare_marker_data(cohort, po.Preprocessor(), cohort.views)
    pipelines = data.preprocessor.build_pipelines(cohort)
    choices = dict.fromkeys(pipelines, NormalisationChoice(True, "inferred"))
    confounders = collect_confounders(cohort, Design.fit(data.task, data.target, data.groups), [], pipelines, choices)
    tests = compute_association_tests(build_view_testers(cohort, data, confounders, pipelines=pipelines), WorkerPool(1))
    markers = tests.query("is_marker").droplevel("view").drop(simulation.true_features, errors="ignore")
    return ((markers["effect"] > 0) | (not simulation.is_global_decrease)).any()


def measure_traps():
    """Return the fraction of null studies with a false marker, where depth, dropout or a bloom follows the class."""
    rows = []
    for trap in TRAPS:
        if any(substring in trap.__name__ for substring in VIEW_TRAPS):
            name = trap.__name__.removeprefix("simulate_").replace("_", " ")
            for seed in range(TRAP_STUDY_COUNT):
                simulation = Simulation(np.random.default_rng([seed, TRAPS.index(trap)]), True, 0)
                views, columns = trap(simulation)
                labels = pd.Series(columns["y"])
                rows += [(name, size, has_false_marker(views, labels, simulation, size)) for size in (5, 20, 60)]
    table = pd.DataFrame(rows, columns=["trap", "size", "is_false"])
    return table.pivot_table("is_false", "trap", "size", sort=False).map("{:.0%}".format)


def simulate_counts(n_samples, n_genes=20_000):
    """Return negative binomial counts, of which a tenth of the genes differ between two classes, and the labels."""
    rng = np.random.default_rng(0)
    is_case = np.arange(n_samples) % 2
    changes = rng.normal(size=n_genes) * (rng.random(n_genes) < 0.1)
    log_means = rng.normal(5, 1.5, n_genes) + np.outer(is_case, changes) + rng.normal(0, 0.25, (n_samples, 1))
    dispersions = 0.1 * np.exp(rng.normal(0, 0.5, n_genes))
    counts = pd.DataFrame(rng.poisson(rng.gamma(1 / dispersions, np.exp(log_means) * dispersions)))
    counts = counts.add_prefix("g").add_prefix("s", axis=0)
    return counts, pd.DataFrame({"label": np.where(is_case, "treated", "control")}, counts.index)


def run_all_tests(counts, design):
    """Normalise `counts`, and compute what limma does: q-values, and effect sizes with their standard errors."""
    testers, workers = build_testers(counts, design), WorkerPool(1)
    compute_association_tests(testers, workers)
    estimate_contrast_changes(testers, workers, compute_contrast_tests(testers, workers))


def run_pydeseq2(counts, design):
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    dataset = DeseqDataSet(counts=counts, metadata=design, design="~label", n_cpus=1, quiet=True)
    dataset.deseq2()
    DeseqStats(dataset, contrast=["label", "treated", "control"], n_cpus=1, quiet=True).summary()


def compare_speed():
    """Return the CPU seconds from a table of counts in memory to its tests, on one core."""
    rows = {}
    for n_samples in (12, 500):
        counts, design = simulate_counts(n_samples)
        row = {"polyomic": measure_processor_seconds(lambda: run_all_tests(counts, design), 3)}  # noqa: B023
        row["limma-voom"] = float(np.median(run_r_tests("voom", counts, [design] * (3 if n_samples < 100 else 1))[2]))
        if find_spec("pydeseq2"):
            row["PyDESeq2"] = measure_processor_seconds(lambda: run_pydeseq2(counts, design))  # noqa: B023
        rows[f"20,000 × {n_samples}"] = row
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    print_tables(
        counts=compare_count_studies,
        replication=compare_replicated_discoveries,
        permuted=compare_false_discoveries,
        traps=measure_traps,
        speed=compare_speed,
    )
