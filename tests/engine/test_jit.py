import pytest

from tests.support.cli import shell

KERNEL = """
from gprep.engine.jit import jit

@jit
def double(x):
    return 2 * x

print(double(21), len(double.stats.cache_hits))
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "kernel.py").write_text(KERNEL)
    return lambda before="": shell(f"{before} python {tmp_path}/kernel.py").stdout


def test_an_emptied_cache_heals(run, tmp_path):
    assert run() == "42 0\n"
    for file in (tmp_path / "cache").rglob("*.nb?"):
        file.write_bytes(b"")
    assert (run(), run()) == ("42 0\n", "42 1\n")


def test_a_cache_without_room_is_done_without(run):
    assert run("ulimit -f 0;") == "42 0\n"


def test_a_kernel_follows_a_helper_that_is_two_files_away(run, tmp_path):
    header = "from gprep.engine.jit import jit\n"
    (tmp_path / "kernel.py").write_text("from near import near\n" + KERNEL.replace("2 * x", "near(x)"))
    (tmp_path / "near.py").write_text(f"{header}from far import far\n@jit\ndef near(x): return far(x)")
    (tmp_path / "far.py").write_text(f"{header}@jit\ndef far(x): return 2 * x")
    assert (run(), run()) == ("42 0\n", "42 1\n")
    (tmp_path / "far.py").write_text(f"{header}@jit\ndef far(x): return 10 * x")
    assert run() == "210 0\n"
