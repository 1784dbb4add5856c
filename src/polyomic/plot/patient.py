"""Plots that explain one sample's prediction."""

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from polyomic.exceptions import InputError
from polyomic.findings.prediction import Patient
from polyomic.formatting import format_count
from polyomic.plot.drawing import add_legend, get_or_create_axes, set_row_labels
from polyomic.plot.labels import set_labels, shorten_taxon_name
from polyomic.plot.style import BLUE, FOREGROUND_COLOUR, GREY, VERMILION
from polyomic.plot.validation import wrap_plot_function


@wrap_plot_function
def patient_risk(patient: Patient, *, ax: Axes | None = None) -> Axes:
    """Plot the prediction on the quantile function of the development cohort's held-out predictions."""
    quantiles, percentile = patient.quantiles, patient.percentile
    if quantiles is None or percentile is None:
        raise InputError("This model has no summary of its training cohort. Fit it again.", code="unsupported")
    ax = get_or_create_axes(ax)
    handles: dict[str, Artist] = {
        "Development cohort": ax.plot(100 * quantiles.index, quantiles, color=FOREGROUND_COLOUR)[0],
        "This sample": ax.scatter(percentile, patient.value, s=70, color=VERMILION, zorder=3, clip_on=False),
    }
    if patient.cutoff is not None:
        handles["Cut-off"] = ax.axhline(patient.cutoff, color=GREY, linewidth=0.8, linestyle="--")
    if patient.is_probability:
        ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        ax.set_ylim(bottom=0)
    add_legend(ax, handles)
    set_labels(ax, xlabel="Percentile in the development cohort", ylabel=f"Predicted {patient.description}")
    ax.set_xlim(0, 100)
    return ax


@wrap_plot_function
def patient_drivers(patient: Patient, *, ax: Axes | None = None) -> Axes:
    """Plot the prediction's largest attributions, relative to an average sample. The title sums the others."""
    drivers = patient.drivers
    attributions = drivers["attribution"]
    colours = [VERMILION if attribution > 0 else BLUE for attribution in attributions]
    names = drivers["feature"].map(shorten_taxon_name)
    views = drivers["view"].map(" ({})".format)
    names += views.where(names.duplicated(keep=False), "")
    labels = [f"{name} = {value}" for name, value in zip(names, drivers["measured"], strict=True)]
    ax = get_or_create_axes(ax)
    ax.barh(range(len(attributions)), attributions, color=colours)
    ax.axvline(0, color=FOREGROUND_COLOUR, linewidth=0.6)
    set_row_labels(ax, labels)
    set_labels(ax, xlabel=f"Attribution ({patient.attribution_unit})")
    if patient.n_remaining:
        remainder = patient.format_attribution(patient.remaining_attribution)
        ax.set_title(f"Sum of {format_count(patient.n_remaining, 'smaller attribution')}: {remainder}")
    return ax
