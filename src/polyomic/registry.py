"""The registry of models and selectors. It refers to classes by name, since scikit-learn and torch import slowly."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from polyomic.exceptions import InputError, make_unknown_name_error

TASK_NAMES = ("classification", "ordinal", "regression", "survival")
#: The tasks whose outcome takes a few labels, each of which gets a probability.
CATEGORICAL_TASKS = ("classification", "ordinal")
_CLASSIFICATION_ONLY = ("classification",)
_NON_SURVIVAL_TASKS = ("classification", "ordinal", "regression")

_N_COMPONENTS_GRID = tuple(range(1, 11))
_NETWORK_GRID = {"learning_rate": (1e-4, 1e-5), "weight_decay": (0.0, 1e-4, 1e-2), "max_epochs": 1000, "patience": 30}
_SHARED_SPACE_GRID = _NETWORK_GRID | {"n_components": _N_COMPONENTS_GRID}
#: The networks' published architectures, without polyomic's feature weighting (`emphasis`).
_PAPER_SHARED_SPACE_PARAMETERS = {"widths": (256, 64, 16), "ridge": 1e-3}
_PAPER_SDGCCA_PARAMETERS = _PAPER_SHARED_SPACE_PARAMETERS | {"emphasis": None, "label_weight": 1.0, "vote": "equal"}
_PAPER_ATTENTION_MOI_PARAMETERS = {"emphasis": None, "n_tokens": 4, "learning_rate": 1e-3, "patience": 20}
_SVM_GRID = {"kernel": ("linear", "polynomial", "rbf"), "C": tuple(10.0**power for power in range(-3, 4))}


@dataclass(frozen=True)
class MethodSpec:
    """A named model: its class, the parameters that differ from the class's defaults, and its description."""

    #: The module in `polyomic.models`, and its class, which `polyomic` exports.
    module_name: str
    class_name: str
    #: The name and the citation in the report's methods paragraph.
    display_name: str
    citation: str | None = None
    tasks: tuple[str, ...] = TASK_NAMES
    parameters: Mapping[str, Any] = field(default_factory=dict)
    #: For `grid="paper"`: the values that the SDGCCA paper searches, and a network's published architecture.
    paper_grid: Mapping[str, Any] = field(default_factory=dict)
    #: Whether `models="all"` includes it.
    is_included_in_all: bool = True
    is_network: bool = False


_SDGCCA_SPEC = MethodSpec(
    "sdgcca",
    "SDGCCA",
    "SDGCCA",
    "Moon, Hwang and Lee (2022). SDGCCA: supervised deep generalized canonical correlation analysis for multi-omics "
    "integration.",
    paper_grid=_SHARED_SPACE_GRID | _PAPER_SDGCCA_PARAMETERS | {"losses": "in turn"},
    is_network=True,
)
_ATTENTION_MOI_SPEC = MethodSpec(
    "attention_moi",
    "AttentionMOI",
    "AttentionMOI",
    "Pang, Liang et al. (2023). A denoised multi-omics integration framework for cancer subtype classification "
    "and survival prediction. Briefings in Bioinformatics 24(5).",
    paper_grid=_PAPER_ATTENTION_MOI_PARAMETERS,
    is_network=True,
)


def _make_paper_sdgcca_spec(display_name: str, losses: str) -> MethodSpec:
    parameters = _PAPER_SDGCCA_PARAMETERS | {"losses": losses, "learning_rate": 3e-4, "patience": 15}
    return replace(_SDGCCA_SPEC, display_name=display_name, parameters=parameters, paper_grid=_SHARED_SPACE_GRID)


