import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from torch_geometric.utils import k_hop_subgraph

import gprep
from tests.support.cli import invoke, invoke_json
from tests.support.datasets import edge_list, file_bytes, stored, tiny_blocks, with_categories
from tests.support.edge_reference import edges_of, in_csr_order
from tests.support.graphs import assert_same_attributes, collections, graphs, random_graph, random_graphs

DAY = 86_400 * 10**6
pytestmark = pytest.mark.filterwarnings("ignore:No .* meets the condition")


def kept(dataset, node_type="node"):
    return np.asarray(dataset[0][node_type].node["orig_id"]).tolist()


def sparse_graph(tmp_path, seed, nodes=30, edges=25):
    edge_index = np.random.default_rng(seed).integers(nodes, size=(2, edges))
    return stored(tmp_path, num_nodes=nodes, edge_index=edge_index), edge_index


@pytest.fixture
def people(tmp_path):
    node = {
        "year": np.array([[2016], [2017], [2018], [2019]], np.int16),
        "score": np.array([0.1, np.nan, -2, 1e9], np.float32),
        "class": [0, 2, -1, 1],
        "first name": ["Ann", "and", "O'Neil", ""],
        "seen": np.array([17_531 * DAY, 17_532 * DAY, 17_532 * DAY + 1, 17_533 * DAY], "datetime64[us]"),
        "active": [True, False, True, False],
        "feat": np.zeros((4, 2)),
    }
    dataset = stored(tmp_path, num_nodes=4, edge_index=[[0, 1], [1, 2]], node=node, edge={"score": [1.0, 2.0]})
    return with_categories(dataset, **{"class": ("DE", "FR", "US")})


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("year<2018", [0, 1]),
        (" year >= 2017.5 ", [2, 3]),
        ("year < 100000", [0, 1, 2, 3]),
        (f"node.score < {10**400} and active < {2**63}", [0, 2, 3]),
        ("year = 2016 or year > 2017 and active == true", [0, 2]),
        ("(year = 2016 OR year > 2017) AND NOT active == True", [3]),
        ("node.score == 0.1", [0]),
        ("node.score != -2", [0, 3]),
        ("not node.score < 1e3", [1, 3]),
        ("class == US", [1]),
        ("class != US", [0, 3]),
        ("class in (DE, 'FR')", [0, 3]),
        ("class not in (DE, FR)", [1]),
        ("class < E", [0]),
        ("'first name' in ('and', \"O'Neil\", '')", [1, 2, 3]),
        ("seen < 2018-01-01", [0]),
        ("seen <= 2018-01-01T01:00+01:00", [0, 1]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_conditions(people, condition, expected):
    assert kept(gprep.subgraph(people, where=condition)) == expected


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("__import__('os').system('false')", "where one of < <="),
        ("year <", "ends where a value"),
        ("", "ends where an attribute"),
        ("year < 1 year", "has 'year' where"),
        ("2016 < year < 2018", "has '<' where"),
        ("(year < 1", 'where ")"'),
        ("class == 'US", "where a value"),
        ("(" * 10_000, "nested"),
        ("yaer < 1", "Did you mean year"),
        ("class == us", "Unknown category"),
        ("year < soon", "neither a number nor an ISO date"),
        ("year < 2018-01-01", "does not hold dates"),
        ("feat > 0", "one value a row"),
        ("score > 0", "Write node.score or edge.score"),
        ("year > 0 and edge.score > 0", "No type has all"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_conditions(people, condition, message):
    assert message in invoke("subgraph", people.path, "--where", condition, code=2).stderr


@given(graph=graphs(kinds=["dense", "sparse", "text"]), year=st.integers(1990, 2030))
def test_attributes_and_edges_follow_their_nodes(tmp_path, graph, year):
    chosen = graph.node_types[-1]
    with tiny_blocks(256):
        dataset = gprep.validate(gprep.subgraph(stored(tmp_path, [graph]), where=f"{chosen}.year < {year}"))
    result, old = dataset.batch([0]), {name: kept(dataset, name) for name in graph.node_types}
    for name, ids in old.items():
        ids = np.array(ids, np.int64)
        assert ids.tolist() == np.flatnonzero((graph[name].node["year"] < year) | (name != chosen)).tolist()
        assert_same_attributes(result[name].node, {k: v[ids] for k, v in graph[name].node.items()} | {"orig_id": ids})
    for name in graph.edge_types:
        edges = [e | {"src": old[name[0]][e["src"]], "dst": old[name[2]][e["dst"]]} for e in edges_of(result[name])]
        expected = [e for e in edges_of(graph[name]) if e["src"] in old[name[0]] and e["dst"] in old[name[2]]]
        assert in_csr_order(edges) == in_csr_order(expected)


@given(members=collections(1, 4, kinds=["dense", "sparse", "text"]), rows=st.sampled_from([None, "src", "dst"]))
def test_a_condition_on_edges_keeps_their_order_and_all_nodes(tmp_path, members, rows):
    before = stored(tmp_path, members)
    before = gprep.csr(before, rows=rows) if rows else before
    with tiny_blocks(256):
        after = gprep.validate(gprep.subgraph(before, where="weight < 0.6 and note != a"))
    assert after.num_nodes == before.num_nodes
    for old, new in zip(before, after, strict=True):
        for name in old.edge_types:
            assert edges_of(new[name]) == [e for e in edges_of(old[name]) if e["weight"] < 0.6 and e["note"] != "a"]


@given(seed=st.integers(0, 99), hops=st.integers(0, 4))
def test_a_neighbourhood_is_pygs(tmp_path, seed, hops):
    dataset, edge_index = sparse_graph(tmp_path, seed, edges=45)
    nodes, edges, _, _ = k_hop_subgraph([7, 3], hops, torch.tensor(edge_index), relabel_nodes=True, num_nodes=30)
    with tiny_blocks(256):
        result = gprep.subgraph(dataset, nodes=[7, 3, 7], hops=hops)
    assert kept(result) == nodes.tolist()
    assert sorted(edge_list(result[0])) == sorted(map(tuple, edges.T.tolist()))


@given(seed=st.integers(0, 99))
def test_the_largest_component_is_scipys(tmp_path, seed):
    dataset, edge_index = sparse_graph(tmp_path, seed)
    labels = connected_components(scipy.sparse.coo_array((np.ones(25), edge_index), (30, 30)), connection="weak")[1]
    with tiny_blocks(256):
        result = gprep.subgraph(dataset, largest_component=True)
    assert kept(result) == np.flatnonzero(labels == np.bincount(labels).argmax()).tolist()


def test_components_and_hops_cross_types(tmp_path):
    edges = {("a", "x", "b"): [[0, 1, 2], [2, 0, 0]], ("b", "y", "b"): [[0], [1]]}
    dataset = stored(tmp_path, [gprep.Graph({"a": 3, "b": 3}, edges)])
    for options in ({"largest_component": True}, {"nodes": [False, True, False], "type": "b", "hops": 9}):
        assert [kept(gprep.subgraph(dataset, **options), name) for name in "ab"] == [[1, 2], [0, 1]]


def test_splits_and_original_ids_follow(tmp_path):
    graph = gprep.Graph(4, [[0, 1, 2], [1, 2, 3]], node={"orig_id": ["a", "b", "c", "d"]})
    splits = {"nodes": {"train": [3, 0, 1], "test": [2]}, "links": {"test": {"edge": [[0, 1], [3, 1]], "time": [5, 6]}}}
    result = gprep.subgraph(gprep.write(graph, tmp_path / "graph", splits=splits), where="orig_id != a")
    assert kept(result) == ["b", "c", "d"]
    expected = {"nodes": {"train": [2, 0], "test": [1]}, "links": {"test": {"edge": [[2, 0]], "time": [6]}}}
    np.testing.assert_equal({name: dict(scheme) for name, scheme in result.split_schemes.items()}, expected)


@pytest.mark.parametrize(
    ("originals", "text"),
    [(None, "2\n0"), ([50, 9, 7], "\ufeff7\r\n\r\n 050 \r\n"), (["a,b", "7", "07"], '07\n"a,b"\n07\n')],
)
def test_a_file_lists_original_ids(tmp_path, originals, text):
    dataset = stored(tmp_path, num_nodes=3, node={"at": [0, 1, 2]} | ({"orig_id": originals} if originals else {}))
    (path := tmp_path / "ids.txt").write_bytes(text.encode())
    assert gprep.subgraph(dataset, nodes=path)[0].node["at"][:].tolist() == [0, 2]
    path.write_text(f"{originals[1] if originals else 1}\n")
    result = gprep.open(invoke_json("subgraph", dataset.path, "--nodes", path)["path"])
    assert result[0].node["at"][:].tolist() == [1]
    assert str(tmp_path) not in (result.path / "manifest.json").read_text()
    np.save(tmp_path / "ids.npy", [2])
    assert gprep.subgraph(dataset, nodes=tmp_path / "ids.npy")[0].node["at"][:].tolist() == [2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"id\n1\n", "line 1: there is no node with the id 'id'. Unknown ids: 1. If that line is a header"),
        (b"1\n4\n-1\n", "line 2: there is no node with the id 4. Unknown ids: 2."),
        (b"1,2\n", "2 columns"),
        (b"\n", "lists no nodes"),
        ("1\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_files(people, tmp_path, content, message):
    (tmp_path / "ids.txt").write_bytes(content)
    assert message in invoke("subgraph", people.path, "--nodes", tmp_path / "ids.txt", code=1).stderr


def test_the_bytes_are_the_same_on_a_cluster_and_shards_stay(tmp_path, scheduler):
    dataset = gprep.shard(stored(tmp_path, [random_graph(num_nodes=50, num_edges=200)]), count=3)
    for where in ("year > 2000 and name != a", "weight > 0.5"):
        result = gprep.subgraph(dataset, where=where)
        expected = file_bytes(result)
        assert len(result.shards) == 3
        assert file_bytes(gprep.subgraph(dataset, where=where, scheduler=scheduler, force=True)) == expected


def test_refusals_and_an_empty_result(people, tmp_path):
    collection = stored(tmp_path, random_graphs(2))
    assert "Give one of" in invoke("subgraph", people.path, code=2).stderr
    assert "no file" in invoke("subgraph", people.path, "--nodes", tmp_path / "none.txt", code=2).stderr
    assert "go with --nodes" in invoke("subgraph", people.path, "--largest-component", "--hops", 1, code=2).stderr
    assert "ds[ids]" in invoke("subgraph", collection.path, "--largest-component", code=2).stderr
    assert "whole graphs" in invoke("subgraph", collection.path, "--where", "label == 1", code=2).stderr
    assert "No node meets" in invoke("subgraph", people.path, "--where", "year < 0").stderr
    with pytest.raises(gprep.GprepError, match="There is no node 4"):
        gprep.subgraph(people, nodes=[4])
