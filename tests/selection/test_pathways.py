"""Gene-set scores, by themselves and as the selector of a model."""

import io
import shutil
import subprocess
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import polyomic as po
from polyomic.predictor.nodes.pathways import PathwayNode
from polyomic.selection import make_selector
from tests.helpers.cohorts import MODELS, make_fast_estimator, make_small_cohort, make_small_tables, pair_with_tasks
from tests.helpers.paths import PROJECT_ROOT
from tests.helpers.pathways import GENE_SETS, GENES, compute_expected_scores, write_gene_sets

pytestmark = pytest.mark.usefixtures("two_inner_folds")


def make_complete_tables(**arguments):
    views, samples = make_small_tables(**arguments)
    return views | {"rna": views["rna"].fillna(0.1)}, samples


@pytest.mark.parametrize("seed", range(3))
def test_pathways_matches_mean_z_score_for_random_overlapping_sets(seed):
    rng = np.random.default_rng(seed)
    values = pd.DataFrame(rng.normal(rng.normal(0, 5, 120), rng.uniform(0.1, 9, 120), (50, 120)), columns=GENES)
    gene_sets = {f"set{number}": rng.choice(GENES, rng.integers(3, 60), replace=False).tolist() for number in range(9)}

    selector = po.Pathways(gene_sets).set_output(transform="pandas").fit(values[:30], np.arange(30) % 2)

    assert_frame_equal(selector.transform(values), compute_expected_scores(values, values[:30], gene_sets), atol=1e-4)


def test_pathways_keeps_features_of_view_without_sets():
    cohort = make_small_cohort()

    transformed = po.Pathways(GENE_SETS, min_genes=4).fit_transform(cohort)

    assert transformed.frame("rna").columns.tolist() == ["null", "overlap", "signal"]
    assert_frame_equal(transformed.frame("cnv"), cohort.frame("cnv"))


def test_pathways_weighs_genes_equally_given_annotation_with_repeated_probes(tmp_path):
    views, samples = make_complete_tables()
    probes = views["rna"].assign(second_probe=views["rna"]["rna000"]).add_prefix("p_")
    annotation = {f"p_{gene}": gene.upper() for gene in GENES} | {"p_second_probe": "rna000"}
    selector = po.Pathways(write_gene_sets(tmp_path / "sets.gmt"), annotations={"rna": annotation})

    scores = selector.fit_transform(po.Cohort({"rna": probes}, samples, outcome="label")).frame("rna")

    assert_allclose(scores, compute_expected_scores(views["rna"]), atol=1e-4)


def test_score_without_half_of_members_is_calibrated_predictor_of_complete_score():
    rng = np.random.default_rng(0)
    values = pd.DataFrame(rng.standard_normal((4000, 120)), columns=GENES)
    values.iloc[:, :40] += rng.standard_normal((4000, 1))
    gene_sets = {"coherent": GENES[:40], "independent": GENES[40:]}
    selector = po.Pathways(gene_sets).fit(values, np.arange(4000) % 2)

    partial = selector.transform(values.mask(np.tile(np.arange(120) % 2 == 0, (4000, 1))))

    # Mean imputation would give a slope of 2 in the coherent set, and the observed mean 0.5 in the independent one.
    slopes = (partial * selector.transform(values)).sum(axis=0) / (partial**2).sum(axis=0)
    assert_allclose(slopes, 1, atol=0.06)


@pytest.mark.parametrize(
    ("model_class", "task"),
    [
        pytest.param(cls, task, marks=() if cls in (po.Fusion, po.DIABLO) else pytest.mark.slow)
        for cls, task in pair_with_tasks(MODELS)
        if task == "classification" or cls is po.Fusion
    ],
)
def test_model_attributes_prediction_to_gene_sets(model_class, task):
    cohort = make_small_cohort(task)
    model = make_fast_estimator(model_class, selector=po.Pathways(GENE_SETS)).fit(cohort)
    complete = cohort[cohort.views["cnv"].present_mask]

    attributions = model.explain(complete)

    assert attributions["rna"].columns.tolist() == sorted(GENE_SETS)
    assert attributions["rna"].abs().mean().idxmax() in ("signal", "overlap")
    scores = model.raw_scores(complete)
    explained = (scores * model.predictor_.outcome_link.compute_attribution_weights(scores, None)).sum(axis=1)
    assert np.ptp(explained - attributions.sum(axis=1)) < 0.02 * np.ptp(explained)


