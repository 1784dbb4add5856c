"""The records of the data check, and the text that is rendered from them.

A new kind of record adds one function, decorated with `_register_formatter`.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from string.templatelib import Template
from typing import Any, Literal, Self

from polyomic.findings.labels import format_confounder_name
from polyomic.formatting import format_count, format_list, join_words
from polyomic.messages import Message, Setting
from polyomic.notes import Note, encode_settings, restore_settings

type Severity = Literal["warning", "info"]
type Action = Literal["none", "adjusted", "grouped", "dropped"]

#: Smaller p-values are shown as this one, since they may have underflowed to 0.
MIN_DISPLAYED_P_VALUE = 1e-99
_NOT_RELABELLED = "Nothing was relabelled; see identity.csv."
_LEAKAGE_REMEDY = "If it was measured after the outcome or computed from it, that is data leakage: remove it."


@dataclass(frozen=True)
class Issue:
    """One finding of the data check, as plain data that `summary.json` stores.

    Attributes
    ----------
    code : str
        What was found, such as "confounder" or "sample_swap". It determines the keys of `statistics` and `details`.
    severity : {"warning", "info"}
        A warning casts doubt on the scores.
    subject : str or None
        The view, column or confounder concerned. None for the whole cohort.
    statistics : dict
        The counts and test results behind the finding.
    action : {"none", "adjusted", "grouped", "dropped"}
        What the study does about it.
    setting : str or None
        The keyword, and key of `study.toml`, that overrides the action or resolves the issue.
    samples : list of str
        The IDs of the samples concerned.
    details : dict
        Other names that the finding involves. `matches` pairs another sample with each of `samples`.
    """

    code: str
    severity: Severity
    subject: str | None = None
    statistics: dict[str, Any] = field(default_factory=dict)
    action: Action = "none"
    setting: str | None = None
    samples: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_note(cls, note: Note, summary: str | None = None) -> Self:
        """Return the record of a warning that exists only as text. `summary` is its short form, if it has one."""
        details: dict[str, Any] = {"topic": note.topic, "text": str(note.text), "summary": summary or str(note.text)}
        if settings := encode_settings(note.text):
            details["settings"] = settings
        return cls("message", "warning", samples=note.samples, details=details)

    def to_dict(self) -> dict[str, Any]:
        """Return the constructor's arguments."""
        return asdict(self)

    def to_note(self) -> Note:
        """Return the full text, with its p-value, setting and samples."""
        topic, format_text = _FORMATTERS[self.code]
        return Note(format_text(self, True), self.details.get("topic", topic), self._format_samples())

    def format_summary(self) -> str:
        """Return the text for a report's first screen, without p-values, settings or samples."""
        _, format_text = _FORMATTERS[self.code]
        return Message(format_text(self, False))

    def _format_samples(self) -> list[str]:
        if "matches" not in self.details:
            return self.samples
        relation = "and" if self.code == "duplicate_samples" else "fits"
        pairs = zip(self.samples, self.details["matches"], strict=True)
        return [f"{sample_id} {relation} {match}" for sample_id, match in pairs]


#: Takes the issue, and whether to include p-values and settings.
type _Formatter = Callable[[Issue, bool], str | Template]

#: By code, the topic of the note and the function that words it.
_FORMATTERS: dict[str, tuple[str, _Formatter]] = {}


def _register_formatter(code: str, topic: str) -> Callable[[_Formatter], _Formatter]:
    def register(formatter: _Formatter) -> _Formatter:
        _FORMATTERS[code] = topic, formatter
        return formatter

    return register


@_register_formatter("message", topic="")
def _format_message(issue: Issue, is_detailed: bool) -> str:
    return restore_settings(issue.details["text" if is_detailed else "summary"], issue.details.get("settings"))


