import json
import shutil

import numpy as np
import pytest
from hypothesis import given

import gprep
from tests.support import archives
from tests.support.cli import invoke, invoke_json
from tests.support.datasets import change_array, stored, tiny_blocks, writable
from tests.support.graphs import collections, random_graphs

EDGES = "edges/node.to.node"


def problems(dataset):
    with pytest.raises(gprep.InvalidError) as caught:
        gprep.validate(dataset)
    return {problem.kind: (problem.count, problem.first) for problem in caught.value.problems}


@pytest.fixture
def small(tmp_path):
    files = archives.plain("0,1\n2,1\n0,1\n3,3\n1,2\n", nodes=5, node_label="1\n\n0\n\n1\n")
    return gprep.import_(archives.write_tree(tmp_path / "small", files | {"split/a/train.csv.gz": [0, 1, 2]}))


def test_facts_are_no_failures(small):
    facts = {"duplicates": 1, "self_loops": 1, "isolated_nodes": 1, "nan_labels": 2}
    facts |= dict.fromkeys(("nonfinite_features", "constant_columns", "overlapping_ids"), 0)
    facts |= dict.fromkeys(("leaked_edges", "false_negatives"), 0)
    counts = {"path": str(small.path), "num_graphs": 1, "num_nodes": 5, "num_edges": 5}
    assert invoke_json("validate", small.path) == counts | facts


@given(graphs=collections(1, 4, kinds=()))
def test_facts_against_numpy(tmp_path, graphs):
    dataset, batch = stored(tmp_path, graphs), gprep.collate(graphs)
    edges = {name: batch[name].edge_index for name in batch.edge_types}
    touched = {(end, i) for name, ids in edges.items() for end, row in zip(name[::2], ids, strict=True) for i in row}
    expected = {
        "duplicates": sum(ids.shape[1] - np.unique(ids, axis=1).shape[1] for ids in edges.values()),
        "self_loops": sum(np.sum(ids[0] == ids[1]) for name, ids in edges.items() if name[0] == name[2]),
        "isolated_nodes": dataset.num_nodes - len(touched),
    }
    with tiny_blocks():
        for each in (dataset, gprep.csr(dataset, rows="src")):
            assert gprep.validate(each).report.items() >= expected.items()


def test_isolated_nodes_are_counted_in_windows_when_memory_is_short(tmp_path):
    dataset = stored(tmp_path, num_nodes=80_000_000, edge_index=[[0, 2**25], [79_999_999, 2**25 - 1]])
    assert gprep.validate(dataset, memory="384MiB").report["isolated_nodes"] == 80_000_000 - 4


def test_every_kind_is_listed_with_its_count_and_first_place(small):
    change_array(small.path / EDGES / "dst.npy", [1, 4], [5, -1])
    change_array(small.path / "splits/a/train.values.npy", 2, 9)
    (small.path / "nodes/node/label.values.npy").unlink()
    with tiny_blocks(16):
        found = problems(small)
    assert found.keys() == {"altered files", "missing files", "ids out of range", "split ids out of range"}
    assert found["altered files"][0] == 2
    assert found["ids out of range"] == (2, "edge 1: node 5 does not exist; the graph has 5 nodes (ids 0 to 4).")
    assert found["split ids out of range"] == (1, "a/train, row 2: node 9 does not exist; there are 5 (ids 0 to 4).")
    result = invoke("validate", small.path, "--json", code=1)
    assert "ids out of range: 2. First: edge 1" in result.stderr
    assert len(json.loads(result.stdout)["problems"]) == 4


def test_an_id_must_lie_in_its_own_graph(tmp_path):
    dataset = stored(tmp_path, [gprep.Graph(2, [[0], [1]]), gprep.Graph(2, [[0], [1]]), gprep.Graph(9)])
    change_array(next(dataset.path.rglob("src.npy")), 1, 2)
    assert "node 2 does not exist; graph 1 has 2 nodes" in problems(dataset)["ids out of range"][1]


@pytest.mark.parametrize("block", [8, 1 << 20])
@pytest.mark.parametrize(
    ("array", "index", "value", "kind", "first"),
    [
        ("indices", 0, 3, "edges out of order", "edge 1"),
        ("indices", 1, 0, "duplicates among edges declared distinct", "edge 1"),
        ("indptr", 0, 1, "wrong offsets", "indptr of edge, entry 0: it is 1; expected 0."),
        ("indptr", 3, 1, "wrong offsets", "indptr of edge, entry 3: it falls to 1."),
        ("ptr", 1, 3, "wrong offsets", "ptr of edge, entry 1: it is 3; expected 4."),
    ],
)
def test_csr_invariants(array, index, value, kind, first, block, small):
    dataset = gprep.dedup(small)
    change_array(dataset.path / EDGES / f"{array}.npy", index, value)
    with tiny_blocks(block):
        assert problems(dataset)[kind][1] == first


def test_keys_are_part_of_the_order(tmp_path):
    dataset = gprep.dedup(
        stored(tmp_path, num_nodes=2, edge_index=[[0, 0], [1, 1]], edge={"year": [1, 2]}), keys="year"
    )
    change_array(dataset.path / EDGES / "year.values.npy", 0, 3)
    assert problems(dataset)["edges out of order"] == (1, "edge 1")


def test_text_and_sparse_rows(tmp_path):
    dataset = stored(tmp_path, random_graphs(6, num_nodes=4))
    change_array(next(dataset.path.rglob("name.bytes.npy")), 0, 0xFF)
    change_array(next(dataset.path.rglob("bag.indices.npy")), 0, 5)
    assert problems(dataset).keys() == {
        "altered files",
        "rows that are not UTF-8",
        "sparse rows with an index out of range",
    }


def test_a_truncated_file(small):
    with writable(small.path / EDGES / "src.npy").open("r+b") as file:
        file.truncate(130)
    assert list(problems(small)) == ["truncated files"]


def test_a_file_is_checked_without_being_imported(tmp_path, root):
    (path := tmp_path / "edges.csv").write_text("from,to\n0,1\n0,1\n2,2\n")
    result = invoke_json("validate", path)
    assert result.items() >= {"path": str(path), "num_edges": 3, "duplicates": 1, "self_loops": 1}.items()
    path.write_text("from,to\n0,1\n0,7\n")
    assert "line 3" in invoke("validate", path, "--num-nodes", 3, code=1).stderr
    assert [path for path in root.rglob("*") if "sessions" not in path.parts and path.name != ".gprep"] == []


def test_an_ogb_archive_is_checked_without_being_imported(tmp_path, root):
    archives.write_entry("ogbl-ddi", tmp_path)
    assert invoke_json("validate", tmp_path / "mirror/ddi.zip", "--name", "ogbl-ddi")["num_edges"] == 72
    shutil.rmtree(root / ".gprep")
    assert not list(root.iterdir())
