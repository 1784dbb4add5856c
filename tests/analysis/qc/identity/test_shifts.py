"""Detection of sample IDs that are offset from a view's rows."""

import numpy as np
import pytest

from tests.analysis.qc.builders import make_related_views, run_identity_check


@pytest.mark.parametrize(("offset", "start"), [(1, 0), (-1, 0), (2, 0), (1, 100)])
def test_shift_is_detected_in_source_row_order(offset, start):
    views = make_related_views(n_factors=3)
    view = views["v1"].sample(frac=1, random_state=0)
    true_ids = view.index[start:]
    wrong_ids = np.roll(true_ids, offset)
    rows, flags = run_identity_check(views | {"v1": view.set_axis([*view.index[:start], *wrong_ids])})

    expected = {("v1", wrong_id, true_id, "shift") for wrong_id, true_id in zip(wrong_ids, true_ids, strict=True)}
    assert len(rows & expected) > 0.9 * len(expected)
    assert len(rows - expected) <= 3
    assert "The IDs of v1 seem shifted against the other views" in flags[0]
