"""Regression on repeated visits, with prediction intervals, validated in a cohort that was assayed separately.

python examples/repeated_visits.py COHORT VALIDATION_COHORT --out results

Each is a directory with one VIEW.tsv.gz for each view, and samples.csv with `value` and `subject`, as for the days to
labour in Stelzer et al. 2021.
"""

import argparse
from pathlib import Path

import polyomic as po

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("cohorts", type=Path, nargs=2)
parser.add_argument("--out", type=Path, default=Path("results"))
parser.add_argument("--models", default="fusion")
options = parser.parse_args()


def read_cohort_directory(directory):
    views = {path.name.split(".")[0]: path for path in sorted(directory.glob("*.tsv.gz"))}
    return po.read_cohort(views, directory / "samples.csv", outcome="value", group="subject")


cohort, validation_cohort = map(read_cohort_directory, options.cohorts)
study = po.run(cohort, models=options.models, progress=True)
print(*study.answers(), study.save(options.out / "study"), sep="\n")

try:
    validation = po.predict(study.model, validation_cohort)
except po.InputError as error:
    # The visits cover the same range of pregnancy in both cohorts, so the second can be standardised by its own means.
    print(error)
    validation = po.predict(study.model, validation_cohort, scale="restandardise")
print(*validation.answers(), validation.save(options.out / "validation"), sep="\n")
