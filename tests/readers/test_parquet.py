"""Tables as pandas and Spark write them."""

import datetime
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gprep
from gprep import DataError
from tests.support.files import lists, named_pairs, pairs, typed_pairs

VECTOR = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)


@pytest.fixture(params=["in memory", "as Parquet"])
def given(request, file):
    def save(table):
        if request.param == "as Parquet":
            pq.write_table(pa.table(table), path := file(b"", "table.parquet"), row_group_size=2)
            return path
        return table

    return save


def edges_with(**columns):
    count = len(next(iter(columns.values())))
    return pa.table({"src": [0] * count, "dst": [1] * count, **columns})


@pytest.mark.parametrize("name", ["id", "person"])
@pytest.mark.parametrize("ids", [[0, 1, 2, 3], [3, 2, 1, 0], [2, 0, 3, 1]])
@pytest.mark.parametrize("drop", [True, False])
def test_a_named_index_gives_the_ids(given, file, name, ids, drop):
    frame = pd.DataFrame({name: ids, "age": [3 - node for node in ids]}).set_index(name, drop=drop)
    assert lists(gprep.import_(file("0,1\n"), nodes=given(frame))[0].node) == {"feat": [[3], [2], [1], [0]]}


def test_an_index_of_strings_needs_no_name_and_left_over_row_numbers_are_no_ids(given, file):
    nodes = given(pd.DataFrame({"age": [1, 2]}, index=["b", "a"]))
    assert lists(gprep.import_(file("src,dst\na,b\n"), nodes=nodes)[0].node) == {
        "feat": [[1], [2]],
        "orig_id": ["b", "a"],
    }
    graph = gprep.import_(given(pd.DataFrame({"a": [0, 1, 2], "b": [1, 2, 0]}, index=[7, 2, 9])))[0]
    assert (pairs(graph), lists(graph.edge)) == ([(0, 1), (1, 2), (2, 0)], {})


def test_an_index_is_not_taken_for_an_end_by_mistake(given, file):
    edges = pd.DataFrame({"a": [0, 1], "b": [1, 2], "w": [0.5, 1.5]})
    assert pairs(gprep.import_(given(pd.concat([edges, edges], keys=[2020, 2021])))[0]) == [(0, 1), (1, 2)] * 2
    for index in (pd.date_range("2024-01-01", periods=2), ["x", "y"]):
        assert pairs(gprep.import_(given(edges.set_axis(index)))[0]) == [(0, 1), (1, 2)]
    assert pairs(gprep.import_(given(edges.set_index("a")))[0]) == [(0, 1), (1, 2)]
    with pytest.raises(DataError, match="not clear which are the ends"):
        gprep.import_(given(edges.set_axis(pd.Index([10, 11], name="tx"))))
    nodes = given(pd.DataFrame({"id": [1, 0], "x": [5, 6]}).rename_axis("row"))
    assert lists(gprep.import_(file("0,1\n"), nodes=nodes)[0].node) == {"feat": [[6], [5]], "row": [1, 0]}


def test_the_groups_of_a_sum_are_the_ends(given):
    sales = pd.DataFrame({"user": [5, 5, 6], "item": [7, 7, 8], "n": [1, 2, 4], "paid": [10, 20, 40]})
    graph = gprep.import_(given(sales.groupby(["user", "item"]).sum()), relabel=True)[0]
    assert (named_pairs(graph), lists(graph.edge)) == ([(5, 7), (6, 8)], {"n": [3, 4], "paid": [30, 40]})


def test_each_part_has_its_own_range(tmp_path, file):
    frame = pd.DataFrame({"age": [5, 6, 7, 8]}).rename_axis("person")
    for start in (0, 2):
        frame[start : start + 2].to_parquet(tmp_path / f"part-{2 - start}.parquet")
    graph = gprep.import_(file("0,1\n"), nodes=f"{tmp_path}/part-*")[0]
    assert lists(graph.node) == {"feat": [[5], [6], [7], [8]]}


