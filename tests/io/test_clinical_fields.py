"""Features that duplicate columns of the sample table."""

import numpy as np
import pandas as pd

import polyomic as po


def test_read_cohort_drops_copied_columns_but_keeps_features_with_other_values(tmp_path):
    rng = np.random.default_rng(0)
    samples = pd.DataFrame({"age": rng.integers(20, 80, 20), "sex": ["m", "f"] * 10, "TP53": [0, 0, 1, 1] * 5})
    view = pd.DataFrame(rng.normal(size=(20, 6)), columns=["TP53", *"abcde"]).assign(
        Age=samples["age"], sex=[1, 2] * 10
    )
    for name, table in {"samples.csv": samples, "view.csv": view}.items():
        table.add_prefix("s", axis=0).to_csv(tmp_path / name)
    cohort = po.read_cohort({"v": tmp_path / "view.csv"}, tmp_path / "samples.csv")
    assert cohort.views["v"].features.tolist() == ["TP53", *"abcde"]
    assert "set aside 'Age', 'sex', which the sample table has too" in cohort.notes[0]
