import gzip
import shutil

import numpy as np
import pytest
import rapidgzip

import gprep
from gprep.engine.engine import Engine
from gprep.readers import inflate
from tests.support import archives

MANY = {"threads": 8, "memory": "16GiB"}
EDGES = np.random.default_rng(0).integers(0, 1000, (300_000, 2))
TEXT = "".join(f"{src},{dst}\n" for src, dst in EDGES.tolist()).encode()
PACKED = gzip.compress(TEXT, 1)


@pytest.fixture
def opened(monkeypatch):
    """The numbers of threads that rapidgzip was given."""
    calls, real = [], rapidgzip.RapidgzipFile
    monkeypatch.setattr(inflate, "MIN_BYTES", 1000)
    monkeypatch.setattr(
        rapidgzip,
        "RapidgzipFile",
        lambda path, **options: calls.append(options["parallelization"]) or real(path, **options),
    )
    return calls


def folder_with(edges, tmp_path):
    counts = {"raw/num-node-list.csv.gz": "1000\n", "raw/num-edge-list.csv.gz": f"{len(EDGES)}\n"}
    archives.write_tree(tmp_path / "graph", counts)
    (tmp_path / "graph/raw/edge.csv.gz").write_bytes(edges)
    return tmp_path / "graph"


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    "edges",
    [PACKED, PACKED + bytes(512), gzip.compress(TEXT[:1001], 1) + gzip.compress(TEXT[1001:], 1)],
    ids=["plain", "padded", "two members"],
)
def test_many_cores_read_what_one_does(edges, zipped, opened, tmp_path):
    path = folder_with(edges, tmp_path)
    path = shutil.make_archive(path, "zip", tmp_path, "graph") if zipped else path
    np.testing.assert_array_equal(gprep.import_(path, **MANY)[0].edge_index, EDGES.T)
    assert opened == [6]


@pytest.mark.parametrize("edges", [PACKED[:-5000], PACKED[:-6] + bytes(6)], ids=["truncated", "wrong CRC"])
def test_damage_gets_the_same_error(edges, opened, tmp_path):
    messages = []
    for options in ({"threads": 2}, MANY):
        with pytest.raises(gprep.DataError, match=r"raw/edge.csv.gz, line \d+: the file is") as caught:
            gprep.import_(folder_with(edges, tmp_path), **options)
        messages.append(str(caught.value))
    assert messages[0] == messages[1] and opened == [6]


@pytest.mark.parametrize(
    ("threads", "memory", "size", "workers"),
    [
        (16, "64GiB", 2**30, 14),
        (16, "16GiB", 2**30, 8),
        (4, "64GiB", 2**30, 0),
        (16, "1GiB", 2**30, 0),
        (16, "64GiB", 9, 0),
    ],
)
def test_it_takes_only_spare_cores_and_memory(threads, memory, size, workers):
    assert inflate.spare_workers(Engine(threads, memory), size) == workers
