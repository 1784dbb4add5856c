"""Lets the reference see that `@define_estimator` makes a dataclass, so that it knows the constructors' parameters."""

from typing import Any

import griffe


class EstimatorFields(griffe.Extension):
    def on_class_instance(self, *, cls: griffe.Class, **_: Any) -> None:
        for decorator in cls.decorators:
            if decorator.callable_path == "polyomic.parameters.define_estimator":
                decorator.value = griffe.ExprName("dataclasses.dataclass")
