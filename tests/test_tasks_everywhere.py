"""A task's rows stay with their nodes through every step, copy and export."""

import json

import numpy as np
import pandas as pd
import pytest
from msgspec import structs

import gprep
from gprep.errors import DamagedError, FindingsError, GprepWarning, InvalidError, UsageError
from gprep.format.manifest_io import read_manifest
from gprep.recipes.run import recipe_steps
from tests.support.cli import invoke, invoke_json
from tests.support.datasets import change_manifest
from tests.support.tasks import DAY, PLACED_BY, SPLITS, START, TASK, expected_rows, import_shop, rows_of, shop_tables

TABLES = shop_tables()
KEYS = 'inclusive = true\nuntil = 2024-01-10\nremove_columns = ["order.refund"]'
NEW_ORDER = pd.DataFrame({"order_id": [100], "user_id": ["u3"]})
STEPS = {
    "append": lambda ds: gprep.append(ds, NEW_ORDER, edge_type="placed_by"),
    "attach": lambda ds: gprep.attach(ds, type="user", node_attr={"score": np.arange(12)}),
    "cast": lambda ds: gprep.cast(ds, "float16"),
    "csr": gprep.csr,
    "dedup": gprep.dedup,
    "normalize": gprep.normalize,
    "partition": lambda ds: gprep.partition(ds, 2),
    "reorder": gprep.reorder,
    "shard": lambda ds: gprep.shard(ds, count=3),
    "split": lambda ds: gprep.split(ds, on="nodes", type="user"),
    "subgraph": lambda ds: gprep.subgraph(ds, where="order.rating > 2"),
    "validate": gprep.validate,
}


@pytest.fixture
def shop(tmp_path):
    return import_shop(tmp_path / "shop", TABLES, TASK + KEYS)


def assert_has_the_task(ds):
    assert {split: rows_of(ds, split) for split in SPLITS} == {split: expected_rows(TABLES[split]) for split in SPLITS}
    task = ds.tasks["spend"]
    assert (task.inclusive, task.until, task.remove_columns) == (
        True,
        (START + 9 * DAY).astype(int),
        [("order", "refund")],
    )


def test_every_step_is_listed():
    assert {*STEPS, "propagate"} == set(recipe_steps())  # The shop has no edges within a type; see tests/sampling.


@pytest.mark.parametrize("step", STEPS)
def test_a_step_keeps_it(shop, step):
    assert_has_the_task(gprep.validate(STEPS[step](shop)))


def test_rows_go_with_their_nodes(shop):
    kept = ["u2", "u7", "u9"]
    ds = gprep.subgraph(gprep.reorder(shop), nodes=gprep.reorder(shop).index_of(kept, "user"), type="user", hops=1)
    for split in SPLITS:
        assert rows_of(ds, split) == expected_rows(TABLES[split][TABLES[split].user_id.isin(kept)])


def test_a_copy_in_a_bucket_keeps_it(shop, bucket, tmp_path):
    gprep.push(gprep.shard(shop, count=2), f"{bucket.url}/shop")
    assert invoke_json("info", f"{bucket.url}/shop")["tasks"][0]["splits"][0]["count"] == 21
    assert_has_the_task(gprep.pull(f"{bucket.url}/shop", root=tmp_path / "other"))


@pytest.mark.parametrize("original_ids", [False, True])
def test_parquet_comes_back(shop, original_ids):
    today = pd.DataFrame({"user_id": ["u1", "u2"], "day": START})
    splits = {"train": today.assign(label=["z", "a"]), "valid": today.assign(label=["b", "a"]), "test": today[:0]}
    shop = gprep.attach(gprep.reorder(shop), task="Kind of user", type="user", split=splits)
    folder = gprep.export(shop, "parquet", original_ids=original_ids)
    written = pd.read_parquet(folder / "tasks/spend/train.parquet")
    assert list(written.id) == list(TABLES["train"].user_id if original_ids else shop.tasks["spend"]["train"]["id"])
    back = gprep.validate(gprep.import_(folder))
    assert_has_the_task(back)
    task = back.tasks["Kind of user"]
    assert (task.classes, task["valid"]["label"].tolist(), len(task["test"]["id"])) == (["a", "z", "b"], [2, 0], 0)


