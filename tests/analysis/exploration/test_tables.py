"""A whole exploration: its tables, files, plots and report."""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score
from typer.testing import CliRunner

import polyomic as po
from polyomic.cli import app
from tests.helpers.cohorts import make_factor_views, shuffle_tables

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("explore"), pytest.mark.usefixtures("stub_svg_rendering")]

N_SAMPLES = 150


def make_subtype_tables():
    """Return two views that share three subtypes. The counts also have a batch effect and a random depth."""
    rng = np.random.default_rng(0)
    subtypes = np.repeat([0, 1, 2], [75, 50, 25])
    batches = rng.integers(2, size=N_SAMPLES)
    subtype_factors = 3 * np.eye(3)[subtypes, 1:] + rng.normal(0, 0.3, (N_SAMPLES, 2))
    factors = np.column_stack([subtype_factors, 1.5 * batches + rng.normal(0, 0.6, N_SAMPLES)])
    rna, protein = make_factor_views(factors, np.array([[1, 1], [1, 1], [1, 0]]), widths=[300, 60]).values()
    rna.iloc[:, :20] = 2 * factors[:, [0]] + rng.standard_normal((N_SAMPLES, 20))
    counts = np.exp(0.3 * rna + rng.normal(4, 1, 300) + rng.normal(0, 0.4, (N_SAMPLES, 1))).apply(rng.poisson)
    event_time = rng.exponential(np.array([1000, 200, 1000])[subtypes]).round() + 1
    columns = {
        "diagnosis": np.array(["<b>A</b>", "=B", "C"])[subtypes],
        "plate": batches + 1,
        "age": rng.normal(60, 10, N_SAMPLES).round(),
        "days": np.where(np.arange(N_SAMPLES) == 0, np.nan, np.minimum(event_time, 900)),
        "dead": (event_time < 900).astype(int),
    }
    return {"rna": counts.add_prefix("G"), "protein": protein[10:].add_prefix("P")}, pd.DataFrame(columns, rna.index)


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    """The output of `polyomic explore`, with rendered figures."""
    directory = tmp_path_factory.mktemp("explore")
    views, samples = make_subtype_tables()
    for name, table in (views | {"samples": samples}).items():
        table.to_csv(directory / f"{name}.csv", index_label="sample_id")
    gene_sets = {"planted": range(20)} | {f"random{start}": range(start, 300, 14) for start in range(20, 34)}
    gmt_lines = ["\t".join([name, "", *(f"G{index}" for index in indices)]) for name, indices in gene_sets.items()]
    (directory / "sets.gmt").write_text("\n".join(gmt_lines))
    options = [
        *(f"--view={name}={directory / name}.csv" for name in views),
        f"--samples={directory}/samples.csv",
        *("--time=days", "--event=dead", "--colour=AGE"),
        f"--gene-sets={directory}/sets.gmt",
        f"--out={directory}/out",
    ]
    result = CliRunner().invoke(app, ["explore", *options], catch_exceptions=False)
    assert "There are 3 subtypes, of 75, 50 and 25 samples" in result.output
    return directory / "out"


@pytest.fixture(scope="module")
def exploration(output_directory):
    return po.read_exploration(output_directory)


def test_output_files_have_expected_columns_and_keep_sample_without_follow_up(output_directory):
    factor_names = ["factor_1", "factor_2", "factor_3"]
    expected_columns = {
        "factors": ["sample_id", *factor_names],
        "variance": ["view", "factor", "r2"],
        "loadings": ["view", "feature", *factor_names],
        "subtypes": ["sample_id", "subtype"],
        "identity": ["view", "sample_id", "best_match", "reason"],
    }

    tables = {name: pd.read_csv(output_directory / f"{name}.csv") for name in expected_columns}

    assert {name: table.columns.tolist() for name, table in tables.items()} == expected_columns
    assert len(tables["factors"]) == N_SAMPLES
    scores = po.load(output_directory / "factors.polyomic").transform(po.Cohort(*make_subtype_tables()))
    assert_allclose(scores, tables["factors"][factor_names], atol=1e-5)
    assert "'=B" in (output_directory / "subtype_table.csv").read_text()


