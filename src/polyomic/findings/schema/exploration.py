"""The schemas of an exploration's tables, and of those of a new cohort under its models."""

from polyomic.findings.schema.base import (
    CHECK_TABLES,
    FEATURE_COLUMNS,
    GENE_MATCHING_TABLE,
    GENE_SET_COLUMNS,
    GENE_SETS,
    PARTICIPANT_FLOW_TABLE,
    SAMPLE_COLUMNS,
    SAMPLE_FLAG_COLUMNS,
    SURVIVAL_CURVE_COLUMNS,
    TABLE_ONE_COLUMNS,
    VIEW_COLUMNS,
    Boolean,
    Column,
    Integer,
    Number,
    TableSchema,
    Text,
    define_interval,
    define_survival_curve,
)
from polyomic.messages import Message, Setting

_FACTORS_AND_COLUMNS = "factors, and columns in the sample table"
_SUBTYPES = "at least two subtypes"
_SUBTYPES_AND_FOLLOW_UP = Message(t"{Setting('time')}, {Setting('event')} and {_SUBTYPES}")
_PARTITIONS = Message(t"factors or another {Setting('method')}, and 20 subjects")

_FACTOR_COLUMNS = {"factor": Text("The latent factor.")}
_SUBTYPE_COLUMNS = {"subtype": Integer("The subtype, numbered from 1 by decreasing size.")}
_PARTITION_COLUMNS = {"n_subtypes": Integer("The number of clusters of the partition.")}
_ASSOCIATION_COLUMNS = {
    "column": Text("A column of the sample table, or a view's property such as `depth:VIEW`."),
    "kind": Text("Whether the column is `clinical`, `technical`, the `subject` or `survival`."),
    "n_samples": Integer("The number of samples tested."),
    "r2": Number("The proportion of variance explained, adjusted for chance."),
    "p_value": Number("The p-value of the association: of a rank test or, for survival, of Cox's score test."),
    "q_value": Number("The false discovery rate (Benjamini-Hochberg)."),
}
_AGREEMENT_COLUMNS = {
    "agreement": Number("The proportion of held-out samples that the subtype classifier assigned to their subtype.")
}

#: The tables that an exploration and a projection share.
_SHARED_TABLES = {
    "factors": TableSchema(SAMPLE_COLUMNS, {"factor_*": Number("The factor score, in standard deviations.")}),
    "factor_certainty": TableSchema(
        SAMPLE_COLUMNS, {"factor_*": Number("How well the sample's views determine its factor score, from 0 to 1.")}
    ),
    "associations": TableSchema(_FACTOR_COLUMNS | _ASSOCIATION_COLUMNS, prerequisite=_FACTORS_AND_COLUMNS),
    "subtype_associations": TableSchema(_ASSOCIATION_COLUMNS, prerequisite=_SUBTYPES),
    "subtype_memberships": TableSchema(_SUBTYPE_COLUMNS | _ASSOCIATION_COLUMNS, prerequisite=_SUBTYPES),
    "subtype_table": TableSchema(TABLE_ONE_COLUMNS, prerequisite=_SUBTYPES),
    "subtype_curves": TableSchema(
        define_survival_curve("The subtype.") | SURVIVAL_CURVE_COLUMNS, prerequisite=_SUBTYPES_AND_FOLLOW_UP
    ),
    "subtype_hazard_ratios": TableSchema(
        {
            **_SUBTYPE_COLUMNS,
            "reference": Integer("The subtype that it is compared with."),
            "hazard_ratio": Number("The unadjusted hazard ratio."),
            **define_interval("hazard_ratio"),
        },
        prerequisite=_SUBTYPES_AND_FOLLOW_UP,
    ),
}

