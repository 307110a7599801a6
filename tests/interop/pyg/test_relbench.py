"""Graphs and neighbourhoods beside those of the relbench package and pyg-lib. `.ci/interop-pyg` runs them."""

import os
import runpy
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import gprep
from tests.support.relbench import forecast, forum, write_folder

os.environ["HF_HUB_OFFLINE"] = "1"  # relbench asks the Hub nothing about a local folder. Now it cannot.

import relbench
from relbench.modeling.graph import get_node_train_table_input, make_pkey_fkey_graph
from torch_geometric.loader import NeighborLoader

REPOSITORY = Path(__file__).parents[3]
MICROSECONDS = 10**6
F1 = {
    "circuits": ("circuitId", []),
    "constructors": ("constructorId", []),
    "drivers": ("driverId", []),
    "races": ("raceId", ["circuitId"]),
    "results": ("resultId", ["raceId", "driverId", "constructorId"]),
    "qualifying": ("qualifyId", ["raceId", "driverId", "constructorId"]),
    "driver_standings": ("driverStandingsId", ["raceId", "driverId"]),
    "constructor_results": ("constructorResultsId", ["raceId", "constructorId"]),
    "constructor_standings": ("constructorStandingsId", ["raceId", "constructorId"]),
}
pytestmark = pytest.mark.filterwarnings("ignore:.*(it is empty|empty cells are NaN)")


def their_graph(database):
    return make_pkey_fkey_graph(database, {name: {} for name in database.table_dict})[0]


def our_type(edge_type):
    return edge_type[0], edge_type[1].replace("f2p_", ""), edge_type[2]


def assert_same_graph(ours, theirs, numbers):
    """`numbers` has RelBench's number for each of our nodes, by type."""
    assert sorted(ours.edge_types) == sorted(map(our_type, theirs.edge_types))
    for name in theirs.node_types:
        assert sorted(numbers[name]) == list(range(theirs[name].num_nodes))
        assert ("time" in ours[name].node) == ("time" in theirs[name])
        if "time" in theirs[name]:
            assert (ours[name].node["time"] == theirs[name].time.numpy()[numbers[name]] * MICROSECONDS).all()
    for name in theirs.edge_types:
        src, dst = ours[our_type(name)].edge_index
        pairs = zip(numbers[name[0]][src].tolist(), numbers[name[2]][dst].tolist(), strict=True)
        assert sorted(pairs) == sorted(map(tuple, theirs[name].edge_index.T.tolist()))


def contents(batch, numbers=None):
    """Each node and each edge of a batch, with the seed that it belongs to."""
    ids = {name: batch[name].n_id.numpy() for name in batch.node_types}
    ids = {name: numbers[name][own] for name, own in ids.items()} if numbers else ids
    found = Counter()
    for name in batch.node_types:
        found.update((name, *pair) for pair in zip(batch[name].batch.tolist(), ids[name].tolist(), strict=True))
    for name in batch.edge_types:
        src, dst = batch[name].edge_index.numpy()
        columns = batch[name[2]].batch[dst].tolist(), ids[name[0]][src].tolist(), ids[name[2]][dst].tolist()
        found.update((our_type(name), *row) for row in zip(*columns, strict=True))
    return found


def assert_same_batches(ds, numbers, task, graph, hops):
    for split, their_split in (("train", "train"), ("valid", "val"), ("test", "test")):
        table = task.get_table(their_split, mask_input_cols=False)
        table.df = table.df.astype({table.time_col: "datetime64[ns]"})  # relbench takes every date for nanoseconds.
        rows = get_node_train_table_input(table, task)
        options = {"input_nodes": rows.nodes, "input_time": rows.time, "transform": rows.transform}
        theirs = NeighborLoader(graph, [-1] * hops, time_attr="time", batch_size=256, **options)
        ours = gprep.NeighborLoader(ds, [-1] * hops, split, task=task.name, batch_size=256, attributes=[], to="pyg")
        for our_batch, their_batch in zip(ours, theirs, strict=True):
            seeds, their_seeds = our_batch[task.entity_table], their_batch[task.entity_table]
            assert torch.equal(seeds.seed_time, their_seeds.seed_time * MICROSECONDS)
            assert torch.equal(seeds.y.float(), their_seeds.y.float())
            found = contents(our_batch, numbers)
            assert found == contents(their_batch) and len(found) > seeds.batch_size


