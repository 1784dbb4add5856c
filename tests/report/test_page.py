"""The report in real browsers."""

import io
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from pypdf import PdfReader

import polyomic as po
from tests.helpers import browsers
from tests.helpers.cohorts import ROLES
from tests.helpers.reports import LONG_NAME, SPECIAL_NAMES, get_incomplete_study, get_study, make_tables

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("report"), pytest.mark.usefixtures("one_random_panel")]
SECTIONS = [
    "Summary",
    "Predictions",
    "Markers",
    "Across views",
    "Look up",
    "Panel",
    "Models",
    "Views",
    "Pathways",
    "Projections",
]
TASK_SECTIONS = {
    "classification": {"Calibration", "Contrasts"},
    "regression": {"Calibration", "Sample size"},
    "survival": {
        "Sites",
        "Clinical utility",
        "Cox regression",
        "Subgroups",
        "Selectors",
        "Prognosis",
        "Pathway scores",
    },
}
MARKER_TABLE = "#markers .table"


@pytest.fixture(scope="module")
def chromium():
    with browsers.launch_chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    with browsers.launch_firefox(tmp_path_factory.mktemp("firefox")) as browser:
        yield browser


@pytest.fixture(params=["chromium", "firefox"])
def browser(request):
    browser = request.getfixturevalue(request.param)
    yield browser
    assert browser.errors == []


def open_report(browser, task, **options):
    result, directory = get_study(task)
    browser.open(directory / "report.html", **options)
    return result


@pytest.mark.parametrize("task", ROLES)
def test_navigation_link_expands_its_section(browser, task):
    open_report(browser, task)
    links = browser.run("return getVisibleTexts('nav a')")
    assert [link for link in links if link not in TASK_SECTIONS[task]] == [
        *SECTIONS,
        "Data check",
        "Methods",
        "For the submission",
        "Glossary",
    ]
    assert TASK_SECTIONS[task] < set(links)
    assert browser.run("return getVisibleTexts('#models th')") == []
    assert "covariates alone" in browser.run("""$('a[href="#models"]').click(); return getVisibleTexts('#models th')""")
    assert browser.run("return $$('main i, main u').length + getVisibleTexts('main b').includes('x')") == 0
    assert all(len(text) > 15 for text in browser.run("return $$('.plot').map((element) => element.ariaLabel)"))


def test_first_screen_shows_scores_and_recommendations(browser):
    result = open_report(browser, "survival")
    assert browser.run("return $('.two-columns').getBoundingClientRect().bottom") < 800
    track, dot_positions = browser.run("""
        const getCentre = (element) => (({ left, right }) => (left + right) / 2)(element.getBoundingClientRect());
        return [$('.track').getBoundingClientRect().toJSON(), $$('.score').map(getCentre)]""")
    scores = result.primary.loc[["selected", "covariates"], "value"]
    pixels_per_unit = (track["right"] - np.array(dot_positions)) / (1 - scores)
    assert pixels_per_unit.iloc[0] == pytest.approx(pixels_per_unit.iloc[1], rel=0.03)
    text = " ".join(browser.run("return getVisibleTexts('#summary > :not(details)')"))
    assert f"age alone: {scores['covariates']:.3f}" in " ".join(text.split())
    assert not re.search(r"\bviews?\b|fusion|held.out|selected", text)
    assert all(term in text for term in ("(cross-validation)", "(95% confidence interval, CI)", "(covariates)"))


def test_table_sorts_by_unrounded_values(browser):
    markers = open_report(browser, "regression").markers.query("is_marker").set_index("feature")
    assert markers["q_value"].map("{:.1g}".format).nunique() < markers["q_value"].nunique()
    for sign in (1, -1):
        names = browser.run(
            f"""$('{MARKER_TABLE} [aria-label="Sort by FDR"]').click();
            return getVisibleTexts('{MARKER_TABLE} tbody th')"""
        )
        assert (sign * markers.loc[names, "q_value"]).is_monotonic_increasing


