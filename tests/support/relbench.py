"""RelBench folders, written without the relbench package."""

import numpy as np
import pandas as pd
import yaml

START = np.datetime64("2020-01-01", "ns")
DAY = np.timedelta64(1, "D")
TEST_DAY = 20


def write_folder(folder, tables, layout, tasks, val_timestamp, test_timestamp):
    """`layout` has each table's entry in the manifest, and `tasks` each task's manifest and its tables by split."""
    (folder / "db").mkdir(parents=True)
    for name, table in tables.items():
        table.to_parquet(folder / "db" / f"{name}.parquet", index=False)
    times = {"val_timestamp": val_timestamp, "test_timestamp": test_timestamp}
    manifest = {"name": folder.name, "manifest_version": 1, **times, "tables": layout}
    (folder / "manifest.yaml").write_text(yaml.safe_dump(manifest, sort_keys=False))
    for name, (manifest, splits) in tasks.items():
        (folder / "tasks" / name).mkdir(parents=True)
        (folder / "tasks" / name / "manifest.yaml").write_text(yaml.safe_dump({"name": name} | manifest))
        for split, table in splits.items():
            table.to_parquet(folder / "tasks" / name / f"{split}.parquet", index=False)
    return folder


def forecast(table, ids, time, label, **more):
    columns = {"entity_table": table, "entity_col": ids, "time_col": time, "target_col": label}
    return {"kind": "forecast", "task_type": "regression", "timedelta": "2 days", "sql": "SELECT 1"} | columns | more


def forum(folder, **more_tasks):
    """It has null keys, a key to its own table, a table without a key, and one without a time that has a parent."""
    rng = np.random.default_rng(0)

    def days(count):
        return START + np.sort(rng.integers(30, size=count)) * DAY

    def keys(count, parents):
        return pd.Series(rng.integers(parents, size=count), dtype="Int64").mask(rng.random(count) < 0.2)

    posted = days(60)
    early = int((posted <= START + TEST_DAY * DAY).sum())
    tables = {
        "users": pd.DataFrame({"Id": range(10), "born": START - 9000 * DAY, "karma": rng.random(10)}),
        "posts": pd.DataFrame(
            {
                "Id": range(60),
                "at": posted,
                "owner": keys(60, 10),
                "parent": keys(60, np.arange(60) // 2 + 1),
                "score": rng.integers(1, 9, 60),
                "views": rng.integers(1, 99, 60),
                "title": [f"post {number}" for number in range(60)],
                "unused": np.nan,
            }
        ),
        "votes": pd.DataFrame(
            {"at": days(150), "post": keys(150, early), "user": keys(150, 10), "up": rng.random(150)}
        ),
        "tags": pd.DataFrame({"Id": range(25), "post": keys(25, early), "rank": rng.random(25)}),
    }
    layout = {
        "users": {"pkey": "Id", "time_col": None, "fkeys": {}},
        "posts": {"pkey": "Id", "time_col": "at", "fkeys": {"owner": "users", "parent": "posts"}},
        "votes": {"pkey": None, "time_col": "at", "fkeys": {"post": "posts", "user": "users"}},
        "tags": {"pkey": "Id", "time_col": None, "fkeys": {"post": "posts"}},
    }

    def activity(*days):
        rows = [(START + day * DAY, user, rng.random()) for day in days for user in range(0, 10, 2)]
        return pd.DataFrame(rows, columns=["timestamp", "user", "posts"])

    def own_rows(table):
        day = (table["at"] - START) // DAY
        return {"train": table[day <= 10], "val": table[(day > 10) & (day <= TEST_DAY)], "test": table[day > TEST_DAY]}

    def autocomplete(table, label, **more):
        return {"kind": "autocomplete", "task_type": "regression", "entity_table": table, "target_col": label} | more

    removed = [["posts", "views"], ["posts", "title"]]
    tasks = {
        "activity": (
            forecast("users", "user", "timestamp", "posts"),
            {"train": activity(4, 8), "val": activity(10), "test": activity(TEST_DAY, 26)},
        ),
        "score": (
            autocomplete("posts", "score", remove_columns=removed),
            own_rows(tables["posts"][["at", "Id", "score"]]),
        ),
        "up": (autocomplete("votes", "up"), own_rows(tables["votes"][["at", "up"]].assign(primary_key=range(150)))),
    }
    return write_folder(folder, tables, layout, tasks | more_tasks, "2020-01-11", "2020-01-21")
