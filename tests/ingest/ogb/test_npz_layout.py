import zipfile

import numpy as np
import pytest

import gprep
from tests.support.archives import EDGE_TYPES, NODE_TYPES, write_tree
from tests.support.datasets import edge_list, tiny_blocks
from tests.support.ogb_reference import assert_same_as_ogb, assert_same_splits

STRUCTURE = {"edge_index": np.array([[0, 1, 2], [1, 2, 0]]), "num_nodes_list": [3], "num_edges_list": [3]}


def typed_graph(rng):
    edges = {name: np.stack([rng.integers(NODE_TYPES[end], size=7) for end in name[::2]]) for name in EDGE_TYPES}
    return {
        "num_nodes_dict": dict(NODE_TYPES),
        "edge_index_dict": edges,
        "node_feat_dict": {"paper": rng.random((NODE_TYPES["paper"], 4), np.float32)},
        "edge_year": {EDGE_TYPES[1]: rng.integers(9, size=(7, 1))},
    }


def plain_graph(rng):
    return {"num_nodes": 5, "edge_index": rng.integers(5, size=(2, 9)), "node_feat": rng.random((5, 2), np.float32)}


@pytest.mark.parametrize("make", [plain_graph, typed_graph])
def test_what_ogbs_own_saver_writes(make, ogb, tmp_path):
    rng, typed = np.random.default_rng(0), make is typed_graph
    saver = ogb.io.DatasetSaver("ogbg-toy", is_hetero=False, version=1, root=str(tmp_path / "saved"))
    saver.is_hetero = typed  # Its writer and reader handle typed collections, though its constructor refuses them.
    saver.save_graph_list([make(rng) for _ in range(4)])
    saver.is_hetero = False
    saver.save_target_labels(labels := rng.integers(2, size=(4, 1)))
    saver.save_split(splits := {"train": np.array([3, 0]), "valid": np.array([1]), "test": np.array([2])}, "random")
    (folder,) = (path.parent for path in tmp_path.glob("saved*/*/raw"))
    readers = ogb.io.read_graph_raw
    expected = (readers.read_binary_heterograph_raw if typed else readers.read_binary_graph_raw)(folder / "raw")
    with tiny_blocks():
        dataset = gprep.import_(folder)
    for graph, reference in zip(dataset, expected, strict=True):
        assert_same_as_ogb(graph, reference)
    assert_same_splits(dataset.splits, splits)
    np.testing.assert_array_equal(dataset.batch(slice(None)).graph["label"], labels)
    shards = gprep.validate(gprep.prepare(dataset, count=2, reduce={"year": "min"} if typed else {}))
    kind = "paper" if typed else "node"
    feat = gprep.FeatureStore.load(shards, device="cpu")[kind, "feat"]
    np.testing.assert_array_equal(feat, dataset.batch(slice(None))[kind].node["feat"])


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<i8", ">i4", "u2", "f4"])
def test_members_stream_in_either_order_from_zip64(order, dtype, tmp_path):
    rng = np.random.default_rng(0)
    edges, feat = rng.integers(50, size=(2, 200)), rng.random((50, 3, 2), np.float32)
    arrays = {"edge_index": edges.astype(dtype), "node_feat": feat, "num_nodes_list": [50], "num_edges_list": [200]}
    folder = write_tree(tmp_path / "graph", {"raw/data.npz": {k: np.array(v, order=order) for k, v in arrays.items()}})
    with zipfile.ZipFile(tmp_path / "graph.zip", "w") as file, file.open("raw/data.npz", "w", force_zip64=True) as out:
        out.write((folder / "raw/data.npz").read_bytes())
    with tiny_blocks():
        graph = gprep.import_(tmp_path / "graph.zip")[0]
    np.testing.assert_array_equal(graph.edge_index, edges)
    np.testing.assert_array_equal(graph.node["feat"], feat)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"edge_index": STRUCTURE["edge_index"].T}, r"shape \(3, 2\); expected \(2, num_edges\). If each row"),
        ({"edge_index": [[0, 1, 2], [1, 3, 0]]}, "edge_index, position 1: node 3 does not exist"),
        ({"edge_index": [[0, 1, 2], [1, 1.7, 0]]}, "position 1: 1.7 is not an id"),
        ({"edge_index": np.ones((2, 3), bool)}, "True is not an id"),
        ({"num_edges_list": [4]}, "it ends after 3 rows"),
        ({"node_feat": np.zeros((2, 4))}, "node_feat, position 2: it ends after 2 rows"),
        ({"node_feat": np.array([{}, {}, {}])}, "has dtype object"),
        ({"weights": [1, 2, 3]}, "must start with node_ or edge_"),
    ],
)
def test_bad_members_are_named(change, message, tmp_path):
    with pytest.raises(gprep.DataError, match=message):
        gprep.import_(write_tree(tmp_path / "graph", {"raw/data.npz": STRUCTURE | change}))


def test_no_edges(tmp_path):
    arrays = STRUCTURE | {"edge_index": np.empty(0), "num_edges_list": [0]}
    assert edge_list(gprep.import_(write_tree(tmp_path / "graph", {"raw/data.npz": arrays}))[0]) == []
