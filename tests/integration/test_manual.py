"""The programs in the manual run, and its reference pages match the code."""

import doctest
import gzip
import re
import shlex
import shutil
from annotationlib import Format
from inspect import getdoc, isfunction, signature
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import polyomic as po
from polyomic.cli import app
from polyomic.predictor.persistence.record_types import COMPONENT_TYPES, NODE_TYPES
from polyomic.study.inputs import read_study_cohort
from polyomic.study.study_file import read_study_config
from polyomic.study.workflow import run_study
from tests.helpers.cells import make_cells
from tests.helpers.cohorts import make_small_cohort, make_small_tables
from tests.helpers.experiments import N_CHANGED, make_experiment_tables
from tests.helpers.integration import PAIRED_GENES, make_gene_tables
from tests.helpers.paths import PROJECT_ROOT

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering", "two_inner_folds")


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_page(page):
    return (PROJECT_ROOT / page).read_text(encoding="utf-8")


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", read_page(page), re.DOTALL)


def read_shell_commands(page):
    lines = "".join(read_code_blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line)[1:] for line in lines if line.startswith("polyomic")]


def execute_code(*blocks):
    namespace = {}
    exec("\n".join(blocks), namespace)
    return namespace


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_python_examples_find_signal(page):
    namespace = execute_code(*read_code_blocks(page, "python"))

    assert namespace["result"].scores.at[0, "value"] > 0.6


def test_ordinal_example_fits_levels():
    assert execute_code(*read_code_blocks("docs/ordinal.md", "python"))["model"].classes_.tolist() == ["G0", "G1", "G2"]


def test_explore_example_returns_factors():
    assert execute_code(*read_code_blocks("docs/explore.md", "python"))["found"].factors.shape == (60, 3)


@pytest.mark.parametrize("name", [*po.__all__, "plot"])
def test_docstring_examples_pass(name):
    test = doctest.DocTestParser().get_doctest(getattr(po, name).__doc__, {"polyomic": po}, name, None, 0)

    assert test.examples
    assert doctest.DocTestRunner().run(test) == (0, len(test.examples))


def test_reference_functions_document_parameters_and_return_value():
    entries = re.findall(r"::: (\S+)\n(?:.*\[(.*)\])?", read_page("docs/reference.md"))
    paths = [f"{name}.{member}".rstrip(".") for name, members in entries for member in members.split(", ")]
    # scikit-learn's `available_if` keeps the wrapped method as `fn`.
    functions = list(filter(isfunction, (getattr(target, "fn", target) for target in map(resolve_name, paths))))

    assert len(functions) > 35
    for function in functions:
        function_signature = signature(function, annotation_format=Format.STRING)
        section = getdoc(function).partition("Parameters")[2]
        documented = re.findall(r"\w+", " ".join(re.findall(r"^[*\w][\w*, ]*", section, re.MULTILINE)))
        assert set(function_signature.parameters) - {"self"} <= set(documented), function
        assert ("Returns\n" in function.__doc__) == (function_signature.return_annotation != "None"), function


def test_reference_lists_every_export():
    assert set(re.findall(r"::: polyomic\.(\w+)\n", read_page("docs/reference.md"))) == {*po.__all__, "plot"}


def test_format_page_names_every_record_type_and_key():
    page = read_page("docs/format.md")
    record_types = (*NODE_TYPES, *COMPONENT_TYPES)
    names = {name for record_type in record_types for name in (record_type.name, *record_type.fields_by_key)}

    assert {name for name in names if not re.search(rf"\b{name}\b", page)} == set()


@pytest.mark.slow
def test_study_file_example_fits_its_models(tmp_path):
    simulation = po.simulate(80)
    for name, table in (simulation.views | {"samples": simulation.samples}).items():
        table.to_csv(f"{name}.csv")
    (tmp_path / "study.toml").write_text(*read_code_blocks("docs/input.md", "toml"))

    config = read_study_config(tmp_path / "study.toml", {"markers": False, "jobs": 1})
    result = run_study(read_study_cohort(config), config)

    assert result.costs["model"].tolist() == ["fusion", "diablo", "sdgcca"]


