import pytest

from tests.app.app_server import AppServer
from tests.helpers.cohorts import make_small_tables


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Serve a directory that has a sibling `outside`, with the file `private.csv`."""
    parent = tmp_path_factory.mktemp("app")
    (parent / "outside").mkdir()
    (parent / "outside" / "private.csv").write_text("sample_id,private_column\ns000,1\ns001,2\n")
    with AppServer(parent / "work space") as server:
        yield server


@pytest.fixture
def outside(server):
    return server.root.parent / "outside"


@pytest.fixture
def study(server):
    return server.create_study()


@pytest.fixture(scope="session")
def cohort_files():
    """Return the content of a small cohort's files, by name."""
    views, samples = make_small_tables(n=60)
    tables = {"rna.csv": views["rna"].T, "cnv.csv": views["cnv"], "samples.csv": samples}
    return {name: table.to_csv().encode() for name, table in tables.items()}
