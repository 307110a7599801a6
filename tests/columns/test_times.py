"""Times know whether they are dates or bare numbers, and which rows have none."""

import decimal
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gprep
from gprep import DataError, GprepWarning, Graph, UsageError
from tests.support.cli import invoke

NOON = 1_709_640_000_000_000  # 2024-03-05T12:00:00Z
DAY = 86_400_000_000
NO_TIME = np.iinfo(np.int64).min


@pytest.fixture
def csv(tmp_path):
    """Writes a file whose lines are separated by " / "."""

    def write(text, name="edges.csv"):
        (tmp_path / name).write_text(text.replace(" / ", "\n") + "\n")
        return tmp_path / name

    return write


def times_of(attributes, name="time"):
    return np.asarray(attributes[name]).tolist()


def dated(attribute):
    return attribute.time, np.asarray(attribute).tolist()


@pytest.mark.parametrize(
    ("cell", "unit", "microseconds", "nanoseconds"),
    [
        ("1709640000", "s", NOON, 0),
        ("1709640000000", "ms", NOON, 0),
        ("1709640000000000", "us", NOON, 0),
        ("1709640000000000007", "ns", NOON, 7),
        ("1709640000.000001", "s", NOON + 1, 0),
        ("1709640000.123456789", "s", NOON + 123_456, 789),
        ("1709640000000.5", "ms", NOON + 500, 0),
        ("1.709640000000000000e+09", "s", NOON, 0),
        ("-0.0000005", "s", -1, 500),
        ("253402300799.5", "s", 253_402_300_799_500_000, 0),
        ("2024-03-05T12:00:00", "s", NOON, 0),
    ],
)
def test_a_unit_turns_numbers_into_dates_exactly(csv, cell, unit, microseconds, nanoseconds):
    edge = gprep.import_(csv(f"src,dst,time / 0,1,{cell}"), time_unit=unit)[0].edge
    assert times_of(edge) == [microseconds]
    assert (times_of(edge, "time_nanoseconds") if "time_nanoseconds" in edge else [0]) == [nanoseconds]


@pytest.mark.parametrize(
    "column", [[1709640000.1], [decimal.Decimal("1709640000.1")], pa.array(["1709640000.1"], pa.large_string())]
)
def test_a_fraction_of_any_type_is_exact(column):
    edges = pa.table({"src": [0], "dst": [1], "at": column})
    assert times_of(gprep.import_(edges, time="at", time_unit="s")[0].edge) == [NOON + 100_000]


def test_a_late_fraction_and_a_decimal_comma_are_exact(csv):
    late = csv("src,dst,time" + " / 0,1,5" * 50_000 + " / 0,1,1709640000.000001001")
    edge = gprep.import_(late, time_unit="s")[0].edge
    assert (times_of(edge)[-2:], times_of(edge, "time_nanoseconds")[-2:]) == ([5_000_000, NOON + 1], [0, 1])
    assert times_of(gprep.import_(csv("src;dst;time / 0;1;1709640000,25"), time_unit="s")[0].edge) == [NOON + 250_000]


@pytest.mark.parametrize("cell", ["1709640000000", "1701010100000", "1e30", "1.70964E+12", "9" * 40])
def test_what_is_no_date_in_the_unit_is_refused(csv, cell):
    with pytest.raises(DataError, match=r'line 4: .* going by `time_unit="s"`'):
        gprep.import_(csv(f"src,dst,time / 0,1,1 / 0,1,2 / 0,1,{cell}"), time_unit="s")


def test_a_fraction_without_a_unit_names_the_option(csv):
    with pytest.raises(DataError, match="`time_unit="):
        gprep.import_(csv("src,dst,at / 0,1,1709640000.5"), time="at")


def test_digits_that_fit_a_format_and_a_unit_are_refused(csv):
    with pytest.raises(UsageError, match="Give only one"):
        gprep.import_(csv("src,dst,time / 0,1,20240305"), time_unit="s", time_format="%Y%m%d")


def test_a_spec_has_a_unit_for_all_tables_or_for_one(csv):
    csv("src,dst,time / 0,1,1709640000")
    csv("id,at / 0,1709640000000 / 1,0", "nodes.csv")
    text = 'time_unit = "s" / [[edges]] / path = "edges.csv" / [nodes.node] / path = "nodes.csv" / time = "at"'
    graph = gprep.import_(csv(text + ' / time_unit = "ms"', "spec.toml"))[0]
    assert (times_of(graph.edge), times_of(graph.node)) == ([NOON], [NOON, 0])


@pytest.mark.filterwarnings("ignore:.* of its times")
def test_every_column_of_times_knows_its_kind(csv):
    assert dated(gprep.import_(csv("src,dst,time / 0,1,2024-03-05T12:00"))[0].edge["time"]) == ("dates", [NOON])
    assert dated(gprep.import_(csv("src,dst,time / 0,1,2024"))[0].edge["time"]) == ("numbers", [2024])
    frame = pd.DataFrame({"src": [0, 1], "dst": 1, "shipped": pd.to_datetime(["2024-03-05 12:00", None]), "n": 3})
    edge = gprep.import_(frame)[0].edge
    assert (dated(edge["shipped"]), edge["n"].time) == (("dates", [NOON, NO_TIME]), None)