@_register_formatter("confounder", topic="confounder")
def _format_confounder(issue: Issue, is_detailed: bool) -> str | Template:
    name = format_confounder_name(str(issue.subject))
    p_value = max(issue.statistics["p_value"], MIN_DISPLAYED_P_VALUE)
    if issue.severity == "info":
        test = f" (association with the outcome: p = {p_value:.1g})" if is_detailed else ""
        return f"Verdicts and markers are adjusted for {name}{test}."
    test = f" (p = {p_value:.1g})" if is_detailed else ""
    extent = "" if issue.details["is_separable"] else ", so closely that their effects cannot be separated"
    text = (
        f"{name[0].upper()}{name[1:]} is associated with the outcome{test}{extent}. "
        "Verdicts and markers are adjusted for it"
    )
    return t"{text}; {Setting('confounders')} overrides that." if is_detailed else f"{text}."


@_register_formatter("imbalanced_arms", topic="arms")
def _format_imbalanced_arms(issue: Issue, is_detailed: bool) -> str:
    return (
        f"The arms in {issue.subject} do not look randomised: they differ in {join_words(issue.details['subjects'])}. "
        "Comparisons are adjusted for the propensity score, but unmeasured confounders remain."
    )


@_register_formatter("undecided_columns", topic="confounder")
def _format_undecided_columns(issue: Issue, is_detailed: bool) -> str:
    columns = issue.details["columns"]
    subject = f"The column {columns[0]} is" if len(columns) == 1 else f"The columns {join_words(columns)} are"
    return (
        f"{subject} associated with the outcome and with the measurements, as a batch or a clinical trait would be. "
        "Verdicts and markers have to hold both with and without adjustment."
    )


@_register_formatter("repeated_subjects", topic="subjects")
def _format_repeated_subjects(issue: Issue, is_detailed: bool) -> str | Template:
    text = (
        f"Samples that {issue.details['reason']} are taken as repeats of "
        f"{format_count(issue.statistics['n_subjects'], 'subject')}, which are each kept in one fold and counted once."
    )
    return t"{text} {Setting('group')} names another column, or none." if is_detailed else text


@_register_formatter("technical_replicates", topic="subjects")
def _format_technical_replicates(issue: Issue, is_detailed: bool) -> str | Template:
    text = (
        f"{format_count(issue.statistics['n_samples'], 'sample')} differ from others of their class by no more than "
        "counting noise, as technical replicates do. If each class is one specimen, no score or marker holds beyond "
        "those specimens."
    )
    return t"{text} If they are biological replicates, give {Setting('group', 'none')}." if is_detailed else text


@_register_formatter("duplicate_samples", topic="duplicates")
def _format_duplicate_samples(issue: Issue, is_detailed: bool) -> str:
    is_grouped = issue.action == "grouped"
    effect = "Each pair is kept in one fold" if is_grouped else "A copy in the training fold leaks the outcome"
    pair_count = format_count(issue.statistics["n_pairs"], "such pair")
    advice = f"Check {pair_count} against the laboratory's records before you remove any."
    return f"Some samples look like duplicates. {effect}. {advice}"


@_register_formatter("subject_leakage", topic="folds")
def _format_subject_leakage(issue: Issue, is_detailed: bool) -> str | Template:
    text = (
        f"The folds in {issue.subject} split the samples of one subject, so a model can recognise the subject and "
        "every score is confounded."
    )
    return t"{text} Give {Setting('folds')} a number." if is_detailed else text


@_register_formatter("constant_covariate", topic="covariate")
def _format_constant_covariate(issue: Issue, is_detailed: bool) -> str:
    return f"Left out the covariate {issue.subject}, which has only one value."


@_register_formatter("covariate_leakage", topic="restated outcome")
def _format_covariate_leakage(issue: Issue, is_detailed: bool) -> str:
    return f"The covariate {issue.subject} nearly restates the outcome. {_LEAKAGE_REMEDY}"