@pytest.mark.slow
def test_tutorial_writes_predictions_and_figure(tmp_path):
    for arguments in read_shell_commands("docs/tutorial.md"):
        assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0, arguments
    execute_code(*read_code_blocks("docs/tutorial.md", "python"))

    assert len(pd.read_csv("next/predictions.csv")) == 200
    assert (tmp_path / "groups.pdf").exists()


@pytest.mark.slow
def test_recipes_succeed():
    for seed, (view_file, samples_file) in enumerate([("rna.csv", "samples.csv"), ("next_rna.csv", "next.csv")]):
        views, samples = make_small_tables(seed=seed)
        views["rna"].iloc[:, 15:30].to_csv(view_file)
        column_names = {"time": "days", "event": "died", "number": "weeks", "fold": "hospital"}
        diagnosis = samples.pop("label").replace("case", "cancer")
        samples = samples.assign(diagnosis=diagnosis, time=20 * samples["time"], stage=["I", "II"] * 40)
        samples["severity"] = samples["grade"].map({"low": "mild", "mid": "moderate", "high": "severe"})
        samples.drop(columns="grade").rename(columns=column_names).to_csv(samples_file)
    commands = [arguments for arguments in read_shell_commands("docs/recipes.md") if arguments[0] != "markers"]
    commands = [arguments for arguments in commands if "by_pathway" not in " ".join(arguments)]

    assert len(commands) == 9
    for arguments in commands:
        model_option = ["--models=panel"] if arguments[0] == "run" else []
        invocation = CliRunner().invoke(app, [*arguments, *model_option], catch_exceptions=False)
        assert invocation.exit_code == 0, invocation.stderr
    assert pd.read_csv("validation/scores.csv").at[0, "value"] > 0.7
    assert len(pd.read_csv("assigned/subtype_hazard_ratios.csv")) == 2
    assert pd.read_csv("severity/scores.csv").at[0, "metric"] == "concordance"


@pytest.mark.slow
@pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")
def test_pathway_recipe_explains_new_samples_by_gene_sets(tmp_path):
    for seed, prefix in enumerate(["new_", ""]):
        views, samples = make_small_tables(seed=seed)
        views["rna"].iloc[:, :30].to_csv(f"{prefix}mrna.tsv.gz", sep="\t")
        views["rna"].iloc[:, 30:60].to_csv(f"{prefix}protein.tsv.gz", sep="\t")
    samples[["label"]].to_csv("samples.csv")
    gene_sets = {f"set{start}": views["rna"].columns[start : start + 10] for start in range(0, 60, 10)}
    (tmp_path / "hallmark.gmt").write_text(
        "".join("\t".join([name, "", *genes]) + "\n" for name, genes in gene_sets.items())
    )
    run, predict = [
        arguments for arguments in read_shell_commands("docs/recipes.md") if "by_pathway" in " ".join(arguments)
    ]

    for arguments in ([*run, "--models=linear", "--folds=2", "--jobs=1"], predict):
        invocation = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert invocation.exit_code == 0, invocation.stderr
    assert set(pd.read_csv("new/top_features.csv")["feature"]) <= gene_sets.keys()


def follow_expression_recipe(n_commands):
    commands = [arguments for arguments in read_shell_commands("docs/recipes.md") if arguments[0] == "markers"]
    for arguments in commands[:n_commands]:
        invocation = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert invocation.exit_code == 0, invocation.stderr
    return execute_code(*read_code_blocks("docs/recipes.md", "python"))["findings"]