EXPLORATION_TABLES = {
    **CHECK_TABLES,
    **_SHARED_TABLES,
    "participant_flow": PARTICIPANT_FLOW_TABLE,
    "variance": TableSchema(
        VIEW_COLUMNS | _FACTOR_COLUMNS | {"r2": Number("The proportion of the view's variance that it explains.")},
        prerequisite="a factor",
    ),
    "loadings": TableSchema(
        FEATURE_COLUMNS, {"factor_*": Number("The loading: standard deviations of the feature for one of the factor.")}
    ),
    "factor_gene_sets": TableSchema(
        {
            **_FACTOR_COLUMNS,
            **GENE_SET_COLUMNS,
            "direction": Text("Whether the set's genes go `up` or `down` as the factor score rises."),
            "z": Number("The rank-sum statistic of the set's loadings against the other genes', as a normal deviate."),
            "set_size": Integer("The number of the set's genes in the view."),
            "p_value": Number("The two-sided p-value of `z`."),
            "q_value": Number("The false discovery rate (Benjamini-Hochberg) over all sets, views and factors."),
            "genes": Text("The leading-edge genes, by decreasing loading in the set's direction."),
        },
        prerequisite=GENE_SETS,
    ),
    "gene_matching": GENE_MATCHING_TABLE,
    "subtypes": TableSchema(SAMPLE_COLUMNS | _SUBTYPE_COLUMNS),
    "subtype_sizes": TableSchema(
        {
            **_SUBTYPE_COLUMNS,
            "n_samples": Integer("The number of samples."),
            "stability": Number("The mean Jaccard index with its counterpart in resamples of 80% of the subjects."),
        },
        _AGREEMENT_COLUMNS,
    ),
    "subtype_trials": TableSchema(
        {
            **_PARTITION_COLUMNS,
            "stability": Number("The mean Jaccard index of the least stable cluster. Stable is at least 0.75."),
            "valley": Number("The smallest dip in density between two clusters, as z. Separated is at least 1.65."),
            "is_chosen": Boolean("Whether this partition gives the subtypes."),
        },
        {
            "verdict": Text("`separated`, only `stable`, or `unstable`."),
            "pac": Number("The proportion of ambiguous clustering: pairs with a consensus between 0.1 and 0.9."),
        },
    ),
    "subtype_partitions": TableSchema(
        SAMPLE_COLUMNS, {"k_*": Integer("The sample's cluster in the partition into this many.")}, _PARTITIONS
    ),
    "subtype_consensus": TableSchema(
        _PARTITION_COLUMNS | _SUBTYPE_COLUMNS | {"n_samples": Integer("The number of samples in the row's block.")},
        {"block_*": Number("The proportion of resamples in which the two blocks' samples share a cluster.")},
        _PARTITIONS,
    ),
    "subtype_classifier": TableSchema(
        {
            "view": Text("The only view that the classifier was given. Empty for all views."),
            "n_samples": Integer("The number of samples assigned."),
            **_AGREEMENT_COLUMNS,
        },
        prerequisite=_SUBTYPES,
    ),
    "subtype_features": TableSchema(
        {
            **_SUBTYPE_COLUMNS,
            **FEATURE_COLUMNS,
            "difference": Number("The subtype's mean minus that of the other samples, in standard deviations."),
        },
        prerequisite=_SUBTYPES,
    ),
    "heat_map": TableSchema(SAMPLE_COLUMNS, {"*": Number("This feature's standardised value.")}, _FACTORS_AND_COLUMNS),
    "outliers": TableSchema(
        {
            **VIEW_COLUMNS,
            **SAMPLE_COLUMNS,
            "reason": Text("`empty` if few features have a signal, or `outlying` if the factors fit the sample badly."),
            "value": Number("The sample's proportion of features with a signal, or its residual."),
            "typical": Number("The median of `value` over the samples."),
        }
    ),
    "sample_columns": TableSchema(SAMPLE_COLUMNS, {"*": Column("This column of the sample table, or view property.")}),
}

#: The tables of a new cohort under `subtypes.polyomic` or `factors.polyomic`.
PROJECTION_TABLES = _SHARED_TABLES | {
    "subtypes": TableSchema(
        SAMPLE_FLAG_COLUMNS | _SUBTYPE_COLUMNS | {"probability": Number("The predicted probability of `subtype`.")},
        {"p_*": Number("The predicted probability of this subtype.")},
        "the model subtypes.polyomic",
    ),
    "sample_flags": TableSchema(SAMPLE_FLAG_COLUMNS, prerequisite="the model factors.polyomic"),
}