@_register_formatter("feature_leakage", topic="restated outcome")
def _format_feature_leakage(issue: Issue, is_detailed: bool) -> str:
    features = format_list(issue.details["features"], 3)
    return f"In {issue.subject}, the feature {features} nearly restates the outcome. {_LEAKAGE_REMEDY}"


@_register_formatter("singleton_batch", topic="preprocessing")
def _format_singleton_batch(issue: Issue, is_detailed: bool) -> str:
    sample_count = format_count(issue.statistics["n_samples"], "sample")
    return f"{issue.subject}: {sample_count} alone in a batch cannot be corrected when held out."


@_register_formatter("row_shift", topic="identity")
def _format_row_shift(issue: Issue, is_detailed: bool) -> str:
    alternatives = issue.details["alternative_views"]
    reference = f"{alternatives[0]}, or the other way round" if alternatives else "the other views"
    extent = f"{issue.statistics['n_shifted']:,} of its {issue.statistics['n_samples']:,} samples"
    return (
        f"The IDs of {issue.subject} seem shifted against {reference}: about {extent} fit a neighbouring row's ID. "
        f"{_NOT_RELABELLED} Correct the file, since no result on those samples holds until then."
    )


@_register_formatter("unrelated_view", topic="identity")
def _format_unrelated_view(issue: Issue, is_detailed: bool) -> str:
    views = join_words(issue.details["concordant_views"])
    return f"{issue.subject} is unrelated to {views}, which are correlated. Check that its IDs are not mixed up."


@_register_formatter("sample_swap", topic="identity")
def _format_sample_swap(issue: Issue, is_detailed: bool) -> str:
    return _format_mismatch(issue, "other samples, as in a swap")


@_register_formatter("unmatched_sample", topic="identity")
def _format_unmatched_sample(issue: Issue, is_detailed: bool) -> str:
    return _format_mismatch(issue, "no sample here, being another's or a failed assay")


def _format_mismatch(issue: Issue, best_match: str) -> str:
    views = " or ".join([str(issue.subject), *issue.details["alternative_views"]])
    sample_count = format_count(issue.statistics["n_samples"], "sample")
    return f"In {views}, the values of {sample_count} fit {best_match}. {_NOT_RELABELLED}"


@_register_formatter("sex_coding", topic="identity")
def _format_sex_coding(issue: Issue, is_detailed: bool) -> str:
    column = issue.details["column"]
    return f"The Y genes in {issue.subject} do not follow the column {column}. Check its coding, and the view's IDs."


@_register_formatter("sex_mismatch", topic="identity")
def _format_sex_mismatch(issue: Issue, is_detailed: bool) -> str:
    sample_count = format_count(issue.statistics["n_samples"], "sample")
    column = issue.details["column"]
    return f"In {sample_count}, {issue.subject} shows another sex than the column {column}. {_NOT_RELABELLED}"


@_register_formatter("identity_coverage", topic="identity")
def _format_identity_coverage(issue: Issue, is_detailed: bool) -> str:
    sentences = []
    if issue.statistics["n_views"] == 1:
        sentences.append("With one view, swapped samples cannot be seen.")
    else:
        if powers := issue.statistics["swap_detection_power"]:
            phrases = join_words(f"{power:.0%} in {view}" for view, power in powers.items())
            sentences.append(f"Of swaps between two subjects' samples, the identity check would see about {phrases}.")
        if unrelated_views := issue.details["unrelated_views"]:
            sentences.append(
                f"No correlation with another view was found for {join_words(unrelated_views)}, so no swap or "
                "mix-up of IDs could be seen there (that takes related views, and at least "
                f"{issue.statistics['min_shared_samples']} shared samples)."
            )
    if issue.details["sex_column"] is None:
        sentences.append("Sex was not checked, as no column records two sexes.")
    elif sex_views := issue.details["sex_views"]:
        sentences.append(f"Recorded sex was checked against {join_words(sex_views)}.")
    else:
        sentences.append("No view shows sex clearly enough to check it.")
    return " ".join(sentences)
