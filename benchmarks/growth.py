"""Time and peak memory of a study, saved with its report, as the input grows."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import psutil
from common import print_tables

import polyomic as po
from polyomic.study.config import DEFAULT_MODELS

_MODULE_SIZE = 25


def simulate_modules(rng, n_samples, n_features):
    """Return correlated features, of shape (n_samples, n_modules, `_MODULE_SIZE`)."""
    values = rng.standard_normal((n_samples, n_features // _MODULE_SIZE, _MODULE_SIZE), dtype=np.float32)
    values += rng.standard_normal((*values.shape[:2], 1), dtype=np.float32)
    return values


def simulate_wide_cohort(n_samples, n_features):
    """Return three views. Twenty features in each of two differ between the classes."""
    rng = np.random.default_rng(0)
    is_case = rng.random(n_samples) < 0.4
    views = {}
    for name, fraction in {"rna": 0.5, "methylation": 0.45, "protein": 0.05}.items():
        values = simulate_modules(rng, n_samples, int(fraction * n_features))
        if name != "methylation":
            values[:, :20, 0] += 0.5 * is_case[:, None]
        views[name] = pd.DataFrame(values.reshape(n_samples, -1))
    return po.Cohort(views, pd.DataFrame({"case": is_case}), outcome="case")


def simulate_biobank(n_samples, n_features):
    """Return proteins with 3% missing values, and an event in one of six that depends on age and twenty proteins."""
    rng = np.random.default_rng(0)
    values = simulate_modules(rng, n_samples, n_features).reshape(n_samples, -1)
    age = rng.normal(58, 8, n_samples).round()
    causal_values = values[:, :: n_features // 20]
    log_hazard = 0.06 * (age - 58) + 0.1 * causal_values @ np.resize([1, -1], causal_values.shape[1])
    event_time = rng.exponential(3e4 * np.exp(-log_hazard))
    censoring_time = rng.uniform(3000, 5500, n_samples)
    for chunk in np.array_split(values, 50):
        chunk[rng.random(chunk.shape) < 0.03] = np.nan
    samples = {
        "time": np.ceil(np.minimum(event_time, censoring_time)),
        "event": event_time < censoring_time,
        "age": age,
        "sex": rng.choice(["f", "m"], n_samples),
        "centre": rng.integers(22, size=n_samples),
    }
    views = {"protein": pd.DataFrame(values, copy=False)}
    return po.Cohort(views, pd.DataFrame(samples), time="time", event="event", covariates=["age", "sex"])


def run_and_save(cohort, **settings):
    with tempfile.TemporaryDirectory() as output_directory:
        study = po.run(cohort, **settings)
        study.save(output_directory)
    print(study, study.costs, sep="\n", file=sys.stderr)


def measure_study(simulate, shape, settings):
    """Run a study in a subprocess. Memory is the proportional set size, summed over it and its workers."""
    program = f"import growth; growth.run_and_save(growth.{simulate.__name__}(*{shape}), **{settings})"
    start = time.perf_counter()
    peak_bytes = 0
    process = psutil.Popen([sys.executable, "-c", program], cwd=sys.path[0])
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            processes = (process, *process.children(recursive=True))
            peak_bytes = max(peak_bytes, sum(member.memory_full_info().pss for member in processes))
        time.sleep(0.5)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    seconds = time.perf_counter() - start
    return {"workers": str(settings["jobs"]), "seconds": f"{seconds:.0f}", "peak GB": f"{peak_bytes / 1e9:.1f}"}


def measure_studies(simulate, shapes, **settings):
    return pd.DataFrame({"{:,} × {:,}".format(*shape): measure_study(simulate, shape, settings) for shape in shapes}).T


if __name__ == "__main__":
    measure_biobank = partial(measure_studies, simulate_biobank, jobs=2)
    print_tables(
        features=partial(measure_studies, simulate_wide_cohort, [(300, 20_000), (300, 200_000)], jobs=1),
        many_samples=partial(measure_biobank, [(50_000, 3000)], models="fusion"),
        on_request={
            "most_samples": partial(measure_biobank, [(500_000, 250)], models="fusion"),
            "many_samples_by_default": partial(measure_biobank, [(50_000, 3000)], models=DEFAULT_MODELS),
        },
    )
