import shutil
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gprep
from gprep.format.draft import Forecast
from gprep.ops import sharding
from tests.support import archives
from tests.support.datasets import file_bytes, stored, tiny_blocks
from tests.support.graphs import assert_same_graph, assert_same_graphs, collections, graphs, random_graphs

pytestmark = pytest.mark.filterwarnings("ignore:The dataset is too small")


@given(members=collections(), counts=st.lists(st.integers(1, 9), min_size=1, max_size=2))
def test_a_collection_is_cut_between_graphs(tmp_path, members, counts):
    dataset = stored(tmp_path, members)
    for count in counts:
        with tiny_blocks():
            dataset = gprep.validate(gprep.shard(dataset, count=count, force=True))
    assert len(dataset.shards) == min(counts[-1], len(members))
    assert_same_graphs(dataset, members)
    assert_same_graphs([graph for shard in dataset.shards for graph in shard.unbatch()], members)


@given(graph=graphs(), count=st.integers(1, 5))
def test_one_graph_is_sorted_and_cut_between_rows(tmp_path, graph, count):
    original = stored(tmp_path, [graph])
    dataset, expected = gprep.validate(gprep.shard(original, count=count)), gprep.csr(original)[0]
    assert_same_graph(dataset[0], expected)
    for name in graph.edge_types:
        edges = np.concatenate([shard[name].edge_index for shard in dataset.shards], axis=1)
        np.testing.assert_array_equal(edges, expected[name].edge_index)


def test_shards_keep_to_their_size():
    dataset = gprep.prepare("demo", size="200KiB")
    sizes = [sum(path.stat().st_size for path in folder.rglob("*.npy")) for folder in dataset.path.glob("shard-*")]
    assert len(sizes) == len(dataset.shards) == 6
    assert 180 << 10 < min(sizes) <= max(sizes) <= 200 << 10


@pytest.mark.parametrize("collection", [False, True])
def test_a_shard_opens_without_the_others(collection, tmp_path):
    source = stored(tmp_path, random_graphs(9, num_nodes=5)) if collection else gprep.fetch("demo")
    whole = gprep.shard(source, count=3)
    copy = shutil.copytree(whole.path, tmp_path / "copy", ignore=shutil.ignore_patterns("shard-0000[02]"))
    shard, expected = gprep.open(copy).shards[1], whole.shards[1]
    np.testing.assert_array_equal(shard.edge_index, expected.edge_index)
    np.testing.assert_array_equal(shard.node["feat"], expected.node["feat"])


def test_steps_commute_with_sharding():
    fetched = gprep.fetch("demo")
    late = gprep.shard(gprep.csr(gprep.dedup(fetched), rows="src"), count=3)
    early = gprep.dedup(gprep.csr(gprep.shard(fetched, count=3), rows="src"))
    assert file_bytes(early) == file_bytes(late) == file_bytes(gprep.prepare("demo", rows="src", count=3))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"size": 1, "count": 1}, "not both"), ({"count": 0}, "from 1 to"), ({"size": "big"}, "is not a size")],
)
def test_bad_usage(options, message):
    with pytest.raises(gprep.UsageError, match=message):
        gprep.prepare("demo", **options)


@pytest.mark.parametrize("skewed", [False, True])
@pytest.mark.parametrize("options", [{"count": 4}, {"size": "100KiB"}, {"count": 3, "rows": "src"}])
def test_prepare_writes_even_shards_in_place_and_gives_the_same_either_way(skewed, options, tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    edges = (4000 * random.random((30_000, 2)) ** (3 if skewed else 1)).astype(int)
    tables = {"edge": edges, "edge-feat": edges.sum(axis=1, keepdims=True), "node-feat": random.random((4000, 3))}
    tables |= {"num-node-list": np.array([[4000]]), "num-edge-list": np.array([[len(edges)]])}
    texts = {name: "".join(",".join(map(str, row)) + "\n" for row in rows.tolist()) for name, rows in tables.items()}
    archives.write_tree(tmp_path / "graph", {f"raw/{name}.csv.gz": text for name, text in texts.items()})
    cutting = {name: value for name, value in options.items() if name != "rows"}
    in_order = gprep.csr(gprep.dedup(gprep.import_(tmp_path / "graph")), rows=options.get("rows", "dst"))
    expected = gprep.shard(in_order, **cutting)

    copied, copy = set(), sharding._copy_rows
    monkeypatch.setattr(sharding, "_copy_rows", lambda *given: copied.add(given[-1][-1].split("/")[-1]) or copy(*given))
    prepared = gprep.prepare(tmp_path / "graph", root=tmp_path / "other", **options)
    assert file_bytes(gprep.validate(prepared)) == file_bytes(expected)
    if "count" in options:
        assert copied == ({"indptr.npy", "indices.npy", "feat.values.npy"} if skewed else {"indptr.npy"})


@given(graph=graphs(), count=st.integers(2, 5))
def test_the_sort_cuts_where_a_forecast_says(tmp_path, graph, count):
    dataset = stored(tmp_path, [graph])
    expected = gprep.shard(gprep.dedup(dataset), count=count)
    forecast = Forecast(lambda nbytes: count)
    forecast.expect(graph.num_nodes, 0)
    with tiny_blocks(), patch("gprep.pipeline.produce.forecast_for", return_value=forecast):
        deduplicated = gprep.dedup(dataset, force=True)
    assert_same_graph(gprep.validate(gprep.shard(deduplicated, count=count, force=True))[0], expected[0])
