import pytest

from gprep.storage import retry
from tests.support.downloads import MIB, write_zip
from tests.support.server import serve


@pytest.fixture(autouse=True)
def short_delays(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_DELAY", 0.001)


@pytest.fixture
def remote(tmp_path):
    """The file on the server, large enough for four connections."""
    path = tmp_path / "served" / "data.zip"
    write_zip(path, 4 * MIB)
    return path


@pytest.fixture
def server(remote):
    with serve(remote.parent) as server:
        yield server


@pytest.fixture
def url(server):
    return f"{server.url}/data.zip"


@pytest.fixture
def target(root):
    return root / "downloads" / "data.zip"
