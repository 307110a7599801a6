"""Which times compare with which, in sampling and in every step, and what becomes of rows that have none."""

import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import gprep
from gprep import DataError, Graph, UsageError

pytestmark = pytest.mark.filterwarnings("ignore:No edge meets the condition")

NO_TIME = np.iinfo(np.int64).min


def dates(*texts):
    return np.array(texts, "datetime64[us]")


def count(text, unit="us"):
    return int(np.datetime64(text, unit).astype(np.int64))


def star(times, **options):
    """Node 0, with an edge from node i + 1 at each time i."""
    edges = pa.table({"src": np.arange(len(times)) + 1, "dst": [0] * len(times), "time": times})
    return gprep.csr(gprep.import_(edges, **options))


def seen(dataset, before):
    """The edges of a star that are earlier. Sampling and a condition must agree on them."""
    sampled = sorted(gprep.sample(dataset, [0], [-1], before=before).e_id.tolist())
    assert len(sampled) == gprep.subgraph(dataset, where=f"time < {before}").num_edges
    return sampled


def assert_refused(dataset, before, message):
    for call in (
        lambda: gprep.sample(dataset, [0], [-1], before=before),
        lambda: gprep.NeighborLoader(dataset, [-1], before=before),
        lambda: gprep.LinkLoader(dataset, [-1], before=before),
        lambda: gprep.subgraph(dataset, where=f"time < {before}"),
    ):
        with pytest.raises(UsageError, match=message):
            call()


def test_a_date_against_numbers_needs_a_unit():
    seconds, day = [count("2016", "s"), count("2027", "s")], np.datetime64("2021-01-01")
    assert_refused(star(seconds), day, "does not hold dates.* `time_unit=")
    assert seen(star(seconds), count("2021", "s")) == seen(star(seconds, time_unit="s"), day) == [0]


def test_a_plain_column_holds_no_dates(tmp_path):
    dataset = gprep.csr(gprep.write(Graph(2, [[1], [0]], edge={"time": [count("2016")]}), tmp_path / "plain"))
    assert_refused(dataset, np.datetime64("2021-01-01"), "datetime64")


RECENT = dates("2016", "2019", "2027")
DAILY_SINCE_1950 = np.arange("1950", "2024", dtype="datetime64[D]").astype("datetime64[us]")


@pytest.mark.parametrize("times", [RECENT, DAILY_SINCE_1950], ids=["recent", "since 1950"])
def test_a_number_against_dates_is_microseconds_or_refused(times):
    dataset = star(times)
    others = [count(moment, unit) for moment in ("2021", "1955-06-01T01") for unit in ("s", "ms", "ns")]
    for number in (2018, 1609459200.5, *others):
        assert_refused(dataset, number, "holds dates, which are microseconds")
    for number in (count("2021"), count("1955"), count("1970-06"), 0, np.inf, -np.inf, np.iinfo(np.int64).max):
        assert seen(dataset, number) == np.flatnonzero(times.view(np.int64) < number).tolist()


def test_microseconds_near_1970_keep_working():
    races = star(dates("1950-05-13", "1970-01-19", "1990", "2005", "2023"))
    handed_out = int(races[0].edge["time"][1])  # As milliseconds, it is in 2019.
    assert (seen(races, handed_out), seen(races, handed_out + 1)) == ([0], [0, 1])
    assert gprep.sample(races, [0, 0], [-1], before=[5, count("2000")]).num_edges == 4
    small = star([0, 10, 20, 30], time_unit="s")
    assert (seen(small, 25_000_000), seen(small, 10**15)) == ([0, 1, 2], [0, 1, 2, 3])
    for number in (25, 25_000, 25_000_000_000):
        assert_refused(small, number, "another unit")


def test_times_that_are_named_have_their_own_kind(tmp_path):
    ends, numbers = [[1, 2, 0], [0, 0, 1]], np.array([10, 20, 30])
    node = {"born": RECENT[::-1], "seconds": RECENT.astype("datetime64[s]").view(np.int64)}
    graph = Graph(3, ends, node, {"time": RECENT, "step": numbers})
    dataset = gprep.split(gprep.csr(gprep.write(graph, tmp_path / "g")), on="edges", by="time", ratios=(0.6, 0, 0.4))
    assert gprep.sample(dataset, [0], [-1], before="born").num_edges == 2
    assert gprep.LinkLoader(dataset, [-1], "test", before="time")[0].edge_label_time.tolist() == [count("2027")]
    for refused in (
        lambda: gprep.sample(dataset, [0], [-1], before="seconds"),
        lambda: gprep.sample(dataset, [0], [-1], before="born", time="step"),
        lambda: gprep.sample(dataset, [0, 1, 2], [-1], before=dataset[0].node["born"], time="step"),
        lambda: gprep.LinkLoader(dataset, [-1], "test", before="time", time="step"),
        lambda: gprep.LinkLoader(dataset, [-1], "test", before="step"),
    ):
        with pytest.raises(UsageError, match="dates"):
            refused()


def test_types_that_differ_in_their_kind_of_time_are_not_sampled_together(tmp_path):
    a, b = ("n", "a", "n"), ("n", "b", "n")
    graph = Graph({"n": 2}, {a: [[1], [0]], b: [[1], [0]]}, edge={a: {"time": RECENT[:1]}, b: {"time": [5]}})
    dataset = gprep.csr(gprep.write(graph, tmp_path / "g"))
    with pytest.raises(UsageError, match="dates in some types and bare numbers in others"):
        gprep.sample(dataset, [0], [1], before=count("2021"))
    assert gprep.sample(dataset, [0], {a: [1], b: [0]}, before=count("2021")).num_edges == 1


