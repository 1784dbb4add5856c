"""The schemas of the tables of a study and of a prediction."""

from polyomic.findings.schema.base import (
    CHANCE_VERDICT_COLUMNS,
    CHECK_TABLES,
    COVARIATE_VERDICT_COLUMNS,
    EMBEDDING_COLUMNS,
    ESTIMATE_COLUMNS,
    FEATURE_COLUMNS,
    FOLLOW_UP,
    METRIC_COLUMNS,
    MODEL_COLUMNS,
    PARTICIPANT_FLOW_TABLE,
    SAMPLE_COLUMNS,
    SAMPLE_FLAG_COLUMNS,
    SURVIVAL_CURVE_COLUMNS,
    TABLE_ONE_COLUMNS,
    TEST_VERDICT_COLUMNS,
    VERDICT_COLUMNS,
    VIEW_COLUMNS,
    Boolean,
    Column,
    Integer,
    Number,
    TableSchema,
    Text,
    define_curve,
    define_difference,
    define_interval,
)
from polyomic.findings.schema.markers import MARKER_TABLES
from polyomic.findings.schema.pathways import PATHWAY_SCORE_TABLES, PATHWAY_TABLES
from polyomic.findings.schema.treatment import TREATMENT_TABLES
from polyomic.messages import Message, Setting


def _require_experiment(name: str) -> Message:
    return Message(Setting("experiments", name))


_BINARY_DECISION = Message(t"both outcomes of a test: two classes, {Setting('positive')} or survival")

