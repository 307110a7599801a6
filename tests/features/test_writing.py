import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import gprep
from gprep import FeatureStore
from tests.support.stores import NODES, PLACEMENTS, WIDTH, assert_rows


@pytest.mark.parametrize("key", [("node", "x"), ("node", "x", None)])
def test_set_read_and_delete_a_whole_tensor(hubs, any_kernel, placement, key):
    store = FeatureStore.load(hubs, any_kernel, **placement)
    values = torch.randn(3, NODES, device=any_kernel, requires_grad=True).T
    store[key] = values
    assert key in store
    assert_rows(store[key], values.detach(), any_kernel)
    store[key] += 1
    assert_rows(store["node", "x", [4]], values.detach()[[4]] + 1)
    store[key] = np.arange(NODES)
    assert_rows(store[key], np.arange(NODES))
    del store[key]
    assert key not in store
    for action in (store.__getitem__, store.__delitem__):
        with pytest.raises(KeyError, match="Unknown node attribute 'x'"):
            action(key)


@given(
    name=st.sampled_from(list(PLACEMENTS)),
    writes=st.lists(st.lists(st.integers(0, NODES - 1), max_size=20), min_size=1, max_size=3),
)
def test_updates_reach_every_tier_and_never_the_files(hubs, feat, device, name, writes):
    store, expected = FeatureStore.load(hubs, device, **PLACEMENTS[name]), feat.clone()
    store["node", "feat"]
    for ids in writes:
        ids, rows = ids + ids[:2], torch.randn(len(ids) + len(ids[:2]), WIDTH)
        store["node", "feat", torch.tensor(ids, dtype=torch.int64, device=device)] = rows.to(device)
        for row, values in zip(ids, rows, strict=True):
            expected[row] = values
    assert_rows(store["node", "feat"], expected)
    assert_rows(FeatureStore.load(hubs, "cpu", cache=0, memory=0)["node", "feat"], feat)
    np.testing.assert_array_equal(gprep.open(hubs.path)[0].node["feat"], feat)


def test_writes_to_a_large_mapped_file_stay_private(tmp_path):
    dataset = gprep.write(gprep.Graph(50_000, node={"feat": np.ones(50_000)}), tmp_path / "data")
    store = FeatureStore.load(dataset, "cpu", memory=0)
    store["node", "feat", 40_000:] = 0
    assert store["node", "feat"].sum() == 40_000
    assert np.asarray(dataset[0].node["feat"]).all() and dataset[0].node["feat"][[45_000]].all()


def test_values_broadcast(hubs, feat, device, placement):
    store, expected = FeatureStore.load(hubs, device, **placement), feat.clone()
    for index, value in [(3, 0), (slice(10, 400, 7), torch.arange(40.0)), (torch.arange(NODES) > 590, 0.5)]:
        store["node", "feat", index] = expected[index] = value
    assert_rows(store["node", "feat"], expected)


def test_nothing_is_shared_with_the_user(device):
    store, values = FeatureStore(device), torch.ones(4, 2, device=device)
    store["paper", "x"] = values
    values.zero_()
    store["paper", "x"].zero_()
    assert store["paper", "x"].all()


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint16, torch.int8, torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("shape", [(5,), (1,), (5, 1), (5, 2, 3), (5, 0), (0, 3)])
def test_an_empty_store_takes_any_tensor(any_kernel, dtype, shape):
    store, values = FeatureStore(any_kernel, cache=0.5), torch.randint(2, shape).to(dtype)
    store[("a", "to", "b"), "x"] = values
    assert_rows(store[("a", "to", "b"), "x"], values, any_kernel)
    assert store.row_range(("a", "to", "b")) == range(len(values))


def test_new_tensors_share_the_cache(hubs, device):
    store = FeatureStore.load(hubs, device, cache=150_000)
    for _ in range(2):
        store["node", "x"] = torch.ones(NODES, 100)
        assert 149_000 < store.stats()["device"]["bytes"] <= 150_000


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        (("node", "feat"), torch.zeros(3, WIDTH), "expected 600 rows"),
        (("node", "feat"), 1.0, "single value"),
        (("node", "feat"), ["a"] * NODES, "only dense real numbers"),
        (("node", "feat"), torch.eye(NODES).to_sparse(), "only dense real numbers"),
        (("node", "feat", [0, 1]), torch.zeros(3, WIDTH), r"shape \(3, 40\); expected \(2, 40\)"),
        (("node", "feat", [0, NODES]), 0, "no row 600"),
        (("node", "feat", [0, 1]), [[0.0], [1e300]], "Row 1 of the node attribute 'feat' cannot hold 1e"),
        (("node", "label", [8]), 1.5, "cannot hold 1.5"),
        (("node", "label", [8]), float("nan"), "cannot hold nan"),
    ],
)
def test_a_refused_write_changes_nothing(hubs, key, value, message):
    store = FeatureStore.load(hubs, "cpu", **PLACEMENTS["all"])
    before = store[key[:2]]
    with pytest.raises(gprep.GprepError, match=message):
        store[key] = value
    assert_rows(store[key[:2]], before)


def test_rows_cannot_be_deleted(hubs):
    with pytest.raises(gprep.UsageError, match="Single rows cannot be deleted"):
        del FeatureStore.load(hubs, "cpu")["node", "feat", [1]]


@pytest.mark.parametrize("kind", ["float16", "bfloat16", "int8"])
def test_writes_to_cast_features_are_rounded_alike(hubs, feat, device, placement, kind):
    dataset = gprep.cast(hubs, kind)
    store, ids = FeatureStore.load(dataset, device, **placement), torch.arange(0, NODES, 3)
    store["node", "feat", ids] = -feat[ids + 1]
    assert_rows(store["node", "feat", ids], -dataset[0].node["feat"][ids.numpy() + 1].astype(np.float32))
    if kind != "bfloat16":
        with pytest.raises(gprep.DataError, match="Row 5 of the node attribute 'feat' holds"):
            store["node", "feat", 5] = 1e6 if kind == "float16" else float("nan")
