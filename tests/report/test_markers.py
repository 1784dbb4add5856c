"""What a report says of markers, contrasts, gene sets and their tests."""

import base64
import gzip
import json
import re
from dataclasses import replace
from functools import cache

import pytest

import polyomic as po
from polyomic.findings.contrasts import is_ratio_unit
from polyomic.report.figures import render_study_figures
from polyomic.report.html import write_report
from polyomic.report.lookup import encode_feature_lookup
from tests.helpers.experiments import N_CHANGED, make_experiment
from tests.helpers.paths import FIXTURES
from tests.helpers.reports import read_page

pytestmark = pytest.mark.usefixtures("stub_svg_rendering")


@cache
def get_three_class_result():
    return po.find_markers(make_experiment(labels=("control", "other", "treated")))


def render_text(findings, directory):
    write_report(findings, [], directory)
    return " ".join(read_page(directory).split())


def decode_lookup(findings, max_bytes):
    return json.loads(gzip.decompress(base64.b64decode(encode_feature_lookup(findings, max_bytes))))


@pytest.mark.parametrize(
    ("unit", "expected"),
    [
        ("fold change", True),
        ("hazard ratio for a doubling", True),
        ("conditional odds ratio", True),
        ("ratio of fold change", True),
        ("log fold change", False),
        ("difference in difference, for one unit of concentration", False),
    ],
)
def test_is_ratio_unit_tells_ratios_from_differences(unit, expected):
    assert is_ratio_unit(unit) == expected


def test_report_has_volcano_and_gene_sets_for_each_contrast(tmp_path):
    (tmp_path / "genes.csv").write_text("id,symbol\n" + "".join(f"g{i:03d},GENE{i}\n" for i in range(200)))
    sets = {"raised": range(0, N_CHANGED, 2), "others": range(N_CHANGED, 200)}
    (tmp_path / "sets.gmt").write_text(
        "".join(f"{name}\t\t" + "\t".join(f"GENE{i}" for i in genes) + "\n" for name, genes in sets.items())
    )
    result = po.find_markers(
        make_experiment(4, labels=("control", "other", "treated")),
        gene_sets=tmp_path / "sets.gmt",
        annotations={"rna": tmp_path / "genes.csv"},
    )
    titles = {"contrast_volcano": [], "enrichment": []}
    for panel in render_study_figures(result):
        titles.get(panel.name, []).extend(re.findall(r"\w+ vs \w+", panel.alt_text))

    assert titles["contrast_volcano"] == result.tables["contrasts"]["contrast"].unique().tolist()
    assert len(titles["contrast_volcano"]) == 6
    assert {"treated vs rest", "control vs treated", "other vs treated"} <= set(titles["enrichment"])
    assert "control vs other" not in titles["enrichment"]
    assert result.markers.set_index("feature").at["g007", "genes"] == "GENE7"


def test_report_counts_plots_and_rows_that_it_leaves_out(tmp_path, monkeypatch):
    monkeypatch.setattr("polyomic.report.rendering.MAX_FIGURE_PANELS", 2)
    monkeypatch.setattr("polyomic.report.markers._MAX_CONTRAST_ROWS", 10)
    result = get_three_class_result()
    page = result.save(tmp_path).read_text(encoding="utf-8")

    assert "Only 2 of the 6 plots" in page
    assert f"10 of {(result.tables['contrasts']['q_value'] < 0.05).sum()} rows" in page


def test_methods_paragraph_describes_tests_of_each_release(tmp_path):
    current = render_text(get_three_class_result(), tmp_path)
    assert "rna were tested by a moderated F-test with a mean-variance trend [1]" in current
    assert not re.search("half-samples|cross-validation|TRIPOD", current.partition("<script")[0])
    for name, expected in (("format1_result", "60% of 50 half"), ("format2/results/label", "60% of 100 half")):
        earlier = render_text(po.read_findings(FIXTURES / name), tmp_path)
        assert "its rank association with the outcome" in earlier
        assert expected in earlier
        assert "Smyth" not in earlier


def test_lookup_has_contrasts_but_no_values_of_small_groups():
    lookup = decode_lookup(get_three_class_result(), 10**6)
    row = lookup["feature"].index("g000")
    changes = {
        contrast["name"]: contrast["change"][contrast["row"].index(row)]
        for contrast in lookup["contrasts"]
        if row in contrast["row"]
    }

    assert changes["control vs treated"] == pytest.approx(-3, abs=0.7)
    assert "control vs other" not in changes
    assert lookup["groups"] == []


def test_lookup_keeps_withheld_features_if_not_all_fit():
    result = get_three_class_result()
    markers = result.markers.assign(depends_on=result.markers["depends_on"].mask(result.markers.index == 199, "plate"))
    lookup = decode_lookup(replace(result, tables=result.tables | {"markers": markers}), 2000)

    assert len(lookup["feature"]) < 200
    assert lookup["depends_on"][lookup["feature"].index(markers.at[199, "feature"])] == "plate"
