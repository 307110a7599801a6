from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gprep
from gprep import DataError, GprepWarning, UsageError
from tests.support.cli import invoke_json
from tests.support.files import lists, named_pairs

SHOP = Path(__file__).parents[2] / "configs" / "shop.toml"


@pytest.fixture
def people(file):
    return gprep.import_(file("src,dst\nann,bob\nbob,cy\ncy,ann\n"))


def test_a_table_is_joined_on_the_original_id_and_the_rest_is_linked(people, file):
    scores = file("id,score,label,split\ncy,0.5,b,test\nann,1.5,a,train\nbob,2.5,b,train\n")
    result = gprep.open(invoke_json("attach", people.path, "--nodes", scores)["path"])
    assert lists(result[0].node) == {"orig_id": ["ann", "bob", "cy"], "score": [1.5, 2.5, 0.5], "label": [0, 1, 1]}
    assert lists(result.splits) == {"train": [0, 1], "test": [2]}
    assert (result.path / "edges/node.to.node/src.npy").samefile(people.path / "edges/node.to.node/src.npy")
    assert gprep.attach(people, nodes=scores).path == result.path
    scores.write_text("id,score\ncy,1\nann,2\nbob,3\n")
    assert lists(gprep.attach(people, nodes=scores, features="score")[0].node)["feat"] == [[2], [3], [1]]


def test_it_follows_a_reordering_and_keeps_shards(file):
    dataset = gprep.prepare(file("src,dst\n0,3\n1,3\n2,3\n3,2\n"), reorder="degree", count=2)
    result = gprep.validate(gprep.attach(dataset, nodes=pd.DataFrame({"id": range(4), "twice": range(0, 8, 2)})))
    assert lists(result[0].node)["twice"] == [2 * node for node in lists(result[0].node)["orig_id"]]
    assert (len(result.shards), named_pairs(result[0])) == (2, named_pairs(dataset[0]))


def test_rows_and_nodes_that_do_not_match(people, file):
    scores = file("id,score,label\nzed,1,a\nbob,2.5,b\n")
    with pytest.raises(DataError, match=r"line 2: node 'zed' is not in the dataset.*--missing-nodes drop"):
        gprep.attach(people, nodes=scores)
    with pytest.warns(GprepWarning, match="has no row for 2 of the 3 nodes"):
        result = gprep.attach(people, nodes=scores, missing_nodes="drop")
    np.testing.assert_array_equal(result[0].node["score"], [np.nan, 2.5, np.nan])
    assert (lists(result[0].node)["label"], result.report["dropped_rows"]) == ([-1, 1, -1], 1)
    with pytest.raises(DataError, match="line 3: node 'bob' is already in line 2"):
        gprep.attach(people, nodes=file("id,x\nbob,1\nbob,2\n"))
    with pytest.raises(DataError, match="the dataset has no orig_id"):
        gprep.attach(gprep.import_(file("0,1\n")), nodes=scores)


def test_arrays_follow_the_datasets_order_and_splits_its_ids(file, npy):
    dataset = gprep.import_(file("10,30\n30,20\n"), relabel=True)
    splits = {"train": npy([30, 10]), "test": npy([False, True, False])}
    result = gprep.attach(dataset, node_attr={"emb": npy(np.eye(3))}, edge_attr={"w": npy([4, 5])}, split=splits)
    assert (lists(result[0].node)["emb"], lists(result[0].edge)) == (np.eye(3).tolist(), {"w": [4, 5]})
    assert lists(result.splits) == {"train": [2, 0], "test": [1]}
    with pytest.warns(GprepWarning, match="Replaced the (node attribute 'emb'|split default/test)"):
        again = gprep.validate(gprep.attach(result, node_attr={"emb": npy([1, 2, 3])}, split={"test": npy([10])}))
    assert (lists(again[0].node)["emb"], lists(again.splits)) == ([1, 2, 3], {"train": [2, 0], "test": [0]})
    with pytest.raises(DataError, match="has 2 rows, but there are 3 nodes"):
        gprep.attach(dataset, node_attr={"emb": npy([1, 2])})


def test_types_are_chosen(file, npy):
    shop, scores = gprep.import_(SHOP), file("user_id,score\n4,4\n3,3\n2,2\n1,1\n")
    with pytest.raises(UsageError, match="Choose one with --type"):
        gprep.attach(shop, nodes=scores)
    for options in ({"type": "user", "nodes": scores}, {"nodes": f"user={scores}"}):
        users = lists(gprep.attach(shop, **options)[0]["user"].node)
        assert users["score"] == users["orig_id"]
    edges = gprep.attach(shop, type="buys", edge_attr={"n": npy(range(8))})[0]["user", "buys", "item"].edge
    assert lists(edges)["n"] == list(range(8))


def test_graphs_of_a_collection(file):
    dataset = gprep.import_(file("g,a,b\nm1,0,1\nm2,0,1\n"), graph_id="g")
    result = gprep.attach(dataset, graphs=file("g,y,split\nm2,5,train\nm1,6,test\n"))
    assert ([graph.graph["label"] for graph in result], lists(result.splits)) == ([6, 5], {"train": [1], "test": [0]})
    with pytest.raises(UsageError, match="In a collection"):
        gprep.attach(dataset, nodes=file("id,x\n0,1\n"))


def test_both_are_steps_of_a_recipe(tmp_path):
    for name, text in {
        "e.csv": "src,dst\nb,c\n",
        "more.csv": "src,dst\na,b\n",
        "n.csv": "id,x\na,1\nb,2\nc,3\n",
    }.items():
        (tmp_path / name).write_text(text)
    steps = '[[steps]]\nname = "append"\npath = "more.csv"\n[[steps]]\nname = "attach"\nnodes = "n.csv"\n'
    (tmp_path / "r.toml").write_text('[source]\npath = "e.csv"\n' + steps)
    assert lists(gprep.run(tmp_path / "r.toml")[0].node) == {"orig_id": ["b", "c", "a"], "x": [2, 3, 1]}
