"""The items of TRIPOD+AI (Collins et al., BMJ 2024; 385: e078378). They are paraphrased, under their numbers."""

from typing import Literal, NamedTuple


class ChecklistItem(NamedTuple):
    """One item, which applies to the development of a model ("D"), to its evaluation ("E"), or to both."""

    number: str
    topic: str
    request: str
    scope: Literal["D", "E", "D;E"] = "D;E"


def _define_items(*rows: tuple) -> tuple[ChecklistItem, ...]:
    return tuple(ChecklistItem(*row) for row in rows)


CHECKLIST_ITEMS = _define_items(
    ("1", "Title", "Name the outcome and the population, and say whether a model is developed or evaluated."),
    ("2", "Abstract", "Follow the separate checklist for abstracts."),
    ("3a", "Background", "The clinical setting, diagnostic or prognostic, why a model is needed, and earlier models."),
    ("3b", "Background", "Whom the model is for, who would use it, and at which point of care."),
    ("3c", "Background", "Known differences in health between sociodemographic groups."),
    ("4", "Objectives", "The aims, and whether they are development, validation or both."),
    ("5a", "Data", "Where each data set comes from, why it was used, and how representative it is."),
    ("5b", "Data", "When recruitment began and ended, and when follow-up closed."),
    ("6a", "Participants", "The level of care, and how many centres took part and where."),
    ("6b", "Participants", "The inclusion and exclusion criteria."),
    ("6c", "Participants", "Which treatments were given, and how the analysis deals with them."),
    (
        "7",
        "Data preparation",
        "Preprocessing and quality control, and whether all sociodemographic groups got the same.",
    ),
    ("8a", "Outcome", "Its definition, horizon, rationale and assessment, and whether that was alike in all groups."),
    ("8b", "Outcome", "If it takes judgement, the assessors' training and demographics."),
    ("8c", "Outcome", "Any blinding of its assessors."),
    ("9a", "Predictors", "How the candidates were chosen, and any filtering before modelling.", "D"),
    ("9b", "Predictors", "What each is, how and when it was measured, and any blinding."),
    ("9c", "Predictors", "If they take judgement, the assessors' training and demographics."),
    ("10", "Sample size", "How it was decided, with any calculation, and why it suffices."),
    ("11", "Missing data", "What was done about them, and why any data were dropped."),
    ("12a", "Analytical methods", "Which data served for fitting and which for evaluation.", "D"),
    ("12b", "Analytical methods", "The predictors' transformations, scaling and functional forms.", "D"),
    (
        "12c",
        "Analytical methods",
        "Each model and its rationale, its fitting and tuning, and internal validation.",
        "D",
    ),
    ("12d", "Analytical methods", "How variation between clusters, such as hospitals, was modelled and measured."),
    ("12e", "Analytical methods", "The metrics and plots that assess and compare the models, and why these."),
    ("12f", "Analytical methods", "Any updating after the evaluation, such as recalibration.", "E"),
    ("12g", "Analytical methods", "How the evaluated predictions were computed.", "E"),
    ("13", "Class imbalance", "Any correction for it, why, and any recalibration afterwards."),
    ("14", "Fairness", "What was done to make the model fair, and why."),
    ("15", "Model output", "What the model returns, and how any threshold was set.", "D"),
    ("16", "Training versus evaluation", "How the two data sets differ in setting, criteria, outcome and predictors."),
    ("17", "Ethical approval", "The approving committee, and the participants' consent or its waiver."),
    ("18a", "Funding", "Who paid for the study, and their part in it."),
    ("18b", "Conflicts of interest", "Each author's competing and financial interests."),
    ("18c", "Protocol", "Where to find it, or that there is none."),
    ("18d", "Registration", "The registry and number, or that there are none."),
    ("18e", "Data sharing", "Whether and how others can get the data."),
    ("18f", "Code sharing", "Whether and how others can get the analysis code."),
    ("19", "Patient and public involvement", "Their part in any stage of the study, or that they had none."),
    ("20a", "Participants", "Their flow through the study, the counts by outcome, and the length of follow-up."),
    ("20b", "Participants", "Their characteristics, events and missing data, overall and by source or group."),
    ("20c", "Participants", "Their key predictors and outcome beside those of the development cohort.", "E"),
    ("21", "Model development", "The numbers of participants and events in fitting, tuning and evaluation."),
    ("22", "Model specification", "The whole model, so that others can apply it, and any limits on its use.", "D"),
    ("23a", "Model performance", "The estimates and their confidence intervals, also in key subgroups."),
    ("23b", "Model performance", "Its variation between clusters, if that was studied."),
    ("24", "Model updating", "The updated model and its performance, if there is one.", "E"),
    ("25", "Interpretation", "What the results mean, for fairness too, given the aims and earlier work."),
    ("26", "Limitations", "The study's weaknesses, and their effect on bias, precision and generalisability."),
    ("27a", "Usability", "How to recognise and treat poor or missing inputs in practice.", "D"),
    ("27b", "Usability", "What users have to do, and the skills that it takes.", "D"),
    ("27c", "Usability", "The research that is needed next, above all on applicability elsewhere."),
)
