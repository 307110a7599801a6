"""Node and edge types, specs, missing nodes and link splits."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gprep
from gprep import DataError, GprepWarning, UsageError
from tests.support.cli import invoke, invoke_json
from tests.support.files import lists, named_pairs, pairs, typed_pairs

REPOSITORY = Path(__file__).parents[3]
SHOP = REPOSITORY / "configs" / "shop.toml"
BUYS = ("user", "buys", "item")
TYPES = {"src_type": "user", "dst_type": "item", "edge_type": "buys"}
EDGES = '[[edges]]\npath = "e.csv"\n'


def test_each_type_has_its_own_ids(file):
    items = file("item_id,price\n9,1.5\n2,2.5\n1,3.5\n")
    flags = ("--src-type", "user", "--dst-type", "item", "--edge-type", "buys", "--reverse", "bought_by")
    result = invoke_json("import", file("user_id,item_id,n\n5,1,7\n1,1,8\n1,2,9\n"), *flags, "--nodes", f"item={items}")
    graph = gprep.validate(result["path"])[0]
    assert lists(graph["user"].node) == {"orig_id": [1, 5]}
    assert lists(graph["item"].node) == {"orig_id": [9, 2, 1], "feat": [[1.5], [2.5], [3.5]]}
    assert typed_pairs(graph) == {
        BUYS: [(5, 1), (1, 1), (1, 2)],
        ("item", "bought_by", "user"): [(1, 5), (1, 1), (2, 1)],
    }
    assert lists(graph["item", "bought_by", "user"].edge) == {"n": [7, 8, 9]}
    with pytest.raises(UsageError, match='as in `nodes="user=FILE"`'):
        gprep.import_(file("0,1\n"), nodes=items, **TYPES)


def test_the_shop_agrees_with_pandas():
    users, orders = (pd.read_csv(SHOP.parent / "shop" / name) for name in ("users.csv", "orders/2024-01.csv"))
    orders = pd.concat([orders, pd.read_csv(SHOP.parent / "shop/orders/2024-02.csv")])
    graph = gprep.import_(SHOP)[0]
    assert typed_pairs(graph)[BUYS] == list(zip(orders.user_id, orders.item_id, strict=True))
    np.testing.assert_array_equal(graph["user"].node["feat"], pd.get_dummies(users[["age", "country"]]).astype(float))
    times = pd.to_datetime(orders.ordered_at).dt.as_unit("us").astype("int64")
    np.testing.assert_array_equal(graph[BUYS].edge["time"], times)


def test_prepare_validate_and_recipes_take_a_spec(tmp_path):
    (recipe := tmp_path / "r.toml").write_text(f'[source]\npath = "{SHOP}"\n[[steps]]\nname = "dedup"')
    counts = [invoke_json(*words)["num_edges"] for words in (("validate", SHOP), ("prepare", SHOP), ("run", recipe))]
    assert counts == [16, 14, 14]


def test_the_manuals_worked_example(monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    page = (REPOSITORY / "docs/guides/tables.md").read_text()
    (spec,), (code,) = (re.findall(rf"^```{kind} shop\n(.*?)^```", page, re.M | re.S) for kind in ("toml", "python"))
    assert spec in SHOP.read_text()
    exec(code, names := {})
    assert names["data"].validate() and names["data"]["user"].x.shape == (4, 4)
    assert names["data"]["item", "bought_by", "user"].time.shape == (7,)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (EDGES + 'tme = "t"', r"in \[\[edges\]\] 1: Unknown setting 'tme'. Did you mean time"),
        (EDGES + 'time = "ordered"', "e.csv: Unknown column 'ordered'. Did you mean ordered_at"),
        (EDGES + '[nodes.node]\npath = "e.csv"\nfeature = []', r"\[nodes.node\]: .*Did you mean features"),
        (EDGES + '[nodes.usr]\npath = "e.csv"', r"no edge type has \[nodes.usr\] at an end"),
        (EDGES + '[node.user]\npath = "e.csv"', "Did you mean nodes"),
        (EDGES + 'type = ["a", "b"]', "length 3"),
        (EDGES * 2, "given twice"),
        ('[edges]\npath = "e.csv"', "two pairs of brackets"),
        ("[[edges]]\nsrc = 0\ndst = 1", "needs a path"),
        ('[source]\nname = "demo"', "gprep run"),
    ],
)
def test_a_spec_is_checked_before_any_row_is_read(tmp_path, text, message):
    (tmp_path / "e.csv").write_text("src,dst,ordered_at\n0,1,5\n1,2,6\n2,bad,7\n")
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(UsageError, match=message):
        gprep.import_(tmp_path / "s.toml")


@pytest.mark.parametrize("command", ["import", "run"])
@pytest.mark.parametrize("text", ["a = " + "[" * 100_000, ".".join("a" * 20_000) + " = 1", "#" * 10**6], ids=len)
def test_toml_has_stated_limits(tmp_path, command, text):
    (tmp_path / "s.toml").write_text(text)
    said = invoke(command, tmp_path / "s.toml", code=2).stderr
    assert "which is the limit" in said and len(said) < 300


@pytest.mark.parametrize("name", [str, "n{}".format], ids=["integers", "strings"])
def test_missing_nodes_are_dropped_or_added(file, name):
    edges = file("src,dst,w\n" + "".join(f"{name(a)},{name(b)},{a}\n" for a, b in [(0, 1), (3, 0), (1, 2), (1, 0)]))
    options = {"nodes": file(f"id,x,label\n{name(1)},5,a\n{name(0)},6,b\n"), "relabel": True}
    with pytest.raises(DataError, match=r'line 3: node .*3.* is not in .*`missing_nodes="drop"` or add. \(2 such ids'):
        gprep.import_(edges, **options)
    dropped = gprep.import_(edges, missing_nodes="drop", **options)
    assert (pairs(dropped[0]), lists(dropped[0].edge)) == ([(1, 0), (0, 1)], {"w": [0, 1]})
    added = gprep.import_(edges, missing_nodes="add", **options)
    assert pairs(added[0]) == [(1, 0), (3, 1), (0, 2), (0, 1)]
    assert (lists(added[0].node)["feat"], lists(added[0].node)["label"]) == ([[5], [6], [0], [0]], [0, 1, -1, -1])
    assert (dropped.report["dropped_edges"], added.report["added_nodes"]) == (2, 2)


def test_missing_nodes_among_ids_that_stay(file):
    edges, nodes = file("0,2\n1,2\n2,3\n"), file("id,x\n2,7\n0,5\n")
    with pytest.warns(GprepWarning, match="has no row for"):
        dropped, added = (gprep.import_(edges, nodes=nodes, missing_nodes=rule) for rule in ("drop", "add"))
    assert (pairs(dropped[0]), dropped.num_nodes, dropped.report["dropped_edges"]) == ([(0, 2)], 3, 2)
    assert (lists(added[0].node), added.report["added_nodes"]) == ({"feat": [[5], [0], [7], [0]]}, 2)


def test_a_column_or_a_file_for_each_split(file):
    rows = {"train": "a,r,b\nb,s,c\n", "valid": "c,r,d\n", "test": "a,t,c\n"}
    header = "head,relation,tail"
    column = "".join(f"{row},{name}\n" for name in rows for row in rows[name].split())
    files = {name: file(f"{header}\n{text}", f"{name}.txt") for name, text in rows.items()}
    others = {name: file(f"{header}\n{rows[name]}") for name in ("valid", "test")}
    for dataset in (
        gprep.import_(file(f"{header},split\n{column}")),
        gprep.import_(file(f"{header},part\n{column}"), split_column="part"),
        gprep.import_(sorted(files.values(), key=lambda path: path.name)),
        gprep.import_(files["train"], split=others),
    ):
        graph = gprep.validate(dataset)[0]
        assert (graph.num_nodes, named_pairs(graph)) == (4, [("a", "b"), ("b", "c")])
        assert {name: lists(split) for name, split in dataset.splits.items()} == {
            "train": {"edge": [[0, 1], [1, 2]], "reltype": [0, 1]},
            "valid": {"edge": [[2, 3]], "reltype": [0]},
            "test": {"edge": [[0, 2]], "reltype": [2]},
        }


def test_held_out_links_are_in_neither_direction_of_a_typed_graph(file):
    dataset = gprep.prepare(file("u,v,split\n1,7,train\n2,8,test\n"), reverse="of", reorder=True, **TYPES)
    graph, test = dataset[0], lists(dataset.splits["test"])
    assert typed_pairs(graph) == {BUYS: [(1, 7)], ("item", "of", "user"): [(7, 1)]}
    assert (graph["user"].node["orig_id"][test["head"][0]], graph["item"].node["orig_id"][test["tail"][0]]) == (2, 8)


def test_a_column_named_split_that_names_none_is_an_attribute(read):
    assert read("src,dst,split\n0,1,even\n1,0,odd\n").edge["split"].categories == ["even", "odd"]


def test_columns_give_types(file):
    nodes = file("id,kind,x,split\nb,shop,1,\nann,user,2,test\ncy,user,3,train\n")
    edges = file("src,dst,what,w\ncy,b,buys,1\nann,cy,knows,2\nann,b,buys,3\nann,b,knows,4\n")
    dataset = gprep.import_(edges, nodes=nodes, node_type_column="kind", edge_type_column="what")
    graph = gprep.validate(dataset)[0]
    assert typed_pairs(graph) == {
        ("user", "buys", "shop"): [("cy", "b"), ("ann", "b")],
        ("user", "knows", "shop"): [("ann", "b")],
        ("user", "knows", "user"): [("ann", "cy")],
    }
    assert (lists(graph["user"].node)["feat"], lists(graph["user", "buys", "shop"].edge)) == (
        [[2], [3]],
        {"w": [1, 3]},
    )
    assert {name: lists(split) for name, split in dataset.splits.items()} == {
        "train": {"user": [1]},
        "test": {"user": [0]},
    }
    with pytest.raises(DataError, match="gives no type for 1 of the edges"):
        gprep.import_(file("src,dst,what\n0,1,a\n1,0,\n"), edge_type_column="what")


def test_movielens(real_data):
    folder = real_data / "tables" / "ml-latest-small"
    ends = {"src": "userId", "dst": "movieId", "src_type": "user", "dst_type": "movie", "edge_type": "rates"}
    graph = gprep.import_(folder / "ratings.csv", time="timestamp", nodes={"movie": folder / "movies.csv"}, **ends)[0]
    ratings = pd.read_csv(folder / "ratings.csv")
    assert typed_pairs(graph)["user", "rates", "movie"] == list(zip(ratings.userId, ratings.movieId, strict=True))
    assert lists(graph["user", "rates", "movie"].edge)["time"] == ratings.timestamp.tolist()
    assert lists(graph["movie"].node)["title"] == pd.read_csv(folder / "movies.csv").title.str.strip().tolist()


def test_umls_and_college_messages(real_data):
    dataset = gprep.prepare(real_data / "tables" / "UMLS", src=0, relation=1, dst=2)
    assert (dataset.num_nodes, dataset.num_edges, len(dataset[0].edge["reltype"].categories)) == (135, 5216, 46)
    assert [len(split["edge"]) for split in dataset.splits.values()] == [5216, 652, 661]
    assert gprep.prepare(real_data / "tables" / "CollegeMsg.txt").num_edges == 59_835 - 37


@pytest.mark.filterwarnings("ignore:.*empty cells are NaN")
def test_air_routes(real_data):
    edges, nodes = (
        real_data / "tables" / "air-routes" / f"air-routes-latest-{name}.csv" for name in ("edges", "nodes")
    )
    dataset = gprep.import_(edges, nodes=nodes, node_type_column="~label", edge_type_column="~label")
    rows, kinds = pd.read_csv(edges), pd.read_csv(nodes, index_col="~id")["~label"]
    expected = Counter(zip(kinds[rows["~from"]], rows["~label"], kinds[rows["~to"]], strict=True))
    assert {edge_type: len(found) for edge_type, found in typed_pairs(dataset[0]).items()} == expected
    assert (dataset.num_nodes, len(dataset.node_types)) == (3749, 4)
