"""The time of each command as users meet it, beside that of `python -c "import pandas"`."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import SHARED, find_view_files, print_tables

PROGRAM = Path(sys.executable).with_name("polyomic")
IMPORT_PANDAS = [sys.executable, "-c", "import pandas"]
SMALL_COHORT, LARGE_COHORT = "ibd_prism", "tcga_kirc"
INPUT_ERROR_STATUS = 2


def time_process(command, expected_status=0):
    """Return the wall and processor seconds of `command`, and check its exit status."""

    def read_clocks():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return np.array([time.perf_counter(), usage.ru_utime + usage.ru_stime])

    start = read_clocks()
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode != expected_status:
        sys.exit(f"{command} exited with {process.returncode}: {process.stderr}")
    return read_clocks() - start


def list_input_options(name):
    views = [f"--view={view}={path}" for view, path in find_view_files(name).items()]
    return [*views, f"--samples={SHARED / 'cohorts' / name / 'samples.csv'}"]


def fit_model(name, directory):
    """Run a quick study of the cohort `name` in `directory`, and return its model file."""
    options = ["--outcome=label", "--models=fusion", "--folds=2", "--no-markers", "--jobs=1", f"--out={directory}"]
    time_process([PROGRAM, "run", *list_input_options(name), *options])
    return directory / "model.polyomic"


def write_patient(name, directory):
    """Write the first sample that has every view of the cohort `name`. Return its ID and its `--view` options."""
    views = {view: pd.read_csv(path, sep="\t", index_col=0) for view, path in find_view_files(name).items()}
    sample_id = min(set.intersection(*(set(table.columns) for table in views.values())))
    for view, table in views.items():
        table[[sample_id]].to_csv(directory / f"{view}.csv")
    return sample_id, [f"--view={view}={directory / view}.csv" for view in views]


def tabulate_times(commands, n_repeats):
    """Time `commands`, a dict of arguments and exit statuses, in turns with `import pandas`. Return the medians."""
    commands = {"import pandas": (IMPORT_PANDAS, 0)} | {
        name: ([PROGRAM, *arguments], status) for name, (arguments, status) in commands.items()
    }
    rounds = [[time_process(*command) for command in commands.values()] for _ in range(n_repeats)]
    wall_seconds, processor_seconds = np.median(rounds, axis=0).T
    columns = {
        "seconds": wall_seconds,
        "times `import pandas`": wall_seconds / wall_seconds[0],
        "the same in processor time": processor_seconds / processor_seconds[0],
    }
    return pd.DataFrame(columns, index=list(commands)).map("{:.2f}".format)


def time_start_up():
    """Time the help, the prediction of one patient, and the refusals of bad options."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        model = fit_model(SMALL_COHORT, directory / "study")
        sample_id, patient_options = write_patient("ibd_validation", directory)
        predict = ["predict", model, *patient_options, f"--out={directory / 'patient'}", "--overwrite"]
        inputs = [*list_input_options(LARGE_COHORT), f"--out={directory / 'refused'}"]
        run = ["run", *inputs, "--outcome=label"]
        refusals = {
            "unknown model": [*run, "--models=fusoin"],
            "unknown selector": [*run, "--select=fds"],
            "unknown device": [*run, "--device=gpu"],
            "invalid cut-off": [*run, "--cutoff=2"],
            "unknown kind": [*run, "--kind=cnv=count"],
            "invalid layout": [*run, "--layout=cnv.samples=row"],
            "no outcome": ["markers", *inputs],
            "missing file": ["explore", *inputs, "--view=rna=missing.csv"],
            "existing output": [*run, f"--out={directory / 'study'}"],
            "missing model": ["predict", "missing.polyomic", *predict[2:]],
        }
        commands = {
            "`--help`": (["--help"], 0),
            "`predict`, one patient": (predict, 0),
            "`predict`, one patient with a page": ([*predict, f"--patient={sample_id}"], 0),
            **{f"refusal: {name}": (arguments, INPUT_ERROR_STATUS) for name, arguments in refusals.items()},
        }
        return tabulate_times(commands, n_repeats=3)


def time_commands():
    """Time each command but `run` on a small and a large cohort. `report` redraws the result of `markers`."""
    with tempfile.TemporaryDirectory() as name:
        commands = {}
        for cohort in (SMALL_COHORT, LARGE_COHORT):
            directory = Path(name, cohort)
            model = fit_model(cohort, directory / "study")
            inputs = list_input_options(cohort)
            arguments_by_command = {
                "check": [*inputs, "--outcome=label"],
                "markers": [*inputs, "--outcome=label", f"--out={directory / 'markers'}"],
                "report": [directory / "markers"],
                "explore": [*inputs, f"--out={directory / 'explore'}"],
                "predict": [model, *inputs, f"--out={directory / 'predict'}"],
            }
            for command, arguments in arguments_by_command.items():
                commands[f"`{command}`, {cohort}"] = [command, *arguments], 0
        return tabulate_times(commands, n_repeats=1)


if __name__ == "__main__":
    print_tables(start_up=time_start_up, commands=time_commands)
