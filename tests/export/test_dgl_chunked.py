"""The chunks, read as DGL's guide to distributed preprocessing describes them."""

import json

import numpy as np
import pytest

import gprep
from tests.support.datasets import stored, tiny_blocks
from tests.support.graphs import random_graph


def joined(folder, spec):
    return np.concatenate([np.load(folder / path) for path in spec["data"]])


def test_chunks_hold_the_graph_and_its_parts(tmp_path):
    graph, splits = random_graph(typed=True, num_nodes=20, num_edges=50), {"valid": {"paper": [3, 4]}}
    dataset = gprep.partition(gprep.write(graph, tmp_path / "a-graph", splits=splits), 3)
    with tiny_blocks(), pytest.warns(gprep.GprepWarning, match="Left out"):
        folder = gprep.export(dataset, "dgl-chunked")
    metadata, result = json.loads((folder / "metadata.json").read_text()), dataset[0]
    assert metadata["edge_type"] == ["author:writes:paper", "paper:cites:paper"]
    assert (metadata["num_nodes_per_type"], metadata["num_edges_per_type"]) == ([20, 20], [50, 50])
    assert (metadata["num_nodes_per_chunk"][0], metadata["num_edges_per_chunk"][0]) == ([7, 7, 6], [17, 17, 16])
    for name, edge_type in zip(metadata["edge_type"], dataset.edge_types, strict=True):
        pairs = [np.loadtxt(folder / path, int, delimiter=" ") for path in metadata["edges"][name]["data"]]
        np.testing.assert_array_equal(np.concatenate(pairs).T, result[edge_type].edge_index)
        np.testing.assert_array_equal(
            joined(folder, metadata["edge_data"][name]["feat"]), result[edge_type].edge["feat"]
        )
    for name in metadata["node_type"]:
        old = joined(folder, metadata["node_data"][name]["orig_id"])
        np.testing.assert_array_equal(
            joined(folder, metadata["node_data"][name]["feat"]), graph[name].node["feat"][old]
        )
        parts = [part for part, shard in enumerate(dataset.shards) for _ in shard[name].ids]
        assert np.loadtxt(folder / f"assignment/{name}.txt").tolist() == parts
    assert sorted(old[joined(folder, metadata["node_data"]["paper"]["val_mask"]) == 1]) == [3, 4]
    assert json.loads((folder / "assignment/partition_meta.json").read_text())["num_parts"] == 3
    assert gprep.partition(dataset, assignment=folder / "assignment").report["cut"] == dataset.report["cut"]


def test_what_dgl_cannot_read_is_changed_with_a_warning(tmp_path):
    node = {"a:b": {"x/y": np.arange(8, dtype=np.uint16).reshape(2, 2, 2)}}
    graph = gprep.Graph({"a:b": 2, "none": 0}, {("a:b", "to", "a:b"): [[0], [1]]}, node)
    with pytest.warns(gprep.GprepWarning) as caught:
        folder = gprep.export(gprep.partition(stored(tmp_path, [graph]), assignment=[0, 1]), "dgl-chunked")
    for words in ("the type 'none'", "Wrote the type 'a:b'", "flat"):
        assert any(words in str(warning.message) for warning in caught)
    metadata = json.loads((folder / "metadata.json").read_text())
    (name,) = metadata["node_type"]
    assert metadata["edge_type"][0].split(":") == [name, "to", name]
    (key, spec), _ = metadata["node_data"][name].items()
    assert ("/" in key, joined(folder, spec).dtype, joined(folder, spec).shape) == (False, np.int32, (2, 4))


def test_a_graph_without_parts_is_refused(tmp_path):
    with pytest.raises(gprep.UsageError, match="Run `gprep partition"):
        gprep.export(stored(tmp_path, num_nodes=3), "dgl-chunked")


def test_a_part_without_a_node_of_some_type_is_refused(tmp_path):
    graph = gprep.Graph({"user": 4, "shop": 1}, {("user", "visits", "shop"): [[0], [0]]})
    with pytest.raises(gprep.UsageError, match=r"has no node of the type 'shop'.*fewer parts"):
        gprep.export(gprep.partition(stored(tmp_path, [graph]), 2), "dgl-chunked")


def test_int16_is_widened_and_a_split_goes_before_an_old_mask(tmp_path):
    graph = gprep.Graph(2, [[0], [1]], {"age": np.int16([-3, 4]), "train_mask": [True, False]})
    dataset = gprep.partition(gprep.write(graph, tmp_path / "graph", splits={"train": [1]}), assignment=[0, 1])
    with pytest.warns(gprep.GprepWarning, match="as 'train_mask_'"):
        folder = gprep.export(dataset, "dgl-chunked")
    data = json.loads((folder / "metadata.json").read_text())["node_data"]["node"]
    np.testing.assert_array_equal(joined(folder, data["age"]), np.int32([-3, 4]), strict=True)
    assert joined(folder, data["train_mask"]).tolist() == [0, 1]
