"""The groups of settings, and their flat interface."""

from dataclasses import fields
from pathlib import Path

import pytest

import polyomic as po
from polyomic.study.config import StudyConfig, make_study_config


def test_study_config_groups_partition_flat_settings():
    group_names = [field.name for group in StudyConfig.__bases__ for field in fields(group)]
    assert sorted(group_names) == sorted(field.name for field in fields(StudyConfig))


def test_make_study_config_parses_flat_settings():
    config = make_study_config({"seed": "3", "folds": "4", "models": "Linear, svm,linear", "gene_sets": "a.gmt"})
    assert (config.seed, config.folds, config.models, config.gene_sets) == (3, 4, ("linear", "svm"), (Path("a.gmt"),))
    assert config.to_portable_dict()["models"] == ["linear", "svm"]


@pytest.mark.parametrize(("name", "value"), [("folds", 1), ("models", []), ("max_missing", 2), ("experiments", "x")])
def test_make_study_config_names_invalid_setting(name, value):
    with pytest.raises(po.InputError) as error:
        make_study_config({name: value})
    assert (error.value.code, error.value.setting) == ("invalid_setting", name)


def test_make_study_config_keeps_code_of_error_in_roles():
    with pytest.raises(po.InputError, match="In the settings: There is no task 'ranking'") as error:
        make_study_config({"task": "ranking"})
    assert error.value.code == "unknown_name"
