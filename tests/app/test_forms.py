"""The forms, the choices of messages and the edits of files, as functions of the settings."""

import json
import shlex
from pathlib import Path

import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st
from starlette.datastructures import FormData

from polyomic.app.choices import apply_changes, list_choices, parse_changes
from polyomic.app.forms import CohortSummary, build_form, parse_form
from polyomic.app.input_files import InputFile, add_input_file, reassign_input_file, remove_input_file
from polyomic.app.message_parts import encode_message
from polyomic.app.settings import FILE_SETTINGS, normalise_settings
from polyomic.cli import app
from polyomic.cli.serve import describe_command_line
from polyomic.exceptions import InputError
from polyomic.messages import Message, Placeholder, Setting
from polyomic.setting_syntax import ROLE_LABELS

COMMANDS = typer.main.get_command(app)
COMMAND_LINE = describe_command_line(COMMANDS)
COHORT = CohortSummary(
    [
        {"name": name, "summary": "", "levels": ["low", "mid", "high"], "is_identifier": False}
        for name in ("grade", "arm", "age", "plate")
    ],
    view_names=["rna", "T cells: CD4"],
    sample_ids=["s1", "s2"],
)


def list_fields(command, settings):
    return [field for section in build_form(command, COMMAND_LINE, settings, COHORT) for field in section.fields]


def submit_form(command, settings, **values):
    """Return the settings after a browser submits their form, with `values` in place of the controls' own."""
    items = []
    for field in list_fields(command, settings):
        items += [("fields", field.name)] if field.controls else []
        for control in field.controls:
            own_values = [] if control.widget == "checkbox" and control.values == ["no"] else control.values or [""]
            items += [(control.name, value) for value in values.pop(control.name, own_values)]
    items += [(name, value) for name, texts in values.items() for value in texts]
    return parse_form(FormData(items), command, COMMAND_LINE, settings)


def get_choices(template):
    parts = json.loads(json.dumps(encode_message(Message(template))))
    return list(list_choices(parts, ["layouts", "folds", "id", "cell_type"]))


@pytest.mark.parametrize("command", ["run", "markers", "explore", "predict"])
def test_form_has_field_with_help_for_every_option(command):
    fields = list_fields(command, {})

    other_options = {*FILE_SETTINGS, "layouts", "scheduler", "study", "model", "out", "overwrite"}
    assert {field.name for field in fields} == COMMAND_LINE.options[command].keys() - other_options
    assert all(field.help and "--" not in field.help for field in fields)
    assert submit_form(command, {}) == {}


@given(
    st.fixed_dictionaries(
        {"outcome": st.just("grade")},
        optional={
            "order": st.permutations(["low", "mid", "high"]),
            "covariates": st.lists(st.sampled_from(["age", "arm", "absent, column"]), min_size=1, unique=True),
            "models": st.permutations(["linear", "fusion"]),
            "folds": st.sampled_from([3, "plate"]),
            "cutoff": st.sampled_from([0.25, "youden"]),
            "seed": st.integers(1, 2**62),
            "markers": st.just(False),
            "keep_samples": st.just(True),
            "protocol": st.sampled_from(["nested", "holdout"]),
            "batch": st.sampled_from(["plate", {"rna": "plate"}]),
            "normalise": st.fixed_dictionaries({"T cells: CD4": st.booleans()}),
            "parameters": st.just({"linear": {"norm": "l1"}}),
        },
    )
)
def test_unchanged_form_keeps_settings(settings):
    assert submit_form("run", settings) == settings


def test_form_drops_levels_of_earlier_column():
    settings = {"outcome": "grade", "positive": "low", "treatment": "arm", "control_arm": "mid"}

    assert submit_form("run", settings, outcome=["age"]) == {"outcome": "age", "treatment": "arm", "control_arm": "mid"}


def test_form_drops_hidden_outcome_for_survival():
    settings = submit_form("run", {"outcome": "grade"}, outcome_type=["survival"], time=["age"], event=["arm"])

    assert settings == {"time": "age", "event": "arm"}


def test_form_applies_common_batch_to_other_views():
    settings = submit_form("run", {}, batch=["plate"], **{"batch:rna": ["arm"]})

    assert settings == {"batch": {"rna": "arm", "T cells: CD4": "plate"}}


