"""The plots of a report, drawn from real studies."""

import contextlib
from inspect import signature

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import polyomic as po
from polyomic.plot.style import use_plot_style
from polyomic.report import STUDY_FIGURES
from polyomic.report.exploration_figures import list_exploration_figures
from polyomic.report.figures import list_study_figures, list_validation_figures
from polyomic.report.rendering import list_panels
from tests.helpers.cohorts import ROLES, make_small_cohort
from tests.helpers.figures import find_layout_faults
from tests.helpers.integration import get_gene_result
from tests.helpers.reports import get_studies, get_study, get_trial_and_gene_studies, make_tables

# One worker fits the studies that these tests share.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("report"), pytest.mark.usefixtures("one_random_panel")]


@pytest.mark.parametrize(
    "name", [name for name in po.plot.__all__ if "study" in signature(getattr(po.plot, name)).parameters]
)
def test_plot_draws_on_given_axes_or_raises_input_error(name):
    n_drawn = 0
    for result, _ in [*get_studies(), *get_trial_and_gene_studies()]:
        ax = Figure().subplots()
        with contextlib.suppress(po.InputError):
            assert getattr(po.plot, name)(result, ax=ax) is ax
            n_drawn += ax.has_data()
    assert n_drawn


def test_plots_show_table_values_in_consistent_colours():
    result = get_study("classification").result
    predicted = result.predictions.query("model == 'linear'")
    counts = [int(text.get_text()) for text in po.plot.confusion(result, "linear", ax=Figure().subplots()).texts]
    assert counts == pd.crosstab(predicted["truth"], predicted["prediction"]).to_numpy().ravel().tolist()

    def get_legend_colours(plot, *arguments):
        legend = plot(result, *arguments, ax=Figure().subplots()).get_legend()
        return {text.get_text(): key.get_color() for text, key in zip(legend.texts, legend.legend_handles, strict=True)}

    assert (
        get_legend_colours(po.plot.calibration).items()
        > get_legend_colours(po.plot.principal_components, "rna").items()
    )
    points = po.plot.scores(result, ax=Figure().subplots()).collections[1]
    assert points.get_offsets()[:, 0].tolist() == result.primary["value"].tolist()
    assert to_hex(points.get_facecolors()[-1]).upper() == get_legend_colours(po.plot.importance)["rna"]
    assert {"chosen model", "covariates alone"} < {label.split(":")[0] for label in get_legend_colours(po.plot.roc)}
    with pytest.raises(po.InputError, match="Did you mean 'linear'"):
        po.plot.confusion(result, "linar")


def test_plots_draw_prediction_or_name_missing_prerequisite():
    study = get_study("classification").result
    views, samples = make_tables(seed=1)
    validated = po.predict(study.model, po.Cohort(views, samples, covariates=["age"]))
    for name in ("scores", "roc", "class_rocs", "confusion", "calibration"):
        assert "the new cohort" in getattr(po.plot, name)(validated, ax=Figure().subplots()).get_title()
    unvalidated = po.predict(study.model, po.Cohort(views, samples[["age"]], covariates=["age"]))
    for plot, result, expected in (
        (po.plot.roc, unvalidated, "no outcomes"),
        (po.plot.volcano, validated, "draws a study.*given a prediction"),
        (po.plot.variance, study, "draws an exploration.*given a study"),
        (po.plot.roc, study.scores, "given DataFrame"),
        (po.plot.risk_groups, validated, "for survival"),
        (po.plot.marker_survival, study, "`time` and `event`"),
        (po.plot.learning_curve, study, "`experiments='samples'`"),
        (po.plot.subgroups, validated, "`subgroups`"),
    ):
        with pytest.raises(po.InputError, match=expected):
            plot(result)


