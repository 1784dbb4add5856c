"""The commands. Each parses its options, calls the library and prints. Slow imports follow the parsing."""

import atexit
import gc
import io
import os
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from polyomic import __version__
from polyomic.cli import options
from polyomic.cli.options import OptionalText, make_option
from polyomic.cli.output import (
    TerminalSummary,
    handle_cli_errors,
    open_terminal_monitor,
    print_messages,
    print_study_summary,
)
from polyomic.cli.serve import serve_app
from polyomic.cli.study_options import add_study_options
from polyomic.events import StudyMonitor
from polyomic.exceptions import InputError
from polyomic.preloading import preload_modules
from polyomic.study import commands, preflight

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"polyomic {__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Supervised multi-omics studies: honest scores, fast models and a report."""
    atexit.register(gc.freeze)  # the final garbage collection takes up to a second, and the system frees all anyway
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # the search for them reads every package's metadata
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # for characters that the console's encoding lacks


app.command("app")(serve_app)


@app.command("check", help="Read a study's files and run quality control, without fitting.")
@app.command("run", help="Compare models by nested cross-validation, find markers and write the report.")
@add_study_options
def run_or_check(
    context: typer.Context,
    out: Annotated[
        Path | None, make_option("DIR", "The output directory; for check, of study.toml and its tables.")
    ] = None,
    folds: Annotated[
        OptionalText, make_option("N|COLUMN", "The number of outer folds, or a column such as site. Default: 5.")
    ] = None,
    repeats: Annotated[int | None, make_option("N", "Repetitions of the cross-validation. Default: 1.")] = None,
    models: Annotated[
        OptionalText, make_option("A,B", "Models to compare, or all. Default: fusion, sdgcca, attention_moi, linear.")
    ] = None,
    select: Annotated[
        OptionalText, make_option("A,B", "Feature selectors to compare, such as none, rfe, fsd+rfe or pathways.")
    ] = None,
    grid: Annotated[
        OptionalText, make_option("NAME", "default, or paper for the source papers' full searches.")
    ] = None,
    protocol: Annotated[
        OptionalText, make_option("NAME", "nested, or holdout for 60/20/20 splits chosen by MCC.")
    ] = None,
    experiments: Annotated[
        OptionalText, make_option("A,B", "Any of views, samples, components and projections.")
    ] = None,
    permutations: Annotated[int | None, make_option("N", "Test the first model by this many permutations.")] = None,
    markers: Annotated[bool | None, typer.Option(help="Test for markers, and select a panel. Default: yes.")] = None,
    targets: options.TargetsOption = None,
    cutoff: Annotated[
        OptionalText,
        make_option("RULE", "The threshold: sensitivity=0.9, specificity=0.9, youden or a probability."),
    ] = None,
    prevalence: options.PrevalenceOption = None,
    subgroups: options.SubgroupsOption = None,
    keep_samples: Annotated[
        bool | None, typer.Option("--keep-samples", help="Save the chosen model even if it holds training samples.")
    ] = None,
    seed: options.SeedOption = None,
    device: Annotated[OptionalText, make_option("NAME", "cpu, cuda or auto, for the networks. Default: cpu.")] = None,
    scheduler: Annotated[OptionalText, make_option("ADDRESS", "A Dask scheduler to run on.")] = None,
    overwrite: options.OverwriteOption = False,
    **study_options: Any,
) -> None:
    arguments = dict(locals())
    with handle_cli_errors():
        if context.info_name == "run" and out is None:
            raise InputError("Name the output directory, with --out DIR.", code="missing_setting", setting="out")
        config = options.build_config_from_options(arguments.pop("study_options") | arguments)
        terminal = TerminalSummary()
        if context.info_name == "run" and out is not None:
            with open_terminal_monitor(terminal) as monitor:
                result = commands.execute_run(config, out, overwrite, monitor)
            print_study_summary(terminal, result, out)
        else:
            check, study_file = commands.execute_check(config, out, overwrite)
            from polyomic.cli.summaries import summarise_check

            terminal.print_lines(summarise_check(check, study_file))


