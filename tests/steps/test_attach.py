from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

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
    with pytest.raises(DataError, match=r"""line 2: node 'zed' is not in the dataset.*`missing_nodes="drop"`"""):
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
    with pytest.warns(GprepWarning, match="Replaced the node attribute 'emb'"):
        again = gprep.validate(gprep.attach(result, node_attr={"emb": npy([1, 2, 3])}, split={"test": npy([10])}))
    assert (lists(again[0].node)["emb"], lists(again.splits)) == ([1, 2, 3], {"train": [2], "test": [0]})
    with pytest.raises(DataError, match="has 2 rows, but there are 3 nodes"):
        gprep.attach(dataset, node_attr={"emb": npy([1, 2])})


@pytest.fixture
def known(file):
    nodes = (
        "id,age,income,city,label,n,split\n0,30,1,Oslo,cat,7,train\n1,40,2,Rome,dog,8,train\n2,50,3,Oslo,cat,9,test\n"
    )
    return gprep.import_(file("0,1\n1,2\n"), nodes=file(nodes), features="age,city,income")


def test_nodes_without_a_row_keep_their_values(known, file):
    result = gprep.validate(gprep.attach(known, nodes=file("id,label,n,city\n1,ant,5,Bern\n")))
    node = result[0].node
    assert lists(node) == lists(known[0].node) | {"label": [0, 2, 0], "n": [7, 5, 9], "city": [0, 2, 0]}
    assert (node["label"].categories, node["city"].categories) == (["cat", "dog", "ant"], ["Oslo", "Rome", "Bern"])
    assert lists(result.splits) == lists(known.splits)
    with pytest.raises(DataError, match="attribute 'n' are string, but the old ones are int64"):
        gprep.attach(known, nodes=file("id,n\n1,many\n"))


def test_feat_keeps_its_other_columns(known, file):
    result = gprep.attach(known, nodes=file("id,city,age\n1,Bern,41\n"), features="city,age")
    assert result.report["feat_columns"] == ["age", "city=Oslo", "city=Rome", "income", "city=Bern"]
    assert lists(result[0].node)["feat"] == [[30, 1, 0, 1, 0], [41, 0, 0, 2, 1], [50, 1, 0, 3, 0]]
    scores = file("id,score,income\n0,7,4\n1,8,5\n2,9,6\n")
    wider = gprep.attach(result, nodes=scores, features="score,income")
    assert lists(wider[0].node)["feat"] == [[30, 1, 0, 4, 0, 7], [41, 0, 0, 5, 1, 8], [50, 1, 0, 6, 0, 9]]
    with pytest.warns(GprepWarning, match="Replaced the node attribute 'feat'"):
        assert lists(gprep.attach(wider, nodes=scores, features="score", replace=True)[0].node)["feat"] == [
            [7],
            [8],
            [9],
        ]


def test_raw_values_do_not_go_among_scaled_ones(known, file):
    with pytest.raises(UsageError, match="which has been normalized"):
        gprep.attach(gprep.normalize(known), nodes=file("id,age\n1,41\n"), features="age")
    with pytest.raises(UsageError, match="which has been normalized"):
        gprep.attach(gprep.normalize(known), nodes=file("id,age\n0,5\n1,6\n2,7\n"), features="age")
    with pytest.raises(UsageError, match="Pass `replace=True`"):
        gprep.attach(gprep.cast(known, "int8"), nodes=file("id,age\n1,41\n"), features="age")


def test_a_target_does_not_replace_the_label(known, file):
    node = lists(gprep.attach(known, nodes=file("id,target\n0,5\n1,6\n2,7\n"))[0].node)
    assert (node["label"], node["target"]) == ([0, 1, 0], [5, 6, 7])


def test_a_large_key_for_some_nodes_keeps_its_digits(known, file):
    with pytest.warns(GprepWarning, match="has no row for 2 of the 3 nodes"):
        assert lists(gprep.attach(known, nodes=file(f"id,post\n1,{2**60 + 1}\n"))[0].node)["post"] == [0, 2**60 + 1, 0]


