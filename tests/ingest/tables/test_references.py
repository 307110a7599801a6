"""Node tables that refer to each other."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import gprep
from gprep import DataError, UsageError
from gprep.columns.context import Context
from gprep.dataset.dataset import snapshot_of
from gprep.engine.engine import Engine
from gprep.format.draft import Draft
from gprep.ingest.tables.reference_rows import ReferenceRows
from gprep.model.indexing import spans
from gprep.model.meaning import NO_TIME
from tests.support.files import lists, typed_pairs

RACES = "raceId,date,time,laps\n20,2021-03-01,06:00,50\n10,2020-03-01,07:00,60\n"
DRIVERS = "driverId,born,mentor\nham,1985-01-07,\\N\nrus,1998-02-15,ham\n"
RESULTS = "raceId,driverId,points\n10,ham,25\n20,rus,18\n,rus,1\n20,,2\n"
SPEC = """
[nodes.races]
path = "races.csv"
time = "date"

[nodes.drivers]
path = "drivers.csv"
static = true
references = { mentor = "drivers" }

[nodes.results]
path = "results.csv"
references = { raceId = "races", driverId = "drivers" }
"""


@pytest.fixture
def spec(tmp_path):
    """Save a spec beside its tables: text as CSV, and anything else as Parquet."""

    def save(text=SPEC, **tables):
        for name, rows in ({"races": RACES, "drivers": DRIVERS, "results": RESULTS} | tables).items():
            if isinstance(rows, str):
                (tmp_path / f"{name}.csv").write_text(rows)
            else:
                pd.DataFrame(rows).to_parquet(tmp_path / f"{name}.parquet", row_group_size=16)
        (tmp_path / "spec.toml").write_text(text)
        return tmp_path / "spec.toml"

    return save


def pairs(graph):
    return sorted(map(tuple, graph.edge_index.T.tolist()))


def dates(graph, node_type):
    return np.asarray(graph[node_type].node["time"]).view("datetime64[us]").astype("datetime64[D]").astype(str).tolist()


def test_a_row_is_a_node_and_a_key_is_an_edge(spec):
    ds = gprep.validate(gprep.import_(spec()))
    graph = ds[0]
    assert {edge_type: pairs(graph[edge_type]) for edge_type in graph.edge_types} == {
        ("drivers", "mentor", "drivers"): [(1, 0)],
        ("drivers", "rev_mentor", "drivers"): [(0, 1)],
        ("results", "raceId", "races"): [(0, 1), (1, 0), (3, 0)],
        ("races", "rev_raceId", "results"): [(0, 1), (0, 3), (1, 0)],
        ("results", "driverId", "drivers"): [(0, 0), (1, 1), (2, 1)],
        ("drivers", "rev_driverId", "results"): [(0, 0), (1, 1), (1, 2)],
    }
    assert not any(graph[edge_type].edge for edge_type in graph.edge_types)
    assert set(graph["results"].node) == {"feat", "time"}
    assert lists(graph["results"].node)["feat"] == [[25], [18], [1], [2]]
    assert dates(graph, "results") == ["2020-03-01", "2021-03-01", "NaT", "2021-03-01"]
    assert lists(graph["races"].node)["column_time"] == ["06:00", "07:00"]
    assert "time" not in graph["drivers"].node
    for edges in snapshot_of(ds).manifest.edges:
        assert edges.static == (edges.type[0] == "drivers")
        assert edges.reverse_type in graph.edge_types


def test_the_report_has_each_tables_rows_time_and_references(spec):
    tables = gprep.import_(spec()).report["tables"]
    assert [(t["rows"], t["id"], t["time"], t["time_from"], t["static"]) for t in tables.values()] == [
        (2, ["raceId"], "date", [], False),
        (2, ["driverId"], None, [], True),
        (4, [], None, ["races"], False),
    ]
    assert tables["results"]["references"][0] == {"columns": "raceId", "table": "races", "edges": 3}


def test_sampling_sees_no_later_row(spec):
    ds = gprep.prepare(spec(results="raceId,driverId,points\n10,ham,25\n20,ham,18\n"))
    batch = gprep.sample(ds, {"drivers": [0]}, [-1, -1], before=np.datetime64("2021-01-01"))
    assert batch["results"].n_id.tolist() == [0]
    assert batch["races"].n_id.tolist() == [1]


def test_a_key_that_refers_to_no_row(spec):
    path = spec(results="raceId,driverId\n10,ham\n,ham\n30,ham\n31,rus\n")
    with pytest.raises(DataError, match=r"results.csv, line 4: results.raceId is 30, but no row of races.*2 such"):
        gprep.import_(path)
    ds = gprep.import_(path, missing_nodes="drop")
    assert (pairs(ds[0]["results", "raceId", "races"]), ds.report["dropped_edges"]) == ([(0, 1)], 2)
    graph = gprep.import_(path, missing_nodes="add")[0]
    assert lists(graph["races"].node)["orig_id"] == [20, 10, 30, 31]
    assert pairs(graph["results", "raceId", "races"]) == [(0, 1), (2, 2), (3, 3)]


@pytest.mark.parametrize("cell", ["2020-01-02", "02/01/2020 10:00", "2 Jan 2020", "1577923200"])
def test_dates_without_a_time_are_refused(spec, cell):
    results = "raceId,driverId,made_at\n" + "10,ham,\n" * 1200 + f"10,ham,{cell}\n"
    with pytest.raises(DataError, match=r"(?s)drivers has dates in 'born'.*results has dates in 'made_at'.*static"):
        gprep.import_(spec(SPEC.replace("static = true", ""), results=results))
    assert "time" in gprep.import_(spec(SPEC + 'drop = ["made_at"]', results=results))[0]["results"].node


def test_edges_beside_references_need_their_time_too(spec):
    text = SPEC + '[[edges]]\npath = "likes.csv"\ntype = ["drivers", "likes", "races"]\n'
    with pytest.raises(DataError, match="has dates in column 'since', but its edges have no time"):
        gprep.import_(spec(text, likes="src,dst,since\nham,10,2024-01-01\n"))
    edges = snapshot_of(gprep.import_(spec(text + "static = true"))).manifest.edges
    assert [own.static for own in edges if own.type[1] == "likes"] == [True]


def test_a_tasks_ids_are_not_taken_for_the_numbers_of_rows(spec):
    text = SPEC + '[tasks.t]\ntype = "results"\nsplit = { train = "t.csv" }\nid = "code"\ntime = "at"\nlabel = "y"'
    with pytest.raises(UsageError, match=r"tasks.t.code refers to results, so \[nodes.results\] needs `id`"):
        gprep.import_(spec(text, t="code,at,y\n1,2022-01-01,5\n"))
    ds = gprep.import_(spec(text, results="raceId,driverId,code\n10,ham,1\n20,ham,0\n"))
    assert ds.tasks["t"]["train"]["id"].tolist() == [0]


def test_without_any_time_dates_are_columns_like_others(spec):
    ds = gprep.import_(spec(SPEC.replace("static = true", "").replace('time = "date"', "")))
    assert not any("time" in ds[0][name].node for name in ds[0].node_types)
    assert not any(edges.static for edges in snapshot_of(ds).manifest.edges)


def test_composite_keys(spec):
    text = """
    [nodes.stock]
    path = "stock.parquet"
    id = ["shop", "day", "item"]
    time = "day"
    references = { shop = "shops" }
    [nodes.shops]
    path = "shops.csv"
    id = "name"
    [nodes.sales]
    path = "sales.csv"
    references = { "shop,on,item" = "stock" }
    drop = ["x"]
    static = true
    """
    days = pd.to_datetime(["2024-01-01", "2024-01-01", "2024-01-02"]).date
    stock = {"shop": ["a,1", "a", "a"], "day": days, "item": [2, 12, 12], "left": [5, 6, 7]}
    sales = 'shop,on,item,x\na,2024-01-02,12.0,1\n"a,1",2024-01-01,2.0,1\na,2024-01-02,,1\n'
    graph = gprep.import_(spec(text, stock=stock, sales=sales, shops='name,size\na,1\n"a,1",2\n'))[0]
    assert lists(graph["stock"].node)["orig_id"] == ["a\\,1,2024-01-01,2", "a,2024-01-01,12", "a,2024-01-02,12"]
    assert lists(graph["stock"].node)["feat"] == [[5], [6], [7]]
    assert pairs(graph["sales", "shop_on_item", "stock"]) == [(0, 2), (1, 0)]
    assert pairs(graph["stock", "shop", "shops"]) == [(0, 1), (1, 0), (2, 0)]
    with pytest.raises(DataError, match="row 2: node 'a,2024-01-01,12' is already in row 1"):
        gprep.import_(spec(text, stock=stock | {"day": days[[0, 0, 0]]}))
    with pytest.raises(UsageError, match="has 2 columns, but the id of stock has 3"):
        gprep.import_(spec(text.replace("shop,on,item", "shop,item"), stock=stock))


def test_a_reference_to_another_key_than_the_id(spec):
    text = """
    [nodes.lands]
    path = "lands.csv"
    [nodes.towns]
    path = "towns.csv"
    references = { code = { type = "lands", key = "dial" } }
    """
    towns = "id,code\n1,33\n2,\n3,49\n"
    graph = gprep.import_(spec(text, lands="id,dial,size\n33,49,1\n7,,2\n8,,3\n49,33,4\n", towns=towns))[0]
    assert sorted(typed_pairs(graph)["towns", "code", "lands"]) == [(1, 49), (3, 33)]
    assert graph["lands"].node["feat"].shape == (4, 1)
    with pytest.raises(DataError, match=r"lands.dial is referred to, but '33' is in several"):
        gprep.import_(spec(text, lands="id,dial\n1,33\n2,49\n3,33\n"))
    with pytest.raises(DataError, match=r"line 4: towns.code is '49', but no row of lands"):
        gprep.import_(spec(text, lands="id,dial\n49,33\n"))


@pytest.mark.parametrize("seed", range(4))
def test_random_tables_agree_with_plain_python(spec, seed, monkeypatch):
    """Its references form chains and circles, and with an odd seed its ids go to disk."""
    if seed % 2:
        monkeypatch.setattr("gprep.ingest.tables.plan.ID_SHARE", 1e-7)
        monkeypatch.setattr("gprep.ingest.tables.row_times.Inheritance._shares", lambda _, n: spans(n, 25))
    rng, size = np.random.default_rng(seed), 60
    ids = {name: rng.permutation(200)[:size] for name in "abc"}
    ids["a"].sort()
    if seed > 1:
        ids["b"] = np.char.add("b", ids["b"].astype(str))
    targets = {"a": {}, "b": {"up": "b", "also": "b", "c": "c"}, "c": {"a": "a", "b": "b"}}
    tables, text, parents = {name: {"id": ids[name]} for name in ids}, "", {}
    for name, columns in targets.items():
        for column, target in columns.items():
            rows = np.arange(size) - 1 if column == "up" else rng.integers(-4 * size, size, size)
            parents[name, column, target] = [(row, int(parent)) for row, parent in enumerate(rows) if parent >= 0]
            tables[name][column] = [ids[target][parent].item() if parent >= 0 else None for parent in rows]
        references = ", ".join(f'{column} = "{target}"' for column, target in columns.items())
        text = f'[nodes.{name}]\npath = "{name}.parquet"\nreferences = {{ {references} }}\n' + text
    tables["a"]["step"] = rng.integers(-50, 50, size)
    graph = gprep.import_(spec(text + 'time = "step"', **tables))[0]

    times = {"a": tables["a"]["step"].tolist(), "b": [NO_TIME] * size, "c": [NO_TIME] * size}
    for _ in range(2 * size):
        for (name, _, target), edges in parents.items():
            for row, parent in edges:
                times[name][row] = max(times[name][row], times[target][parent])
    assert {edge_type: pairs(graph[edge_type]) for edge_type in parents} == parents
    assert {name: lists(graph[name].node)["time"] for name in times} == times


@pytest.mark.parametrize("shape", ["random", "ascending", "hubs", "whole", "none"])
@pytest.mark.parametrize("budget", [2000, 1 << 20])
def test_both_directions_are_scipys_rows_for_any_budget(tmp_path, shape, budget):
    rng, count = np.random.default_rng(0), 9000
    parents = rng.choice([7, 8, 8999], 400) if shape == "hubs" else rng.integers(count, size=400)
    if shape == "ascending":
        parents.sort()
    parents[rng.random(400) < {"whole": 0, "none": 1}.get(shape, 0.3)] = -1
    with Engine(threads=2) as engine:
        engine.budget, engine.block_bytes = budget, 2400
        context = Context(Draft(tmp_path, tmp_path), engine)
        found = ReferenceRows(context.put(parents.astype(np.int32)), count, context).both_ways()
    nodes = np.flatnonzero(parents >= 0)
    matrix = scipy.sparse.coo_array((np.ones(len(nodes)), (parents[nodes], nodes)), (count, 400))
    for rows, expected in zip(found, (matrix.tocsr(), matrix.T.tocsr()), strict=True):
        np.testing.assert_array_equal(context.values(rows.indptr), expected.indptr)
        np.testing.assert_array_equal(context.values(rows.indices), expected.indices)


def test_empty_tables_and_keys_that_are_all_null(spec):
    graph = gprep.prepare(spec(results="raceId,driverId,points\n", drivers="driverId,mentor\n1,\n2,NULL\n"))[0]
    assert (graph["results"].num_nodes, graph["drivers"].num_nodes, graph.num_edges) == (0, 2, 0)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('raceId = "races"', 'raceId = "race"', "results.raceId: Unknown table 'race'. Did you mean races"),
        ('time = "date"', 'references = { track = "races" }', "Unknown column 'track'"),
        ('driverId = "drivers"', 'points = "drivers"', r"refers to drivers, so \[nodes.drivers\] needs `id`"),
        ('"results.csv"', '"results.csv"\nfeatures = ["raceId"]', "references and `features` both choose"),
        ('"results.csv"', '"results.csv"\nlabel = "raceId"', "`label` and references both choose"),
        ('time = "date"', 'time = "date"\nstatic = true', "A static table has no time"),
        ('time = "date"', "id = []", "refers to races, whose rows have no ids"),
    ],
)
def test_wrong_specs(spec, old, new, message):
    with pytest.raises(UsageError, match=message):
        gprep.import_(spec(SPEC.replace(old, new)))


def test_a_file_of_nodes_and_edges_leaks_nothing(spec):
    orders = "id,buyer,shop,amount,fraud,split\n1,70,5,1.5,0,train\n2,80,5,2.5,1,test\n"
    text = '[nodes.order]\npath = "orders.csv"\nlabel = "fraud"\n'
    for end in ("buyer", "shop"):
        text += f'[[edges]]\ntype = ["order", "has", "{end}"]\npath = "./orders.csv"\nsrc = "id"\ndst = "{end}"\n'
    ds = gprep.import_(spec(text, orders=orders), categories="fraud")
    graph = ds[0]
    assert lists(graph["order"].node)["feat"] == [[1.5], [2.5]]
    assert typed_pairs(graph)["order", "has", "buyer"] == [(1, 70), (2, 80)]
    assert [list(graph[edge_type].edge) for edge_type in graph.edge_types] == [["amount"], ["amount"]]
    assert not any(split.links for split in snapshot_of(ds).manifest.splits)
    assert ds.splits["test"]["order"].tolist() == [1]
    with pytest.raises(UsageError, match="would give the labels away"):
        gprep.import_(spec(text.replace('"fraud"', '"shop"'), orders=orders))


def test_an_end_named_target_is_no_label(file):
    tree = file("source,target,size,y\n0,1,5,1\n1,1,6,0\n")
    graph = gprep.import_(tree, nodes=tree)[0]
    assert (lists(graph.node)["feat"], lists(graph.node)["label"], list(graph.edge)) == ([[5], [6]], [1, 0], ["size"])
    tree = file("source,target,size\n0,1,5\n1,1,6\n")
    assert "label" not in gprep.import_(tree, nodes=tree)[0].node
