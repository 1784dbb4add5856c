"""The analysis of the FSD and AttentionMOI paper (Pang, Liang et al., 2023), on a cohort of your own.

python examples/attention_moi_paper.py COHORT --outcome label --out results

COHORT is a directory with samples.csv, and one VIEW.tsv.gz for each view.
"""

import argparse
from pathlib import Path

import polyomic as po

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("cohort", type=Path)
parser.add_argument("--outcome", default="label")
parser.add_argument("--survival-groups", type=float, help="classify survival beyond this time_days, given event")
parser.add_argument("--out", type=Path, default=Path("results"))
parser.add_argument("--folds", default="5")
options = parser.parse_args()

views = {path.name.split(".")[0]: path for path in sorted(options.cohort.glob("*.tsv.gz"))}
survival = {"time": "time_days", "event": "event", "survival_groups": options.survival_groups}
roles = survival if options.survival_groups else {"outcome": options.outcome}
cohort = po.read_cohort(views, options.cohort / "samples.csv", **roles)
settings = {"folds": options.folds, "progress": True}

# Does FSD help the usual selectors and models?
selectors = "none,fsd,anova,fsd+anova,rfe,fsd+rfe,lasso,fsd+lasso,pca,fsd+pca"
selection = po.run(cohort, models="mlp,forest,xgboost,svm", select=selectors, markers=False, **settings)
print(selection, selection.save(options.out / "selectors"), sep="\n")

# AttentionMOI against the other models at both FSD thresholds, on each combination of views, with its markers.
models = "attention_moi_plain,mlp,forest,xgboost,svm,moanna,mogonet"
comparison = po.run(cohort, models=models, select="fsd:0.2+rfe,fsd:0.6+rfe", experiments="views", **settings)
print(comparison, *comparison.answers(), comparison.save(options.out / "attention_moi"), sep="\n")
