"""`ds.encode` gives the rows that the dataset stores, and refuses what would give others."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gprep
from gprep import DataError, UsageError
from tests.support.new_data import FEATURES, SCALINGS, people_tables, scale

pytestmark = pytest.mark.filterwarnings("ignore::gprep.errors.GprepWarning")
PEOPLE = "id,age,city,tags,emb\n0,30,Oslo,a|b,1;2\n1,50,Rome,b,3;4\n2,,Oslo,,5;6\n"
ROW = {"age": [40], "city": ["Rome"], "tags": ["a"], "emb": [[7, 8]]}


@pytest.fixture
def people(file):
    return gprep.import_(file("0,1\n"), nodes=file(PEOPLE), features="age,city,tags,emb")


@given(nodes=people_tables(), steps=st.lists(st.sampled_from(list(SCALINGS)), max_size=3))
def test_it_equals_the_stored_rows(nodes, steps):
    dataset = scale(gprep.import_(pa.table({"src": ["p0"], "dst": ["p0"]}), nodes=nodes, features=FEATURES), steps)
    np.testing.assert_array_equal(dataset.encode(nodes), dataset[0].node["feat"][:])


def test_it_equals_a_calculation_by_hand(people):
    dataset = gprep.normalize(people, fill="mean")
    raw = np.array([[30, 1, 0, 1, 1, 1, 2], [50, 0, 1, 0, 1, 3, 4], [np.nan, 1, 0, 0, 0, 5, 6]])
    new = {"emb": [[7, 8], [0, 0]], "tags": ["a|z", None], "CITY": ["Rome", "Lima"], "age": [45, None], "x": [1, 2]}
    expected = ([[45, 0, 1, 1, 0, 7, 8], [40, 0, 0, 0, 0, 0, 0]] - np.nanmean(raw, 0)) / np.nanstd(raw, 0)
    assert dataset.encode(new).dtype == np.float32
    np.testing.assert_allclose(dataset.encode(new), expected, rtol=1e-6)


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv, lambda path: pd.read_csv(path, dtype=str)])
def test_a_file_may_come_through_any_library(file, read):
    """They make numbers of the postal codes and booleans of the flags, which the file spells otherwise."""
    path = file("id,zip,vip,age,emb\n0,02134,TRUE,?,1;2\n1,10115,FALSE,7,3;4\n")
    dataset = gprep.import_(file("0,1\n"), nodes=path, features="zip,vip,age,emb", categories="zip,vip", na="?")
    np.testing.assert_array_equal(dataset.encode(read(path)), [[1, 0, 0, 1, np.nan, 1, 2], [0, 1, 1, 0, 7, 3, 4]])


def test_records_and_empty_tables(people):
    assert people.encode([{name: cells[0] for name, cells in ROW.items()}]).tolist() == [[40, 0, 1, 1, 0, 7, 8]]
    assert people.encode([]).shape == people.encode(pa.table(ROW)[:0]).shape == (0, 7)


def test_columns_that_were_attached_since_keep_their_places_and_scale(file):
    dataset = gprep.import_(file("0,1\n"), nodes=file("id,c,age\n0,DE,1\n1,FR,3\n"), features="c,age")
    dataset = gprep.attach(dataset, nodes=file("id,c\n1,SE\n"), features="c")
    dataset = gprep.attach(gprep.normalize(dataset), nodes=file("id,x\n0,5\n1,6\n"), features="x")
    assert dataset.encode({"x": [9], "c": ["SE"], "age": [4]}).tolist() == [[-1, 0, 2, 1, 9]]


def test_each_type_has_its_own(file):
    nodes = {"user": file("id,age\n0,30\n"), "item": file("id,price\n0,2\n")}
    types = {"src_type": "user", "edge_type": "buys", "dst_type": "item"}
    dataset = gprep.import_(file("0,0\n"), nodes=nodes, **types)
    assert dataset.encode({"age": [1], "price": [2]}, type="item").tolist() == [[2]]
    with pytest.raises(UsageError, match="with `type`: user or item"):
        dataset.encode({"age": [1]})
    with pytest.raises(UsageError, match="has no feat"):
        dataset.encode({"age": [1]}, type="buys")
    edges = gprep.import_(file("src,dst,c\n0,0,a\n0,1,b\n"), features="c", **types)
    assert edges.encode({"c": ["b"]}, type="buys").tolist() == edges.encode({"c": ["b"]}).tolist() == [[0, 1]]
    graphs = gprep.import_(file("g,src,dst\n0,0,1\n1,0,1\n"), graph_id="g", graphs=file("g,mass\n0,1\n1,3\n"))
    assert gprep.normalize(graphs).encode({"mass": [4]}, type="graph").tolist() == [[2]]


def test_features_that_came_as_an_array_are_one_column_of_lists(tmp_path):
    feat = np.array([[1, 2], [3, 6]], np.float32)
    dataset = gprep.normalize(gprep.write(gprep.Graph(2, node={"feat": feat}), tmp_path / "graph"))
    assert dataset.encode({"feat": [[5, 4]]}).tolist() == [[3, 0]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"age": None}, "no column 'age'"),
        ({"age": ["old"]}, "column 'age' cannot be a feature: 'old' in row 0"),
        ({"age": [[1, 2]]}, "column 'age' does not hold single numbers"),
        ({"age": [np.datetime64("2024-01-01", "us")]}, "column 'age' cannot be a feature"),
        ({"emb": [[1, 2, 3]]}, "column 'emb' does not hold lists of 2 numbers"),
        ({"emb": [1]}, "column 'emb' does not hold lists of 2 numbers"),
        ({"city": [3]}, "column 'city' holds numbers, such as 3, but the dataset has names"),
        ({"city": [["Oslo"]]}, "column 'city' holds list"),
    ],
)
def test_a_missing_column_or_one_of_another_kind_is_named(people, change, message):
    with pytest.raises(DataError, match=message):
        people.encode({name: cells for name, cells in (ROW | change).items() if cells is not None})


def test_it_loads_neither_torch_nor_numba(people):
    dataset = gprep.cast(gprep.normalize(people, fill="mean"), "int8")
    code = f"import sys, gprep; gprep.open({str(dataset.path)!r}).encode({ROW}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "gprep.columns.encode" in loaded and not {"torch", "numba"} & set(loaded)
