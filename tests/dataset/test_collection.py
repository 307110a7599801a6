"""Graphs and batches read from shards equal those collated in memory."""

import tempfile

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import gprep
from gprep import DamagedError, Graph, UsageError
from tests.support.graphs import assert_same_graph, assert_same_graphs, collections, random_graph, random_graphs


def assert_same_batch(actual, expected):
    assert_same_graph(actual, expected)
    for name in expected.node_types + expected.edge_types:
        np.testing.assert_array_equal(actual[name].ptr, expected[name].ptr, strict=True)


@given(collections(min_size=3), st.integers(1, 3), st.data())
def test_a_batch_from_shards_equals_the_collated_graphs(graphs, count, data):
    ids = data.draw(st.lists(st.integers(0, len(graphs) - 1), min_size=1, max_size=10))
    with tempfile.TemporaryDirectory() as folder:
        dataset = gprep.shard(gprep.write(graphs, f"{folder}/out"), count=count, root=folder)
        assert_same_graphs(dataset, graphs)
        assert_same_batch(dataset.batch(ids), gprep.collate(graphs[i] for i in ids))
        for shard in dataset.shards:
            assert_same_batch(shard, gprep.collate(graphs[i] for i in shard.graphs))


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("rows", ["dst", "src"])
def test_sorted_edges_give_the_same_graphs_in_the_stored_order(tmp_path, typed, rows):
    graphs = random_graphs(30, typed=typed)
    dataset = gprep.shard(gprep.csr(gprep.write(graphs, tmp_path / "out"), rows=rows), count=4)
    for graph in graphs:
        for name in graph.edge_types:
            edges = graph[name]
            order = np.lexsort(edges.edge_index if rows == "dst" else edges.edge_index[::-1])
            edges.edge_index = edges.edge_index[:, order]
            edges.edge.update({key: values[order] for key, values in edges.edge.items()})
    assert_same_graphs(dataset, graphs)
    for ids in ([0], *np.random.default_rng(0).integers(30, size=(20, 4))):
        assert_same_batch(dataset.batch(ids), gprep.collate(graphs[i] for i in ids))
    for shard in dataset.shards:
        expected = gprep.collate(graphs[i] for i in shard.graphs)
        assert_same_batch(shard, expected)
        for name in shard.edge_types:
            found, wanted = shard[name].csr(), expected[name].csr(rows)
            assert (found.indptr.tolist(), found.indices.tolist()) == (wanted.indptr.tolist(), wanted.indices.tolist())


@pytest.mark.parametrize("typed", [False, True])
def test_a_sharded_single_graph_is_whole_as_a_graph_and_as_a_batch(tmp_path, typed):
    whole = gprep.csr(gprep.write(random_graph(typed=typed, num_nodes=20, num_edges=60), tmp_path / "out"))
    dataset = gprep.shard(whole, count=3)
    assert_same_graph(dataset[0], gprep.convert(whole[0], "numpy"))
    assert_same_batch(dataset.batch([0, 0]), gprep.collate([whole[0]] * 2))
    for name in dataset.edge_types:
        pieces = [shard[name].edge_index for shard in dataset.shards]
        np.testing.assert_array_equal(np.concatenate(pieces, axis=1), whole[0][name].edge_index)
    with pytest.raises(UsageError, match="part of one graph"):
        gprep.collate(dataset.shards)


@pytest.fixture
def numbered(tmp_path):
    graphs = (Graph(2, [[0], [1]], node={"feat": [index] * 2}, graph={"id": index}) for index in range(6))
    return gprep.write(graphs, tmp_path / "out", splits={"train": [4, 2]})


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        ([3, 1, 3], [3, 1, 3]),
        (2, [2]),
        ([], []),
        (range(2), [0, 1]),
        (slice(None, None, -2), [5, 3, 1]),
        (np.array([5], np.uint8), [5]),
        (torch.tensor([0, 5]), [0, 5]),
        (np.arange(6) > 3, [4, 5]),
        ("train", [4, 2]),
    ],
    ids=repr,
)
def test_what_selects_a_batch(numbered, index, expected):
    assert numbered.batch(index).graph["id"].tolist() == expected


def test_one_graph_by_index(numbered):
    assert [numbered[index].graph["id"] for index in (1, -1, np.int8(2), torch.tensor(3))] == [1, 5, 2, 3]
    with pytest.raises(IndexError, match="There is no graph 6"):
        numbered[6]
    assert [graph.graph["id"] for graph in numbered[[4, 1]]] == [4, 1]


@pytest.mark.parametrize(
    ("index", "message"),
    [([6], "no graph 6"), ([-1], "no graph -1"), ([0.0], "must hold integers"), ("trian", "Did you mean train")],
)
def test_a_bad_selection_is_named(numbered, index, message):
    with pytest.raises(gprep.GprepError, match=message):
        numbered.batch(index)


def test_changing_what_was_read_changes_nothing_stored(numbered):
    for graph in (numbered[0], numbered.batch([0]), next(iter(numbered.batches(1)))):
        graph.node["feat"][:] = graph.edge_index[:] = 9
    assert (numbered[0].node["feat"].tolist(), numbered[0].edge_index.tolist()) == ([0, 0], [[0], [1]])


def test_a_batch_opens_only_the_shards_of_its_graphs(numbered):
    dataset = gprep.shard(numbered, count=3)
    for array in dataset._snapshot.manifest.arrays():
        if len(array.parts) == 3:
            (dataset.path / array.parts[1].path).unlink()
    assert gprep.open(dataset.path).batch([5, 0]).node["feat"].tolist() == [5, 5, 0, 0]
    assert dataset.shards[2].edge_index.tolist() == [[0, 2], [1, 3]]
    with pytest.raises(DamagedError, match="is missing"):
        dataset.batch([2])


@pytest.mark.parametrize("value", [-1, 2, 1000])
@pytest.mark.parametrize("name", ["src", "dst", "indptr", "indices", "ptr"])
def test_damaged_ids_and_offsets_never_reach_a_framework(numbered, name, value):
    dataset = gprep.csr(numbered) if name.startswith("ind") else numbered
    (edges,) = dataset._snapshot.manifest.edges
    path = dataset.path / {**edges.arrays, "ptr": edges.ptr}[name].parts[0].path
    path.chmod(0o644)
    np.load(path, "r+")[-1] = value
    for read in (lambda ds: ds[5], lambda ds: ds.batch([0, 5]), lambda ds: ds.shards[0].edge_index):
        with pytest.raises(DamagedError, match="is damaged"):
            read(gprep.open(dataset.path))
