"""The layout of figures with awkward names and values, and the content of volcano plots and ROC legends."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

import polyomic as po
from polyomic.plot.drawing import add_legend, draw_lollipops, set_row_labels
from polyomic.plot.heat_maps import draw_column_classes, draw_z_scores
from polyomic.plot.labels import set_labels
from polyomic.plot.layout import ColumnFigure
from polyomic.plot.style import make_group_styles, use_plot_style
from polyomic.plot.text_metrics import measure_text_width
from polyomic.plot.validation import style_plot_function
from tests.helpers.cohorts import make_small_tables
from tests.helpers.figures import find_layout_faults


@cache
def get_findings():
    return po.read_findings(Path(__file__).parents[1] / "fixtures" / "format2" / "results" / "label")


def draw_figure(plot, *arguments):
    with use_plot_style():
        return plot(*arguments, ax=ColumnFigure().add_subplot())


def make_names(rng, count, max_words):
    words = ["HALLMARK", "OXIDATIVE", "miR-21", "of", "Lachnospiraceae", "C16.0"]
    return ["_".join([*rng.choice(words, rng.integers(1, max_words + 1)), str(index)]) for index in range(count)]


def test_find_layout_faults_detects_each_fault():
    ax = Figure(figsize=(2, 2)).add_axes((0, 0, 1, 1))
    ax.imshow([[0, 1]])
    for _ in range(2):
        ax.text(0.5, 0, "name…", size=6)
    faults = " ".join(find_layout_faults(ax.figure))
    for expected in ("size is", "6.0 pt", "clipped", "truncated", "overlaps", "x-axis", "y-axis", "no colour bar"):
        assert expected in faults


@use_plot_style()
def test_measure_text_width_matches_shaped_text():
    for text in ("HALLMARK_TNFA_SIGNALING (rna)", "−log10(p) of β-alanine"):
        expected = text_to_path.get_text_width_height_descent(text, FontProperties(size=7), ismath=False)[0]
        assert measure_text_width(text) == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("seed", range(6))
def test_layout_fits_rows_with_any_names_and_magnitudes(seed):
    rng = np.random.default_rng(seed)
    groups = make_names(rng, 1 + seed, 3)

    @style_plot_function
    def plot_rows(ax):
        values = pd.Series(rng.normal(size=1 + 3 * seed) * 10.0 ** (3 * seed - 6))
        add_legend(ax, draw_lollipops(ax, values, rng.choice(groups, len(values)), make_group_styles(groups)))
        set_row_labels(ax, make_names(rng, len(values), 1 + 2 * seed))
        set_labels(ax, title=make_names(rng, 1, 10)[0], xlabel=make_names(rng, 1, 10)[0])
        return ax

    assert find_layout_faults(draw_figure(plot_rows).figure) == []


@pytest.mark.parametrize("class_sizes", [(40, 60), (500, 2, 2, 3), (5,) * 30])
def test_heat_map_names_every_class_without_overlap(class_sizes):
    rng = np.random.default_rng(0)
    names = make_names(rng, len(class_sizes), 2)

    @style_plot_function
    def plot_heat_map(ax):
        draw_z_scores(ax, pd.DataFrame(rng.normal(size=(3, sum(class_sizes))), index=make_names(rng, 3, 6)))
        draw_column_classes(ax, pd.Series(np.repeat(names, class_sizes)), names)
        return ax

    ax = draw_figure(plot_heat_map)
    texts = ax.get_legend().texts if ax.get_legend() else ax.get_xticklabels()
    assert [text.get_text().replace("\n", "") for text in texts] == names
    assert find_layout_faults(ax.figure) == []


@pytest.mark.parametrize("spread", [0, 0.02, 0.5])
def test_volcano_names_top_markers_without_overlap(spread):
    rng = np.random.default_rng(0)
    signs = np.resize([1, -1], 400)
    is_marker = np.arange(400) < 40
    markers = pd.DataFrame(
        {
            "view": "rna",
            "feature": [f"GENE{index}" for index in range(400)],
            "change": 2 ** np.where(is_marker, signs * (2 + spread * rng.normal(size=400)), rng.normal(0, 0.3, 400)),
            "change_unit": "fold change",
            "p_value": np.sort(np.where(is_marker, 10 ** rng.normal(-9, 3 * spread, 400), rng.uniform(size=400))),
            "q_value": np.where(is_marker, 0.01, 0.5),
            "is_marker": is_marker,
            "direction": np.where(signs > 0, "higher in case", "lower in case"),
            "depends_on": None,
        }
    )
    ax = draw_figure(po.plot.volcano, replace(get_findings(), tables={"markers": markers}))

    names = [text.get_text() for text in ax.texts]
    assert names[:4] == ["GENE0", "GENE1", "GENE2", "GENE3"]
    assert set(names) <= set(markers["feature"][:10])
    assert len(names) >= 8 or spread < 0.5  # a name without a free position is omitted
    rows = markers.set_index("feature").loc[names]
    leader_starts = [segment[0] for segment in ax.collections[-1].get_segments()]
    np.testing.assert_allclose(leader_starts, np.column_stack([np.log2(rows["change"]), -np.log10(rows["p_value"])]))
    assert find_layout_faults(ax.figure) == []


def test_roc_legend_gives_score_and_interval_of_table():
    findings = get_findings()
    value, low, high = findings.primary.loc[findings.headline, ["value", "low", "high"]]
    legend = draw_figure(po.plot.roc, findings).get_legend()
    assert legend.texts[0].get_text().endswith(f": AUC {value:.2f} (95% CI {low:.2f}–{high:.2f})")


def test_volcano_names_annotated_feature_by_its_only_gene():
    findings = get_findings()
    markers = findings.markers[findings.markers["view"] == findings.markers["view"].iloc[0]].sort_values("p_value")
    markers = markers.assign(is_marker=np.arange(len(markers)) < 2, genes=None)
    markers.loc[markers.index[:2], "genes"] = ["TP53", "HBA1 HBA2"]
    ax = draw_figure(po.plot.volcano, replace(findings, tables={"markers": markers}))
    assert [text.get_text() for text in ax.texts] == ["TP53", markers["feature"].iloc[1]]


def test_factor_loadings_says_so_if_all_are_zero():
    explored = po.explore(po.Cohort({"rna": make_small_tables(40)[0]["rna"]}), factors=2)
    tables = explored.tables | {"loadings": explored.tables["loadings"].assign(factor_1=0.0)}
    ax = draw_figure(po.plot.factor_loadings, replace(explored, tables=tables))
    assert ax.get_title() == "Factor 1: all loadings are 0"
