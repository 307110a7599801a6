"""The GPU's sampler gives the CPU's batches. Without a GPU, its kernels run in Triton's interpreter."""

import pickle

import numpy as np
import pytest
import torch

import gprep
from gprep import FeatureStore, LinkLoader, NeighborLoader
from gprep.sampling.cpu.backend import NumbaSampling
from gprep.sampling.cuda import draw
from gprep.sampling.cuda.backend import TritonSampling
from gprep.sampling.placement import Placement
from tests.support.sampling import WRITES, contents, plain_graph, prepared, timed_graph
from tests.support.sm90 import compile_for_sm90

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
RULES = [
    {},
    {"replace": True},
    {"weight": "weight"},
    {"weight": "weight", "replace": True},
    {"before": 30},
    {"before": 30.5, "newest": True},
    {"before": 30, "time": "year", "weight": "weight"},
]


@pytest.fixture
def assert_same_batches(monkeypatch):
    def check(kind, dataset, *arguments, topology="device", **options):
        expected = list(map(contents, kind(dataset, *arguments, **options)))
        options |= {"store": FeatureStore.load(dataset, DEVICE), "to": "torch"}
        with monkeypatch.context() as patch:
            if DEVICE.type == "cuda":
                options["topology"] = topology
            else:
                patch.setattr(Placement, "backend", lambda *_: TritonSampling(DEVICE, topology == "pinned"))
                options["threads"] = 1  # The interpreter is not safe for more.
            batches = list(kind(dataset, *arguments, **options))
        assert list(map(contents, batches)) == expected != []
        assert {batch[name].e_id.device.type for batch in batches for name in dataset.edge_types} == {DEVICE.type}

    return check


@pytest.mark.parametrize("options", RULES, ids=str)
@pytest.mark.parametrize("topology", ["device", "pinned"])
def test_nodes(plain, assert_same_batches, options, topology):
    assert_same_batches(NeighborLoader, plain, [5, 1], [0, 119, 0, 7, 30], batch_size=4, topology=topology, **options)


@pytest.mark.parametrize("fanout", [[-1, 2], [70], [0, 3], [16], [270]])
def test_fanouts(plain, assert_same_batches, fanout):
    assert_same_batches(NeighborLoader, plain, fanout, [0, 119, 1, 119], batch_size=3)


@pytest.mark.parametrize("options", [{}, {"before": 30}, {"before": 30, "time": "year"}], ids=str)
def test_typed_links(typed, assert_same_batches, options):
    links = WRITES, typed[0][WRITES].edge_index[:, ::150]
    assert_same_batches(LinkLoader, typed, [3, 2], links, negatives=1, **options)


@pytest.mark.parametrize(
    "options", [{}, {"newest": True}, {"weight": "weight"}, {"weight": "weight", "replace": True}], ids=str
)
@pytest.mark.parametrize("kind", ["late sources", "sources", "float sources"])
def test_links_in_a_window(tmp_path, assert_same_batches, kind, options):
    dataset = prepared(timed_graph(kind), tmp_path)
    links, before = dataset[0].edge_index[:, :200:40], np.arange(5) * 4 + 20
    options = options | {"window": 25, "inclusive": True, "attributes": []}
    if "time" in dataset[0].edge:
        before = np.maximum(dataset[0].edge["time"][:200:40], 0)
    assert_same_batches(LinkLoader, dataset, [3, 2], links, before=before, **options)


@pytest.mark.parametrize("options", [{"newest": True}, {"weight": "weight", "inclusive": True}], ids=str)
def test_links_that_see_the_history(plain, assert_same_batches, options):
    dataset = gprep.split(plain, on="edges", by="time")
    links = {name: np.asarray(dataset.splits["test"][name])[::40] for name in ("edge", "time")}
    assert_same_batches(LinkLoader, dataset, [3, 2], links, before="time", **options)


