"""Plot functions for the report's figures and for models with a shared space. Each returns its matplotlib axes.

| Parameter | Meaning |
|---|---|
| `study` | From `run`, `find_markers` or `read_findings`. Where it is annotated `ScoredResult`, also from `predict` |
| `explored` | The result of `explore` or `read_exploration`. Where it is annotated `Projected`, also of `predict` |
| `model` | With a study, a row of its scores, by default the headline. With a `cohort`, a fitted model |
| `view`, `feature`, `label`, `metric`, `cluster` | Which one to draw. By default the first |
| `contrast` | A name in `contrasts.csv`, such as `Her2 vs LumA` |
| `group` | A third of the predicted benefit, such as `highest third`. By default all samples |
| `top` | The number of rows to draw |
| `colour` | A column of the sample table |
| `ax` | The axes to draw on. By default those of a new figure |

A new figure is 89 or 183 mm wide, for a journal's single or double column, with text of at least 7 pt. Its `savefig`
writes PNG at 300 dpi, and PDF and SVG with editable text. To choose the size or the fonts, pass your own `ax`.

Examples
--------
>>> cohort = polyomic.simulate(60).cohort(outcome="label")
>>> result = polyomic.run(cohort, models="linear", folds=2, markers=False, jobs=1)
>>> polyomic.plot.roc(result).figure.savefig("roc.pdf")
"""

from polyomic.plot.decisions import cutoff_roc, decision_curve, precision_recall
from polyomic.plot.embeddings import principal_components, projection, selector_map
from polyomic.plot.factors import associations, factor_loadings, factors, variance
from polyomic.plot.forest_plots import cox, sites, subgroups
from polyomic.plot.integration import circos, gene_changes, network
from polyomic.plot.loadings import correlation_circle, loadings, samples, view_correlations
from polyomic.plot.markers import distribution, importance, marker_heat_map, panel_curve
from polyomic.plot.metrics import components, learning_curve, scores, view_combinations
from polyomic.plot.participant_flow import participant_flow
from polyomic.plot.pathway_scores import pathway_importance, pathway_means
from polyomic.plot.pathways import clusters, enrichment
from polyomic.plot.patient import patient_drivers, patient_risk
from polyomic.plot.predictions import agreement, calibration, class_rocs, confusion, risk_groups, roc
from polyomic.plot.subtypes import annotated_heat_map, consensus, subtype_survival
from polyomic.plot.survival import hazard_ratios, marker_survival, risk_scores, time_roc
from polyomic.plot.treatment import treatment_curves, treatment_effects, treatment_outcomes
from polyomic.plot.volcano_plots import volcano

__all__ = [
    "agreement",
    "annotated_heat_map",
    "associations",
    "calibration",
    "circos",
    "class_rocs",
    "clusters",
    "components",
    "confusion",
    "consensus",
    "correlation_circle",
    "cox",
    "cutoff_roc",
    "decision_curve",
    "distribution",
    "enrichment",
    "factor_loadings",
    "factors",
    "gene_changes",
    "hazard_ratios",
    "importance",
    "learning_curve",
    "loadings",
    "marker_heat_map",
    "marker_survival",
    "network",
    "panel_curve",
    "participant_flow",
    "pathway_importance",
    "pathway_means",
    "patient_drivers",
    "patient_risk",
    "precision_recall",
    "principal_components",
    "projection",
    "risk_groups",
    "risk_scores",
    "roc",
    "samples",
    "scores",
    "selector_map",
    "sites",
    "subgroups",
    "subtype_survival",
    "time_roc",
    "treatment_curves",
    "treatment_effects",
    "treatment_outcomes",
    "variance",
    "view_combinations",
    "view_correlations",
    "volcano",
]
