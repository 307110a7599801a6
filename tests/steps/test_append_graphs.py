"""New graphs of a collection, and new rows of tables that refer to each other."""

import sqlite3

import numpy as np
import pyarrow as pa
import pytest

import gprep
from gprep import DataError
from tests.support.files import lists, typed_pairs
from tests.support.graphs import assert_same_graphs

pytestmark = pytest.mark.filterwarnings("ignore::gprep.errors.GprepWarning")


def graph_files(file, numbers):
    edges = "".join(f"g{g},{n},{n // 2}\n" * 2 for g in numbers for n in range(1, g + 2))
    nodes = "".join(f"g{g},{n},{g * n},{'ab'[n % 2]}\n" for g in numbers for n in range(g + 2))
    graphs = "".join(f"g{g},{'yn'[g % 2]},{'train' if g < 2 else 'test'}\n" for g in numbers)
    return file(f"g,src,dst\n{edges}"), {
        "nodes": file(f"g,id,x,c\n{nodes}"),
        "graphs": file(f"g,label,split\n{graphs}"),
    }


def prepared(path, files):
    dataset = gprep.prepare(path, graph_id="g", features="x,c", undirected=True, count=2, **files)
    return gprep.cast(gprep.propagate(gprep.normalize(dataset), hops=1), "int8")


def test_new_graphs_are_prepared_as_if_they_had_been_there(file):
    """The training split is among the old graphs, so the statistics are the same."""
    dataset = prepared(*graph_files(file, range(3)))
    for numbers in ([3], [4, 5]):
        path, files = graph_files(file, numbers)
        dataset = gprep.validate(gprep.append(dataset, path, **files))
    expected = prepared(*graph_files(file, range(6)))
    assert_same_graphs(dataset, list(expected))
    assert (lists(dataset.splits), len(dataset.shards)) == (lists(expected.splits), 2)
    with pytest.raises(DataError, match="The graph 'g4' is in the collection already"):
        gprep.append(dataset, path, **files)


def test_molecules(file):
    old, new = "smiles,y,mass\nCCO,no,46\n?,no,0\nc1ccccc1,yes,78\n", "MASS,smiles\n0,?\n62,OCCO\n"
    dataset = gprep.prepare(file(old), smiles="smiles", label="y", features="mass", skip_invalid=True)
    result = gprep.validate(gprep.append(gprep.normalize(dataset, attribute="graph.feat"), file(new)))
    graphs = lists(result.batch(slice(None)).graph)
    assert (graphs["feat"], graphs["label"], graphs["orig_id"]) == ([[-1], [1], [0]], [0, 1, -1], [0, 2, 4])
    alone = gprep.prepare(file("OCCO\n", "one.smi"))[0]
    np.testing.assert_equal((lists(result[2].node), result[2].edge_index), (lists(alone.node), alone.edge_index))


def test_a_collection_without_tables_takes_them_by_options(file, tmp_path):
    graphs = [gprep.Graph(2, [[0], [1]], {"feat": np.ones((2, 1), np.float32)})] * 2
    dataset = gprep.write(graphs, tmp_path / "graphs")
    nodes = file("g,id,x\n0,0,5\n0,1,6\n")
    result = gprep.validate(gprep.append(dataset, file("g,src,dst\n0,1,0\n"), graph_id="g", nodes=nodes, features="x"))
    assert (result[2].edge_index.tolist(), lists(result[2].node)) == ([[1], [0]], {"feat": [[5], [6]]})


USERS = "CREATE TABLE users (id INTEGER PRIMARY KEY, age REAL, joined TIMESTAMP)"
ORDERS = "CREATE TABLE orders (id INTEGER PRIMARY KEY, buyer INTEGER REFERENCES users, total REAL)"
PLACED = ("orders", "buyer", "users")


def database(path, users, orders):
    with sqlite3.connect(path) as connection:
        for create, name, rows in ((USERS, "users", users), (ORDERS, "orders", orders)):
            connection.execute(create)
            connection.executemany(f"INSERT INTO {name} VALUES (?, ?, ?)", rows)
    connection.close()
    return path


@pytest.fixture
def shop(tmp_path):
    users = [(1, 20, "2024-01-01 00:00:00"), (2, 40, "2024-01-02 00:00:00")]
    path = database(tmp_path / "old.sqlite", users, [(10, 1, 5), (11, None, 7)])
    return gprep.normalize(gprep.prepare(path, time="users.joined"))


def test_a_database_adds_and_updates_rows(shop, tmp_path):
    users = [(3, 50, "2024-01-03 00:00:00"), (1, 30, "2024-01-01 00:00:00")]
    path = database(tmp_path / "new.sqlite", users, [(12, 3, 9), (10, 1, 6), (11, 2, 7), (13, 2, 5)])
    graph = gprep.validate(gprep.append(shop, path))[0]
    assert sorted(typed_pairs(graph)[PLACED]) == [(10, 1), (11, 2), (12, 3), (13, 2)]
    assert sorted(typed_pairs(graph)["users", "rev_buyer", "orders"]) == [(1, 10), (2, 11), (2, 13), (3, 12)]
    assert [lists(graph[name].node)["feat"] for name in ("users", "orders")] == [[[0], [1], [2]], [[0], [1], [3], [-1]]]
    joined = lists(graph["users"].node)["time"]
    assert lists(graph["orders"].node)["time"] == [joined[user] for user in (0, 1, 2, 1)]


def test_one_of_its_tables_may_come_as_a_file(shop):
    result = gprep.append(shop, nodes={"orders": pa.table({"total": [6], "buyer": [2], "id": [12]})})
    assert sorted(typed_pairs(result[0])[PLACED]) == [(10, 1), (12, 2)]
    with pytest.raises(DataError, match="no row of users has that key"):
        gprep.append(shop, nodes={"orders": pa.table({"total": [6], "buyer": [9], "id": [12]})})
    with pytest.raises(DataError, match=r"orders.buyer of the old row 10"):
        gprep.append(shop, nodes={"orders": pa.table({"total": [6], "buyer": [2], "id": [10]})})


def test_a_database_is_prepared_like_another(shop, tmp_path):
    path = database(tmp_path / "new.sqlite", [(7, 60, "2024-02-01 00:00:00")], [(20, 7, 4)])
    result = gprep.validate(gprep.prepare(path, like=shop))
    assert (result.node_types, result.edge_types) == (shop.node_types, shop.edge_types)
    assert [lists(result[0][name].node)["feat"] for name in ("users", "orders")] == [[[3]], [[-2]]]
