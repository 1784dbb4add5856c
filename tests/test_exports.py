"""The package's lazy exports."""

import subprocess
import sys

import pytest

import polyomic as po
from polyomic.registry import METHODS


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "deferred_module"),
    [
        ("import polyomic.cli", "numpy"),
        ("import polyomic as po; po.run, po.Fusion, po.Linear, po.SDGCCA, po.AttentionMOI", "torch"),
        ("import polyomic as po; po.find_markers(po.simulate(12).cohort(outcome='label'), jobs=1)", "scipy.stats"),
        ("import polyomic as po; po.load, po.predict", "scipy._lib._array_api"),
    ],
)
def test_import_defers_slow_libraries(code, deferred_module):
    script = f"{code}; import sys; exit({deferred_module!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_exports_resolve_and_include_every_registered_model():
    assert {method.class_name for method in METHODS.values()} <= set(po.__all__)
    assert [getattr(po, name).__name__ for name in po.__all__] == po.__all__