@pytest.mark.parametrize("name", ["activity", "score", "up"])
def test_a_folder_gives_relbenchs_graph_and_neighbourhoods(tmp_path, name):
    folder = forum(tmp_path / "rel-forum")
    ds, theirs = gprep.csr(gprep.import_(folder)), relbench.load_dataset(folder)
    numbers = {node_type: np.arange(ds[0][node_type].num_nodes) for node_type in ds.node_types}
    assert_same_graph(ds[0], their_graph(theirs.get_db(upto_test_timestamp=False)), numbers)
    task = theirs.load_task(name)
    assert sorted(ds.tasks[name].remove_columns) == sorted(task.hidden_columns())
    assert_same_batches(ds, numbers, task, their_graph(task.get_db(upto_test_timestamp=task.kind == "forecast")), 3)


def f1_as_relbench(source, folder):
    """As RelBench wants them: each table with its race's date, sorted by that, and with row numbers for keys."""
    dates = pd.read_csv(source / "races.csv", index_col="raceId", parse_dates=["date"]).date.astype("datetime64[ns]")
    tables, layout, originals = {}, {}, {}
    parents = {key: name for name, (key, _) in F1.items()}
    for name, (key, foreign) in F1.items():
        table = pd.read_csv(source / f"{name}.csv")[[key, *foreign] + ["positionOrder"] * (name == "results")]
        if "raceId" in table:
            table = table.assign(date=table.raceId.map(dates)).sort_values("date", kind="stable")
        originals[name] = pd.Index(table[key])
        tables[name] = table.assign(
            **{each: originals[parents[each]].get_indexer(table[each]) for each in (key, *foreign)}
        )
        fkeys = {each: parents[each] for each in foreign}
        layout[name] = {"pkey": key, "time_col": "date" if "date" in table else None, "fkeys": fkeys}
    sql = """
        SELECT t.timestamp AS date, driverId, avg(positionOrder) AS position FROM timestamps t JOIN results
        ON results.date > t.timestamp AND results.date <= t.timestamp + INTERVAL '{timedelta}' GROUP BY ALL
    """
    task = forecast("drivers", "driverId", "date", "position", sql=sql, timedelta="60 days", num_eval_timestamps=40)
    return write_folder(folder, tables, layout, {"driver-position": (task, {})}, "2005-01-01", "2010-01-01"), originals


def test_the_recipe_for_formula_1_gives_relbenchs_graph_rows_and_neighbourhoods(real_data, tmp_path):
    source = tmp_path / "f1"
    labels = runpy.run_path(str(REPOSITORY / "examples/f1_files.py"))["gather"](real_data / "tables/f1", source)
    folder, originals = f1_as_relbench(real_data / "tables/f1", tmp_path / "rel-f1")
    # RelBench makes its own rows from the SQL, and sorts them by time and then by its number for the driver.
    labels = labels.assign(number=originals["drivers"].get_indexer(labels.driverId)).sort_values(["date", "number"])
    labels.to_csv(source / "driver-position.csv", index=False)
    ds, theirs = gprep.run(source / "f1.toml"), relbench.load_dataset(folder)
    numbers = {name: originals[name].get_indexer(np.asarray(ds[0][name].node["orig_id"])) for name in F1}
    assert_same_graph(ds[0], their_graph(theirs.get_db(upto_test_timestamp=False)), numbers)
    assert_same_batches(ds, numbers, theirs.load_task("driver-position"), their_graph(theirs.get_db()), 2)
