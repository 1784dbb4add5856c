"""The terminal's summary of a command."""

from pathlib import Path

import pytest

import polyomic as po
from polyomic.cli.output import TerminalSummary
from polyomic.cli.summaries import summarise_check
from polyomic.events import StudyMonitor
from polyomic.findings.issues import Issue
from polyomic.notes import Note
from tests.helpers.cohorts import make_small_cohort
from tests.study.helpers import invoke_cli


def make_confounder_issue(name, severity, *, is_separable=True):
    return Issue("confounder", severity, name, {"p_value": 0.001}, details={"is_separable": is_separable})


def test_summarise_check_merges_confounders_but_keeps_inseparable_one():
    check = po.check(make_small_cohort())
    check.issues.append(make_confounder_issue("absent:rna", "info"))
    for name, is_separable in {"site": True, "plate": True, "lot": False}.items():
        check.add_warning(make_confounder_issue(name, "warning", is_separable=is_separable))
    lines = [line for line in summarise_check(check, Path("my study.toml")) if "adjusted" in line]

    assert [[name for name in ("lot", "site", "plate", "rna") if name in line] for line in lines] == [
        ["lot"],
        ["site", "plate"],
        ["rna"],
    ]


def test_terminal_summary_prints_each_warning_once_and_limits_reading_notes(capsys):
    terminal = TerminalSummary()
    early_flag, late_flag = Note("Swapped.", "identity"), Note("Unbalanced.", "arms")
    monitor = StudyMonitor([terminal])
    monitor.emit_notes(Note(f"view {number}: read.", "reading") for number in range(30))
    monitor.emit_notes([Note("Standardised.", "preprocessing"), Note("A new kind of note.", "new topic")])
    monitor.emit_notes([early_flag], is_warning=True)
    terminal.print_lines(["Result."], [early_flag, late_flag])
    output = capsys.readouterr()

    assert output.out.splitlines() == ["Warning: Swapped.", "Warning: Unbalanced.", "Result."]
    assert output.err.splitlines()[6:] == ["The report lists what else was read.", "A new kind of note."]


@pytest.mark.slow
@pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering", "two_inner_folds")
@pytest.mark.parametrize("command", ["markers --outcome label", "explore"])
def test_command_prints_one_screen_that_ends_with_next_step(files, monkeypatch, command):
    monkeypatch.chdir(files)
    output = invoke_cli(f"{command} --view rna=rna.tsv.gz --view cnv=cnv.csv --samples samples.csv --out out").output
    lines = output.splitlines()

    assert len(lines) <= 24
    assert "rna: read" in output
    assert "--kind overrides that" in output
    assert [line.partition(":")[0] for line in lines[-2:]] == ["Next", "Report"]
