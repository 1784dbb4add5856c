"""Exception classes and the formatting of their messages."""

import pickle

import pytest

import polyomic as po
from polyomic.exceptions import redact_error_message
from polyomic.messages import Setting


@pytest.mark.parametrize("message", ["KeyError: 'Ann'", "No ['Ann', 'Bo'] here", "at P17: 3.25", "Empty\nAnn 3"])
def test_redact_error_message_removes_identifiers_and_values(message):
    assert not any(secret in redact_error_message(message) for secret in ("Ann", "P17", "3"))


def test_input_error_keeps_code_and_setting_when_pickled():
    error = pickle.loads(pickle.dumps(po.InputError(t"Set {Setting('folds', 4)}.", code="insufficient_data")))
    assert (str(error), error.code, error.setting) == ("Set `folds=4`.", "insufficient_data", "folds")
    assert error.message.settings == [Setting("folds", 4)]
