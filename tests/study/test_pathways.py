"""Studies, marker searches and predictions with the selector "pathways"."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.stats import linregress

import polyomic as po
from tests.helpers.cohorts import make_small_cohort, make_small_tables, shuffle_tables
from tests.helpers.pathways import GENE_SETS, GENES, compute_expected_scores, write_gene_sets
from tests.study.helpers import invoke_cli, run_quick_study

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering", "two_inner_folds")


@pytest.fixture
def gene_set_path(tmp_path):
    return write_gene_sets(tmp_path / "sets.gmt")


@pytest.fixture
def tables():
    views, samples = make_small_tables()
    return views | {"rna": views["rna"].fillna(0.1)}, samples[["label", "number"]]


def search_pathways(cohort, gene_set_path, **settings):
    return po.find_markers(cohort, select="pathways", gene_sets=gene_set_path, jobs=1, **settings)


def get_marker_names(result):
    return set(result.tables["pathway_markers"].query("is_marker")["gene_set"])


def test_find_markers_reports_scores_and_changes_computed_by_hand(tables, gene_set_path):
    views, samples = tables
    expected = compute_expected_scores(views["rna"])

    result = search_pathways(po.Cohort(views, samples, outcome="label"), gene_set_path)

    assert_allclose(result.tables["pathway_scores"].set_index("sample_id"), expected, atol=2e-4)
    means = expected.groupby(samples["label"]).mean()
    markers = result.tables["pathway_markers"].set_index("gene_set").sort_index()
    assert_allclose(markers["change"], means.loc["case"] - means.loc["control"], atol=1e-3)
    assert_allclose(result.tables["pathway_means"]["mean"], means.unstack(), atol=1e-3)
    assert markers["n_genes"].to_dict() == {"=tiny": 3, "null": 30, "overlap": 28, "signal": 16}
    assert get_marker_names(result) == {"signal", "overlap"}
    assert all(not result.schemas[name].list_violations(table) for name, table in result.tables.items())

    shuffled = search_pathways(po.Cohort(*shuffle_tables(views, samples), outcome="label"), gene_set_path)
    other_outcome = search_pathways(po.Cohort(views, samples, outcome="number"), gene_set_path)
    assert_frame_equal(shuffled.tables["pathway_markers"], result.tables["pathway_markers"])
    assert_frame_equal(other_outcome.tables["pathway_scores"], result.tables["pathway_scores"])
    change = other_outcome.tables["pathway_markers"].set_index("gene_set").at["signal", "change"]
    assert change == pytest.approx(linregress(expected["signal"], samples["number"]).slope, rel=1e-3)


@pytest.mark.parametrize(("column", "roles"), [("batch", {}), ("smoker", {"covariates": ["smoker"]})])
def test_pathway_markers_are_adjusted_for_confounder(gene_set_path, column, roles):
    views, samples = make_small_tables(n=160, effect=0)
    is_exposed = np.random.default_rng(0).random(160) < np.where(samples["label"] == "case", 0.8, 0.2)
    views["rna"][GENES[:70]] += 0.8 * is_exposed[:, None]
    samples = samples[["label"]].assign(**{column: np.where(is_exposed, "A", "B")})

    result = search_pathways(po.Cohort(views, samples, outcome="label", **roles), gene_set_path)

    assert (result.tables["pathway_markers"]["q_unadjusted"] < 0.05).sum() >= 3
    assert not get_marker_names(result)


def test_pathway_markers_do_not_follow_sequencing_depth(gene_set_path):
    rng = np.random.default_rng(0)
    _, samples = make_small_tables()
    depths = np.where(samples["label"] == "case", 0.2, 1) * rng.lognormal(0, 0.2, 80)
    counts = rng.poisson(np.outer(depths, np.geomspace(0.5, 2000, 120)) * rng.lognormal(0, 0.3, (80, 120)))
    views = {"rna": pd.DataFrame(counts, samples.index, GENES)}

    result = search_pathways(po.Cohort(views, samples[["label"]], outcome="label"), gene_set_path)

    assert not get_marker_names(result)


def test_study_compares_pathways_and_predicts_their_scores(tables, gene_set_path, tmp_path):
    views, samples = tables
    cohort = po.Cohort(views, samples, outcome="label")

    result = run_quick_study(cohort, models="linear", select="pathways", gene_sets=gene_set_path, markers=True, folds=2)

    importance = result.tables["pathway_markers"].set_index("gene_set")["importance"]
    feature_importance = result.markers.set_index("feature")["importance"]
    assert importance.idxmax() == "signal"
    assert_allclose(feature_importance[GENES[:12]], importance["signal"] / 16, rtol=1e-4)
    assert not feature_importance[GENES[73:]].any()
    assert feature_importance.filter(like="cnv").all()
    page = result.save(tmp_path / "study").read_text()
    assert "self-contained" in page
    assert "signal in rna (higher in case)" in page
    assert 'id="pathway_means-figure"' in page
    assert 'id="pathway_importance-figure"' in page

    model = po.load(tmp_path / "study" / "model.polyomic")
    assert model.estimator_.selector.gene_sets.keys() == GENE_SETS.keys()
    assert_frame_equal(po.predict(model, cohort).tables["pathway_scores"], result.tables["pathway_scores"], atol=2e-4)

    new_views, new_samples = make_small_tables(seed=1)
    complete = new_views["rna"].fillna(0.1)
    new_views["rna"] = complete.drop(columns=[*GENES[:4], *GENES[70:]])
    expected = compute_expected_scores(complete, views["rna"])["signal"]
    patient_id = expected.idxmax()
    prediction = po.predict(model, po.Cohort(new_views, new_samples), top=1, patients=[patient_id])
    scores = prediction.tables["pathway_scores"].set_index("sample_id")
    assert linregress(scores["rna:signal"], expected).slope == pytest.approx(1, abs=0.08)
    assert scores["rna:=tiny"].isna().all()
    assert "absent from 1 gene set: '=tiny'" in " ".join(prediction.notes)
    assert prediction.top_features["feature"].mode().item() == "signal"
    driver = prediction.patients[patient_id].drivers.set_index("feature").loc["signal"]
    assert driver["deviation"] == pytest.approx(scores.at[patient_id, "rna:signal"], abs=1e-3)


def test_predict_rejects_pathway_model_given_other_scale_or_no_leading_members(tables):
    views, samples = tables
    model = po.Linear(selector=po.Pathways(GENE_SETS)).fit(po.Cohort(views, samples, outcome="label"))

    with pytest.raises(po.InputError, match="another scale"):
        po.predict(model, po.Cohort(views | {"rna": views["rna"] + 3}, samples))
    with pytest.raises(po.InputError, match="of the view's weight"):
        po.predict(model, po.Cohort(views | {"rna": views["rna"].drop(columns=GENES[:20])}, samples))


@pytest.mark.slow
def test_resumed_study_refits_only_pathway_models_after_gene_sets_change(gene_set_path, tmp_path):
    def run_study(**settings):
        settings |= {"models": "linear", "select": "none,pathways", "gene_sets": gene_set_path, "folds": 2}
        return run_quick_study(make_small_cohort(), **settings)

    first = run_study(store=tmp_path / "fits")
    write_gene_sets(gene_set_path, GENE_SETS | {"signal": GENES[80:96]})

    resumed = run_study(store=tmp_path / "fits")

    assert_frame_equal(resumed.predictions, run_study().predictions)
    assert not resumed.predictions.equals(first.predictions)
    assert len(list((tmp_path / "fits").iterdir())) == 3 * 3 + 2 * 3
    assert "rna:signal" in resumed.tables["pathway_scores"]


@pytest.mark.slow
@pytest.mark.parametrize("task", ["regression", "survival"])
def test_study_ranks_gene_sets_beside_other_selectors(task, gene_set_path, tmp_path):
    cohort = make_small_cohort(task, covariates=["age"])
    settings = {"select": "none,pathways:4+anova:0.5", "gene_sets": gene_set_path, "markers": True, "folds": 2}

    result = run_quick_study(cohort, models="linear", interaction="sex", **settings)

    markers = result.tables["pathway_markers"].set_index("gene_set")
    assert sorted(markers.index) == ["null", "overlap", "signal"]
    assert markers["importance"].idxmax() in ("signal", "overlap")
    assert result.tables["pathway_contrasts"]["contrast"].nunique() == 2
    assert get_marker_names(result) == {"signal", "overlap"}
    assert not set(result.markers["feature"]) & GENE_SETS.keys()
    assert 'id="pathway_means-figure"' in result.save(tmp_path / "study").read_text()


def test_check_rejects_study_without_matching_sets_and_its_advice_works(files, tmp_path):
    arguments = ["check", f"--view=rna={tmp_path}/rna.tsv.gz", f"--samples={tmp_path}/samples.csv", "--outcome=label"]
    arguments.append("--select=pathways")
    symbols = {name: [f"G{gene}" for gene in genes] for name, genes in GENE_SETS.items()}
    pd.DataFrame({"id": GENES, "symbol": [f"G{gene}" for gene in GENES]}).to_csv(tmp_path / "genes.csv", index=False)

    assert "--gene-sets PATH" in invoke_cli(arguments).output
    arguments.append(f"--gene-sets={write_gene_sets(tmp_path / 'sets.gmt', symbols)}")
    assert "--annotation VIEW=PATH" in invoke_cli(arguments).output
    assert "scores 4 gene sets" in invoke_cli([*arguments, f"--annotation=rna={tmp_path}/genes.csv"]).output


def test_find_markers_rejects_selector_of_models(gene_set_path):
    with pytest.raises(po.InputError, match=r"no use for the selector pathways\+anova"):
        po.find_markers(make_small_cohort(), select="pathways+anova", gene_sets=gene_set_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "roles", [{"outcome": "grade", "order": ["low", "mid", "high"]}, {"outcome": "number", "treatment": "arm"}]
)
def test_study_finds_pathway_markers_for_ordinal_outcome_and_trial(roles, gene_set_path):
    views, samples = make_small_tables()
    samples = samples[[roles["outcome"]]].assign(arm=["control", "drug"] * 40)
    cohort = po.Cohort({"rna": views["rna"]}, samples, **roles)

    result = run_quick_study(cohort, models="linear", select="pathways", gene_sets=gene_set_path, markers=True, folds=2)

    assert get_marker_names(result) == {"signal", "overlap"}
    assert "rna:signal" in po.predict(result.model, cohort, top=1).tables["pathway_scores"]