def test_marker_table_sorts_and_filters_deferred_rows(chromium, monkeypatch, tmp_path):
    result = get_study("classification").result
    markers = result.markers.query("is_marker").set_index("feature")
    monkeypatch.setattr("polyomic.report.long_tables._INITIAL_ROW_COUNT", 2)
    monkeypatch.setattr("polyomic.report.rendering.render_svg", lambda figure: "<svg></svg>")
    chromium.open(result.save(tmp_path))
    assert chromium.run(f"return getVisibleTexts('{MARKER_TABLE} tbody th')") == markers.index[:2].tolist()

    names = chromium.run(f"""await $('{MARKER_TABLE} th:has([aria-label="Sort by FDR"])').onclick();
        return getVisibleTexts('{MARKER_TABLE} tbody th')""")

    assert sorted(names) == sorted(markers.index)
    assert markers.loc[names, "q_value"].is_monotonic_increasing
    assert set(
        chromium.run(
            f"await typeText('{MARKER_TABLE} input', '<I>CNV 0.'); return getVisibleTexts('{MARKER_TABLE} tbody th')"
        )
    ) == set(SPECIAL_NAMES)


def test_table_filter_reports_hidden_rows(browser):
    open_report(browser, "classification")
    visible_names = browser.run(
        f"await typeText('{MARKER_TABLE} input', '<I>CNV 0.'); return getVisibleTexts('{MARKER_TABLE} tbody th')"
    )
    assert set(visible_names) == set(SPECIAL_NAMES)
    (status,) = browser.run(
        f"await typeText('{MARKER_TABLE} input', 'Roseburia'); return getVisibleTexts('{MARKER_TABLE} .filtered')"
    )
    assert re.fullmatch(r"Filtered by “Roseburia”: 0 of \d+ rows. Look up, .*", status)


def test_lookup_shows_result_and_medians_of_any_feature(browser):
    markers = open_report(browser, "classification").markers.set_index("feature")
    views, samples = make_tables()

    def look_up_feature(text):
        return " ".join(
            browser.run(
                f"await typeText('#feature-query', {text!r}); return getVisibleTexts('#matches, #feature > :is(h3, p)')"
            )
        )

    assert "None of the 116 measured features matches" in look_up_feature("Roseburia")
    assert "It was not tested" in look_up_feature("CONSTANT")
    assert (
        f"{SPECIAL_NAMES[0]} (_<i>cnv) It is a marker: {markers.at[SPECIAL_NAMES[0], 'direction']}"
        in look_up_feature(SPECIAL_NAMES[0])
    )
    match = re.search(r"not shown to be associated with the outcome \(FDR = ([\d.]+)", look_up_feature("rna099"))
    assert float(match[1]) == pytest.approx(markers.at["rna099", "q_value"], rel=0.05)
    medians = dict(re.findall(r"(\S+): median (-?[\d.]+)", browser.run("return $('#feature .plot').ariaLabel")))
    expected = views["rna"]["rna099"].groupby(samples["label"]).median()
    assert_allclose(pd.Series(medians).astype(float)[expected.index], expected, atol=0.05)  # half the rounding step
    assert browser.run("return $$('#feature b, #feature i').length") == 0


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("N-acetylglutamic acid", "N.acetylglutamic.acid"),
        ("il-1 r4", "IL.1.R4"),
        ("IL1R4", "IL.1.R4"),
        ("2-Hydroxybutyrate", "X2.hydroxybutyrate"),
        ("TNF-α", "TNF.a"),
        ("TNF alpha", "TNF.a"),
        ("TGF beta 1", "TGF-β1"),
        ("IFNγ", "IFN.gamma"),
    ],
)
def test_lookup_and_filter_ignore_spelling_of_name(chromium, query, expected):
    chromium.open(get_incomplete_study().directory / "report.html")
    heading, names = chromium.run(f"""
        await typeText('#feature-query', {query!r});
        const filter = $('{MARKER_TABLE} .tools').appendChild(document.createElement('input'));
        filter.value = {query!r};
        filterRows(filter);
        return [$('#feature h3').textContent, getVisibleTexts('{MARKER_TABLE} tbody th')]""")
    assert (heading, names, chromium.errors) == (f"{expected} (rna)", [expected], [])


