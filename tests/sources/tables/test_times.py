"""Times know whether they are dates or bare numbers, and which rows have none."""

import decimal

import numpy as np
import pyarrow as pa
import pytest

import gprep
from gprep import DataError, UsageError

NOON = 1_709_640_000_000_000  # 2024-03-05T12:00:00Z


@pytest.fixture
def csv(tmp_path):
    """Writes a file whose lines are separated by " / "."""

    def write(text, name="edges.csv"):
        (tmp_path / name).write_text(text.replace(" / ", "\n") + "\n")
        return tmp_path / name

    return write


def times_of(attributes, name="time"):
    return np.asarray(attributes[name]).tolist()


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
    with pytest.raises(DataError, match=r"line 4: .* going by --time-unit s"):
        gprep.import_(csv(f"src,dst,time / 0,1,1 / 0,1,2 / 0,1,{cell}"), time_unit="s")


def test_a_fraction_without_a_unit_names_the_option(csv):
    with pytest.raises(DataError, match="--time-unit"):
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
