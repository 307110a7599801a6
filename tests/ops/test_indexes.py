"""The stored indexes: what they hold, and that they follow every step."""

import shutil
from itertools import pairwise

import numpy as np
import pytest

import gprep
from gprep import Graph
from gprep.engine.engine import Engine
from gprep.format.draft import Draft
from gprep.format.manifest_io import digest_of
from gprep.model.meaning import NO_TIME
from gprep.ops.indexes import TimeOrder, WeightSums
from tests.support.datasets import change_array, change_manifest, edit_manifest, file_bytes, stored, tiny_blocks
from tests.support.sampling import TIMED_KINDS, contents, prepared, timed_graph, typed_graph


def index_arrays(dataset):
    snapshot = dataset._snapshot
    indexes = snapshot.manifest.indexes.values()
    return {name: snapshot.reader(array).read() for index in indexes for name, array in index.arrays.items()}


def assert_indexed(dataset):
    """Against a sort and a sum of each row on its own."""
    graph, arrays = dataset[0], index_arrays(dataset)
    sources, destinations = graph.edge_index
    times = np.full(graph.num_edges, -np.inf)
    if "time" in graph.node:
        born = np.asarray(graph.node["time"])[sources]
        times = np.fmax(times, np.where(born == NO_TIME, np.nan, born))
    if "time" in graph.edge:
        own = np.asarray(graph.edge["time"])
        times = np.where((own == NO_TIME) | (own != own), np.inf, np.maximum(times, own))
    order = np.lexsort((times, destinations))
    assert len(dataset._snapshot.manifest.indexes) == 2 and arrays["edges"].tolist() == order.tolist()
    known = np.isfinite(times[order])
    assert (arrays["times"][known] == times[order][known]).all()
    weights, ends = np.asarray(graph.edge["weight"], float), destinations.searchsorted(np.arange(graph.num_nodes + 1))
    assert arrays["sums"].tolist() == np.concatenate([weights[a:b].cumsum() for a, b in pairwise(ends)]).tolist()


@pytest.mark.parametrize("kind", TIMED_KINDS)
def test_sorting_stores_the_same_indexes_in_any_blocks(tmp_path, kind):
    written = stored(tmp_path, [timed_graph(kind)])
    assert not written._snapshot.manifest.indexes
    expected = gprep.csr(written)
    assert_indexed(expected)
    with tiny_blocks(1024):  # The longest rows then go through the sort on disk.
        again = gprep.csr(written, out=tmp_path / "again", threads=1)
    assert file_bytes(again) == file_bytes(expected)
    assert again._snapshot.manifest.indexes == expected._snapshot.manifest.indexes


@pytest.mark.parametrize(
    "times", [np.zeros(300, int), np.arange(300) * 7919 % 301 - 150 << 55, np.tile([0.0, -0.0, -1e300, 1e-300, 5], 60)]
)
@pytest.mark.parametrize("block", [1024, 1 << 20])
def test_a_hub_with_equal_or_extreme_times(tmp_path, times, block):
    edge = {"time": times, "weight": np.ones(300)}
    with tiny_blocks(block):
        assert_indexed(gprep.csr(stored(tmp_path, [Graph(300, [np.arange(300), np.full(300, 7)], edge=edge)])))


def test_a_cluster_gives_the_same_indexes(tmp_path, scheduler):
    written = stored(tmp_path, [timed_graph("late sources")])
    with tiny_blocks(4096):
        result = gprep.csr(written, scheduler=scheduler, out=tmp_path / "cluster")
    assert file_bytes(result) == file_bytes(gprep.csr(written))


def test_times_of_nodes_that_exceed_the_budget(tmp_path):
    graph = timed_graph("late sources")
    graph = Graph(4000, graph.edge_index * 100, {"time": graph.node["time"].repeat(100)}, graph.edge)
    snapshot = gprep.csr(stored(tmp_path, [graph]))._snapshot
    order = TimeOrder.of(snapshot.folder, snapshot.manifest, snapshot.edge_types[0], "time")
    with Engine() as engine:
        engine.budget, engine.scratch = 40_000, tmp_path
        assert order.write(Draft(tmp_path / "draft", tmp_path), engine) == snapshot.manifest.indexes[order.key]
    assert (tmp_path / order.key).exists()


