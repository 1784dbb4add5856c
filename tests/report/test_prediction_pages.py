"""A patient's page and a confounded validation, in a browser."""

import io
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from pypdf import PdfReader

import polyomic as po
from tests.helpers import browsers
from tests.helpers.cohorts import make_small_tables

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("two_inner_folds", "stub_svg_rendering")]
LONG_NAME = "k__Bacteria|p__Firmicutes|c__Clostridia|o__Clostridiales|f__Lachnospiraceae|s__"
PHONE_WIDTH = 390


@pytest.fixture(scope="module")
def chromium():
    with browsers.launch_chromium() as browser:
        yield browser


def make_tables(n_samples, seed):
    views, samples = make_small_tables(n_samples, seed=seed)
    return {"rna": views["rna"].add_prefix(LONG_NAME)}, samples[["label"]]


@cache
def get_study():
    cohort = po.Cohort(*make_tables(80, seed=0), outcome="label", positive="case")
    return po.run(cohort, models="linear", folds=2, markers=False, jobs=1)


def get_text(browser, selector):
    return " ".join(" ".join(browser.run(f"return getVisibleTexts({selector!r})")).split())


def test_patient_page_gives_accuracy_prevalence_and_validation_status(chromium, tmp_path):
    views, _ = make_tables(10, seed=1)
    po.predict(get_study().model, po.Cohort(views), patients=["s001"]).save(tmp_path)
    chromium.open(tmp_path / "patient_s001.html")
    decisions = get_study().tables["decisions"].query("model == 'linear'").set_index("metric")
    prevalence = (make_tables(80, seed=0)[1]["label"] == "case").mean()

    for metric in ("sensitivity", "specificity", "ppv", "npv"):
        assert "{value:.0%} ({low:.0%} to {high:.0%})".format(**decisions.loc[metric]) in get_text(
            chromium, "#accuracy"
        )
    stated_percentage = get_text(chromium, "#prevalence").partition("prevalence of about ")[2].partition("%")[0]
    assert int(stated_percentage) == pytest.approx(100 * prevalence, abs=2)
    assert "only internal cross-validation" in get_text(chromium, "#validation-status")
    assert f"{views['rna'].loc['s001'].count() - 10} other inputs" in get_text(chromium, "#remainder")
    assert chromium.errors == []


def test_patient_page_fits_phone_and_one_printed_page(chromium, tmp_path):
    po.predict(get_study().model, po.Cohort(*make_tables(60, seed=1)), patients=["s001"]).save(tmp_path)
    chromium.open(tmp_path / "patient_s001.html", width=PHONE_WIDTH)

    assert "Validated externally" in get_text(chromium, "#validation-status")
    assert "This cohort, 60 samples" in get_text(chromium, "#accuracy")
    assert chromium.run("return $$('main *').filter((node) => node.getBoundingClientRect().right > 390).length") == 0
    assert chromium.run("return document.documentElement.scrollWidth") <= PHONE_WIDTH
    assert len(PdfReader(io.BytesIO(chromium.print_to_pdf())).pages) == 1


def test_confounded_validation_explains_itself_on_first_screen(chromium, tmp_path):
    views, samples = make_tables(60, seed=1)
    is_case = samples["label"] == "case"
    predictor = get_study().model.predictor_
    development = predictor.about["development"] | {"sensitivity": [1.0, 0.999, 1.0]}
    predictor = replace(predictor, about=predictor.about | {"development": development})
    views["rna"].loc[samples.index[is_case][:10]] = views["rna"][~is_case].iloc[:10].to_numpy() + 0.01
    prediction = po.predict(predictor, po.Cohort(views, samples.assign(site=np.where(is_case, "north", "south"))))
    chromium.open(prediction.save(tmp_path))
    sensitivity = (prediction.predictions["decision"][is_case.to_numpy()] == "case").mean()

    assert "site determines the outcome" in get_text(chromium, ".verdict")
    assert (
        get_text(chromium, "#confounder-table td") == f"{is_case.sum()} (100%) 0 (0%) 0 (0%) {(~is_case).sum()} (100%)"
    )
    assert chromium.run("return $('#confounder-table').getBoundingClientRect().bottom") < 800
    assert f"sensitivity falls from 100% to {sensitivity:.0%} (statistically" in get_text(chromium, "#summary li")


def test_confounded_validation_suppresses_small_cells(chromium, tmp_path):
    views, samples = make_tables(60, seed=1)
    sites = np.where(samples["label"] == "case", "north", "south")
    sites[np.argmax(sites == "north")] = "south"
    chromium.open(po.predict(get_study().model, po.Cohort(views, samples.assign(site=sites))).save(tmp_path))

    assert get_text(chromium, "#confounder-table td").split() == ["suppressed"] * 4
