"""Graphs from other libraries, in memory or in their files."""

import gzip
from collections import Counter

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Data, HeteroData
from torch_geometric.datasets import KarateClub
from torch_geometric.utils import to_networkx

import gprep

WRITERS = {"graphml": nx.write_graphml, "gml": nx.write_gml, "gexf": nx.write_gexf, "net": nx.write_pajek}
KINDS = [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph]
GRAPHML = """<?xml version="1.0" encoding="UTF-8"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="d0" for="node" attr.name="size" attr.type="double"><default>7</default></key>
<graph edgedefault="directed">
<node id="a"><data key="d0">1.5</data></node>
<node id="b"/>
<edge source="a" target="b"/>
</graph>
</graphml>
"""


def edges_of(dataset, *names):
    graph = dataset[0]
    ids = graph.node["orig_id"][:]
    return Counter(zip(*ids[graph.edge_index].tolist(), *(graph.edge[name][:].tolist() for name in names), strict=True))


def weighted(kind, pairs):
    graph = kind()
    graph.add_nodes_from(f"n{node}" for node in range(6))
    graph.add_weighted_edges_from((f"n{src}", f"n{dst}", at + 0.5) for at, (src, dst) in enumerate(pairs))
    return graph


@given(st.sampled_from(KINDS), st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1))
def test_edges_are_those_of_the_directed_graph(kind, pairs):
    source = weighted(kind, pairs)
    dataset = gprep.import_(source)
    assert dataset[0].node["orig_id"][:].tolist() == list(source)
    assert edges_of(dataset, "weight") == Counter(source.to_directed().edges(data="weight"))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("suffix", WRITERS)
def test_files(tmp_path, suffix, kind):
    source = weighted(kind, [(0, 1), (1, 0), (2, 2), (3, 1), (0, 1)])
    WRITERS[suffix](source, path := tmp_path / f"graph.{suffix}")
    (packed := tmp_path / "graph.gz").write_bytes(gzip.compress(path.read_bytes()))
    for dataset in (gprep.prepare(path), gprep.import_(packed)):
        assert dataset[0].node["orig_id"][:].tolist() == list(source)
        assert edges_of(dataset, "weight") == Counter(source.to_directed().edges(data="weight"))


@pytest.mark.filterwarnings("ignore:.*empty cells are NaN")
def test_attributes_that_some_lack_are_missing():
    source = nx.Graph(title="Club")
    source.add_node(30, age=3, club="A", train_mask=True, note={"k": 1}, label=1)
    source.add_node(10, train_mask=False, note=4)
    source.add_edge(30, 10, since=1999)
    source.add_edge(10, 20)
    dataset = gprep.import_(source)
    node = dataset[0].node
    assert (node["orig_id"][:].tolist(), dataset.splits["train"].tolist()) == ([30, 10, 20], [0])
    np.testing.assert_array_equal(node["feat"], [[3], [np.nan], [np.nan]])
    np.testing.assert_array_equal(node["label"], [1, np.nan, np.nan])
    np.testing.assert_array_equal(dataset[0].edge["since"], [1999, np.nan, 1999, np.nan])
    assert (node["club"][:].tolist(), node["note"][:].tolist()) == (["A", "", ""], ['{"k": 1}', "4", ""])
    assert dataset[0].graph["title"] == "Club"
    assert gprep.import_(source, label="club", drop="label")[0].node["label"].categories == ["A"]
    assert gprep.import_(source, features="club")[0].node["feat"].columns == ["club=A"]


def test_names_of_any_kind():
    assert gprep.prepare(nx.grid_2d_graph(1, 2))[0].node["orig_id"][:].tolist() == ["(0, 0)", "(0, 1)"]
    assert edges_of(gprep.import_(nx.DiGraph([("NULL", "07"), ("07", 7)]))) == {("NULL", "07"): 1, ("07", "7"): 1}
    assert gprep.import_(nx.empty_graph(3)).num_nodes == 3
    with pytest.raises(gprep.DataError, match="1 and '1'"):
        gprep.import_(nx.Graph([(1, "1")]))


def test_coordinates_are_no_label():
    source = nx.path_graph(2)
    nx.set_node_attributes(source, {0: {"x": 0.5, "y": 1.5}, 1: {"x": 2.5, "y": 3.5}})
    assert gprep.import_(source)[0].node["feat"][:].tolist() == [[0.5, 1.5], [2.5, 3.5]]


def test_pyg_and_its_networkx_agree():
    data = KarateClub()[0]
    for source in (data, KarateClub(), to_networkx(data, ["x", "y", "train_mask"], to_undirected=True)):
        dataset = gprep.prepare(source)
        assert sorted(dataset[0].edge_index.T.tolist()) == sorted(data.edge_index.T.tolist())
        np.testing.assert_array_equal(dataset[0].node["feat"], data.x)
        np.testing.assert_array_equal(dataset[0].node["label"], data.y)
        assert dataset.splits["train"].tolist() == data.train_mask.nonzero()[:, 0].tolist()


