"""The choices that a study makes about its views and columns, and the text on those that are still open."""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from polyomic.data.technical_columns import ChoiceSource
from polyomic.findings.labels import format_confounder_name
from polyomic.formatting import format_count
from polyomic.messages import Message, Setting

#: The value of a choice that the data cannot decide. Claims then have to hold under both readings.
UNDECIDED = "undecided"
#: In `depends_on`, the name of a view's choice of size factors. A column's choice has the column's name.
NORMALISATION = "normalisation"
#: Separates several choices in one cell of `depends_on`.
DEPENDENCY_SEPARATOR = "; "
#: Separates the levels of an ordinal outcome in one cell.
ORDER_SEPARATOR = " < "
#: The `evidence` of a technical column that nothing is adjusted for.
BALANCED_EVIDENCE = "was not shown to confound the outcome"
#: The questions of the assumptions whose value and alternative are values of their setting.
VALUE_QUESTIONS = {
    "positive": "Which class of {} is the case?",
    "control_arm": "Which arm of {} is the control?",
    "task": "Does {} hold classes or numbers?",
}
VALUE_LABELS = {"classification": "Classes", "regression": "Numbers"}
_SAMPLING_SETTINGS = ("weights", "entry")
#: The settings whose inferred values no warning covers. Their questions are answered by yes or no.
_OPEN_SETTINGS = ("normalise", "order", "traits", *_SAMPLING_SETTINGS)
_ADJUSTED_ROLES = ("technical", UNDECIDED)


class Assumption(NamedTuple):
    """A row of `assumptions.csv`."""

    #: A view, or a column of the sample table.
    subject: str
    #: The keyword, and key of `study.toml`, that states the choice.
    setting: str
    value: str
    source: ChoiceSource
    #: The other reading that fits, if there is one.
    alternative: str | None = None
    #: Whether that reading would give another verdict or other markers.
    changes_result: bool = False
    #: Why the value was taken, as a clause without a subject.
    evidence: str | None = None


class Question(NamedTuple):
    """What to ask the user about an assumption. The web app shows it as a form, and all else as a sentence."""

    text: str
    #: A sentence, or empty.
    evidence: str
    #: The setting that each answer gives, by its label.
    answers: dict[str, Setting]


def build_assumption_table(assumptions: Iterable[Assumption]) -> pd.DataFrame:
    """Return the table of `assumptions`, starting with those that change the result."""
    dtypes = dict.fromkeys(Assumption._fields, "str") | {"changes_result": bool}
    table = pd.DataFrame(list(assumptions), columns=Assumption._fields).astype(dtypes)
    return table.sort_values("changes_result", ascending=False, kind="stable", ignore_index=True)


def list_assumptions(table: pd.DataFrame) -> list[Assumption]:
    """Invert `build_assumption_table`."""
    return [Assumption(*row) for row in table[list(Assumption._fields)].itertuples(index=False)]


def count_dependent_features(assumption: Assumption, table: pd.DataFrame, markers: pd.DataFrame) -> int:
    """Return the number of features in `markers` whose `depends_on` names `assumption`, a row of `table`."""
    dependencies = markers["depends_on"]
    name = assumption.subject
    if assumption.setting == "normalise":
        # All views share one false discovery rate, so a feature of a decided view can depend on this one's reading.
        is_other_view = (table["setting"] == "normalise") & (table["value"] == UNDECIDED) & (table["subject"] != name)
        dependencies, name = dependencies[~markers["view"].isin(table["subject"][is_other_view])], NORMALISATION
    counts = dependencies.value_counts()
    return sum(count for cell, count in counts.items() if name in str(cell).split(DEPENDENCY_SEPARATOR))


