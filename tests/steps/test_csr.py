import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gprep
from tests.support.archives import plain, write_tree
from tests.support.datasets import edge_list, stored, tiny_blocks
from tests.support.edge_reference import edges_of, in_csr_order
from tests.support.graphs import collections


def test_rows_are_destinations(tmp_path):
    graph = gprep.csr(stored(tmp_path, num_nodes=2, edge_index=[[0], [1]]))[0]
    assert (graph.csr().indptr.tolist(), graph.csr().indices.tolist()) == ([0, 0, 1], [0])
    assert gprep.spmm(graph.csr(), np.array([5.0, 7.0])).tolist() == [0, 5]


@given(graphs=collections(1, 4), rows=st.sampled_from(["src", "dst"]))
def test_the_sort_is_stable_and_keeps_duplicates(tmp_path, graphs, rows):
    dataset = stored(tmp_path, graphs)
    with tiny_blocks():
        result = gprep.validate(gprep.csr(dataset, rows=rows, force=True))
    for graph, original in zip(result, graphs, strict=True):
        for name in graph.edge_types:
            assert edges_of(graph[name]) == in_csr_order(edges_of(original[name]), rows)


def test_nothing_is_sorted_twice():
    deduplicated = gprep.dedup(gprep.fetch("demo"))
    again = gprep.dedup(gprep.csr(deduplicated))
    for path in deduplicated.path.rglob("*.npy"):
        assert path.samefile(again.path / path.relative_to(deduplicated.path))


@pytest.mark.parametrize(
    ("nodes", "edges", "indices", "indptr"),
    [
        (50, 100, "int32", "int32"),
        (50, 101, "int32", "int64"),
        (101, 100, "int64", "int32"),
        (200, 900, "int64", "int64"),
    ],
)
def test_index_widths_follow_their_counts(nodes, edges, indices, indptr, tmp_path, monkeypatch):
    monkeypatch.setattr("gprep.model.indexing.INT32_LIMIT", 100)
    pairs = np.stack(np.divmod(np.random.default_rng(0).permutation(nodes**2)[:edges], nodes), axis=1)
    result = gprep.validate(
        gprep.prepare(write_tree(tmp_path / "graph", plain(np.tile(pairs, (2, 1)), nodes)), count=3)
    )
    adjacency = result[0].csr()
    assert (adjacency.indices.dtype, adjacency.indptr.dtype) == (indices, indptr)
    assert sorted(edge_list(result[0])) == sorted(map(tuple, pairs.tolist()))
    sums = np.bincount(pairs[:, 1], pairs[:, 0], nodes)
    np.testing.assert_array_equal(gprep.spmm(adjacency, np.arange(nodes, dtype=float)), sums)
    np.testing.assert_array_equal(gprep.convert(adjacency, "scipy") @ np.arange(nodes), sums)
