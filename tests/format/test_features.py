"""What lets the manifest grow, and what has been added that way."""

import json

import numpy as np
import pytest
from msgspec import structs

import gprep
from gprep.format.ranks import rank_rows
from gprep.format.snapshot import Snapshot
from tests.support.datasets import change_manifest, edge_list, edit_manifest, stored, with_categories


@pytest.fixture
def dataset(tmp_path):
    edges = {"time": [2, 1, 1, 5], "kind": [0, 1, 1, -1]}
    return stored(
        tmp_path, num_nodes=5, edge_index=[[0, 0, 0, 3], [1, 1, 1, 4]], node={"feat": np.ones((5, 2))}, edge=edges
    )


def features(dataset):
    return json.loads((dataset.path / "manifest.json").read_text()).get("features")


def test_defaults_are_left_out(dataset):
    content = json.loads((dataset.path / "manifest.json").read_text())
    assert not {"features", "graph", "splits", "task", "shards", "parts"} & content.keys()


def test_an_unknown_optional_feature_is_passed_over_and_its_loss_is_told(dataset):
    edit_manifest(dataset.path, lambda content: content.update(features={"colours": "optional"}, colours=["red"]))
    assert gprep.validate(dataset.path).num_edges == 4
    with pytest.warns(gprep.GprepWarning, match="lacks the feature 'colours'"):
        assert features(gprep.csr(dataset.path)) == {"indexes": "optional"}


def test_an_unknown_required_feature_is_refused(dataset):
    edit_manifest(dataset.path, lambda content: content.update(features={"packed": "required"}, nodes=7))
    with pytest.raises(gprep.DataError, match=r"needs the feature 'packed'.*Upgrade"):
        gprep.open(dataset.path)


def test_keys_categories_and_rounding_last_through_every_step_and_through_write(dataset, tmp_path):
    dataset = with_categories(dataset, kind=("a", "b"))
    change_manifest(dataset.path, edges=(structs.replace(dataset._snapshot.manifest.edges[0], keys=("time",)),))
    copies = [
        gprep.write(graphs, tmp_path / name)
        for name, graphs in (("a", gprep.open(dataset.path)), ("b", gprep.open(dataset.path)[0]))
    ]
    for start in (dataset.path, *copies):
        result = gprep.prepare(
            gprep.cast(gprep.reorder(start, by="degree")), count=2, self_loops="add", fill={"time": 0, "kind": "a"}
        )
        assert set(features(result)) == {"categories", "keys", "rounded", "indexes"}
        assert result[0].edge["kind"].categories == ["a", "b"]
        assert sorted(edge[2:] for edge in edge_list(result[0], "time", "kind")) == [(0, 0)] * 5 + [
            (1, 1),
            (2, 0),
            (5, -1),
        ]
    with pytest.raises(gprep.UsageError, match="'kind' is a category attribute"):
        gprep.dedup(dataset.path, reduce={"kind": "sum"})


def test_a_stores_dtype_depends_on_the_column_alone(dataset):
    cast = gprep.cast(dataset)
    change_manifest(cast.path, steps=())
    assert str(gprep.FeatureStore.load(cast.path, device="cpu")["node", "feat"].dtype) == "torch.float32"


def test_shards_and_ranks_follow_parts(dataset):
    change_manifest(dataset.path, parts={"node": (0, 4, 4, 5)})
    sharded = gprep.validate(gprep.shard(dataset.path, count=3))
    expected = [range(4), range(4, 4), range(4, 5)]
    assert [shard.ids for shard in sharded.shards] == expected
    assert [rank_rows(Snapshot(sharded), "node", rank, 3) for rank in range(3)] == expected
    assert [rank_rows(Snapshot(sharded), "node", rank, 2) for rank in range(2)] == [range(2), range(2, 5)]
    assert [shard.ids for shard in gprep.reorder(sharded).shards] == expected