def test_settings_show_in_syntax_of_chosen_interface(browser):
    browser.open(get_incomplete_study().directory / "report.html")
    script = "getVisibleTexts('#open-assumptions code')"

    assert browser.run(f"return {script}") == ["--confounders origin", "--traits origin"]
    assert "`" not in browser.run("expandAll(); return $('main').innerText")
    for interface, expected in {"app": "Biological traits: origin", "python": "traits=['origin']"}.items():
        choice = f"$('.interface select').value = '{interface}'; $('.interface select').onchange();"
        assert browser.run(f"{choice} return {script}")[1] == expected


def test_download_gives_figures_and_unrounded_tables(browser):
    result = open_report(browser, "classification")
    name, svg = browser.download("$$('#volcano-figure button')[0].click()")
    assert name == "volcano.svg"
    assert "not a marker" in "".join(ElementTree.fromstring(svg).itertext())
    for script in ("$$('#volcano-figure button')", "await typeText('#feature-query', 'rna099'); $$('#feature button')"):
        name, png = browser.download(f"{script}[1].click()")
        image = Image.open(io.BytesIO(png))
        assert (name[-4:], image.format) == (".png", "PNG")
        assert image.width > 900
        assert image.info["dpi"] == pytest.approx((300, 300), abs=0.01)
        assert 0.01 < (np.array(image.convert("L")) < 200).mean() < 0.5

    def download_table(selector):
        return pd.read_csv(io.BytesIO(browser.download(f"expandAll(); $('{selector} a[download]').click()")[1]))

    scores = download_table("#models").set_index("Model")
    assert_allclose(scores[["AUC", "AUC, low", "AUC, high"]], result.primary[["value", "low", "high"]], rtol=1e-9)
    markers = download_table(MARKER_TABLE)
    assert_allclose(markers["q_value"], result.markers.query("is_marker")["q_value"], rtol=1e-9)
    assert "'=1+1" in set(markers["feature"])
    assert len(download_table("#panel")) == len(result.panel.features_)


@pytest.mark.parametrize("task", ROLES)
def test_page_stays_legible_at_phone_width(browser, task):
    open_report(browser, task, width=390)
    assert browser.run("expandAll(); return document.documentElement.scrollWidth") <= 390
    sizes = browser.run("""
        const getZoom = ({ a, b }) => Math.hypot(a, b);
        return $$('svg text').map(
            (text) => parseFloat(getComputedStyle(text).fontSize) * getZoom(text.getScreenCTM()))""")
    assert min(sizes) >= 8
    assert browser.run("scrollTo(0, 5000); return $('nav').getBoundingClientRect().top") == 0
    name, scroll_offset = browser.run(f"""
        const scroller = $('{MARKER_TABLE} .scroll');
        scroller.scrollLeft = 9999;
        return [$('{MARKER_TABLE} tbody th').getBoundingClientRect().toJSON(), scroller.scrollLeft]""")
    assert scroll_offset > 200
    assert 0 <= name["left"] < name["right"] < 200


@pytest.mark.parametrize("width", [390, 1280])
def test_page_shows_hint_for_exactly_what_scrolls(browser, width):
    open_report(browser, "survival", width=width)
    scrollers, has_menu_hint, has_hint_at_end = browser.run("""
        const waitForLayout = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve, 50)));
        const hasMenuHint = () => getComputedStyle($('nav'), '::after').content !== 'none';
        expandAll();
        await waitForLayout();
        const scrollers = $$('.scroll').map((element) =>
          [element.scrollWidth > element.clientWidth + 1, element.previousElementSibling.innerText.includes('→')]);
        const hasHintAtStart = hasMenuHint();
        $('nav').scrollLeft = 9999;
        await waitForLayout();
        return [scrollers, hasHintAtStart, hasMenuHint()]""")
    assert all(overflows == has_hint for overflows, has_hint in scrollers)
    assert (has_menu_hint, has_hint_at_end) == (width == 390, False)
    assert width > 390 or sum(overflows for overflows, _ in scrollers) > 5


