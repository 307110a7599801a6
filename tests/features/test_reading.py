import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import gprep
from gprep import FeatureStore
from gprep.features import mapped
from gprep.format.npy import DTYPES
from tests.support.graphs import collections
from tests.support.stores import NODES, WIDTH, assert_rows, sharded

EDGE = ("node", "to", "node")


def test_every_kind_of_index(hubs, feat, any_kernel, placement):
    store = FeatureStore.load(hubs, any_kernel, **placement)
    ids, mask = torch.tensor([599, 0, 7, 7, 123, 6]), torch.arange(NODES) % 41 == 0
    for index in (ids, ids.int(), ids.to(any_kernel), ids.to(torch.int16), ids.numpy(), ids.tolist()):
        assert_rows(store["node", "feat", index], feat[ids], any_kernel)
    for index in (mask, mask.to(any_kernel), mask.numpy(), mask.tolist()):
        assert_rows(store["node", "feat", index], feat[mask], any_kernel)
    for index in (
        5,
        np.int8(5),
        torch.tensor(5),
        slice(110, 130),
        slice(-3, None),
        slice(9, 2),
        ids[::2],
        ids.view(2, 3),
    ):
        assert_rows(store["node", "feat", index], feat[index], any_kernel)
    assert_rows(store["node", "feat", 9:2:-2], feat[[9, 7, 5, 3]])
    assert_rows(store["node", "feat", ids.numpy()[::-1]], feat[ids.flip(0)])
    for empty in ([], ids[:0], np.array([]), torch.tensor([]), mask & False):
        assert_rows(store["node", "feat", empty], feat[:0], any_kernel)
    for whole in (store["node", "feat"], store["node", "feat", None], store["node", "feat", :]):
        assert_rows(whole, feat, any_kernel)
    assert_rows(store[None, "year"], [2020])


def test_an_id_out_of_range_is_an_error(hubs, feat, any_kernel, placement):
    store = FeatureStore.load(hubs, any_kernel, **placement)
    for bad in (-1, NODES, 2**31 + 5, 2**32, 2**63 - 1, -(2**63)):
        for index in ([3, bad], torch.tensor([3, bad], device=any_kernel)):
            with pytest.raises(IndexError, match=f"no row {bad}; there are 600"):
                store["node", "feat", index]
    assert_rows(store["node", "feat", [3]], feat[[3]])
    assert sum(tier["hits"] for tier in store.stats().values()) == 1


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (("node", "feat", [1.5]), "integers or booleans"),
        (("node", "feat", torch.ones(2, dtype=torch.bfloat16)), "integers or booleans"),
        (("node", "feat", torch.ones(3, dtype=torch.bool)), "mask has shape"),
        (("node", "feat", [[1], [2, 3]]), "selects no rows"),
        (("node", "feat", slice(0, 5, 0)), "selects no rows"),
        (("node", "fet"), "Did you mean feat"),
        (("nodes", "feat"), "Unknown group 'nodes'. Did you mean node"),
        ("feat", r"A store is read by \(group, name\)"),
        (EDGE, r"A store is read by \(group, name\)"),
    ],
)
def test_bad_keys(hubs, key, message):
    with pytest.raises(gprep.GprepError, match=message):
        FeatureStore.load(hubs, "cpu")[key]


@pytest.mark.parametrize("options", [{}, {"cache": 0.5}, {"cache": 0.3, "memory": 30_000}])
def test_every_dtype_and_shape(tmp_path, any_kernel, options):
    rng = np.random.default_rng(0)
    node = {dtype: (rng.random((50, 6)) * (2 if dtype == "bool" else 99)).astype(int).astype(dtype) for dtype in DTYPES}
    node |= {"cube": rng.random((50, 3, 37)), "flat": rng.random(50), "none": np.zeros((50, 0), np.float32)}
    node |= {"odd": np.full((50, 2), [np.nan, -np.inf], np.float32), "large": np.full(50, 2**62 + 1)}
    store = FeatureStore.load(sharded(gprep.Graph(50, [[4], [9]], node), tmp_path, 3), any_kernel, **options)
    ids = rng.integers(50, size=70)
    for name, values in node.items():
        assert_rows(store["node", name, ids], values[ids], any_kernel)


