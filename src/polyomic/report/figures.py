"""Which figures the reports of a study and of a validation have."""

from collections.abc import Callable, Iterable, Mapping

from polyomic import plot
from polyomic.findings.prediction import Predicted
from polyomic.findings.redaction import redact_findings
from polyomic.findings.study import Findings, ScoredResult, index_by_model_name
from polyomic.plot.volcano_plots import list_volcano_panels
from polyomic.report import MAX_FIGURE_PANELS, RenderedFigure
from polyomic.report.conclusions import is_confounded
from polyomic.report.integration_figures import list_integration_figures
from polyomic.report.markers import get_enriched_rows, list_contrast_volcano_panels, summarise_further_contrasts
from polyomic.report.pathways import get_pathway_markers, has_pathway_importance
from polyomic.report.rendering import (
    ALL_PANELS,
    FigureFactory,
    FigureSpecs,
    isolate_group,
    make_panels,
    make_single_panel,
    render_figures,
)

_MAX_MARKER_PANELS = 6
_MAX_VOLCANO_PANELS = 8
#: Beyond one for each contrast, volcano plots of further views are added up to this total.
_MAX_CONTRAST_PANELS = 12
_MAX_GENE_SET_ROWS = 12
_MAX_GENE_SET_ROWS_PER_CONTRAST = 6


def render_study_figures(findings: Findings, panel_slice: slice = ALL_PANELS) -> list[RenderedFigure]:
    """Render the panels of a study's report. `panel_slice` selects one worker's part of them."""
    return render_figures(list_study_figures(findings), panel_slice)


def list_study_figures(findings: Findings) -> FigureSpecs:
    """Return the figures of a study's report, which draw `findings` as redacted for passing on."""
    findings = redact_findings(findings)
    groups = {}
    if findings.has_scores:
        groups = {
            "scores": _list_score_figures(findings),
            "predictions": _list_task_figures(findings, findings.presentation.prediction_figures),
            "clinical use": _list_clinical_figures(findings),
        }
    groups |= {
        "embeddings": _list_embedding_figures(findings),
        "markers": _list_marker_figures(findings),
        "contrasts": _list_contrast_figures(findings),
        "pathway scores": _list_pathway_score_figures(findings),
        "prognosis": _list_prognosis_figures(findings),
        "pathways": _list_pathway_figures(findings),
        "pairs and genes": list_integration_figures(findings),
        "participants": _list_flow_figure(findings),
    }
    return _chain_groups(groups)


def render_validation_figures(predicted: Predicted) -> list[RenderedFigure]:
    """Render the panels of a validation's report."""
    return render_figures(list_validation_figures(predicted))


def list_validation_figures(predicted: Predicted) -> FigureSpecs:
    """Return the figures of a validation's report."""
    groups = {
        "predictions": _list_task_figures(predicted, predicted.presentation.prediction_figures),
        "clinical use": _list_clinical_figures(predicted),
        "participants": _list_flow_figure(predicted),
    }
    return _chain_groups(groups)


def _chain_groups(groups: Mapping[str, FigureSpecs]) -> FigureSpecs:
    for name, figures in groups.items():
        yield from isolate_group(f"figures of {name}", figures)


def _make_roc_panels(result: ScoredResult) -> list[FigureFactory]:
    return make_panels(plot.roc, result, zip(result.curves["curve"].unique()))


def _make_class_roc_panel(result: ScoredResult) -> list[FigureFactory]:
    return make_single_panel(plot.class_rocs, result) if len(result.class_labels) > 2 else []


def _make_risk_group_panels(result: ScoredResult) -> list[FigureFactory]:
    models = [result.headline]
    if result.settings["covariates"] and "covariates" in set(result.curves["model"]):
        models.append("covariates")
    return make_panels(plot.risk_groups, result, zip(models))


#: The figures that a `TaskPresentation` may name.
_TASK_FIGURES: dict[str, Callable[[ScoredResult], list[FigureFactory]]] = {
    "roc": _make_roc_panels,
    "confusion": lambda result: make_single_panel(plot.confusion, result),
    "class_rocs": _make_class_roc_panel,
    "risk_groups": _make_risk_group_panels,
    "agreement": lambda result: make_single_panel(plot.agreement, result),
    "calibration": lambda result: make_single_panel(plot.calibration, result),
}


def _list_task_figures(result: ScoredResult, names: Iterable[str]) -> FigureSpecs:
    for name in names:
        yield name, _TASK_FIGURES[name](result)


def _list_score_figures(findings: Findings) -> FigureSpecs:
    yield "scores", make_single_panel(plot.scores, findings)
    yield from _list_task_figures(findings, findings.presentation.comparison_figures)
    if findings.has_table("views"):
        yield "view_combinations", make_single_panel(plot.view_combinations, findings)
    if findings.has_table("sites"):
        yield "sites", make_single_panel(plot.sites, findings)
    if findings.has_table("learning_curve"):
        yield "learning_curve", make_single_panel(plot.learning_curve, findings)
    if findings.has_table("components"):
        score = "mcc" if "mcc" in findings.metrics else next(iter(findings.metrics))
        available = set(findings.tables["components"]["metric"])
        metrics = [name for name in (score, "nmi", "ari", "correlation_sum") if name in available]
        yield "components", make_panels(plot.components, findings, zip(metrics))