@pytest.mark.filterwarnings("ignore:.* of its times")
def test_numbers_after_many_blank_rows_are_numbers(csv):
    nodes = csv("id,time" + "".join(f" / {node}," for node in range(20_000)) + " / 20000,1709640000", "nodes.csv")
    time = gprep.import_(csv("src,dst / 0,1"), nodes=nodes, time="time")[0].node["time"]
    assert (time.time, time[-2:].tolist()) == ("numbers", [NO_TIME, 1709640000])


@pytest.mark.parametrize(
    "given",
    [
        np.array(["2024-03-05T12", "NaT"], "datetime64[h]"),
        np.array(["2024-03-05T12", "NaT"], ">M8[ns]"),
        pd.Series(pd.to_datetime(["2024-03-05 21:00+09:00", None])),
        pa.array([NOON, None], pa.timestamp("us")),
    ],
    ids=["hours", "big-endian", "pandas", "Arrow"],
)
def test_arrays_of_dates_are_stored_as_dates(tmp_path, given):
    graph = Graph(2, [[0, 1], [1, 0]], node={"born": given})
    written = gprep.write(graph, tmp_path / "first")
    attached = gprep.attach(written, edge_attr={"time": given})
    again = gprep.write(attached, tmp_path / "second")[0]
    assert dated(again.node["born"]) == dated(again.edge["time"]) == ("dates", [NOON, NO_TIME])
    assert gprep.convert(graph, "torch").node["born"].tolist() == [NOON, NO_TIME]


def test_arrays_in_files_may_be_dates_or_have_a_unit(csv, tmp_path):
    edges = csv("src,dst / 0,1 / 1,0")
    np.save(tmp_path / "dates.npy", np.array(["2024-03-05T12", "NaT"], "datetime64[s]"))
    np.save(tmp_path / "seconds.npy", [1709640000.0, np.nan])
    for file, unit in (("dates.npy", None), ("seconds.npy", "s")):
        dataset = gprep.import_(edges, edge_attr={"time": tmp_path / file}, time_unit=unit)
        assert dated(dataset[0].edge["time"]) == ("dates", [NOON, NO_TIME])
    with pytest.raises(DataError, match='going by `time_unit="s"`'):
        gprep.attach(dataset, node_attr={"time": np.array([0, NOON])}, time_unit="s")


def test_dates_that_microseconds_cannot_hold_are_refused(tmp_path):
    with pytest.raises(DataError, match="astype"):
        Graph(1, node={"time": np.array([1], "datetime64[ns]")})
    graphs = [Graph(1, node={"time": times}) for times in (np.array([1], "datetime64[s]"), [1])]
    with pytest.raises(DataError, match=r"holds dense integers .* but dates"):
        gprep.write(graphs, tmp_path / "mixed")


def test_a_unit_without_a_time_is_refused(csv):
    with pytest.raises(UsageError, match="Name it with `time`"):
        gprep.import_(csv("src,dst,at / 0,1,1709640000"), time_unit="s")


@pytest.mark.parametrize("time", ["time", None])
def test_dates_in_one_table_and_numbers_in_another(csv, time):
    edges, nodes = csv("src,dst,time / 0,1,2024-03-05T12:00"), csv("id,time / 0,1709640000 / 1,0", "nodes.csv")
    with pytest.raises(DataError, match=r"holds dates, but the node attribute 'time' holds bare .* `time_unit"):
        gprep.import_(edges, nodes=nodes, time=time)
    graph = gprep.import_(edges, nodes=nodes, time=time, time_unit="s")[0]
    assert (dated(graph.edge["time"]), dated(graph.node["time"])) == (("dates", [NOON]), ("dates", [NOON, 0]))


@pytest.mark.parametrize("cells", [("2024-03-05T12:00", "1701010100000"), ("1701010100000", "2024-03-05T12:00")])
def test_dates_in_one_part_and_numbers_in_another(csv, cells):
    parts = [csv(f"src,dst,time / 0,1,{cell}", f"{number}.csv") for number, cell in enumerate(cells)]
    with pytest.raises(DataError, match="`time_unit"):
        gprep.import_(parts)
    assert sorted(times_of(gprep.import_(parts, time_unit="ms")[0].edge)) == [1701010100000000, NOON]


def test_appended_times_are_of_the_kind_of_the_old_ones(csv):
    dates, seconds = csv("src,dst,time / 0,1,2024-03-04T12:00"), csv("src,dst,time / 1,0,1709640000", "new.csv")
    with pytest.raises(DataError, match=r"new rows .* are bare numbers, but the old ones are dates.* `time_unit"):
        gprep.append(gprep.import_(dates), seconds)
    with pytest.raises(DataError, match=r"are dates, but the old ones are bare numbers.* import the dataset again"):
        gprep.append(gprep.import_(seconds), dates)
    longer = gprep.append(gprep.import_(dates), seconds, time_unit="s")
    assert dated(longer[0].edge["time"]) == ("dates", [NOON - DAY, NOON])
    recalled = gprep.append(gprep.import_(seconds, time_unit="s"), seconds)
    assert dated(recalled[0].edge["time"]) == ("dates", [NOON, NOON])


