"""Arbitrary user text is safe in file names, in markup and on the console."""

import io
import re
import unicodedata
from xml.etree import ElementTree

import networkx as nx
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from typer.testing import CliRunner

import polyomic as po
from polyomic.cli import app
from polyomic.findings.graphml import write_graphml
from polyomic.markup import escape_control_characters
from polyomic.plot.style import use_plot_style
from polyomic.report.patient_pages import assign_page_names
from polyomic.report.rendering import make_single_panel, render_svg
from tests.helpers.cohorts import make_small_tables

SPECIAL_TEXT = "a\x00\x01\x0b\ufffe$\\bad{$"
ESCAPED_TEXT = r"a\x00\x01\x0b\ufffe$\bad{$"
pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering", "two_inner_folds")


@given(st.lists(st.text("aAiI\u0131ßsS_/.2é\u0301\u1100\u1161\uac00", min_size=1, max_size=3), unique=True))
@example(["P/1", "P.1", "P_1_2", "P_1", "p_1", "\uac00", "\u1100\u1161", "\u0131", "i"])
@example([character * 300 + ending for character in "x漢\U00020000" for ending in "12"])
def test_assign_page_names_is_distinct_on_any_file_system(sample_ids):
    page_names = assign_page_names(sample_ids)
    assert page_names == assign_page_names(reversed(sample_ids))
    for fold_case in (str.upper, str.casefold):
        assert len({unicodedata.normalize("NFD", fold_case(name)) for name in page_names.values()}) == len(sample_ids)
    assert all(len(name.encode()) <= 255 and "/" not in name for name in page_names.values())


def test_prediction_save_indexes_a_valid_page_for_each_patient(tmp_path):
    views, samples = make_small_tables(40)
    model = po.Linear().fit(po.Cohort({"rna": views["rna"]}, samples, outcome="label"))
    sample_ids = ["P/1", "P.1", "P_1_2", "P\x011"]
    cohort = po.Cohort({"rna": views["rna"][:4].set_axis(sample_ids)})
    po.predict(model, cohort, patients=sample_ids, scale="keep").save(tmp_path)
    page_names = pd.read_csv(tmp_path / "page_index.csv", index_col="sample_id")["file"]
    for sample_id, heading in zip(sample_ids, ["P/1", "P.1", "P_1_2", r"P\x011"], strict=True):
        assert f"<h1>Sample {heading}</h1>" in (tmp_path / page_names[sample_id]).read_text(encoding="utf-8")


@given(st.text(st.characters(exclude_characters="<&]")))
@example("".join(map(chr, [*range(32), 0xD800, 0xFFFE, 0xFFFF])))
def test_escape_control_characters_gives_valid_xml(text):
    ElementTree.fromstring(f"<a>{escape_control_characters(text)}</a>")


def test_svg_keeps_control_characters_and_mathtext_as_text():
    with use_plot_style():
        (panel,) = make_single_panel(lambda title, ax: ax.set_title(title), SPECIAL_TEXT)
        assert ESCAPED_TEXT in ElementTree.fromstring(render_svg(panel())).itertext()


def test_plot_keeps_text_literal_on_axes_created_outside_style():
    views, _ = make_small_tables(40)
    exploration = po.explore(po.Cohort({"$\\bad{$\x01": views["rna"]}), factors=2)
    for plot in (po.plot.variance, po.plot.principal_components):
        figure, content = Figure(), io.BytesIO()
        plot(exploration, ax=figure.subplots())
        figure.savefig(content, format="svg")
        ElementTree.fromstring(content.getvalue())
        assert rb"$\bad{$\x01" in content.getvalue()


def test_write_graphml_keeps_nodes_distinct_with_control_characters(tmp_path):
    ends = {"view": "v", "feature": "a\x01", "other_view": "v", "other_feature": "a\x02"}
    links = pd.DataFrame([ends | {"cluster": 1, "kind": "correlation", "correlation": 0.5, "gene_sets": SPECIAL_TEXT}])
    markers = pd.DataFrame({"view": "v", "feature": ["a\x01", "a\x02"], "q_value": [0.01, 0.02]})
    write_graphml(links, markers, tmp_path / "network.graphml")
    graph = nx.read_graphml(tmp_path / "network.graphml")
    assert list(graph.edges(data="gene_sets")) == [(r"v:a\x01", r"v:a\x02", ESCAPED_TEXT)]
    assert graph.nodes[r"v:a\x01"] == {"cluster": 1, "view": "v", "feature": r"a\x01", "q_value": 0.01}


@pytest.mark.slow
@pytest.mark.parametrize("command", ["check", "run --models linear --no-markers --folds 2 --jobs 1 --out β"])
def test_cli_escapes_characters_that_console_lacks(files, monkeypatch, command):
    monkeypatch.chdir(files)
    samples = pd.read_csv("samples.csv")
    samples.assign(label=samples["label"].replace("case", "TGFβ")).to_csv("samples.csv", index=False)
    arguments = f"{command} --view cnv=cnv.csv --samples samples.csv --outcome label"
    invocation = CliRunner(charset="cp1252").invoke(app, arguments, catch_exceptions=False)
    assert invocation.exit_code == 0
    assert re.search(r"TGF\\u03b2", invocation.output)
    assert all("TGFβ" in path.read_text(encoding="utf-8") for path in files.glob("β/predictions.csv"))
