import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import gprep
from tests.support.cli import invoke, invoke_json
from tests.support.datasets import edge_list, file_bytes, stored, tiny_blocks, with_keys
from tests.support.edge_reference import RULES, deduplicated, edges_of
from tests.support.graphs import assert_same_attributes, collections

quiet = pytest.mark.filterwarnings("ignore:The copies of", "ignore:The two directions")


@pytest.fixture
def collab(tmp_path):
    return stored(tmp_path, num_nodes=2, edge_index=[[0, 0], [1, 1]], edge={"weight": [1, 2], "year": [2010, 2012]})


def test_int32_ids_do_not_overflow(tmp_path):
    dataset = stored(tmp_path, num_nodes=50_000, edge_index=np.array([[1, 49_999], [2, 3]], np.int32))
    assert edge_list(gprep.dedup(dataset)[0]) == [(1, 2), (49_999, 3)]


@pytest.mark.parametrize("rows", ["src", "dst"])
def test_each_edge_keeps_its_own_year(rows, tmp_path):
    dataset = stored(tmp_path, num_nodes=3, edge_index=[[2, 0], [0, 1]], edge={"year": [1999, 2010]})
    assert set(edge_list(gprep.csr(gprep.dedup(dataset), rows=rows)[0], "year")) == {(2, 0, 1999), (0, 1, 2010)}


def test_a_key_keeps_parallel_edges_apart(collab):
    result = invoke_json("dedup", collab.path, "--key", "year")
    assert result["removed"] == 0
    assert edge_list(gprep.open(result["path"])[0], "weight", "year") == [(0, 1, 1, 2010), (0, 1, 2, 2012)]


def test_a_rule_applies_to_its_attribute_alone_and_reuse_repeats_the_warning(collab):
    for _ in range(2):
        result = invoke("dedup", collab.path, "--no-key", "--reduce", "weight=sum")
        assert "The copies of 1 edge disagreed in 'year'" in result.stderr
        assert edge_list(gprep.open(result.stdout.strip())[0], "weight", "year") == [(0, 1, 3, 2010)]
    assert "Reusing" in result.stderr


def test_undirected_doubles_nothing(tmp_path):
    dataset = stored(tmp_path, num_nodes=2, edge_index=[[0, 1], [1, 0]], edge={"category": [3, 3]})
    result = gprep.dedup(dataset, undirected=True, reduce={"category": "sum"})
    assert edge_list(result[0], "category") == [(1, 0, 3), (0, 1, 3)]


@pytest.mark.parametrize(("rule", "expected"), [("min", 1), ("max", 9), ("mean", 5)])
def test_symmetric_rules_cover_both_directions(rule, expected, tmp_path):
    dataset = stored(tmp_path, num_nodes=2, edge_index=[[0, 1], [1, 0]], edge={"w": [1, 9]})
    result = gprep.dedup(dataset, undirected=True, reduce={"w": rule})
    assert edge_list(result[0], "w") == [(1, 0, expected), (0, 1, expected)]


@pytest.mark.parametrize("reduce", [{}, {"w": "sum"}, {"w": "last"}])
def test_other_rules_warn_if_the_directions_disagree(reduce, tmp_path):
    dataset = stored(tmp_path, num_nodes=3, edge_index=[[0, 1, 1, 2], [1, 0, 2, 1]], edge={"w": [1, 9, 4, 4]})
    with pytest.warns(gprep.GprepWarning, match="The two directions of 1 edge disagree in 'w'"):
        result = gprep.dedup(dataset, undirected=True, reduce=reduce)
    assert edge_list(result[0], "w") == [(1, 0, 9), (0, 1, 1), (2, 1, 4), (1, 2, 4)]


def test_added_loops_are_filled_and_have_no_original_id(collab):
    result = gprep.dedup(collab, keys=["year"], self_loops="add", fill={"weight": 1, "year": 0}, keep_ids=True)
    assert edge_list(result[0], "year", "orig_id") == [(0, 0, 0, -1), (0, 1, 2010, 0), (0, 1, 2012, 1), (1, 1, 0, -1)]
    assert (result.report["removed"], result.report["added"]) == (0, 2)


def test_sums_widen_or_fail_but_never_wrap(tmp_path):
    def summed(values):
        dataset = stored(tmp_path, num_nodes=1, edge_index=[[0, 0], [0, 0]], edge={"w": values})
        return edge_list(gprep.dedup(dataset, reduce={"w": "sum"})[0], "w")[0][2]

    assert summed(np.array([200, 200], np.uint8)) == 400
    with pytest.raises(gprep.DataError, match="does not fit int64"):
        summed(np.array([2**62, 2**62]))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--key yaer", "Did you mean year?"),
        ("--reduce weight=total", "Unknown rule 'total'"),
        ("--reduce weight", "NAME=RULE"),
        ("--reduce first --reduce sum", "cannot both be"),
        ("--key year --reduce year=max", "is an edge key"),
        ("--key year --no-key", "not both"),
        ("--self-loops add", "--fill weight=VALUE --fill year=VALUE"),
        ("--self-loops add --fill weight=0.5 --fill year=1", "does not fit 'weight'"),
        ("--fill weight=1", "--self-loops add"),
    ],
)
def test_bad_usage(flags, message, collab):
    assert message in invoke("dedup", collab.path, *flags.split(), code=2).stderr


