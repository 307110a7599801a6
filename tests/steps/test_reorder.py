import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gprep
from tests.support import archives
from tests.support.cli import invoke
from tests.support.datasets import file_bytes, stored, tiny_blocks
from tests.support.edge_reference import edges_of, in_csr_order
from tests.support.graphs import assert_same_attributes, graphs, random_graphs


def old_ids(dataset):
    return {name: np.asarray(dataset[0][name].node["orig_id"]) for name in dataset.node_types}


@given(graph=graphs(), by=st.sampled_from(["community", "degree"]), twice=st.booleans())
def test_the_graph_is_the_same_but_for_its_ids(tmp_path, graph, by, twice):
    dataset = stored(tmp_path, [graph])
    with tiny_blocks():
        dataset = gprep.validate(gprep.reorder(gprep.reorder(dataset) if twice else dataset, by=by, force=True))
    result, old = dataset.batch([0]), old_ids(dataset)
    for name, ids in old.items():
        assert sorted(ids) == list(range(graph[name].num_nodes))
        assert_same_attributes(result[name].node, {k: v[ids] for k, v in graph[name].node.items()} | {"orig_id": ids})
    for name in graph.edge_types:
        edges = [e | {"src": old[name[0]][e["src"]], "dst": old[name[2]][e["dst"]]} for e in edges_of(result[name])]
        assert in_csr_order(edges) == in_csr_order(edges_of(graph[name]))


@pytest.mark.parametrize(
    "name", ["ogbn-arxiv", "ogbn-mag", "ogbl-collab", "ogbl-citation2", "ogbl-wikikg2", "ogbl-biokg"]
)
def test_splits_follow(name, tmp_path):
    before = gprep.import_(archives.write_entry(name, tmp_path), name=name)
    with tiny_blocks(256):
        after = gprep.reorder(before)
    old = old_ids(after)
    assert any((ids != np.arange(len(ids))).any() for ids in old.values())
    for scheme, splits in after.split_schemes.items():
        for split, fields in splits.items():
            expected = before.split_schemes[scheme][split]
            fields, expected = ({"node": v} if isinstance(v, np.ndarray) else v for v in (fields, expected))
            for field, values in fields.items():
                if field not in ("relation", "year", "weight", "head_type", "tail_type"):
                    types = fields.get(f"{field[:4]}_type") or [field if field in old else "node"] * len(values)
                    values = [old[kind][row] for kind, row in zip(types, values, strict=True)]
                np.testing.assert_array_equal(values, expected[field])
    assert list(after.files) == [f"by_orig_id/{name}" for name in before.files]


def test_degrees_fall(tmp_path):
    dataset = stored(tmp_path, num_nodes=4, edge_index=[[0, 1, 3, 1], [2, 2, 2, 3]])
    assert old_ids(gprep.reorder(dataset, by="degree"))["node"].tolist() == [2, 1, 3, 0]


def test_planted_communities_come_together_whatever_the_threads(tmp_path):
    rng, nodes, size = np.random.default_rng(0), 6000, 200
    src = rng.integers(nodes, size=120_000)
    dst = np.where(rng.random(len(src)) < 0.8, src // size * size + rng.integers(size, size=len(src)), src[::-1])
    dataset = gprep.csr(stored(tmp_path, num_nodes=nodes, edge_index=rng.permutation(nodes)[np.stack([src, dst])]))
    result = gprep.reorder(dataset, threads=1)
    near = [np.mean(np.abs(np.subtract(*each[0].edge_index)) < 2 * size) for each in (dataset, result)]
    assert near[0] < 0.15
    assert near[1] > 0.7
    expected = file_bytes(result)
    with tiny_blocks(8192):
        assert file_bytes(gprep.reorder(dataset, threads=3, force=True)) == expected


def test_a_collection_is_refused(tmp_path):
    assert "reorder is for one big graph" in invoke("reorder", stored(tmp_path, random_graphs(2)).path, code=2).stderr


def test_a_split_of_unknown_meaning_is_refused(tmp_path):
    files = archives.plain() | {"split/a/train.pt": {"mystery": np.array([1, 2])}}
    with pytest.raises(gprep.DataError, match="a/train/mystery does not say"):
        gprep.reorder(gprep.import_(archives.write_tree(tmp_path / "graph", files)))


def test_memory_is_stated_before_the_work(tmp_path):
    dataset = stored(tmp_path, num_nodes=20_000_000)
    assert "needs 1.1 GiB of memory" in invoke("reorder", dataset.path, "--memory", "1GiB", code=2).stderr
    assert "Reordering 10,000 nodes needs" in invoke("prepare", "demo", "--reorder").stderr


@pytest.mark.parametrize(
    "step", [gprep.reorder, lambda d: gprep.partition(d, 2), lambda d: gprep.subgraph(d, nodes=[1, 2, 3])]
)
def test_files_that_list_the_old_ids_say_so_by_name_and_place(step, tmp_path):
    before = gprep.import_(archives.write_entry("ogbn-arxiv", tmp_path), name="ogbn-arxiv")
    assert gprep.dedup(before).files.keys() == before.files.keys() != set()
    expected = {f"by_orig_id/{name}": path.read_bytes() for name, path in before.files.items()}
    for after in (step(before), gprep.validate(gprep.reorder(step(before), by="degree"))):
        assert {name: path.read_bytes() for name, path in after.files.items()} == expected
        assert [path.name for path in (after.path / "files").iterdir()] == ["by_orig_id"]
