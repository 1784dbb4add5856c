"""A new cohort's event labels are interpreted as they were in training."""

import pytest

import polyomic as po
from tests.analysis.external.builders import EVENT_ROLES, fit_survival_model, make_survival_tables


@pytest.fixture(params=EVENT_ROLES)
def model(request):
    return fit_survival_model(request.param)


@pytest.mark.parametrize("is_legacy", [False, True])
@pytest.mark.parametrize(("training_label", "unseen_label"), [("death", "died"), ("relapse", "recurrence")])
def test_predict_rejects_unseen_event_label(model, training_label, unseen_label, is_legacy, monkeypatch):
    if is_legacy:
        monkeypatch.delitem(model.about_, "event_codes")
    views, samples = make_survival_tables(1)
    samples.loc[samples.index[samples["status"] == training_label][::2], "status"] = unseen_label

    with pytest.raises(po.InputError, match=f"does not know whether .*'{unseen_label}'"):
        po.predict(model, po.Cohort(views, samples))


def test_predict_reads_event_labels_as_in_training(model):
    views, samples = make_survival_tables(1, labels=("RELAPSE", "Death", "censored"))
    predictions = po.predict(model, po.Cohort(views, samples)).predictions

    assert predictions["event"].tolist() == (samples["status"] == "RELAPSE").tolist()
    if model.about_["roles"]["competing"]:
        assert predictions["competing"].tolist() == (samples["status"] == "Death").tolist()


def test_predict_accepts_cohort_without_events(model):
    views, samples = make_survival_tables(1, labels=["alive"] * 3)

    assert po.predict(model, po.Cohort(views, samples)).predictions["event"].sum() == 0
