"""RelBench folders. tests/interop/pyg compares them with the relbench package."""

import numpy as np
import pandas as pd
import pytest

import gprep
from gprep.errors import DataError, GprepWarning, UsageError
from tests.support.cli import invoke
from tests.support.datasets import file_bytes
from tests.support.relbench import DAY, START, TEST_DAY, forecast, forum

pytestmark = pytest.mark.filterwarnings("ignore:.*it is empty")


@pytest.fixture
def folder(tmp_path):
    return forum(tmp_path / "rel-forum")


def test_rows_are_nodes_and_keys_are_edges(folder):
    ds = gprep.import_(folder)
    graph, votes = ds[0], pd.read_parquet(folder / "db/votes.parquet")
    assert (ds.name, ds.node_types, len(ds.edge_types)) == ("rel-forum", ["users", "posts", "votes", "tags"], 10)
    given = votes.post.dropna()
    assert sorted(map(tuple, graph["votes", "post", "posts"].edge_index.T.tolist())) == list(given.items())
    assert graph["posts"].node["feat"].columns == ["score", "views"]
    assert [name for name in ds.node_types if "time" in graph[name].node] == ["posts", "votes"]


def test_tasks_keep_their_rows_and_rules(folder):
    tasks = gprep.import_(folder).tasks
    rules = {name: (task.type, task.inclusive, task.until, task.remove_columns) for name, task in tasks.items()}
    assert rules == {
        "activity": ("users", True, (START + TEST_DAY * DAY).astype("datetime64[us]").astype(int), []),
        "score": ("posts", True, None, [("posts", "views"), ("posts", "title"), ("posts", "score")]),
        "up": ("votes", True, None, [("votes", "up")]),
    }
    for name, ids, label in [("activity", "user", "posts"), ("score", "Id", "score"), ("up", "primary_key", "up")]:
        table, rows = pd.read_parquet(folder / f"tasks/{name}/val.parquet"), tasks[name]["valid"]
        assert (rows["id"].tolist(), rows["label"].tolist()) == (list(table[ids]), list(table[label]))


def test_a_column_is_hidden_only_from_the_task_that_removes_it(folder):
    ds = gprep.prepare(folder)
    feat = {name: gprep.NeighborLoader(ds, [-1, -1], "test", task=name)[0]["posts"].node["feat"] for name in ds.tasks}
    assert feat["score"].size and not feat["score"].any()
    assert feat["activity"].size and feat["activity"].all()


def test_columns_that_are_not_imported_need_no_removing(tmp_path):
    removed = [["posts", "unused"], ["posts", "Id"], ["posts", "gone"], ["gone", "score"], ["posts", "at"]]
    rows = {"train": pd.DataFrame({"user": [1], "at": START, "y": 1.0})}
    folder = forum(tmp_path / "f", t=(forecast("users", "user", "at", "y", remove_columns=removed), rows))
    assert gprep.import_(folder).tasks["t"].remove_columns == [("posts", "time")]


@pytest.mark.parametrize(
    ("keys", "has_rows", "reason"),
    [
        ({"task_type": "recommendation"}, True, "the labels of a recommendation task"),
        ({"time_col": None}, True, "each row of a task needs a time"),
        ({"remove_columns": [["posts", "owner"]]}, True, "remove_columns has the foreign key posts.owner"),
        ({}, False, "there are no files of labels"),
    ],
)
def test_a_task_that_cannot_be_held_is_left_out_by_name(tmp_path, keys, has_rows, reason):
    rows = {"train": pd.DataFrame({"user": [1], "at": START, "y": 1.0})} if has_rows else {}
    folder = forum(tmp_path / "f", odd=(forecast("users", "user", "at", "y") | keys, rows))
    with pytest.warns(GprepWarning, match=f"Left out the task odd: {reason}"):
        assert list(gprep.import_(folder).tasks) == ["activity", "score", "up"]


def test_flags_choose_columns_and_the_printed_spec_gives_the_same_dataset(folder, tmp_path):
    ds = gprep.import_(folder, drop="posts.views")
    assert ds.tasks["score"].remove_columns == [("posts", "title"), ("posts", "score")]
    (tmp_path / "spec.toml").write_text(invoke("import", folder, "--drop", "posts.views", "--print-spec").stdout)
    again = gprep.import_(tmp_path / "spec.toml")
    assert file_bytes(again) == file_bytes(ds)
    assert list(map(vars, again.tasks.values())) == list(map(vars, ds.tasks.values()))


def test_a_changed_manifest_is_read_again(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    first = gprep.import_(folder)
    assert gprep.import_(folder).path == first.path
    (folder / "manifest.yaml").write_text((folder / "manifest.yaml").read_text().replace("'2020-01-21'", "2020-01-22"))
    assert gprep.prepare(folder.name).tasks["activity"].until - first.tasks["activity"].until == 86_400_000_000


def test_a_dangling_key_is_an_error_unless_dropped(folder):
    tags = pd.DataFrame({"Id": [0, 1], "post": [3, 60]})
    tags.to_parquet(folder / "db/tags.parquet")
    with pytest.raises(DataError, match=r"tags\.post is 60"):
        gprep.import_(folder)
    assert np.array_equal(
        gprep.import_(folder, missing_nodes="drop")[0]["tags", "post", "posts"].edge_index, [[0], [3]]
    )
    with pytest.raises(UsageError, match="does not apply"):
        gprep.import_(folder, src="a", dst="b")


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("manifest.yaml", "manifest_version: 1", "manifest_version: 2", "gprep reads version 1"),
        ("manifest.yaml", "tables:", "tables: [", "is not a RelBench manifest"),
        ("manifest.yaml", "tables:", "tabels:", "missing required field `tables`"),
        ("manifest.yaml", "  tags:", "  labels:", "lists the table 'labels', but there is no such file"),
        ("manifest.yaml", "owner: users", "owner: people", "refers to 'people'"),
        ("tasks/up/manifest.yaml", "votes", "likes", "entity_table is 'likes'"),
    ],
)
def test_a_bad_manifest_is_refused(folder, file, old, new, message):
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    with pytest.raises(DataError, match=message):
        gprep.import_(folder)
