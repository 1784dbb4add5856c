"""Optional dependencies."""

import subprocess
import sys

import pytest

import polyomic as po


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        ("v.xlsx", "python_calamine", "xlsx"),
        ("v.parquet", "pyarrow", "parquet"),
        ("v.h5ad", "anndata", "anndata"),
        ("v.sav", "pyreadstat", "stats"),
        ("v.rds", "rdata", "rds"),
        ("v.biom", "biom", "biom"),
        ("v.vcf", "cyvcf2", "vcf"),
    ],
)
def test_read_view_reports_corrupt_file_and_missing_extra(name, module, extra, tmp_path, monkeypatch):
    (tmp_path / name).write_bytes(b"PK broken")
    with pytest.raises(po.InputError, match=f"Cannot read .*{name}"):
        po.read_view(tmp_path / name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(po.InputError, match=rf"pip install '\.\[{extra}\]'"):
        po.read_view(tmp_path / name)


def test_reading_text_imports_no_optional_library(files):
    code = "EXTRAS = 'anndata', 'biom', 'puremagic', 'cyvcf2', 'pyreadstat', 'python_calamine', 'rdata', 'sklearn'\n"
    code += "import sys, polyomic as po; po.read_cohort({'v': 'cnv.csv'}, 'samples.csv')\n"
    code += "exit(any(name in sys.modules for name in EXTRAS))"
    assert subprocess.run([sys.executable, "-c", code], cwd=files).returncode == 0
