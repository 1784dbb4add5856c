"""Every channel of the terminal spells settings as options."""

import logging
import warnings

import pytest

from polyomic.cli.output import TerminalSummary, handle_cli_errors, open_terminal_monitor
from polyomic.exceptions import OutputWarning
from polyomic.findings.issues import Issue
from polyomic.messages import Setting
from polyomic.notes import Note
from tests.study.helpers import invoke_cli

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering", "two_inner_folds")


def test_terminal_respells_notes_log_records_and_warnings(capsys):
    note = Note(t"Set {Setting('folds', 4)}.", "folds")
    with (
        warnings.catch_warnings(action="always"),
        handle_cli_errors(),
        open_terminal_monitor(TerminalSummary()) as monitor,
    ):
        monitor.emit_notes([note])
        monitor.emit_notes([note], is_warning=True)
        logging.getLogger("polyomic").warning("Logged: %s", note)
        warnings.warn(OutputWarning(note), stacklevel=1)
    output = capsys.readouterr()
    assert output.err.splitlines() == [f"{prefix}Set --folds 4." for prefix in ("", "Logged: ", "Warning: ")]
    assert output.out == "Warning: Set --folds 4.\n"


@pytest.mark.parametrize("command", ["check", "run --out out --models linear --no-markers --folds 2 --jobs 1"])
def test_command_respells_settings_in_flags(files, monkeypatch, command):
    issue = Issue("subject_leakage", "warning", "fold", setting="folds")
    monkeypatch.chdir(files)
    monkeypatch.setattr("polyomic.study.setup._drop_constant_covariates", lambda cohort: (cohort, [issue]))
    invocation = invoke_cli(f"{command} --view cnv=cnv.csv --samples samples.csv --outcome label")
    assert "Give --folds a number." in invocation.stdout
    assert "`folds" not in invocation.output