def test_linear_coefficients_times_scores_equal_attributions():
    views, samples = make_complete_tables()
    new_views, _ = make_complete_tables(seed=1)
    new_cohort = po.Cohort(new_views, samples)
    model = po.Linear(selector=po.Pathways(GENE_SETS)).fit(po.Cohort(views, samples, outcome="label"))

    expected = compute_expected_scores(new_views["rna"], views["rna"]) * model.coef_["rna"]

    assert_allclose(model.explain(new_cohort)["rna"], expected, atol=1e-4)
    assert model.needed_features()["rna"].tolist() == GENES[:73]
    assert len(model.predictor_.find_nodes(PathwayNode)) == 1


@pytest.mark.parametrize("step", [po.ANOVA(0.5), po.PCA(2)])
def test_chain_selects_among_gene_sets(step):
    cohort = make_small_cohort()
    selector = po.Chain([po.Pathways(GENE_SETS), step])

    attributions = po.Linear(selector=selector).fit(cohort).explain(cohort)["rna"]

    assert attributions.columns.tolist() == sorted(GENE_SETS)
    assert attributions["signal"].abs().mean() > 3 * attributions["null"].abs().mean()
    assert len(selector.fit_transform(cohort).frame("rna").columns) == 2


@pytest.mark.parametrize("name", ["anova+pathways", "pathways+pathways"])
def test_make_selector_rejects_pathways_after_another_step(name):
    with pytest.raises(po.InputError, match=r"first step.*pathways\+anova"):
        make_selector(name)


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        (po.Pathways(), "needs gene sets"),
        (po.Pathways({"a": ["TP53", "ESR1", "MYC"]}), "list 'TP53'.*rna has 'rna000'.*annotations"),
        (po.Pathways(GENE_SETS, min_genes=50), "50 or more.*pathways:1"),
        (po.Pathways(GENE_SETS, annotations={"rnx": {}}), "unknown view 'rnx'"),
        (po.Chain([po.ANOVA(), po.Pathways(GENE_SETS)]), "first step"),
    ],
)
def test_fit_rejects_unusable_gene_sets(selector, message):
    for estimator in (selector, po.Linear(selector=selector)):
        with pytest.raises(po.InputError, match=message):
            estimator.fit(make_small_cohort())


def test_panel_signature_rejects_gene_set_scores():
    panel = po.Panel(2, selector=po.Pathways(GENE_SETS)).fit(make_small_cohort())
    with pytest.raises(po.InputError, match="cannot express gene-set scores"):
        panel.signature()


def test_saved_model_predicts_identically_and_holds_no_sample(tmp_path):
    cohort = make_small_cohort(n=83)
    model = po.Linear(selector=po.Pathways(GENE_SETS)).fit(cohort)
    po.save(model, tmp_path / "model.polyomic")

    loaded = po.load(tmp_path / "model.polyomic")

    assert_frame_equal(loaded.explain(cohort), model.explain(cohort))
    assert loaded.estimator_.selector.gene_sets == GENE_SETS
    with zipfile.ZipFile(tmp_path / "model.polyomic") as archive:
        arrays = [np.load(io.BytesIO(archive.read(name))) for name in archive.namelist() if name.endswith(".npy")]
    assert not any(83 in array.shape for array in arrays)


@pytest.mark.slow
@pytest.mark.skipif(shutil.which("Rscript") is None, reason="R is not installed")
def test_r_script_matches_python_for_pathway_model(tmp_path):
    if subprocess.run(["Rscript", "-e", "library(jsonlite)"], capture_output=True).returncode:
        pytest.skip("jsonlite is not installed")
    views, samples = make_small_tables()
    cohort = po.Cohort(views, samples, outcome="label")
    model = po.Linear(selector=po.Pathways(GENE_SETS)).fit(cohort)
    po.save(model, tmp_path / "model.polyomic")
    for name, table in (views | {"samples": samples}).items():
        table.to_csv(tmp_path / f"{name}.csv")
    arguments = ["model.polyomic", "samples.csv", "rna=rna.csv", "cnv=cnv.csv"]

    output = subprocess.check_output(["Rscript", PROJECT_ROOT / "examples" / "predict.R", *arguments], cwd=tmp_path)

    assert_allclose(pd.read_csv(io.BytesIO(output), index_col=0), model.predict_proba(cohort), atol=1e-4)
