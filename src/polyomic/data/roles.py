"""The roles of the sample table's columns: outcome, covariates, groups and batches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from polyomic.data.columns import to_text
from polyomic.data.follow_up_time import split_time_setting
from polyomic.exceptions import InputError, make_unknown_name_error
from polyomic.messages import Setting
from polyomic.registry import TASK_NAMES


def is_none_keyword(name: str) -> bool:
    """Return whether `name` is the keyword "none", which disables a role's automatic detection."""
    return name.strip().casefold() == "none"


def make_no_outcome_error() -> InputError:
    """Return the error for a supervised analysis whose roles name no outcome."""
    return InputError(
        t"There is no outcome. Give {Setting('outcome')}, or {Setting('time')} and {Setting('event')}; "
        t"or use `explore`, which needs none.",
        code="missing_setting",
    )


@dataclass(frozen=True, kw_only=True)
class Roles:
    """The keywords of `Cohort`, `read_cohort` and `study.toml` that name columns.

    Parameters
    ----------
    id
        The column of sample IDs, if it is not the one that matches the views best.
    view_ids
        The column of IDs that a view uses, by view.
    outcome
        The column of classes or numbers.
    task
        "classification", "ordinal", "regression" or "survival", overriding the inferred task.
    positive, classes
        The class that decisions, F1, attributions and markers refer to, and the only classes to keep.
    order
        The classes from lowest to highest, which makes the outcome ordinal.
    time, event, event_value
        The columns of follow-up, and the value that means an event if the coding is not standard. `time` may
        be two columns, as in "days_to_death,days_to_last_followup".
    competing
        The value of the event column that marks a competing event, such as death of another cause.
    entry
        The column of times from which each sample was under observation, on the scale of `time`.
    survival_groups
        Turns follow-up into the classes "long" and "short" at this time.
    treatment, control_arm
        The column of a trial's two arms, and the arm that the other is compared with. The arm becomes a covariate.
    weights
        The column of inverse sampling probabilities, as in a case-cohort study.
    covariates
        Clinical columns, numeric or categorical, with or without missing values.
    categorical
        The covariates whose numbers are codes.
    group
        The column whose samples must stay in one fold, such as the subject. By default a study looks for
        repeated subjects itself; "none" stops that.
    confounders
        The columns that a study adjusts its verdicts and markers for, in place of those that it would find.
        With "none" among them, it does not adjust for library size or missingness either.
    traits
        The columns that are biology, such as a receptor's status. A study never adjusts for them.
    batch
        The column of batches to correct, or one for each view that has batches.
    """

    id: str | None = None
    view_ids: Mapping[str, str] = field(default_factory=dict)
    outcome: str | None = None
    task: str | None = None
    positive: str | None = None
    classes: Sequence[str] = ()
    order: Sequence[str] = ()
    time: str | None = None
    event: str | None = None
    event_value: str | None = None
    competing: str | None = None
    entry: str | None = None
    survival_groups: float | None = None
    treatment: str | None = None
    control_arm: str | None = None
    weights: str | None = None
    covariates: Sequence[str] = ()
    categorical: Sequence[str] = ()
    group: str | None = None
    confounders: Sequence[str] = ()
    traits: Sequence[str] = ()
    batch: str | Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        if self.task not in (None, *TASK_NAMES):
            raise make_unknown_name_error("There is no task", self.task, TASK_NAMES, setting="task")
        if isinstance(self.confounders, str) and is_none_keyword(self.confounders):
            object.__setattr__(self, "confounders", ("none",))
        for name in ("covariates", "categorical", "confounders", "traits", "classes", "order"):
            value = getattr(self, name)
            if isinstance(value, str):
                raise InputError(
                    t"{Setting(name)} is the string {value!r}. Give a list, as in {Setting(name, [value])}.",
                    code="invalid_setting",
                )
        if self.control_arm is not None and self.treatment is None:
            raise InputError(
                t"{Setting('control_arm')} needs {Setting('treatment')}, the column of the arms.",
                code="missing_setting",
                setting="treatment",
            )
        if self.order or self.task == "ordinal":
            self._validate_ordinal_roles()
        survival_roles = (self.time, self.event, self.event_value, self.competing, self.survival_groups)
        # Without any outcome, `entry` applies to the columns that a fitted model names.
        has_entry_and_outcome = self.entry is not None and self.outcome is not None
        if self.task == "survival" or has_entry_and_outcome or any(value is not None for value in survival_roles):
            self._validate_survival_roles()
        self._validate_sampling_roles()

    @property
    def stated_task(self) -> str | None:
        """The task that `task` or `order` sets, or None if it is to be inferred from the outcome."""
        return "ordinal" if self.order else self.task

    def _validate_ordinal_roles(self) -> None:
        source = Setting("order") if self.order else Setting("task", self.task)
        other_task = None if self.task == "ordinal" else self.task
        for name, value in (("task", other_task), ("positive", self.positive), ("time", self.time)):
            if value is not None:
                raise InputError(
                    t"{source} makes the outcome ordinal, which conflicts with {Setting(name, value)}. "
                    t"Omit one of them.",
                    code="conflicting_settings",
                    setting=name,
                )

    def _validate_sampling_roles(self) -> None:
        for setting, name in (("entry", self.entry), ("weights", self.weights)):
            if name is None:
                continue
            if self.is_outcome(name):
                raise InputError(
                    t"{Setting(setting, name)} names a column of the outcome. Name another one.",
                    code="conflicting_settings",
                )
            for other_setting in ("covariates", "confounders"):
                if name.casefold() in map(str.casefold, getattr(self, other_setting)):
                    raise InputError(
                        t"{Setting(setting, name)} describes the sampling design, so that column cannot be adjusted "
                        t"for. Remove it from {Setting(other_setting)}.",
                        code="conflicting_settings",
                    )

    def _validate_survival_roles(self) -> None:
        if self.time is None or self.event is None or self.outcome is not None:
            raise InputError(
                t"Survival needs both {Setting('time')} and {Setting('event')}, and no {Setting('outcome')}.",
                code="missing_setting" if self.outcome is None else "conflicting_settings",
                setting="outcome" if self.outcome is not None else "time" if self.time is None else "event",
            )
        if self.competing is not None and self.survival_groups is not None:
            raise InputError(
                t"{Setting('survival_groups')} does not support competing events. Omit it, or omit "
                t"{Setting('competing')}.",
                code="conflicting_settings",
            )
        if self.competing is not None and to_text(self.competing).casefold() == to_text(self.event_value).casefold():
            raise InputError(
                t"{self.competing!r} cannot be both the event and the competing one. Change {Setting('competing')} "
                t"or {Setting('event_value')}.",
                code="conflicting_settings",
            )
        implied_task = "survival" if self.survival_groups is None else "classification"
        if self.task not in (None, implied_task):
            raise InputError(
                t"{Setting('time')} and {Setting('event')} make the task {implied_task}; omit "
                t"{Setting('task', self.task)}.",
                code="conflicting_settings",
                setting="task",
            )

    def is_outcome(self, name: str) -> bool:
        """Return whether the column `name` holds the outcome, the follow-up time or the event, ignoring case."""
        time_columns = [] if self.time is None else split_time_setting(self.time)
        columns = (self.outcome, self.time, self.event, *time_columns)
        return name.casefold() in {to_text(column).casefold() for column in columns if column is not None}

    def is_sampling_column(self, name: str) -> bool:
        """Return whether the column `name` holds the entry times or the sampling weights, ignoring case."""
        return name.casefold() in {column.casefold() for column in (self.entry, self.weights) if column is not None}

    def is_group(self, name: str) -> bool:
        """Return whether the column `name` holds the groups, ignoring case."""
        return self.group is not None and name.casefold() == self.group.casefold()

    def is_batch(self, name: str) -> bool:
        """Return whether the column `name` holds the batches of any view, ignoring case."""
        columns = [self.batch] if isinstance(self.batch, str) else (self.batch or {}).values()
        return name.casefold() in {column.casefold() for column in columns}