def test_print_repeats_headers_and_keeps_names_and_filter(browser):
    open_report(browser, "classification")
    browser.run(f"""
        const body = $('{MARKER_TABLE} tbody');
        body.append(...[...body.rows, ...body.rows, ...body.rows].map((row) => row.cloneNode(true)));
        const marked = {{ style: 'height: 40px', textContent: 'AROW' }};
        $$('{MARKER_TABLE} td:last-child').forEach((cell) => Object.assign(cell, marked));
        await typeText('{MARKER_TABLE} input', 'rna')""")
    pages = [re.sub(r"\s", "", page.extract_text()) for page in PdfReader(io.BytesIO(browser.print_to_pdf())).pages]
    with_rows = [page for page in pages if "AROW" in page]
    assert len(with_rows) > 1
    assert all("FeatureViewDirection" in page for page in with_rows)
    for text in (LONG_NAME, "by“rna”", "TRIPOD+AI"):
        assert text in "".join(pages)
    assert "Scroll" not in "".join(pages)


@pytest.mark.parametrize("has_touch", [False, True])
def test_volcano_point_shows_name_and_opens_lookup(chromium, has_touch):
    markers = open_report(chromium, "regression", width=390, has_touch=has_touch).markers
    page = chromium.page
    panel = page.locator("#volcano-figure .panel").first
    panel.scroll_into_view_if_needed()
    boxes = [dot.bounding_box() for dot in panel.locator("[id^=PathCollection] use").all()]
    top = min(boxes, key=lambda box: box["y"])
    (page.touchscreen.tap if has_touch else page.mouse.move)(top["x"] + top["width"] / 2, top["y"] + top["height"] / 2)
    top_feature = markers.query("view == 'rna'").nsmallest(1, "p_value")["feature"].item()
    assert panel.locator(".name").inner_text() == top_feature
    panel.locator(".name").click()
    assert page.locator("#feature h3").inner_text() == f"{top_feature} (rna)"


def test_page_navigates_and_downloads_without_scripts(chromium):
    open_report(chromium, "survival", java_script_enabled=False)
    page = chromium.page
    page.get_by_role("link", name="Models", exact=True).click()
    page.locator("#models summary").click()
    assert page.locator("#scores-figure svg").is_visible()
    assert page.locator("input:visible, button:visible").count() == 0
    with page.expect_download() as download_info:
        page.locator("#models a[download]").first.click()
    assert download_info.value.suggested_filename == "scores.csv"


def test_lookup_keeps_top_features_when_page_is_full(chromium, monkeypatch, tmp_path):
    result = get_study("classification").result
    monkeypatch.setattr("polyomic.report.html._MAX_PAGE_BYTES", 0)
    monkeypatch.setattr("polyomic.report.html._MIN_LOOKUP_BYTES", 5000)
    monkeypatch.setattr("polyomic.report.rendering.render_svg", lambda figure: "<svg></svg>")
    chromium.open(result.save(tmp_path))
    assert chromium.run("return $('#features').textContent.length") <= 5000
    top_feature = po.read_findings(tmp_path).markers.nsmallest(1, "p_value")["feature"].item()
    status = chromium.run(f"await typeText('#feature-query', {top_feature!r}); return $('#matches').textContent")
    assert re.match(r"\d+ of the \d\d most significant of 116 features", status)
    assert chromium.run("return $('#feature h3').textContent").startswith(f"{top_feature} (")
