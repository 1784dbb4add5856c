"""Run the study that docs/study.md describes, and redraw that page's figures. It needs chromium on the path."""

import shutil
import sys
import tempfile
from pathlib import Path

from common import SURVIVAL_ROLES, read_shared_cohort
from playwright.sync_api import sync_playwright

import polyomic as po

FIGURE_DIRECTORY = Path(__file__).parents[1] / "docs" / "figures"
FIGURE_NAMES = ("risk_groups", "risk_groups_2", "decision_curve", "volcano", "panel_curve")


def take_screenshots(report_path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1150, "height": 740})
        page.goto(report_path.as_uri())
        page.screenshot(path=FIGURE_DIRECTORY / "summary.png")
        page.fill("#feature-query", "hsa-mir-21")
        page.locator("#feature .plot").wait_for()
        page.locator("#feature").screenshot(path=FIGURE_DIRECTORY / "look_up.png")


if __name__ == "__main__":
    cohort = read_shared_cohort("tcga_kirc", covariates=["age", "sex", "stage"], confounders=(), **SURVIVAL_ROLES)
    study = po.run(cohort, title="Survival in clear-cell kidney cancer")
    print(study, *study.answers(), sep="\n")
    with tempfile.TemporaryDirectory() as temporary_directory:
        report_path = study.save(Path(sys.argv[1] if sys.argv[1:] else temporary_directory).resolve(), overwrite=True)
        take_screenshots(report_path)
        for name in FIGURE_NAMES:
            shutil.copy(report_path.parent / "figures" / f"{name}.svg", FIGURE_DIRECTORY)
