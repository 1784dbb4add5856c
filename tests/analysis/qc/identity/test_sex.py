"""Comparison of recorded sex with the measurements."""

import numpy as np
import pandas as pd
import pytest

from tests.analysis.qc.builders import run_identity_check

#: Two genes that are expressed in males, then two in females.
SEX_GENES = ["RPS4Y1", "DDX3Y", "XIST", "TSIX"]


def make_sex_tables(feature_names):
    rng = np.random.default_rng(0)
    view = pd.DataFrame(rng.standard_normal((80, 50))).rename("s{}".format).add_prefix("gene")
    is_male = np.arange(80) % 2 == 1
    view[feature_names] = 10 * (is_male[:, None] == [True, True, False, False]) + rng.standard_normal((80, 4))
    return view, pd.DataFrame({"Gender": np.where(is_male, "M", "F")}, view.index)


@pytest.mark.parametrize("feature_names", [SEX_GENES, ["cg1", "cg2", "cg3", "cg4"]])
def test_sex_mismatch_is_reported_but_not_y_loss_or_xist_gain(feature_names):
    view, samples = make_sex_tables(feature_names)
    samples.loc[["s0", "s1"], "Gender"] = ["m", "F"]
    view.loc["s3", feature_names[:2]] = 0
    view.loc["s5", feature_names[2:]] = 10

    assert run_identity_check({"rna": view}, samples)[0] == {("rna", "s0", "", "sex"), ("rna", "s1", "", "sex")}


@pytest.mark.parametrize("corrupt", [lambda sex: sex.map({"M": "F", "F": "M"}), np.sort], ids=["inverted", "sorted"])
def test_sex_column_is_flagged_when_y_genes_contradict_it(corrupt):
    view, samples = make_sex_tables(SEX_GENES)
    rows, (flag,) = run_identity_check({"rna": view}, samples.assign(Gender=corrupt(samples["Gender"])))

    assert not rows
    assert flag.startswith("The Y genes in rna do not follow the column Gender")
