"""Processor time and accuracy against R packages, on one core. Rscript must be on the path, with glmnet.

conda-forge's mixOmics needs an older R, so MIXOMICS_RSCRIPT may name another Rscript for it.
"""

import os
import subprocess
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import pandas as pd
from common import SURVIVAL_ROLES, measure_processor_seconds, print_tables, read_shared_cohort
from suite_peers import run_r_peer
from threadpoolctl import threadpool_limits

import polyomic as po

_GLMNET_TIMEOUT_SECONDS = 30
_N_FUSION_REPEATS = 3
_LABEL_ROLES = {"outcome": "label"}
#: The cohorts with 20 to 400 training samples, and then those with 1,000 to 2,000 and few features.
_GLMNET_JOBS = (
    ("cll", _LABEL_ROLES),
    ("cll", SURVIVAL_ROLES),
    ("cptac_coad", _LABEL_ROLES),
    ("crc_yachida", _LABEL_ROLES),
    ("ibd_prism", _LABEL_ROLES),
    ("ibd_validation", _LABEL_ROLES),
    ("ibs_mars", _LABEL_ROLES | {"group": "subject"}),
    ("labor", {"outcome": "value", "group": "subject"}),
    ("labor_validation", {"outcome": "value", "group": "subject"}),
    ("pregnancy", {"outcome": "gestational_weeks", "group": "subject"}),
    ("aml_trials", SURVIVAL_ROLES),
    ("crc_studies", _LABEL_ROLES),
    ("metabric", _LABEL_ROLES),
    ("metabric", SURVIVAL_ROLES),
)
_DIABLO_VIEWS = {"cptac_coad": ("mirna", "mrna", "protein"), "tcga_brca": ("methylation", "mirna", "mrna")}
_DIABLO_KEEP_GRID = (10, 50, 250)


def time_fusion(cohort, test_mask):
    """Return the processor seconds of fitting and predicting, on new subsets so that nothing is cached."""
    train, test = cohort[~test_mask], cohort[test_mask]
    return measure_processor_seconds(lambda: po.Fusion().fit(train).predict(test))


def time_against_glmnet():
    """Time one fit to four fifths of the samples, and predicting the rest. Only fusion's includes preprocessing."""
    rows = {}
    for name, roles in _GLMNET_JOBS:
        cohort = read_shared_cohort(name, **roles)
        test_mask = pd.factorize(cohort.groups)[0] % 5 == 0
        train, test = cohort[~test_mask], cohort[test_mask]
        seconds = min(time_fusion(cohort, test_mask) for _ in range(_N_FUSION_REPEATS))
        row = {"size": "{:,} × {:,}".format(*train.shape), "fusion": f"{seconds:.2f}"}
        try:
            _, glmnet_seconds = run_r_peer("glmnet", train, test, _GLMNET_TIMEOUT_SECONDS + 5)
            row["cv.glmnet"] = f"{glmnet_seconds:.2f}"
            row["ratio"] = f"{seconds / glmnet_seconds:.2f}"
        except subprocess.TimeoutExpired:
            row["cv.glmnet"] = f"over {_GLMNET_TIMEOUT_SECONDS}"
            row["ratio"] = f"under {seconds / _GLMNET_TIMEOUT_SECONDS:.2f}"
        rows[f"{name}, {cohort.task}"] = row
    return pd.DataFrame(rows).T


def tune_diablo(cohort):
    """Do the work of mixOmics' tuning and `perf`: search every view's keepX, and cross-validate the best."""
    combinations = product(_DIABLO_KEEP_GRID, repeat=len(cohort.views))
    search = po.DIABLO((1, 2), keep=[dict(zip(cohort.views, counts, strict=True)) for counts in combinations])
    model = po.DIABLO(2, keep=search.fit(cohort).best_params_["keep"])
    for fold in range(5):
        test_mask = pd.RangeIndex(len(cohort)) % 5 == fold
        model.fit(cohort[~test_mask]).votes(cohort[test_mask])


def time_mixomics(cohort):
    """Return the processor seconds that mixOmics reports for tuning DIABLO on the preprocessed `cohort`."""
    with tempfile.TemporaryDirectory() as directory:
        for name, view in po.Preprocessor().fit_transform(cohort).views.items():
            is_variable = (view.values != view.values[0]).mean(axis=0) > 0.5
            view.values[:, is_variable].tofile(Path(directory, f"{name}.f32"))
        pd.Series(cohort.y, name="y").to_csv(Path(directory, "y.csv"), index=False)
        command = [os.environ.get("MIXOMICS_RSCRIPT", "Rscript"), Path(__file__).with_name("against_mixomics.R")]
        output = subprocess.check_output(command, cwd=directory, env=os.environ | {"OMP_NUM_THREADS": "1"})
    return float(output.split()[-1])


def time_against_mixomics():
    """Time DIABLO with two components and five folds, on the complete samples of three views."""
    rows = {}
    for name, views in _DIABLO_VIEWS.items():
        full_cohort = read_shared_cohort(name, outcome="label")
        frames = {view: full_cohort.frame(view).dropna(how="all") for view in views}
        complete_ids = pd.concat(frames, axis=1, join="inner").index
        frames = {view: frame.loc[complete_ids] for view, frame in frames.items()}
        cohort = po.Cohort(frames, full_cohort.samples, outcome="label")
        mixomics_seconds = time_mixomics(cohort)
        seconds = measure_processor_seconds(partial(tune_diablo, cohort))
        rows[name] = {
            "size": "{:,} × {:,}".format(*cohort.shape),
            "DIABLO": f"{seconds:.1f}",
            "mixOmics": f"{mixomics_seconds:.0f}",
            "times as fast": f"{mixomics_seconds / seconds:.0f}",
        }
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    with threadpool_limits(1):
        print_tables(glmnet=time_against_glmnet, mixomics=time_against_mixomics)
