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
