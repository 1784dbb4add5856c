"""The candidates that a study compares: each model with each selector, and the reference models."""

from collections.abc import Collection, Mapping, Sequence

from sklearn.base import BaseEstimator, clone

from polyomic.exceptions import InputError, make_unknown_name_error
from polyomic.formatting import format_list
from polyomic.messages import Setting
from polyomic.models import Model, ModelUnavailableError, make_model
from polyomic.notes import Note
from polyomic.parameters import deserialise_estimator, list_external_estimators
from polyomic.registry import METHODS
from polyomic.selection import make_selector
from polyomic.stats.tasks import Task
from polyomic.study.config import StudyConfig
from polyomic.study.evaluation.plan import ModelSpec

#: Parameters that the study sets for all its models.
_RESERVED_PARAMETERS = {"task", "preprocessor", "selector", "cutoff", "horizon", "random_state", "device"}
_RESERVED_MODEL_NAMES = ("all", "selected", "covariates")


def parse_models_argument(
    models: Sequence[str | BaseEstimator] | Mapping[str, BaseEstimator] | str,
) -> tuple[list[str], dict[str, Model]]:
    """Return the names of all `models` of `run`, and the estimator instances among them by name."""
    items = models.split(",") if isinstance(models, str) else models
    named_items = items.items() if isinstance(items, Mapping) else [(type(item).__name__, item) for item in items]
    names: list[str] = []
    user_models: dict[str, Model] = {}
    for key, item in named_items:
        name = (item if isinstance(item, str) else key).strip().lower()
        if not isinstance(item, str):
            user_models[name] = _validate_user_model(name, item, names)
        names.append(name)
    return names, user_models


def make_model_specs(
    config: StudyConfig, user_models: Mapping[str, Model], task: Task, views: list[str], n_samples: int
) -> tuple[list[ModelSpec], list[Note]]:
    """Return the candidates followed by the references, and a note for each model that "all" has to skip."""
    custom_names = {name for name, parameters in config.parameters.items() if "estimator" in parameters}
    unknown_names = sorted(config.parameters.keys() - METHODS.keys() - custom_names)
    if unknown_names:
        raise make_unknown_name_error(
            "Parameters are given for the unknown model", unknown_names[0], METHODS, setting="parameters"
        )
    for selector in config.select:
        make_selector(selector)  # validates the name
    models = {}
    notes = []
    for name in _expand_model_names(config.models):
        try:
            model = clone(user_models[name]) if name in user_models else _build_configured_model(name, config)
            model.validate_parameters(views)
            reason = model.get_unsupported_reason(task, len(views)) or model.get_unsupported_size_reason(n_samples)
            if reason is None:
                models[name] = model
                continue
            is_unavailable = False
        except ModelUnavailableError as error:
            reason = error.message
            is_unavailable = True
        if name in config.models:
            raise InputError(
                t"{name} cannot serve this study: {reason}. Take it out of {Setting('models')}.",
                code="missing_dependency" if is_unavailable else "unsupported",
                setting="models",
            )
        notes.append(Note(t"Left out the model {name}: {reason}.", "model left out"))
    specs = [
        *(ModelSpec(name, selector, model) for selector in config.select for name, model in models.items()),
        ModelSpec("covariates", "none", make_model("fusion"), views=()),
        *(ModelSpec(f"view:{view}", "none", make_model("fusion"), views=(view,)) for view in views),
    ]
    return specs, notes


def _expand_model_names(requested_names: Sequence[str]) -> list[str]:
    """Replace "all" with the registered models, and drop duplicates."""
    names = []
    for requested_name in requested_names:
        if requested_name == "all":
            names += [name for name, method in METHODS.items() if method.is_included_in_all]
        else:
            names.append(requested_name)
    return list(dict.fromkeys(names))


def _validate_user_model(name: str, estimator: object, taken_names: Collection[str]) -> Model:
    """Return `estimator` as a `Model`, or raise InputError if it conflicts with the study's names or settings."""
    from polyomic.models.concatenated import Concatenated  # scikit-learn's linear models import slowly

    if not isinstance(estimator, BaseEstimator):
        raise InputError(
            f"The model {estimator!r} is neither a name nor a scikit-learn estimator.",
            code="invalid_setting",
            setting="models",
        )
    model = estimator if isinstance(estimator, Model) else Concatenated(estimator)
    if name in taken_names or name in _RESERVED_MODEL_NAMES or name.startswith("view:"):
        message = t"The name {name!r} is taken. Give the models as a dict, each under its own name."
    elif (model.cutoff, model.horizon) != (None, None):
        message = t"{name} has its own cutoff or horizon. Give those to `run` instead."
    elif model.selector is not None or model.preprocessor is not None:
        message = (
            t"{name} has its own selector or preprocessor. "
            t"Give {Setting('select')} or {Setting('kinds')} to `run` instead."
        )
    else:
        return model
    raise InputError(message, code="conflicting_settings", setting="models")


def _build_configured_model(name: str, config: StudyConfig) -> Model:
    """Build the model `name` from the registry and `config.parameters`."""
    user_parameters = config.parameters.get(name, {})
    external_classes = list_external_estimators(user_parameters)
    if external_classes:
        raise InputError(
            t"The model {name} needs {format_list(external_classes)}, which a study file cannot hold. "
            t"Give it to `run` in Python, or take it out of {Setting('models')}.",
            code="unsupported",
        )
    if "estimator" in user_parameters:
        model = deserialise_estimator(user_parameters)
        if not isinstance(model, Model):
            raise InputError(
                f"The estimator of {name}, {user_parameters['estimator']}, is no model.",
                code="invalid_setting",
                setting="parameters",
            )
        return model
    model = make_model(name)
    parameter_names = model.get_params(deep=False).keys()
    valid_names = sorted(parameter_names - _RESERVED_PARAMETERS)
    unknown_names = sorted(user_parameters.keys() - set(valid_names))
    if unknown_names:
        raise make_unknown_name_error(f"{name} has no parameter", unknown_names[0], valid_names, setting="parameters")
    parameters = dict(METHODS[name].paper_grid) if config.grid == "paper" else {}
    parameters |= {key: deserialise_estimator(value) for key, value in user_parameters.items()}
    if "device" in parameter_names:
        parameters["device"] = config.device
    return model.set_params(**parameters)