@app.command("markers")
@add_study_options
def find_markers(
    out: Annotated[Path, make_option("DIR", "The output directory.")],
    select: Annotated[OptionalText, make_option("NAME", "pathways, to test the scores of the gene sets too.")] = None,
    targets: options.TargetsOption = None,
    overwrite: options.OverwriteOption = False,
    **study_options: Any,
) -> None:
    """Test features and gene sets against the outcome, without cross-validation, from two samples a group."""
    with handle_cli_errors():
        config = options.build_config_from_options(study_options | {"select": select, "targets": targets})
        if select is not None:  # a study file's other selectors are those of its models
            preflight.validate_marker_selectors(config)
        terminal = TerminalSummary()
        with open_terminal_monitor(terminal) as monitor:
            result = commands.execute_marker_search(config, out, overwrite, monitor)
        print_study_summary(terminal, result, out)


@app.command()
def explore(
    out: Annotated[Path, make_option("DIR", "The output directory.")],
    study: options.StudyFileArgument = None,
    view: options.ViewOption = None,
    samples: options.SamplesOption = None,
    data: options.DataOption = None,
    cell_type: options.CellTypeOption = None,
    layout: options.LayoutOption = None,
    id: options.IdOption = None,
    factors: Annotated[int | None, make_option("N", "The number of latent factors. Default: estimated.")] = None,
    subtypes: Annotated[int | None, make_option("K", "The number of subtypes (clusters). Default: estimated.")] = None,
    method: Annotated[OptionalText, make_option("NAME", "Cluster by factors, snf or nmf. Default: factors.")] = None,
    colour: Annotated[
        OptionalText, make_option("A,B", "Columns to colour the plots by, beside those associated with a factor.")
    ] = None,
    time: options.TimeOption = None,
    event: options.EventOption = None,
    event_value: options.EventValueOption = None,
    competing: options.CompetingOption = None,
    entry: options.EntryOption = None,
    weights: options.WeightsOption = None,
    categorical: Annotated[OptionalText, make_option("A,B", "Numeric columns to treat as categorical.")] = None,
    group: Annotated[
        OptionalText, make_option("COLUMN", "The subject of each sample, or none. Default: detected.")
    ] = None,
    kind: options.KindOption = None,
    normalise: options.NormaliseOption = None,
    batch: options.BatchOption = None,
    impute: options.ImputeOption = None,
    max_missing: options.MaxMissingOption = None,
    gene_sets: options.GeneSetsOption = None,
    annotation: options.AnnotationOption = None,
    title: options.TitleOption = None,
    seed: options.SeedOption = None,
    overwrite: options.OverwriteOption = False,
) -> None:
    """Analyse a cohort without an outcome: factors, batch effects, subtypes, outliers and sample swaps."""
    arguments = dict(locals())
    with handle_cli_errors():
        config = options.build_config_from_options(arguments)
        terminal = TerminalSummary()
        with open_terminal_monitor(terminal) as monitor:
            exploration = commands.execute_exploration(config, out, overwrite, monitor)
        from polyomic.cli.summaries import summarise_exploration

        terminal.print_lines(summarise_exploration(exploration, out), exploration.check.flags)


