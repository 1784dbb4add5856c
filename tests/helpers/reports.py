"""Small saved studies, which are fitted once and shared by the tests of results and reports."""

import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from typer.testing import CliRunner

import polyomic as po
from polyomic.cli import app
from polyomic.study.result import Result
from tests.helpers.cohorts import FAST_PARAMETERS, ROLES, make_small_tables
from tests.helpers.integration import get_gene_result
from tests.helpers.trials import make_trial_cohort

#: Names that HTML, matplotlib's mathtext and spreadsheets would interpret.
SPECIAL_NAMES = ["<b>x</b>", "$a_b$", "=1+1"]
LONG_NAME = "rna_" + "_".join(["Lachnospiraceae"] * 5)
#: Names as R writes them, or with a Greek letter in one of its spellings. The first six are markers.
MANGLED_NAMES = ["N.acetylglutamic.acid", "IL.1.R4", "X2.hydroxybutyrate", "TNF.a", "TGF-β1", "IFN.gamma", "IL.1.R40"]
_TEMPORARY_DIRECTORY = tempfile.TemporaryDirectory()


class SavedStudy(NamedTuple):
    result: Result
    directory: Path


class CommandStudy(NamedTuple):
    views: dict[str, pd.DataFrame]
    samples: pd.DataFrame
    terminal_output: str
    directory: Path


def make_tables(seed=0):
    """Return views and a sample table in which the classes, the sites, a view and some features have special names."""
    views, samples = make_small_tables(seed=seed)
    samples["label"] = samples["grade"].map(dict(zip(["low", "mid", "high"], SPECIAL_NAMES, strict=True)))
    samples["centre"] = (SPECIAL_NAMES * 27)[:80]
    cnv = views["cnv"].rename(columns=dict(zip(views["cnv"].columns, SPECIAL_NAMES, strict=False)))
    rna = views["rna"].drop(columns=views["rna"].columns[40:60]).rename(columns={"rna010": LONG_NAME})
    return {"rna": rna.copy().assign(constant=1.0), "_<i>cnv": cnv}, samples


@cache
def get_study(task):
    """Return the study of `task`. Between them, the three studies have every figure that needs no arms or genes."""
    views, samples = make_tables()
    gene_set_path = Path(_TEMPORARY_DIRECTORY.name, "sets.gmt")
    gene_sets = {"<u>set</u>": views["rna"].columns[:8], "rest": views["rna"].columns[24:]}
    gene_set_path.write_text("".join("\t".join([name, "", *genes]) + "\n" for name, genes in gene_sets.items()))
    settings = {
        "classification": {
            "models": "linear,diablo",
            "gene_sets": [gene_set_path],
            "parameters": {"diablo": {"keep": 5}},
        },
        "regression": {
            "models": "sdgcca",
            "experiments": "views,samples,components,projections",
            "parameters": {"sdgcca": FAST_PARAMETERS["sdgcca"] | {"widths": (10,)}},
        },
        "survival": {
            "models": "linear",
            "select": "none,fsd,pathways",
            "gene_sets": [gene_set_path],
            "folds": "centre",
            "subgroups": "grade",
        },
    }[task]
    cohort = po.Cohort(views, samples, covariates=["age"], group="none", **ROLES[task])
    result = po.run(cohort, jobs=1, **{"folds": 3} | settings)
    return SavedStudy(result, result.save(Path(_TEMPORARY_DIRECTORY.name, task)).parent)


def get_studies():
    return [get_study(task) for task in ROLES]


@cache
def get_trial_and_gene_studies():
    """Return a trial and a search for markers across views, which have the figures that `get_studies` lacks."""
    trial = po.run(make_trial_cohort("survival"), models="linear", folds=2, markers=False, jobs=1)
    return [
        SavedStudy(result, result.save(Path(_TEMPORARY_DIRECTORY.name, name)).parent)
        for name, result in (("trial", trial), ("genes", get_gene_result()))
    ]


@cache
def get_incomplete_study():
    """Return a run of the command line with dropped samples, an absent view, and untested and withheld features."""
    rng = np.random.default_rng(0)
    n_samples = 200
    risk = rng.normal(size=n_samples)
    time = rng.exponential(500 * np.exp(-1.5 * risk))
    is_early = (time < np.median(time)) ^ (rng.random(n_samples) < 0.15)
    samples = pd.DataFrame(
        {
            "time": np.minimum(time, 1500).round(1) + 1,
            "event": (time < 1500).astype(int),
            "age": rng.integers(40, 80, n_samples),
            "subject": [f"P{index % 190}" for index in range(n_samples)],
            "origin": np.where(is_early, "north", "south"),
        },
        pd.Index([f"s{index:03d}" for index in range(n_samples)], name="sample_id"),
    )
    samples.loc[samples.index[20:26], ["time", "event"]] = np.nan
    rna = rng.normal(size=(n_samples, 60))
    rna[:, :6] += np.outer(risk, np.resize([1.5, -1.5], 6))
    rna[:, 10:30] += np.outer(is_early, np.resize([3, -3], 20))
    rna[:, -1] = 1
    mutations = (rng.random((n_samples, 20)) < 0.2).astype(int)
    mutations[:, :2] = np.arange(n_samples)[:, None] == [21, 40]  # too rare to test
    mutations[:, 2] = np.isin(np.arange(n_samples), [41, 42])
    views = {
        "rna": pd.DataFrame(rna, samples.index, [*MANGLED_NAMES, *(f"gene{index}" for index in range(53))]),
        "mutation": pd.DataFrame(mutations, samples.index).add_prefix("variant").iloc[15:],
    }
    directory = Path(_TEMPORARY_DIRECTORY.name, "incomplete")
    directory.mkdir(exist_ok=True)
    arguments = ["run", "--samples", f"{directory}/samples.csv", "--out", f"{directory}/study"]
    for name, table in (views | {"samples": samples}).items():
        table.to_csv(directory / f"{name}.csv")
        arguments += ["--view", f"{name}={directory}/{name}.csv"] if name in views else []
    options = "--time time --event event --covariates age --group subject --models linear --folds 3 --jobs 1"
    result = CliRunner().invoke(app, [*arguments, *options.split()])
    assert result.exit_code == 0, result.output
    return CommandStudy(views, samples, result.output, directory / "study")


def read_page(directory):
    return (directory / "report.html").read_text(encoding="utf-8")