STEPS = {
    "dedup": lambda dataset: gprep.dedup(dataset, undirected=True),
    "shard": lambda dataset: gprep.shard(dataset, count=4),
    "reorder": gprep.reorder,
    "partition": lambda dataset: gprep.partition(dataset, parts=2),
    "subgraph": lambda dataset: gprep.subgraph(dataset, where="edge.weight > 0.3"),
    "split": lambda dataset: gprep.split(dataset, on="edges"),
    "attach": lambda dataset: gprep.attach(dataset, node_attr={"time": np.arange(40)}),
    "cast": lambda dataset: gprep.cast(dataset, "float16", attributes="edge.weight"),
}


@pytest.mark.filterwarnings("ignore::gprep.errors.GprepWarning")
@pytest.mark.parametrize("step", STEPS)
def test_indexes_follow_a_step_and_sampling_builds_none(tmp_path, monkeypatch, step):
    result = gprep.validate(STEPS[step](prepared(timed_graph("edges"), tmp_path)))
    assert_indexed(result)
    monkeypatch.delattr("gprep.sampling.indexes._build")
    assert gprep.sample(result, None, [2], before=30).num_edges
    assert gprep.sample(result, None, [2], weight="weight").num_edges


def test_a_step_that_leaves_the_edges_alone_keeps_their_indexes(tmp_path, monkeypatch):
    dataset = prepared(typed_graph(), tmp_path)
    monkeypatch.delattr(TimeOrder, "write")
    monkeypatch.delattr(WeightSums, "write")
    result = gprep.split(dataset, type="paper")
    assert result._snapshot.manifest.indexes == dataset._snapshot.manifest.indexes != {}


def test_what_cannot_be_sampled_by_time_or_weight_has_none(tmp_path):
    ends = [[0, 1], [1, 0]]
    for dataset in (
        gprep.csr(stored(tmp_path, [Graph(2, ends, edge={"amount": [1, 2]})])),
        gprep.csr(stored(tmp_path, [Graph(2, ends, edge={"time": ["a", "b"], "weight": np.ones((2, 2))})])),
        gprep.csr(stored(tmp_path, [timed_graph("edges")]), rows="src"),
        gprep.csr(stored(tmp_path, [timed_graph("edges")] * 2)),
    ):
        assert not dataset._snapshot.manifest.indexes and not (dataset.path / "indexes").exists()


@pytest.mark.parametrize("options", [{"before": 30}, {"weight": "weight"}], ids=str)
def test_a_dataset_without_indexes_gets_them_once_at_first_use(tmp_path, monkeypatch, options):
    dataset = prepared(timed_graph("late sources"), tmp_path)
    bare = shutil.copytree(dataset.path, tmp_path / "bare")
    shutil.rmtree(bare / "indexes")
    change_manifest(bare, indexes={})
    files, expected = file_bytes(bare), contents(gprep.sample(dataset, None, [3, 2], **options))
    gprep.NeighborLoader(bare, [3, 2], **options)
    monkeypatch.delattr("gprep.sampling.indexes._build")
    assert contents(gprep.sample(bare, None, [3, 2], **options)) == expected and file_bytes(bare) == files
    assert_indexed(gprep.csr(bare))


def test_a_damaged_index_is_an_error_and_no_crash(tmp_path):
    dataset = prepared(timed_graph("edges"), tmp_path)
    (path,) = dataset.path.glob("indexes/*.edges.npy")
    change_array(path, 0, 2**30)
    with pytest.raises(gprep.DamagedError, match=f"{path} is damaged"):
        gprep.sample(dataset, [0], [-1], before=50)
    with pytest.raises(gprep.DataError, match=f"{path} was altered"):
        gprep.validate(dataset)
    edit_manifest(dataset.path, lambda content: next(iter(content["indexes"].values()))["arrays"].pop("times"))
    with pytest.raises(gprep.DamagedError, match="an index has the wrong arrays"):
        gprep.open(dataset.path)


def test_the_same_key_stands_for_the_same_bytes(tmp_path):
    """Stored indexes are trusted by their keys. If their bytes change, so must the words in those keys."""
    e = np.arange(500)
    graph = Graph(20, [e * e % 19, e % 7], {"time": np.arange(20)}, {"time": e * e % 31, "weight": e % 4})
    assert digest_of(gprep.csr(stored(tmp_path, [graph]))._snapshot.manifest.indexes)[:12] == "e8262a1605ea"
