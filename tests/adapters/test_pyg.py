import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from torch_geometric.data import Batch
from torch_geometric.nn import SAGEConv

import gprep
from gprep import Graph, UsageError
from tests.support.archives import write_entry
from tests.support.graphs import collections, random_graph, random_graphs
from tests.support.pyg_reference import assert_same_pyg, ogb_pyg_dataset

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")


@given(collections(min_size=1, kinds=["dense", "text"]))
def test_a_batch_equals_pygs_and_comes_apart_as_pygs_does(graphs):
    singles = [gprep.convert(graph, "pyg") for graph in graphs]
    batch = gprep.convert(gprep.collate(graphs), "pyg")
    assert_same_pyg(batch, Batch.from_data_list(singles))
    assert isinstance(batch, Batch) and batch.num_graphs == len(graphs)
    for found, expected in zip(pickle.loads(pickle.dumps(batch)).to_data_list(), singles, strict=True):
        assert_same_pyg(found, expected)


@pytest.mark.parametrize("typed", [False, True])
def test_sparse_and_text_attributes_come_apart_too(typed):
    graphs = random_graphs(4, typed=typed, num_nodes=3, num_edges=2)
    for graph in graphs:
        for name in graph.node_types:
            graph[name].node["bag"] = gprep.convert(graph[name].node["bag"], "scipy").tocoo()  # PyG cannot slice CSR.
    for data, graph in zip(gprep.convert(gprep.collate(graphs), "pyg").to_data_list(), graphs, strict=True):
        nodes, expected = (data["paper"], graph["paper"].node) if typed else (data, graph.node)
        assert nodes.name == expected["name"].tolist()
        assert (data.title, data.tokens) == (graph.graph["title"], graph.graph["tokens"])
        for name in ("bag", "flag"):
            np.testing.assert_array_equal(nodes[name].to_dense(), expected[name].toarray())


def test_batches_share_no_state():
    first, second = (gprep.convert(gprep.collate([Graph(count)]), "pyg") for count in (1, 2))
    first.extra = 1
    assert (first.num_nodes, second.num_nodes, "extra" in second) == (1, 2, False)


@pytest.mark.parametrize(
    ("label", "dtype"), [([1], torch.int64), (np.array([1], np.int8), torch.int64), ([np.nan], torch.float32)]
)
def test_labels_get_the_dtypes_of_ogbs_loader(label, dtype):
    y = gprep.convert(Graph(1, graph={"label": label}), "pyg").y
    assert (y.dtype, y.shape) == (dtype, (1, 1))


def test_names_that_would_collide_get_their_role_as_a_prefix():
    graph = Graph(1, [[0], [0]], {"label": [1], "year": [2]}, {"year": [3]}, {"label": 4})
    data = gprep.convert(graph, "pyg")
    assert [data[key].item() for key in ("node_label", "year", "edge_year", "y")] == [1, 2, 3, 4]
    with pytest.raises(UsageError, match="no free name for the node attribute 'label'"):
        gprep.convert(Graph(1, node={"node_label": [1], "label": [1]}, graph={"label": 1}), "pyg")


def test_a_padded_batch_has_masks(tmp_path):
    batch = gprep.write([Graph(2, [[0], [1]])] * 2, tmp_path / "out").batches(1, pad=(3, 2))[0]
    data = gprep.convert(batch, "pyg")
    assert data.node_mask.tolist() == [True, True, False]
    assert data.edge_mask.tolist() == data.graph_mask.tolist() == [True, False]


def test_a_layer_gives_the_same_for_edges_and_for_the_adjacency():
    graph = random_graph(num_nodes=6, num_edges=12, kinds=["dense"])
    data, layer = gprep.convert(graph, "pyg"), SAGEConv(3, 2, aggr="sum")
    assert data.validate()
    adjacency = gprep.convert(graph.csr(), "pyg")
    assert adjacency.values().max() > 1  # The graph has parallel edges.
    torch.testing.assert_close(layer(data.x, adjacency), layer(data.x, data.edge_index))


def test_a_piece_of_one_graph_is_refused(tmp_path):
    dataset = gprep.shard(gprep.write(random_graph(num_nodes=6, num_edges=12), tmp_path / "out"), count=2)
    with pytest.raises(UsageError, match=r"Use ds\[0\]"):
        gprep.convert(dataset.shards[0], "pyg")


@pytest.mark.filterwarnings("ignore::UserWarning:ogb")
@pytest.mark.parametrize("name", ["ogbg-molbace", "ogbg-moltox21", "ogbg-mollipo", "ogbg-ppa"])
def test_each_kind_of_task_gets_the_dtypes_of_ogbs_loader(tmp_path, name):
    folder = write_entry(name, tmp_path)
    reference, dataset = ogb_pyg_dataset(folder, name, tmp_path), gprep.import_(folder, name=name)
    assert_same_pyg(gprep.convert(dataset.batch(slice(None)), "pyg"), Batch.from_data_list(list(reference)))