def test_a_unit_replaces_the_format_that_the_old_rows_had(csv):
    dataset = gprep.import_(csv("src,dst,time / 0,1,2024030412"), time_format="%Y%m%d%H")
    seconds = csv("src,dst,time / 1,0,1709640000", "new.csv")
    with pytest.raises(DataError, match="`time_unit"):
        gprep.append(dataset, seconds)
    assert times_of(gprep.append(dataset, seconds, time_unit="s")[0].edge) == [NOON - DAY, NOON]


def test_attached_times_are_of_the_kind_of_the_old_ones(csv):
    dataset, nodes = gprep.import_(csv("src,dst,time / 0,1,2024-03-05")), csv("id,time / 1,1709640000", "nodes.csv")
    for files in ({"nodes": nodes, "time": "time"}, {"nodes": nodes}, {"node_attr": {"time": np.array([1, 2])}}):
        with pytest.raises(DataError, match="`time_unit"):
            gprep.attach(dataset, **files)
    with pytest.warns(GprepWarning, match="no row for 1"):
        dataset = gprep.attach(dataset, nodes=nodes, time_unit="s")
    assert dated(dataset[0].node["time"]) == ("dates", [NO_TIME, NOON])
    with pytest.raises(DataError, match="`time_unit"):
        gprep.attach(dataset, nodes=nodes)
    updated = gprep.attach(dataset, nodes=csv("id,time / 0,2024-03-04T12:00", "update.csv"))
    assert dated(updated[0].node["time"]) == ("dates", [NOON - DAY, NOON])


@pytest.mark.filterwarnings("ignore::gprep.GprepWarning")
def test_rows_that_are_filled_in_have_no_time(csv):
    nodes = pa.table({"id": [0], "time": [5], "born": pa.array([NOON], pa.timestamp("us"))})
    dataset = gprep.import_(csv("src,dst,time / 0,1,7"), nodes=nodes, time="time", missing_nodes="add")
    graph = gprep.append(dataset, csv("src,dst,time / 1,2,8", "new.csv"))[0]
    assert dated(graph.node["time"]) == ("numbers", [5, NO_TIME, NO_TIME])
    assert dated(graph.node["born"]) == ("dates", [NOON, NO_TIME, NO_TIME])
    timed = gprep.append(gprep.import_(csv("src,dst / 0,1")), csv("src,dst,time / 1,0,2024-03-05T12:00", "new.csv"))
    assert dated(timed[0].edge["time"]) == ("dates", [NO_TIME, NOON])
    shipped = gprep.import_(pa.table({"src": [0], "dst": [1], "shipped": pa.array([NOON], pa.timestamp("us"))}))
    assert dated(gprep.append(shipped, csv("src,dst,shipped / 1,1,"))[0].edge["shipped"]) == ("dates", [NOON, NO_TIME])


@pytest.fixture
def shop(csv):
    nodes = pa.table({"id": [0, 1], "time": [5, None], "born": pa.array([None, NOON], pa.timestamp("us"))})
    with pytest.warns(GprepWarning, match="lacks 1 of its times"):
        return gprep.import_(csv("src,dst,time / 0,1,7"), nodes=nodes, time="time")


def test_times_come_back_from_parquet(shop):
    folder = gprep.export(shop, "parquet")
    table, node = pq.read_table(folder / "nodes.parquet"), gprep.import_(folder)[0].node
    assert (table["born"].type, table["time"].to_pylist()) == (pa.timestamp("us", "UTC"), [5, None])
    assert (dated(node["time"]), dated(node["born"])) == (("numbers", [5, NO_TIME]), ("dates", [NO_TIME, NOON]))


def test_times_come_back_from_csv(shop):
    folder = gprep.export(shop, "csv")
    with pytest.warns(GprepWarning, match="lacks 1 of its times"):
        again = gprep.import_(folder / "edges.csv", nodes=folder / "nodes.csv", time="born", drop="time")
    assert dated(again[0].node["time"]) == ("dates", [NO_TIME, NOON])


def test_head_and_info_show_dates(shop):
    nodes = json.loads(invoke("head", shop.path, "--json").stdout)["tables"][0]
    assert dict(zip(nodes["columns"], zip(*nodes["rows"], strict=True), strict=True)) == {
        "id": (0, 1),
        "time": (5, None),
        "born": (None, "2024-03-05T12:00:00"),
    }
    assert "dates" in next(line for line in invoke("info", shop.path).stdout.splitlines() if "born" in line)
    assert invoke("info", shop.path, "--stats").stdout.count("2024-03-05T12:00:00") == 2
