import sys
from unittest import mock

import numpy as np
import pymetis
import pytest
import scipy.sparse
from hypothesis import assume, given
from hypothesis import strategies as st

import gprep
from gprep.format.ranks import rank_rows
from gprep.format.snapshot import Snapshot
from tests.support import archives
from tests.support.cli import invoke, invoke_json, shell
from tests.support.datasets import file_bytes, stored, tiny_blocks
from tests.support.edge_reference import edges_of, in_csr_order
from tests.support.graphs import assert_same_attributes, graphs, random_graph, random_graphs


def coarsened(entries=1 << 12):
    """Makes a small graph go through the levels that a huge one does."""
    return mock.patch.multiple("gprep.steps.partition.coarsest", MAX_ENTRIES=entries, MAX_NODES=entries // 8)


def parts_of(dataset, name="node"):
    """Each node's part, by its original id."""
    sizes = [len(shard[name].ids) for shard in dataset.shards]
    return np.repeat(np.arange(len(sizes)), sizes)[np.argsort(np.asarray(dataset[0][name].node["orig_id"]))]


def planted(nodes=6000, size=150, edges=60_000, shuffle=True):
    rng = np.random.default_rng(0)
    src = rng.integers(nodes, size=edges)
    dst = np.where(rng.random(edges) < 0.8, src // size * size + rng.integers(size, size=edges), src[::-1])
    return (rng.permutation(nodes) if shuffle else np.arange(nodes))[np.stack([src, dst])]


def metis_cut(edge_index, nodes, count):
    src, dst = edge_index[:, edge_index[0] != edge_index[1]]
    matrix = scipy.sparse.csr_array((np.ones(len(src), np.int64), (src, dst)), shape=(nodes, nodes))
    matrix = matrix + matrix.T
    graph, options = pymetis.CSRAdjacency(matrix.indptr, matrix.indices), pymetis.Options(ufactor=50)
    parts = np.array(pymetis.part_graph(count, graph, eweights=matrix.data, recursive=False, options=options)[1])
    return np.mean(parts[edge_index[0]] != parts[edge_index[1]])


@given(graph=graphs(), count=st.integers(1, 5), balance=st.sampled_from([(), "edges"]))
@pytest.mark.filterwarnings("ignore:Part . has")
def test_the_graph_is_the_same_but_for_its_ids(tmp_path, graph, count, balance):
    assume(graph.num_nodes >= count)
    with tiny_blocks():
        dataset = gprep.validate(gprep.partition(stored(tmp_path, [graph]), count, balance=balance, force=True))
    result = dataset.batch([0])
    old = {name: result[name].node["orig_id"] for name in graph.node_types}
    for name, ids in old.items():
        assert sorted(ids) == list(range(graph[name].num_nodes))
        assert_same_attributes(result[name].node, {k: v[ids] for k, v in graph[name].node.items()} | {"orig_id": ids})
    parts, cut = {name: parts_of(dataset, name) for name in old}, 0
    for name in graph.edge_types:
        edges = [e | {"src": old[name[0]][e["src"]], "dst": old[name[2]][e["dst"]]} for e in edges_of(result[name])]
        assert in_csr_order(edges) == in_csr_order(edges_of(graph[name]))
        cut += sum(parts[name[0]][e["src"]] != parts[name[2]][e["dst"]] for e in edges)
    sizes = np.bincount(np.concatenate(list(parts.values())), minlength=count)
    assert len(dataset.shards) == count
    assert 1 <= sizes.min() <= sizes.max() == -(-graph.num_nodes // count)
    assert dataset.report["cut"] == pytest.approx(cut / max(graph.num_edges, 1))
    assert dataset.report["balance"] == pytest.approx(sizes.max() / sizes.mean())


@pytest.mark.parametrize(("count", "shuffle", "symmetric"), [(8, True, True), (8, False, False), (5, True, False)])
def test_the_cut_is_near_that_of_metis(tmp_path, count, shuffle, symmetric):
    edge_index = planted(shuffle=shuffle)
    dataset = stored(tmp_path, num_nodes=6000, edge_index=edge_index)
    with coarsened(1 << 15):
        result = gprep.partition(gprep.dedup(dataset, undirected=True) if symmetric else dataset, count)
    parts = parts_of(result)
    assert np.mean(parts[edge_index[0]] != parts[edge_index[1]]) <= 1.15 * metis_cut(edge_index, 6000, count)
    assert np.bincount(parts).max() <= 1.05 * 6000 / count


@pytest.mark.parametrize("nodes", [1 << 14, 512])
def test_a_dense_core_comes_together(tmp_path, nodes):
    chances = np.random.default_rng(0).lognormal(0, 1.5, 4000)
    edge_index = np.random.default_rng(1).choice(4000, (2, 100_000), p=chances / chances.sum())
    with mock.patch.multiple("gprep.steps.partition.coarsest", MAX_ENTRIES=1 << 15, MAX_NODES=nodes):
        report = gprep.partition(stored(tmp_path, num_nodes=4000, edge_index=edge_index), 8).report
    assert report["cut"] <= 1.15 * metis_cut(edge_index, 4000, 8)


@pytest.mark.parametrize("name", ["cora.cites", "Wiki-Vote.txt", "email-Eu-core.csv"])
@pytest.mark.filterwarnings("ignore::gprep.errors.GprepWarning")
def test_real_graphs(real_data, name):
    dataset = gprep.import_(real_data / "edgelists" / name, relabel=True)
    report = gprep.partition(dataset, 8).report
    assert report["cut"] <= 1.15 * metis_cut(dataset[0].edge_index, dataset.num_nodes, 8)
    assert report["balance"] <= 1.05


def test_the_bytes_are_the_same_for_any_threads_budget_engine_or_shards(tmp_path, scheduler):
    dataset = gprep.dedup(stored(tmp_path, num_nodes=6000, edge_index=planted()), undirected=True)
    with coarsened():
        expected = file_bytes(gprep.partition(dataset, 3, threads=1))
        with tiny_blocks(1 << 15):
            assert file_bytes(gprep.partition(gprep.shard(dataset, count=7), 3, threads=3)) == expected
        assert file_bytes(gprep.partition(dataset, 3, memory="384MiB", scheduler=scheduler, force=True)) == expected
        assert file_bytes(gprep.partition(dataset, 3, seed=1)) != expected


def test_edges_and_training_nodes_are_balanced_on_request(tmp_path):
    edge_index = np.concatenate([planted(shuffle=False), planted(900, edges=30_000, shuffle=False)], axis=1)
    dataset = gprep.write(gprep.Graph(6000, edge_index), tmp_path / "graph", splits={"train": np.arange(600, 1200)})

    def loads(result):
        parts = parts_of(result)
        return [np.bincount(parts[ids]).max() * 6 / len(parts[ids]) for ids in (..., edge_index[1], slice(600, 1200))]

    with coarsened():
        assert min(loads(gprep.partition(dataset, 6))[1:]) > 1.2
        result = gprep.partition(dataset, 6, balance=["train", "edges"])
    assert max(loads(result)) <= 1.05
    assert [result.report[name] for name in ("balance", "edges_balance", "train_balance")] == pytest.approx(
        loads(result)
    )
    assert sorted(result[0].node["orig_id"][result.splits["train"]]) == list(range(600, 1200))


def test_a_hub_and_nodes_without_edges(tmp_path):
    star = stored(tmp_path, num_nodes=40_000, edge_index=[np.arange(1, 20_000), np.zeros(19_999, int)])
    with mock.patch.multiple("gprep.steps.partition.adjacency", _STEP=1000, _LONGEST=2000):
        report = gprep.partition(star, 7).report
        assert report["balance"] <= 1.05
        assert report["cut"] < 0.72  # The hub's part has room for 6,000 nodes.
        with pytest.warns(gprep.GprepWarning, match="7.00 times its share of the edges"):
            assert gprep.partition(star, 7, balance="edges").report["balance"] <= 1.05


def test_components_stay_whole(tmp_path):
    ring = np.arange(30_000)
    dataset = stored(tmp_path, num_nodes=30_000, edge_index=[ring, ring // 3 * 3 + (ring + 1) % 3])
    assert gprep.partition(dataset, 11).report["cut"] == 0


def test_as_many_parts_as_nodes_and_nothing_else_on_stdout(tmp_path):
    dataset = stored(tmp_path, num_nodes=40, edge_index=[np.arange(1, 40), np.zeros(39, int)])
    (path,) = shell(f"gprep partition {dataset.path} --parts 40 --balance edges").stdout.splitlines()
    assert [len(shard.ids) for shard in gprep.open(path).shards] == [1] * 40


def test_later_steps_keep_the_parts():
    dataset = gprep.partition(gprep.prepare("demo", count=5), 3)
    expected, steps = parts_of(dataset), [gprep.reorder, gprep.cast, gprep.shard, gprep.normalize, gprep.split]
    for step in [*steps, lambda each: gprep.csr(each, rows="src"), lambda each: gprep.dedup(each, self_loops="add")]:
        np.testing.assert_array_equal(parts_of(gprep.validate(step(dataset))), expected)
    smaller = gprep.validate(gprep.subgraph(dataset, nodes=np.arange(0, dataset.num_nodes, 2)))
    np.testing.assert_array_equal(parts_of(smaller), expected[np.sort(smaller[0].node["orig_id"][:])])
    assert len(gprep.partition(dataset, 4).shards) == 4
    with pytest.warns(gprep.GprepWarning, match="no longer one part"):
        assert len(gprep.shard(dataset, count=2).shards) == 2
    with pytest.warns(gprep.GprepWarning, match="whatever its size"):
        assert len(gprep.shard(dataset, size="1KiB").shards) == 3


def test_a_rank_has_whole_parts_and_their_edges():
    dataset = gprep.partition(gprep.prepare("demo"), 4)
    nodes, edges = (rank_rows(Snapshot(dataset), group, 1, 2) for group in ("node", ("node", "to", "node")))
    assert nodes == range(dataset.shards[2].ids.start, dataset.num_nodes)
    assert list(edges) == np.flatnonzero(dataset[0].edge_index[1] >= nodes.start).tolist()


@pytest.mark.parametrize(("count", "rows"), [(3, "dst"), (70, "dst"), (70, "src")])
def test_info_has_each_parts_size_and_halo(tmp_path, count, rows):
    graph = random_graph(typed=True, kinds=(), num_nodes=100, num_edges=400)
    parts = {name: np.random.default_rng(len(name)).permutation(100) % count for name in graph.node_types}
    dataset = gprep.csr(gprep.partition(stored(tmp_path, [graph]), assignment=parts), rows=rows)
    edges = [((t[0], a), parts[t[0]][a], parts[t[2]][b]) for t in graph.edge_types for a, b in graph[t].edge_index.T]
    for part, found in zip(range(count), invoke_json("info", dataset.path)["parts"], strict=True):
        foreign = [node for node, start, end in edges if start != part == end]
        size, inward = sum((own == part).sum() for own in parts.values()), sum(end == part for *_, end in edges)
        assert found == {"nodes": size, "edges": inward, "cut": len(foreign), "halo": len(set(foreign))}


def test_an_assignment_is_taken_as_it_is(tmp_path):
    dataset, parts = stored(tmp_path, num_nodes=4, edge_index=[[0, 1], [1, 3]]), [1, 0, 1, 0]
    np.save(tmp_path / "a.npy", parts)
    np.savetxt(tmp_path / "floats.txt", parts)
    (tmp_path / "dgl").mkdir()
    (tmp_path / "dgl/node.txt").write_bytes(b"\xef\xbb\xbf1\r\n0\r\n1\r\n0\r\n\r\n")
    for name in ("a.npy", "floats.txt", "dgl"):
        found = invoke_json("partition", dataset.path, "--assignment", tmp_path / name)
        assert (parts_of(gprep.open(found["path"])).tolist(), found["cut"], found["num_parts"]) == (parts, 0.5, 2)
    (tmp_path / "dgl/node.txt").write_text("0\n0\n1\n1\n")
    (tmp_path / "recipe.toml").write_text(
        f'[source]\npath = "{dataset.path}"\n[[steps]]\nname = "partition"\nassignment = "dgl"\n[[steps]]\nname = "csr"'
    )
    assert parts_of(gprep.run(tmp_path / "recipe.toml")).tolist() == [0, 0, 1, 1]
    with pytest.warns(gprep.GprepWarning, match="no node in part 0. Parts count from 0"):
        assert len(gprep.partition(dataset, assignment=[1, 1, 2, 2]).shards) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0\n1\n", "one part for each of the 3 nodes"),
        ("0,1\n1,0\n2,1\n", r"shape \(3, 2\)"),
        ("part\n0\n1\n1\n", "no header"),
        ("0\n-1\n1\n", "node 1 in part -1"),
        ("0\n1\n2\n", "node 2 in part 2; .* from 0 to 1"),
        ("0\n0.5\n1\n", "part 0.5"),
    ],
)
def test_a_bad_assignment_is_explained(tmp_path, text, message):
    (tmp_path / "parts.txt").write_text(text)
    with pytest.raises(gprep.DataError, match=message):
        gprep.partition(stored(tmp_path, num_nodes=3), 2, assignment=tmp_path / "parts.txt")


def test_what_cannot_be_done_is_refused(tmp_path):
    small = stored(tmp_path, num_nodes=3).path
    for arguments, message in [
        ((stored(tmp_path, random_graphs(2)).path, "--parts", 2), "is for one big graph"),
        ((small,), "Give the number of parts"),
        ((small, "--parts", 4), "too few for 4 parts"),
        ((small, "--parts", 2, "--balance", "train"), "no training nodes"),
        ((small, "--assignment", tmp_path / "none"), "There is no file or folder"),
        ((stored(tmp_path, num_nodes=20_000_000).path, "--parts", 2, "--memory", "1GiB"), "needs 1.2 GiB of memory"),
    ]:
        assert message in invoke("partition", *arguments, code=2).stderr
    files = archives.plain() | {"split/a/train.pt": {"mystery": np.array([1, 2])}}
    with pytest.raises(gprep.DataError, match="a/train/mystery does not say"):
        gprep.partition(gprep.import_(archives.write_tree(tmp_path / "graph", files)), 2)


def test_without_pymetis_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymetis", None)
    dataset = stored(tmp_path, num_nodes=4, edge_index=[[0, 2], [1, 3]])
    assert "gprep[metis]" in invoke("partition", dataset.path, "--parts", 2, code=1).stderr
    assert gprep.partition(dataset, assignment=[0, 0, 1, 1]).report["cut"] == 0
