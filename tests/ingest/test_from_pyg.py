import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, Data, HeteroData

import gprep
from gprep import DataError
from tests.support.pyg_reference import assert_same_pyg

WRITES = ("author", "writes", "paper")


def molecule(nodes, edges):
    return Data(
        x=torch.randint(9, (nodes, 3)),
        pos=torch.rand(nodes, 3),
        edge_index=torch.randint(nodes, (2, edges)),
        edge_attr=torch.rand(edges, 2),
        edge_weight=torch.rand(edges),
        y=torch.rand(1, 2),
        energy=torch.tensor([0.5]),
        smiles="C" * nodes,
    )


def library(authors, papers, edges):
    data = HeteroData(y=torch.tensor([papers]))
    data["author"].num_nodes = authors
    data["paper"].x, data["paper"].year = torch.rand(papers, 2), torch.arange(papers)
    data[WRITES].edge_index = torch.stack([torch.randint(authors, (edges,)), torch.randint(papers, (edges,))])
    data[WRITES].edge_attr = torch.rand(edges, 1)
    return data


@pytest.mark.parametrize(
    "make",
    [
        lambda: [molecule(3, 3), molecule(1, 0), molecule(4, 1)],
        lambda: [library(1, 3, 2), library(2, 1, 0), library(3, 3, 3)],
    ],
    ids=["Data", "HeteroData"],
)
def test_pyg_graphs_come_back_as_they_went_in(tmp_path, make):
    torch.manual_seed(0)
    graphs = make()
    dataset = gprep.write(iter(graphs), tmp_path / "out")
    batch = gprep.convert(dataset.batch([0, 1, 2]), "pyg")
    assert_same_pyg(batch, Batch.from_data_list(graphs))
    for copy in (dataset, gprep.write(batch, tmp_path / "from-batch")):
        for graph, expected in zip(copy, graphs, strict=True):
            assert_same_pyg(gprep.convert(graph, "pyg"), expected)


def test_pygs_names_become_gpreps(tmp_path):
    graph = gprep.write([molecule(2, 2)] * 2, tmp_path / "out")[0]
    assert set(graph.node) == {"feat", "pos"}
    assert set(graph.edge) == {"feat", "edge_weight"}
    assert set(graph.graph) == {"label", "energy", "smiles"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("empty", [torch.tensor([]), torch.tensor([], dtype=torch.int64), [], None], ids=repr)
def test_a_one_node_graph_with_any_empty_edge_index(tmp_path, empty):
    graphs = [Data(x=torch.ones(1, 1), edge_index=empty), Data(x=torch.ones(2, 1), edge_index=torch.tensor([[0], [1]]))]
    edge_index = gprep.convert(gprep.write(graphs, tmp_path / "out").batch([0, 1]), "pyg").edge_index
    assert (edge_index.tolist(), edge_index.dtype) == ([[1], [2]], torch.int64)


def test_y_of_a_single_graph_belongs_to_its_nodes(tmp_path):
    data = Data(x=torch.ones(3, 1), y=torch.arange(3), train_mask=torch.tensor([True, False, True]))
    assert set(gprep.write(data, tmp_path / "out")[0].node) == {"feat", "label", "train_mask"}


def test_a_role_that_pyg_does_not_record_is_asked_for(tmp_path):
    graphs = [Data(num_nodes=2, edge_index=torch.tensor([[0, 1], [1, 0]]), charge=torch.tensor([5, 6]))] * 2
    with pytest.raises(DataError, match=r'Graph 0: .*Pass roles=\{"charge": "node"\}'):
        gprep.write(graphs, tmp_path / "out")
    assert gprep.write(graphs, tmp_path / "out", roles={"charge": "edge"})[1].edge["charge"].tolist() == [5, 6]
    with pytest.raises(gprep.UsageError, match="Did you mean edge"):
        gprep.write(graphs, tmp_path / "out", roles={"charge": "edges"})


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (Data(edge_index=torch.tensor([[0], [1]])), "number of nodes is unknown. Set num_nodes"),
        (Data(num_nodes=2, edge_index=torch.tensor([0, 1])), r"shape \(2,\)"),
        (Data(num_nodes=2, adj_t=torch.eye(2).to_sparse()), "before ToSparseTensor"),
    ],
)
def test_a_bad_data_is_named(tmp_path, bad, message):
    with pytest.raises(DataError, match=f"Graph 1: .*{message}"):
        gprep.write([Data(num_nodes=1), bad], tmp_path / "out")


