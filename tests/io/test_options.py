"""Layout options."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import polyomic as po
from polyomic.cli import app
from polyomic.cli.messages import render_message
from tests.helpers.format_files import EXPECTED_VALUES, FORMAT_FILES, write_table


@pytest.mark.parametrize(
    ("text", "layout"),
    [
        ("who what much\na x 1\na y 3\nb x 2\nb y 4", {"sample": "who", "feature": "what"}),
        ("¤ x y\na 1 3\nb 2 4", {"samples": "rows"}),
        ("code who x y\nk a 1 3\nl b 2 4", {"sample": "who"}),
        ("probe gene a b score\nk x 1 2 9\nl y 3 4 9\nm z 9 9 9", {"feature": "gene", "ignore": "score,z"}),
        ("gene a_tpm b_tpm a_count\nx 1 2 9\ny 3 4 9", {"value": "tpm"}),
        ("Protein~IDs Intensity~a iBAQ~a iBAQ~b\nx 9 1 2\ny 9 3 4", {"value": "iBAQ"}),
        ("clade_name a b\nx 1 2\ny 3 4", {"format": "plain"}),
        ("Made by me\ngene a b\nx 1 2\ny 3 4", {"header": 2}),
        ("gene a b\nx 1,000 2,000\ny 3,000 4,000", {"decimal": ","}),
    ],
)
def test_layout_options_override_inference(text, layout, tmp_path):
    assert po.read_view(write_table(tmp_path / "view.txt", text), **layout).to_dict("index") == EXPECTED_VALUES


@pytest.mark.parametrize(
    ("layouts", "message"),
    [
        ({"v": {"smaples": "rows"}}, "Did you mean 'samples'"),
        ({"v": {"samples": "up"}}, "cannot be 'up'"),
        ({"v": {"header": "top"}}, "whole number"),
        ({"v": {"feature": "symbol"}}, "no column 'symbol'"),
        ({"v": {"layer": "counts"}}, "has no layers"),
        ({"v": {"bin": 5}}, "no copy-number segments"),
        ({"w": {"samples": "rows"}}, "unknown view 'w'"),
    ],
)
def test_read_cohort_rejects_invalid_layout_options(layouts, message, tmp_path):
    with pytest.raises(po.InputError, match=message) as error:
        po.read_cohort({"v": write_table(tmp_path / "view.txt", FORMAT_FILES["nf-core"].text)}, layouts=layouts)
    assert error.value.setting == "layouts"


def test_error_renders_layout_options_in_syntax_of_each_interface(tmp_path):
    path = write_table(tmp_path / "view.txt", "who what much\na x 1\na y 3\nb x 2\nb y 4")
    with pytest.raises(po.InputError, match="`sample='COLUMN'`, `feature='COLUMN'`, `value='COLUMN'`"):
        po.read_view(path)
    with pytest.raises(po.InputError) as error:
        po.read_cohort({"v": path})
    assert (error.value.code, error.value.setting) == ("ambiguous_input", "layouts")
    assert "`layouts={'v': {'samples': 'columns'}}`" in str(error.value)
    assert "--layout v.sample=COLUMN --layout v.feature=COLUMN" in render_message(error.value.message)


def test_cli_records_layout_options_and_applies_them_in_predict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    view = pd.DataFrame(rng.normal(size=(30, 30)), range(1, 31), range(1, 31))
    view.to_csv("view.csv")
    (view[[1]] > 0).set_axis(["y"], axis=1).to_csv("samples.csv")
    options = "--view v=view.csv --samples samples.csv"

    def invoke_cli(command):
        return CliRunner().invoke(app, command, catch_exceptions=False)

    assert "--layout v.samples=rows" in invoke_cli(f"check {options} --outcome y").stderr
    assert invoke_cli(f"check {options} --outcome y --layout v.samples=rows --out .").exit_code == 0
    assert tomllib.loads((tmp_path / "study.toml").read_text())["layouts"] == {"v": {"samples": "rows"}}
    assert "samples in rows" in invoke_cli("check study.toml --layout v.decimal=.").stdout
    cohort = po.read_cohort({"v": "view.csv"}, "samples.csv", outcome="y", layouts={"v": {"samples": "rows"}})
    model = po.Linear().fit(cohort)
    po.save(model, "model.polyomic")
    assert invoke_cli("predict model.polyomic --view v=view.csv --layout v.samples=rows --out next").exit_code == 0
    assert_allclose(pd.read_csv("next/predictions.csv")["p_True"], model.predict_proba(cohort)[:, 1], atol=1e-4)
