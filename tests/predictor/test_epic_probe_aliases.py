"""EPIC v2 probe names, which add a suffix to the names of earlier arrays."""

import numpy as np
import pandas as pd

import polyomic as po
from polyomic.stats.gene_sets import parse_gene_identifiers


def test_epic_v2_probes_match_with_or_without_suffix():
    rng = np.random.default_rng(0)
    unsuffixed = pd.DataFrame(rng.uniform(0.2, 0.8, (30, 4)), columns=[f"cg0000000{number}" for number in range(4)])
    suffixed = unsuffixed.add_suffix("_TC21")
    replicated = pd.concat([suffixed - 0.1, unsuffixed.add_suffix("_BC11") + 0.1], axis=1)
    y = np.array(unsuffixed.iloc[:, 0] > 0.5)
    for training_view, test_views in ((unsuffixed, (suffixed, replicated)), (suffixed, (unsuffixed,))):
        model = po.Linear().fit(po.Cohort({"v": training_view}), y)
        expected = po.predict(model, po.Cohort({"v": training_view})).predictions
        for test_view in test_views:
            pd.testing.assert_frame_equal(
                po.predict(model, po.Cohort({"v": test_view})).predictions, expected, atol=1e-4
            )
            promoters = po.Preprocessor(promoters={"v": pd.Series(["A", "A", "B", "B"], training_view.columns)})
            assert promoters.fit_transform(po.Cohort({"v": test_view})).views["v"].features.tolist() == ["A", "B"]
    assert parse_gene_identifiers("cg00000001_TC21") == parse_gene_identifiers("cg00000001")