def test_choices_set_values_link_to_fields_and_skip_other_settings():
    choices = get_choices(t"Give {Setting('folds', 4)}, {Setting('id')} or {Setting('overwrite', True)}.")

    assert [(choice.changes, choice.link) for choice in choices] == [
        ([(["folds"], 4)], None),
        ([], "question#field-id"),
    ]


def test_choices_join_settings_that_belong_together():
    (choice,) = get_choices(t"Give {Setting('id', 'donor')} and {Setting('cell_type', 'type')}.")

    assert choice.changes == [(["id"], "donor"), (["cell_type"], "type")]


def test_choices_remove_setting_if_message_says_so():
    settings = {"layouts": {"rna": {"bin": 5}}}
    (choice,) = get_choices(t"Remove {Setting('layouts', settings['layouts'])}.")

    apply_changes(settings, choice.changes)

    assert normalise_settings(settings, "") == {}


def test_choices_ask_for_placeholder_with_many_candidates():
    sheet = Placeholder("NAME", map(str, range(30)))
    (choice,) = get_choices(t"Select one with {Setting('layouts', {'rna': {'sheet': sheet}})}.")
    ((keys, _),) = choice.inputs

    changes = parse_changes(FormData([(f"input:{json.dumps(keys)}", "7")]), ["layouts"])

    assert changes == [(["layouts", "rna", "sheet"], "7")]
    assert len(choice.suggestions) == 30


def test_answers_on_several_columns_are_joined():
    settings = {}
    answers = [(["confounders"], ["site", "plate"]), (["confounders"], ["site", "day"]), (["traits"], ["site"])]

    apply_changes(settings, answers)

    assert settings == {"confounders": ["plate", "day"], "traits": ["site"]}


def test_add_input_file_infers_roles_and_unique_names():
    settings = {}
    for path in ("a/rna.tsv.gz", "b/rna.csv", "trial_clinical.xlsx", "samples.csv", "h.gmt", "cohort.RData"):
        add_input_file(settings, path, ROLE_LABELS, ())

    assert settings == {
        "views": {"rna": "a/rna.tsv.gz", "rna_2": "b/rna.csv", "samples_2": "samples.csv"},
        "samples": "trial_clinical.xlsx",
        "gene_sets": ["h.gmt"],
        "data": "cohort.RData",
    }


def test_add_input_file_matches_views_of_model():
    settings = {}
    for path in ("next_lncrna.csv", "olink.csv"):
        add_input_file(settings, path, ROLE_LABELS, ["rna", "lncrna"])

    assert settings == {"views": {"lncrna": "next_lncrna.csv", "rna": "olink.csv"}}


def test_view_settings_follow_renaming_and_removal():
    settings = {"views": {"a": "a.csv", "b": "b.csv"}, "kinds": {"a": "counts"}, "layouts": {"a": {"header": 2}}}

    reassign_input_file(settings, InputFile("views", "a.csv", "a"), "views", "rna")
    assert (settings["kinds"], settings["layouts"]) == ({"rna": "counts"}, {"rna": {"header": 2}})
    with pytest.raises(InputError, match="another name"):
        reassign_input_file(settings, InputFile("views", "b.csv", "b"), "views", "rna")
    remove_input_file(settings, InputFile("views", "a.csv", "rna"))

    assert normalise_settings(settings, "") == {"views": {"b": "b.csv"}}


def test_reassigning_sample_table_keeps_earlier_one_as_view():
    settings = {"views": {"design": "design.csv"}, "samples": "meta.csv"}

    reassign_input_file(settings, InputFile("views", "design.csv", "design"), "samples", "design")

    assert settings == {"views": {"meta": "meta.csv"}, "samples": "design.csv"}


def test_shown_command_survives_shell_and_parser():
    settings = {"views": {"rna": "/a b/$(x)'.csv"}, "patients": ["Doe, J", "--top"], "recalibrate": False, "out": "o"}

    _, command, *arguments = shlex.split(COMMAND_LINE.format_command("predict", Path("/a b/model.polyomic"), settings))

    parameters = COMMANDS.commands[command].make_context(command, arguments).params
    assert str(parameters["model"]) == "/a b/model.polyomic"
    assert (list(parameters["view"]), list(parameters["patient"])) == (["rna=/a b/$(x)'.csv"], ["Doe, J", "--top"])