#: The keys are the values of the setting `models`.
METHODS = {
    "fusion": MethodSpec("fusion", "Fusion", "a stack of ridge and tree learners within and across views (fusion)"),
    "sdgcca": _SDGCCA_SPEC,
    "sdgcca_plain": _make_paper_sdgcca_spec("SDGCCA in its paper's form", "in turn"),
    "sdgcca_no_corr": _make_paper_sdgcca_spec("SDGCCA in its paper's form without the correlation loss", "ce"),
    "sdgcca_no_ce": _make_paper_sdgcca_spec("SDGCCA in its paper's form without the prediction loss", "corr"),
    "attention_moi": _ATTENTION_MOI_SPEC,
    "attention_moi_plain": replace(
        _ATTENTION_MOI_SPEC, display_name="AttentionMOI without emphasis", parameters=_PAPER_ATTENTION_MOI_PARAMETERS
    ),
    "linear": MethodSpec(
        "linear", "Linear", "penalised regression on the concatenated views", paper_grid={"norm": ("l2", "l1")}
    ),
    "gcca": MethodSpec(
        "gcca",
        "GCCA",
        "generalised CCA with a support vector machine",
        tasks=_NON_SURVIVAL_TASKS,
        paper_grid={"n_components": _N_COMPONENTS_GRID} | _SVM_GRID,
    ),
    "dgcca": MethodSpec(
        "dgcca",
        "DGCCA",
        "deep generalised CCA with a support vector machine",
        "Benton et al. (2017). Deep generalized canonical correlation analysis. arXiv:1702.02519.",
        tasks=_NON_SURVIVAL_TASKS,
        paper_grid=_SHARED_SPACE_GRID | _PAPER_SHARED_SPACE_PARAMETERS | _SVM_GRID,
        is_network=True,
    ),
    "diablo": MethodSpec(
        "diablo",
        "DIABLO",
        "DIABLO",
        "Singh et al. (2019). DIABLO: an integrative approach for identifying key molecular drivers from multi-omics "
        "assays. Bioinformatics 35(17).",
        tasks=_CLASSIFICATION_ONLY,
        paper_grid={"n_components": _N_COMPONENTS_GRID, "keep": (5, 15, 25, 35, 45)},
    ),
    "mogonet": MethodSpec(
        "mogonet",
        "MOGONET",
        "MOGONET",
        "Wang et al. (2021). MOGONET integrates multi-omics data using graph convolutional networks allowing patient "
        "classification and biomarker identification. Nature Communications 12.",
        tasks=_CLASSIFICATION_ONLY,
        paper_grid={
            "k": (2, 4, 6, 8, 10),
            "learning_rate": (5e-3, 5e-4),
            "pretrain_epochs": 500,
            "max_epochs": 3000,
            "patience": 2500,
        },
        is_network=True,
    ),
    "smspl": MethodSpec(
        "smspl",
        "SMSPL",
        "SMSPL",
        "Yang et al. SMSPL: robust multimodal approach to integrative analysis of multiomics data. IEEE Transactions "
        "on Cybernetics.",
        tasks=_CLASSIFICATION_ONLY,
        paper_grid={
            "age": (0.66, 0.1, 0.01),
            "coupling": (0.66, 0.1, 0.01),
            "age_step": (0.01, 0.02, 0.04, 0.08),
            "quota_step": (2, 4),
        },
    ),
    "moanna": MethodSpec(
        "moanna",
        "MOANNA",
        "MOANNA",
        "Lupat et al. (2023). Moanna: multi-omics autoencoder-based neural network algorithm for predicting breast "
        "cancer subtypes. IEEE Access.",
        is_network=True,
    ),
    "mlp": MethodSpec(
        "mlp", "MLP", "a multilayer perceptron", paper_grid=_NETWORK_GRID | {"emphasis": None}, is_network=True
    ),
    "svm": MethodSpec("svm", "SVM", "a support vector machine", tasks=_NON_SURVIVAL_TASKS, paper_grid=_SVM_GRID),
    "forest": MethodSpec("forest", "Forest", "a random forest"),
    "xgboost": MethodSpec(
        "xgboost",
        "XGBoost",
        "XGBoost",
        "Chen and Guestrin (2016). XGBoost: a scalable tree boosting system. KDD.",
        paper_grid={"max_depth": (3, 5), "subsample": (0.6, 0.8), "reg_alpha": (0.1, 0.5), "n_features": None},
    ),
    "panel": MethodSpec("panel", "Panel", "ridge regression on a panel of features", is_included_in_all=False),
}


def get_method_spec(name: str) -> MethodSpec:
    """Return the entry of `METHODS` for `name`, or raise InputError."""
    if name not in METHODS:
        raise make_unknown_name_error("There is no model", name, ["all", *METHODS], setting="models")
    return METHODS[name]


class SelectorSpec(NamedTuple):
    """A named selector: its class, and the parameter that a number after a colon sets, as in "fsd:0.6"."""

    class_name: str
    parameter_name: str
    #: A valid value. An int marks a positive count, and a float a fraction.
    example_value: int | float


#: The keys are the step names of the setting `select`.
SELECTORS = {
    "fsd": SelectorSpec("FSD", "threshold", 0.2),
    "anova": SelectorSpec("ANOVA", "share", 0.3),
    "lasso": SelectorSpec("Lasso", "n_penalties", 15),
    "pca": SelectorSpec("PCA", "n_components", 50),
    "pathways": SelectorSpec("Pathways", "min_genes", 10),
    "rfe": SelectorSpec("RFE", "share", 0.1),
    "ga": SelectorSpec("GeneticAlgorithm", "n_features", 50),
    "sa": SelectorSpec("SimulatedAnnealing", "n_features", 50),
}


def parse_selector_steps(text: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the class name and the parameters of each step of a selector such as "none", "rfe" or "fsd:0.6+rfe"."""
    if text == "none":
        return
    for step in map(str.strip, text.split("+")):
        name, colon, value_text = step.partition(":")
        if name not in SELECTORS:
            raise make_unknown_name_error("There is no selector", name, ["none", *SELECTORS], setting="select")
        spec = SELECTORS[name]
        if not colon:
            yield spec.class_name, {}
            continue
        value = _parse_selector_value(value_text, is_fraction=isinstance(spec.example_value, float))
        if value is None:
            raise InputError(
                f"In {step!r}, {value_text!r} is no valid {spec.parameter_name}. Try {name}:{spec.example_value}.",
                code="invalid_setting",
                setting="select",
            )
        yield spec.class_name, {spec.parameter_name: value}


def _parse_selector_value(text: str, *, is_fraction: bool) -> int | float | None:
    """Return `text` as a fraction in [0, 1] or as a positive integer, or None if it is not one."""
    try:
        value = float(text) if is_fraction else int(text)
    except ValueError:
        return None
    is_valid = 0 <= value <= 1 if is_fraction else value >= 1
    return value if is_valid else None


def format_candidate_name(model: str, selector: str) -> str:
    """Return the display name of a model with a selector, such as "linear with rfe"."""
    return model if selector == "none" or model == "selected" else f"{model} with {selector}"


def get_supported_tasks(cls: type) -> tuple[str, ...]:
    """Return the tasks of the nearest registered class in the MRO of `cls`, or all tasks if there is none."""
    tasks_by_class_name = {method.class_name: method.tasks for method in METHODS.values()}
    for base in cls.__mro__:
        if base.__name__ in tasks_by_class_name:
            return tasks_by_class_name[base.__name__]
    return TASK_NAMES
