"""New edges get the dataset's steps, and end up where preparing all the files together puts them."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gprep
from gprep import DataError, UsageError
from gprep.dataset.dataset import snapshot_of
from gprep.ops.sorting import sort
from tests.support import archives
from tests.support.datasets import file_bytes, tiny_blocks
from tests.support.files import lists, named_pairs, pairs, typed_pairs
from tests.support.new_data import contents, few_examples

pytestmark = pytest.mark.filterwarnings("ignore::gprep.errors.GprepWarning")
SCHEMA = pa.schema({"src": pa.string(), "dst": pa.string(), "time": pa.int64(), "w": pa.int64(), "note": pa.string()})
NODES = st.sampled_from("abcde")
EDGES = st.lists(st.tuples(NODES, NODES, st.integers(0, 2), st.integers(0, 2), st.sampled_from("xy")), min_size=4)
FILL = {"time": 9, "w": 9, "note": "loop"}
RULES = {
    "default": {},
    "by source": {"rows": "src"},
    "first": {"reduce": "first"},
    "last": {"keys": (), "reduce": "last"},
    "sum": {"reduce": {"w": "sum", "*": "first"}},
    "undirected": {"undirected": True, "reduce": {"w": "max", "*": "first"}, "drop": "note"},
    "no loops": {"self_loops": "drop"},
    "loops": {"self_loops": "add", "fill": FILL},
}


def table(rows):
    return pa.Table.from_pylist([dict(zip(SCHEMA.names, row, strict=True)) for row in rows], SCHEMA)


@pytest.mark.parametrize("rule", RULES)
@few_examples
@given(old=EDGES, first=EDGES, second=EDGES)
def test_pieces_equal_one_append_and_one_prepare(rule, old, first, second):
    dataset = gprep.prepare(table(old), **RULES[rule])
    with tiny_blocks(1024):
        in_pieces = gprep.append(gprep.append(dataset, table(first)), table(second))
    at_once = gprep.append(dataset, table(first + second))
    expected = contents(gprep.prepare(table(old + first + second), **RULES[rule]))
    assert contents(gprep.validate(in_pieces)) == contents(at_once) == expected
    assert snapshot_of(in_pieces).manifest.edges[0].order.rows == RULES[rule].get("rows", "dst")


@few_examples
@given(old=EDGES, new=EDGES)
def test_without_dedup_every_edge_stays_and_old_ones_come_first(old, new):
    graph = gprep.validate(gprep.append(gprep.csr(gprep.import_(table(old))), table(new)))[0]
    number = {name: place for place, name in enumerate(lists(graph.node)["orig_id"])}
    found = [
        (*pair, *row)
        for pair, *row in zip(named_pairs(graph), *map(lists(graph.edge).get, SCHEMA.names[2:]), strict=True)
    ]
    assert found == sorted(old + new, key=lambda row: (number[row[1]], number[row[0]], row[2]))


def test_a_large_merge_is_that_of_a_set_whatever_the_blocks(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    old, new = (rng.integers(0, top, (2, size)) ** 2 // top for top, size in ((300, 20_000), (340, 2_000)))
    dataset = gprep.prepare(pa.table({"src": old[0], "dst": old[1]}), undirected=True, count=3)
    sorted_counts, pieces = [], sort.pieces
    monkeypatch.setattr(
        sort, "pieces", lambda job, engine: sorted_counts.append(job.edges.count) or pieces(job, engine)
    )
    result = gprep.append(dataset, more := pa.table({"src": new[0], "dst": new[1]}), threads=1)
    both = np.hstack([old, new, old[::-1], new[::-1]])
    assert pairs(result[0]) == sorted(set(map(tuple, both.T.tolist())), key=lambda pair: pair[::-1])
    assert (sorted_counts, len(result.shards)) == ([2_000], 3)
    monkeypatch.setattr("gprep.steps.append.merge._READ_AT_ONCE", 2)
    with tiny_blocks(4096):
        again = gprep.append(dataset, more, threads=3, root=tmp_path / "other")
    assert file_bytes(again) == file_bytes(result)


def test_a_graph_that_came_with_its_reverses_gets_those_of_new_edges(tmp_path):
    files = {"raw/edge.csv.gz": "0,1\n", "raw/num-node-list.csv.gz": "3\n", "raw/num-edge-list.csv.gz": "1\n"}
    archives.write_tree(tmp_path / "ogbn_products", files)
    dataset, new = gprep.fetch("ogbn-products", mirror=tmp_path), pa.table({"src": [1, 0, 2], "dst": [2, 2, 0]})
    expected = Counter([(0, 1), (1, 0), (1, 2), (2, 1), (0, 2), (2, 0)])
    for start in (dataset, gprep.csr(dataset), gprep.prepare(dataset)):
        assert Counter(pairs(gprep.append(start, new)[0])) == expected


def test_edge_attributes_are_scaled_and_cast_before_they_are_compared(file):
    dataset = gprep.prepare(file("src,dst,a,b\n0,1,1,5\n1,2,3,7\n"), features="a,b")
    dataset = gprep.cast(gprep.normalize(dataset), "bfloat16")
    graph = gprep.append(dataset, file("src,dst,a,b\n0,1,1,5\n0,1,4,6\n"))[0]
    assert (pairs(graph), lists(graph.edge)) == ([(0, 1), (0, 1), (1, 2)], {"feat": [[-1, -1], [2, 0], [1, 1]]})


@pytest.mark.parametrize(("rule", "why"), [("mean", "is a mean from"), ("sum", "was normalized after")])
def test_a_merge_that_needs_what_is_not_stored_is_refused(file, rule, why):
    dataset = gprep.prepare(file("src,dst,w\n0,1,1\n0,1,3\n1,0,6\n"), reduce=rule)
    dataset = gprep.normalize(dataset, attribute="w") if rule == "sum" else dataset
    with pytest.raises(DataError, match=f"'w' {why}"):
        gprep.append(dataset, file("src,dst,w\n0,1,5\n"))
    assert (
        lists(gprep.append(dataset, file("src,dst,w\n0,0,2\n0,0,6\n"))[0].edge)["w"][0] == {"mean": 4, "sum": 3}[rule]
    )


def test_an_attribute_that_one_side_lacks_tells_no_edges_apart(file):
    dataset = gprep.attach(gprep.prepare(file("0,1\n"), self_loops="add"), edge_attr={"score": [1.0, 2, 3]})
    graph = gprep.validate(gprep.append(dataset, file("src,dst,fee\n0,1,7\n1,2,8\n")))[0]
    assert pairs(graph) == [(0, 0), (0, 1), (1, 1), (1, 2), (2, 2)]
    assert lists(graph.edge)["score"][:3] == [1, 2, 3] and np.isnan(graph.edge["score"][3:]).all()
    np.testing.assert_equal(lists(graph.edge)["fee"], [np.nan, 7, np.nan, 8, np.nan])


def test_a_sum_from_a_later_dedup_grows(file):
    dataset = gprep.dedup(gprep.prepare(file("src,dst,w\n0,1,2\n0,1,3\n")), reduce="sum")
    assert lists(gprep.append(dataset, file("src,dst,w\n0,1,5\n"))[0].edge) == {"w": [10]}


ORDERS = {
    "scaled first": lambda ds: gprep.cast(gprep.propagate(gprep.normalize(ds)), "float16"),
    "scaled later": lambda ds: gprep.normalize(gprep.propagate(ds)),
    "hops scaled": lambda ds: gprep.normalize(gprep.propagate(ds), attribute="feat_hop2"),
}


@pytest.mark.parametrize("order", ORDERS)
def test_hops_are_brought_up_to_date(file, order):
    raw = np.array([[1.0, 5], [2, 3], [6, 4], [9, 9]])
    nodes = [pa.table({"id": ids, "a": raw[ids, 0], "b": raw[ids, 1]}) for ids in ([0, 1, 2], [3])]

    def two_hops(x, edges):
        adjacency = np.eye(len(x))
        adjacency[tuple(np.array(edges).T)] = adjacency[tuple(np.array(edges).T[::-1])] = 1
        scale = adjacency.sum(1) ** -0.5
        return np.linalg.matrix_power(scale[:, None] * adjacency * scale, 2) @ x

    dataset = ORDERS[order](gprep.prepare(file("0,1\n1,2\n"), nodes=nodes[0], undirected=True))
    node = gprep.validate(gprep.append(dataset, file("3,0\n"), nodes=nodes[1]))[0].node
    x = (raw - raw[:3].mean(0)) / raw[:3].std(0) if order == "scaled first" else raw
    expected, old = two_hops(x, [(0, 1), (1, 2), (3, 0)]), two_hops(x[:3], [(0, 1), (1, 2)])
    expected = (expected - old.mean(0)) / old.std(0) if order == "hops scaled" else expected
    np.testing.assert_allclose(node["feat_hop2"][:], expected, rtol=1e-4, atol=3e-3 if order == "scaled first" else 0)
    assert (list(node), node["feat_hop2"].dtype) == (list(dataset[0].node), dataset[0].node["feat_hop2"].dtype)


def test_hops_of_values_that_are_gone_say_what_to_run(file):
    dataset = gprep.propagate(gprep.import_(file("0,1\n"), nodes=file("id,a,b\n0,1,2\n1,3,4\n")))
    dataset = gprep.normalize(dataset, method="l2")
    with pytest.raises(UsageError, match=r"Run `gprep.propagate` again|propagate` again"):
        gprep.append(dataset, file("1,0\n"))
    assert gprep.append(gprep.propagate(dataset), file("1,0\n")).num_edges == 2


@pytest.fixture
def events(file):
    rows = "".join(f"u{n % 4},i{n % 5},{n}\n" for n in range(20))
    return gprep.prepare(
        file(f"user,item,time\n{rows}"), src_type="user", edge_type="buys", dst_type="item", reverse="rev"
    )


@pytest.mark.parametrize("by", [None, "time"])
def test_a_held_out_link_is_refused(events, by):
    dataset = gprep.split(events, on="edges", by=by)
    test, ids = dataset.splits["test"], {name: dataset[0][name].node["orig_id"] for name in ("user", "item")}
    link = {"user": ids["user"][test["head"][:1]].tolist(), "item": ids["item"][test["tail"][:1]].tolist()}
    with pytest.raises(
        DataError, match=f"from '{link['user'][0]}' to '{link['item'][0]}' is a link of the split .*/test"
    ):
        gprep.append(dataset, pa.table(link | {"time": test["time"][:1]}))
    with pytest.raises(DataError, match="is a link of the split"):
        gprep.append(dataset, pa.table(link | {"time": test["time"][:1]}), edge_type="rev", src="item", dst="user")
    assert gprep.append(dataset, pa.table(link | {"time": [-1]})).num_edges == dataset.num_edges + 2


def test_so_is_its_reverse_where_links_have_no_direction(file):
    dataset = gprep.split(
        gprep.prepare(file("".join(f"{n},{n + 1}\n" for n in range(20))), undirected=True), on="edges"
    )
    src, dst = dataset.splits["valid"]["edge"][0].tolist()
    with pytest.raises(DataError, match=f"from {dst} to {src} is a link of the split random/valid"):
        gprep.append(dataset, file(f"30,31\n{dst},{src}\n"))


def test_events_from_the_first_cut_on_become_history(events, file):
    dataset = gprep.split(events, on="edges", by="time")
    since = int(dataset.splits["valid"]["time"].min())
    result = gprep.append(dataset, file(f"user,item,time\nu0,new,{since - 1}\nu0,new,{since}\nnew,i0,50\nnew,i0,50\n"))
    result, before = gprep.validate(result), typed_pairs(dataset[0])
    assert Counter(typed_pairs(result[0])["user", "buys", "item"]) == Counter(
        [*before["user", "buys", "item"], ("u0", "new")]
    )
    assert (result.report["added_edges"], result.report["added_history"]) == (2, 4)
    seed = {"user": result.index_of(["new"], "user")}
    for time, expected in ((50, 0), (51, 1)):
        batch = gprep.sample(result, seed, [-1], before=[time])
        assert batch["item", "rev", "user"].num_edges == expected


def test_a_column_of_splits_extends_the_link_splits(file):
    dataset = gprep.prepare(file("src,dst,kind,split\n0,1,b,train\n1,2,b,test\n"), relation="kind")
    result = gprep.validate(
        gprep.append(dataset, file("src,dst,kind,split\n2,3,a,train\n3,0,a,test\n0,3,b,val\n0,2,b,\n"))
    )
    assert sorted(pairs(result[0])) == [(0, 1), (0, 2), (2, 3)]
    assert list(result.splits) == ["train", "valid", "test"]
    assert lists(result.splits["test"]) == {"edge": [[1, 2], [3, 0]], "reltype": [0, 1]}
    with pytest.raises(UsageError, match="were not split by one"):
        gprep.append(gprep.import_(file("0,1\n")), file("src,dst,split\n0,2,test\n"))
