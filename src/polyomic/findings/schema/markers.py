"""The schemas of a study's tables on markers, panels and gene sets."""

from polyomic.findings.schema.base import (
    EMBEDDING_COLUMNS,
    ESTIMATE_COLUMNS,
    FEATURE_COLUMNS,
    FOLLOW_UP,
    GENE_MATCHING_TABLE,
    GENE_SET_COLUMNS,
    GENE_SETS,
    OUTCOME_COLUMNS,
    SAMPLE_COLUMNS,
    SURVIVAL_CURVE_COLUMNS,
    VERDICT_COLUMNS,
    VIEW_COLUMNS,
    Boolean,
    Integer,
    Number,
    TableSchema,
    Text,
    define_difference,
    define_interval,
    define_survival_curve,
)
from polyomic.findings.suppression import PERCENTILES
from polyomic.messages import Message, Setting

MARKER_SEARCH = Message(t"a search for markers, which {Setting('markers', False)} turns off")
_CURRENT_MARKER_SEARCH = Message(t"{MARKER_SEARCH}, by a release after 0.2")
_SHARED_GENES = Message(
    t"a gene in two views, by the features' names or by {Setting('annotations', {'VIEW': 'PATH'})}, "
    t"and {_CURRENT_MARKER_SEARCH}"
)
_SELECTOR = Message(t"{Setting('select')} with a selector that keeps some features")

_CONTRAST = Text(
    "The comparison: `A vs B`, `A vs rest`, `trend` (along a number or the hazard), or an interaction after a colon. "
    "A positive change, or a ratio above 1, is higher in A."
)
_CHANGE_UNIT = Text(
    "The scale of `change`, such as a fold change or a hazard ratio. A log fold change has the base of the view's logs."
)
_CHANGE_COLUMNS = {
    "change": Number("The effect size, adjusted for any covariates, confounders and batches."),
    **define_interval("change", "change_"),
    "change_unit": _CHANGE_UNIT,
    "p_value": Number("The two-sided p-value. Where an assumption is undecided, the largest over its alternatives."),
}
_IS_MARKER = Boolean("Whether `q_value` is below 0.05 and any stability `frequency` is at least 0.6.")
_IMPORTANCE = Number("The mean absolute attribution (SHAP value) to the predictions of held-out samples.")
_SELECTOR_COLUMNS = {"selector": Text("The feature selection method.")}
_CLUSTER_COLUMNS = {"cluster": Integer("The cluster of features with similar attributions, by decreasing importance.")}
_RISK_COLUMNS = {"risk": Number("The sample's held-out risk score, or probability of short survival.")}

#: The columns that the tests of features and of gene-set scores share.
CONTRAST_TEST_COLUMNS = {
    "contrast": _CONTRAST,
    **_CHANGE_COLUMNS,
    "q_value": Number("The false discovery rate (Benjamini-Hochberg) within the contrast, over all views."),
}
MARKER_TEST_COLUMNS = {
    "direction": Text("The direction of the association, with the class that `change` refers to."),
    **_CHANGE_COLUMNS,
    "q_value": Number("The false discovery rate (Benjamini-Hochberg) over all views. It is 1 if there was no test."),
    "is_marker": _IS_MARKER,
    "depends_on": Text("The undecided assumption under whose alternative it is no marker. It is then withheld."),
    "frequency": Number("Stability: the proportion of half-samples in which the association recurs."),
    "effect": Number("The partial correlation with the outcome, of ranks in a rank test."),
    "q_unadjusted": Number("The false discovery rate without adjustment for covariates, confounders or batches."),
    "change_basis": Text("Whether `change` was estimated from the `values` or, because of outliers, from `ranks`."),
    "stand_ins": Text("Up to five others whose absolute correlation with it is at least 0.8."),
}
IMPORTANCE_COLUMNS = {"importance": _IMPORTANCE}

