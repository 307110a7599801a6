import gc
import pickle
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch

import gprep
from gprep import FeatureStore
from gprep.features import memory
from gprep.features.budget import Budget, Held, Need
from tests.support.stores import NODES, PLACEMENTS, ROW_BYTES, WIDTH, assert_rows, hub_graph, sharded

SIZE = NODES * ROW_BYTES


def tier_of_each_row(store, key=("node", "feat")):
    tiers = []
    for row in store.row_range(key[0]):
        store[*key, row]
        tiers += [tier for tier, figures in store.stats(reset=True).items() if figures["hits"]]
    return np.array(tiers)


@pytest.mark.parametrize("name", ["device", "host", "mapped", "device+host", "host+mapped", "all"])
def test_the_tiers_used(hubs, device, name):
    stats = FeatureStore.load(hubs, device, attributes="feat", **PLACEMENTS[name]).stats()
    assert "+".join(tier for tier in stats if stats[tier]["rows"]) == name.replace("all", "device+host+mapped")
    assert sum(tier["rows"] for tier in stats.values()) == NODES


@pytest.mark.parametrize("layout", ["unsorted", "dst", "src"])
def test_nodes_of_highest_degree_take_the_fastest_tiers(tmp_path, device, layout):
    graph = hub_graph()
    dataset = gprep.write(graph, tmp_path / "data")
    dataset = dataset if layout == "unsorted" else gprep.shard(gprep.csr(dataset, rows=layout), count=4)
    tiers = tier_of_each_row(FeatureStore.load(dataset, device, **PLACEMENTS["all"]))
    degree = np.bincount(graph.edge_index.reshape(-1), minlength=NODES)
    assert degree[tiers == "device"].min() >= degree[tiers == "host"].max()
    assert degree[tiers == "host"].min() >= degree[tiers == "mapped"].max()


@pytest.mark.parametrize("cache", [10 * ROW_BYTES, 0.3])
def test_counts_replace_degrees(hubs, device, cache):
    store = FeatureStore.load(hubs, device, cache=cache, counts=torch.arange(NODES), attributes="feat")
    cached = store.stats()["device"]["rows"]
    assert cached >= 10
    assert tier_of_each_row(store).tolist() == ["host"] * (NODES - cached) + ["device"] * cached


def test_counts_for_edges(tmp_path):
    edge = ("node", "to", "node")
    dataset = gprep.write(gprep.Graph(2, [[0] * 4, [1] * 4], edge={"w": np.ones((4, 8))}), tmp_path / "data")
    store = FeatureStore.load(dataset, "cpu", cache=64 + 16, counts={edge: [0, 0, 0.5, 0]})
    assert tier_of_each_row(store, (edge, "w")).tolist() == ["host", "host", "device", "host"]


@pytest.mark.parametrize(
    ("cache", "size"),
    [
        *((cache, 0) for cache in (0, 0.0, "0", 1, ROW_BYTES - 1)),
        *((cache, SIZE // 4) for cache in (0.25, "0.25", "25%", SIZE // 4, "24kB", 24e3, np.int32(24_000))),
        *((cache, SIZE) for cache in (None, 1.0, "100%", 2.5, "4TiB", SIZE, float("inf"))),
    ],
)
def test_any_cache_size(hubs, feat, device, cache, size):
    store = FeatureStore.load(hubs, device, cache=cache, attributes="feat")
    assert size - ROW_BYTES < store.stats()["device"]["bytes"] <= size
    assert_rows(store["node", "feat"], feat)


def test_by_default_half_of_a_gpu_is_left_to_the_model(monkeypatch):
    def taken(cache, size, held=0):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (1000 - held, 1000))
        budget = Budget(torch.device("cuda", 0), cache, "1GiB")
        return budget.share([Need(size, 1, False, True)], Held(held, held, 0))[0].device

    for name in ("memory_reserved", "memory_allocated"):
        monkeypatch.setattr(torch.cuda, name, lambda _: 0)
    assert [taken(None, size) for size in (300, 800, 5000)] == [300, 450, 450]
    assert taken(None, 5000, held=450) <= 50
    assert [taken(cache, 5000) for cache in (700, "100%", float("inf"))] == [700, 900, 900]


def test_small_attributes_go_to_the_device_whole(hubs):
    store = FeatureStore.load(hubs, "cpu", cache=0.2)
    assert store.stats(("node", "label"))["device"]["rows"] == NODES


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"cache": cache}, "cache is") for cache in (-1, "lots", True, float("nan"), "-5%")),
        ({"memory": "some"}, "not a size"),
        ({"rank": 2, "world_size": 2}, "0 <= rank < world_size"),
        ({"threads": 0}, "1 or more"),
        ({"counts": [1, 2]}, "expected 600 numbers"),
        ({"counts": np.full(NODES, np.nan)}, "no NaN"),
        ({"counts": {"paper": [1]}}, "Unknown group"),
        ({"attributes": ["fet"]}, "Did you mean feat"),
    ],
)
def test_bad_options(hubs, options, message):
    with pytest.raises(gprep.UsageError, match=message):
        FeatureStore.load(hubs, "cpu", **options)