def test_other_formats_hold_it_or_say_so(shop):
    def export(ds, format, **options):
        with pytest.warns(GprepWarning) as warned:
            folder = gprep.export(ds, format, **options)
        assert any("order.refund, which a model for the task 'spend'" in str(each.message) for each in warned)
        return folder, " ".join(str(each.message) for each in warned)

    valid = shop.tasks["spend"]["valid"]
    table = pd.read_csv(export(shop, "csv", original_ids=True)[0] / "tasks/spend/valid.csv")
    assert (list(table.id), list(table.label)) == (list(TABLES["valid"].user_id), list(TABLES["valid"].spend))
    folder = export(shop, "npz")[0]
    assert all((np.load(folder / f"tasks/spend/valid/{name}.npy") == valid[name]).all() for name in valid)
    folder = export(shop, "graphbolt")[0]
    (seeds,) = json.loads((folder / "metadata.yaml").read_text())["tasks"][0]["validation_set"]
    arrays = {item["name"]: np.load(folder / item["path"]).tolist() for item in seeds["data"]}
    assert arrays == dict(zip(["seeds", "timestamp", "labels"], (a.tolist() for a in valid.values()), strict=True))
    assert "DGL's chunks have one row for each node" in export(gprep.partition(shop, 2), "dgl-chunked")[1]


def test_info_shows_it(shop):
    line = next(line for line in invoke("info", shop.path).stdout.splitlines() if "spend/train" in line)
    assert line.split()[1:6] == ["user", "21", "2024-01-03", "to", "2024-01-07"]
    assert "up to its time, until 2024-01-10, no order.refund" in line


def test_validate_counts_rows_in_two_splits_and_missing_labels(tmp_path):
    train = TABLES["train"]
    tables = {"valid": pd.concat([TABLES["valid"], train[:2]]), "test": train[1:4].assign(spend=[1, np.nan, 2])}
    ds = import_shop(tmp_path, TABLES | tables)
    assert [gprep.validate(ds).report[name] for name in ("overlapping_ids", "nan_labels")] == [4, 1]
    with pytest.raises(FindingsError):
        gprep.validate(ds, fail_on="leaks")


def test_ids_that_do_not_exist_are_found(shop, tmp_path):
    ds = gprep.attach(
        shop, task="t", type="order", split={"train": pd.DataFrame({"order_id": range(100, 190), "at": START})}
    )
    ds = gprep.csr(ds, out=tmp_path / "out")
    change_manifest(ds.path, tasks={"t": structs.replace(read_manifest(ds.path).tasks["t"], type="user")})
    with pytest.raises(InvalidError, match="task ids out of range: 78"):
        gprep.validate(ds.path)
    with pytest.raises(DamagedError, match="The task t/train is damaged"):
        gprep.reorder(ds.path)


@pytest.mark.parametrize(("keys", "last_day"), [("", 5), ("inclusive = true", 6), ("until = 2024-01-04", 2)])
def test_normalize_fits_on_what_training_can_see(tmp_path, keys, last_day):
    ds = gprep.normalize(import_shop(tmp_path, TABLES, TASK + keys))
    orders = TABLES["orders"][["total", "refund"]]
    seen = orders[TABLES["orders"]["at"] <= START + last_day * DAY]
    np.testing.assert_allclose(ds[0]["order"].node["feat"], (orders - seen.mean()) / seen.std(ddof=0), atol=1e-5)
    assert abs(np.asarray(ds[0]["user"].node["feat"]).mean(axis=0)).max() < 1e-6  # Users have always been there.


def test_normalize_goes_by_the_earliest_task_and_by_the_ends_of_edges(shop):
    early = {"train": pd.DataFrame({"user_id": ["u1"], "day": START + 3 * DAY})}
    ds = gprep.attach(shop, task="early", type="user", split=early)
    ds = gprep.attach(ds, type=PLACED_BY, edge_attr={"score": np.arange(90.0)})
    (entry,) = gprep.normalize(ds, attribute="score").report["normalize"]
    assert entry["mean"] == pytest.approx([np.flatnonzero(TABLES["orders"]["at"] < START + 3 * DAY).mean()])
    with pytest.raises(UsageError, match="must stay exact"):
        gprep.normalize(ds, attribute="time")
