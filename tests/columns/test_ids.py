import pytest

from gprep import DataError, GprepWarning, UsageError
from tests.support.files import lists, named_pairs, pairs, table

SPARSE = "100,5\n5,70\n"


def test_integer_ids_stay_with_a_warning_if_most_are_unused(read):
    with pytest.warns(GprepWarning, match=r"3 of the ids 0 to 100 have an edge.*`relabel=True`"):
        graph = read(SPARSE)
    assert (graph.num_nodes, pairs(graph), lists(graph.node)) == (101, [(100, 5), (5, 70)], {})


def test_relabelling_keeps_the_order_and_the_ids(read):
    graph = read(SPARSE, relabel=True)
    assert (graph.num_nodes, pairs(graph), lists(graph.node)) == (3, [(2, 0), (0, 1)], {"orig_id": [5, 70, 100]})


def test_num_nodes_states_the_count_and_bounds_the_ids(read):
    assert read(SPARSE, num_nodes=500).num_nodes == 500
    with pytest.raises(
        DataError, match=r"line 1: node 100 does not exist; `num_nodes` gives 100 nodes \(ids 0 to 99\)"
    ):
        read(SPARSE, num_nodes=100)
    with pytest.raises(UsageError, match="has strings"):
        read("src,dst\na,b\n", num_nodes=2)


def test_a_graph_may_have_no_edges(read):
    graph = read("src,dst\n", num_nodes=3)
    assert (graph.num_nodes, graph.edge_index.shape) == (3, (2, 0))


def test_ids_widen_past_32_bits_in_a_late_block(read, small_blocks):
    edges = [(1, 2)] * 50 + [(2**31, 0)]
    assert pairs(read(table(edges), num_nodes=2**31 + 1)) == edges


def test_large_integers_keep_every_digit(read):
    edges = [(2**53 + 1, 2**53), (2**63 - 1, -(2**63))]
    assert named_pairs(read(table(edges), relabel=True)) == edges
    assert named_pairs(read(f"{2**53 + 1}.0,1.0\n", relabel=True)) == [(2**53 + 1, 1)]
    assert named_pairs(read(f"src,dst\n{2**64 + 1},{2**64}\n")) == [(str(2**64 + 1), str(2**64))]
    with pytest.raises(DataError, match=r"too large to count nodes up to. Pass `relabel=True`"):
        read(f"{2**60},1\n")


def test_string_ids_are_numbered_in_sorted_order(read):
    graph = read("src,dst\nNA,null\n図,NA\n007,7\n図,a\na,a\n", na="")
    assert lists(graph.node) == {"orig_id": ["007", "7", "NA", "a", "null", "図"]}
    assert pairs(graph) == [(2, 4), (5, 2), (0, 1), (5, 3), (3, 3)]


@pytest.mark.parametrize("other", ["josé lee", "Jose\u0301 Lee", "José\xa0Lee", "José Lee.", "\uff2aosé Lee"])
def test_ids_that_look_alike_stay_apart_with_a_warning(read, other):
    with pytest.warns(GprepWarning, match="look alike, but are kept as two nodes"):
        assert named_pairs(read(f"src,dst\nJosé Lee,Bo\nBo,{other}\n")) == [("José Lee", "Bo"), ("Bo", other)]
