"""Times, relations, categories, text, lists, missing values and features."""

import datetime

import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest

import gprep
from gprep import DataError, GprepWarning, UsageError
from tests.support.cli import invoke
from tests.support.files import lists, named_pairs, pairs, table

NOON = 1_709_640_000_000_000  # 2024-03-05T12:00:00Z
PAIR = "0,1\n"


def edges_with(**columns):
    count = len(next(iter(columns.values())))
    return pa.table({"src": [0] * count, "dst": [1] * count, **columns})


def names_of(attribute):
    return [attribute.categories[code] if code >= 0 else None for code in np.asarray(attribute)]


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("2024-03-05T12:00:00", {}),
        ("2024-03-05 12:00", {}),
        ("2024-03-05T12:00:00.000000000Z", {}),
        ("2024-03-05T13:30:00+01:30", {}),
        ("2024-03-05 12:00:00 UTC", {}),
        ("2024/3/5 12:00:00", {}),
        ("05/03/2024 12:00", {"time_format": "%d/%m/%Y %H:%M"}),
        ("3/5/24 12:00 PM", {"time_format": "%m/%d/%y %I:%M %p"}),
        ("2024030512", {"time_format": "%Y%m%d%H"}),
        ("05.03.2024 14:00 +0200", {"time_format": "%d.%m.%Y %H:%M %z"}),
        (str(NOON), {}),
    ],
)
def test_times_as_text(read, cell, options):
    time = read(f"src,dst,at\n0,1,{cell}\n", time="at", **options).edge["time"]
    np.testing.assert_array_equal(time, [NOON], strict=True)


@pytest.mark.parametrize("zone", [None, "Asia/Kolkata"])
@pytest.mark.parametrize(("unit", "factor"), [("s", 10**-6), ("ms", 10**-3), ("us", 1), ("ns", 1000)])
def test_timestamps_of_any_unit_and_zone(unit, factor, zone):
    frame = edges_with(at=pa.array([round(NOON * factor)], pa.timestamp(unit, zone)), day=[datetime.date(1970, 1, 2)])
    assert lists(gprep.import_(frame, time="at")[0].edge) == {"day": [86_400_000_000], "time": [NOON]}


@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        ("03/04/2024", {}, r"line 2: '03/04/2024' in column 'at' is ambiguous.*%d/%m/%Y.* or .*%m/%d/%Y"),
        ("30/02/2024", {"time_format": "%d/%m/%Y"}, "'30/02/2024' in column 'at' does not fit"),
        ("soon", {}, "neither an integer nor an ISO date"),
        ("1.5", {}, "1.5 in column 'at' is not an integer"),
        ("", {}, "line 2: the time in column 'at' is missing"),
    ],
)
def test_a_bad_time_is_named(read, cell, options, message):
    with pytest.raises(DataError, match=message):
        read(f"src,dst,at\n0,1,{cell}\n", time="at", **options)


def test_a_timestamp_that_overflows_is_refused():
    with pytest.raises(DataError, match="column 'at' has a time too far from 1970"):
        gprep.import_(edges_with(at=pa.array([2**60], pa.timestamp("s"))))


@pytest.mark.parametrize("as_text", [False, True])
def test_events_that_are_nanoseconds_apart_stay_apart(as_text):
    moments = pa.array([-1, 1000, 1001, 1250], pa.timestamp("ns"))
    edge = gprep.prepare(edges_with(at=moments.cast(pa.string()) if as_text else moments), time="at")[0].edge
    assert sorted(zip(*(lists(edge)[name] for name in ("time", "time_nanoseconds")), strict=True)) == [
        divmod(moment, 1000) for moment in (-1, 1000, 1001, 1250)
    ]


@pytest.mark.parametrize("name", ["time", "timestamp", "Timestamp"])
@pytest.mark.parametrize("cell", [str(NOON), "2024-03-05T12:00:00"])
def test_a_column_named_time_is_the_time(file, name, cell):
    rows = [("src", "dst", name, "w"), (0, 1, cell, 1), (0, 1, cell.replace("2", "3", 1).replace("17", "18"), 2)]
    edge = gprep.prepare(file(table(rows)), reduce="first")[0].edge
    assert (lists(edge)["w"], lists(edge)["time"][0], len(edge)) == ([1, 2], NOON, 2)


