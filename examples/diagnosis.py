"""A paper on a diagnostic test: a model and its cut-off are fitted in one cohort, and validated in another.

python examples/diagnosis.py COHORT VALIDATION_COHORT --out results

Each is a directory with one VIEW.tsv.gz for each view, and samples.csv with `label` and `age`, as for the PRISM cohort
of bowel disease and its validation.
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
    return po.read_cohort(views, directory / "samples.csv", outcome="label", covariates=["age"])


cohort, validation_cohort = map(read_cohort_directory, options.cohorts)
clinical_options = {"prevalence": 0.1, "subgroups": ["age"]}
study = po.run(cohort, models=options.models, cutoff="sensitivity=0.9", progress=True, **clinical_options)
print(*study.answers(), study.save(options.out / "study"), sep="\n")

# Validate both the full model and the panel of signature.csv, with a page for the first patient.
for name, model in {"model": study.model, "panel": study.panel}.items():
    validation = po.predict(model, validation_cohort, patients=validation_cohort.sample_ids[:1], **clinical_options)
    print(*validation.answers(), validation.save(options.out / name), sep="\n")