def test_typed_graphs_and_collections_of_pyg():
    data = HeteroData(a={"x": torch.ones(2, 1), "val_mask": torch.tensor([False, True])}, b={"num_nodes": 1})
    data["a", "to", "b"].edge_index = torch.tensor([[1], [0]])
    dataset = gprep.import_(data, name="typed")
    assert (gprep.open("typed").path, dataset.splits["valid"]["a"].tolist()) == (dataset.path, [1])
    assert len(gprep.prepare([Data(num_nodes=2), Data(num_nodes=3)])) == 2
    with pytest.raises(gprep.UsageError, match="features` is for tables"):
        gprep.import_(data, features="x")


@pytest.mark.parametrize("form", [scipy.sparse.csr_array, scipy.sparse.csc_matrix, scipy.sparse.lil_matrix])
def test_a_matrix_of_scipy(form):
    dense = np.array([[0, 2, 0], [0, 3, 0], [0, 0, 0.0]])
    graph = gprep.prepare(form(dense))[0]
    assert (graph.num_nodes, graph.edge_index.tolist(), graph.edge["weight"][:].tolist()) == (
        3,
        [[0, 1], [1, 1]],
        [2, 3],
    )
    with pytest.raises(gprep.DataError, match="square"):
        gprep.import_(form(dense[:2]))


def test_graphmls_defaults(read):
    assert read(GRAPHML).node["feat"][:].tolist() == [[1.5], [7]]


def test_gml_with_a_repeated_edge_and_label(read):
    nodes = 'node [ id 5 label "é" ] node [ id 6 label "é" ]'
    graph = read(f'Creator "Us"\ngraph [\n directed 1\n {nodes}\n' + "edge [ source 5 target 6 ]\n" * 2 + "]")
    assert (graph.node["orig_id"][:].tolist(), graph.node["name"][:].tolist()) == ([5, 6], ["é", "é"])
    assert graph.edge_index.tolist() == [[0, 0], [1, 1]]


def test_pajek_with_every_kind_of_section(file):
    text = '% Note\n*Vertices 4\n1 O\'Neil 0.5 1\n2 "B b" 1 2\n*Arcs\n1 2 3\n*Edges\n2 3 1\n*Arcslist\n4 1 2\n'
    dataset = gprep.import_(file(text.replace("\n", "\r\n")))
    assert edges_of(dataset) == Counter([("O'Neil", "B b"), ("B b", "3"), ("3", "B b"), ("4", "O'Neil"), ("4", "B b")])
    assert dataset[0].node["pos"][:2].tolist() == [[0.5, 1], [1, 2]]
    assert edges_of(gprep.import_(file("*Vertices 2\n*Matrix\n0 0.5\n0 0\n")), "weight") == {("1", "2", 0.5): 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GRAPHML.replace("</node>", "</nod>"), "line 5: this is not XML"),
        (GRAPHML.replace("1.5", "big"), "line 5: .*'big'"),
        (GRAPHML.replace('key="d0"', 'key="d9"'), "line 5: .*d9"),
        (GRAPHML.replace(' target="b"', ""), "line 7: this edge needs"),
        (GRAPHML.replace("<edge ", '<edge directed="false" '), "line 7: directed and undirected"),
        (GRAPHML.replace("</graph>", "</graph><graph/>"), "line 8: a second graph"),
        (GRAPHML.replace("<graphml ", '<!DOCTYPE graphml [<!ENTITY e "1">]><graphml '), "line 2: .*entity 'e'"),
        (GRAPHML.replace("<graphml ", '<!DOCTYPE graphml [<!ENTITY e SYSTEM "in.txt">]><graphml '), "entity 'e'"),
        ("graph [\n node [ id 1 ]\n node [ id = ]\n]", "line 3: "),
        ("graph [\n node [ id 1 ]\n edge [ source 1 target 2 ]\n]", "line 3: .*undefined target"),
        ("*Vertices 2\n*Edges\n1 3\n", "line 3: .*vertex '3' does not exist"),
        ("*Vertices 99999999999\n", "line 1: .*limit"),
    ],
)
def test_a_malformed_file_is_refused_with_its_line(read, text, message):
    with pytest.raises(gprep.DataError, match=message):
        read(text)


@pytest.mark.parametrize("packed", [bytes, gzip.compress])
def test_a_file_too_large_for_the_budget(file, packed):
    with pytest.raises(gprep.UsageError, match="NetworkX holds whole"):
        gprep.import_(file(packed(GRAPHML.encode() + b" " * (16 << 20))), memory="384MiB")


def test_appending_a_larger_matrix_adds_all_its_nodes():
    old = gprep.prepare(scipy.sparse.csr_array([[0, 1.0], [0, 0]]))
    assert gprep.append(old, scipy.sparse.coo_array(([2.0], ([2], [0])), (5, 5))).num_nodes == 5