def test_two_node_types_cannot_be_undirected_and_have_no_loops(tmp_path):
    dataset = stored(tmp_path, num_nodes={"a": 2, "b": 3}, edge_index={("a", "r", "b"): [[1], [1]]})
    with pytest.raises(gprep.UsageError, match="joins two node types"):
        gprep.dedup(dataset, undirected=True)
    assert gprep.dedup(dataset, self_loops="drop").num_edges == 1


@st.composite
def multigraphs(draw):
    nodes = draw(st.sampled_from([1, 2, 3, 6, 40]))
    edge = st.tuples(*[st.integers(0, nodes - 1)] * 2, st.integers(-3, 3), st.integers(0, 2))
    src, dst, weight, year = np.array(draw(st.lists(edge, max_size=40)), np.int64).reshape(-1, 4).T
    return gprep.Graph(nodes, [src, dst], edge={"weight": weight, "year": year})


@quiet
@settings(max_examples=120)
@given(
    graphs=st.lists(multigraphs(), min_size=1, max_size=3),
    keys=st.sampled_from([None, None, (), ("year",)]),
    stored_keys=st.sampled_from([(), ("year",)]),
    rule=st.sampled_from([None, None, None, *RULES]),
    undirected=st.booleans(),
    self_loops=st.sampled_from(["keep", "drop", "add"]),
    block=st.sampled_from([32, 128, 1 << 20]),
    before=st.sampled_from([gprep.open, gprep.csr, gprep.shard]),
)
def test_every_option_against_plain_python(
    tmp_path, graphs, keys, stored_keys, rule, undirected, self_loops, block, before
):
    options = {"reduce": {"weight": rule} if rule else {}, "undirected": undirected, "self_loops": self_loops}
    options["fill"] = {"weight": 9, "year": 1} if self_loops == "add" else None
    dataset = before(with_keys(stored(tmp_path, graphs), *stored_keys))
    whole = gprep.dedup(dataset, keys=keys, force=True, **options)
    expected = file_bytes(whole), whole._snapshot.manifest
    with tiny_blocks(block):
        result = gprep.validate(gprep.dedup(dataset, keys=keys, force=True, **options))
    assert (file_bytes(result), result._snapshot.manifest) == expected
    compared = [name for name in ("weight", "year") if name not in (*stored_keys, *options["reduce"])]
    options |= {"keys": stored_keys, "compared": compared} if keys is None else {"keys": keys}
    for graph, original in zip(result, dataset, strict=True):
        assert edges_of(graph) == deduplicated(edges_of(original), original.num_nodes, **options)
    assert result.report["parallel"] == sum(graph.num_edges - len(set(edge_list(graph))) for graph in result)
    assert result.report["duplicates"] == 0


@quiet
@given(graphs=collections(1, 4))
def test_attributes_of_every_kind_follow_their_edge(tmp_path, graphs):
    dataset = stored(tmp_path, graphs)
    with tiny_blocks():
        result = gprep.dedup(dataset, reduce="first", keep_ids=True, force=True)
    before, after = dataset.batch(slice(None)), result.batch(slice(None))
    for name in dataset.edge_types:
        attributes = dict(after[name].edge)
        ids = attributes.pop("orig_id")
        np.testing.assert_array_equal(after[name].edge_index, before[name].edge_index[:, ids])
        assert sorted(ids) == sorted(np.unique(before[name].edge_index, axis=1, return_index=True)[1])
        assert_same_attributes(attributes, {key: values[ids] for key, values in before[name].edge.items()})


@pytest.mark.parametrize("nodes", [300, 70_000, 5_000_000])
def test_against_scipy_and_pyg(nodes, tmp_path):
    from torch_geometric.utils import coalesce

    rng = np.random.default_rng(0)
    edges, weight = (
        rng.integers(nodes, size=(2, 60_000))[:, rng.integers(60_000, size=200_000)],
        rng.integers(9, size=200_000),
    )
    dataset = stored(tmp_path, num_nodes=nodes, edge_index=edges, edge={"weight": weight})
    graph = gprep.dedup(dataset, reduce={"weight": "sum"})[0]
    matrix = scipy.sparse.coo_array((weight, edges[::-1]), (nodes, nodes)).tocsr()
    np.testing.assert_array_equal(graph.csr().indptr, matrix.indptr)
    np.testing.assert_array_equal(graph.csr().indices, matrix.indices)
    np.testing.assert_array_equal(graph.edge["weight"], matrix.data)
    expected = coalesce(torch.tensor(edges), num_nodes=nodes, sort_by_row=False)
    np.testing.assert_array_equal(graph.edge_index, expected)


@quiet
def test_a_hub_gives_the_same_bytes_for_any_threads_and_budget(tmp_path):
    rng = np.random.default_rng(0)
    edges = rng.integers(2000, size=(2, 20_000))
    edges[1, ::2], edges[0, ::8] = 7, 11
    dataset = stored(tmp_path, num_nodes=2000, edge_index=edges, edge={"w": rng.random(20_000, np.float32)})
    options = {"reduce": {"w": "sum"}, "undirected": True, "keep_ids": True, "force": True}
    expected = file_bytes(gprep.dedup(dataset, threads=1, **options))
    with tiny_blocks(4096):
        assert file_bytes(gprep.dedup(dataset, threads=5, memory="1GiB", **options)) == expected