def _list_clinical_figures(result: ScoredResult) -> FigureSpecs:
    if result.has_table("treatment_effects"):
        yield "treatment_effects", make_single_panel(plot.treatment_effects, result)
        yield "treatment_outcomes", make_single_panel(plot.treatment_outcomes, result)
    if result.has_table("treatment_curves"):
        groups = result.tables["treatment_curves"]["group"].unique()
        yield "treatment_curves", make_panels(plot.treatment_curves, result, zip(groups))
    if result.has_table("thresholds"):
        yield "cutoff_roc", make_single_panel(plot.cutoff_roc, result)
        yield "precision_recall", make_single_panel(plot.precision_recall, result)
        yield "decision_curve", make_single_panel(plot.decision_curve, result)
    if result.has_table("cox"):
        yield "cox", make_single_panel(plot.cox, result)
    if result.has_table("subgroups") and result.select_primary_metric(result.tables["subgroups"])["value"].count():
        yield "subgroups", make_single_panel(plot.subgroups, result)


def _list_flow_figure(result: ScoredResult) -> FigureSpecs:
    if result.has_table("participant_flow"):
        yield "participant_flow", make_single_panel(plot.participant_flow, result)


def _list_embedding_figures(findings: Findings) -> FigureSpecs:
    views = findings.check.principal_components["view"].unique()
    yield "principal_components", make_panels(plot.principal_components, findings, zip(views))
    if findings.has_table("projections"):
        model_view_pairs = dict.fromkeys(index_by_model_name(findings.tables["projections"])["view"].items())
        yield "projections", make_panels(plot.projection, findings, model_view_pairs)
    if findings.has_table("selector_maps"):
        selectors = findings.tables["selector_maps"]["selector"].unique()
        yield "selector_maps", make_panels(plot.selector_map, findings, zip(selectors))


def _list_marker_figures(findings: Findings) -> FigureSpecs:
    if findings.has_table("markers"):
        volcano_panels = list_volcano_panels(findings)[:_MAX_VOLCANO_PANELS]
        yield "volcano", make_panels(plot.volcano, findings, volcano_panels)
    if findings.has_table("panels"):
        yield "panel_curve", make_single_panel(plot.panel_curve, findings)
    if findings.has_table("prognosis"):
        if findings.has_scores:
            yield "importance", make_single_panel(plot.importance, findings)
        markers = [marker for marker in _get_top_markers(findings, "prognosis") if _has_summary(findings, *marker)]
        yield "distributions", make_panels(plot.distribution, findings, markers)
        # Small groups show only their means, and two standardised means say no more than the table of markers.
        if findings.has_table("feature_summaries") or len(findings.class_labels) > 2:
            yield "marker_heat_map", make_single_panel(plot.marker_heat_map, findings)


def _list_contrast_figures(findings: Findings) -> FigureSpecs:
    if not is_confounded(findings):
        panels = list_contrast_volcano_panels(findings)
        n_panels = max(_MAX_CONTRAST_PANELS, len({contrast for _, _, contrast in panels}))
        yield "contrast_volcano", make_panels(plot.volcano, findings, panels[:n_panels])


def _list_pathway_score_figures(findings: Findings) -> FigureSpecs:
    if findings.has_table("pathway_markers") and len(get_pathway_markers(findings)):
        yield "pathway_means", make_single_panel(plot.pathway_means, findings)
        if has_pathway_importance(findings):
            yield "pathway_importance", make_single_panel(plot.pathway_importance, findings)


def _list_prognosis_figures(findings: Findings) -> FigureSpecs:
    if findings.has_table("time_roc") and not findings.has_table("thresholds"):  # `cutoff_roc` shows the same curve
        yield "time_roc", make_single_panel(plot.time_roc, findings)
    if findings.has_table("marker_curves"):
        markers = _get_top_markers(findings, "marker_curves")
        yield "marker_survival", make_panels(plot.marker_survival, findings, markers)
        yield "hazard_ratios", make_single_panel(plot.hazard_ratios, findings)
        if findings.has_scores:
            yield "risk_map", make_single_panel(plot.risk_scores, findings)


def _list_pathway_figures(findings: Findings) -> FigureSpecs:
    if findings.has_table("cluster_profiles"):
        yield "clusters", make_single_panel(plot.clusters, findings)
    if findings.has_table("enrichment"):
        yield "enrichment", _make_enrichment_panels(findings)


def _make_enrichment_panels(findings: Findings) -> list[FigureFactory]:
    """Return a panel for each contrast that has enriched gene sets."""
    rows = get_enriched_rows(findings)
    counts = {None: min(_MAX_GENE_SET_ROWS, len(rows))}
    if len(summarise_further_contrasts(findings)):
        sizes = rows["contrast"].value_counts().reindex(findings.contrast_summary.index, fill_value=0)
        counts = sizes.clip(upper=_MAX_GENE_SET_ROWS_PER_CONTRAST).to_dict()
    panels = [
        make_single_panel(plot.enrichment, findings, count, contrast)[0] for contrast, count in counts.items() if count
    ]
    return panels[:MAX_FIGURE_PANELS]


def _has_summary(findings: Findings, feature: str, view: str) -> bool:
    """Return whether some group's percentiles of the feature are not suppressed."""
    summaries = findings.feature_summaries
    return bool(summaries["median"][(summaries["feature"] == feature) & (summaries["view"] == view)].notna().any())


def _get_top_markers(findings: Findings, table_name: str) -> list[tuple[str, str]]:
    """Return the first distinct (feature, view) pairs of a table."""
    markers = findings.tables[table_name][["feature", "view"]].drop_duplicates().head(_MAX_MARKER_PANELS)
    return list(zip(markers["feature"], markers["view"], strict=True))