MARKER_TABLES = {
    "markers": TableSchema(
        {
            **FEATURE_COLUMNS,
            **MARKER_TEST_COLUMNS,
            "detected": Number("The proportion of the measured samples in which the feature is detected, or is not 0."),
        },
        {"genes": Text("The feature's genes, from the view's annotation."), **IMPORTANCE_COLUMNS},
        MARKER_SEARCH,
    ),
    "contrasts": TableSchema(FEATURE_COLUMNS | CONTRAST_TEST_COLUMNS, prerequisite=_CURRENT_MARKER_SEARCH),
    "marker_tests": TableSchema(
        {
            **VIEW_COLUMNS,
            "test": Text("The statistical test of the view's features."),
            "reason": Text("The property of the design that determined the test."),
            "n_tested": Integer("The number of features tested."),
            "change": Number("The effect size detectable with 80% power in a typical feature, as the only marker."),
            "change_unit": _CHANGE_UNIT,
        },
        prerequisite=_CURRENT_MARKER_SEARCH,
    ),
    "feature_summaries": TableSchema(
        {
            **FEATURE_COLUMNS,
            "group": Text("The outcome group."),
            "n_samples": Integer("The number of samples with a value."),
            "n_subjects": Number("The number of subjects with a value."),
            "not_zero": Number("The proportion of the values that are not 0."),
            **{name: Number(f"The {100 * level:g}th percentile of the values.") for name, level in PERCENTILES.items()},
        },
        prerequisite=MARKER_SEARCH,
    ),
    "panels": TableSchema(
        {
            "size": Integer("The number of features in the panel, without its reference features."),
            **ESTIMATE_COLUMNS,
            "error": Number("The standard error of `value` for a fixed model, for the one-standard-error rule."),
            "is_chosen": Boolean("Whether this is the smallest panel within one standard error of the best."),
            "random_mean": Number("The mean of the metric over panels of this many random features."),
            "random_min": Number("The lowest metric of the random panels."),
            "random_max": Number("The highest metric of the random panels."),
            **VERDICT_COLUMNS,
            **define_difference("the covariates alone"),
        },
        prerequisite=MARKER_SEARCH,
    ),
    "panel_features": TableSchema(
        {
            **FEATURE_COLUMNS,
            "is_reference": Boolean(
                "Whether it is a reference (housekeeping) feature, which only normalises its view."
            ),
        },
        prerequisite=MARKER_SEARCH,
    ),
    "signature": TableSchema(
        {
            "view": Text("The feature's view, or `covariates`."),
            "feature": Text("The feature or covariate whose measured value is x. For `(intercept)`, x is 1."),
            "transform": Text("The function of x that is weighted."),
            "low": Number("The lower bound to which the transformed value is clipped. −1e9 means none."),
            "high": Number("The upper bound to which the transformed value is clipped. 1e9 means none."),
            "fill": Number("The transformed value that is imputed if x is missing."),
            "weight": Number("The coefficient. The weighted terms add up to the linear predictor S."),
        },
        {
            "class": Text("The class whose logit the row belongs to."),
            "batch": Text("The batch that the formula applies to. `(other)` is any new batch."),
            "horizon": Number("The time to which `baseline_survival` refers."),
            "baseline_survival": Number("The probability of the event by `horizon` is 1 − baseline_survival^exp(S)."),
            "threshold_*": Number("The probability of this level or a lower one is 1 / (1 + exp(S − threshold))."),
        },
        MARKER_SEARCH,
    ),
    "selectors": TableSchema(
        {
            **_SELECTOR_COLUMNS,
            "n_features": Number("The mean number of features kept in a fold."),
            "share_significant": Number("The proportion of them with p < 0.05 in the held-out fold."),
            "kl_divergence": Number("The Kullback-Leibler divergence of their t-SNE embedding."),
        },
        prerequisite=_SELECTOR,
    ),
    "selector_maps": TableSchema(_SELECTOR_COLUMNS | EMBEDDING_COLUMNS, prerequisite=_SELECTOR),
    "gene_matching": GENE_MATCHING_TABLE,
    "enrichment": TableSchema(
        {
            **GENE_SET_COLUMNS,
            "direction": Text("The direction of the set's genes, with the class that it refers to."),
            "effect": Number("The partial correlation of the mean rank of the set's genes with the outcome."),
            "p_value": Number("The larger p-value of a self-contained test and a competitive rank-sum test."),
            "q_value": Number("The false discovery rate (Benjamini-Hochberg) over all sets, views and contrasts."),
            "overlap": Integer("The number of leading-edge genes: the set's genes with z > 1.96 in its direction."),
            "set_size": Integer("The number of the set's genes that were tested in the view."),
            "list_size": Integer("The number of background genes with z > 1.96 in that direction."),
            "background": Integer("The number of the view's tested genes that are in any set."),
            "genes": Text("The leading-edge genes, strongest first."),
            "list": Text("The statistics that were tested for enrichment: `markers` are the association tests."),
        },
        {"contrast": _CONTRAST},
        GENE_SETS,
    ),
    "prognosis": TableSchema(
        {
            **FEATURE_COLUMNS,
            "group": Text("The outcome group that `mann_whitney_p` compares with the rest."),
            "mann_whitney_p": Number("The p-value of the Mann-Whitney test."),
        },
        {
            "hazard_ratio": Number("The hazard ratio for one standard deviation of the feature."),
            **define_interval("hazard_ratio"),
            "cox_p": Number(
                "The p-value of `hazard_ratio`. It is optimistic, as the same samples selected the marker."
            ),
            "logrank_p": Number("The p-value of the log-rank test, with the samples split at the feature's median."),
        },
        MARKER_SEARCH,
        needs_marker=True,
    ),
    "marker_values": TableSchema(
        FEATURE_COLUMNS | SAMPLE_COLUMNS | OUTCOME_COLUMNS | {"value": Number("The standardised value.")},
        _RISK_COLUMNS,
        MARKER_SEARCH,
        needs_marker=True,
    ),
    "marker_curves": TableSchema(
        FEATURE_COLUMNS | define_survival_curve("The samples with `low` or `high` values, split at the median."),
        SURVIVAL_CURVE_COLUMNS,
        FOLLOW_UP,
        needs_marker=True,
    ),
    "time_roc": TableSchema(
        {
            "horizon": Number("The time by which events count as cases."),
            "auc": Number("The time-dependent area under the ROC curve."),
            "x": Number("1 − specificity."),
            "y": Number("Sensitivity."),
        },
        prerequisite=FOLLOW_UP,
        needs_marker=True,
    ),
    "clusters": TableSchema(
        {
            **_CLUSTER_COLUMNS,
            **FEATURE_COLUMNS,
            **IMPORTANCE_COLUMNS,
            "is_marker": Boolean("Whether the feature is a marker."),
            "gene_set": Text("The gene set most over-represented in the cluster. It is a label, and no test result."),
        },
        prerequisite=MARKER_SEARCH,
        needs_marker=True,
    ),
    "cluster_profiles": TableSchema(
        {
            **SAMPLE_COLUMNS,
            **OUTCOME_COLUMNS,
            **_CLUSTER_COLUMNS,
            "value": Number("The mean standardised attribution of the cluster's features."),
        },
        _RISK_COLUMNS,
        MARKER_SEARCH,
        needs_marker=True,
    ),
    "network": TableSchema(
        {
            "cluster": Integer("The connected component."),
            **FEATURE_COLUMNS,
            "other_view": Text("The view of `other_feature`."),
            "other_feature": Text("The feature at the other end of the edge."),
            "kind": Text("The first that applies of `same gene`, `target`, `gene set` and `correlation`."),
            "correlation": Number("The correlation of the two features."),
            "gene_sets": Text("Up to three gene sets that hold both features."),
        },
        {"q_value": Number("The false discovery rate of the pair, as in `feature_pairs`.")},
        "two leading markers of different views that are correlated beyond the outcome",
        needs_marker=True,
    ),
    "feature_pairs": TableSchema(
        {
            "view_a": Text("The view of `feature_a`."),
            "feature_a": Text("The first feature of the pair."),
            "view_b": Text("The view of `feature_b`."),
            "feature_b": Text("The second feature of the pair."),
            "same_gene": Boolean("Whether the two features map to one gene."),
            "correlation": Number("The partial rank correlation, given the outcome, covariates and confounders."),
            "p_value": Number("The p-value of `correlation`."),
            "marginal_p_value": Number(
                "The p-value without adjustment for the outcome, which guards against colliders."
            ),
            "q_value": Number("The false discovery rate: the larger of that over all pairs and that within two views."),
        },
        prerequisite=Message(
            t"two views that share genes or have markers, enough samples, and {_CURRENT_MARKER_SEARCH}"
        ),
    ),
    "genes": TableSchema(
        {
            "gene": Text("The gene, in capitals."),
            "n_views": Integer("The number of views in which it was tested."),
            "p_value": Number("The p-value of an association in any view, combined by Simes' method."),
            "q_value": Number("The false discovery rate (Benjamini-Hochberg) over the genes."),
            "contrast": _CONTRAST,
            "agreement": Text("For a marker in several views: `concordant`, `discordant` or `mixed` directions."),
            "depends_on": Text("For a gene without a marker, the assumption for which a feature of it is withheld."),
        },
        # `*` stands for each view.
        {
            "feature_*": Text("The gene's most significant feature in this view."),
            "change_*": Number("The effect size of the gene's most significant feature in this view."),
            "unit_*": Text("The scale of the effect size in this view."),
            "q_value_*": Number("The false discovery rate of that feature, within the contrast."),
            "direction_*": Text("`higher`, `lower` or `mixed`, if the gene has a marker in this view."),
        },
        _SHARED_GENES,
    ),
    "gene_views": TableSchema(
        {
            **VIEW_COLUMNS,
            "n_genes": Integer("The number of genes that the view measures."),
            "expected_sign": Integer("The view's direction relative to expression: 1, −1, or 0 if none is expected."),
        },
        prerequisite=_SHARED_GENES,
    ),
}
