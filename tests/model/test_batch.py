import numpy as np
import pytest
import scipy.sparse
from hypothesis import given

from gprep import DataError, Graph, UsageError, collate
from tests.support.graphs import assert_same_graph, assert_same_graphs, collections, random_graphs

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("empty", [[], np.zeros(0, np.float32), np.zeros((2, 0), np.int64)], ids=repr)
def test_a_one_node_graph_shifts_the_next_graphs_edge(empty):
    batch = collate([Graph(1, empty), Graph(2, [[0], [1]])])
    np.testing.assert_array_equal(batch.edge_index, np.array([[1], [2]]), strict=True)


def test_nodes_without_edges_count():
    batch = collate([Graph(4, [[0], [1]]), Graph(2, [[0], [1]])])
    assert batch.edge_index.tolist() == [[0, 4], [1, 5]]
    assert batch.ptr.tolist() == [0, 4, 6]
    assert batch.edge_ptr.tolist() == [0, 1, 2]
    assert batch.batch.tolist() == [0, 0, 0, 0, 1, 1]
    assert (len(batch), batch.num_nodes, batch.num_edges) == (2, 6, 2)
    assert (batch.node_mask, batch.edge_mask, batch.graph_mask) == (None, None, None)


def test_each_end_of_a_typed_edge_is_shifted_by_its_own_type():
    writes = ("author", "writes", "paper")
    batch = collate([Graph({"author": 1, "paper": 3}, {writes: [[0], [2]]})] * 2)
    assert batch[writes].edge_index.tolist() == [[0, 1], [2, 5]]
    assert batch["author"].batch.tolist() == [0, 1]
    assert batch["paper"].ptr.tolist() == [0, 3, 6]


def test_shifted_ids_may_pass_32_bits():
    large = Graph(2**31 - 1, np.array([[0], [2**31 - 2]], np.int32))
    assert collate([large, large]).edge_index[:, 1].tolist() == [2**31 - 1, 2**32 - 3]


@given(collections(min_size=1))
def test_unbatch_undoes_collate(graphs):
    assert_same_graphs(collate(graphs).unbatch(), graphs)


@given(collections(min_size=3))
def test_batches_among_the_graphs_are_taken_apart(graphs):
    assert_same_graph(collate([collate(graphs[:2]), *graphs[2:]]), collate(iter(graphs)))


def test_the_order_of_attributes_does_not_matter():
    batch = collate([Graph(1, node={"a": [1], "b": [2]}), Graph(1, node={"b": [4], "a": [3]})])
    assert (batch.node["a"].tolist(), batch.node["b"].tolist()) == ([1, 3], [2, 4])


@pytest.mark.parametrize("place", [0, 1])
def test_an_attribute_without_rows_takes_the_others_dtype_and_width(place):
    graphs = [Graph(2, [[0], [1]], edge={"feat": np.array([[1, 2]], np.int8), "note": ["a"]})]
    graphs.insert(place, Graph(1, [], edge={"feat": [], "note": []}))
    batch = collate(graphs)
    np.testing.assert_array_equal(batch.edge["feat"], np.array([[1, 2]], np.int8), strict=True)
    assert batch.edge["note"].tolist() == ["a"]


def test_the_widest_dtype_of_a_kind_wins():
    batch = collate([Graph(1, node={"a": np.array([1], np.int8)}), Graph(1, node={"a": np.array([2**40])})])
    np.testing.assert_array_equal(batch.node["a"], np.array([1, 2**40]), strict=True)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ({}, "It lacks the node attribute 'feat', which graph 0 has. Give every graph the same"),
        ({"feat": [[1, 2]], "more": [1]}, "It has the node attribute 'more', which graph 0 lacks"),
        ({"feat": [[1, 2, 3]]}, r".*'feat' has rows of shape \(3,\), but \(2,\) in graph 0. Pad or reshape"),
        ({"feat": [[1.5, 2]]}, r".*'feat' holds dense floats .* but dense integers .* in graph 0. Convert one"),
        ({"feat": np.array([[1, 2]], np.uint64)}, ".*'feat' holds .*uint64.* but .*int64"),
        ({"feat": scipy.sparse.csr_array([[1, 2]])}, ".*'feat' holds sparse integers .* but dense integers"),
        ({"feat": ["text"]}, ".*'feat' holds strings"),
    ],
)
def test_attributes_that_disagree_name_the_graph_and_the_fix(node, message):
    good = Graph(1, node={"feat": [[1, 2]]})
    with pytest.raises(DataError, match=f"^Graph 2: {message}"):
        collate([good, good, Graph(1, node=node)])


def test_types_that_disagree_name_the_graph():
    with pytest.raises(DataError, match="Graph 1: It lacks the type 'paper'"):
        collate([Graph({"author": 1, "paper": 1}), Graph({"author": 1})])


def test_a_graph_that_was_changed_is_checked_again():
    graphs = random_graphs(2, num_nodes=3)
    graphs[1].node["year"] = np.arange(2)
    with pytest.raises(DataError, match=r"Graph 1: .*'year' has shape \(2,\); expected 3 rows"):
        collate(graphs)


def test_what_is_no_graph_is_named():
    with pytest.raises(DataError, match="Graph 1: It is of type tuple"):
        collate([Graph(1), (Graph(1), 0)])
    with pytest.raises(UsageError, match="no graphs"):
        collate([])


def test_indexing_a_batch_by_number_points_to_unbatch():
    with pytest.raises(UsageError, match=r"call unbatch\(\)"):
        collate([Graph(1)])[0]
