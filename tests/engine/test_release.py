"""When a call returns or raises, its threads have ended and its files are closed, without the garbage collector."""

import errno
import gzip
import itertools

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gprep
from gprep.engine.engine import Engine
from gprep.format.column import ColumnReader
from gprep.format.writer import ArrayWriter
from tests.support import archives
from tests.support.datasets import change_array, stored, tiny_blocks
from tests.support.resources import nothing_left

pytestmark = pytest.mark.filterwarnings("ignore::gprep.errors.GprepWarning")

ENDS = np.random.default_rng(0).integers(300, size=(2, 3000))
TEXT = "".join(f"{src},{dst}\n" for src, dst in ENDS.T).encode()


def zstd(path):
    with pa.output_stream(path, compression="zstd") as stream:
        stream.write(TEXT)


def ogb(name):
    def write(path):
        files = archives.entry_files(archives.catalogue()[name], np.random.default_rng(0))
        archives.zip_tree(archives.write_tree(path.with_name("graph"), files), path)

    return write


FILES = {
    "edges.csv": lambda path: path.write_bytes(TEXT),
    "edges.csv.gz": lambda path: path.write_bytes(gzip.compress(TEXT)),
    "edges.csv.zst": zstd,
    "edges.parquet": lambda path: pq.write_table(pa.table({"src": ENDS[0], "dst": ENDS[1]}), path),
    "edges.npy": lambda path: np.save(path, ENDS),
    "edges.npz": lambda path: np.savez_compressed(path, edge_index=ENDS),
    "molecules.smi": lambda path: path.write_text("CCO\nc1ccccc1\n" * 20),
    "csv.zip": lambda path: archives.zip_tree(
        archives.write_tree(path.with_name("graph"), archives.plain(TEXT.decode(), 300)), path
    ),
    "typed.zip": ogb("ogbn-mag"),
    "npz.zip": ogb("ogbn-papers100M"),
}
STEPS = {
    "dedup": lambda dataset: gprep.dedup(dataset, undirected=True, force=True),
    "prepare": lambda dataset: gprep.prepare(dataset, reorder=True, count=2, force=True),
    "split": lambda dataset: gprep.split(dataset, on="edges", negatives=1, force=True),
    "subgraph": lambda dataset: gprep.subgraph(dataset, largest_component=True, force=True),
    "normalize": lambda dataset: gprep.normalize(dataset, force=True),
    "propagate": lambda dataset: gprep.propagate(dataset, force=True),
    "partition": lambda dataset: gprep.partition(dataset, 2, force=True),
    "cast": lambda dataset: gprep.cast(dataset, force=True),
    "validate": lambda dataset: gprep.validate(dataset),
}


@pytest.fixture(autouse=True)
def many_blocks(monkeypatch):
    """So that a failure finds streams half read, and tasks waiting."""
    monkeypatch.setattr("gprep.readers.text.delimited.BLOCK_BYTES", 2048)
    monkeypatch.setattr("gprep.engine.engine.available_threads", lambda: 3)
    with tiny_blocks(4096):
        yield


@pytest.fixture
def graph(tmp_path):
    node, edge = {"feat": np.ones((300, 64), np.float32)}, {"amount": np.arange(3000)}
    return stored(tmp_path, num_nodes=300, edge_index=ENDS, node=node, edge=edge).path


def read(path):
    return gprep.import_(path, force=True, **({"smiles": "0", "header": False} if path.suffix == ".smi" else {}))


def attempt(call):
    """The error, which is held while the threads and files are counted, or None."""
    held = None
    with nothing_left():
        try:
            call()
        except (gprep.GprepError, KeyboardInterrupt) as error:
            held = error
    return held


def fail_at_writes(call, kind):
    """Count the writes of `call`, and then make a few of them fail in turn."""
    numbers, failing, append = itertools.count(), None, ArrayWriter.append

    def write(writer, rows):
        if next(numbers) == failing:
            raise kind(errno.ENOSPC, "No space left on device")
        append(writer, rows)

    call()  # Libraries open some files for good when they are first used.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ArrayWriter, "append", write)
        assert attempt(call) is None
        for failing in np.linspace(0, next(numbers) - 1, 5, dtype=int):  # noqa: B007
            numbers = itertools.count()
            assert attempt(call) is not None


@pytest.mark.parametrize("name", FILES)
def test_an_import_of_a_damaged_file(name, tmp_path):
    FILES[name](path := tmp_path / name)
    read(path)
    content, errors = path.read_bytes(), []
    for place in np.linspace(0, len(content) - 1, 12, dtype=int):
        path.write_bytes(content[:place] + bytes([content[place] ^ 0xFF]) + content[place + 1 :])
        errors.append(attempt(lambda: read(path)))
    assert any(errors)


@pytest.mark.parametrize("kind", [OSError, KeyboardInterrupt])
@pytest.mark.parametrize("name", FILES)
def test_an_import_on_a_full_disk_or_interrupted(name, kind, tmp_path):
    FILES[name](path := tmp_path / name)
    fail_at_writes(lambda: read(path), kind)


def test_a_bad_id_in_a_stream_that_is_read_ahead(tmp_path):
    folder = archives.write_tree(tmp_path / "graph", archives.plain("0,300\n" + TEXT.decode(), 300))
    assert "line 1: node 300 does not exist" in str(attempt(lambda: gprep.import_(folder)))


@pytest.mark.parametrize("name", STEPS)
def test_a_step_on_a_full_disk_or_on_damaged_data(name, graph):
    fail_at_writes(lambda: STEPS[name](graph), OSError)
    change_array(next(graph.glob("edges/*/src.npy")), 2000, 300)
    change_array(next(graph.glob("nodes/*/feat.values.npy")), 0, 2)
    assert isinstance(attempt(lambda: STEPS[name](graph)), gprep.DataError)


def test_the_engine_ends_what_is_left_suspended():
    closed = []

    def stream(engine):
        try:
            with engine.ahead(itertools.count()) as items:
                yield from items
        finally:
            closed.append(True)

    with nothing_left(), Engine(2) as engine:
        results = engine.map(str, stream(engine))
        assert next(results) == "0"
    assert closed and list(results) == []


def test_the_error_that_the_caller_is_handling_keeps_its_variables(tmp_path):
    def fail(kept):
        raise LookupError

    try:
        fail("this")
    except LookupError as error:
        assert attempt(lambda: gprep.dedup(tmp_path / "nothing")) is not None
        assert error.__traceback__.tb_next.tb_frame.f_locals == {"kept": "this"}


@pytest.mark.parametrize("format", ["csv", "parquet", "npz", "graphbolt"])
def test_an_export_on_a_full_disk(format, graph, monkeypatch):
    def read_rows(*args):
        if next(numbers) == 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        return read(*args)

    gprep.export(graph, format)
    assert attempt(lambda: gprep.export(graph, format, force=True)) is None
    numbers, read = itertools.count(), ColumnReader.read
    monkeypatch.setattr(ColumnReader, "read", read_rows)
    assert "No space left" in str(attempt(lambda: gprep.export(graph, format, force=True)))
