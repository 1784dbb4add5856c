"""The HTML report of a study."""

from pathlib import Path

from polyomic.findings.redaction import redact_findings
from polyomic.findings.study import NO_FLAGS_MESSAGE, Findings
from polyomic.report import (
    RenderedFigure,
    conclusions,
    tables,
)
from polyomic.report.citations import Citations
from polyomic.report.lookup import encode_feature_lookup
from polyomic.report.pages import render_template, write_page
from polyomic.report.summary import build_study_summary

#: Under 5 MB, so that the page can be sent by email.
_MAX_PAGE_BYTES = 4_900_000
_MIN_LOOKUP_BYTES = 200_000
_LOOKUP_SCRIPT_TAG = '<script type="text/plain" id="features">'


def write_report(findings: Findings, figures: list[RenderedFigure], directory: Path) -> None:
    """Write a study's `report.html` and its `figures` into `directory`."""
    findings = redact_findings(findings)
    sentences = conclusions.format_conclusions(findings)
    if not findings.check.flags and findings.procedures.checks_identity:
        sentences.append(NO_FLAGS_MESSAGE)
    page = render_template(
        "report.html",
        figures=figures,
        findings=findings,
        settings=findings.settings,
        is_study=True,
        tables=tables,
        summary=build_study_summary(findings),
        sentences=sentences,
        citations=Citations(),
    )
    if findings.has_table("markers"):  # inserted last, since it takes the space that is left
        max_bytes = max(_MIN_LOOKUP_BYTES, _MAX_PAGE_BYTES - len(page.encode()))
        page = page.replace(_LOOKUP_SCRIPT_TAG, _LOOKUP_SCRIPT_TAG + encode_feature_lookup(findings, max_bytes))
    write_page(page, figures, directory)


def render_notebook_html(findings: Findings) -> str:
    """Return a study's conclusions, warnings and scores as an HTML fragment."""
    return render_template("notebook.html", figures=(), findings=findings, tables=tables)
