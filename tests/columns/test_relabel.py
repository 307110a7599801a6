"""The numbering of ids, by Arrow, by the hash table and through runs on disk."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gprep
from gprep import DataError, GprepWarning
from gprep.columns.context import Context
from gprep.columns.relabel import space as space_module
from gprep.columns.relabel.space import IdSpace
from gprep.engine.engine import Engine
from gprep.format.draft import Draft
from tests.support.datasets import file_bytes
from tests.support.files import lists, named_pairs, table

# Shared beginnings, NUL and lengths around a word are what a sort by words can get wrong.
STRINGS = st.builds(str.__add__, st.sampled_from(["", "1234567", "a" * 16]), st.text("\0ab図", max_size=4))
INTEGERS = st.integers(-9, 9) | st.integers(-(2**63), 2**63 - 1)
MODES = {"arrow": (1 << 20, 1e9), "hash table": (-1, 1e9), "arrow, spilling": (1 << 20, 40), "spilling": (-1, 400)}


@pytest.fixture(params=MODES)
def limit(request, monkeypatch):
    few, limit = MODES[request.param]
    monkeypatch.setattr(space_module, "FEW", few)
    monkeypatch.setattr(space_module, "_ADDED_AT_ONCE", 16)
    return limit


@pytest.fixture
def spilling(monkeypatch):
    def turn_on():
        monkeypatch.setattr(space_module, "FEW", 50)
        monkeypatch.setattr(space_module, "_ADDED_AT_ONCE", 64)
        monkeypatch.setattr("gprep.ingest.tables.plan.ID_SHARE", 3e-4)

    return turn_on


@pytest.mark.parametrize("ids", [STRINGS, INTEGERS], ids=["strings", "integers"])
@given(data=st.data())
def test_listed_ids_come_first_and_the_rest_are_sorted(tmp_path_factory, limit, ids, data):
    listed, blocks = data.draw(st.lists(ids, unique=True)), data.draw(st.lists(st.lists(ids, min_size=1, max_size=60)))
    folder, kind = tmp_path_factory.mktemp("ids"), pa.large_string() if ids is STRINGS else pa.int64()
    space = IdSpace(ids is STRINGS, limit, Context(Draft(folder, folder), Engine()))
    space.enlist(pa.array(listed, kind))
    codes = []
    for block in (pa.array(block, kind) for block in blocks):
        codes.append(found := space.find(block))
        found[found < 0] = space.add(block.filter(found < 0))
    rest = sorted({name for block in blocks for name in block} - set(listed))
    assert [name for block in space.finish() for name in block.to_pylist()] == rest
    assert (space.count, space.repeats.count) == (len(listed) + len(rest), 0)
    assert [[(listed + rest)[n] for n in space.numbers(block)] for block in codes] == blocks


def test_many_ids_are_numbered_as_pandas_does_for_any_threads_and_budget(spilling):
    rng = np.random.default_rng(0)
    names = np.array([f"{'user-' * (n % 4)}{n}" for n in rng.permutation(90_000)], object)
    frame = pd.DataFrame({"src": names[rng.integers(len(names), size=150_000)], "dst": np.resize(names, 150_000)})
    codes, expected = pd.factorize(pd.concat([frame.src, frame.dst]), sort=True)
    dataset = gprep.import_(frame, threads=4, memory="448MiB")
    assert lists(dataset[0].node) == {"orig_id": expected.tolist()}
    np.testing.assert_array_equal(dataset[0].edge_index, codes.reshape(2, -1))
    whole = gprep.import_(frame[:4000], threads=1)
    spilling()
    assert file_bytes(gprep.import_(frame[:4000], threads=2, memory="384MiB")) == file_bytes(whole)


def test_a_node_table_is_joined_and_checked_across_runs(file, spilling):
    spilling()
    names = [f"n{n * 7919 % 2000}" for n in range(2000)]
    edges = [(names[n], names[-n]) for n in range(0, 2000, 3)]
    options = {"nodes": file(table([("id",), *zip(names)])), "memory": "384MiB"}
    graph = gprep.import_(path := file(table([("src", "dst"), *edges])), **options)[0]
    assert (lists(graph.node)["orig_id"], named_pairs(graph)) == (names, edges)
    with pytest.raises(DataError, match="line 669: node 'x' is not in"):
        gprep.import_(file(table([("src", "dst"), *edges, ("n1", "x")])), **options)
    with pytest.raises(DataError, match=f"line 2002: node '{names[3]}' is already in line 5"):
        gprep.import_(path, nodes=file(table([("id",), *zip(names), (names[3],)])), memory="384MiB")
    with pytest.warns(GprepWarning, match="'N5' and 'n5' look alike"):
        gprep.import_(file(table([("src", "dst"), *edges, ("n5", "N5")])), memory="384MiB")


@given(
    start=st.sampled_from([-(2**63), -300, 0, 2**63 - 3000]),
    steps=st.lists(st.lists(st.integers(1, 12), min_size=1, max_size=50), min_size=1, max_size=4),
    others=st.lists(INTEGERS),
)
def test_serial_ids_are_found_and_may_be_followed_by_any(tmp_path_factory, limit, start, steps, others):
    folder, listed = tmp_path_factory.mktemp("ids"), [start]
    space = IdSpace(False, limit, Context(Draft(folder, folder), Engine()))
    space.enlist(pa.array(listed))
    for block in steps:
        ids = [listed[-1] + int(step) for step in np.cumsum(block)]
        space.enlist(pa.array(ids))
        listed += ids
    wanted = pa.array([*listed[::-1], *others, listed[-1] + 1, listed[-1] + 500])
    codes = space.find(wanted)
    codes[codes < 0] = space.add(wanted.filter(codes < 0))
    ids = listed + [value for block in space.finish() for value in block.to_pylist()]
    assert [ids[number] for number in space.numbers(codes)] == wanted.to_pylist()
    assert len(ids) == len(set(ids))
