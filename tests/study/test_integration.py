"""The stage across views in whole results: its advice, small designs, files, figures and report."""

import math
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pandas.testing import assert_frame_equal

import polyomic as po
from polyomic.report.figures import render_study_figures
from polyomic.report.html import write_report
from tests.helpers import browsers
from tests.helpers.integration import GENES, N_MARKERS, get_gene_result, make_gene_tables
from tests.helpers.paths import FIXTURES

TABLE_NAMES = ("feature_pairs", "network", "genes", "gene_views")


def test_find_markers_joins_coinciding_names_only_with_annotation(tmp_path):
    views, samples = make_gene_tables(60)
    names = [f"feature_{index}" for index in range(len(GENES))]
    cohort = po.Cohort({view: views[view].set_axis(names, axis=1) for view in ("rna", "protein")}, samples, outcome="y")
    pd.DataFrame({"feature": names, "gene": GENES}).to_csv(tmp_path / "genes.csv", index=False)

    result = po.find_markers(cohort, jobs=1)
    annotated = po.find_markers(cohort, annotations=dict.fromkeys(cohort.views, tmp_path / "genes.csv"), jobs=1)

    assert not result.tables["feature_pairs"]["same_gene"].any()
    assert "give `annotations=" in result.get_notes("genes")[0]
    with pytest.raises(po.InputError, match=r"a gene in two views.*`annotations="):
        po.plot.gene_changes(result)
    assert sorted(annotated.tables["genes"]["gene"]) == sorted(GENES)
    assert not annotated.get_notes("genes")


def test_find_markers_labels_edges_by_targets_and_gene_sets(tmp_path):
    views, samples = make_gene_tables()
    other = views["methylation"][GENES[:3]].set_axis(["hsa-mir-1", "hsa-mir-2", "hsa-mir-3"], axis=1)
    (tmp_path / "targets.csv").write_text(f"miRNA,Target Gene\nhsa-miR-1-5p,{GENES[0]}\n")
    (tmp_path / "sets.gmt").write_text(f"SET\t\t{GENES[1]}\thsa-mir-2\n")
    cohort = po.Cohort({"rna": views["rna"], "mirna": other}, samples, outcome="y", group="none")

    result = po.find_markers(cohort, targets=tmp_path / "targets.csv", gene_sets=tmp_path / "sets.gmt", jobs=1)

    assert result.tables["network"].sort_values("feature")["kind"].tolist() == ["target", "gene set", "correlation"]


@pytest.mark.parametrize("n_samples", [4, 6])
def test_find_markers_tests_no_pair_in_tiny_design(n_samples, tmp_path):
    views, samples = make_gene_tables(n_samples)
    result = po.find_markers(po.Cohort({name: views[name] for name in ("rna", "methylation")}, samples, outcome="y"))

    write_report(result, [], tmp_path)

    assert len(result.tables["feature_pairs"]) == 0
    assert len(result.tables["genes"]) == len(GENES)
    assert "No pair of features was tested" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.usefixtures("stub_svg_rendering")
def test_save_writes_conforming_tables_and_network(tmp_path):
    result = get_gene_result()
    page = result.save(tmp_path).read_text()

    for findings in (result, po.read_findings(tmp_path)):
        assert [findings.schemas[name].list_violations(findings.tables[name]) for name in TABLE_NAMES] == [[]] * 4
    graph = nx.read_graphml(tmp_path / "network.graphml")
    assert graph.number_of_edges() == len(result.tables["network"])
    assert graph.nodes[f"rna:{GENES[0]}"]["direction"] == "higher in case"
    assert all(f'id="{name}-figure"' in page for name in ("circos", "network", "gene_changes"))
    assert "A change in methylation is concordant with the opposite change in protein and rna" in page


@pytest.mark.slow
@pytest.mark.usefixtures("stub_svg_rendering")
@pytest.mark.parametrize("name", ["format1_result", "format2/results/label"])
def test_report_marks_network_of_earlier_release_as_unadjusted(name, tmp_path):
    findings = po.read_findings(FIXTURES / name)

    write_report(findings, render_study_figures(findings), tmp_path)

    page = (tmp_path / "report.html").read_text()
    assert "Across views" not in page
    assert "not adjusted for the outcome" in page
    with pytest.raises(po.InputError, match=r"release after 0\.2"):
        po.plot.circos(findings)


