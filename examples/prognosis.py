"""A paper on prognosis: does the tumour's omics add to age, sex and stage?

python examples/prognosis.py COHORT --out results

COHORT is a directory with one VIEW.tsv.gz for each view, and samples.csv with the columns named below, as for TCGA's
kidney cancers. The reports have Table 1, Kaplan-Meier plots, the Cox table, decision curves and the signature.
"""

import argparse
from pathlib import Path

import polyomic as po

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("cohort", type=Path)
parser.add_argument("--out", type=Path, default=Path("results"))
parser.add_argument("--models", default="fusion")
options = parser.parse_args()

views = {path.name.split(".")[0]: path for path in sorted(options.cohort.glob("*.tsv.gz"))}
roles = {"time": "time_days", "event": "event", "covariates": ["age", "sex", "stage"]}
cohort = po.read_cohort(views, options.cohort / "samples.csv", **roles)
settings = {"models": options.models, "horizon": 1095, "progress": True}

study = po.run(cohort, subgroups=["sex", "stage"], experiments="samples", **settings)
print(*study.answers(), study.save(options.out / "study"), sep="\n")

# Leave-one-site-out cross-validation estimates the performance at a new hospital.
site_study = po.run(cohort, folds="site", markers=False, **settings)
print(*site_study.answers(), site_study.save(options.out / "sites"), sep="\n")
