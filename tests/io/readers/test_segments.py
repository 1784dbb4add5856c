"""Copy-number segments."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyomic as po
from polyomic.cli.messages import render_message
from tests.helpers.format_files import read_view_cohort, write_table


def test_segments_are_averaged_by_covered_bases(tmp_path):
    rng = np.random.default_rng(0)
    edges = np.sort(rng.choice(3_000_000, 12, replace=False)) + 1
    means = rng.normal(size=6).round(2)
    value_by_base = np.full(3_000_000, np.nan)
    rows = ["ID chrom loc.start loc.end num.mark seg.mean", "b chr23 1 5 9 0.5"]
    for start, end, mean in zip(edges[::2], edges[1::2], means, strict=True):
        value_by_base[start - 1 : end] = mean
        rows.append(f"a 7 {start} {end} 9 {mean}")
    path = write_table(tmp_path / "view.seg", "\n".join(rows))
    assert po.read_view(path).stack().dropna().to_dict() == pytest.approx(
        {("a", "chr7"): np.nanmean(value_by_base), ("b", "chrX"): 0.5}
    )
    binned = po.read_view(path, bin=1).loc["a", ["chr7:0-1Mb", "chr7:1-2Mb", "chr7:2-3Mb"]]
    assert_allclose(binned, np.nanmean(value_by_base.reshape(3, -1), axis=1), rtol=1e-6)


@pytest.mark.parametrize("end", ["1500000", "1,500,000", "1.500.000", "1~500~000", "1'500'000"])
def test_segment_positions_accept_thousands_separators(end, tmp_path):
    path = write_table(tmp_path / "view.seg", f"ID chrom start end seg.mean\na 7 1 {end} 0.5")
    assert po.read_view(path, bin=1).columns.tolist() == ["chr7:0-1Mb", "chr7:1-2Mb"]


def test_reading_note_refers_to_bin_option_as_setting(tmp_path):
    path = write_table(tmp_path / "view.seg", "ID chrom start end seg.mean\na 7 1 9 0.5\nb 7 1 9 0.25")
    assert "(--layout v.bin=10 gives bins of 10 Mb)" in render_message(read_view_cohort(path).notes[0])
