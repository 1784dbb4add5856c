"""Each count and verdict that two outputs show, against the input files and the saved tables."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from tests.helpers.reports import get_incomplete_study, read_page

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("report"), pytest.mark.usefixtures("one_random_panel")]


def read_table(name):
    return pd.read_csv(get_incomplete_study().directory / f"{name}.csv")


def get_section_html(section_id):
    page = read_page(get_incomplete_study().directory)
    return re.search(rf'<section id="{section_id}".*?</section>', page, re.DOTALL)[0]


def get_section_text(section_id):
    text = re.sub(r"<svg.*?</svg>|<[^>]+>", " ", get_section_html(section_id), flags=re.DOTALL)
    return " ".join(html.unescape(text).split())


def get_page_table(section_id, index_title):
    """Return the cells of the section's table whose first header is `index_title`, as text."""
    for table in re.findall(r"<table>.*?</table>", get_section_html(section_id), re.DOTALL):
        rows = [re.findall(r"<t[hd][^>]*>(.*?)</t[hd]>", row) for row in table.partition("<tr>")[2].split("<tr>")]
        if rows[0][0] == index_title:
            return pd.DataFrame(rows[1:], columns=rows[0]).set_index(index_title)
    raise KeyError(index_title)


def find_counts(pattern, text):
    return {int(count.replace(",", "")) for count in re.findall(pattern.replace("#", r"(\d[\d,]*)"), text)}


def test_sample_and_event_counts_agree():
    study = get_incomplete_study()
    samples = study.samples.dropna(subset="time")
    n_samples, n_events = len(samples), samples["event"].sum()
    table_one = get_page_table("data-check", "Characteristic")
    risk_groups = get_page_table("predictions", "Group")
    view_sizes = {name: len(view.index.intersection(samples.index)) for name, view in study.views.items()}

    assert find_counts("(?:in|Of) # samples", get_section_text("summary")) == {n_samples}
    assert find_counts("# had the event", get_section_text("summary")) == {n_events}
    for text in (get_section_text("data-check"), study.terminal_output):
        assert find_counts("# samples; the outcome", text) == {n_samples}
        assert find_counts("with # events", text) == {n_events}
    assert find_counts("Left out # samples", get_section_text("data-check")) == {len(study.samples) - n_samples}
    assert n_samples in find_counts("# samples", get_section_text("methods"))
    assert table_one.loc["samples, n", ["all samples", "event"]].astype(int).tolist() == [n_samples, n_events]
    assert table_one.loc["subjects, n", "all samples"] == str(samples["subject"].nunique())
    assert find_counts("from # subjects", get_section_text("summary")) == {samples["subject"].nunique()}
    assert risk_groups[["Samples", "Events, whole follow-up"]].astype(int).sum().tolist() == [n_samples, n_events]
    assert read_table("predictions")["sample_id"].nunique() == len(read_table("held_out_samples")) == n_samples
    assert get_page_table("data-check", "View")["Samples"].astype(int).to_dict() == view_sizes
    assert table_one.loc["mutation, measured", "all samples"].startswith(f"{view_sizes['mutation']} (")
    assert view_sizes["mutation"] < n_samples < len(study.samples)


def test_feature_and_marker_counts_agree():
    study = get_incomplete_study()
    features = read_table("markers")
    n_measured = sum(view.shape[1] for view in study.views.values())
    n_tested = len(read_table("contrasts").drop_duplicates(["view", "feature"]))
    n_markers, n_withheld = features["is_marker"].sum(), features["depends_on"].count()
    summary, marker_section = get_section_text("summary"), get_section_text("markers")

    assert n_tested < len(features) < n_measured
    assert min(n_markers, n_withheld) > 1
    assert find_counts("# omics measurements", summary) == {n_measured}
    for text in (summary, marker_section, study.terminal_output):
        assert f"Of {n_tested} features tested (of {n_measured} measured), {n_markers} are markers" in text
    assert (
        find_counts("# further markers", summary) == find_counts("# would be markers", marker_section) == {n_withheld}
    )
    assert find_counts("# features could not be tested", marker_section) == {n_measured - n_tested}
    assert find_counts("markers.csv lists #", marker_section) == {len(features) - n_tested}
    assert read_table("marker_tests")["n_tested"].sum() == n_tested
    assert get_page_table("data-check", "View")["Features"].astype(int).sum() == n_measured
    assert len(get_page_table("markers", "Feature")) == n_markers
    assert pd.to_numeric(get_page_table("views", "Against")["Markers"]).sum() == n_markers


def test_added_value_has_one_sentence_on_page_and_in_terminal():
    (sentence,) = re.findall(r'<p class="verdict">(.*?)</p>', get_section_html("summary"))
    sentence = html.unescape(sentence)
    test = read_table("added_value").iloc[0]

    assert sentence.startswith("The omics add information to age (adjusted p")
    assert f"{test['difference']:+.3f} (95% CI {test['difference_low']:+.3f} to" in sentence
    for text in (get_section_text("views"), get_section_text("cox-regression"), get_incomplete_study().terminal_output):
        assert sentence in " ".join(text.split())


def test_view_verdicts_show_the_p_value_that_decides_them():
    tests = read_table("added_value").iloc[1:]
    cells = get_page_table("views", "View").filter(like="Adds information").to_numpy().T.ravel()

    def adjust_pair_by_holm(p_values):
        return np.minimum(1, np.maximum(p_values, 2 * p_values.min()))

    for _, rows in tests.groupby("beyond"):
        p_values = [np.where(rows[name] > 0, 2 * norm.sf(rows[name]), 1) for name in ("z", "z_adjusted")]
        assert_allclose(rows["p_verdict"], np.maximum(*map(adjust_pair_by_holm, p_values)), rtol=1e-6)
    assert set(tests["verdict"]) > {"yes"}
    for cell, test in zip(cells, tests.itertuples(), strict=True):
        verdict, relation, p_value = re.fullmatch(r"(.*) \(p (.) (.*)\)", html.unescape(cell)).groups()
        assert verdict == test.verdict
        assert (verdict == "yes") == (test.p_verdict < 0.05) == (float(p_value) < 0.05)
        assert relation != "=" or float(p_value) == pytest.approx(test.p_verdict, rel=0.05)