def masks(*rows):
    return dict(zip(("train_mask", "val_mask", "test_mask"), map(torch.tensor, rows), strict=False))


@pytest.mark.parametrize(
    "wrap", [lambda data: data, lambda data: iter([data]), lambda data: Batch.from_data_list([data])]
)
@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8])
def test_masks_become_splits(tmp_path, wrap, dtype):
    given = {name: mask.to(dtype) for name, mask in masks([1, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]).items()}
    dataset = gprep.write(wrap(Data(x=torch.tensor([[1.0], [3], [50], [90]]), **given)), tmp_path / "out")
    assert {name: ids.tolist() for name, ids in dataset.splits.items()} == {"train": [0, 1], "valid": [2], "test": [3]}
    assert gprep.normalize(dataset)[0].node["feat"][:2].tolist() == [[-1], [1]]


def test_masks_of_typed_nodes_and_with_several_columns(tmp_path):
    data = library(2, 3, 1)
    data["paper"].update(masks([[True, False], [False, True], [False, False]]))
    data["paper"].test_mask, data["author"].test_mask = torch.tensor([False, False, True]), torch.tensor([True, False])
    schemes = gprep.write(data, tmp_path / "out").split_schemes
    assert list(schemes) == ["0", "1"]
    for column, splits in enumerate(schemes.values()):
        found = {name: {kind: ids.tolist() for kind, ids in split.items()} for name, split in splits.items()}
        assert found == {"train": {"paper": [column]}, "test": {"author": [0], "paper": [2]}}


def test_given_splits_go_before_masks_and_a_bad_mask_is_refused(tmp_path):
    data = Data(num_nodes=2, **masks([0, 5]))
    with pytest.raises(DataError, match=r"train_mask is no mask.*splits=\{\}"):
        gprep.write(data, tmp_path / "out")
    assert not gprep.write(data, tmp_path / "out", splits={}).splits
    assert list(gprep.write(data, tmp_path / "out", splits={"test": [0]}).splits) == ["test"]


@pytest.mark.parametrize("make", [list, tuple, np.array])
@pytest.mark.parametrize("item", ["a", 7, 0.5, [1, 2]], ids=repr)
def test_a_list_belongs_to_what_it_is_as_long_as(tmp_path, make, item):
    data = Data(num_nodes=3, edge_index=torch.tensor([[0, 1], [1, 2]]), tags=["p", "q", "r", "s"])
    data.name, data.kind = make([item] * 3), make([item] * 2)
    graph = gprep.write(data, tmp_path / "out")[0]
    assert (graph.node["name"][:].tolist(), graph.edge["kind"][:].tolist()) == ([item] * 3, [item] * 2)
    assert list(graph.graph) == ["tags"]


def test_a_list_whose_length_cannot_tell_is_asked_about(tmp_path):
    ring = Data(num_nodes=2, edge_index=torch.tensor([[0, 1], [1, 0]]), name=["a", "b"])
    for graphs in (ring, [Data(num_nodes=2, name=["a", "b"])] * 2):
        with pytest.raises(DataError, match=r'Pass roles=\{"name": "node"\}'):
            gprep.write(graphs, tmp_path / "out")
        assert gprep.write(graphs, tmp_path / "out", roles={"name": "node"})[0].node["name"][:].tolist() == ["a", "b"]
