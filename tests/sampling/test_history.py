"""After a split by time, sampling with `before` sees what it would have seen in the whole graph."""

import numpy as np
import pytest
import scipy.sparse
import torch

import gprep
from gprep import Graph, UsageError
from gprep.model.names import EDGE
from tests.support.datasets import file_bytes, stored, tiny_blocks
from tests.support.sampling import contents, plain_graph, prepared


def events(born=False):
    """Every edge has a time of its own, so no order of ties can differ, and a `number` to be known by."""
    graph, rng = plain_graph(nodes=40, edges=600), np.random.default_rng(1)
    edge = {"time": rng.permutation(600), "weight": graph.edge["weight"], "number": np.arange(600)}
    edge |= {"note": [f"e{e}" for e in range(600)], "tags": scipy.sparse.csr_array(np.arange(600.0)[:, None] * [1, 0])}
    return Graph(40, graph.edge_index, {"time": rng.permutation(40) * 15 - 299.5} if born else {}, edge)


@pytest.fixture(scope="module", params=[False, True], ids=["edges", "late sources"])
def whole_and_split(request, tmp_path_factory):
    whole = prepared(events(request.param), tmp_path_factory.mktemp("history"))
    return whole, gprep.split(whole, on="edges", by="time", out=whole.path.with_name("split"))


@pytest.mark.parametrize(
    "options",
    [{}, {"newest": True}, {"weight": "weight"}, {"window": 200, "replace": True}, {"inclusive": True}],
    ids=str,
)
def test_draws_are_those_of_the_whole_graph(whole_and_split, options):
    before, count = np.array([100, 500, 599, 1000, 560]), whole_and_split[1].num_edges
    options = options | {"before": before, "attributes": ["number", "weight"]}
    expected, found = (gprep.NeighborLoader(ds, [4, 3], [0, 0, 1, 2, 30], **options)[0] for ds in whole_and_split)
    assert sorted(found.edge["number"]) == sorted(expected.edge["number"])
    assert sorted(found.n_id) == sorted(expected.n_id) and (found.e_id >= count).any()
    split = whole_and_split[1]
    numbers = np.concatenate([np.asarray(graph.edge["number"]) for graph in (split[0], split.history)])
    ends = np.hstack([split[0].edge_index, split.history.edge_index])
    assert (numbers[found.e_id] == found.edge["number"]).all()
    assert (ends[:, found.e_id] == found.n_id[found.edge_index]).all()


@pytest.mark.parametrize("weight", [None, "weight"])
def test_degrees_count_the_history_too(whole_and_split, weight):
    samples = (gprep.sample(dataset, [0, 1, 2], [2], before=[590, 300, 550]) for dataset in whole_and_split)
    expected, found = (sub._origin.degrees(EDGE, sub.n_id[:3], sub.batch[:3], weight, 1.0) for sub in samples)
    np.testing.assert_allclose(found, expected)


def test_only_the_time_of_the_cut_reaches_the_history(whole_and_split):
    split = whole_and_split[1]
    for options in ({}, {"weight": "weight"}, {"before": 10**6, "time": "number"}):
        assert gprep.sample(split, None, [-1], **options).e_id.max() < split.num_edges


def test_with_inclusive_a_held_out_link_sees_all_but_itself(whole_and_split):
    split = whole_and_split[1]
    options = {"before": "time", "negatives": 0, "attributes": "number"}
    strict, inclusive = (gprep.LinkLoader(split, [-1], "test", inclusive=i, **options)[0] for i in (False, True))
    assert contents(strict) == contents(inclusive) and (strict.e_id >= split.num_edges).any()
    assert gprep.LinkLoader(split, [-1], "test", inclusive=True, hide=False, **options)[0].num_edges > strict.num_edges


@pytest.mark.parametrize("with_store", [False, True])
def test_the_history_has_attributes_of_every_kind(whole_and_split, with_store):
    split = whole_and_split[1]
    options = {"store": gprep.FeatureStore.load(split, "cpu")} if with_store else {}
    wanted = ["number", "note", "tags"]
    batch = gprep.NeighborLoader(split, [-1], [0, 1], before=[590, 0], attributes=wanted, to="torch", **options)[0]
    numbers = batch.edge["number"].tolist()
    assert batch.edge["note"].tolist() == [f"e{number}" for number in numbers]
    assert batch.edge["tags"].to_dense()[:, 0].tolist() == numbers and (batch.e_id >= split.num_edges).any()


def test_a_store_with_rows_that_the_history_lacks(whole_and_split):
    split = whole_and_split[1]
    store = gprep.FeatureStore.load(split, "cpu")
    store[EDGE, "learnt"] = torch.zeros(split.num_edges)
    with pytest.raises(UsageError, match="'learnt' has no rows for the history's edges"):
        gprep.NeighborLoader(split, [2], before=5, store=store)


def test_one_stored_index_covers_both_in_any_blocks(whole_and_split, tmp_path, monkeypatch):
    whole, split = whole_and_split
    with tiny_blocks(2048):
        again = gprep.split(whole, on="edges", by="time", out=tmp_path / "again")
    assert file_bytes(again) == file_bytes(split)
    monkeypatch.delattr("gprep.sampling.indexes._build")
    assert gprep.sample(again, [0], [2], before=590).num_edges == 2


def test_a_type_that_was_cut_by_its_destinations_times(tmp_path):
    buys, placed = ("user", "buys", "item"), ("user", "placed", "order")
    ends = {buys: [np.arange(10), np.arange(10)], placed: [[3, 4], [0, 1]]}
    graph = Graph({"user": 10, "item": 10, "order": 2}, ends, {"order": {"time": [1, 9]}}, {buys: {"time": range(10)}})
    split = gprep.split(gprep.csr(stored(tmp_path, [graph])), on="edges", by="time", type="buys")
    assert split[0][placed].num_edges == 1
    sub = gprep.sample(split, ("order", [0, 1]), [2], before="time", window=1, newest=True)
    assert (sub["user"].n_id.tolist(), sub[placed].e_id.tolist()) == ([3, 4], [0, 1])