def test_stats(hubs, any_kernel):
    store = FeatureStore.load(hubs, any_kernel, cache=0.5, counts=-np.arange(NODES))
    store["node", "feat", [0, 1, 2, 599]]
    stats = store.stats(reset=True)
    assert [(tier["hits"], tier["hit_rate"]) for tier in stats.values()] == [(3, 0.75), (1, 0.25), (0, 0)]
    assert [tier["hit_rate"] for tier in store.stats().values()] == [0, 0, 0]


def test_ranks_hold_even_slices(hubs, feat, any_kernel, placement):
    world_size = 7
    stores = [
        FeatureStore.load(hubs, any_kernel, rank=r, world_size=world_size, **placement) for r in range(world_size)
    ]
    assert [row for store in stores for row in store.row_range()] == list(range(NODES))
    assert {len(store.row_range()) - NODES // world_size for store in stores} <= {0, 1}
    assert_rows(torch.cat([store["node", "feat"] for store in stores]), feat)
    assert_rows(stores[-1]["node", "feat", [599]], feat[[599]])
    with pytest.raises(IndexError, match="Row 0 belongs to another rank"):
        stores[-1]["node", "feat", [599, 0]]


def test_a_rank_needs_only_its_own_shards(hubs, feat, tmp_path, placement):
    copy = shutil.copytree(hubs.path, tmp_path / "copy")
    assert hubs.shards[-1]["node"].ids.start > NODES // 2
    shutil.rmtree(copy / "shard-00004")
    store = FeatureStore.load(copy, "cpu", attributes="feat", rank=0, world_size=2, **placement)
    assert_rows(store["node", "feat"], feat[: NODES // 2])
    with pytest.raises(gprep.DamagedError, match=r"shard-00004.*missing"):
        FeatureStore.load(copy, "cpu", rank=1, world_size=2, **placement)["node", "feat"]


def test_staged_copies_when_pinning_fails(hubs, feat, any_kernel, placement, monkeypatch):
    monkeypatch.setattr(memory, "pin", lambda *_: "out of memory")
    with pytest.warns(gprep.GprepWarning, match=r"could not be pinned \(out of memory\).*staged copies"):
        store = FeatureStore.load(hubs, any_kernel, attributes="feat", **placement)
    assert_rows(store["node", "feat"], feat, any_kernel)
    assert all(tier["hits"] == tier["rows"] for tier in store.stats().values())


@pytest.mark.cuda
def test_cuda_still_works_after_it_refuses_to_pin():
    device = torch.device("cuda", 0)
    rows, pinned = memory.host_memory(1000, 400, device)
    assert pinned and rows.is_pinned()
    assert "already" in memory.pin(rows.numpy(), None, device)
    assert torch.ones(3, device=device).sum().item() == 3


@pytest.mark.cuda
def test_gpu_memory_stays_within_the_cache(tmp_path):
    values = np.random.default_rng(0).random((200_000, 100), np.float32)
    dataset = sharded(gprep.Graph(len(values), [[5], [9]], {"feat": values}), tmp_path)
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    store = FeatureStore.load(dataset, "cuda", cache="20MiB")
    assert 19 << 20 < torch.cuda.max_memory_allocated() - before < 22 << 20  # torch rounds up to 2 MiB.
    assert_rows(store["node", "feat"], values)


MEASURE = """
import re, sys, gprep
status = lambda name: int(re.search(name + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) << 10
gprep.FeatureStore.load(sys.argv[1], "cpu", cache=0.5)  # Imports and compiles.
before = status("VmRSS")
store = gprep.FeatureStore.load(sys.argv[2], "cpu", cache="32MiB", memory="96MiB")
print(status("VmHWM") - before)
"""


def test_loading_stays_within_its_memory(hubs, tmp_path):
    graph = gprep.Graph(50_000, [[5], [9]], {"feat": np.ones((50_000, 1000), np.float32)})
    dataset = gprep.write(graph, tmp_path / "data")
    done = subprocess.run([sys.executable, "-c", MEASURE, hubs.path, dataset.path], capture_output=True, check=True)
    assert 80 << 20 < int(done.stdout) < 102 << 20


def test_rows_wider_than_a_staging_buffer(tmp_path, device):
    values = np.random.default_rng(0).random((9, 70_001), np.float32)
    dataset = gprep.write(gprep.Graph(9, [[5], [8]], {"feat": values}), tmp_path / "data")
    assert_rows(FeatureStore.load(dataset, device, cache=0.4, memory="2MiB")["node", "feat"], values)


def test_a_pickle_carries_only_what_was_written(hubs, feat, device):
    store = FeatureStore.load(hubs, device, rank=1, world_size=2)
    del store[None, "year"]
    store["node", "label", [300]] = 9
    store["extra", "x"] = [1, 2]
    data = pickle.dumps(store)
    assert len(data) < SIZE // 10
    copy = pickle.loads(data)
    assert (list(copy), copy.device.type, copy.row_range()) == (list(store), "cpu", range(300, 600))
    for key in store:
        assert_rows(copy[key], store[key])


def read_in_worker(store, ids):
    return store.prefetch(ids).result()


def worker_loader(store, **options):
    collate = partial(read_in_worker, store)
    return torch.utils.data.DataLoader(range(NODES), 200, num_workers=1, collate_fn=collate, timeout=120, **options)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers(hubs, feat):
    store = FeatureStore.load(hubs, "cpu", threads=2, **PLACEMENTS["all"])
    assert store.prefetch(np.zeros(30_000, int)).result().shape == (30_000, WIDTH)  # Starts every thread.
    assert_rows(torch.cat(list(worker_loader(store))), feat)


@pytest.mark.cuda
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_gpu_store_in_a_forked_worker_says_what_to_do(hubs, feat):
    store = FeatureStore.load(hubs, "cuda", cache=0.5)
    with pytest.raises(gprep.UsageError, match="filter_per_worker=False"):
        list(worker_loader(store))
    assert_rows(store["node", "feat"], feat)


@pytest.mark.cuda
def test_a_store_on_the_cpu_leaves_the_gpu_alone(hubs):
    script = "import sys, torch, gprep; gprep.FeatureStore.load(sys.argv[1], 'cpu', cache=0.5)['node', 'feat']"
    subprocess.run([sys.executable, "-c", f"{script}; assert not torch.cuda.is_initialized()", hubs.path], check=True)


def test_a_store_holds_no_file_descriptors(hubs):
    # In a process of its own, since the threads of other tests' servers open files at any moment.
    script = """
import sys, psutil, gprep
from gprep import FeatureStore
hubs = gprep.open(sys.argv[1])
before = psutil.Process().num_fds()
store = FeatureStore.load(hubs, "cpu", cache=0, memory=0)
store["node", "feat"]
assert psutil.Process().num_fds() <= before
"""
    subprocess.run([sys.executable, "-c", script, hubs.path], check=True)
