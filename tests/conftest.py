import os

# The tests run in parallel already.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# One worker, unless a test asks for more.
os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")

import pytest
from hypothesis import settings

from tests.helpers.cohorts import make_small_tables
from tests.helpers.paths import SHARED

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def one_random_panel(monkeypatch):
    """Fit one random panel for each size, in place of five, for tests that do not inspect them."""
    monkeypatch.setattr("polyomic.study.evaluation.panels._MAX_RANDOM_PANELS", 1)


@pytest.fixture
def stub_svg_rendering(monkeypatch):
    """Build the figures but skip their rendering, which takes a third of a small study's time."""
    monkeypatch.setattr("polyomic.report.rendering.render_svg", lambda figure: "<svg></svg>")


@pytest.fixture
def two_inner_folds(monkeypatch):
    """Use two inner folds, for single-process tests that do not depend on the quality of the fit."""
    monkeypatch.setattr("polyomic.models.core.folds._N_INNER_FOLDS", 2)


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("../shared is absent")
    return SHARED


@pytest.fixture
def files(tmp_path):
    """Write a small cohort: `rna` with features in rows, `cnv` with samples in rows."""
    views, samples = make_small_tables()
    views["rna"].T.to_csv(tmp_path / "rna.tsv.gz", sep="\t", index_label="feature")
    views["cnv"].to_csv(tmp_path / "cnv.csv")
    samples.to_csv(tmp_path / "samples.csv")
    return tmp_path
