"""Starting the workers early, so that their imports overlap with reading and checking the data."""

from contextlib import AbstractContextManager, nullcontext

from polyomic.parallel import start_workers
from polyomic.registry import METHODS
from polyomic.study.config import StudyConfig

_WORKER_MODULES = (
    "polyomic.study.evaluation.fitting",
    "polyomic.study.evaluation.panels",
    "polyomic.study.evaluation.attribution",
)


def warm_up_workers(config: StudyConfig) -> AbstractContextManager[None]:
    """Return a context in which the local workers import what the study needs, unless it runs on a cluster."""
    if config.scheduler:
        return nullcontext()
    methods = [method for name, method in METHODS.items() if name in config.models or "all" in config.models]
    needs_torch = any(method.is_network for method in methods)
    return start_workers(config.jobs, (*_WORKER_MODULES, "torch") if needs_torch else _WORKER_MODULES)
