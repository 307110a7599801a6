import pickle

import numpy as np
import pytest
import torch
from torch_geometric.loader import LinkNeighborLoader, NeighborLoader
from torch_geometric.loader.utils import filter_custom_hetero_store, filter_custom_store

import gprep
from tests.support.graphs import EDGE_TYPES, random_graph, random_graphs
from tests.support.stores import assert_rows

EDGE = ("node", "to", "node")


def stores(dataset):
    store = gprep.FeatureStore.load(dataset, "cpu", cache=0.5)
    return gprep.convert(store, "pyg"), gprep.convert(dataset, "pyg-graph-store")


@pytest.fixture
def graph():
    return random_graph(num_nodes=6, num_edges=20)


@pytest.fixture
def plain(tmp_path, graph):
    return stores(gprep.write(graph, tmp_path / "data"))


def test_reading_by_pyg_names(plain, graph):
    features, feat = plain[0], graph.node["feat"]
    for whole in (features["node", "x"], features["node", "x", None], features[None, "x"], features.view("node").x):
        assert_rows(whole, feat)
    for index in (np.array([4, 1]), torch.tensor([4, 1]), slice(1, 3), 2):
        assert_rows(features.get_tensor(group_name="node", attr_name="x", index=index), feat[index])
        assert features.get_tensor_size("node", "x", index) == feat[index].shape
    assert isinstance(features.get_tensor("node", "x", np.array([1, 2]), convert_type=True), np.ndarray)
    assert_rows(features[EDGE, "edge_attr", [3]], graph.edge["feat"][[3]])
    assert_rows(features[None, "y"], graph.graph["label"][None])
    assert (features.get_tensor_size("node", "x"), features.get_tensor_size("node", "z")) == ((6, 3), None)
    assert_rows(pickle.loads(pickle.dumps(features))["node", "x"], feat)


def test_writing_reaches_the_store(tmp_path, graph):
    store = gprep.FeatureStore.load(gprep.write(graph, tmp_path / "data"), "cpu")
    features = gprep.convert(store, "pyg")
    features["node", "x"] = torch.zeros(6, 2)
    assert features.update_tensor(torch.ones(1, 2), "node", "x", np.array([5]))
    assert store["node", "feat"].sum(1).tolist() == [0, 0, 0, 0, 0, 2]
    features["node", "z", None] = np.arange(6)
    assert_rows(store["node", "z"], np.arange(6))
    del features["node", "x"]
    assert ("node", "feat") not in store
    assert not features.remove_tensor("node", "x")
    with pytest.raises(KeyError):
        features["node", "x"]


def test_loaders_get_only_numeric_node_attributes(plain, graph):
    nodes, edge = torch.tensor([5, 0]), torch.tensor([0])
    batch = filter_custom_store(*plain, nodes, edge, edge, None)
    assert set(batch.keys()) == {"x", "year", "bag", "flag", "edge_index", "num_nodes"}
    assert_rows(batch.bag.to_dense(), np.asarray(graph.node["bag"])[nodes])
    assert all(attr.index is None for attr in plain[0].get_all_tensor_attrs())


def test_a_type_without_attributes_is_listed_by_its_ids(tmp_path):
    graph = gprep.Graph({"author": 2, "paper": 3}, {EDGE_TYPES[0]: [[1], [2]]}, {"paper": {"feat": np.eye(3)}})
    nodes = {"author": torch.tensor([1]), "paper": torch.tensor([2, 0])}
    batch = filter_custom_hetero_store(*stores(gprep.write(graph, tmp_path / "data")), nodes, {}, {}, {})
    assert (batch["author"].n_id.tolist(), batch["author"].num_nodes) == ([1], 1)
    assert_rows(batch["paper"].x, np.eye(3)[[2, 0]])


@pytest.mark.parametrize("rows", [None, "dst", "src"])
@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("count", [1, 5])
def test_every_layout_gives_the_stored_edges(tmp_path, rows, typed, count):
    dataset = gprep.write(random_graphs(count, 1, typed=typed, num_edges=9), tmp_path / "data")
    dataset = gprep.shard(gprep.csr(dataset, rows=rows), count=2) if rows else dataset
    edges, whole = stores(dataset)[1], gprep.collate(list(dataset))
    assert [attr.edge_type for attr in edges.get_all_edge_attrs()] == (list(EDGE_TYPES) if typed else [None])
    for name in dataset.edge_types:
        expected = whole[name].edge_index
        assert_rows(torch.stack(edges[name, "coo"]), expected.astype(np.int64))
        row, colptr, order = (part[name] if typed else part for part in edges.csc())
        assert row.dtype == colptr.dtype == torch.int64
        assert len(colptr) == whole[name[2]].num_nodes + 1
        found = [row.tolist(), torch.repeat_interleave(colptr.diff()).tolist()]
        assert found == (expected if order is None else expected[:, order.numpy()]).tolist()
        rowptr, column = edges[name, "csr"]
        assert [torch.repeat_interleave(rowptr.diff()).tolist(), column.tolist()] == expected[
            :, np.lexsort(expected[::-1])
        ].tolist()


def test_putting_and_removing_edges(plain):
    edges, new = plain[1], (torch.tensor([0]), torch.tensor([1]))
    edges[None, "coo"] = new
    assert edges[None, "coo"] is new
    assert edges.csc(store=True)[1].tolist() == [0, 0, 1, 1, 1, 1, 1]
    assert [edges.remove_edge_index(None, layout) for layout in ("coo", "csc", "csr")] == [True, True, False]
    assert edges.get_all_edge_attrs() == []
    with pytest.raises(KeyError):
        edges[None, "coo"]


@pytest.mark.filterwarnings("ignore:Using 'NeighborSampler'")
@pytest.mark.parametrize("rows", [None, "dst", "src"])
@pytest.mark.parametrize("typed", [False, True])
def test_pyg_refuses_to_sample_by_time_since_neighbours_are_sorted_by_id(tmp_path, rows, typed):
    dataset = gprep.write(random_graph(typed=typed, num_nodes=6, num_edges=20), tmp_path / "data")
    dataset, seeds = gprep.csr(dataset, rows=rows) if rows else dataset, torch.arange(3)
    with pytest.raises(ValueError, match="Temporal sampling requires"):
        NeighborLoader(stores(dataset), [2], ("paper", seeds) if typed else seeds, time_attr="year")


@pytest.mark.filterwarnings("ignore:Using 'NeighborSampler'")
def test_a_plain_graphs_links_are_given_as_the_docs_say(plain):
    links = torch.tensor([[0, 1, 2], [3, 4, 5]])
    assert len(LinkNeighborLoader(plain, [2], edge_label_index=(None, links), batch_size=2)) == 2