@pytest.mark.parametrize(
    ("cells", "last"),
    [(("1", "1.5"), 1.5), (("1", ""), np.nan), (("2024-01-02", "noon"), "noon"), (("6:30",) * 2, "6:30")],
)
def test_a_column_named_time_that_holds_something_else_is_an_attribute(read, small_blocks, cells, last):
    edge = read(table([("src", "dst", "timestamp"), *[(0, 1, cells[0])] * 1100, (1, 0, cells[1])])).edge
    np.testing.assert_equal(
        (list(edge), len(edge["timestamp"]), lists(edge)["timestamp"][-1]), (["timestamp"], 1101, last)
    )


def test_new_edges_keep_the_name_that_their_times_have(file):
    dataset = gprep.import_(file("src,dst,timestamp\n0,1,0.5\n"))
    assert lists(gprep.append(dataset, file("src,dst,timestamp\n1,0,2\n"))[0].edge) == {"timestamp": [0.5, 2]}
    dataset = gprep.import_(file("src,dst,timestamp\n0,1,1\n"))
    assert lists(gprep.append(dataset, file("src,dst,timestamp\n1,0,2\n"))[0].edge) == {"time": [1, 2]}


def test_time_and_relation_keep_parallel_edges_apart(file):
    graph = gprep.prepare(file("head,relation,tail\na,likes,b\na,hates,b\na,likes,b\n"))[0]
    assert (named_pairs(graph), names_of(graph.edge["reltype"])) == ([("a", "b")] * 2, ["hates", "likes"])
    graph = gprep.prepare(file("src,dst,rel,t\n0,1,5,9\n0,1,6,9\n0,1,6,8\n0,1,6,8\n"), time="t")[0]
    assert lists(graph.edge) == {"time": [8, 9, 9], "reltype": [6, 5, 6]}


@pytest.mark.parametrize("cells", [("web", "shop"), ("2024-01-01", "2024-01-02")])
def test_text_and_dates_are_attributes_and_can_be_keys(file, cells):
    path = file(table([("src", "dst", "x"), *((0, 1, cell) for cell in cells * 2)]))
    assert sorted(lists(gprep.prepare(path, keys=["x"])[0].edge)["x"]) == sorted(cells)


def test_relations_that_look_alike_are_mentioned(read):
    with pytest.warns(GprepWarning, match="'Pays' and 'pays' look alike, but are kept as two categories"):
        read("src,dst,relation\n0,1,pays\n1,0,Pays\n")


def test_names_that_look_like_vectors_are_still_ids_and_classes(file):
    graph = gprep.import_(file("src,dst\n1|2,1|3\n"), nodes=file("id,label\n1|2,0;1\n1|3,1;1\n"))[0]
    assert (named_pairs(graph), names_of(graph.node["label"])) == ([("1|2", "1|3")], ["0;1", "1;1"])


def test_integer_triples_say_how_they_were_read(file):
    path = file("0 5 1\n1 5 2\n2 6 0\n")
    said = invoke("import", path).stderr
    assert "column 2 as weight" in said and "--src 0 --relation 1 --dst 2" in said
    graph = gprep.import_(path, src=0, relation=1, dst=2)[0]
    assert (pairs(graph), lists(graph.edge)) == ([(0, 1), (1, 2), (2, 0)], {"reltype": [5, 5, 6]})


def test_in_a_category_a_word_is_a_name(file):
    nodes = file("id,region,x\n0,NA,NA\n1,EU,1\n2,,2\n3,\\N,3\n")
    with pytest.warns(GprepWarning, match="NaN in feat"):
        node = gprep.import_(file(PAIR), nodes=nodes, features="region,x")[0].node
    assert names_of(node["region"]) == ["NA", "EU", None, None]
    np.testing.assert_array_equal(node["feat"], [[0, 1, np.nan], [1, 0, 1], [0, 0, 2], [0, 0, 3]])
    edges = edges_with(relation=["-", "NA", None], size=[1.5, np.nan, None])
    edge = gprep.import_(edges, categories="size")[0].edge
    assert (names_of(edge["reltype"]), names_of(edge["size"])) == (["-", "NA", None], ["1.5", None, None])


