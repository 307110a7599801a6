"""A task's rows as the seeds of a NeighborLoader."""

import inspect
import pickle

import jax
import numpy as np
import pandas as pd
import pytest
import torch

import gprep
from gprep.errors import UsageError
from tests.support.tasks import DAY, START, TASK, import_shop, shop_tables

TABLES = shop_tables()


@pytest.fixture
def shop(tmp_path):
    return lambda keys="", tables=TABLES: gprep.csr(import_shop(tmp_path, tables, TASK + keys))


def orders_seen(ds, split, **options):
    """For each row of the split, the original ids of the orders in its subgraph."""
    found = {}
    for batch in gprep.NeighborLoader(ds, [-1], split, task="spend", batch_size=4, shuffle=True, **options):
        for seed, row in enumerate(batch["user"].input_id):
            found[row] = set(batch["order"].node["orig_id"][batch["order"].batch == seed])
    return [found[row] for row in range(len(found))]


def orders_where(split, is_seen):
    orders = TABLES["orders"].merge(TABLES["placed"])
    rows = TABLES[split].itertuples()
    return [set(orders.order_id[(orders.user_id == row.user_id) & is_seen(orders["at"], row.day)]) for row in rows]


@pytest.mark.parametrize(
    ("keys", "is_seen"),
    [
        ("", lambda at, day: at < day),
        ("inclusive = true", lambda at, day: at <= day),
        ("inclusive = true\nuntil = 2024-01-05", lambda at, day: at <= min(day, START + 4 * DAY)),
    ],
)
def test_each_row_sees_what_came_before_it(shop, keys, is_seen):
    assert orders_seen(shop(keys), "train") == orders_where("train", is_seen)


def test_the_callers_times_go_before_the_tasks(shop):
    ds = shop("inclusive = true\nuntil = 2024-01-05")
    found = orders_seen(ds, "test", before=ds.tasks["spend"]["test"]["time"], inclusive=False)
    assert found == orders_where("test", lambda at, day: at < day)


@pytest.mark.parametrize("to", ["numpy", "torch", "pyg", "jax", "tensorflow"])
def test_seeds_have_the_times_and_labels_of_their_rows(shop, to):
    ds = shop("until = 2024-01-05")
    rows, taken = ds.tasks["spend"]["train"], []
    loader = gprep.NeighborLoader(ds, [3, 2], "train", task="spend", batch_size=8, shuffle=True, to=to)
    with jax.enable_x64(True):
        for seeds in (batch["user"] for batch in pickle.loads(pickle.dumps(loader))):
            taken += (positions := np.asarray(seeds.input_id).tolist())
            assert np.asarray(seeds.n_id)[: seeds.batch_size].tolist() == rows["id"][positions].tolist()
            assert np.asarray(seeds.seed_time).tolist() == rows["time"][positions].tolist()
            assert (
                np.asarray(seeds.y if to == "pyg" else seeds.seed_label).tolist() == rows["label"][positions].tolist()
            )
    assert sorted(taken) == list(range(21))


def test_pygs_y_is_the_tasks_and_not_the_nodes(shop):
    ds = gprep.attach(shop(), type="user", node_attr={"label": np.arange(12)})
    seeds = gprep.NeighborLoader(ds, [2], "valid", task="spend", to="pyg")[0]["user"]
    assert (seeds.y.dtype, seeds.y.tolist()) == (torch.float32, list(TABLES["valid"].spend))
    assert seeds.node_label.tolist() == seeds.n_id.tolist()


def test_padding_and_splits_without_labels(shop):
    rows = pd.DataFrame({"user_id": ["u1", "u1"], "day": START + 5 * DAY})
    splits = {"train": rows.assign(a=[1, 2], b=[3, 4]), "test": rows}
    ds = gprep.attach(shop(), task="two", type="user", split=splits, label="a,b")
    seeds = gprep.NeighborLoader(ds, [2], "train", task="two", batch_size=3, pad=True)[0]["user"]
    assert (seeds.seed_label.tolist(), seeds.seed_mask.tolist()) == ([[1, 3], [2, 4], [0, 0]], [True, True, False])
    assert gprep.NeighborLoader(ds, [2], "test", task="two")[0]["user"].seed_label is None


@pytest.mark.parametrize("stored", [False, True])
def test_removed_columns_reach_no_batch(shop, stored):
    ds = shop('remove_columns = ["order.refund", "order.rating", "user.city"]')
    store = gprep.FeatureStore.load(ds, device="cpu") if stored else None
    batch = gprep.NeighborLoader(ds, [-1], "test", task="spend", store=store)[0]
    for name in ("order", "user"):
        feat, whole = np.asarray(batch[name].node["feat"]), ds[0][name].node["feat"][batch[name].n_id]
        assert (feat[:, 0] == whole[:, 0]).all() and whole[:, 1:].any() and not feat[:, 1:].any()
    assert "rating" not in batch["order"].node
    assert np.asarray(gprep.NeighborLoader(ds, [-1], ("order", [0]), store=store)[0]["order"].node["feat"]).all()
    with pytest.raises(UsageError, match="must not see the order attribute 'rating'"):
        gprep.NeighborLoader(ds, [-1], "test", task="spend", store=store, attributes=["feat", "rating"])
    with pytest.raises(UsageError, match="scaled by a norm that includes them"):
        gprep.NeighborLoader(gprep.normalize(ds, method="l2"), [-1], "test", task="spend")


def test_hops_that_carry_later_events_reach_no_batch(tmp_path):
    graph = gprep.Graph(3, [[0, 1], [1, 2]], {"feat": np.eye(3, dtype=np.float32)}, {"time": np.array([5, 7])})
    rows = pd.DataFrame({"id": [2], "time": [6]})
    ds = gprep.propagate(gprep.attach(gprep.write(graph, tmp_path / "g"), task="t", split={"test": rows}), hops=1)
    ds = gprep.csr(ds)
    assert len(ds[0].node) == 2
    assert list(gprep.NeighborLoader(ds, [1], "test", task="t")[0].node) == ["feat"]


def test_later_events_and_held_out_labels_change_no_training_batch(shop):
    def arrays(tables):
        loader = gprep.NeighborLoader(gprep.normalize(shop("", tables)), [2, 2], "train", task="spend", to="pyg")
        return [{key: np.asarray(value).tolist() for key, value in store.items()} for store in loader[0].stores]

    orders = TABLES["orders"].copy()
    orders.loc[orders["at"] >= START + 6 * DAY, "total"] += 1000
    assert arrays(TABLES) == arrays(TABLES | {"orders": orders, "valid": TABLES["valid"].assign(spend=0.5)})


def test_the_signature_lists_every_option():
    assert {"task", "batch_size", "before"} <= inspect.signature(gprep.NeighborLoader).parameters.keys()


@pytest.mark.parametrize(
    ("split", "task", "message"),
    [("train", "spent", "spend"), ("val", "spend", "valid"), (None, "spend", "Name a split of the task")],
)
def test_wrong_names_are_refused(shop, split, task, message):
    with pytest.raises(UsageError, match=message):
        gprep.NeighborLoader(shop(), [2], split, task=task)
