"""The stored name and keys of each record in a model file. docs/format.md fixes them, unlike the code's names."""

from typing import NamedTuple

from polyomic.predictor.fingerprints import Fingerprints
from polyomic.predictor.nodes.covariates import CovariateNode, LinearSpline
from polyomic.predictor.nodes.factors import FactorPosterior
from polyomic.predictor.nodes.kernel import KernelNode
from polyomic.predictor.nodes.layers import ActivationNode, AttentionNode, GraphConvolutionNode, OuterProductNode
from polyomic.predictor.nodes.linear import LinearNode, SelectNode, VoteNode
from polyomic.predictor.nodes.pathways import PathwayNode
from polyomic.predictor.nodes.preprocessing import MissingValuePolicy, ViewTransform
from polyomic.predictor.nodes.radial_basis import RadialBasisNode
from polyomic.predictor.nodes.transforms import (
    BatchEffects,
    NeighbourImputer,
    Normalisation,
    PromoterMap,
    SizeFactorCorrection,
)
from polyomic.predictor.nodes.trees import TreeEnsembleNode
from polyomic.predictor.training_summary import TrainingSummary, ViewProfile
from polyomic.stats.tasks.links import ClassificationLink, RegressionLink, SurvivalLink
from polyomic.stats.tasks.ordinal import OrdinalLink


class RecordType(NamedTuple):
    """The mapping between a dataclass and its stored record. Renaming a field must not change its key."""

    #: The value of the record's `kind` key.
    name: str
    dataclass_type: type
    #: The dataclass field of each stored key. A node's `sources` are stored apart from these.
    fields_by_key: dict[str, str]


NODE_TYPES = (
    RecordType(
        "preparation",
        ViewTransform,
        {
            "view": "view",
            "inputs": "input_features",
            "detection": "missing_policy",
            "transform": "normalisation",
            "promoters": "promoters",
            "batch_effects": "batch_effects",
            "columns": "columns",
            "limit": "detection_limit",
            "mean": "mean",
            "loading": "size_factor_correction",
            "scale": "scale",
            "clip": "clip",
            "neighbours": "knn_imputer",
            "is_featurewise": "is_featurewise",
        },
    ),
    RecordType("covariates", CovariateNode, {"terms": "terms", "mean": "mean", "scale": "scale"}),
    RecordType(
        "pathways",
        PathwayNode,
        {
            "view": "view",
            "sets": "features",
            "owners": "set_indices",
            "columns": "columns",
            "weights": "weights",
            "reliability": "reliability",
            "scale": "scale",
        },
    ),
    RecordType("select", SelectNode, {"columns": "columns", "scale": "scale", "shift": "shift"}),
    RecordType("linear", LinearNode, {"weights": "weights", "bias": "bias"}),
    RecordType("vote", VoteNode, {"weights": "weights", "is_mean": "is_mean"}),
    RecordType(
        "trees",
        TreeEnsembleNode,
        {
            "roots": "roots",
            "feature": "feature",
            "threshold": "threshold",
            "children": "children",
            "value": "value",
            "cover": "cover",
        },
    ),
    RecordType(
        "radial_basis",
        RadialBasisNode,
        {"axes": "axes", "landmarks": "landmarks", "mean_square": "mean_square", "mean": "mean"},
    ),
    RecordType("activation", ActivationNode, {"function": "function"}),
    RecordType("attention", AttentionNode, {"weights": "weights", "bias": "bias"}),
    RecordType("product", OuterProductNode, {}),
    RecordType(
        "kernel",
        KernelNode,
        {
            "training": "training_rows",
            "function": "function",
            "unit": "inner_product_scale",
            "duals": "dual_coefficients",
            "bias": "bias",
        },
    ),
    RecordType(
        "graph",
        GraphConvolutionNode,
        {"positions": "training_features", "messages": "training_messages", "threshold": "threshold"},
    ),
    RecordType(
        "placement", FactorPosterior, {"loadings": "loadings", "blur": "loading_covariance", "noise": "noise_variance"}
    ),
)
COMPONENT_TYPES = (
    RecordType("curve", LinearSpline, {"offset": "log_offset", "low": "low", "high": "high", "knots": "knots"}),
    RecordType(
        "detection", MissingValuePolicy, {"gaps": "missing_rule", "filling": "imputation", "unlisted": "unlisted_value"}
    ),
    RecordType(
        "transform",
        Normalisation,
        {"function": "function", "offset": "offset", "references": "reference_columns", "levels": "reference_levels"},
    ),
    RecordType("promoters", PromoterMap, {"genes": "genes", "columns": "columns", "owners": "gene_indices"}),
    RecordType("batch_effects", BatchEffects, {"batches": "batches", "scale": "scale", "shift": "shift"}),
    RecordType("loading", SizeFactorCorrection, {"references": "reference_columns", "slopes": "coefficients"}),
    RecordType("neighbours", NeighbourImputer, {"values": "values", "observed": "observed_mask"}),
    RecordType(
        "development",
        TrainingSummary,
        {
            "covariate_scores": "covariate_score_node",
            "covariate_link": "covariate_link",
            "quantiles": "quantiles",
            "profiles": "profiles",
            "fingerprints": "fingerprints",
        },
    ),
    RecordType(
        "profile",
        ViewProfile,
        {
            "reach": "max_median_abs_shift",
            "lean": "max_common_shift",
            "spread": "pooled_sd",
            "farthest": "distance_p99",
        },
    ),
    RecordType(
        "fingerprints",
        Fingerprints,
        {"keys": "keys", "bits": "bits", "n_missed": "n_skipped_samples", "is_legacy": "is_legacy"},
    ),
    RecordType("classes", ClassificationLink, {"classes": "classes", "positive": "positive", "cutoff": "cutoff"}),
    RecordType("levels", OrdinalLink, {"classes": "classes", "thresholds": "thresholds"}),
    RecordType(
        "number",
        RegressionLink,
        {
            "mean": "mean",
            "sd": "sd",
            "margin": "margin",
            "view_names": "view_names",
            "view_set_margins": "view_set_margins",
        },
    ),
    RecordType(
        "hazard",
        SurvivalLink,
        {
            "times": "times",
            "hazards": "cumulative_hazards",
            "horizons": "horizons",
            "horizon": "horizon",
            "unit": "unit",
            "cutoff": "cutoff",
            "thirds": "risk_tertiles",
        },
    ),
)