def test_floyds_method_by_sorting_gives_the_same_draws(monkeypatch):
    monkeypatch.setattr(draw, "_MOST_COMPARED", 0)
    sizes = np.array([0, 5, 40, 41, 45, 60, 0, 1000, 42])
    arrays = sizes.cumsum() - sizes, sizes.cumsum(), np.arange(9)
    found = draw.draw(*(torch.from_numpy(array).to(DEVICE) for array in arrays), 2**62 + 5, 40, False)
    assert [ids.tolist() for ids in found] == [
        ids.tolist() for ids in NumbaSampling().draw(*arrays, 2**62 + 5, 40, False)
    ]


def test_in_blocks_and_with_a_sort_for_relabelling(plain, assert_same_batches, monkeypatch):
    monkeypatch.setattr(TritonSampling, "block", 200)
    monkeypatch.setattr("gprep.sampling.cuda.backend._DIRECT_PLACES", 0)
    monkeypatch.setattr("gprep.sampling.cuda.backend._COPY_ROWS", 400)
    assert_same_batches(NeighborLoader, plain, [3, 2], [0, 1, 2, 0], weight="weight")


def test_all_edges_newest_first(plain, assert_same_batches):
    assert_same_batches(NeighborLoader, plain, [-1], [0, 119, 1], before=30, newest=True)


def test_relabelling_sorts_where_a_table_would_take_gigabytes(monkeypatch):
    """As 1,024 seeds with times do, on 900,000 nodes."""
    limit, sizes, full = 1024 * 900_000, [], torch.full
    monkeypatch.setattr(
        torch, "full", lambda size, *rest, **options: sizes.append(size) or full(size, *rest, **options)
    )
    found = torch.arange(1_000_000, device=DEVICE) // 2 * 1800
    ids, places = TritonSampling(DEVICE, False).relabel(found[:1], found, limit)
    assert torch.equal(ids[places], found) and sizes == [(500_000,)]


def test_the_kernels_compile_for_sm90():
    module = "gprep.sampling.cuda.draw"
    ids = dict.fromkeys(("places", "owners", "starts", "sizes", "ends", "items", "counters"), "*i64")
    common = ids | {"key": "i64", "count": "i32", "num_rows": "i32", "BLOCK": 512}
    for ptx in compile_for_sm90(f"{module}:draw_distinct", *(common | draw.tile(fanout) for fanout in (1, 15))):
        assert "mul.lo.s64" in ptx and "f64" in ptx
    assert compile_for_sm90(f"{module}:fill_uniforms", common | {"out": "*fp64"})
    searches = [
        common | {"out": "*i64", "stops": "*i64", "table": table, "values": values, "PAST": past}
        for table, values, past in (("*i32", "*i64", False), ("*fp64", "*fp64", True))
    ]
    assert len(compile_for_sm90(f"{module}:bisect", *searches)) == 2
    tables = {"out": "*i64", "table": "*i32"}, {"out": "*fp64", "table": "*fp32"}
    assert len(compile_for_sm90(f"{module}:take_values", *(common | table for table in tables))) == 2


@pytest.mark.cuda
@pytest.mark.parametrize("topology", ["auto", "pinned", "mapped"])
def test_large_batches_survive_a_busy_stream(tmp_path, topology):
    dataset = prepared(plain_graph(nodes=200_000, edges=4_000_000), tmp_path)
    options = {"fanout": [15, 10, 5], "split": np.arange(8192), "shuffle": True, "to": "pyg"}
    loader = NeighborLoader(dataset, store=FeatureStore.load(dataset, "cuda", cache=0.5), topology=topology, **options)
    copies = []
    for batch in loader:
        torch.cuda._sleep(10**7)
        copies.append([batch[key].clone() for key in ("x", "n_id", "edge_index")])
    for copy, expected in zip(copies, NeighborLoader(dataset, **options), strict=True):
        assert all(tensor.is_cuda for tensor in copy)
        assert all(map(torch.equal, (t.cpu() for t in copy), (expected.x, expected.n_id, expected.edge_index)))
    assert torch.equal(pickle.loads(pickle.dumps(loader))[0].n_id, copies[0][1].cpu())


@pytest.mark.cuda
def test_other_frameworks_take_rows_from_a_store_on_the_gpu(plain):
    batch = gprep.NeighborLoader(plain, [2], store=FeatureStore.load(plain, "cuda"))[0]
    assert contents(batch) == contents(gprep.NeighborLoader(plain, [2])[0])