@pytest.mark.slow
def test_expression_recipe_draws_volcano_and_gene_sets(tmp_path):
    view, samples = make_experiment_tables(4, effect=2)
    counts = np.random.default_rng(0).poisson(2 ** (view + np.linspace(9, 5, 200)))
    pd.DataFrame(counts, view.index, view.columns).T.to_csv("counts.tsv.gz", sep="\t")
    samples.rename(columns={"donor": "subject"}).to_csv("design.csv")
    pd.DataFrame({"id": view.columns, "symbol": "SYM" + view.columns}).to_csv(
        "ensembl_to_symbol.tsv", sep="\t", index=False
    )
    gene_sets = {"raised": view.columns[:N_CHANGED:2], "others": view.columns[N_CHANGED:]}
    (tmp_path / "hallmark.gmt").write_text(
        "".join("\t".join([name, "", *("SYM" + genes)]) + "\n" for name, genes in gene_sets.items())
    )
    findings = follow_expression_recipe(2)

    assert findings.tables["enrichment"].query("q_value < 0.05")["gene_set"].tolist() == ["raised"]
    assert (tmp_path / "volcano.pdf").exists()
    assert po.read_findings("by_genotype").contrast_summary["is_interaction"].any()


@pytest.mark.slow
def test_expression_recipe_finds_known_airway_genes(shared, tmp_path):
    shutil.copy(shared / "cohorts/airway/counts.tsv.gz", tmp_path)
    shutil.copy(shared / "cohorts/airway/samples.csv", "design.csv")
    shutil.copy(shared / "genesets/hallmark.v7.0.symbols.gmt", "hallmark.gmt")
    symbols = gzip.decompress((shared / "genesets/ensembl109_to_symbol.tsv.gz").read_bytes())
    (tmp_path / "ensembl_to_symbol.tsv").write_bytes(symbols)
    findings = follow_expression_recipe(1)
    raised_genes = set(findings.markers.query("is_marker and change > 2")["genes"])

    assert raised_genes >= {"CRISPLD2", "DUSP1", "KLF15", "PER1", "TSC22D3"}
    assert 4500 < findings.markers["is_marker"].sum() < 5500
    assert (tmp_path / "expression/figures/enrichment.svg").exists()


@pytest.mark.slow
def test_single_cell_recipe_finds_gene_in_its_cell_type(tmp_path):
    cells = make_cells(4, 200, 60)
    is_treated = np.arange(len(cells)) % 2 == 1
    cells.obs["condition"] = np.where(is_treated, "treated", "control")
    cells.obs["sample"] = cells.obs["donor"] + cells.obs["condition"]
    cells.X[is_treated & (cells.obs["cell_type"] == "B").to_numpy(), 0] += 5
    cells.write_h5ad("cells.h5ad")
    (arguments,) = [arguments for arguments in read_shell_commands("docs/recipes.md") if "--cell-type" in arguments]

    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    markers = po.read_findings("cell_markers").markers.query("is_marker")
    assert markers[["view", "feature"]].to_numpy().tolist() == [["B", "g0"]]
    assert "pseudobulks by sample and cell_type" in (tmp_path / "cell_markers/report.html").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.usefixtures("stub_svg_rendering")
def test_gene_recipe_joins_antibodies_to_their_genes():
    views, samples = make_gene_tables()
    antibodies = "anti " + views["protein"].columns
    views["rna"].to_csv("rna.csv")
    views["protein"].set_axis(antibodies, axis=1).to_csv("protein.csv")
    samples.rename(columns={"y": "diagnosis"}).to_csv("samples.csv")
    pd.DataFrame({"antibody": antibodies, "gene": views["protein"].columns}).to_csv("antibodies.csv", index=False)
    (arguments,) = [arguments for arguments in read_shell_commands("docs/recipes.md") if "layers" in arguments]

    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    assert set(pd.read_csv("layers/feature_pairs.csv").query("q_value < 0.05")["feature_b"]) >= set(PAIRED_GENES)
    assert (pd.read_csv("layers/genes.csv")["n_views"] == 2).all()


def test_architecture_example_model_is_saved_and_explained():
    namespace = execute_code(read_code_blocks("docs/architecture.md", "python")[-1])
    po.save(namespace["Centroids"]().fit(make_small_cohort()), "model.polyomic")
    model, new_cohort = po.load("model.polyomic"), make_small_cohort(seed=1)

    assert not hasattr(model, "project")
    assert model.score(new_cohort) > 0.85
    assert model.explain(new_cohort)["rna"].abs().mean().idxmax() < "rna024"
