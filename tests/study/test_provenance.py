"""A repeat from a study file names the inputs that changed."""

from dataclasses import replace
from pathlib import Path

import pytest
from typer.testing import CliRunner

from polyomic.cli import app
from polyomic.study.config import make_study_config
from polyomic.study.provenance import compute_input_checksums, describe_changed_inputs
from tests.helpers.cohorts import make_small_tables

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")


@pytest.fixture
def config(tmp_path, monkeypatch):
    """Settings whose view is a directory with a file for each sample."""
    monkeypatch.chdir(tmp_path)
    views, samples = make_small_tables(24)
    Path("counts").mkdir()
    for sample_id, row in (100 + 10 * views["rna"].iloc[:, :8].fillna(0)).astype(int).iterrows():
        row.to_csv(f"counts/{sample_id}.txt", sep="\t", header=False)
    samples[["label"]].to_csv("samples.csv")
    return make_study_config({"views": {"rna": "counts"}, "samples": "samples.csv"})


@pytest.mark.parametrize(
    ("change", "is_reported"),
    [
        (lambda path: path.write_text("other"), True),
        (lambda path: path.unlink(), True),
        (lambda path: path.copy(path.with_name("s999.txt")), True),
        (lambda path: path.rename(path.with_name("s001b.txt")), True),
        (lambda path: path.with_name("gdc_sample_sheet.tsv").touch(), True),
        (lambda path: path.touch(), False),
        (lambda path: path.with_name(".DS_Store").touch(), False),
        (lambda path: path.with_suffix(".bam").touch(), False),
    ],
)
def test_describe_changed_inputs_follows_files_of_directory_view(config, change, is_reported):
    recorded = replace(config, checksums=compute_input_checksums(config))
    change(Path("counts/s001.txt"))
    expected = ["counts differs from the files that the study file recorded."] if is_reported else []
    assert describe_changed_inputs(recorded, compute_input_checksums(config)) == expected


def test_describe_changed_inputs_skips_directory_without_recorded_checksum(config):
    recorded_config = replace(config, checksums={"samples": compute_input_checksums(config)["samples"]})
    assert describe_changed_inputs(recorded_config, compute_input_checksums(config)) == []


@pytest.mark.parametrize("command", ["check", "explore", "run --models linear --no-markers --folds 2 --jobs 1"])
@pytest.mark.usefixtures("config", "two_inner_folds")
def test_command_reports_changed_directory_on_repeat(command):
    def get_cli_output(arguments):
        return CliRunner().invoke(app, arguments, catch_exceptions=False).output

    assert "differs" not in get_cli_output("check --view rna=counts --samples samples.csv --outcome label --out first")
    Path("counts/s002.txt").unlink()
    assert "counts differs from the files" in get_cli_output(f"{command} first/study.toml --out second")
    assert "differs from the file" not in get_cli_output("check second/study.toml")
