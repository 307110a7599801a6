"""Datasets that a release wrote. They are never rewritten: every later version must read these very files."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import gprep
from gprep.dataset.dataset import snapshot_of
from tests.support.graphs import assert_same_graphs

V1, V2, V3 = (Path(__file__).parent / f"v{version}" for version in (1, 2, 3))
WRITES = ("author", "writes", "paper")
FEAT = np.array([[0, 127], [-63.5, 31.5], [0, 0]], np.float32)


def sparse(rows):
    return scipy.sparse.csr_array(np.array(rows, np.float32))


PLAIN = gprep.Graph(3, [[2, 0, 0], [0, 1, 1]], {"feat": FEAT}, {"year": [1999, 2010, 2012]})
TYPED = gprep.Graph({"author": 2, "paper": 3}, {WRITES: [[1, 0], [2, 0]]}, {"paper": {"feat": FEAT}})
MEMBERS = [
    gprep.Graph(2, [[0], [1]], {"feat": FEAT[:2]}, graph={"label": [1]}),
    gprep.Graph(1, [], {"feat": FEAT[2:]}, graph={"label": [0]}),
    gprep.Graph(3, [[2, 1], [0, 0]], {"feat": FEAT}, graph={"label": [1]}),
]
RAGGED = [
    gprep.Graph(2, node={"bag": sparse([[0, 2, 0], [0, 0, 0]]), "name": ["é", ""]}, graph={"words": ["a", "b"]}),
    gprep.Graph(1, node={"bag": sparse([[1, 0, 3]]), "name": ["007"]}, graph={"words": ["c"]}),
]
CAST = gprep.Graph(3, node={"float16": FEAT, "bfloat16": FEAT, "int8": FEAT})
EXPECTED = {"plain": [PLAIN], "typed": [TYPED], "sharded": [PLAIN], "collection": MEMBERS, "sparse": RAGGED}


@pytest.mark.parametrize("kind", EXPECTED)
def test_graphs(kind):
    assert_same_graphs(gprep.open(V1 / kind), EXPECTED[kind])


@pytest.mark.parametrize(
    "folder", sorted([*V1.iterdir(), *V2.iterdir(), *V3.iterdir()]), ids=lambda folder: folder.name
)
def test_every_dataset_is_valid_and_can_be_worked_on(folder):
    dataset = gprep.validate(folder)
    assert gprep.validate(gprep.shard(gprep.csr(dataset, rows="src"), count=2)).num_edges == dataset.num_edges


def test_shards_and_splits():
    assert gprep.open(V1 / "plain").splits["train"].tolist() == [0, 2]
    assert [list(shard.graphs) for shard in gprep.open(V1 / "collection").shards] == [[0, 1], [2]]
    assert [shard.edge_index.tolist() for shard in gprep.open(V1 / "sharded").shards] == [
        [[2, 0, 0], [0, 1, 1]],
        [[], []],
    ]


def test_cast_features():
    dataset = gprep.open(V1 / "cast")
    store = gprep.FeatureStore.load(dataset, device="cpu")
    for name in CAST.node:
        np.testing.assert_array_equal(dataset[0].node[name], FEAT)
        np.testing.assert_array_equal(store["node", name], FEAT)


def test_an_ogb_dataset_with_typed_link_splits():
    dataset = gprep.open(V1 / "ogb")
    assert dataset[0][WRITES].edge_index.tolist() == [[1, 0], [2, 0]]
    assert {field: list(values) for field, values in dataset.splits["train"].items()} == {
        "head": [1],
        "head_type": ["author"],
        "relation": [0],
        "tail": [2],
        "tail_type": ["paper"],
    }
    assert dataset.files["mapping/README.md"].read_text() == "Ids.\n"
    assert dataset.evaluator().name == "ogbl-biokg"


def test_categories_keys_rounding_and_link_splits():
    dataset = gprep.open(V2 / "tables")
    graph = dataset[0]
    assert graph.edge_index.tolist() == [[0, 0, 1], [1, 1, 2]]
    assert graph.node["country"][:].tolist() == ["SE", "DE", "SE"]
    assert (graph.edge["reltype"].categories, graph.edge["time"][:].tolist()) == (["buys", "views"], [5, 5, 7])
    assert gprep.dedup(dataset).num_edges == 3  # The relation is a key.
    rows = gprep.FeatureStore.load(dataset, device="cpu")["node", "feat"].numpy()
    assert (rows.dtype, rows.tolist()) == (np.float32, [[0.5], [-2], [4]])
    assert dataset.splits["test"]["edge"].tolist() == [[2, 0]]


def test_parts():
    dataset = gprep.open(V2 / "parts")
    assert [shard.node["id"][:].tolist() for shard in dataset.shards] == [[11], [10, 12]]
    assert gprep.FeatureStore.load(dataset, device="cpu", rank=1, world_size=2).row_range("node") == range(1, 3)


def test_links_between_two_types_with_their_negatives():
    dataset, buys = gprep.open(V2 / "links"), ("user", "buys", "item")
    test = dataset.splits["test"]
    for field in ("head", "tail", "head_neg", "tail_neg", "amount"):
        np.testing.assert_array_equal(test[field], np.load(dataset.path / f"splits/random/test.{field}.values.npy"))
    assert [test[field] for field in ("head_type", "edge_type", "tail_type")] == [[name] * 2 for name in buys]
    (batch,) = gprep.LinkLoader(gprep.csr(dataset), [1], "test", batch_size=9)
    assert batch[buys].edge_label.tolist() == [1, 1, 0, 0, 0, 0]
    assert snapshot_of(dataset).manifest.edge_set(buys).reverse == "bought_by"
    scaled = gprep.normalize(gprep.reorder(dataset), attribute="buys.amount", method="l1")
    assert gprep.validate(scaled, fail_on="leaks").splits["test"]["amount"].tolist() == [1, 1]


def test_hops_are_computed_again():
    hop = gprep.subgraph(V2 / "hops", where="w < 5")[0].node["feat_hop1"]
    raw = np.array([[8], [1], [2], [4]])
    np.testing.assert_allclose(hop, (raw - raw.mean()) / raw.std(), rtol=1e-6)


def test_references_tasks_and_the_meaning_of_features():
    dataset = gprep.open(V3 / "database")
    users, rows = dataset[0]["users"].node, dataset.tasks["churn"]["train"]
    assert (users["feat"].columns, users["city"].categories) == (["age", "city=Oslo", "city=Rome"], ["Oslo", "Rome"])
    assert users["feat"][:].tolist() == [[-1, 1, -1], [1, -1, 1]]
    assert dataset.encode({"age": [50], "city": ["Rome"]}, type="users").tolist() == [[2, -1, 1]]
    assert (rows["id"].tolist(), rows["label"].tolist()) == ([1, 0], [1, 0])
    (batch,) = gprep.NeighborLoader(dataset, [-1], "train", task="churn")
    assert batch["orders"].n_id.tolist() == [1, 0]  # The third order is later than both rows.
    with pytest.raises(gprep.UsageError, match="year"):
        gprep.sample(dataset, {"users": [0]}, [1], before=2024)


def test_history_negatives_hops_and_indexes():
    dataset = gprep.open(V3 / "events")
    assert (dataset[0].edge_index.tolist(), dataset.history.edge["time"][:].tolist()) == ([[1, 2], [0, 0]], [30, 40])
    assert dataset.splits["test"]["edge"].tolist() == [[4, 0]] and dataset.splits["test"]["edge_neg"][0, 0] == 4
    assert gprep.sample(dataset, [0], [2], before=35, newest=True).n_id.tolist() == [0, 3, 2]
    assert snapshot_of(dataset).manifest.indexes
    assert dataset[0].node["feat_hop1"][0].tolist() == [1.5]
    assert gprep.subgraph(dataset, where="time < 15")[0].node["feat_hop1"][0].tolist() == [1]
