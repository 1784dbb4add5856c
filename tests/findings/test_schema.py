"""Real results conform to the schema of their tables."""

import re

import numpy as np
import pandas as pd
import pytest

import polyomic as po
from polyomic.findings.schema.base import CHECK_TABLES
from polyomic.findings.schema.exploration import EXPLORATION_TABLES, PROJECTION_TABLES
from polyomic.findings.schema.study import PREDICTION_CORE_TABLES, PREDICTION_TABLES, STUDY_CORE_TABLES, STUDY_TABLES
from tests.helpers.cohorts import ROLES
from tests.helpers.paths import FIXTURES
from tests.helpers.reports import get_study, make_tables

pytestmark = [pytest.mark.xdist_group("report"), pytest.mark.usefixtures("one_random_panel")]


def find_violations(result, core_names=()):
    """Return the violations of each table of `result` that has some."""
    tables = result.tables | {name: getattr(result, name) for name in core_names}
    if hasattr(result, "check"):
        tables |= {name: getattr(result.check, name) for name in CHECK_TABLES}
    violations = {name: result.schemas[name].list_violations(table) for name, table in tables.items()}
    return {name: messages for name, messages in violations.items() if messages}


def test_list_violations_names_missing_unknown_and_mistyped_columns():
    table = pd.DataFrame({"sample_id": [1], "factor_1": ["a"], "factor_2": [0.5], "other": [1.0]})
    assert EXPLORATION_TABLES["factors"].list_violations(table) == [
        "sample_id is integer, not text",
        "factor_1 is string, not number",
        "other is unknown",
    ]
    assert EXPLORATION_TABLES["factors"].list_violations(table[["factor_2"]]) == ["sample_id is missing"]


@pytest.mark.slow
@pytest.mark.parametrize("task", ROLES)
def test_study_tables_conform_before_and_after_saving(task):
    result, directory = get_study(task)
    assert find_violations(result, STUDY_CORE_TABLES) == {}
    assert find_violations(po.read_findings(directory), STUDY_CORE_TABLES) == {}


@pytest.mark.slow
@pytest.mark.parametrize("task", ROLES)
def test_prediction_tables_conform(task):
    cohort = po.Cohort(*make_tables(seed=1), covariates=["age"])
    prediction = po.predict(get_study(task).result.model, cohort, top=2, subgroups=["sex"], scale="keep")
    assert find_violations(prediction, PREDICTION_CORE_TABLES) == {}


@pytest.mark.slow
def test_exploration_tables_conform_with_subtypes():
    views, samples = make_tables()
    offsets = 8 * (np.arange(80) % 2)[:, None] * (np.arange(views["rna"].shape[1]) % 2)
    cohort = po.Cohort({"rna": views["rna"] + offsets}, samples, group="none")
    exploration = po.explore(cohort, factors=2, time="time", event="event")
    assert exploration.has_table("subtype_curves")
    assert find_violations(exploration) == {}


@pytest.mark.parametrize("name", ["format1_result", "format2/results/label"])
def test_migrated_tables_conform(name):
    findings = po.read_findings(FIXTURES / name)
    assert findings.tables.keys() <= STUDY_TABLES.keys()
    assert find_violations(findings, STUDY_CORE_TABLES) == {}


def test_get_table_names_prerequisite_as_setting():
    with pytest.raises(po.InputError, match="It needs `experiments='samples'`") as raised:
        po.read_findings(FIXTURES / "format1_result").get_table("learning_curve")
    assert raised.value.setting == "experiments"


@pytest.mark.parametrize("schemas", [STUDY_TABLES, PREDICTION_TABLES, EXPLORATION_TABLES, PROJECTION_TABLES])
def test_every_column_has_definition(schemas):
    for table_name, schema in schemas.items():
        for name, column in {**schema.columns, **schema.optional_columns}.items():
            assert re.fullmatch(r"\S.{5,}\.", column.definition), (table_name, name)
