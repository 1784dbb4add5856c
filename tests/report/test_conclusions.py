"""The sentence on added value, and the next steps that follow from a result."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import polyomic as po
from polyomic.findings.issues import Issue
from polyomic.report.added_value import AddedValue
from polyomic.report.cells import format_p_value, format_p_values
from polyomic.report.conclusions import format_brief_conclusions, format_conclusions
from polyomic.report.recommendations import list_recommendations
from polyomic.report.summary import build_study_summary
from polyomic.stats.metrics import METRICS
from tests.helpers.paths import FIXTURES

GAIN_COLUMNS = ["difference", "difference_low", "difference_high"]


@cache
def read_saved_study():
    """Return a study of 84 samples and four views, with the covariates age and sex, an AUC of 0.94 and a panel."""
    return po.read_findings(FIXTURES / "format2/results/label")


def make_study(gain=(0.24, 0.15, 0.33), score=(0.9, 0.85, 0.95), verdicts=("yes", "yes"), panel=0.6, **settings):
    """Return the saved study with this primary `score`, `gain` over the covariates, and score of the `panel`."""
    study = read_saved_study()
    scores, comparisons = study.scores.copy(), study.comparisons.copy()
    is_primary = scores["model"] == study.headline
    scores.loc[is_primary, ["value", "low", "high"]] = score
    scores.loc[is_primary, ["beats_chance", "beats_covariates"]] = verdicts
    comparisons.loc[comparisons["reference"] == "covariates", GAIN_COLUMNS] = gain
    tables = study.tables | {"panels": study.tables["panels"].assign(value=panel)}
    return replace(study, scores=scores, comparisons=comparisons, tables=tables, settings=study.settings | settings)


@pytest.mark.parametrize(
    ("verdict", "gain", "expected"),
    [
        ("yes", (0.24, 0.15, 0.33), "add information to age (adjusted p = 0.01), and the gain in prediction is large"),
        ("yes", (0.02, 0.01, 0.03), "but the gain in prediction is small:"),
        ("yes", (0.027, -0.024, 0.078), "but the gain in prediction is small and may be zero"),
        ("yes", (0.001, -0.037, 0.039), "but the gain in prediction is estimated to be negligible"),
        ("yes", (0.12, -0.01, 0.25), "but the gain in prediction is uncertain and may be zero"),
        ("not shown", (0.0, -0.02, 0.02), "so any gain is at most small"),
        ("not shown", (0.05, -0.1, 0.2), "so any gain is of unknown size"),
        ("not shown", (0.05, 0.01, 0.09), "although without the test's adjustments"),
        ("confounded", (0.2, 0.1, 0.3), "cannot be told from the column site"),
    ],
)
def test_added_value_states_verdict_and_gain_in_one_sentence(verdict, gain, expected):
    added_value = AddedValue(METRICS["classification"]["auc"], verdict, 0.01, *gain, "age")

    sentence = added_value.describe("The omics", "the column site")

    assert expected in sentence
    assert "AUC changes by {:+.3f} (95% CI {:+.3f} to {:+.3f})".format(*gain) in sentence
    assert ". " not in sentence


def test_added_value_omits_missing_p_value_and_gain():
    added_value = AddedValue(METRICS["regression"]["r2"], "yes", np.nan, np.nan, np.nan, np.nan, "age")
    assert added_value.describe("The panel", "", is_plural=False) == "The panel adds information to age."


@pytest.mark.parametrize("p_value", [0.046, 0.0496, 0.049996, 0.0504, 0.054])
def test_format_p_value_keeps_side_of_significance_level(p_value):
    texts = [format_p_value(p_value).removeprefix("p = "), format_p_values(pd.Series([p_value])).item()]
    assert [np.sign(float(text) - 0.05) for text in texts] == [np.sign(p_value - 0.05)] * 2


@pytest.mark.parametrize("verdicts", [("yes", "yes"), ("yes", "not shown"), ("not shown",) * 2, ("confounded",) * 2])
def test_summary_terminal_and_answers_share_their_sentences(verdicts):
    study = make_study(gain=(0.027, -0.024, 0.078), verdicts=verdicts)
    brief_conclusions = format_brief_conclusions(study)
    assert build_study_summary(study).verdict in brief_conclusions
    assert set(brief_conclusions) <= set(format_conclusions(study))


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ({}, "A gain of +0.240 is worth pursuing. Test the model on patients from another centre"),
        ({"gain": (0.02, 0.01, 0.03)}, "Weigh the assays' cost against a gain of only +0.020"),
        ({"gain": (0.02, -0.005, 0.045)}, "The omics would add at most +0.045"),
        # 84 samples × (2.8 standard errors of 0.06 / 1.96, over 0.04)²
        ({"gain": (0.04, -0.02, 0.1)}, "To confirm a gain of +0.040 takes about 390 such samples"),
        ({"gain": (0.0, -0.02, 0.02), "verdicts": ("yes", "not shown")}, "For now, rely on age and sex."),
        ({"verdicts": ("confounded",) * 2}, "More samples of this design will not help."),
        ({"score": (0.51, 0.46, 0.56), "verdicts": ("not shown",) * 2}, "at most 0.56, too low to be useful"),
        # A quarter of the width takes 16 times the samples.
        ({"score": (0.65, 0.45, 0.85), "verdicts": ("not shown",) * 2}, "About 1,300 such samples"),
        ({"covariates": [], "score": (0.78, 0.6, 0.92)}, "Add samples before a validation"),
        ({"covariates": [], "score": (0.6, 0.56, 0.64)}, "Do not use the model for single patients"),
        ({"covariates": []}, "To learn whether it adds to clinical data, give `covariates`."),
    ],
)
def test_first_recommendation_follows_from_result(result, expected):
    assert expected in list_recommendations(make_study(**result))[0]


@pytest.mark.parametrize(
    ("result", "is_recommended"),
    [({"panel": 0.89}, True), ({"panel": 0.85}, False), ({"panel": 0.9, "verdicts": ("confounded",) * 2}, False)],
)
def test_recommendations_name_panel_only_if_it_matches_full_model(result, is_recommended):
    assert ("measure the panel" in " ".join(list_recommendations(make_study(**result)))) == is_recommended


@pytest.mark.parametrize(("max_gain", "expected"), [(0.02, ["species"]), (0.2, [])])
def test_recommendations_drop_view_only_if_its_interval_is_narrow(max_gain, expected):
    study = make_study()
    tests = study.tables["added_value"].copy()
    tests.loc[tests["model"] == "view:species", ["verdict", *GAIN_COLUMNS]] = ["not shown", 0, -max_gain, max_gain]

    steps = list_recommendations(replace(study, tables=study.tables | {"added_value": tests}))

    assert re.findall(r"Consider leaving out (.*?):", " ".join(steps)) == expected


def test_recommendations_start_with_data_leakage():
    study = make_study()
    check = replace(study.check, issues=[Issue("feature_leakage", "warning", "rna")], flags=[])
    assert list_recommendations(replace(study, check=check))[0].startswith("First check that no feature of rna")
