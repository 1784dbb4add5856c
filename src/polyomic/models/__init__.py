"""The estimators, with one module for each method of `polyomic.registry`."""

from importlib import import_module

from polyomic.exceptions import InputError
from polyomic.models.core.base import Model
from polyomic.registry import get_method_spec

__all__ = ["Model", "ModelUnavailableError", "make_model"]


class ModelUnavailableError(InputError):
    """A library that a model needs cannot be imported."""


def make_model(name: str) -> Model:
    """Return the unfitted estimator of the registered method `name`, importing its module on first use."""
    method = get_method_spec(name)
    try:
        module = import_module(f"{__name__}.{method.module_name}")
    except Exception as error:  # A missing shared object can raise any exception type, not only ImportError.
        cause = str(error).strip().partition("\n")[0]
        raise ModelUnavailableError(
            f"its library cannot be imported ({cause})", code="missing_dependency", setting="models"
        ) from error
    return getattr(module, method.class_name)(**method.parameters)