def test_a_new_integer_is_not_zero_for_the_other_nodes(known, file):
    with pytest.warns(GprepWarning, match="has no row for 2 of the 3 nodes"):
        result = gprep.attach(known, nodes=file("id,visits\n1,0\n"))
    np.testing.assert_array_equal(result[0].node["visits"], [np.nan, 0, np.nan])


@pytest.mark.filterwarnings("ignore:Replaced the node attribute")
@given(
    st.dictionaries(
        st.integers(0, 2), st.tuples(st.sampled_from(["train", "valid", "test", ""]), st.integers(0, 99)), min_size=1
    )
)
def test_a_table_updates_as_a_dictionary_does(known, rows):
    frame = pd.DataFrame([(node, *row) for node, row in rows.items()], columns=["id", "split", "n"])
    result, expected = gprep.attach(known, nodes=frame), {0: ("train", 7), 1: ("train", 8), 2: ("test", 9)} | rows
    found = sorted((node, name) for name, ids in lists(result.splits).items() for node in ids)
    assert found == [(node, name) for node, (name, _) in expected.items() if name]
    assert lists(result[0].node)["n"] == [n for _, n in expected.values()]


def test_a_node_is_in_one_split_of_the_default_scheme(known, file):
    assert lists(gprep.attach(known, nodes=file("id,test_mask\n0,1\n1,0\n")).splits) == {"train": [1], "test": [0, 2]}
    assert lists(gprep.attach(known, split={"valid": [1]}).splits) == {"train": [0], "valid": [1], "test": [2]}
    demo = gprep.split(gprep.fetch("demo"))
    node, sizes = int(demo.splits["train"][0]), [len(ids) for ids in demo.splits.values()]
    moved = gprep.attach(demo, nodes=file(f"id,split\n{node},test\n")).splits
    assert [len(ids) for ids in moved.values()] == [sizes[0] - 1, sizes[1], sizes[2] + 1] and node in moved["test"]
    with pytest.raises(DataError, match="'train' and 'test' have 1 ids in common"):
        gprep.attach(known, split={"train": [0, 2], "test": [2]})


def test_splits_of_nodes_leave_those_of_links(file):
    links = gprep.import_(file("src,dst,split\n0,1,train\n1,2,test\n"))
    schemes = gprep.attach(links, split={"train": [2], "test": [1]}).split_schemes
    assert (lists(schemes["nodes"]), lists(schemes["default"]["test"])) == (
        {"train": [2], "test": [1]},
        {"edge": [[1, 2]]},
    )


@pytest.mark.parametrize("make", [np.array, torch.tensor, pd.Series, list])
def test_arrays_in_memory(people, make):
    result = gprep.attach(people, node_attr={"pred": make([0.5, 1, 2])}, edge_attr={"n": make([4, 5, 6])})
    assert (lists(result[0].node)["pred"], lists(result[0].edge)) == ([0.5, 1, 2], {"n": [4, 5, 6]})
    again = gprep.attach(people, node_attr={"pred": make([3, 4, 5])}, split={"train": ["cy", "ann"]})
    assert (lists(again[0].node)["pred"], lists(again.splits)) == ([3, 4, 5], {"train": [2, 0]})


def test_the_index_of_a_series_is_not_ignored(people):
    with pytest.raises(UsageError, match="has an index"):
        gprep.attach(people, node_attr={"pred": pd.Series([1, 2, 3], ["cy", "ann", "bob"])})


def test_a_type_or_keyword_that_does_not_apply_is_refused(people):
    for options in ({"edge_attr": {"n": [1, 2, 3]}}, {"node_attr": {"n": [1, 2, 3]}}, {"split": {"train": ["cy"]}}):
        with pytest.raises(UsageError, match=r"Unknown (node|edge) type 'bogus'"):
            gprep.attach(people, type="bogus", **options)
    assert "n" in gprep.attach(people, type=("node", "to", "node"), edge_attr={"n": [1, 2, 3]})[0].edge
    with pytest.raises(UsageError, match="Unknown option 'smiles'"):
        gprep.attach(people, node_attr={"n": [1, 2, 3]}, smiles=0)


def test_types_are_chosen(file, npy):
    shop, scores = gprep.import_(SHOP), file("user_id,score\n4,4\n3,3\n2,2\n1,1\n")
    with pytest.raises(UsageError, match="Say which nodes with `type`"):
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
