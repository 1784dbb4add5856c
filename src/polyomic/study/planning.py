"""Validating a study's settings against its cohort, and building its evaluation plan."""

from collections.abc import Mapping

import numpy as np

from polyomic.analysis.clinical.case_mix import list_confounded_columns
from polyomic.analysis.clinical.subgroups import assign_subgroups
from polyomic.analysis.qc.check import DataCheckResult
from polyomic.data.cohort import Cohort
from polyomic.exceptions import InputError
from polyomic.findings.issues import Issue
from polyomic.findings.study import NO_SCORE_TOPIC
from polyomic.formatting import format_count
from polyomic.messages import Message, Setting
from polyomic.models import Model
from polyomic.models.networks.device import resolve_device
from polyomic.notes import Note
from polyomic.preprocessing.preprocessor import Preprocessor
from polyomic.stats.gene_sets import GeneAnnotations
from polyomic.stats.horizon import check_horizon
from polyomic.stats.metrics import Scorer, make_scorer
from polyomic.stats.metrics.intervals import ClusterVariance
from polyomic.stats.metrics.thresholds import CutoffRule
from polyomic.stats.multitest import SIGNIFICANCE_LEVEL
from polyomic.stats.tasks import Task, make_task
from polyomic.stats.tasks.links import Link
from polyomic.study.config import DEFAULT_FOLD_COUNT, ClinicalConfig, ExecutionConfig, StudyConfig
from polyomic.study.evaluation.candidates import make_model_specs
from polyomic.study.evaluation.plan import EvaluationPlan
from polyomic.study.evaluation.sites import build_site_notes
from polyomic.study.evaluation.splits import (
    OuterSplit,
    is_site_column,
    keep_samples_with_fold,
    make_outer_splits,
    propose_outer_splits,
)
from polyomic.study.experiments.dispatch import validate_experiments
from polyomic.study.markers import read_interaction_column, validate_group_sizes
from polyomic.study.pathways import build_selector_parameters, check_pathway_views
from polyomic.study.preflight import require_gene_sets, validate_repeats
from polyomic.study.setup import check_study_cohort


def plan_study(
    cohort: Cohort,
    config: StudyConfig,
    user_models: Mapping[str, Model],
    preprocessor: Preprocessor,
    annotations: GeneAnnotations | None = None,
) -> tuple[EvaluationPlan | None, DataCheckResult[Preprocessor], list[Note]]:
    """Run the data check and assign the folds. Every invalid setting raises InputError here, before any fitting.

    Returns
    -------
    plan : EvaluationPlan or None
        None if `config` sets no folds, and the cohort has enough samples for markers but not for a score.
    check_result : DataCheckResult
    notes : list of Note
        Why there is no plan; or the models of "all" that do not support this study, and the sites. Then the gene
        sets that each view covers.
    """
    if isinstance(config.folds, str):
        cohort = keep_samples_with_fold(cohort, config.folds)
    labelled_cohort = cohort.prepare_for_fit()
    y = labelled_cohort.get_outcome()
    task = make_task(y, labelled_cohort.task, labelled_cohort.roles, config.horizon)
    null_link = task.fit_null_link(y)
    _validate_clinical_options(config, labelled_cohort, null_link)
    model_specs, notes = make_model_specs(config, user_models, task, sorted(cohort.views), len(cohort))
    annotations = annotations or GeneAnnotations()
    require_gene_sets(config)
    validate_repeats(config)
    check_result = check_study_cohort(cohort, preprocessor)
    pathway_notes = check_pathway_views(config, annotations, check_result)
    cohort = check_result.cohort
    read_interaction_column(config, cohort)
    scorer = make_scorer(null_link, y)
    folds = config.folds or DEFAULT_FOLD_COUNT
    if config.folds is None and config.markers:
        splits = _make_default_splits(cohort, task, scorer, config)
    else:
        splits = make_outer_splits(cohort, task, scorer, folds, config.repeats, config.seed)
    if isinstance(splits, Message):
        validate_group_sizes(cohort)
        no_score_note = Note(t"There is no score or model, only markers. {splits}", NO_SCORE_TOPIC)
        return None, check_result, [no_score_note, *pathway_notes]
    task.check_predictability(y)
    if cohort.weights is not None:
        scorer = scorer.reweight(cohort.get_outcome(), cohort.weights)
    plan = EvaluationPlan(
        cohort=cohort,
        task=task,
        scorer=scorer,
        model_specs=model_specs,
        splits=splits,
        preprocessor=check_result.preprocessor,
        seed=config.seed,
        holdout=config.protocol == "holdout",
        device=_resolve_gram_device(config),
        cutoff=config.cutoff,
        pathway_parameters=build_selector_parameters(config, annotations),
        confounded_columns=list_confounded_columns(cohort, task, check_result.confounders),
        is_leave_one_site_out=is_site_column(folds),
    )
    if plan.has_subject_leakage:
        check_result.check.add_warning(Issue("subject_leakage", "warning", str(config.folds), setting="folds"))
    validate_experiments(config, plan)
    if plan.is_leave_one_site_out:
        notes = [*notes, *build_site_notes(plan, str(folds))]
    return plan, check_result, [*notes, *pathway_notes]