def test_find_markers_claims_no_gene_if_batch_determines_outcome():
    views, samples = make_gene_tables(60)
    samples = samples.assign(batch=samples["y"].map({"case": "B1", "control": "B2"}))

    result = po.find_markers(po.Cohort(views, samples, outcome="y", group="none"), jobs=1)

    assert not result.has_table("genes")
    assert result.tables["feature_pairs"]["same_gene"].all()


@pytest.mark.slow
@pytest.mark.usefixtures("one_random_panel", "two_inner_folds")
def test_run_gives_same_tables_as_find_markers_unless_confounded(monkeypatch):
    views, samples = make_gene_tables()
    cohort = po.Cohort(views, samples, outcome="y", group="none")
    result = po.run(cohort, models="linear", folds=2, jobs=1)
    for name in TABLE_NAMES:
        assert_frame_equal(result.tables[name], get_gene_result().tables[name])

    monkeypatch.setattr("polyomic.study.model_markers._has_confounded_verdict", lambda comparison: True)
    is_second_batch = (samples["y"] == "case") ^ (np.arange(len(samples)) % 7 == 0)
    cohort = po.Cohort(views, samples.assign(batch=is_second_batch * 1), outcome="y", group="none")
    tables = po.run(cohort, models="linear", folds=2, jobs=1).tables

    assert "network" not in tables
    assert tables["genes"]["agreement"].isna().all()
    assert set(tables["genes"].set_index("gene")["depends_on"][GENES[6:N_MARKERS]]) == {"batch"}


def test_circos_draws_chord_between_features_of_each_pair():
    ax = po.plot.circos(get_gene_result(), top=6)

    angles = [text.get_position()[0] for text in ax.texts]
    names = [text.get_text() for text in ax.texts]
    chords = [path.vertices[[0, -1]] for path in ax.collections[0].get_paths()]
    assert len(chords) == 6
    for ends in chords:
        indices = [angles.index(pytest.approx(angle % math.tau)) for angle, _ in ends]
        assert indices[0] != indices[1]
        assert names[indices[0]] == names[indices[1]]  # the planted pairs are of the same gene


def test_circos_raises_without_significant_pair():
    result = get_gene_result()
    tables = result.tables | {"feature_pairs": result.tables["feature_pairs"].assign(q_value=1.0)}

    with pytest.raises(po.InputError, match="No pair"):
        po.plot.circos(replace(result, tables=tables))


def test_gene_changes_plots_table_values_by_agreement():
    genes = get_gene_result().tables["genes"].set_index("gene")

    ax = po.plot.gene_changes(get_gene_result(), "protein", "methylation", ax=Figure().subplots())

    assert [text.get_text() for text in ax.get_legend().texts][:2] == [
        f"concordant ({N_MARKERS - 1})",
        "discordant (1)",
    ]
    expected = genes.loc[GENES[N_MARKERS - 1], ["change_protein", "change_methylation"]]
    assert ax.collections[1].get_offsets().tolist() == [expected.tolist()]
    with pytest.raises(po.InputError, match="Did you mean 'protein'"):
        po.plot.gene_changes(get_gene_result(), "proten")


@pytest.mark.slow
@pytest.mark.usefixtures("stub_svg_rendering")
def test_lookup_shows_all_views_of_gene(tmp_path):
    result = get_gene_result()
    gene = result.tables["genes"].set_index("gene").loc[GENES[0]]
    with browsers.launch_chromium() as browser:
        browser.open(result.save(tmp_path))
        cells = browser.run(
            f"await typeText('#feature-query', {GENES[0]!r}); return getVisibleTexts('#gene :is(p, td)')"
        )

        assert browser.errors == []
    assert "are concordant" in cells[0]
    assert cells[1::5] == ["methylation", "protein", "rna"]
    changes = [float(cell.split()[-1]) for cell in cells[3::5]]
    assert changes == pytest.approx([gene[f"change_{view}"] for view in cells[1::5]], rel=0.01)
