"""A small shop with a task, as tables and as a dataset."""

import numpy as np
import pandas as pd

import gprep

SPLITS = ("train", "valid", "test")
START = np.datetime64("2024-01-01", "us")
DAY = np.timedelta64(1, "D")
PLACED_BY = ("order", "placed_by", "user")
PLACES = ("user", "places", "order")

SPEC = """
[nodes.user]
path = "users.csv"
id = "user_id"
features = ["age", "city"]

[nodes.order]
path = "orders.csv"
id = "order_id"
time = "at"
features = ["total", "refund"]

[[edges]]
type = ["order", "placed_by", "user"]
path = "placed.csv"
src = "order_id"
dst = "user_id"
reverse = "places"
"""
TASK = """
[tasks.spend]
type = "user"
id = "user_id"
time = "day"
label = "spend"
split = { train = "train.csv", valid = "valid.csv", test = "test.csv" }
"""


def shop_tables(seed=0):
    """Orders and the task's rows fall on the same few days, so that many are at exactly a row's time."""
    rng, users = np.random.default_rng(seed), np.array([f"u{number}" for number in range(12)])
    orders = pd.DataFrame(
        {
            "order_id": rng.permutation(90) + 100,
            "at": START + rng.integers(12, size=90) * DAY,
            "total": rng.integers(1, 99, 90),
            "refund": rng.integers(1, 9, 90),
            "rating": rng.integers(1, 6, 90),
        }
    )
    tables = {
        "users": pd.DataFrame({"user_id": users[::-1], "age": rng.integers(18, 80, 12), "city": ["a", "b", "c"] * 4}),
        "orders": orders,
        "placed": pd.DataFrame({"order_id": orders.order_id, "user_id": rng.choice(users, 90)}),
    }
    for split, days in zip(SPLITS, ([2, 4, 6], [8], [9, 11]), strict=True):
        rows = [(user, START + day * DAY, rng.integers(400) / 4) for day in days for user in rng.permutation(users)[:7]]
        tables[split] = pd.DataFrame(rows, columns=["user_id", "day", "spend"])
    return tables


def import_shop(folder, tables, task=TASK, **options):
    folder.mkdir(exist_ok=True)
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    (folder / "shop.toml").write_text(SPEC + task)
    return gprep.import_(folder / "shop.toml", **options)


def rows_of(dataset, split, task="spend"):
    """A split's rows in the terms of its table: original ids, dates and labels."""
    rows = dataset.tasks[task][split]
    ids = np.asarray(dataset[0]["user"].node["orig_id"])[rows["id"]]
    return list(zip(ids, rows["time"].view("datetime64[us]"), rows["label"], strict=True))


def expected_rows(table):
    return list(zip(table.user_id, table.day.to_numpy(), table.spend, strict=True))