def test_plot_title_states_whether_samples_are_held_out():
    for name in ("volcano", "marker_heat_map", "distribution", "marker_survival", "hazard_ratios"):
        assert (
            "not held out" in getattr(po.plot, name)(get_study("survival").result, ax=Figure().subplots()).get_title()
        )
    for plot in (po.plot.circos, po.plot.network, po.plot.gene_changes):
        assert "not held out" in plot(get_gene_result(), ax=Figure().subplots()).get_title()
    null_cohort = make_small_cohort(effect=0)
    model = po.DIABLO(2, keep=10).fit(null_cohort[:60])
    for cohort, expected in (
        (null_cohort[:60], "not held out"),
        (null_cohort, "with 60 training"),
        (null_cohort[60:], "held-out samples"),
    ):
        assert expected in po.plot.samples(model, cohort, "rna", ax=Figure().subplots()).get_title()


@use_plot_style()
def find_report_faults(figures, skipped_names=()):
    """Return the faults of the first panel of each of `figures` but `skipped_names`, by name."""
    panels = [(name, draw) for name, number, draw in list_panels(figures) if number == 1 and name not in skipped_names]
    return {name: find_layout_faults(draw()) for name, draw in panels}


def test_study_figures_fit_journal_column():
    faults = {}
    for result, _ in [*get_studies(), *get_trial_and_gene_studies()]:
        faults |= find_report_faults(list_study_figures(result), skipped_names=faults)
    assert {name: messages for name, messages in faults.items() if messages} == {}
    assert faults.keys() >= set(STUDY_FIGURES) - {"time_roc"}


def test_validation_and_exploration_figures_fit_journal_column():
    views, samples = make_tables(seed=1)
    validated = po.predict(get_study("survival").result.model, po.Cohort(views, samples, covariates=["age"]))
    explored = po.explore(po.Cohort(views, samples, **ROLES["survival"]), factors=3, subtypes=3)
    faults = find_report_faults([*list_validation_figures(validated), *list_exploration_figures(explored)])
    assert faults.keys() >= {"risk_groups", "heat_map", "consensus", "subtype_survival", "associations"}
    assert {name: messages for name, messages in faults.items() if messages} == {}


def test_plots_outside_reports_fit_journal_column_on_new_figures():
    cohort = make_small_cohort(outcome="grade")
    model = po.DIABLO(2, keep=6).fit(cohort)
    views, samples = make_tables(seed=1)
    new_cohort = po.Cohort(views, samples, covariates=["age"])
    (patient,) = po.predict(
        get_study("classification").result.model, new_cohort, patients=[samples.index[0]]
    ).patients.values()
    for plot, *arguments in (
        (po.plot.samples, model, cohort, "rna"),
        (po.plot.loadings, model, "rna"),
        (po.plot.correlation_circle, model, cohort),
        (po.plot.view_correlations, model, cohort),
        (po.plot.time_roc, get_study("survival").result),
        (po.plot.patient_risk, patient),
        (po.plot.patient_drivers, patient),
    ):
        assert find_layout_faults(plot(*arguments).figure) == [], plot.__name__
        plt.close()


def test_enrichment_names_view_and_class_of_each_gene_set():
    result = get_study("classification").result
    ax = po.plot.enrichment(result, ax=Figure().subplots())
    assert ax.get_yticklabels()[0].get_text() == "<u>set</u> (rna)"
    direction = result.tables["enrichment"].query("list == 'markers'")["direction"].iloc[0]
    assert direction.endswith(tuple(result.class_labels))
    assert direction in [text.get_text() for text in ax.get_legend().texts]


def test_survival_curves_print_numbers_at_risk_of_raw_times():
    result = get_study("survival").result
    samples = result.held_out()
    heading, names, *columns = po.plot.risk_groups(result, ax=Figure().subplots()).texts
    assert heading.get_text() == "Number at risk"
    assert len(columns) > 2
    for column in columns:
        counts = (samples["time"] >= column.get_position()[0]).groupby(samples["risk_group"]).sum()
        expected = [str(count) if count >= 5 else "<5" for count in counts[names.get_text().split("\n")]]
        assert column.get_text().split() == expected
    assert po.plot.marker_survival(result, ax=Figure().subplots()).texts[0].get_text() == "Number at risk"
