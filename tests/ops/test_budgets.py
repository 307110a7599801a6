"""Blocks and pieces keep to their bytes, whatever the rows' sizes. test_peaks.py measures whole commands."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import gprep
from gprep.engine.engine import Engine, Work
from gprep.format.column import row_blocks
from gprep.model.packed import pack
from tests.support.cli import invoke
from tests.support.datasets import file_bytes, stored, tiny_blocks

MEMORY = "384MiB"


@given(lengths=st.lists(st.sampled_from([0, 1, 30, 500]), min_size=1), limit=st.integers(1, 1000))
def test_blocks_cover_the_rows_within_the_limit(lengths, limit, tmp_path):
    dataset = stored(tmp_path, num_nodes=len(lengths), node={"text": ["x" * n for n in lengths]})
    blocks = list(row_blocks([dataset._snapshot.columns["node"]["text"]], len(lengths), limit, overhead=2))
    assert [row for block in blocks for row in range(*block)] == list(range(len(lengths)))
    assert all(stop - start == 1 or sum(lengths[start:stop]) + 10 * (stop - start) <= limit for start, stop in blocks)


@given(lengths=st.lists(st.sampled_from([0, 1, 20_000, 40_000]), min_size=1), data=st.data())
def test_taking_long_and_short_rows(lengths, data):
    texts = np.array([chr(97 + row % 26) * n for row, n in enumerate(lengths)], object)
    ids = np.array(data.draw(st.lists(st.integers(0, len(texts) - 1))), np.int64)
    assert pack(texts).take(ids).unpack().tolist() == texts[ids].tolist()


@pytest.mark.parametrize("kind", ["text", "sparse"])
@pytest.mark.parametrize("step", [gprep.dedup, gprep.reorder, lambda *a, **k: gprep.dedup(gprep.csr(*a, **k), **k)])
def test_no_work_on_skewed_rows_is_much_larger_than_on_even_ones(kind, step, tmp_path, monkeypatch):
    count, largest, needed_for = 400, [], Engine._needed_for
    monkeypatch.setattr(Engine, "_needed_for", lambda *args: largest.append(needed_for(*args)) or largest[-1])
    lengths = np.where(np.arange(count) < 40, 100, 1)
    rows = (
        ["x" * 16 * n for n in lengths] if kind == "text" else scipy.sparse.csr_array(np.arange(100) < lengths[:, None])
    )
    dataset = stored(
        tmp_path, num_nodes=count, edge_index=[range(count), range(count)], node={"a": rows}, edge={"a": rows}
    )
    expected = file_bytes(step(dataset))
    largest.clear()
    with tiny_blocks(1024):
        assert file_bytes(step(dataset, force=True)) == expected
    # The room is for 128 rows of the mean size. The 40 long ones together would take over 380 kB.
    assert 0 < max(largest) < 160_000


def test_work_starts_only_as_the_budget_has_room():
    started = []
    with Engine(2, MEMORY) as engine:
        works = [Work(lambda n=n: started.append(n) or n, 0.6 * engine.budget, "A row") for n in range(4)]
        for number in engine.map(Work.__call__, works):
            assert started == list(range(number + 1))


def test_what_cannot_be_taken_apart_says_what_it_needs(tmp_path):
    wide = stored(tmp_path, num_nodes=2, node={"feat": np.zeros((2, 3_000_000), np.float32)})
    with pytest.warns(gprep.GprepWarning, match=r"A row of attributes .* may need up to 411.6 MiB"):
        gprep.cast(wide, memory=MEMORY)
    count = 500_000
    parallel = stored(tmp_path, num_nodes=2, edge_index=np.zeros((2, count), int), edge={"time": np.arange(count)})
    with pytest.warns(gprep.GprepWarning, match="The 500,000 edges between one pair of nodes .* Raise `memory`"):
        assert gprep.dedup(parallel, reduce="sum", memory=MEMORY).num_edges == 1


@pytest.mark.parametrize("before", [gprep.open, gprep.csr])
@pytest.mark.parametrize(
    ("options", "left"),
    [({}, 2000), ({"keys": ["time"]}, 2000), ({"reduce": "first"}, 1), ({"undirected": True}, 4000)],
)
def test_no_work_on_the_edges_of_one_pair_is_large(before, options, left, tmp_path, monkeypatch):
    count, largest, needed_for = 6000, [], Engine._needed_for
    monkeypatch.setattr(Engine, "_needed_for", lambda *args: largest.append(needed_for(*args)) or largest[-1])
    times = np.where(np.arange(count) < count // 2, 0, np.arange(count) * 7 % 2000 * 10**9)
    dataset = before(stored(tmp_path, num_nodes=2, edge_index=[[0] * count, [1] * count], edge={"time": times}))
    expected = gprep.dedup(dataset, **options)
    assert expected.num_edges == left
    expected = file_bytes(expected)
    largest.clear()
    monkeypatch.setattr("gprep.engine.engine.MAX_BLOCK", 4096)
    assert file_bytes(gprep.dedup(dataset, force=True, **options)) == expected
    # The room is for 512 edges. All of them together would take 960 kB.
    assert 0 < max(largest) < 120_000


def test_a_budget_that_is_too_small_is_bad_usage_everywhere(tmp_path):
    matrix, graph = tmp_path / "matrix.npz", stored(tmp_path, num_nodes=2_000_000).path
    scipy.sparse.save_npz(matrix, scipy.sparse.eye(3_000_000, dtype=bool, format="csr"), compressed=False)
    for command in (("import", matrix), ("reorder", graph)):
        message = invoke(*command, "--memory", MEMORY, code=2).stderr
        assert "the budget is 384.0 MiB" in message
    invoke("import", matrix, "--memory", invoke("import", matrix, "--memory", MEMORY, code=2).stderr.split()[-1][:-1])
    for command in (("export", graph, "--format", "npz"), ("validate", graph), ("csr", graph)):
        assert "too small" in invoke(*command, "--memory", "1MiB", code=2).stderr
