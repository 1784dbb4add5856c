"""PDF and PNG files of a saved result's figures."""

import re

import pytest
from PIL import Image
from typer.testing import CliRunner

import polyomic as po
from polyomic.cli import app
from tests.helpers.browsers import launch_chromium
from tests.helpers.cohorts import make_small_cohort


@pytest.mark.slow
def test_report_exports_every_figure_until_result_is_replaced(tmp_path):
    result = po.find_markers(make_small_cohort(effect=0), jobs=1)
    directory = result.save(tmp_path).parent / "figures"
    assert "polyomic report DIR --export-figures" in (tmp_path / "report.html").read_text(encoding="utf-8")
    svg_paths = sorted(directory.iterdir())

    assert CliRunner().invoke(app, ["report", str(tmp_path), "--export-figures"]).exit_code == 0

    assert len(list(directory.iterdir())) == 3 * len(svg_paths) > 0
    for path in svg_paths:
        with Image.open(path.with_suffix(".png")) as image:
            assert image.info["dpi"] == pytest.approx((300, 300), abs=0.01)
            assert round(image.width / 300 * 25.4) in (89, 183)
        pdf = path.with_suffix(".pdf").read_bytes()
        assert b"/FontFile2" in pdf  # an embedded TrueType font
        assert b"/Type3" not in pdf
    (directory / "roc.pdf").write_text("a user's own file")
    result.save(tmp_path, overwrite=True)
    assert sorted(directory.iterdir()) == sorted([*svg_paths, directory / "roc.pdf"])


@pytest.mark.slow
def test_pdf_button_prints_only_its_figure_at_column_width(tmp_path):
    report_path = po.find_markers(make_small_cohort(effect=0), jobs=1).save(tmp_path)
    with launch_chromium() as chromium:
        chromium.open(report_path)
        page = chromium.page
        title = page.title()
        page.evaluate("window.print = () => {}")
        page.locator("#volcano-figure button", has_text="PDF").first.click()
        pdf = page.pdf(prefer_css_page_size=True)
        assert (page.title(), page.locator("body > svg").count()) == (title, 0)

    (width,) = re.findall(rb"/MediaBox \[0 0 ([\d.]+)", pdf)
    assert round(float(width) / 72 * 25.4) == 89
    assert b"/FontFile2" in pdf
