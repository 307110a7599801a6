"""Ids that must not become one node."""

import shlex

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gprep
from gprep import DataError, UsageError
from tests.support.cli import invoke, invoke_json, shell
from tests.support.files import lists, named_pairs, pairs, table, typed_pairs

TWO = [
    *("user_id,item_id", "userId,movieId", "user_id:long,item_id:long", "USERID,PRODUCTID", "customer,product"),
    *("author id,paper id", "id_user,id_item", "drug_key,gene_key", "user_name,item_name"),
    *("user_id,startup_id", "user_id,user_group_id", "order_id,order_item_id", "from_user_id,to_item_id"),
]
ONE = [
    *("src,dst", "a,b", "user,friend", "user_id,friend_id", "user1_id,user2_id", "item_a,item_b", "citing,cited"),
    *("from_account,to_account", "nameOrig,nameDest", "employee_id,manager_id", "sender_id,receiver_id"),
]
RELATED = ["caller_id,callee_id", "uid,iid", "u,i", "drug,target", "child_id,school_id", "PULocationID,DOLocationID"]
UNKNOWN = ["author,paper", "winner,loser"]


@pytest.mark.parametrize("header", TWO)
def test_two_kinds_with_a_common_id_are_refused(read, header):
    with pytest.raises(DataError, match="both have the id 1"):
        read(f"{header}\n0,1\n1,2\n")
    assert pairs(read(f"{header}\n0,2\n1,3\n")) == [(0, 2), (1, 3)]


@pytest.mark.parametrize("header", ONE + RELATED)
def test_one_kind_needs_no_option(read, header):
    assert pairs(read(f"{header}\n1,1\n1,0\n")) == [(1, 1), (1, 0)]


@pytest.mark.parametrize("header", UNKNOWN)
def test_names_that_say_nothing_leave_it_to_the_ids(read, header):
    ring = [(node, (node + 1) % 100) for node in range(100)] + [(5, 5)]
    assert pairs(read(f"{header}\n{table(ring)}")) == ring
    assert named_pairs(read(f"{header}\nann,ann\nann,bob\n", header=True)) == [("ann", "ann"), ("ann", "bob")]
    for rows in ([(1, 1), (1, 2)], [(node % 10, node + 1) for node in range(100)]):
        with pytest.raises(DataError, match="both have the id"):
            read(f"{header}\n{table(rows)}")


@pytest.mark.parametrize("header", RELATED)
def test_related_names_are_refused_only_for_both_signs(read, header):
    rows = [(node % 10, node + 1) for node in range(100)]
    assert pairs(read(f"{header}\n{table(rows)}")) == rows
    with pytest.raises(DataError, match="both have the id"):
        read(f"{header}\n1,1\n{table(rows)}")


def test_new_edges_do_not_merge_two_kinds(file):
    dataset, new = gprep.import_(file("user_id,item_id\n0,2\n1,3\n")), file("user_id,item_id\n2,4\n")
    with pytest.raises(DataError, match="both have the id 2"):
        gprep.append(dataset, new)
    assert gprep.append(dataset, new, src_type="node", dst_type="node").num_edges == 3


def test_each_way_out_works_as_it_is_written(file):
    path = file("userId,movieId\n1,1\n1,0\n")
    said = " ".join(invoke("prepare", path, code=1).stderr.split())
    two, one = (shlex.split(part.partition(".")[0]) for part in said.split(" pass ")[1:])
    assert typed_pairs(gprep.open(invoke_json("import", path, *two)["path"])[0]) == {
        ("user", "to", "movie"): [(1, 1), (1, 0)]
    }
    graph = gprep.open(invoke_json("import", path, *one)["path"])[0]
    assert (pairs(graph), lists(graph.node)) == ([(1, 1), (1, 0)], {})
    (spec := path.with_name("s.toml")).write_text('[[edges]]\npath = "edges.csv"\n')
    with pytest.raises(DataError, match="In a spec, give the edges a type"):
        gprep.import_(spec)
    spec.write_text(spec.read_text() + 'type = ["node", "to", "node"]')
    assert gprep.append(gprep.import_(spec), path).num_edges == 4


@pytest.mark.parametrize("options", [{"relabel": True}, {"string_ids": True}, {"num_nodes": 99}, {"graph_id": "g"}])
def test_no_way_of_numbering_hides_it(read, options):
    with pytest.raises(DataError, match=r"both have the id '?70"):
        read("user_id,item_id,g\n5,70,0\n70,90,0\n", **options)


