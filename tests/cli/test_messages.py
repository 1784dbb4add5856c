"""Settings spelled as command-line options."""

import pytest

import polyomic as po
from polyomic.cli.messages import render_exception, render_message
from polyomic.messages import Setting
from polyomic.notes import Note
from polyomic.setting_syntax import format_option


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        (Setting("max_missing"), "--max-missing"),
        (Setting("folds", 4), "--folds 4"),
        (Setting("seed", 0), "--seed 0"),
        (Setting("overwrite", True), "--overwrite"),
        (Setting("markers", False), "--no-markers"),
        (Setting("covariates", ["age", "sex"]), "--covariates age,sex"),
        (Setting("positive", "stage II"), "--positive 'stage II'"),
        (Setting("kinds", {"rna": "counts", "cnv": "none"}), "--kind rna=counts --kind cnv=none"),
        (Setting("layouts", {"rna": {"samples": "rows"}}), "--layout rna.samples=rows"),
    ],
)
def test_format_option_spells_setting(setting, expected):
    assert format_option(setting) == expected


def test_render_message_respells_only_settings_of_quoted_messages():
    note = Note(t"Set {Setting('folds', 4)}.", "folds")
    assert render_message(f"{note} Keep `seed`.", [note, "text"]) == "Set --folds 4. Keep `seed`."


def test_render_exception_respells_message_and_keeps_other_text():
    assert render_exception(po.InputError(t"Set {Setting('folds')}.")) == "Set --folds."
    assert render_exception(OSError(2, "No such file")) == "[Errno 2] No such file"