@settings(max_examples=15)
@given(graphs=collections(min_size=1), cache=st.integers(0, 600), memory=st.integers(0, 900), seed=st.integers(0, 99))
def test_any_dataset_in_any_budget(tmp_path_factory, device, graphs, cache, memory, seed):
    dataset = gprep.write(graphs, tmp_path_factory.mktemp("any") / "data", shard_size=400)
    store, rng = FeatureStore.load(dataset, device, cache=cache, memory=memory), np.random.default_rng(seed)
    stats = store.stats()
    assert stats["device"]["bytes"] <= cache
    assert stats["host"]["bytes"] + (stats["device"]["bytes"] if device == "cpu" else 0) <= memory
    expected = {}
    for graph in graphs:
        named = {name: graph[name].node for name in graph.node_types} | {n: graph[n].edge for n in graph.edge_types}
        for group, attributes in named.items():
            for name, values in attributes.items():
                expected.setdefault((group, name), []).extend(np.asarray(values).tolist())
        for name, value in graph.graph.items():
            expected.setdefault((None, name), []).append(np.asarray(value).tolist())
    assert set(store) == set(expected)
    for (group, name), rows in expected.items():
        if isinstance(group, tuple) and len(graphs) == 1:  # Sharding sorted the edges.
            rows = np.asarray(dataset[0][group].edge[name]).tolist()
        ids = rng.integers(len(rows), size=9) if rows else []
        found = store[group, name, ids]
        assert (found.to_dense() if isinstance(found, torch.Tensor) else found).tolist() == [rows[i] for i in ids]


def test_text_and_sparse_rows(tmp_path, device):
    bag = torch.tensor([[0, 2.0], [0, 0], [3, 0]])
    graph = gprep.Graph(3, node={"name": ["a", "図", ""], "bag": bag.to_sparse()})
    store = FeatureStore.load(gprep.write(graph, tmp_path / "data"), device)
    assert store["node", "name", 1] == "図"
    assert store["node", "name", [[2], [0]]].tolist() == [[""], ["a"]]
    rows = store.prefetch([2, 0], name="bag").result()
    assert rows.is_sparse
    assert_rows(rows.to_dense(), bag[[2, 0]], device)
    assert_rows(store["node", "bag", 2].to_dense(), bag[2])
    assert store.stats()["mapped"]["hit_rate"] == 1
    with pytest.raises(IndexError, match="no row 3"):
        store["node", "name", [3]]
    with pytest.raises(gprep.UsageError, match="cannot be changed"):
        store["node", "bag", [0]] = 1


@pytest.mark.parametrize("kind", ["float16", "bfloat16", "int8"])
def test_cast_features_stay_small_and_come_back_as_float32(hubs, any_kernel, placement, kind):
    dataset = gprep.cast(hubs, kind)
    store = FeatureStore.load(dataset, any_kernel, attributes="feat", **placement)
    ids = np.arange(0, NODES, 5)
    assert_rows(store["node", "feat", ids], dataset[0].node["feat"][ids].astype(np.float32), any_kernel)
    row_bytes = WIDTH + 4 if kind == "int8" else 2 * WIDTH
    assert sum(tier["bytes"] for tier in store.stats().values()) in (NODES * row_bytes, NODES * (row_bytes + 4))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_gather_casts_on_the_way(hubs, feat, any_kernel, placement, dtype):
    store, ids = FeatureStore.load(hubs, any_kernel, **placement), torch.arange(0, NODES, 9)
    torch.testing.assert_close(store.gather(ids, dtype=dtype).cpu(), feat[ids].to(dtype))
    assert_rows(store.gather(ids, name="label", dtype=dtype), store["node", "label", ids].to(dtype))


def test_more_shards_than_may_be_mapped_at_once(hubs, feat, monkeypatch):
    monkeypatch.setattr(mapped, "BANK", 2)
    store = FeatureStore.load(hubs, "cpu", cache=0, memory=0)
    store["node", "feat", [599]] = 0
    ids = torch.randperm(NODES - 1, generator=torch.Generator().manual_seed(0))
    assert_rows(store["node", "feat", ids], feat[ids])
    assert not store["node", "feat", 599].any()


def test_a_large_gather_on_several_threads(hubs, feat, device, placement):
    ids = torch.randint(NODES, (40_001,), generator=torch.Generator().manual_seed(0))
    store = FeatureStore.load(hubs, device, threads=3, **placement)
    assert_rows(store["node", "feat", ids], feat[ids])
    assert sum(tier["hits"] for tier in store.stats().values()) == len(ids)


def test_prefetch(hubs, feat, device, placement):
    store = FeatureStore.load(hubs, device, **placement)
    ids, pending = torch.zeros(100, dtype=torch.int64, device=device), []
    for start in range(0, NODES, 100):
        pending.append(store.prefetch(torch.arange(start, start + 100, out=ids)))
    failing = store.prefetch(torch.tensor([NODES]))
    store["node", "feat", :] = 0
    assert_rows(torch.cat([rows.result() for rows in pending]), feat, device)
    with pytest.raises(IndexError, match="no row 600"):
        failing.result()


@pytest.mark.cuda
def test_prefetch_waits_for_its_ids_but_not_for_later_work(hubs, feat):
    store = FeatureStore.load(hubs, "cuda", cache=0.5)
    ids = torch.zeros(50, dtype=torch.int64, device="cuda")
    store.prefetch(ids.add_(0)).result()
    torch.cuda._sleep(10**8)
    pending = store.prefetch(ids.add_(7))
    torch.cuda._sleep(3 * 10**9)
    rows = pending.result()
    assert not torch.cuda.current_stream().query()
    assert_rows(rows, feat[[7] * 50])