def clear_inconsequential_assumptions(table: pd.DataFrame, markers: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with `changes_result` off for each undecided choice on which no feature of `markers` depends."""
    return build_assumption_table(
        assumption._replace(changes_result=count_dependent_features(assumption, table, markers) > 0)
        if assumption.value == UNDECIDED
        else assumption
        for assumption in list_assumptions(table)
    )


def _build_role_settings(table: pd.DataFrame, name: str) -> tuple[Setting, Setting]:
    """Return the settings that state the column `name` as technical and as a trait, and keep the others' adjustment.

    Naming any confounder ends the search for others, so the undecided columns have to be named with it.
    """
    is_adjusted = table["value"].isin(_ADJUSTED_ROLES) & (table["evidence"] != BALANCED_EVIDENCE)
    adjusted_columns = table["subject"][is_adjusted & (table["setting"] == "confounders")].tolist()
    stated_traits = table.query("setting == 'traits' and source == 'user'")["subject"].tolist()
    confounders = list(dict.fromkeys([*adjusted_columns, name]))
    return Setting("confounders", confounders), Setting("traits", [*stated_traits, name])


def build_question(assumption: Assumption, table: pd.DataFrame) -> Question | None:
    """Return the question that decides `assumption`, a row of `table`, or None if a warning states it."""
    name, setting = assumption.subject, assumption.setting
    evidence = f"It {assumption.evidence}." if assumption.evidence else ""
    as_technical, as_trait = _build_role_settings(table, name)
    if setting == "normalise":
        text = f"Does {name} still need normalising?"
        answers = {
            "Yes: remove each sample's size factor": Setting(setting, {name: True}),
            "No: test the values as they are": Setting(setting, {name: False}),
        }
    elif setting == "order":
        text, order = f"Are the classes of {name} ordered (ordinal)?", str(assumption.alternative)
        answers = {
            f"Yes: {order}": Setting(setting, order.split(ORDER_SEPARATOR)),
            "No: they have no order": Setting("task", "classification"),
        }
    elif setting in _SAMPLING_SETTINGS:
        text = f"Does the column {name} hold {assumption.alternative}?"
        answers = {"Yes: use it": Setting(setting, name), "No: it is a trait": as_trait}
    elif setting == "traits":
        text, answers = f"Is {format_confounder_name(name)} technical?", {"No: it is biology": as_trait}
    elif setting == "confounders":
        if assumption.value not in _ADJUSTED_ROLES:
            return None
        text = f"Is the column {name} technical, such as a batch?"
        answers = {"Yes: adjust for it": as_technical} if assumption.value == UNDECIDED else {}
        answers["No: it is biology"] = as_trait
    elif setting == "group":
        text, evidence = "Do some samples come from the same subject?", f"Some samples {assumption.evidence}."
        answers = (
            {f"Yes: the column {name} identifies them": Setting(setting, name)} if assumption.value == name else {}
        )
        answers["No: the samples are independent"] = Setting(setting, "none")
    elif setting in VALUE_QUESTIONS:
        text, values = VALUE_QUESTIONS[setting].format(name), (assumption.value, str(assumption.alternative))
        answers = {VALUE_LABELS.get(value, value): Setting(setting, value) for value in values}
    else:
        text, answers = f"For {name}, is “{assumption.value}” right, or “{assumption.alternative}”?", {}
    return Question(text, evidence, answers)


def describe_open_assumptions(table: pd.DataFrame, markers: pd.DataFrame | None = None) -> list[Message]:
    """Return a question for each inferred role, normalisation or order that changes the result, with its settings.

    With `markers`, each also counts the features that are withheld until it is answered.
    """
    messages = []
    for assumption in list_assumptions(table):
        # The data check's warnings cover a technical column, and the repeated subjects.
        is_open = assumption.setting in _OPEN_SETTINGS or assumption.value == UNDECIDED
        is_relevant = is_open and assumption.changes_result and assumption.source == "inferred"
        if is_relevant and (question := build_question(assumption, table)):
            n_dependent = 0 if markers is None else count_dependent_features(assumption, table, markers)
            # A sole answer is named, as in "it is biology". Two are a yes and a no.
            conditions = ["so", "not"] if len(question.answers) == 2 else [*question.answers]
            answers = [
                t" If {condition.removeprefix('No: ')}, give {setting}."
                for condition, setting in zip(conditions, question.answers.values(), strict=True)
            ]
            consequence = _describe_consequence(assumption, n_dependent)
            messages.append(Message(f"{question.text} {question.evidence} {consequence}", *answers))
    return messages


def _describe_consequence(assumption: Assumption, count: int) -> str:
    if assumption.setting in _SAMPLING_SETTINGS:
        return "It is not used, so the results describe these samples and may be biased for the population."
    if assumption.setting == "order":
        return "They are analysed as unordered."
    if assumption.value != UNDECIDED:
        return "Its values are tested as given."
    if not count:
        return "Only what holds either way is claimed."
    verb = "depends" if count == 1 else "depend"
    return f"{format_count(count, 'further marker')} {verb} on the answer (depends_on in markers.csv)."
