"""Supervised multi-omics studies: honest scores, fast models and a report."""

import ast
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

# The only list of exports. Type checkers and the reference read it as imports. At run time each name is imported on
# first use, so that `--help` needs no NumPy, and a study without networks no torch.
if TYPE_CHECKING:
    from polyomic.analysis.exploration.factors import Factors as Factors
    from polyomic.analysis.qc.check import check as check
    from polyomic.data.cohort import Cohort as Cohort
    from polyomic.data.outcome import survival_outcome as survival_outcome
    from polyomic.data.simulate import simulate as simulate
    from polyomic.exceptions import InputError as InputError
    from polyomic.findings.files import read_exploration as read_exploration
    from polyomic.findings.files import read_findings as read_findings
    from polyomic.findings.study import Findings as Findings
    from polyomic.io.cohort import read_cohort as read_cohort
    from polyomic.io.cohort import read_view as read_view
    from polyomic.models.attention_moi import AttentionMOI as AttentionMOI
    from polyomic.models.concatenated import Concatenated as Concatenated
    from polyomic.models.dgcca import DGCCA as DGCCA
    from polyomic.models.diablo import DIABLO as DIABLO
    from polyomic.models.forest import Forest as Forest
    from polyomic.models.fusion import Fusion as Fusion
    from polyomic.models.gcca import GCCA as GCCA
    from polyomic.models.linear import Linear as Linear
    from polyomic.models.mlp import MLP as MLP
    from polyomic.models.moanna import MOANNA as MOANNA
    from polyomic.models.mogonet import MOGONET as MOGONET
    from polyomic.models.panel import Panel as Panel
    from polyomic.models.sdgcca import SDGCCA as SDGCCA
    from polyomic.models.smspl import SMSPL as SMSPL
    from polyomic.models.svm import SVM as SVM
    from polyomic.models.xgboost import XGBoost as XGBoost
    from polyomic.predictor.persistence.model_files import load as load
    from polyomic.predictor.persistence.model_files import save as save
    from polyomic.predictor.predictor import Predictor as Predictor
    from polyomic.preprocessing.preprocessor import Preprocessor as Preprocessor
    from polyomic.selection import ANOVA as ANOVA
    from polyomic.selection import FSD as FSD
    from polyomic.selection import PCA as PCA
    from polyomic.selection import RFE as RFE
    from polyomic.selection import Chain as Chain
    from polyomic.selection import GeneticAlgorithm as GeneticAlgorithm
    from polyomic.selection import Lasso as Lasso
    from polyomic.selection import Pathways as Pathways
    from polyomic.selection import SimulatedAnnealing as SimulatedAnnealing
    from polyomic.study.cells import aggregate_cells as aggregate_cells
    from polyomic.study.exploration import Exploration as Exploration
    from polyomic.study.exploration import explore as explore
    from polyomic.study.marker_workflow import find_markers as find_markers
    from polyomic.study.prediction import predict as predict
    from polyomic.study.result import Result as Result
    from polyomic.study.workflow import run as run

__version__ = "0.3.0"


def _read_export_modules() -> dict[str, str]:
    """Return the module of each name that this file re-exports as `from MODULE import NAME as NAME`."""
    tree = ast.parse(Path(__file__).read_bytes())
    return {
        alias.name: node.module
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module
        for alias in node.names
        if alias.asname
    }


_EXPORT_MODULES = _read_export_modules()
__all__ = sorted(_EXPORT_MODULES)  # pyrefly: ignore[unresolvable-dunder-all]


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module(f"{__name__}.plot")
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_EXPORT_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
