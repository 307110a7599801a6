"""New tables that repeat rows which the dataset has."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import gprep

SHOP = """
    CREATE TABLE orders (id INTEGER PRIMARY KEY, at TIMESTAMP);
    CREATE TABLE notes (order_id INTEGER REFERENCES orders, stars INTEGER);
"""
OLD = "INSERT INTO orders VALUES (1, '2024-01-01'), (2, '2024-02-01'); INSERT INTO notes VALUES (1, 5);"
NEW = "INSERT INTO orders VALUES (3, '2024-03-01'); INSERT INTO notes VALUES (3, 1);"


def database(path, rows):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(SHOP + rows)
    return path


@pytest.fixture
def shop(tmp_path):
    return gprep.prepare(database(tmp_path / "old.sqlite", OLD), time="orders.at")


def test_a_grown_database_does_not_double_the_rows_without_a_key(shop, tmp_path):
    with pytest.raises(gprep.DataError, match="notes has no key"):
        gprep.append(shop, database(tmp_path / "grown.sqlite", OLD + NEW))
    only_new_notes = database(tmp_path / "new.sqlite", OLD + "DELETE FROM notes;" + NEW)
    assert gprep.append(shop, only_new_notes)[0]["notes"].node["feat"][:].tolist() == [[5], [1]]


def test_a_row_cannot_become_later_than_those_that_took_its_time(shop):
    def moved(order):
        return gprep.append(shop, nodes={"orders": pd.DataFrame({"id": [order], "at": pd.to_datetime(["2025-01-01"])})})

    with pytest.raises(gprep.DataError, match="rows of notes took theirs from it"):
        moved(1)
    assert moved(2)[0]["orders"].node["time"][1] == np.datetime64("2025-01-01", "us").astype(np.int64)


def test_a_new_row_takes_the_time_that_an_old_one_is_given_with_it(shop):
    orders = pd.DataFrame({"id": [2], "at": pd.to_datetime(["2025-01-01"])})
    graph = gprep.append(shop, nodes={"orders": orders, "notes": pd.DataFrame({"order_id": [2], "stars": [1]})})[0]
    assert graph["notes"].node["time"][1] == graph["orders"].node["time"][1] > shop[0]["orders"].node["time"][1]


def test_a_frame_of_nodes_comes_by_itself_or_with_an_array():
    ds = gprep.import_(pd.DataFrame({"src": [0], "dst": [1]}), node_attr={"feat": np.eye(2)})
    grown = gprep.append(ds, nodes=pd.DataFrame({"id": [2]}), node_attr={"feat": np.ones((1, 2))})
    assert grown[0].node["feat"][:].tolist() == [[1, 0], [0, 1], [1, 1]]
