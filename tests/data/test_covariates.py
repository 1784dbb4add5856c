"""Parsing hand-entered covariates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import polyomic as po
from polyomic.cli.messages import render_message
from polyomic.data.covariates import read_covariate
from polyomic.notes import Note
from tests.helpers.cohorts import make_small_tables

AGES = np.arange(80) % 40 + 30
DATES = pd.date_range("2019-01-05", periods=80, freq="5D")
YEARS = 1970 + (DATES - pd.Timestamp(0)).days.to_numpy() / 365.25
DATE_FORMATS = ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d %b %Y")


def make_cohort_with_covariate(values, name="x", **roles):
    """Return a cohort of 80 samples whose covariate `name` repeats `values`."""
    views, samples = make_small_tables()
    samples[name] = np.resize(values, 80)
    return po.Cohort(views, samples, outcome="label", covariates=[name], **roles)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([f"{age}y" for age in AGES], AGES),
        ([f"{age} {'Years' if age % 2 else 'yrs'}" for age in AGES], AGES),
        ([f"{age},5 kg/m2" for age in AGES], AGES + 0.5),
        ([f"{age}%" for age in AGES], AGES),
        ([f"{age * 30:,}".replace(",", "\u202f") for age in AGES], AGES * 30),
        ([f"{age}e-3" for age in AGES], AGES / 1000),
        *[(DATES.strftime(date_format), YEARS) for date_format in DATE_FORMATS],
        (DATES, YEARS),
    ],
)
def test_read_covariate_parses_units_separators_and_dates(cells, expected):
    cohort = make_cohort_with_covariate(np.asarray(cells))

    assert_allclose(cohort.covariates["x"], expected)
    assert any(note.startswith("x: read as ") and " from " in note for note in cohort.notes)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([f"{age}{'y' if age > 35 else ' months'}" for age in AGES], "'mo', 'y'. Give them in one unit"),
        ([f"{1 + index % 12}/{1 + index // 12}/2020" for index in range(80)], "which is the day"),
        (["soon", *DATES.strftime("%Y-%m-%d")[1:]], "'soon' .sample 's000'. cannot be read as a date"),
    ],
)
def test_read_covariate_rejects_ambiguous_quantities(cells, message):
    with pytest.raises(po.InputError, match=message):
        make_cohort_with_covariate(cells)


@pytest.mark.parametrize("cell", ["#DIV/0!", "#VALUE!", "inf"])
def test_read_covariate_rejects_spreadsheet_error_among_numbers(cell):
    scores = make_small_tables()[1]["fold"].astype(str)

    with pytest.raises(po.InputError, match=r"'s000'.*cannot be read as a number"):
        make_cohort_with_covariate([cell, *scores[1:]], "score")


@pytest.mark.parametrize("code", [-999, -9999, -99, -9, 999])
def test_read_covariate_masks_missing_code_far_from_other_values(code):
    cohort = make_cohort_with_covariate([code, *AGES[1:]])

    assert cohort.covariates["x"].isna().tolist() == [True] + [False] * 79
    assert f"'{code}' taken as missing" in " ".join(cohort.notes)


@pytest.mark.parametrize("values", [[99, *AGES[1:] / 10], [999, *AGES[1:] * 20], [-999, *AGES[1:] * -100]])
def test_read_covariate_keeps_nines_that_are_plausible_values(values):
    assert make_cohort_with_covariate(values).covariates["x"].tolist() == values


@pytest.mark.parametrize(("name", "roles"), [("clinic", {}), ("x", {"categorical": ["X"]})])
def test_read_covariate_treats_integers_as_categories_by_header_or_setting(name, roles):
    for values in ([1, 2, 3, 4], [1.0, 2.0, 3.0, 4.0]):
        cohort = make_cohort_with_covariate(values, name, **roles)
        assert sorted(cohort.covariates[name].unique()) == ["1", "2", "3", "4"]


def test_read_covariate_suggests_categorical_for_few_integers():
    note = make_cohort_with_covariate([1, 2, 3, 4]).notes[-1]

    assert "if they are codes, give `categorical=['x']`" in note
    assert "if they are codes, give --categorical x" in render_message(note)


def test_read_covariates_rejects_categorical_name_that_is_no_covariate():
    with pytest.raises(po.InputError, match="no covariate: 'sex'"):
        make_cohort_with_covariate([1, 2], categorical=["sex"])


def test_read_covariate_folds_case_except_in_genotypes():
    cohort = make_cohort_with_covariate(["failed", "Failed", "failed", "AA", "Aa", "aa"])

    assert sorted(cohort.covariates["x"].unique()) == ["AA", "Aa", "aa", "failed"]


def test_run_rejects_free_text_covariate():
    cohort = make_cohort_with_covariate([f"note {index} of many" for index in range(80)])

    with pytest.raises(po.InputError, match="x has 80 categories in 80 samples"):
        po.run(cohort)


def test_predict_parses_single_sample_as_in_training():
    views, samples = make_small_tables()
    samples = samples.assign(age=[f"{age}y" for age in AGES], clinic=np.arange(80) % 4)
    cohort = po.Cohort(views, samples, outcome="number", covariates=["age", "clinic"])
    model = po.Linear().fit(cohort)

    single_sample = po.Cohort(views, samples[:1], covariates=["age", "clinic"])
    assert_allclose(model.predict(single_sample), model.predict(cohort)[:1], rtol=1e-5)


def test_covariate_note_has_texts_without_private_values():
    ages = pd.Series([40.5, 81.5, 63.0, None, 55.0, 70.0], name="age")
    wards = pd.Series(["north", "south", "north", "south", None, "north"], name="ward")

    age_note, ward_note = (read_covariate(column.name, column, categorical=False)[1] for column in (ages, wards))
    restored_note = Note(**ward_note.to_dict())

    assert age_note.text == "age: read as numbers from 40.5 to 81.5; 1 missing value imputed with the training mean."
    assert age_note.public_text == "age: read as numbers; under 5 missing values imputed with the training mean."
    assert "'north'" in restored_note.public_text
    assert (restored_note.column, restored_note.anonymous_text) == ("ward", "ward: read as categories.")
