import numpy as np
import scipy.sparse
from hypothesis import given

import gprep
from tests.support.cli import invoke, invoke_json
from tests.support.datasets import stored, with_categories
from tests.support.graphs import collections


def test_rows_have_original_ids_and_names(tmp_path):
    node = {"orig_id": ["ann", "[bob]", "cy\x1b"], "kind": [1, -1, 0], "bag": scipy.sparse.csr_array(2 * np.eye(3))}
    node["feat"] = np.arange(18, dtype=np.float32).reshape(3, 6) / 4
    dataset = stored(tmp_path, num_nodes=3, edge_index=[[2, 0, 0], [1, 2, 0]], node=node, edge={"w": [0.5, np.nan, 1]})
    dataset = with_categories(dataset, kind=("DE", "FR"))
    nodes, edges = invoke_json("head", dataset.path, "-n", 2)["tables"]
    assert (nodes["columns"], nodes["count"]) == (["id", "kind", "bag", "feat"], 3)
    assert [row[:3] for row in nodes["rows"]] == [["ann", "FR", {"0": 2}], ["[bob]", None, {"1": 2}]]
    assert (edges["columns"], edges["rows"]) == (
        ["src", "dst", "w"],
        [["cy\x1b", "[bob]", 0.5], ["ann", "cy\x1b", None]],
    )
    text = invoke("head", dataset.path).stdout
    assert all(words in text for words in ("node: 3 of 3", "[bob]", "cy\\x1b", "[0, 0.25, 0.5, 0.75, and 2 more]"))


def test_after_reorder_the_old_ids_show(tmp_path):
    dataset = gprep.reorder(stored(tmp_path, num_nodes=4, edge_index=[[0, 1], [3, 3]]), by="degree")
    assert [table["rows"] for table in invoke_json("head", dataset.path, "-n", 2)["tables"]] == [
        [[3], [0]],
        [[0, 3], [1, 3]],
    ]


@given(graphs=collections(1, 4))
def test_any_dataset_is_shown(tmp_path, graphs):
    dataset, batch = stored(tmp_path, graphs), gprep.collate(graphs)
    tables = invoke_json("head", dataset.path, "-n", 4)["tables"]
    for name, table in zip(batch.edge_types, tables[len(batch.node_types) :], strict=False):
        at = table["columns"].index("src")
        assert [row[at : at + 2] for row in table["rows"]] == batch[name].edge_index.T[:4].tolist()
    assert invoke("head", dataset.path, "-n", 0).stdout.count(": 0 of ") == len(tables)
    assert invoke("head", dataset.path).stdout