def test_names_may_begin_late(file):
    nodes = file(table([("id", "region"), *((node, "NA") for node in range(1100)), (1100, "EU")]))
    assert lists(gprep.import_(file(PAIR), nodes=nodes, features="region")[0].node)["feat"][-2:] == [[0, 1], [1, 0]]


def test_labels_may_begin_late(file):
    nodes = file(table([("id", "label"), *((node, "") for node in range(1100)), (1100, "cat")]))
    assert names_of(gprep.import_(file(PAIR), nodes=nodes)[0].node["label"])[-2:] == [None, "cat"]


def test_among_labels_a_word_for_nothing_is_refused(file):
    nodes = file("id,label,x\n0,EU,1\n1,NA,-999\n2,NULL,3\n3,N/A,4\n4,,5\n")
    with pytest.raises(
        DataError, match=r"""column 'label' has 'N/A' and 'NA' and 'NULL'.*`na=""`.*`na="N/A,NA,NULL"`"""
    ):
        gprep.import_(file(PAIR), nodes=nodes)
    assert names_of(gprep.import_(file(PAIR), nodes=nodes, na="N/A,NA,NULL")[0].node["label"]) == ["EU", *[None] * 4]
    path = invoke("import", file(PAIR), "--nodes", nodes, "--na", "").stdout.strip()
    assert names_of(gprep.open(path)[0].node["label"]) == ["EU", "NA", "NULL", "N/A", None]
    with pytest.warns(GprepWarning):
        node = gprep.import_(file(PAIR), nodes=nodes, na="NULL,-999")[0].node
    assert names_of(node["label"]) == ["EU", "NA", None, "N/A", None]
    np.testing.assert_array_equal(np.asarray(node["feat"])[:, 0], [1, np.nan, 3, 4, 5])
    with pytest.raises(DataError, match="line 2: the id in column 'dst' is missing"):
        gprep.import_(file("src,dst\na,NULL\n"), na=["NULL"])


def test_features_are_chosen_in_order_and_the_rest_keep_their_names(file):
    nodes = file(
        "id,age,fold,country,zip,emb,churned\n0,30,1,se,02134,1;2,no\n1,40,2,de,10115,3;4,yes\n2,50,1,,1,5;6,no\n"
    )
    dataset = gprep.import_(file(PAIR), nodes=nodes, features="country,emb,age", label="churned", drop="zip")
    assert lists(dataset[0].node) == {
        "feat": [[0, 1, 1, 2, 30], [1, 0, 3, 4, 40], [0, 0, 5, 6, 50]],
        "fold": [1, 2, 1],
        "country": [1, 0, -1],
        "label": [0, 1, 0],
    }
    assert dataset.report["feat_columns"] == ["country=de", "country=se", "emb[0]", "emb[1]", "age"]
    said = invoke("import", file(PAIR), "--nodes", nodes).stderr
    assert "feat has the columns 'age', 'zip'." in said
    assert names_of(gprep.import_(file(PAIR), nodes=nodes, categories="zip")[0].node["zip"]) == ["02134", "10115", "1"]


def test_edges_have_features_too(read):
    assert lists(read("src,dst,a,b\n0,1,2,x\n1,0,3,y\n", features=["a", "b"]).edge)["feat"] == [[2, 1, 0], [3, 0, 1]]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"features": "agee"}, UsageError, "nodes.csv: Unknown column 'agee'. Did you mean age"),
        ({"drop": "agee"}, UsageError, "Did you mean age"),
        ({"features": "age", "drop": "age"}, UsageError, "`drop` and `features` both choose column 'age'"),
        ({"features": "age"}, DataError, "column 'age' cannot be a feature: 'old' in line 4"),
    ],
)
def test_wrong_features_are_refused(file, options, error, message):
    with pytest.raises(error, match=message):
        gprep.import_(file(PAIR), nodes=file("id,age\n0,1\n1,2\n2,old\n", "nodes.csv"), **options)


