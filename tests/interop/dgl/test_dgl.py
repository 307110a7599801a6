"""`gprep.convert(..., "dgl")` on the backend that DGLBACKEND names."""

import os

import dgl
import dgl.function as fn
import numpy as np
import pytest
import scipy.sparse

import gprep
from gprep import Graph
from tests.support.graphs import random_graph, random_graphs

LIBRARY = {"pytorch": "torch", "tensorflow": "tensorflow"}[os.environ["DGLBACKEND"]]


def assert_same_dgl(actual, expected):
    assert (actual.ntypes, actual.canonical_etypes) == (expected.ntypes, expected.canonical_etypes)
    pairs = []
    for name in expected.ntypes:
        pairs.append([{"counts": g.batch_num_nodes(name), **g.nodes[name].data} for g in (actual, expected)])
    for name in expected.canonical_etypes:
        pairs.append([{"counts": g.batch_num_edges(name), **g.edges[name].data} for g in (actual, expected)])
        pairs.append([dict(enumerate(g.edges(etype=name))) for g in (actual, expected)])
    for found, wanted in pairs:
        assert found.keys() == wanted.keys()
        for key in wanted:
            np.testing.assert_array_equal(found[key].numpy(), wanted[key].numpy(), strict=True)


def test_tensors_belong_to_the_backend_and_hold_the_graph():
    graph = Graph(4, [[0, 2], [1, 1]], node={"feat": np.eye(4)}, edge={"year": [7, 8]}, graph={"label": [1]})
    converted = gprep.convert(graph, "dgl")
    tensors = [*converted.edges(), converted.ndata["feat"], converted.edata["year"], converted.gdata["label"]]
    assert {type(tensor).__module__.split(".")[0] for tensor in tensors} == {LIBRARY}
    assert [tensor.numpy().tolist() for tensor in tensors] == [[0, 2], [1, 1], np.eye(4).tolist(), [7, 8], [1]]
    assert (converted.num_nodes(), converted.is_homogeneous) == (4, True)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(("first", "edges"), [(Graph(1, []), [[1], [2]]), (Graph(4, [[0], [1]]), [[0, 4], [1, 5]])])
def test_nodes_without_edges_shift_the_next_graph(first, edges):
    converted = gprep.convert(gprep.collate([first, Graph(2, [[0], [1]])]), "dgl")
    assert [ids.numpy().tolist() for ids in converted.edges()] == edges


@pytest.mark.parametrize("typed", [False, True])
def test_a_batch_from_shards_equals_dgls_and_comes_apart(tmp_path, typed):
    graphs = random_graphs(12, typed=typed, kinds=["dense", "sparse"])
    dataset = gprep.write(graphs, tmp_path / "out", shard_size="2KiB")
    for step, batch in enumerate(dataset.batches(4)):
        singles = [gprep.convert(graph, "dgl") for graph in graphs[4 * step : 4 * step + 4]]
        converted = gprep.convert(batch, "dgl")
        assert_same_dgl(converted, dgl.batch(singles))
        np.testing.assert_array_equal(converted.gdata["label"].numpy(), batch.graph["label"])
        assert [single.num_edges() for single in dgl.unbatch(converted)] == [single.num_edges() for single in singles]


def test_messages_and_readout_on_a_padded_batch(tmp_path):
    graphs = random_graphs(3, num_nodes=4, num_edges=6, kinds=["dense"])
    converted = gprep.convert(gprep.write(graphs, tmp_path / "out").batches(3, pad=(20, 30))[0], "dgl")
    converted.update_all(fn.copy_u("feat", "m"), fn.sum("m", "h"))
    expected = [graph.node["feat"][graph.edge_index[0]].sum(axis=0) for graph in graphs]
    pooled = dgl.sum_nodes(converted, "h").numpy()[converted.gdata["graph_mask"].numpy()]
    np.testing.assert_allclose(pooled, expected, atol=1e-5)
    assert (converted.ndata["node_mask"].numpy().sum(), converted.edata["edge_mask"].numpy().sum()) == (12, 18)


@pytest.mark.parametrize("rows", ["dst", "src"])
@pytest.mark.parametrize("sizes", [(3, 3), (2, 3)])
def test_an_adjacency_keeps_the_direction_of_its_edges(rows, sizes):
    graph = Graph(dict(zip("ab", sizes, strict=True)), {("a", "to", "b"): [[0, 1, 1], [0, 0, 2]]})
    converted = gprep.convert(graph.csr(rows), "dgl")
    assert [ids.numpy().tolist() for ids in converted.edges()] == [[0, 1, 1], [0, 0, 2]]
    assert (converted.num_src_nodes(), converted.num_dst_nodes()) == sizes


def test_a_sharded_big_graph_converts(tmp_path):
    graph = random_graph(num_nodes=20_000, num_edges=30_000, kinds=["dense"])
    dataset = gprep.write(graph, tmp_path / "out", shard_size="512KiB")
    converted = gprep.convert(dataset, "dgl")
    np.testing.assert_array_equal(converted.ndata["feat"].numpy(), graph.node["feat"])
    np.testing.assert_array_equal(converted.in_degrees().numpy(), np.bincount(graph.edge_index[1], minlength=20_000))


def test_sparse_features_are_made_dense_and_text_is_left_out_with_a_warning():
    graph = Graph(2, node={"bag": scipy.sparse.csr_array(np.eye(2)), "name": ["a", "b"]})
    with pytest.warns(gprep.GprepWarning, match="node attribute 'name' is left out"):
        converted = gprep.convert(graph, "dgl")
    assert {name: rows.numpy().tolist() for name, rows in converted.ndata.items()} == {"bag": [[1, 0], [0, 1]]}


def test_a_typed_graph_without_edge_types_is_refused():
    with pytest.raises(gprep.UsageError, match="at least one edge type"):
        gprep.convert(Graph({"paper": 2}), "dgl")


def test_a_node_type_without_edges_is_kept():
    graph = Graph({"a": 2, "lone": 3}, {("a", "to", "a"): [[0], [1]]}, node={"lone": {"feat": [1, 2, 3]}})
    assert gprep.convert(graph, "dgl").nodes["lone"].data["feat"].numpy().tolist() == [1, 2, 3]