_MODEL_NAME_COLUMNS = {
    "model": Text(
        "The model, with any selector. `covariates` uses the covariates alone, and `panel of N` is the panel."
    )
}
_FOLD_COLUMNS = {"repeat": Integer("The repeat of the cross-validation."), "fold": Column("The outer fold.")}
_HETEROGENEITY_COLUMNS = {
    "weight": Number("The level's proportion of the information on the primary metric."),
    "p_differ": Number("The p-value of Cochran's test that the metric differs between the levels."),
    "i_squared": Number("I²: the proportion of the variation between the levels that is beyond chance."),
}
_VERDICT_P_VALUE_COLUMNS = {
    "p_verdict": Number(
        "The p-value that decides the verdict: the larger of those without and with adjustment for confounders, each "
        "after Holm's adjustment over the views. Without covariates, that of the test against chance."
    )
}
_DIFFERENCE_P_VALUE_COLUMNS = {"p_value": Number("The two-sided p-value of `difference`.")}
_PREDICTED_VALUE_COLUMNS = {
    "truth": Column("The observed class or value."),
    "prediction": Column("The predicted class or value."),
    "low": Number("Lower limit of the 90% prediction interval."),
    "high": Number("Upper limit of the 90% prediction interval."),
    "expected_level": Number("The mean of the predicted distribution over the ordered levels."),
    "time": Number("The follow-up time."),
    "event": Integer("1 if the event was observed, and else 0."),
    "competing": Integer("1 if a competing event was observed, and else 0."),
    "entry": Number("The time of delayed entry."),
    "sampling_weight": Number("The inverse sampling probability."),
    "risk": Number("The predicted log hazard ratio."),
    "risk_group": Text("The tertile of `risk`, by cut points from the training samples."),
    "cutoff": Number("The probability threshold of `decision`."),
    "decision": Text("The classification at `cutoff`."),
    "p_*": Number("The predicted probability of this class, or of the event by the horizon."),
    "survival_*": Number("The predicted probability of surviving beyond this time."),
    "expected_control": Number("The predicted outcome in the control arm."),
    "expected_treated": Number("The predicted outcome in the treated arm."),
    "benefit": Number("The predicted absolute treatment effect: treated minus control."),
}
_CURVE_TABLES = {
    "curves": TableSchema(
        MODEL_COLUMNS
        | define_curve(
            "The class of a ROC curve, or the risk group of a survival curve.",
            "1 − specificity, or the follow-up time.",
            "Sensitivity, or the survival probability.",
        ),
        SURVIVAL_CURVE_COLUMNS,
    ),
    "calibration": TableSchema(
        MODEL_COLUMNS
        | define_curve("What is predicted.", "The mean prediction in a bin.", "The observed outcome in that bin.")
    ),
}
_CLINICAL_TABLES = TREATMENT_TABLES | {
    "decisions": TableSchema(
        {
            **_MODEL_NAME_COLUMNS,
            "cutoff": Number("The probability threshold for a positive result. In a study, its mean over the folds."),
            **ESTIMATE_COLUMNS,
        }
    ),
    "decision_curve": TableSchema(
        {
            **_MODEL_NAME_COLUMNS,
            "threshold": Number("The threshold probability."),
            "net_benefit": Number("True positives minus false positives weighted by the threshold's odds, per sample."),
        },
        prerequisite=_BINARY_DECISION,
    ),
    "thresholds": TableSchema(
        {
            **_MODEL_NAME_COLUMNS,
            "threshold": Number("The probability threshold for a positive result."),
            "sensitivity": Number("The sensitivity at `threshold`."),
            "specificity": Number("The specificity at `threshold`."),
            "ppv": Number("The positive predictive value at `threshold`."),
        },
        prerequisite=_BINARY_DECISION,
    ),
    "table_one": TableSchema(TABLE_ONE_COLUMNS),
    "participant_flow": PARTICIPANT_FLOW_TABLE,
    "subgroups": TableSchema(
        {
            "column": Text("The column of the sample table that defines the subgroups."),
            "level": Text("The subgroup."),
            "n_samples": Number("The number of samples. A report omits it where it would reveal a small count."),
            **ESTIMATE_COLUMNS,
            **_HETEROGENEITY_COLUMNS,
        },
        prerequisite=Message(Setting("subgroups")),
    ),
    "cox": TableSchema(
        {
            "term": Text("The omics' part of the risk score, or a covariate."),
            "contrast": Text("The increase, or the two levels, that the hazard ratio refers to."),
            "hazard_ratio": Number("The multivariable hazard ratio, adjusted for the other terms."),
            **define_interval("hazard_ratio"),
            "p_value": Number("The p-value of `hazard_ratio`."),
            "hazard_ratio_alone": Number("The univariable hazard ratio."),
            **define_interval("hazard_ratio_alone", suffix="_alone"),
            "p_value_alone": Number("The p-value of `hazard_ratio_alone`."),
        },
        prerequisite=FOLLOW_UP,
    ),
    "proportional_hazards": TableSchema(
        {
            "p_value": Number("The p-value of the Grambsch-Therneau test of proportional hazards, for the risk score."),
            "split": Number("The time, about the median event time, that divides the follow-up."),
            "early_ratio": Number("The hazard ratio for one standard deviation of the risk score, until `split`."),
            "late_ratio": Number("The hazard ratio for one standard deviation of the risk score, after `split`."),
        },
        prerequisite=FOLLOW_UP,
    ),
    "risk_groups": TableSchema(
        {
            **_MODEL_NAME_COLUMNS,
            "group": Text("The tertile of the risk score, by cut points from the training samples."),
            "n_samples": Integer("The number of samples."),
            "n_events": Integer("The number of events during all follow-up."),
            "predicted": Number("The mean predicted probability of the event by the horizon."),
            "observed": Number("The observed probability of the event by the horizon."),
            "logrank_p": Number("The p-value of the log-rank test across the model's risk groups."),
        },
        prerequisite=FOLLOW_UP,
    ),
}
_EVALUATION_TABLES = {
    "added_value": TableSchema(
        {
            **MODEL_COLUMNS,
            "beyond": Text("What the model's omics are tested for adding to: `covariates` or `other views`."),
            "z": Number("The score test's statistic, as a normal deviate."),
            "p_value": Number("The p-value of `z`, without adjustment for confounders or multiple testing."),
            "z_adjusted": Number("The score test's statistic after adjustment for the confounders."),
            **TEST_VERDICT_COLUMNS,
            **define_difference("the covariates alone"),
        },
        _VERDICT_P_VALUE_COLUMNS,
    ),
    "confounders": TableSchema(
        {
            **MODEL_COLUMNS,
            "confounder": Text("A column of the sample table, or a view's property such as `depth:VIEW`."),
            "n_levels": Integer("The number of its levels, within which `value` compares samples."),
            "p_tie": Number("The p-value of its association with the outcome."),
            **ESTIMATE_COLUMNS,
        },
        {"is_standardised": Boolean("Whether every score of the study is computed within this column's levels.")},
        "a confounder",
    ),
    "sites": TableSchema(
        {
            "site": Text("The site that was held out."),
            "n_samples": Integer("The number of its samples."),
            **ESTIMATE_COLUMNS,
            **_HETEROGENEITY_COLUMNS,
        },
        prerequisite=Message(t"{Setting('folds')} with a column of sites"),
    ),
    "held_out_samples": TableSchema(
        SAMPLE_COLUMNS | {"held_out_with": Text("The group, such as the subject, whose samples share a fold.")},
        {"*": Column("This column of the sample table.")},
        "a study by release 0.2 or later",
    ),
}
_EXPERIMENT_TABLES = {
    "views": TableSchema(
        {
            **MODEL_COLUMNS,
            "views": Text("The combination of views that the model was given."),
            "n_views": Integer("The number of those views."),
            **ESTIMATE_COLUMNS,
        },
        prerequisite=_require_experiment("views"),
    ),
    "view_gains": TableSchema(
        {
            **MODEL_COLUMNS,
            **VIEW_COLUMNS,
            "added": Text("Whether the view is added last, or on average over all orders (its Shapley value)."),
            **ESTIMATE_COLUMNS,
            "value": Number("The gain in `metric` from adding the view."),
        },
        prerequisite=_require_experiment("views"),
    ),
    "learning_curve": TableSchema(
        {
            **MODEL_COLUMNS,
            "n_samples": Integer("The number of training samples in a fold."),
            "share": Number("The proportion of each training fold that was used."),
            **ESTIMATE_COLUMNS,
            "difference": Number("The paired gain in the metric from this size to the whole training fold."),
            **define_interval("difference", "difference_"),
        },
        prerequisite=_require_experiment("samples"),
    ),
    "validation_sizes": TableSchema(
        {
            **METRIC_COLUMNS,
            "width": Number("The width of the metric's 95% confidence interval."),
            "n_samples": Integer("The sample size that an external validation needs for that width."),
        },
        prerequisite=_require_experiment("samples"),
    ),
    "components": TableSchema(
        MODEL_COLUMNS | {"n_components": Integer("The dimension of the shared space.")} | ESTIMATE_COLUMNS,
        prerequisite=_require_experiment("components"),
    ),
    "projections": TableSchema(
        MODEL_COLUMNS | VIEW_COLUMNS | EMBEDDING_COLUMNS, prerequisite=_require_experiment("projections")
    ),
    "permutation": TableSchema(
        {
            **MODEL_COLUMNS,
            **METRIC_COLUMNS,
            "value": Number("The cross-validated metric with the true outcome."),
            "n_permutations": Integer("The number of permutations of the outcome."),
            "chance_mean": Number("The metric's mean over the permutations."),
            "chance_sd": Number("The metric's standard deviation over the permutations."),
            "p_value": Number("The permutation p-value."),
        },
        prerequisite=Message(Setting("permutations")),
    ),
}
#: Attributes of `Findings`. Its other tables are in `Findings.tables`.
STUDY_CORE_TABLES = {
    "scores": TableSchema(
        {
            **MODEL_COLUMNS,
            **ESTIMATE_COLUMNS,
            "n_folds": Integer("The number of outer folds in which the metric was defined."),
            "status": Text("`ok`, or `failed` if the model could not be fitted in some fold."),
            "reference": Text("The best of the covariates alone and the single views."),
            **define_difference("`reference`"),
            **VERDICT_COLUMNS,
        }
    ),
    "comparisons": TableSchema(
        {
            **MODEL_COLUMNS,
            "reference": Text("The covariates alone, or one view with the covariates."),
            "samples": Text("Whether `all` samples are compared, or those that have the reference's view."),
            "n_samples": Integer("The number of samples compared."),
            **METRIC_COLUMNS,
            **define_difference("`reference`"),
            **_DIFFERENCE_P_VALUE_COLUMNS,
        }
    ),
    "pairs": TableSchema(
        {
            **MODEL_COLUMNS,
            "rival": Text("The model that `model` is compared with."),
            "rival_selector": Text("The feature selection of `rival`, or `none`."),
            **METRIC_COLUMNS,
            **define_difference("`rival`"),
            **_DIFFERENCE_P_VALUE_COLUMNS,
            "p_holm": Number("`p_value` after Holm's adjustment over the metric's pairs of models."),
        }
    ),
    "fold_scores": TableSchema(MODEL_COLUMNS | _FOLD_COLUMNS, {"*": Number("This metric, within the fold.")}),
    "predictions": TableSchema(
        SAMPLE_COLUMNS | MODEL_COLUMNS | _FOLD_COLUMNS,
        {
            **_PREDICTED_VALUE_COLUMNS,
            "stratum": Integer("The stratum of technical levels within which the sample is compared with others."),
            "weight": Number("The overlap weight that gives every technical level the same case mix."),
        },
    ),
    **_CURVE_TABLES,
}
STUDY_TABLES = (
    STUDY_CORE_TABLES
    | CHECK_TABLES
    | _CLINICAL_TABLES
    | _EVALUATION_TABLES
    | _EXPERIMENT_TABLES
    | MARKER_TABLES
    | PATHWAY_TABLES
)
#: The tables that a result without scores may have.
UNSCORED_TABLE_NAMES = frozenset(
    {
        *CHECK_TABLES,
        *PATHWAY_TABLES,
        *("markers", "contrasts", "marker_tests", "feature_summaries", "gene_matching", "enrichment"),
        *("feature_pairs", "network", "genes", "gene_views"),
        *("prognosis", "marker_values", "marker_curves", "table_one", "participant_flow", "held_out_samples"),
    }
)

#: Attributes of `Predicted`. Its other tables are in `Predicted.tables`.
PREDICTION_CORE_TABLES = {
    "predictions": TableSchema(SAMPLE_FLAG_COLUMNS | MODEL_COLUMNS, _PREDICTED_VALUE_COLUMNS),
    "top_features": TableSchema(
        SAMPLE_COLUMNS | FEATURE_COLUMNS | {"attribution": Number("The feature's additive part of the prediction.")},
        prerequisite=Message(Setting("top")),
    ),
    "scores": TableSchema(
        MODEL_COLUMNS | ESTIMATE_COLUMNS | CHANCE_VERDICT_COLUMNS,
        {
            "development": Number("The metric's cross-validated estimate in the development cohort."),
            **define_interval("development", "development_"),
            "covariates": Number("The metric of the development cohort's covariate model, on the new cohort."),
            **define_difference("the covariates alone"),
            **COVARIATE_VERDICT_COLUMNS,
            **_VERDICT_P_VALUE_COLUMNS,
        },
    ),
    **_CURVE_TABLES,
}
PREDICTION_TABLES = PREDICTION_CORE_TABLES | _CLINICAL_TABLES | PATHWAY_SCORE_TABLES
