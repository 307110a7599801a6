"""Reading a task's tables, in a spec and through attach."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import gprep
from gprep.errors import DataError, GprepWarning, UsageError
from tests.support.cli import invoke, invoke_json
from tests.support.datasets import tiny_blocks
from tests.support.tasks import SPLITS, START, TASK, expected_rows, import_shop, rows_of, shop_tables


@pytest.fixture
def tables():
    return shop_tables()


@pytest.fixture
def shop(tmp_path, tables):
    """Without the task."""
    return import_shop(tmp_path, tables, "")


def attach(shop, table, **options):
    return gprep.attach(shop, task="spend", type="user", nodes=table, **options)


def rows(**columns):
    return pd.DataFrame({"user_id": ["u1", "u2", "u1"], "day": START, "split": ["train", "train", "val"]} | columns)


def test_a_spec_gives_each_split_its_rows_in_order(tmp_path, tables):
    ds = import_shop(tmp_path, tables)
    task = ds.tasks["spend"]
    assert (list(task), task.type, task.classes, task.inclusive) == (list(SPLITS), "user", None, False)
    assert {split: rows_of(ds, split) for split in SPLITS} == {split: expected_rows(tables[split]) for split in SPLITS}
    assert task["train"]["id"].dtype == np.int64 and not ds.splits
    task["train"]["id"][:] = 0
    assert rows_of(ds, "train") == expected_rows(tables["train"])


def test_the_same_bytes_come_from_one_table_from_attach_and_from_small_blocks(tmp_path, tables, shop):
    def task_bytes(ds):
        return {path.relative_to(ds.path): path.read_bytes() for path in ds.path.glob("tasks/*/*")}

    expected = task_bytes(import_shop(tmp_path, tables))
    assert len(expected) == 9
    pd.concat([tables[split].assign(part=split) for split in SPLITS[::-1]]).to_parquet(tmp_path / "all.parquet")
    one_table = TASK[: TASK.index("split =")] + 'path = "all.parquet"\nsplit_column = "part"'
    assert task_bytes(import_shop(tmp_path, tables, one_table)) == expected
    flags = [word for split in SPLITS for word in ("--split", f"{split}={tmp_path / split}.csv")]
    flags += ["--type", "user", "--time", "day", "--label", "spend"]
    path = invoke_json("attach", shop.path, "--task", "spend", *flags)["path"]
    assert task_bytes(gprep.open(path)) == expected
    with tiny_blocks():
        assert task_bytes(import_shop(tmp_path, tables, one_table, force=True, threads=2)) == expected


def test_a_changed_table_is_read_again(tmp_path, tables):
    first = import_shop(tmp_path, tables)
    assert gprep.import_(tmp_path / "shop.toml").path == first.path
    tables["test"][:3].to_csv(tmp_path / "test.csv", index=False)
    assert len(gprep.import_(tmp_path / "shop.toml").tasks["spend"]["test"]["id"]) == 3


@pytest.mark.parametrize("hide", [lambda t: t.drop(columns="spend"), lambda t: t.assign(spend=None)])
def test_a_held_out_split_may_lack_its_labels(tmp_path, tables, hide):
    ds = import_shop(tmp_path, tables | {"test": hide(tables["test"])})
    assert list(ds.tasks["spend"]["test"]) == ["id", "time"]
    assert rows_of(ds, "train") == expected_rows(tables["train"])


def test_a_held_out_class_changes_no_code_of_a_training_one(shop):
    task = attach(shop, rows(label=["m", "z", "a"])).tasks["spend"]
    assert task.classes == ["m", "z", "a"]
    assert (task["train"]["label"].tolist(), task["valid"]["label"].tolist()) == ([0, 1], [2])


def test_several_labels_lie_side_by_side(shop):
    ds = attach(shop, rows(a=[1, 0, 1], b=[0.5, 2, 3]), label="a,b")
    assert ds.tasks["spend"]["train"]["label"].tolist() == [[1, 0.5], [0, 2]]


def test_attaching_again_keeps_the_other_splits_and_the_classes(shop):
    first = attach(shop, rows(label=["m", "z", "m"]), inclusive=True, remove_columns="order.refund")
    today = pd.DataFrame({"user_id": ["u5", "u7"], "day": START})
    task = gprep.attach(first, task="spend", split={"today": today, "valid": today.assign(label=["b", "z"])}).tasks
    task = task["spend"]
    assert (list(task), task.classes) == (["train", "valid", "today"], ["m", "z", "b"])
    assert (task.inclusive, task.remove_columns) == (True, [("order", "refund")])
    assert [task[split]["label"].tolist() for split in ("train", "valid")] == [[0, 1], [2, 1]]
    replaced = gprep.attach(first, task="spend", type="user", split={"today": today}, replace=True).tasks["spend"]
    assert (list(replaced), replaced.inclusive) == (["today"], False)


def test_new_data_gets_the_classes_and_rules_of_the_dataset_that_it_is_like(tmp_path, tables):
    names = {"train": ["m", "z"] * 10 + ["m"], "valid": "m", "test": "z"}
    tables |= {split: tables[split].assign(spend=names[split]) for split in SPLITS}
    old = import_shop(tmp_path / "old", tables, TASK + "inclusive = true")
    today = TASK[: TASK.index("split =")] + 'split = { today = "test.csv" }'
    task = import_shop(tmp_path / "new", tables, today, like=old).tasks["spend"]
    assert (list(task), task.classes, set(task["today"]["label"]), task.inclusive) == (["today"], ["m", "z"], {1}, True)


def test_a_table_of_a_database(shop, tmp_path, tables):
    with closing(sqlite3.connect(tmp_path / "labels.sqlite")) as database:
        tables["train"].to_sql("labels", database, index=False)
    splits = {"train": tmp_path / "labels.sqlite"}
    ds = gprep.attach(shop, task="spend", type="user", split=splits, table="labels", time="day", label="spend")
    assert rows_of(ds, "train") == expected_rows(tables["train"])


def test_nodes_that_were_never_renumbered_go_by_position(tmp_path):
    graph = gprep.Graph(3, [[0, 1], [1, 2]], edge={"time": np.array([5, 7])})
    ds, table = gprep.write(graph, tmp_path / "g"), pd.DataFrame({"id": [2, 0, 3], "time": [6, 8, 9], "y": [1, 0, 1]})
    with pytest.raises(DataError, match="row 2: node has no node 3"):
        gprep.attach(ds, task="t", split={"train": table})
    task = gprep.attach(ds, task="t", split={"train": table}, missing_nodes="drop", until=7).tasks["t"]
    assert {name: array.tolist() for name, array in task["train"].items()} == {
        "id": [2, 0],
        "time": [6, 8],
        "label": [1, 0],
    }
    assert task.until == 7


def test_a_key_of_several_columns_and_a_column_that_is_named_time(tmp_path):
    (tmp_path / "shops.csv").write_text("land,number\nno,1\nse,1\nno,2\n")
    (tmp_path / "sales.csv").write_text("land,number,day,time\nse,1,2024-01-01,slow\n")
    (tmp_path / "rows.csv").write_text("number,land,date,y\n2,no,2024-01-05,7\n1,se,2024-01-05,8\n")
    (tmp_path / "spec.toml").write_text(
        """
        nodes.shops = { path = "shops.csv", id = ["land", "number"] }
        nodes.sales = { path = "sales.csv", time = "day", references = { "land,number" = "shops" } }
        tasks.t = { type = "shops", split = { train = "rows.csv" }, remove_columns = ["sales.time"] }
        """
    )
    task = gprep.import_(tmp_path / "spec.toml").tasks["t"]
    assert (task["train"]["id"].tolist(), task.remove_columns) == ([2, 1], [("sales", "column_time")])


def test_an_unknown_node_is_named_with_its_line(tmp_path, tables):
    tables["valid"].loc[[2, 4], "user_id"] = "nobody"
    with pytest.raises(DataError, match=r"valid.csv, line 4: user has no node 'nobody' \(2 such rows in all\)"):
        import_shop(tmp_path, tables)
    ds = import_shop(tmp_path, tables, missing_nodes="drop")
    assert rows_of(ds, "valid") == expected_rows(tables["valid"].drop([2, 4]))


def test_rows_with_no_split_are_left_out_aloud(shop):
    with pytest.warns(GprepWarning, match="left out 1 row with no split"):
        ds = attach(shop, rows(label=[1, 2, 3], split=["train", None, "test"]))
    assert {split: each["label"].tolist() for split, each in ds.tasks["spend"].items()} == {"train": [1], "test": [3]}


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (rows(label=1, day=[START, None, START]), {}, "row 1: the time is missing"),
        (rows(label=1, day=3), {"time": "day"}, "holds bare numbers, but 'time' holds dates"),
        (rows(label=1, user_id=["u1", None, "u1"]), {}, "the id in column 'user_id' is missing"),
        (rows(label=1, paid=START), {}, "needs a time for each row"),
        (rows(a=1, b=2), {}, "Name its column of labels"),
        (rows(a=1), {"label": "b"}, "column 'b'"),
        (rows(label=1).drop(columns="split"), {}, "no column named split"),
        (rows(label=1), {"until": 5}, "are dates, so give one such as"),
        (rows(label=1), {"remove_columns": "order.refnd"}, "order.refund"),
        (rows(label=1), {"features": "label"}, "does not go with"),
        (rows(label=1), {"split": {"test": rows()}}, "but not both"),
    ],
)
def test_bad_input_is_refused(shop, table, options, message):
    with pytest.raises((DataError, UsageError), match=message):
        attach(shop, table, **options)


def test_labels_are_of_one_kind(shop):
    with pytest.raises(DataError, match="one kind of label"):
        gprep.attach(shop, task="t", type="user", split={"train": rows(label=1), "test": rows(label="a")})


def test_the_options_of_a_task_need_one(shop):
    assert "--until goes with --task" in invoke("attach", shop.path, "--until", "2024-01-01", code=2).stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("label", "lable"), r"in \[tasks.spend\].*label"),
        (("label = ", "features = "), "features does not apply"),
        (('"user"', '"users"'), "node type 'users'"),
        ((".spend]", "]"), "each task needs a heading"),
    ],
)
def test_a_wrong_spec_is_refused(tmp_path, tables, change, message):
    with pytest.raises(UsageError, match=message):
        import_shop(tmp_path, tables, TASK.replace(*change))


def test_a_task_attached_after_normalize_is_warned_of(shop):
    with pytest.warns(GprepWarning):
        scaled = gprep.normalize(shop)
    with pytest.warns(GprepWarning, match="Attach tasks before it"):
        attach(scaled, rows(label=1))
