"""The analysis of the SDGCCA paper (Moon, Hwang and Lee, 2022), on a cohort of your own.

python examples/sdgcca_paper.py COHORT --outcome label --out results

COHORT is a directory with samples.csv, and one VIEW.tsv.gz for each view.
"""

import argparse
from pathlib import Path

import polyomic as po

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("cohort", type=Path)
parser.add_argument("--outcome", default="label")
parser.add_argument("--out", type=Path, default=Path("results"))
parser.add_argument("--folds", default="5")
parser.add_argument("--grid", default="default", help="'paper' runs the paper's much slower grid searches")
parser.add_argument("--gene-sets", action="append", default=[], help="a GMT file")
options = parser.parse_args()

views = {path.name.split(".")[0]: path for path in sorted(options.cohort.glob("*.tsv.gz"))}
cohort = po.read_cohort(views, options.cohort / "samples.csv", outcome=options.outcome)
settings = {"protocol": "holdout", "folds": options.folds, "grid": options.grid, "progress": True}

# SDGCCA in the paper's form, its two ablations and the other models, and t-SNE of the shared spaces.
models = "sdgcca_plain,sdgcca_no_corr,sdgcca_no_ce,gcca,dgcca,diablo,mogonet,smspl,svm,xgboost,linear,forest,mlp"
comparison = po.run(cohort, models=models, experiments="projections", markers=False, **settings)
print(comparison, comparison.save(options.out / "comparison"), sep="\n")

# SDGCCA alone: every combination of views, the dimension of its shared space, and its markers, panels and pathways.
sdgcca_study = po.run(
    cohort, models="sdgcca_plain", experiments="views,components", gene_sets=options.gene_sets, **settings
)
print(*sdgcca_study.answers(), sdgcca_study.save(options.out / "sdgcca"), sep="\n")