@pytest.fixture
def gaps(tmp_path):
    """Node 3 and the edge from it have no time."""
    born = dates("2010", "2012", "2020", "NaT")
    graph = Graph(4, [[1, 2, 3], [0, 0, 0]], node={"born": born}, edge={"time": born[1:]})
    return gprep.csr(gprep.write(graph, tmp_path / "gaps"))


@pytest.mark.parametrize(
    ("where", "nodes"), [("born < 2015-01-01", [0, 1]), ("born != 2010-01-01", [1, 2]), ("born > -inf", [0, 1, 2])]
)
def test_no_time_passes_no_comparison(gaps, where, nodes):
    assert gprep.subgraph(gaps, where=where)[0].node["orig_id"].tolist() == nodes


def test_no_time_is_in_no_split(gaps):
    result = gprep.split(gaps, by="born", ratios=(0.34, 0.33, 0.33))
    assert [ids.tolist() for ids in result.splits.values()] == [[0], [1], [2]]
    assert result.report["split"]["untimed"] == 1
    with pytest.raises(DataError, match="no place in time"):
        gprep.split(gaps, on="edges", by="time")
    assert gprep.subgraph(gaps, where="edge.time > -inf").num_edges == 2


@pytest.mark.parametrize("newest", [False, True])
def test_an_edge_with_no_time_is_never_earlier_but_a_node_with_none_always_exists(gaps, newest):
    day = np.datetime64("2015-01-01")
    assert gprep.sample(gaps, [0], [5], before=day, newest=newest).n_id.tolist() == [0, 1]
    born = gprep.sample(gaps, [0], [5], before=day, time="born", newest=newest)
    assert born.n_id.tolist() == ([0, 1, 3] if newest else [0, 3, 1])
    with pytest.raises(UsageError, match="no time for seed 1"):
        gprep.sample(gaps, [0, 3], [5], before="born", newest=newest)


def test_normalize_leaves_missing_times_out(gaps):
    with pytest.warns(gprep.GprepWarning, match="no split"):
        scaled = gprep.normalize(gaps, attribute="edge.time", fill="mean")[0].edge["time"]
    assert (scaled.time, scaled.tolist()) == (None, [-1, 1, 0])


@pytest.mark.parametrize(("rule", "expected"), [("min", "2020-01-01"), ("max", "2020-01-03"), ("mean", "2020-01-02")])
def test_dedup_merges_the_dates_that_there_are(tmp_path, rule, expected):
    # Their sum passes 2**63.
    times = np.concatenate([np.tile(dates("NaT", "2020-01-03", "2020-01-01"), 3000), dates("NaT", "NaT")])
    ends = np.array([[0] * 9000 + [1, 1], [1] * 9002])
    dataset = gprep.write(Graph(2, ends, edge={"at": times}), tmp_path / "g")
    merged = gprep.dedup(dataset, reduce=rule)[0].edge["at"]
    assert (merged.time, merged.tolist()) == ("dates", [count(expected), NO_TIME])
    with pytest.raises(UsageError, match="no sum"):
        gprep.dedup(dataset, reduce="sum")


@pytest.mark.parametrize(("rule", "expected"), [("sum", [7, NO_TIME]), ("min", [3, NO_TIME]), ("mean", [3.5, np.nan])])
def test_dedup_merges_the_numbers_that_there_are(tmp_path, rule, expected):
    dataset = gprep.write(Graph(2, [[0, 0, 0, 1], [1, 1, 1, 1]]), tmp_path / "g")
    dataset = gprep.attach(dataset, edge_attr={"time": np.array([3, NO_TIME, 4, NO_TIME])})
    np.testing.assert_array_equal(gprep.dedup(dataset, reduce=rule)[0].edge["time"], expected)


@pytest.mark.parametrize(
    ("fill", "expected"),
    [
        ("2021-01-01", count("2021")),
        (datetime.datetime(2021, 1, 1), count("2021")),
        (np.datetime64("2021-01-01", "ns"), count("2021")),
        (count("2021"), count("2021")),
        ("nan", NO_TIME),
    ],
)
def test_added_loops_take_a_date(fill, expected):
    assert gprep.dedup(star(RECENT), self_loops="add", fill={"time": fill})[0].edge["time"][0] == expected


def test_added_loops_take_no_time_of_another_kind():
    for times, fill in ((RECENT, 2021), ([1, 2], "2021-01-01")):
        with pytest.raises(UsageError, match="The fill value is"):
            gprep.dedup(star(times), self_loops="add", fill={"time": fill})


def test_times_of_an_old_dataset_take_dates_and_numbers():
    dataset = gprep.open(Path(__file__).parents[1] / "compatibility" / "v2" / "dated")
    assert seen(dataset, np.datetime64("2018-01-01")) == seen(dataset, count("2018")) == [0]
    assert seen(dataset, 2018) == []
    for time in (dates("2030"), [count("2030")]):
        longer = gprep.append(dataset, pa.table({"src": [4], "dst": [0], "time": time}))
        assert (longer[0].edge["time"].time, longer[0].edge["time"][-1]) == ("unknown", count("2030"))
