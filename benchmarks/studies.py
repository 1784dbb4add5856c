"""The time of whole studies through the command line. `omicau` needs `pip install omicau==0.4.0`."""

import json
import os
import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pandas as pd
from common import SHARED, find_view_files, measure_seconds, print_tables, read_shared_cohort

import polyomic as po

PROGRAM = Path(sys.executable).with_name("polyomic")
RELEASE_0_2_COMMIT = "56f72dd"
SINGLE_THREAD_ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1"}
run_command = partial(subprocess.run, check=True, capture_output=True)


def build_run_command(name):
    """Return the command that studies the shared cohort `name`. Release 0.2 must accept it too."""
    views = [f"--view={view}={path}" for view, path in find_view_files(name).items()]
    samples_path = SHARED / "cohorts" / name / "samples.csv"
    return [PROGRAM, "run", *views, "--samples", samples_path, "--outcome=label", "--folds=fold"]


def time_study(name, output_directory, *options):
    environment = SINGLE_THREAD_ENVIRONMENT if "--jobs=1" in options else None
    command = [*build_run_command(name), "--out", output_directory, *options]
    return measure_seconds(partial(run_command, command, env=environment))


def compare_worker_counts():
    rows = {}
    for name in ("ibd_prism", "tcga_luad"):
        with tempfile.TemporaryDirectory() as directory:
            parallel_seconds = time_study(name, Path(directory, "two"), "--jobs=2")
            no_marker_seconds = time_study(name, Path(directory, "no_markers"), "--jobs=2", "--no-markers")
            serial_seconds = time_study(name, Path(directory, "one"), "--jobs=1")
            report_seconds = measure_seconds(partial(run_command, [PROGRAM, "report", Path(directory, "two")]))
            rows[name] = {
                "two workers": f"{parallel_seconds:.0f} s",
                "added by markers": f"{parallel_seconds / no_marker_seconds - 1:.0%}",
                "speed-up over one worker": f"{serial_seconds / parallel_seconds:.2f}",
                "`polyomic report`": f"{report_seconds:.1f} s",
            }
    return pd.DataFrame(rows).T


def compare_with_release():
    """Compare wall time with release 0.2, on the same libraries and two workers. Short studies take the best of two."""
    rows = {}
    with tempfile.TemporaryDirectory() as directory:
        archive = run_command(["git", "-C", Path(__file__).parent.parent, "archive", RELEASE_0_2_COMMIT, "src"]).stdout
        run_command(["tar", "-xC", directory], input=archive)
        release_environment = os.environ | {"PYTHONPATH": f"{directory}/src"}

        def time_both_versions(name):
            arguments = [*build_run_command(name), "--jobs=2", "--out"]
            return [
                measure_seconds(partial(run_command, [*arguments, mkdtemp(dir=directory)], env=environment))
                for environment in (release_environment, None)
            ]

        time_both_versions("ibd_validation")  # warms the file and bytecode caches of both versions
        for name, n_repeats in {"ibd_prism": 2, "tcga_kirc": 2, "tcga_luad": 1}.items():
            release_seconds, current_seconds = np.min([time_both_versions(name) for _ in range(n_repeats)], axis=0)
            rows[name] = {
                "release 0.2": f"{release_seconds:.0f} s",
                "now": f"{current_seconds:.0f} s",
                "times as fast": f"{release_seconds / current_seconds:.2f}",
            }
    return pd.DataFrame(rows).T


def measure_all_models():
    """Return the processor time of `--models all` on tcga_brca, and each model's time in a fold."""
    with tempfile.TemporaryDirectory() as directory:
        start_seconds = get_child_processor_seconds()
        time_study("tcga_brca", Path(directory, "output"), "--jobs=1", "--models=all")
        total_seconds = get_child_processor_seconds() - start_seconds
        fold_seconds = po.read_findings(Path(directory, "output")).costs.set_index("model")["seconds"]
    rows = {f"`{model}`, in one fold": seconds for model, seconds in fold_seconds.sort_values(ascending=False).items()}
    return pd.Series(rows | {"The whole study": total_seconds}).map("{:.0f}".format).to_frame("seconds")


def get_child_processor_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_omicau(name, directory, timeout):
    """Return omicau's seconds and its best AUC with all views, on its own five folds and without explanations."""
    cohort = read_shared_cohort(name, outcome="label")
    for view in cohort.views:
        cohort.frame(view).dropna(how="all").rename_axis("sample_id").to_csv(directory / f"{view}.csv")
    pd.DataFrame({"sample_id": cohort.sample_ids, "label": cohort.y}).to_csv(directory / "samples.csv", index=False)
    settings = {
        "output_dir": "omicau_output",
        "modalities": [{"name": view, "path": f"{view}.csv"} for view in cohort.views],
        "clinical": {"path": "samples.csv", "sample_id": "sample_id", "target": "label", "task": "classification"},
        "xai": {"enabled": False},
    }
    (directory / "config.json").write_text(json.dumps(settings))
    try:
        arguments = ["omicau", "run", "--config=config.json", "--cores=1"]
        seconds = measure_seconds(
            lambda: run_command(arguments, cwd=directory, env=SINGLE_THREAD_ENVIRONMENT, timeout=timeout)
        )
    except subprocess.TimeoutExpired:
        return timeout, float("nan")
    scores = pd.read_csv(directory / "omicau_output" / "model_metrics.csv")
    print(name, seconds, scores.to_string(), file=sys.stderr)
    fusion_scores = scores[scores.iloc[:, 0].str.endswith("FUSION")]
    return seconds, fusion_scores.iloc[:, 2].max()


def compare_with_omicau():
    """Compare with omicau on one core. Its timeout is twelve times polyomic's duration, and at least eight minutes."""
    rows = {}
    for name in ("ibd_prism", "cptac_coad"):
        with tempfile.TemporaryDirectory() as directory:
            seconds = time_study(name, Path(directory, "polyomic_output"), "--jobs=1")
            scores = pd.read_csv(Path(directory, "polyomic_output", "scores.csv"))
            omicau_seconds, auc = run_omicau(name, Path(directory), max(480, 12 * seconds))
        qualifier = "over " if pd.isna(auc) else ""
        rows[name] = {
            "polyomic": f"{seconds:.0f} s",
            "omicau": f"{qualifier}{omicau_seconds:.0f} s",
            "ratio": f"{qualifier}{omicau_seconds / seconds:.0f}",
            "AUC of `selected`": scores.query("model == 'selected' and metric == 'auc'")["value"].item(),
            "its best fused AUC": auc,
        }
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    print_tables(
        release=compare_with_release,
        on_request={"workers": compare_worker_counts, "all_models": measure_all_models, "omicau": compare_with_omicau},
    )
