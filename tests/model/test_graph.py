import pickle

import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given

import gprep
from gprep import DataError, Graph, UsageError
from tests.support.graphs import assert_same_graph, graphs

WRITES = ("author", "writes", "paper")


@pytest.mark.parametrize(
    "empty",
    [None, [], [[], []], (), np.zeros(0), np.zeros((0, 2)), np.zeros((2, 0), np.float32), torch.tensor([])],
    ids=repr,
)
def test_any_empty_edge_index_becomes_two_rows_of_integers(empty):
    edge_index = Graph(3, empty).edge_index
    assert (edge_index.shape, edge_index.dtype) == ((2, 0), np.int64)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32, np.uint64, np.float32])
def test_whole_ids_of_any_dtype_are_taken(dtype):
    edge_index = Graph(3, np.array([[0, 1], [2, 2]], dtype)).edge_index
    assert edge_index.dtype in (np.int32, np.int64)
    assert edge_index.tolist() == [[0, 1], [2, 2]]


@pytest.mark.parametrize(
    ("edge_index", "message"),
    [
        ([0, 1], r"shape \(2,\).*\[\[source\], \[destination\]\]"),
        ([[0, 1]], r"shape \(1, 2\).*transpose it"),
        ([[0, 1], [1, 2], [2, 0]], r"shape \(3, 2\).*transpose it"),
        ([[0.5], [1]], r"holds 0.5.*whole numbers"),
        ([[np.nan], [1]], "holds nan"),
        ([[0], [np.inf]], "node inf does not exist"),
        ([[True], [False]], "must be integers"),
        ([["a"], ["b"]], "edge_index has shape|must be integers"),
        ([[0, 1], [1]], "rows of different lengths"),
        ([[0, 1], [1, 3]], r"edge 1: node 3 does not exist; the graph has 3 nodes \(ids 0 to 2\)"),
        (scipy.sparse.eye_array(2, dtype=int), "is a sparse matrix.*Pass its coordinates"),
        ([[-1], [1]], "node -1 does not exist"),
    ],
)
def test_a_bad_edge_index_is_refused_with_the_fix(edge_index, message):
    with pytest.raises(DataError, match=message):
        Graph(3, edge_index)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"num_nodes": -1}, "num_nodes is -1"),
        ({"num_nodes": 2.5}, "num_nodes is 2.5"),
        ({"node": {"feat": [1, 2]}}, r"node attribute 'feat' has shape \(2,\); expected 3 rows"),
        ({"num_nodes": torch.tensor(2.0)}, "num_nodes is tensor"),
        ({"node": np.ones((3, 2))}, "node attributes are of type ndarray; name each"),
        ({"num_nodes": {"paper": 3}, "node": {"paper": np.ones(3)}}, "paper attributes are of type ndarray"),
        ({"node": {"feat": 1}}, "expected 3 rows"),
        ({"edge": {"w": [1]}}, r"edge attribute 'w' has shape \(1,\); expected 0 rows"),
        ({"node": {0: [1, 2, 3]}}, "needs a string as its name"),
        ({"node": {"feat": [[1], [2, 3], []]}}, "rows of different lengths"),
        ({"node": {"feat": [1, "a", 2]}}, "mixes numbers with text"),
        ({"node": {"feat": ["a", None, "b"]}}, "dtype object"),
        ({"node": {"feat": np.zeros(3, complex)}}, "dtype complex128"),
        ({"node": {"feat": torch.ones(3, dtype=torch.complex64).to_sparse()}}, "dtype complex64"),
        ({"graph": {"tokens": [["a"], ["b"]]}}, "list of lists of text"),
        ({"edge_index": {WRITES: []}}, "num_nodes must be keyed by node type"),
        ({"num_nodes": {"paper": 1}, "edge_index": [[0], [0]]}, "edge_index must be keyed by edge type"),
        ({"num_nodes": {"paper": 1}, "edge_index": {WRITES: []}}, "needs a count of 'author' nodes"),
        ({"num_nodes": {"paper": 1}, "edge_index": {"cites": []}}, r"is not \(source type, relation"),
    ],
)
def test_bad_parts_are_named(arguments, message):
    with pytest.raises(DataError, match=message):
        Graph(**{"num_nodes": 3, **arguments})


def test_a_role_is_never_guessed_from_a_length():
    graph = Graph(2, [[0, 1], [1, 0]], node={"a": [1, 2]}, edge={"a": [3, 4]}, graph={"a": [5, 6]})
    batch = gprep.collate([graph, graph])
    assert batch.node["a"].tolist() == [1, 2, 1, 2]
    assert batch.edge["a"].tolist() == [3, 4, 3, 4]
    assert batch.graph["a"].tolist() == [[5, 6], [5, 6]]


def test_arrays_and_tensors_are_shared():
    array, tensor = np.ones((2, 3)), torch.ones(2, 3, requires_grad=True)
    graph = Graph(2, node={"array": array, "tensor": tensor})
    assert graph.node["array"] is array
    assert graph.node["tensor"].ctypes.data == tensor.data_ptr()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn])
def test_floats_that_numpy_lacks_and_foreign_byte_order_keep_their_values(dtype):
    graph = Graph(2, node={"half": torch.tensor([1.5, -2]).to(dtype), "big": np.array([1, 2], ">i4")})
    np.testing.assert_array_equal(graph.node["half"], np.array([1.5, -2], np.float32), strict=True)
    np.testing.assert_array_equal(graph.node["big"], np.array([1, 2], np.int32), strict=True)


def test_a_typed_graph_is_read_by_type():
    graph = Graph({"author": 1, "paper": 3}, {WRITES: [[0], [2]]}, node={"paper": {"year": [1, 2, 3]}})
    assert (graph.typed, graph.num_nodes, graph.num_edges) == (True, 4, 1)
    assert graph["paper"].node["year"].tolist() == [1, 2, 3]
    assert ("paper" in graph, WRITES in graph, "venue" in graph) == (True, True, False)
    assert graph[WRITES].csr().shape == (3, 1)
    with pytest.raises(UsageError, match="2 node types"):
        _ = graph.node
    with pytest.raises(KeyError, match="Did you mean paper"):
        graph["papers"]
    with pytest.raises(KeyError, match="Did you mean year"):
        graph["paper"].node["years"]


def test_each_end_of_a_typed_edge_is_checked_against_its_own_type():
    with pytest.raises(DataError, match=r"edge_index of \('author', 'writes', 'paper'\), edge 0: node 2"):
        Graph({"author": 1, "paper": 3}, {WRITES: [[2], [0]]})


@given(graphs(typed=False, kinds=()))
def test_csr_equals_scipy(graph):
    source, destination = graph.edge_index
    shape = graph.num_nodes, graph.num_nodes
    expected = scipy.sparse.coo_array((np.ones(len(source)), (destination, source)), shape).toarray()
    np.testing.assert_array_equal(gprep.convert(graph.csr(), "scipy").toarray(), expected)
    np.testing.assert_array_equal(gprep.convert(graph.csr("src"), "scipy").toarray(), expected.T)
    adjacency = graph.csr()
    np.testing.assert_array_equal(
        adjacency.indices, source if adjacency.edge_ids is None else source[adjacency.edge_ids]
    )


@given(graphs())
def test_a_graph_pickles(graph):
    assert_same_graph(pickle.loads(pickle.dumps(graph)), graph)