def _make_default_splits(cohort: Cohort, task: Task, scorer: Scorer, config: StudyConfig) -> list[OuterSplit] | Message:
    """Return the splits of the default fold count or, if they cannot give a meaningful score, the reason."""
    splits, problem = propose_outer_splits(cohort, task, scorer, DEFAULT_FOLD_COUNT, config.repeats, config.seed)
    if splits and (powerless_message := _describe_powerless_splits(cohort, scorer, splits)):
        return powerless_message
    return splits if problem is None else Message(problem)


def _describe_powerless_splits(cohort: Cohort, scorer: Scorer, splits: list[OuterSplit]) -> Message | None:
    """Return why no score on `splits` could beat chance, or None if one could."""
    test_masks = [split.test_mask for split in splits if split.repeat == 1]
    # AUC and C compare samples only within folds.
    strata = np.argmax(test_masks, axis=0) if scorer.metrics[scorer.primary_metric].is_concordance else None
    groups = np.unique(cohort.groups, return_inverse=True)[1]
    min_p_value = ClusterVariance(groups).compute_p_value_bound(cohort.get_outcome(), strata)
    if min_p_value < SIGNIFICANCE_LEVEL:
        return None
    return Message(
        f"With {format_count(len(cohort), 'sample')} in {len(test_masks)} folds, even perfect predictions would have "
        f"p = {min_p_value:.2g}, so none could be shown to beat chance. Add independent samples."
    )


def _validate_clinical_options(config: ClinicalConfig, cohort: Cohort, link: Link) -> None:
    """Raise InputError for a cut-off, subgroup, horizon or prevalence that does not apply to this cohort."""
    CutoffRule.from_setting(config.cutoff)
    for name in config.subgroups:
        assign_subgroups(cohort, name)
    if config.horizon is not None and link.get_horizon() is not None:
        check_horizon(config.horizon, cohort.get_outcome())
    link.check_decision_settings(cutoff=config.cutoff, prevalence=config.prevalence)
    if (config.cutoff, config.prevalence) != (None, None) and not link.supports_cutoff:
        raise InputError(
            t"{Setting('cutoff')} and {Setting('prevalence')} need two classes, survival, or one class named with "
            t"{Setting('positive')}.",
            code="conflicting_settings",
            setting="prevalence" if config.cutoff is None else "cutoff",
        )


def _resolve_gram_device(config: ExecutionConfig) -> str:
    """Return the device for Gram matrices. "auto" gives the CPU, since importing torch costs more than a GPU saves."""
    return resolve_device("cuda") if config.device == "cuda" else "cpu"