def test_floats_that_float32_would_merge_are_kept_exactly_too(file):
    with pytest.warns(GprepWarning, match="column 'seen' loses whole units as float32"):
        node = gprep.import_(file(PAIR), nodes=file("id,seen\n0,1700000001.0\n1,1700000003.5\n"))[0].node
    assert lists(node) == {"feat": [[1700000000.0]] * 2, "seen": [1700000001.0, 1700000003.5]}


@pytest.mark.parametrize("options", [{}, {"delimiter": ","}])
@pytest.mark.parametrize("form", ["{};{}", "{}|{}", '"[{}, {}]"', "{}.0 {}.0"])
def test_vectors_written_as_text(file, form, options):
    nodes = file(f"id,emb\n0,{form.format(1, 2)}\n1,\n2,{form.format(3, 4)}\n")
    node = gprep.import_(file(PAIR), nodes=nodes, **options)[0].node
    np.testing.assert_array_equal(node["emb"], [[1, 2], [np.nan, np.nan], [3, 4]])


def test_lists_nulls_and_declared_categories():
    frame = edges_with(
        tags=[["a", "b"], None, []],
        emb=pa.array([None, [1, 2], [3, 4]], pa.list_(pa.float32())),
        seen=[[7], [8, 0, 9], None],
        kind=pa.array(["z", None, "y"]).dictionary_encode(),
        note=["", None, "NA"],
        ok=[True, None, False],
    )
    with pytest.warns(GprepWarning, match="kept column 'seen' as sparse rows"):
        edge = gprep.import_(frame)[0].edge
    assert (lists(edge)["tags"], lists(edge)["note"]) == ([["a", "b"], [], []], ["", "", "NA"])
    assert (lists(edge)["seen"], names_of(edge["kind"])) == ([[7, 0, 0], [8, 0, 9], [0, 0, 0]], ["z", None, "y"])
    np.testing.assert_array_equal(edge["emb"], np.float32([[np.nan, np.nan], [1, 2], [3, 4]]), strict=True)
    np.testing.assert_array_equal(edge["ok"], [1, np.nan, 0])


@pytest.mark.parametrize("make", [pd.DataFrame, polars.DataFrame, pa.table])
def test_tables_in_memory(make):
    edges, nodes = make({"src": ["b", "a"], "dst": ["a", "a"], "w": [0.5, 2]}), make({"id": ["b", "a"], "x": [1, 2]})
    graph = gprep.prepare(edges, nodes=nodes)[0]
    assert (named_pairs(graph), lists(graph.edge)) == ([("b", "a"), ("a", "a")], {"w": [0.5, 2]})
    assert lists(graph.node)["feat"] == [[1], [2]]
    assert gprep.import_([edges, edges]).num_edges == 4


def test_exact_names_win(read):
    graph = read("src,dst,u\n0,1,7\n")
    assert (pairs(graph), lists(graph.edge)) == ([(0, 1)], {"u": [7]})


def test_a_million_columns_get_a_short_refusal(read):
    with pytest.raises(DataError, match="has 1,000,000 columns, and the limit is 100,000") as error:
        read(",".join(["1"] * 10**6) + "\n")
    assert len(str(error.value)) < 300


@pytest.mark.parametrize("huge", [2_000_000_000, 999_999_999_999])
def test_prepare_refuses_one_edge_to_a_huge_id(file, huge):
    with pytest.raises(DataError, match="Pass `relabel=True`"):
        gprep.prepare(path := file(f"0,{huge}\n"))
    assert gprep.prepare(path, relabel=True).num_nodes == 2
    with pytest.raises(DataError, match="Pass `relabel=True`"):
        gprep.import_(path, nodes=file("id,x\n0,1\n"), missing_nodes="add")