def test_tables_and_report_identify_batch_factor_and_subtypes(output_directory, exploration):
    associations = exploration.associations
    batch_row = associations.query("column == 'plate'").nlargest(1, "r2").iloc[0]
    assert batch_row["kind"] == "technical"
    assert batch_row["r2"] > 0.45
    assert exploration.variance[batch_row["factor"]]["protein"] < 0.02
    assert associations.query("column in ('age', 'depth:rna')")["r2"].max() < 0.05
    assert set(associations["column"]) >= {"depth:rna", "survival (days)"}
    assert adjusted_rand_score(make_subtype_tables()[1]["diagnosis"], exploration.subtypes) == 1

    report = (output_directory / "report.html").read_text()
    assert f"how the samples were measured: the column plate (factor {batch_row['factor'][-1]})" in report
    assert "They are associated with these columns (R²): diagnosis (100%)" in report
    assert "Their survival differs" in report
    assert "<b>A</b>" not in report
    assert "s0001" not in report


def test_defining_features_recover_planted_genes(exploration):
    features = exploration.tables["subtype_features"].query("subtype == 2 and view == 'rna' and difference > 0")

    assert features["feature"].isin([f"G{index}" for index in range(20)]).mean() > 0.7


def test_factor_enrichment_recovers_planted_set(exploration):
    assert set(exploration.tables["factor_gene_sets"].query("q_value < 0.005")["gene_set"]) == {"planted"}


def test_plots_show_variance_and_colour_by_any_column(exploration):
    def draw_plot(plot_function, *arguments):
        return plot_function(exploration, *arguments, ax=Figure().subplots())

    ax = draw_plot(po.plot.factors, "plate", (1, 3))
    assert f"{exploration.variance['factor_3'].max():.0%}" in ax.get_ylabel()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["1", "2"]
    assert_allclose(ax.collections[0].get_offsets(), exploration.factors[["factor_1", "factor_3"]])
    assert "% of variance" in draw_plot(po.plot.principal_components, "rna", "age").get_xlabel()
    assert draw_plot(po.plot.annotated_heat_map, ["age"]).images[0].get_array().shape[1] == N_SAMPLES
    with pytest.raises(po.InputError, match="Did you mean 'plate'"):
        draw_plot(po.plot.factors, "plates")


def test_report_command_regenerates_same_page(output_directory):
    report_path = output_directory / "report.html"
    # Rendering is stubbed in this test, but was not when the fixture wrote the report.
    expected = re.sub(r"(?s)<svg.*?</svg>\n?", "<svg></svg>", report_path.read_text())

    assert CliRunner().invoke(app, ["report", str(output_directory)]).exit_code == 0
    assert report_path.read_text() == expected


def test_explore_command_refuses_to_overwrite_output(output_directory):
    result = CliRunner().invoke(app, ["explore", str(output_directory / "study.toml"), f"--out={output_directory}"])

    assert result.exit_code != 0
    assert "--overwrite" in result.output


def test_explore_is_independent_of_input_order_and_writes_to_mudata(exploration):
    anndata = pytest.importorskip("anndata")
    mudata = pytest.importorskip("mudata")
    views, samples = shuffle_tables(*make_subtype_tables())
    data = mudata.MuData({name: anndata.AnnData(view.astype(float)) for name, view in views.items()})

    result = po.explore(po.Cohort(data, samples))
    result.write_to(data)

    assert_allclose(result.factors, exploration.factors, atol=1e-6)
    assert_allclose(data.obsm["X_mofa"], result.factors.loc[data.obs_names])
    assert_allclose(data.varm["LFs"][data.var_names.get_loc("P7")], result.loadings.loc["protein", "P7"])
    assert_allclose(data.uns["mofa"]["variance"]["rna"], 100 * result.variance.loc["rna"])
    assert data.obs["polyomic_subtype"]["s0149"] == "subtype 3"
