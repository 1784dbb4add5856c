"""The sections on gene sets, feature clusters and the panel, in a real browser."""

import io
import re
from dataclasses import replace

import pandas as pd
import pytest

import polyomic as po
from polyomic.report.html import write_report
from tests.helpers import browsers
from tests.helpers.noisy_intensities import FEATURES, QUIET_MARKERS, SIGNAL_FEATURES, make_noisy_tables
from tests.helpers.pathways import write_gene_sets

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("sections")]
READ_ROWS = "return $$('{} tbody tr').map((row) => [...row.cells].map((cell) => cell.textContent))"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    directory = tmp_path_factory.mktemp("study")
    gene_sets = write_gene_sets(directory / "sets.gmt", {"<i>up</i>": SIGNAL_FEATURES, "null": FEATURES[80:]})
    cohort = po.Cohort(*make_noisy_tables(), outcome="label", group="none")
    settings = {"kinds": {"protein": "log_intensity"}, "gene_sets": [gene_sets]}
    result = po.run(cohort, models="linear", folds=2, jobs=1, **settings)
    return result, result.save(directory / "result")


@pytest.fixture(scope="module")
def browser():
    with browsers.launch_chromium() as chromium:
        yield chromium


def get_table_selector(name):
    return f'.table:has(a[download="{name}.csv"])'


def download_table(browser, name):
    _, content = browser.download(f"""$('a[download="{name}.csv"]').click()""")
    return pd.read_csv(io.BytesIO(content))


@pytest.mark.parametrize("width", [1280, 390])
def test_gene_set_row_expands_to_whole_leading_edge(study, browser, width):
    _, report = study
    browser.open(report, width)
    table = get_table_selector("gene_sets")
    get_genes = f"return getVisibleTexts('{table} .members > span')"
    browser.page.click("#pathways > details > summary")
    assert browser.run(get_genes) == []

    browser.page.click(f"{table} .members > summary")

    (genes,) = browser.run(get_genes)
    assert sorted(genes.split()) == SIGNAL_FEATURES
    assert browser.run(READ_ROWS.format(table))[0][:3] == ["<i>up</i>", "protein", "higher in case"]
    assert download_table(browser, "gene_sets")["genes"][0] == genes
    assert genes in pd.read_csv(report.parent / "enrichment.csv")["genes"].tolist()
    assert browser.run("return document.documentElement.scrollWidth") <= width
    assert browser.errors == []


def test_cluster_rows_list_every_member(study, browser):
    result, report = study
    browser.open(report)

    cells = browser.run(f"""
        expandAll();
        return $$('{get_table_selector("clusters")} tbody tr').map(
          (row) => (row.querySelector('.members > span') ?? row.lastElementChild).innerText)""")

    expected = result.tables["clusters"].groupby("cluster")["feature"].agg(set).tolist()
    assert [set(re.findall(r"(\w+) \(protein\)", text)) for text in cells] == expected
    assert len(download_table(browser, "clusters")) == len(result.tables["clusters"])


def test_panel_references_are_absent_from_table_of_markers(study, browser):
    _, report = study
    browser.open(report)

    marker_names = {row[0] for row in browser.run(READ_ROWS.format("#markers"))}
    rows = browser.run(READ_ROWS.format(get_table_selector("panel")))

    references = {feature: marker for feature, _, role, marker, _ in rows if role == "reference"}
    assert marker_names >= set(QUIET_MARKERS)
    assert list(references.values()) == ["no"] * 3
    assert marker_names.isdisjoint(references)
    assert "None of them is a marker" in browser.run("return $('#reference-features').innerText")


def test_panel_section_warns_of_reference_that_is_marker(study, tmp_path):
    result, _ = study
    features = pd.DataFrame({"view": "protein", "feature": QUIET_MARKERS, "is_reference": [False, False, True]})
    write_report(replace(result, tables=result.tables | {"panel_features": features}), [], tmp_path)
    assert f"However, {QUIET_MARKERS[2]} is a marker" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_page_has_fewer_whole_rows_when_gene_lists_are_large(study, tmp_path):
    result, _ = study
    genes = " ".join(f"GENE{number}" for number in range(500))
    rows = result.tables["enrichment"].iloc[[0] * 3000].assign(genes=genes, overlap=500).reset_index(drop=True)
    write_report(replace(result, tables=result.tables | {"enrichment": rows}), [], tmp_path)

    page = (tmp_path / "report.html").read_text(encoding="utf-8")

    assert len(page) < 1_000_000
    assert f"only the top {page.count(genes)} of 3,000 rows. enrichment.csv has all" in page
