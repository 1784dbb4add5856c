"""The decorators of the plot functions, and checks that one is given a result that it can draw."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import get_args

from matplotlib.axes import Axes

from polyomic.exceptions import InputError
from polyomic.findings.exploration import Explored, Projected
from polyomic.findings.labels import TASK_PRESENTATIONS
from polyomic.findings.prediction import Patient, Predicted
from polyomic.findings.study import Findings, ScoredResult
from polyomic.messages import Setting
from polyomic.plot.labels import make_text_literal
from polyomic.plot.layout import ColumnFigure, lay_out_axes
from polyomic.plot.point_labels import draw_point_labels
from polyomic.plot.style import use_plot_style

#: For each type of result, its name and its origin.
_RESULT_DESCRIPTIONS = {
    Findings: ("a study", ", from `run`, `find_markers` or `read_findings`"),
    Predicted: ("a prediction", ", from `predict`"),
    Explored: ("an exploration", ", from `explore` or `read_exploration`"),
    Projected: ("a new cohort's subtypes or factors", ", from `predict`"),
    Patient: ("one of a prediction's `patients`", ""),
}


def style_plot_function[**Parameters](function: Callable[Parameters, Axes]) -> Callable[Parameters, Axes]:
    """Decorate a plot function to draw in the shared style, and then to lay out its axes."""

    @wraps(function)
    def wrapper(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Axes:
        with use_plot_style():
            ax = function(*args, **kwargs)
            lay_out_axes(ax)
            draw_point_labels(ax)
            if not isinstance(ax.figure, ColumnFigure):
                make_text_literal(ax)
            return ax

    return wrapper


def wrap_plot_function[**Parameters](function: Callable[Parameters, Axes]) -> Callable[Parameters, Axes]:
    """Decorate a plot function to check its first argument against the annotation, and as `style_plot_function`."""
    parameter = next(iter(signature(function).parameters.values()))
    accepted_types = get_args(parameter.annotation) or (parameter.annotation,)
    styled_function = style_plot_function(function)

    @wraps(function)
    def wrapper(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Axes:
        result = args[0] if args else kwargs.get(parameter.name)
        _check_result(result, accepted_types, function.__name__)
        if isinstance(result, Findings) and ScoredResult in accepted_types:
            result.require_scores(f"The plot {function.__name__}")
        return styled_function(*args, **kwargs)

    return wrapper


def require_task_figure(study: ScoredResult, name: str) -> None:
    """Raise InputError unless the task of `study` has the figure `name`."""
    if not study.presentation.has_figure(name):
        tasks = " or ".join(task for task, presentation in TASK_PRESENTATIONS.items() if presentation.has_figure(name))
        raise InputError(
            f"This plot is for {tasks}, but the task here is {study.settings['task']}.", code="unsupported"
        )


def require_follow_up(study: Findings) -> None:
    if not study.settings["time"]:
        raise InputError(
            t"This plot needs follow-up, and the study has none. Set {Setting('time')} and {Setting('event')}.",
            code="missing_setting",
        )


def _check_result(result: object, accepted_types: tuple[type, ...], function_name: str) -> None:
    if not isinstance(result, accepted_types):
        expected = ", or ".join(
            name + origin for cls, (name, origin) in _RESULT_DESCRIPTIONS.items() if issubclass(cls, accepted_types)
        )
        actual = next(
            (name for cls, (name, _) in _RESULT_DESCRIPTIONS.items() if isinstance(result, cls)), type(result).__name__
        )
        raise InputError(f"`{function_name}` draws {expected}. It was given {actual}.", code="invalid_input")
    if isinstance(result, Predicted) and result.scores is None:
        raise InputError(
            "This prediction has no outcomes to plot. Add their column to the cohort's sample table.",
            code="insufficient_data",
        )
