"""Declaration, validation and serialisation of estimator parameters.

An estimator declares its parameters as typed dataclass fields, which define both its constructor and its validation.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache, partial
from importlib import import_module
from types import GenericAlias
from typing import Annotated, Any, dataclass_transform, get_type_hints

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from polyomic.exceptions import InputError, make_unknown_name_error

PositiveInt = Annotated[int, Field(ge=1)]
PositiveFloat = Annotated[float, Field(gt=0)]
NonNegativeFloat = Annotated[float, Field(ge=0)]
UnitInterval = Annotated[float, Field(ge=0, le=1)]
#: One value, or a list from which the inner folds choose.
type Tunable[Value] = Value | Annotated[Sequence[Value], Field(min_length=1)]


@dataclass_transform(eq_default=False)
def define_estimator[T: type](cls: T) -> T:
    """Make `cls` a dataclass that keeps scikit-learn's `repr` and comparison by identity."""
    dataclass(eq=False, repr=False)(cls)
    return cls


def check_parameters(instance: Any, views: Collection[str] = ()) -> None:
    """Raise InputError if a parameter of `instance` has the wrong type, or is a mapping with a key not in `views`."""
    class_name = type(instance).__name__
    for name, validate in build_field_validators(type(instance)).items():
        value = getattr(instance, name)
        try:
            validate(_to_builtin(value), strict=True)
        except ValidationError as error:
            reason = error.errors()[0]["msg"].replace("Input", "It")
            raise InputError(
                f"{class_name}'s {name} is {value!r}. {reason}.", code="invalid_setting", setting=name
            ) from error
        candidates = value if isinstance(value, list | tuple) else [value]
        referenced_views = {key for candidate in candidates if isinstance(candidate, Mapping) for key in candidate}
        unknown_views = sorted(referenced_views - set(views))
        if unknown_views:
            raise make_unknown_name_error(
                f"{class_name}'s {name} names the unknown view", unknown_views[0], views, setting=name
            )


def serialise_estimator(instance: Any) -> dict[str, Any]:
    """Return an estimator's class name and non-default parameters, as values that TOML and JSON can hold.

    An estimator from another library, or a wrapper of one, is recorded only by that estimator's qualified class name.
    """
    cls = type(getattr(instance, "estimator", instance))
    if _get_exported_class(cls.__name__) is not cls or cls is not type(instance):
        return {"estimator": f"{cls.__module__}.{cls.__qualname__}"}
    serialised = {"estimator": cls.__name__}
    for field in fields(cls):
        value = _serialise_value(getattr(instance, field.name))
        if value != _serialise_value(field.default):
            serialised[field.name] = value
    return serialised


def list_external_estimators(value: Any) -> list[str]:
    """Return the class names in a serialised `value`, at any depth, that polyomic does not export."""
    if isinstance(value, list):
        return [name for item in value for name in list_external_estimators(item)]
    if not isinstance(value, dict):
        return []
    nested_names = list_external_estimators(list(value.values()))
    if _is_serialised_estimator(value) and _get_exported_class(value["estimator"]) is None:
        return [value["estimator"], *nested_names]
    return nested_names


def deserialise_estimator(value: Any) -> Any:
    """Invert `serialise_estimator`, for an estimator or one of its parameters. `value` has no external estimator."""
    if isinstance(value, list):
        return [deserialise_estimator(item) for item in value]
    if not _is_serialised_estimator(value):
        return None if isinstance(value, str) and value == "none" else value
    parameters = {name: deserialise_estimator(item) for name, item in value.items() if name != "estimator"}
    cls = _get_exported_class(value["estimator"])
    valid_names = [field.name for field in fields(cls)]
    unknown_names = sorted(parameters.keys() - set(valid_names))
    if unknown_names:
        raise make_unknown_name_error(f"{cls.__name__} has no parameter", unknown_names[0], valid_names)
    return cls(**parameters)


@cache
def build_field_validators(cls: Any) -> dict[str, Callable[..., Any]]:
    """Return, for each field of the dataclass `cls`, a function that coerces a value or raises ValidationError."""
    config = ConfigDict(arbitrary_types_allowed=True)
    type_hints = get_type_hints(cls, include_extras=True)
    validators: dict[str, Callable[..., Any]] = {}
    for field in fields(cls):
        # pydantic accepts no config for a bare dataclass, but does for one in a tuple.
        tuple_type: Any = GenericAlias(tuple, type_hints[field.name])
        validators[field.name] = partial(_validate_value, TypeAdapter(tuple_type, config=config))
    return validators


def _validate_value(adapter: TypeAdapter[tuple[Any]], value: Any, *, strict: bool = False) -> Any:
    return adapter.validate_python((value,), strict=strict)[0]


def _serialise_value(value: Any) -> Any:
    value = _to_builtin(value)
    if isinstance(value, list):
        return [_serialise_value(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _serialise_value(item) for key, item in value.items()}
    if value is None:
        return "none"  # TOML has no null
    return value if isinstance(value, bool | int | float | str) else serialise_estimator(value)


def _is_serialised_estimator(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("estimator"), str)


def _get_exported_class(name: str) -> Any:
    """Return the estimator class that polyomic exports as `name`, or None."""
    cls = getattr(import_module("polyomic"), name, None)
    return cls if isinstance(cls, type) and hasattr(cls, "get_params") else None


def _to_builtin(value: Any) -> Any:
    """Convert sequences and NumPy values to lists and Python scalars."""
    if isinstance(value, list | tuple | range):
        return [_to_builtin(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
