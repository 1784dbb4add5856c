"""The schemas of the tables that compare a trial's arms, in a study or in a validation."""

from polyomic.findings.schema.base import (
    FOLLOW_UP,
    SURVIVAL_CURVE_COLUMNS,
    TEST_VERDICT_COLUMNS,
    Boolean,
    Integer,
    Number,
    TableSchema,
    Text,
    define_interval,
    define_survival_curve,
)
from polyomic.messages import Message, Setting

#: The values of `group` beside `ALL_SAMPLES`, by increasing predicted benefit.
BENEFIT_THIRDS = ("lowest third", "middle third", "highest third")
#: The `subject` of `arm_balance` that stands for all views.
OMICS_SUBJECT = "the measurements"

_ARMS = Message(t"two arms, from {Setting('treatment')}")
_GROUP_COLUMNS = {"group": Text("All samples, or a tertile of the predicted benefit.")}

TREATMENT_TABLES = {
    "treatment": TableSchema(
        {
            "question": Text("The test: of the `average_effect`, or that the `benefit_varies` as predicted."),
            "z": Number("The test statistic, as a normal deviate."),
            "p_value": Number("The p-value of `z`."),
            **TEST_VERDICT_COLUMNS,
        },
        prerequisite=_ARMS,
    ),
    "treatment_effects": TableSchema(
        {
            **_GROUP_COLUMNS,
            "control_arm": Text("The name of the control arm."),
            "treated_arm": Text("The name of the treated arm."),
            "n_control": Integer("The number of samples in the control arm."),
            "n_treated": Integer("The number of samples in the treated arm."),
            "observed_control": Number("The control arm's proportion, mean, or survival probability at the horizon."),
            "observed_treated": Number("The treated arm's proportion, mean, or survival probability at the horizon."),
            "benefit": Number("The observed absolute treatment effect: treated minus control."),
            **define_interval("benefit", "benefit_"),
            "predicted_benefit": Number("The mean predicted absolute treatment effect."),
            "effect": Number("The adjusted treatment effect: an odds ratio, a difference in means or a hazard ratio."),
            **define_interval("effect", "effect_"),
            "p_value": Number("The p-value of `effect`."),
        },
        prerequisite=_ARMS,
    ),
    "treatment_curves": TableSchema(
        _GROUP_COLUMNS | define_survival_curve("The arm.") | SURVIVAL_CURVE_COLUMNS,
        prerequisite=Message(t"{_ARMS}, and {FOLLOW_UP}"),
    ),
    "arm_balance": TableSchema(
        {
            "subject": Text("The column, or the omics, that is compared between the arms."),
            "p_value": Number("The p-value of its association with the arm."),
            "is_imbalanced": Boolean("Whether it differs between the arms more than randomisation would allow."),
            "is_in_propensity": Boolean("Whether the propensity model adjusts for it."),
        },
        prerequisite=_ARMS,
    ),
}
