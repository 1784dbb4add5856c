"""The two arms of a treatment column. The arm is also a categorical covariate, so models and tests adjust for it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from polyomic.data.columns import ColumnGetter
from polyomic.data.covariates import parse_categories
from polyomic.data.outcome import find_level
from polyomic.data.positive_class import choose_positive_class
from polyomic.data.roles import Roles
from polyomic.exceptions import InputError
from polyomic.formatting import format_count, format_list
from polyomic.messages import Setting
from polyomic.notes import Note


def find_samples_without_arm(roles: Roles, get_column: ColumnGetter) -> np.ndarray:
    """Return a mask of the samples that have no value in the column `roles.treatment`."""
    return parse_categories(get_column(str(roles.treatment))).isna().to_numpy()


def resolve_arms(roles: Roles, get_column: ColumnGetter) -> tuple[Roles, Note]:
    """Return `roles` with the control arm's label and with the treatment among the covariates, and a note."""
    name = str(roles.treatment)
    labels = parse_categories(get_column(name))
    _check_other_roles(roles, name)
    levels = sorted(labels.unique())
    if len(levels) != 2:
        remedy = "Empty the cells of all but two arms, or merge arms." if len(levels) > 2 else "Name another column."
        raise InputError(
            t"{Setting('treatment', name)} needs two arms, but {labels.name} has {format_count(len(levels), 'value')} "
            t"({format_list(levels)}). {remedy}",
            code="invalid_setting",
        )
    if roles.control_arm is None:
        treated, reason = choose_positive_class(labels.to_numpy(str))
        control = levels[1 - levels.index(treated)]
        source = t", because {reason.replace('classes', 'arms').replace('class', 'arm')}"
        source += t"; {Setting('control_arm')} overrides that"
    else:
        control = find_level(labels, roles.control_arm, setting="control_arm")
        treated, source = levels[1 - levels.index(control)], t""

    def append_treatment(names: list[str]) -> list[str]:
        return [*(other for other in names if other.casefold() != name.casefold()), name]

    resolved = replace(
        roles,
        control_arm=control,
        covariates=append_treatment(list(roles.covariates)),
        categorical=append_treatment(list(roles.categorical)),
    )
    return resolved, Note(t"The control arm is {control!r} and the treated arm is {treated!r}{source}.", "arms")


def order_arms(labels: pd.Series, control_arm: str | None) -> pd.Series:
    """Return the two-level `labels` as an ordered categorical, with `control_arm` first."""
    levels = sorted(labels.dropna().unique(), key=lambda level: level != control_arm)
    return labels.astype(pd.CategoricalDtype(levels, ordered=True))


def _check_other_roles(roles: Roles, name: str) -> None:
    """Raise InputError if the treatment column `name` has a role that would remove or restate its effect."""
    has_role = {
        "outcome" if roles.time is None else "event": roles.is_outcome(name),
        "group": roles.is_group(name),
        "batch": roles.is_batch(name),
        "confounders": name.casefold() in {confounder.casefold() for confounder in roles.confounders},
    }
    for role, is_conflict in has_role.items():
        if is_conflict:
            raise InputError(
                t"The column {name} is in both {Setting('treatment')} and {Setting(role)}. Remove it from one.",
                code="conflicting_settings",
                setting="treatment",
            )