@app.command()
def predict(
    model: Annotated[
        Path, typer.Argument(help="A model.polyomic, panel.polyomic, subtypes.polyomic or factors.polyomic.")
    ],
    out: Annotated[Path, make_option("DIR", "The output directory.")],
    view: Annotated[
        list[str] | None, make_option("NAME=PATH", "An omics table, named as in training. Repeat it.")
    ] = None,
    samples: Annotated[Path | None, make_option("PATH", "Covariates, and the outcome to validate on.")] = None,
    data: options.DataOption = None,
    cell_type: options.CellTypeOption = None,
    layout: options.LayoutOption = None,
    id: options.IdOption = None,
    group: Annotated[
        OptionalText, make_option("COLUMN", "The subject of repeated samples, for the intervals. Default: detected.")
    ] = None,
    time: Annotated[OptionalText, make_option("COLUMN", "For subtypes or factors. Default: as explored.")] = None,
    event: options.EventOption = None,
    event_value: options.EventValueOption = None,
    competing: options.CompetingOption = None,
    entry: options.EntryOption = None,
    weights: options.WeightsOption = None,
    scale: Annotated[
        Literal["check", "keep", "restandardise"],
        typer.Option(help="What to do with a view whose scale differs from training."),
    ] = "check",
    top: Annotated[int, typer.Option(metavar="N", min=0, help="List each sample's N largest attributions.")] = 0,
    subgroups: options.SubgroupsOption = None,
    prevalence: options.PrevalenceOption = None,
    patient: Annotated[list[str] | None, make_option("ID", "Explain a sample on its own page. Repeat it.")] = None,
    recalibrate: Annotated[
        bool, typer.Option("--recalibrate", help="Also write the model recalibrated to this cohort.")
    ] = False,
    overwrite: options.OverwriteOption = False,
) -> None:
    """Apply a saved model to another cohort, and validate it if the outcome is known."""
    with handle_cli_errors():
        id_column, view_ids = options.parse_column_option(id, "id")
        result = commands.execute_prediction(
            model,
            out,
            overwrite,
            StudyMonitor(),
            views=options.parse_key_value_pairs(view, "views", "NAME=PATH") or {},
            samples=samples,
            data=data,
            cell_type=cell_type,
            id=id_column,
            view_ids=view_ids or {},
            group=group,
            time=time,
            event=event,
            event_value=event_value,
            competing=competing,
            entry=entry,
            weights=weights,
            layouts=options.parse_layout_arguments(layout),
            scale=scale,
            top=top,
            subgroups=options.parse_name_list(subgroups) or (),
            prevalence=prevalence,
            patients=patient or (),
            recalibrate=recalibrate,
        )
        from polyomic.cli.summaries import describe_new_cohort, summarise_prediction, summarise_projection
        from polyomic.study.prediction import Prediction

        if isinstance(result, Prediction):
            lines = list(summarise_prediction(result, out))
        else:
            lines = list(summarise_projection(result, out))
        print_messages(describe_new_cohort(note for note in result.notes if note not in lines), to_stderr=True)
        print_messages(lines, quoted_messages=result.notes)


@app.command()
def report(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The --out directory of run, markers or explore.")],
    export_figures: Annotated[
        bool, typer.Option("--export-figures", help="Also write every figure as PDF, and as PNG at 300 dpi.")
    ] = False,
) -> None:
    """Regenerate the report and its figures from the saved tables."""
    with handle_cli_errors():
        preflight.check_input_paths([directory])
        preload_modules(["polyomic.report.regenerate"])
        from polyomic.report.regenerate import regenerate_report

        print_messages([f"Report: {regenerate_report(directory)}"])
        if export_figures:
            from polyomic.report import figure_export

            print_messages([f"Figures as SVG, PDF and PNG: {figure_export.export_figures(directory)}"])


@app.command()
def demo(
    out: Annotated[Path, make_option("DIR", "The output directory, for the cohort and its result.")] = Path(
        "polyomic-demo"
    ),
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Seed of the simulation and the study.")] = 0,
    jobs: options.JobsOption = None,
    overwrite: options.OverwriteOption = False,
) -> None:
    """Simulate a cohort with known markers, write its files and run it."""
    with handle_cli_errors():
        preflight.check_earlier_output(out, "run", overwrite=overwrite)
        preload_modules(["polyomic.study.demo"])
        from polyomic.study.demo import run_demo

        terminal = TerminalSummary()
        with open_terminal_monitor(terminal) as monitor:
            result = run_demo(out, seed=seed, jobs=jobs, overwrite=overwrite, monitor=monitor)
        print_study_summary(terminal, result, out)