@given(rows=st.lists(st.tuples(st.integers(0, 60), st.integers(40, 99)), min_size=1, max_size=20))
def test_a_common_id_is_found_in_any_number_of_passes(read, monkeypatch, rows):
    monkeypatch.setattr("gprep.ingest.tables.kinds._BYTES_PER_ID", 30 << 20)
    text, common = table([("user_id", "item_id"), *rows]), {a for a, _ in rows} & {b for _, b in rows}
    if common:
        with pytest.raises(DataError, match=rf"both have the id ({'|'.join(map(str, common))})\."):
            read(text, relabel=True, memory="384MiB")
    else:
        assert named_pairs(read(text, relabel=True, memory="384MiB")) == rows


def test_types_that_the_header_declares(file):
    path, users = file("n,:START_ID(User),:END_ID(Item)\n5,1,1\n6,1,2\n"), file("id:ID(User),age\n1,30\n")
    dataset = gprep.import_(path, nodes=f"User={users}")
    assert typed_pairs(dataset[0]) == {("User", "to", "Item"): [(1, 1), (1, 2)]}
    assert lists(dataset[0]["User"].node)["feat"] == [[30]]
    assert typed_pairs(gprep.append(dataset, path)[0])["User", "to", "Item"] == [(1, 1), (1, 2)] * 2
    assert gprep.import_(path, src_type="a", dst_type="b").node_types == ["a", "b"]
    assert lists(gprep.import_(path, nodes=users)[0]["User"].node)["feat"] == [[30]]
    with pytest.raises(UsageError, match='as in `nodes="User=FILE"`'):
        gprep.import_(path, nodes=file("id,age\n1,30\n"))
    with pytest.raises(UsageError, match="Unknown node type 'Usr'"):
        gprep.import_(path, nodes=f"Usr={users}")


def test_leading_zeros_make_the_ids_of_their_type_strings(file):
    assert named_pairs(gprep.import_(file("07,7\n7,0\n"))[0]) == [("07", "7"), ("7", "0")]
    typed = gprep.import_(file("a,b\n1,07\n2,7\n"), src_type="u", dst_type="i")[0]
    assert typed_pairs(typed) == {("u", "to", "i"): [(1, "07"), (2, "7")]}
    listed = gprep.import_(file("src,dst\n7,8\n"), nodes=file("id,x\n07,1\n7,2\n8,3\n"))[0]
    assert lists(listed.node) == {"feat": [[1], [2], [3]], "orig_id": ["07", "7", "8"]}
    graphs = gprep.import_(file("g,a,b\n01,0,1\n1,0,1\n"), graph_id="g")
    assert [graph.graph["orig_id"] for graph in graphs] == ["01", "1"]


def test_a_pipe_is_read_again_for_a_padded_id():
    path = shell("printf '1,2\\n01,2\\n' | gprep import -").stdout.strip()
    assert named_pairs(gprep.open(path)[0]) == [("1", "2"), ("01", "2")]


def test_a_stated_number_of_nodes_makes_padded_ids_positions(read):
    assert pairs(read("00,01\n01,02\n", num_nodes=3)) == [(0, 1), (1, 2)]


def test_a_padded_id_does_not_join_a_dataset_of_integers(file):
    dataset = gprep.import_(file("0,1\n"))
    with pytest.raises(DataError, match="'01' has a leading zero"):
        gprep.append(dataset, file("01,0\n"))
    with pytest.raises(DataError, match="'01' has a leading zero"):
        gprep.attach(dataset, nodes=file("id,x\n01,5\n"))


def test_a_word_for_nothing_does_not_become_a_hub(file):
    path = file("employee,manager,w\nann,NULL,1\nbob,ann,2\ncy,,3\n")
    with pytest.raises(DataError, match=r"""'NULL' may be a node's id.*`na="NULL", missing_nodes="drop"`"""):
        gprep.import_(path, missing_nodes="drop")
    dataset = gprep.import_(path, na="NULL", missing_nodes="drop")
    assert (named_pairs(dataset[0]), lists(dataset[0].edge)) == ([("bob", "ann")], {"w": [2]})
    assert dataset.report["dropped_edges"] == 2
    assert named_pairs(gprep.import_(file("src,dst\nann,NULL\n"), na="")[0]) == [("ann", "NULL")]
    assert named_pairs(gprep.import_(file("src,dst\nNA,ZA\nDE,NA\n"))[0]) == [("NA", "ZA"), ("DE", "NA")]


def test_movielens_is_refused_without_types(real_data):
    ratings = real_data / "tables" / "ml-latest-small" / "ratings.csv"
    with pytest.raises(DataError, match='`src_type="user", dst_type="movie"`'):
        gprep.prepare(ratings)
    dataset = gprep.prepare(ratings, src_type="user", dst_type="movie")
    assert (dataset.num_nodes, dataset.num_edges) == (610 + 9724, 100_836)
    assert np.asarray(dataset[0]["user", "to", "movie"].edge["time"]).min() == 828_124_615
