"""--graph-id, TUDatasets, and exports that come back."""

import shutil

import numpy as np
import pytest
import torch
from torch_geometric.io import read_tu_data

import gprep
from gprep import DataError, UsageError
from tests.support.files import lists, named_pairs, pairs

BONDS = "molecule,a,b,order\nm2,7,8,1\nm1,0,1,2\nm2,8,9,3\nm1,1,0,4\n"
ATOMS = "molecule,id,z\nm2,9,1\nm1,0,2\nm2,8,3\nm1,1,4\nm2,7,5\nm3,0,6\n"
TINY = {
    "A": "1, 2\n2, 1\n4, 5\n5, 4\n",
    "graph_indicator": "1\n1\n2\n3\n3\n",
    "node_labels": "0\n1\n2\n0\n1\n",
    "node_attributes": "0.5, 1\n1.5, 2\n2.5, 3\n3.5, 4\n4.5, 5\n",
    "edge_labels": "0\n0\n1\n1\n",
    "edge_attributes": "0.25\n0.5\n0.75\n1\n",
    "graph_labels": "10\n-1\n2\n",
}


@pytest.fixture
def tudataset(tmp_path):
    def save(**changes):
        (folder := tmp_path / "TINY").mkdir(exist_ok=True)
        for part, text in (TINY | changes).items():
            (folder / f"TINY_{part}.txt").write_text(text)
        return folder

    return save


def test_a_column_says_which_graph_an_edge_is_in(file):
    dataset = gprep.validate(gprep.import_(file(BONDS), graph_id="molecule"))
    assert [named_pairs(graph) for graph in dataset] == [[(0, 1), (1, 0)], [(7, 8), (8, 9)]]
    assert [(graph.num_nodes, lists(graph.edge)["order"]) for graph in dataset] == [(2, [2, 4]), (3, [1, 3])]


def test_tables_of_nodes_and_graphs_are_joined(file):
    graphs = file("label,molecule,split\n0.5,m3,test\n1.5,m2,train\n2.5,m1,train\n")
    dataset = gprep.prepare(file(BONDS), graph_id="molecule", nodes=file(ATOMS), graphs=graphs)
    assert [lists(graph.node)["feat"] for graph in dataset] == [[[6]], [[1], [3], [5]], [[2], [4]]]
    assert [sorted(named_pairs(graph)) for graph in dataset] == [[], [(7, 8), (8, 9)], [(0, 1), (1, 0)]]
    assert [lists(graph.graph) for graph in dataset][1] == {"orig_id": "m2", "label": 1.5}
    assert lists(dataset.splits) == {"train": [1, 2], "test": [0]}


def test_a_bad_join_in_a_collection(file):
    options = {"graph_id": "molecule", "nodes": file(ATOMS)}
    stray = file(BONDS + "m1,0,7,5\n")
    with pytest.raises(DataError, match="line 6: node 7 is not in that graph in"):
        gprep.import_(stray, **options)
    assert gprep.import_(stray, missing_nodes="drop", **options).num_edges == 4
    assert lists(gprep.import_(stray, missing_nodes="add", **options)[0].node)["feat"] == [[2], [4], [0]]
    with pytest.raises(DataError, match="line 8: node 0 is already in line 3"):
        gprep.import_(file(BONDS), graph_id="molecule", nodes=file(ATOMS + "m1,0,9\n"))
    with pytest.raises(DataError, match="line 2: graph 'm2' is not in"):
        gprep.import_(file(BONDS), graph_id="molecule", graphs=file("molecule,y\nm1,0\n"))


def agrees_with_pyg(dataset, folder, name):
    data, slices, _ = read_tu_data(str(folder), name)
    assert [graph.graph["label"] for graph in dataset] == data.y.tolist()
    for index, graph in enumerate(dataset):
        nodes, edges = (slice(*slices[key][index : index + 2].tolist()) for key in ("x", "edge_index"))
        order = np.lexsort(graph.edge_index[::-1])
        np.testing.assert_array_equal(graph.edge_index[:, order], data.edge_index[:, edges])
        for ours, theirs in ((graph.node, data.x[nodes]), (graph.edge, data.edge_attr[edges][np.argsort(order)])):
            width = ours["feat"].shape[1] if "feat" in ours else 0
            assert torch.equal(torch.tensor(np.asarray(ours["label"])), theirs[:, width:].argmax(1))
            assert not width or torch.equal(torch.tensor(np.asarray(ours["feat"])), theirs[:, :width])


def test_a_tudataset_as_a_folder_and_as_a_zip(tudataset, tmp_path):
    folder = tudataset()
    for path in (folder, shutil.make_archive(tmp_path / "TINY", "zip", tmp_path, "TINY")):
        dataset = gprep.validate(gprep.import_(path))
        assert (dataset.name, [graph.num_nodes for graph in dataset]) == ("TINY", [2, 1, 2])
        agrees_with_pyg(dataset, folder, "TINY")


def test_mutag(real_data):
    dataset = gprep.import_(folder := real_data / "tables" / "MUTAG")
    assert (len(dataset), dataset.num_nodes, dataset.num_edges) == (188, 3371, 7442)
    agrees_with_pyg(dataset, folder, "MUTAG")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"A": "1, 2\n2, 6\n"}, "TINY_A.txt, line 2: .* the nodes are 1 to 5"),
        ({"A": "1, 2\n2, 3\n"}, "line 2: .* two nodes of one graph"),
        ({"node_labels": "0\n"}, "TINY_node_labels.txt has 1 rows, but there are 5 nodes"),
        ({"graph_labels": "1\n2\nx\n"}, "'x' in line 3 is not a number"),
    ],
)
def test_a_bad_tudataset_is_named(tudataset, changes, message):
    with pytest.raises(DataError, match=message):
        gprep.import_(tudataset(**changes))


def test_the_edges_of_a_tudataset_alone_name_the_folder(tudataset):
    with pytest.raises(DataError, match=r"import its folder.*`src=0, dst=1`"):
        gprep.import_(tudataset() / "TINY_A.txt")
    assert pairs(gprep.import_(tudataset() / "TINY_A.txt", src=0, dst=1)[0])[0] == (1, 2)
    with pytest.raises(UsageError, match="is read as a TUDataset"):
        gprep.import_(tudataset(), relabel=True)
