"""The node table."""

import numpy as np
import pandas as pd
import pytest

import gprep
from gprep import DataError, GprepWarning, UsageError
from tests.support.files import lists, named_pairs, pairs, table

FOLLOWS = "src,dst\nann,bob\nbob,cy\n"
USERS = """\
id,age,score,city,label,split
cy,30,0.5,Oslo,dog,test
ann,40,1.5,Rome,cat,Train
dee,50,2.5,,,
bob,60,3.5,Bern,dog,val
"""
TRIANGLE = "0,1\n1,2\n2,0\n"


@pytest.fixture
def join(file):
    return lambda edges, nodes, **options: gprep.import_(file(edges), nodes=file(nodes, "nodes.csv"), **options)


@pytest.mark.parametrize(
    "users",
    [
        USERS,
        "\ufeff" + USERS.replace(",", ";").replace(".", ",").replace("\n", "\r\n\r\n"),
        USERS.replace("id,", "ID,").replace("label,split", "Label,SPLIT").replace(",", "\t"),
        table([*line.split(",")[1:], line.split(",")[0]] for line in USERS.split()),
    ],
)
def test_features_labels_and_splits_are_joined_by_id(join, users):
    dataset = join(FOLLOWS, users)
    assert named_pairs(dataset[0]) == [("ann", "bob"), ("bob", "cy")]
    assert lists(dataset[0].node) == {
        "orig_id": ["cy", "ann", "dee", "bob"],
        "feat": [[30, 0.5], [40, 1.5], [50, 2.5], [60, 3.5]],
        "city": ["Oslo", "Rome", "", "Bern"],
        "label": [1, 0, -1, 1],
    }
    assert lists(dataset.splits) == {"train": [1], "valid": [3], "test": [0]}
    assert dataset.report == {"feat_columns": ["age", "score"], "classes": ["cat", "dog"]}


def test_integer_ids_stay_whatever_the_order_of_the_rows(join, small_blocks):
    order = np.random.default_rng(0).permutation(100)
    nodes = table([("node_id", "x", "y", "name", "train_mask"), *((i, i / 2, i % 3, f"n{i}", i < 5) for i in order)])
    dataset = join(TRIANGLE, nodes)
    assert pairs(dataset[0]) == [(0, 1), (1, 2), (2, 0)]
    assert lists(dataset[0].node) == {
        "feat": [[i / 2] for i in range(100)],
        "name": [f"n{i}" for i in range(100)],
        "label": [i % 3 for i in range(100)],
    }
    assert lists(dataset.splits) == {"train": [0, 1, 2, 3, 4]}


def test_an_id_without_a_row_or_an_edge_gets_no_label(join):
    with pytest.warns(GprepWarning, match="no row for 1 of the ids 0 to 2, first for 0"):
        graph = join("1,2\n", "id,x,label\n2,7,0\n1,8,1\n")[0]
    assert lists(graph.node) == {"feat": [[0], [8], [7]], "label": [-1, 1, 0]}


def test_a_table_without_a_header_takes_positions(join):
    graph = join("35\t7\n", "7\t0\t1\tTheory\n35\t1\t1\tRules\n", relabel=True, label=3)[0]
    assert (pairs(graph), lists(graph.node)) == (
        [(1, 0)],
        {"feat": [[0, 1], [1, 1]], "label": [1, 0], "orig_id": [7, 35]},
    )


def test_integers_that_float32_would_round_keep_their_own_column(join):
    with pytest.warns(GprepWarning, match="column 'stamp' .* is the attribute 'stamp' and not in feat"):
        graph = join("0,1\n", f"id,x,stamp\n0,1,{2**60 + 1}\n1,2,3\n")[0]
    assert lists(graph.node) == {"feat": [[1], [2]], "stamp": [2**60 + 1, 3]}


def test_the_index_of_a_pandas_table_gives_the_ids(join):
    assert lists(join("0,1\n", pd.DataFrame({"label": [5, 6]}, index=[1, 0]).to_csv())[0].node) == {"label": [6, 5]}


def test_parquet_lists_are_vectors(file, tmp_path):
    frame = pd.DataFrame({"id": [1, 0], "feat": [np.float32([1, 2]), np.float32([3, 4])], "label": [0.5, None]})
    frame.to_parquet(tmp_path / "nodes.parquet")
    graph = gprep.import_(file("0,1\n"), nodes=tmp_path / "nodes.parquet")[0]
    np.testing.assert_array_equal(graph.node["feat"], np.float32([[3, 4], [1, 2]]), strict=True)
    np.testing.assert_array_equal(graph.node["label"], [np.nan, 0.5])


@pytest.mark.parametrize(
    ("edges", "nodes", "message"),
    [
        (FOLLOWS + "cy,eve\n", USERS, r"edges.csv, line 4: node 'eve' is not in .*nodes.csv"),
        (TRIANGLE, "id,x\n0,1\n2,1\n", "line 1: node 1 is not in"),
        (FOLLOWS, USERS + "ann,1,1,,,\n", "line 6: node 'ann' is already in line 3"),
        (FOLLOWS, USERS + ",1,1,,,\n", "line 6: the id in column 'id' is missing"),
        (FOLLOWS, USERS + "eve,1\n", "line 6: .* has 2 cells"),
        ("5,900\n", "id\n5\n900\n", "only 2 of the ids 0 to 900. Pass `relabel=True`"),
        ("0,1\n", "id,train_mask\n0,yes please\n1,0\n", "'train_mask' should hold 0 and 1"),
        ("0,1\n", "id,label\n0,1\n1,2\n2,one\n", "labels .* cannot be read: 'one' in line 4.*`na`"),
        (FOLLOWS, USERS.replace("0,", "\xa0000,"), "column 'age' holds numbers, .*thousands separators"),
        (FOLLOWS, USERS + "Total,180,8.0,,,\n", "the last row, 'Total', has sums"),
        ("0,1\n", "id,label,class\n0,1,1\n1,2,2\n", "Choose one with `label`"),
    ],
)
def test_a_bad_join_names_the_node_or_the_column(join, edges, nodes, message):
    with pytest.raises(DataError, match=message):
        join(edges, nodes)


@pytest.mark.parametrize(
    ("users", "message"),
    [
        (USERS.replace("40", ""), r"empty cells are NaN in feat \(1 in all\), first in column 'age'"),
        (USERS.replace("Oslo,dog", "Oslo,Dog"), "'Dog' and 'dog' look alike, but are kept as two classes"),
    ],
)
def test_what_may_be_a_mistake_is_mentioned(join, users, message):
    with pytest.warns(GprepWarning, match=message):
        assert join(FOLLOWS, users).num_edges == 2


def test_a_node_may_be_named_total(join):
    assert lists(join(FOLLOWS, USERS + "Total,7,1.0,,,\n")[0].node)["orig_id"][-1] == "Total"


def test_an_array_is_not_a_table(file, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((3, 2)))
    with pytest.raises(UsageError, match=r'`node_attr={"NAME": "FILE"}`'):
        gprep.import_(file(TRIANGLE), nodes=tmp_path / "x.npy")