def test_the_timestamps_of_spark_reach_the_year_9999(file):
    moments = [
        datetime.datetime(9999, 12, 31),
        datetime.datetime(1500, 1, 1),
        datetime.datetime(2024, 1, 1, microsecond=1),
    ]
    pq.write_table(
        edges_with(until=moments), path := file(b""), use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert np.asarray(gprep.import_(path)[0].edge["until"]).astype("M8[us]").tolist() == moments


def test_the_fields_of_a_struct_are_columns(given):
    rows = [{"city": "Oslo", "at": {"x": 1.5, "y": 2.0}}, None, {"city": "Rome", "at": {"x": 3.0, "y": 4.0}}]
    table = given(edges_with(place=rows, n=[1, 2, 3]))
    edge = gprep.import_(table)[0].edge
    assert (list(edge), lists(edge)["place.city"]) == (
        ["place.city", "place.at.x", "place.at.y", "n"],
        ["Oslo", "", "Rome"],
    )
    np.testing.assert_array_equal(edge["place.at.x"], [1.5, np.nan, 3])
    assert list(gprep.import_(table, drop="place")[0].edge) == ["n"]
    ends = given(pa.table({"from": [{"id": 1}], "to": [{"id": 0}]}))
    assert pairs(gprep.import_(ends, src="from.id", dst="to.id")[0]) == [(1, 0)]


def test_the_vectors_of_spark_ml(given):
    dense, sparse = {"type": 1, "values": [1, 2, 3]}, {"type": 0, "size": 3, "indices": [0, 2], "values": [4, 5]}
    rows = [sparse, dense, None, sparse | {"indices": [], "values": []}, sparse]
    vectors = gprep.import_(given(edges_with(v=pa.array(rows, VECTOR))))[0].edge["v"]
    np.testing.assert_array_equal(vectors, [[4, 0, 5], [1, 2, 3], [np.nan] * 3, [0, 0, 0], [4, 0, 5]])
    with pytest.raises(DataError, match="index beyond its size"):
        gprep.import_(given(edges_with(v=pa.array([sparse | {"size": 2}], VECTOR))))


def test_uuids_are_strings(given):
    ids = [uuid.UUID(int=7**power % 2**128) for power in (3, 50, 90)]
    column = pa.array([each.bytes for each in ids], pa.binary(16))
    column = pa.ExtensionArray.from_storage(pa.uuid(), column)
    graph = gprep.import_(
        given(pa.table({"src": column, "dst": column.take([1, 2, 0]), "by": column.take([0, None, 1])}))
    )[0]
    names = list(map(str, ids))
    assert named_pairs(graph) == list(zip(names, names[1:] + names[:1], strict=True))
    assert lists(graph.edge) == {"by": [names[0], "", names[1]]}


def test_durations_are_seconds_and_times_of_day_text(given):
    table = edges_with(
        took=[datetime.timedelta(seconds=1.5)], time=pa.array([60], pa.time32("s")).cast(pa.time32("ms"))
    )
    assert lists(gprep.import_(given(table))[0].edge) == {"took": [1.5], "time": ["00:01:00.000"]}


@pytest.mark.parametrize(
    "column", [pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())), pa.array([[{"a": 1}]]), pa.array([b"\xff"])]
)
def test_what_cannot_be_stored_is_refused_until_it_is_dropped(given, column):
    with pytest.raises(DataError, match=r"""column 'x' cannot be kept.*`drop="x"`"""):
        gprep.import_(table := given(edges_with(x=column)))
    assert not gprep.import_(table, drop="x")[0].edge


@pytest.mark.parametrize("empty", [{"src": [], "dst": [], "w": []}, {}])
@pytest.mark.parametrize("name", ["a", "z"])
def test_an_empty_part_decides_nothing(tmp_path, empty, name):
    pd.DataFrame(empty).to_parquet(tmp_path / f"{name}.parquet")
    pd.DataFrame({"src": ["a"], "dst": ["b"], "w": [7]}).to_parquet(tmp_path / "m.parquet")
    graph = gprep.import_(f"{tmp_path}/*.parquet")[0]
    assert named_pairs(graph) == [("a", "b")]
    np.testing.assert_array_equal(graph.edge["w"], [7], strict=True)


@pytest.mark.parametrize("form", ["header", "floats", "strings", "nothing"])
def test_an_empty_table_in_a_spec_keeps_its_columns(tmp_path, form):
    (tmp_path / "buys.csv").write_text("u,i\n1,5\n")
    views, columns = tmp_path / "views", pd.DataFrame({"u": [], "i": [], "at": [], "note": []})
    if form in ("floats", "strings"):
        columns.astype(float if form == "floats" else "string").to_parquet(views)
    else:
        views.write_text("u,i,at,note\n" if form == "header" else "")
    edges = '[[edges]]\ntype = ["user", "{}", "item"]\npath = "{}"\nsrc = "u"\ndst = "i"\n'
    (spec := tmp_path / "s.toml").write_text(
        edges.format("buys", "buys.csv") + edges.format("views", "views") + 'time = "at"'
    )
    dataset, viewed = gprep.validate(gprep.prepare(spec)), ("user", "views", "item")
    assert typed_pairs(dataset[0]) == {("user", "buys", "item"): [(1, 5)], viewed: []}
    assert set(dataset[0][viewed].edge) == ({"time"} if form == "nothing" else {"time", "note"})
    (tmp_path / "new.csv").write_text("u,i,at,note\n1,5,9,hello\n")
    later = gprep.append(dataset, tmp_path / "new.csv", edge_type="views")
    assert lists(later[0][viewed].edge) == {"note": ["hello"], "time": [9]}
