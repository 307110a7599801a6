from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gprep
from gprep import DataError, GprepWarning, UsageError
from gprep.dataset.dataset import snapshot_of
from tests.support.cli import invoke, invoke_json
from tests.support.datasets import edit_manifest, file_bytes
from tests.support.files import lists, named_pairs, pairs, typed_pairs
from tests.support.new_data import FEATURES, SCALINGS, few_examples, people_tables, scale

SHOP = Path(__file__).parents[2] / "configs" / "shop.toml"
STORED = Path(__file__).parents[1] / "compatibility"
BUYS, BOUGHT = ("user", "buys", "item"), ("item", "bought_by", "user")
TRIPLES = st.lists(st.tuples(*(st.sampled_from(names) for names in ("abcdef", "rst", "abcdef"))), min_size=1)
quietly = pytest.mark.filterwarnings("ignore::gprep.errors.GprepWarning")


def triples_of(graph):
    names = [graph.edge["reltype"].categories[code] for code in lists(graph.edge)["reltype"]]
    return [(src, name, dst) for (src, dst), name in zip(named_pairs(graph), names, strict=True)]


@quietly
@given(old=TRIPLES, new=TRIPLES)
def test_old_numbers_and_codes_stay(old, new):
    tables = [pa.table(list(zip(*rows, strict=True)), ["x", "kind", "y"]) for rows in (old, new)]
    before = gprep.import_(tables[0], src="x", dst="y", relation="kind")
    graph, ids = gprep.append(before, tables[1])[0], lists(before[0].node)["orig_id"]
    assert triples_of(graph) == old + new
    assert lists(graph.node)["orig_id"] == ids + sorted({end for triple in new for end in triple[::2]} - set(ids))
    assert lists(graph.edge)["reltype"][: len(old)] == lists(before[0].edge)["reltype"]


def test_new_orders_need_no_options(file):
    shop = gprep.prepare(SHOP, count=2)
    orders = file("user_id,item_id,quantity,ordered_at\n9,tea,1,2024-03-01T00:00:00\n1,kettle,2,2024-03-02T00:00:00\n")
    with pytest.warns(GprepWarning, match="An edge alone names 1 new node of user"):
        result = invoke_json("append", shop.path, orders)
        dataset = gprep.validate(gprep.append(shop, orders))
    assert (result["path"], len(dataset.shards), result["added_edges"]) == (str(dataset.path), 2, 4)
    before, after = typed_pairs(shop[0]), typed_pairs(dataset[0])
    assert sorted(after[BUYS]) == sorted([*before[BUYS], (9, "tea"), (1, "kettle")])
    assert sorted(after[BOUGHT]) == sorted((item, user) for user, item in after[BUYS])
    users = lists(dataset[0]["user"].node)
    assert (users["orig_id"], users["label"][-1]) == ([*lists(shop[0]["user"].node)["orig_id"], 9], -1)
    assert max(lists(dataset[0][BUYS].edge)["time"]) == 1_709_337_600_000_000


def test_rows_add_nodes_and_update_old_ones(file):
    shop = gprep.csr(gprep.import_(SHOP))
    users = file("user_id,age,country,churned,split\n7,70,SE,yes,test\n1,99,FR,,\n8,80,AT,soon,\n3,41,SE,yes,test\n")
    result = invoke("append", shop.path, "--nodes", f"user={users}")
    assert "Added 2 nodes and 0 edges, and updated 2 nodes" in result.stderr
    assert "zeros in feat: 1. Unseen classes, with new codes: 1" in result.stderr and "country=AT" in result.stderr
    dataset = gprep.validate(result.stdout.strip())
    old, new = lists(shop[0]["user"].node), lists(dataset[0]["user"].node)
    assert new["orig_id"] == [3, 1, *old["orig_id"][2:], 7, 8]
    assert new["feat"] == [old["feat"][0], [99, 0, 1, 0], *old["feat"][2:], [70, 0, 0, 1], [80, 0, 0, 0]]
    assert new["label"] == [1, *old["label"][1:], 1, 2]
    names = [dataset[0]["user"].node[name].categories for name in ("country", "label")]
    assert names == [["DE", "FR", "SE", "AT"], ["no", "yes", "soon"]]
    assert lists(dataset.splits["test"])["user"] == [*lists(shop.splits["test"])["user"], 0, 4]
    assert lists(dataset.splits["train"])["user"] == [1]
    assert typed_pairs(dataset[0]) == typed_pairs(shop[0])


@quietly
@few_examples
@given(old=people_tables(), new=people_tables(first=2), steps=st.lists(st.sampled_from(list(SCALINGS)), max_size=2))
def test_new_rows_are_encoded_and_the_others_keep_their_bits(old, new, steps):
    before = scale(gprep.import_(pa.table({"src": ["p0"], "dst": ["p0"]}), nodes=old, features=FEATURES), steps)
    after = gprep.validate(gprep.append(before, nodes=new))
    given, feat = after.index_of(new["id"].to_pylist()), after[0].node["feat"][:]
    np.testing.assert_array_equal(feat[given], before.encode(new))
    others = np.setdiff1d(np.arange(len(old)), given)
    assert feat[others].tobytes() == before[0].node["feat"][:][others].tobytes()
    assert lists(after[0].node)["orig_id"][: len(old)] == old["id"].to_pylist()
    encodings = [snapshot_of(each).columns["node"]["feat"].encoding for each in (before, after)]
    assert encodings[0] == encodings[1]


def test_a_raw_age_is_scaled_by_the_old_statistics(file):
    dataset = gprep.normalize(gprep.import_(file("0,1\n"), nodes=file("id,age,split\n0,20,train\n1,40,train\n")))
    with pytest.warns(GprepWarning, match="An edge alone names 1 new node"):
        result = gprep.append(dataset, file("2,3\n"), nodes=file("id,age\n2,50\n"))
    assert lists(result[0].node) == {"feat": [[-1], [1], [2], [-3]]}


def test_integer_ids_stay_ids(file):
    dataset = gprep.import_(file("src,dst,w\n0,1,5\n"), nodes=file("id,x\n0,1\n1,2\n"))
    result = gprep.append(dataset, file("src,dst,w\n2,0,0.5\n"), nodes=file("id,x\n2,3\n"))
    assert (pairs(result[0]), lists(result[0].edge)) == ([(0, 1), (2, 0)], {"w": [5, 0.5]})
    assert (lists(result[0].node), result.report["added_nodes"]) == ({"feat": [[1], [2], [3]]}, 1)
    stray = file("src,dst,w\n1,0,1\n2,0,1\n")
    assert pairs(gprep.append(dataset, stray, missing_nodes="drop")[0]) == [(0, 1), (1, 0)]
    with pytest.raises(DataError, match="line 3: node 2 is not in the dataset"):
        gprep.append(dataset, stray, missing_nodes="error")


def test_a_value_that_is_not_given_is_not_zero(file):
    old, new = file("src,dst,amount\n0,1,5\n"), file("src,dst,AMOUNT,fee\n1,0,,2\n")
    with pytest.warns(GprepWarning, match=r"The (new|old) edges have no|it is empty"):
        edge = gprep.append(gprep.import_(old), new)[0].edge
    np.testing.assert_equal(lists(edge), {"amount": [5, np.nan], "fee": [np.nan, 2]})


@pytest.mark.parametrize(("cells", "expected"), [(("0", "1"), [0, 1, -1, 1]), (("false", "true"), [0, 1, -1, 1])])
def test_new_rows_need_no_label(file, cells, expected):
    nodes = file("id,x,churn\n0,1,{}\n1,2,{}\n".format(*cells))
    dataset = gprep.import_(file("0,1\n"), nodes=nodes, label="churn")
    dataset = gprep.append(dataset, nodes=file("id,x\n2,3\n"))
    label = gprep.append(dataset, nodes=file(f"id,x,churn\n3,4,{cells[1]}\n1,5,\n"))[0].node["label"]
    assert (label[:].tolist(), label.dtype) == (expected, np.int64)


def test_features_may_come_as_an_array(file, npy, tmp_path):
    graph = gprep.Graph(2, [[0], [1]], {"feat": np.array([[1, 2], [3, 6]], np.float32)})
    dataset, nodes = (
        gprep.normalize(gprep.write(graph, tmp_path / "graph", splits={"train": [0, 1]})),
        file("id\n2\n0\n"),
    )
    result = gprep.append(dataset, nodes=nodes, node_attr={"feat": npy(np.array([[5.0, 4], [2, 2]]))})
    assert lists(result[0].node) == {"feat": [[0, -1], [1, 1], [3, 0]]}
    with pytest.raises(DataError, match=r"lack 'feat', which is float32 .2."):
        gprep.append(dataset, nodes=nodes)


@quietly
def test_a_new_edge_type(file):
    types = {"src_type": "user", "edge_type": "lives_in", "dst_type": "city"}
    dataset = gprep.append(gprep.prepare(SHOP), file("from,to\n2,Oslo\n2,Oslo\n"), **types)
    assert typed_pairs(gprep.validate(dataset)[0])["user", "lives_in", "city"] == [(2, "Oslo")]


@quietly
def test_a_spec_or_several_files_give_several_types(file, tmp_path):
    def spec(name, buys, views):
        (tmp_path / name).write_text(
            f'[[edges]]\ntype = ["user", "buys", "item"]\npath = "{buys}"\n'
            f'[[edges]]\ntype = ["user", "views", "item"]\npath = "{views}"\n'
        )
        return tmp_path / name

    dataset = gprep.prepare(spec("old.toml", file("buyer,thing,n\na,x,1\n"), file("viewer,thing,n\na,y,1\n")))
    buys, views = file("thing,buyer,n\ny,b,1\n", "b.csv"), file("viewer,thing,n\nb,x,1\n", "v.csv")
    expected = {BUYS: [("a", "x"), ("b", "y")], ("user", "views", "item"): [("b", "x"), ("a", "y")]}
    assert typed_pairs(gprep.append(dataset, [views, buys])[0]) == expected
    assert typed_pairs(gprep.append(dataset, spec("new.toml", buys, views))[0]) == expected
    with pytest.raises(UsageError, match=r"Choose the type of the edges in c.csv"):
        gprep.append(dataset, file("a,b,n\nb,x,1\n", "c.csv"))


@quietly
def test_columns_of_types(file):
    nodes = file("id,kind,x\na,user,1\nt,item,2\nb,user,3\n")
    options = {"nodes": nodes, "node_type_column": "kind", "edge_type_column": "how"}
    dataset = gprep.normalize(gprep.prepare(file("src,dst,how\na,t,buys\nb,a,knows\n"), **options))
    edges, nodes = (
        file("src,dst,how\nc,t,buys\na,u,buys\na,c,knows\n"),
        file("id,kind,x\nu,item,9\nc,user,5\na,user,0\n"),
    )
    graph = gprep.validate(gprep.append(dataset, edges, nodes=nodes))[0]
    assert typed_pairs(graph) == {
        BUYS: [("a", "t"), ("c", "t"), ("a", "u")],
        ("user", "knows", "user"): [("b", "a"), ("a", "c")],
    }
    assert lists(graph["user"].node) == {"feat": [[-2], [1], [3]], "orig_id": ["a", "b", "c"]}
    with pytest.raises(DataError, match="'a' is a user in the dataset"):
        gprep.append(dataset, nodes=file("id,kind,x\na,item,0\n"))
    with pytest.raises(DataError, match="no type for 1 of the nodes"):
        gprep.append(dataset, file("src,dst,how\nz,t,buys\n"))


@quietly
def test_new_nodes_join_the_last_part(file):
    dataset = gprep.prepare(file("".join(f"n{n},n{(n + 1) % 6}\n" for n in range(6))))
    dataset = gprep.partition(dataset, assignment=file("0\n1\n2\n" * 2))
    result = gprep.validate(gprep.append(dataset, file("x,n0\nn1,y\n")))
    assert lists(result[0].node)["orig_id"] == [*lists(dataset[0].node)["orig_id"], "x", "y"]
    assert snapshot_of(result).manifest.parts == {"node": (0, 2, 4, 8)}
    assert [shard.num_nodes for shard in result.shards] == [2, 2, 4]


def test_the_layout_that_was_given_is_repeated_for_files_of_that_format(file):
    dataset = gprep.import_(file("exported today\nfrom,to\n"), skip_rows=1, header=False)
    assert named_pairs(gprep.append(dataset, file("exported again\nsrc,dst\n"))[0])[1:] == [("src", "dst")]
    assert named_pairs(gprep.append(dataset, pa.table({"src": ["a"], "dst": ["b"]}))[0])[1:] == [("a", "b")]


@pytest.mark.parametrize(
    ("edges", "nodes", "message"),
    [
        ("src,dst,w\n1,0,1\n", None, "The new edges lack 'time'"),
        ("src,dst,t\n1,0,1700000001\n", None, "lacks the column 'w'"),
        ("src,dst,t,w\n1,0,1700000001,much\n", None, "edge attribute 'w' are string, but the old ones are int64"),
        ("src,dst,t,w\n1,0,1700000001000,1\n", None, "'time' are around 1,700,000,001,000, .* another unit"),
        ("src,dst,t,w\n1,0,2024-01-01,1\n", None, "'time' are dates, but the old ones are bare numbers"),
        (None, "id,c,emb\n0,DE,1;2\n", "lacks the column 'age'"),
        (None, "id,age,emb\n0,5,1;2\n", "lacks the column 'c'"),
        (None, "id,age,c,emb\n0,old,DE,1;2\n", "names in the column 'age'"),
        (None, "id,age,c,emb\n0,5,49,1;2\n", "column 'c' holds numbers, such as 49"),
        (None, "id,age,c,emb\n0,5,DE,1;2;3\n", "lists of 3 numbers in the column 'emb'"),
        (None, "id,age,c,emb,y\n0,5,DE,1;2,0\n", "column 'y' holds numbers, such as 0"),
    ],
)
def test_what_does_not_fit_is_named_and_the_input_stays(file, edges, nodes, message):
    options = {"nodes": file("id,age,c,emb,y\n0,1,DE,1;2,no\n1,2,FR,3;4,yes\n"), "features": "age,c,emb"}
    dataset = gprep.prepare(file("src,dst,t,w\n0,1,1700000000,1\n"), time="t", **options)
    before = file_bytes(dataset)
    for extend in (
        gprep.append,
        lambda like, path, nodes: gprep.import_(
            path or file("src,dst,t,w\n0,0,1700000001,1\n"), nodes=nodes or options["nodes"], like=like
        ),
    ):
        with pytest.raises(DataError, match=message):
            extend(dataset, edges and file(edges), nodes=nodes and file(nodes))
    assert file_bytes(dataset) == before


def test_seconds_beside_milliseconds_are_refused(file):
    dataset = gprep.import_(file("src,dst,time\n0,1,1700000000000\n"), time_unit="ms")
    with pytest.raises(DataError, match="'time' are around 1970-01-20, and the old ones around 2023-11-14"):
        gprep.append(dataset, file("src,dst,time\n0,1,1700000000\n"))


def test_there_must_be_something_of_the_datasets_kind(file):
    dataset = gprep.import_(file("0,1\n"))
    with pytest.raises(UsageError, match="nothing to append"):
        gprep.append(dataset)
    with pytest.raises(UsageError, match="is one graph"):
        gprep.append(dataset, file("g,a,b\n1,0,1\n"), graph_id="g")


PAIR = {"src": [2], "dst": [1]}
NEW_ROWS = {
    "v1/cast": (PAIR | {"dst": [3]}, {}),
    "v1/collection": (
        PAIR | {"g": [0]},
        {"graph_id": "g", "nodes": pa.table({"g": [0, 0], "id": [1, 2], "feat": [[1, 2]] * 2})},
    ),
    "v1/ogb": ({"src": [0], "dst": [2], "reltype": [0]}, {}),
    "v1/plain": (PAIR | {"year": [2020]}, {"nodes": pa.table({"id": [3], "feat": [[1, 2]]})}),
    "v1/sharded": (PAIR | {"year": [2020]}, {}),
    "v1/sparse": (PAIR | {"g": [0]}, {"graph_id": "g"}),
    "v1/typed": (PAIR, {}),
    "v2/attached": ({"day": ["05/04/2024"], "buyer": ["cy"], "thing": ["tea"]}, {}),
    "v2/dated": (PAIR | {"time": ["2025-01-01"]}, {}),
    "v2/features": (PAIR | {"kind": ["a"]}, {}),
    "v2/hops": (PAIR | {"w": [1]}, {}),
    "v2/inverse": (PAIR, {}),
    "v2/links": ({"src": ["new"], "dst": ["i0"], "amount": [1]}, {"edge_type": "buys"}),
    "v2/molecules": ({"smiles": ["CCN"]}, {}),
    "v2/parts": (PAIR | {"dst": [9]}, {}),
    "v2/replaced": (PAIR, {}),
    "v2/tables": (PAIR | {"time": [8], "kind": ["z"]}, {"nodes": pa.table({"id": [3], "x": [0.1]})}),
}


@quietly
@pytest.mark.parametrize("name", sorted(f"{folder.parent.name}/{folder.name}" for folder in STORED.glob("v[12]/*")))
def test_stored_datasets_of_earlier_versions_take_new_rows(name):
    dataset, (edges, options) = gprep.open(STORED / name), NEW_ROWS[name]
    result = gprep.validate(gprep.append(dataset, pa.table(edges), **options))
    both_ways = any(edges.undirected or edges.reverse for edges in snapshot_of(dataset).manifest.edges)
    assert result.num_edges - dataset.num_edges == (4 if "molecules" in name else 2 if both_ways else 1)
    assert (len(result) - len(dataset), len(result.shards)) == (len(dataset) > 1, len(dataset.shards))
    for node_type in dataset.node_types:
        for key, old in snapshot_of(dataset).columns[node_type].items():
            if old.encoding.propagation is None and old.encoding.kind != "sparse":
                np.testing.assert_array_equal(snapshot_of(result).columns[node_type][key][: len(old)], old[:])


@quietly
def test_the_dedup_of_an_earlier_version_is_repeated_as_it_was(file):
    """It kept one edge for each pair of nodes, whatever their attributes."""
    dataset = gprep.prepare(file("src,dst,w\n0,1,5\n"))
    edit_manifest(dataset.path, lambda content: content["steps"][1].update(version=2))
    assert lists(gprep.append(dataset.path, file("src,dst,w\n0,1,7\n"))[0].edge) == {"w": [5]}


@quietly
def test_a_missing_label_is_no_class(file):
    dataset = gprep.import_(file("0,1\n"), nodes=file("id,y\n0,-1\n1,1\n"))
    updated = gprep.append(dataset, nodes=file("id,y\n1,-1\n"))
    assert lists(updated[0].node) == {"label": [-1, -1]}
    for more in ({"path": file("0,2\n")}, {"nodes": file("id,y\n2,\n")}):
        np.testing.assert_equal(lists(gprep.append(dataset, **more)[0].node), {"label": [-1, 1, np.nan]})


@quietly
def test_an_update_leaves_no_old_value_of_its_columns(file):
    """The first `views` is too large for float32, so it is an attribute beside "feat"."""
    nodes = file("id,views,score\n0,123456789,1\n1,5,2\n")
    dataset = gprep.import_(file("0,1\n"), nodes=nodes, features="views")
    node = gprep.append(dataset, nodes=file("id,views,score\n0,7,\n"))[0].node
    np.testing.assert_equal(lists(node), {"feat": [[7], [5]], "views": [7, 5], "score": [np.nan, 2]})


def test_times_without_nanoseconds_have_none(file):
    dataset = gprep.import_(file("src,dst,time\n0,1,1700000000000000123\n"), time_unit="ns")
    edge = gprep.append(dataset, file("src,dst,time\n1,0,1700000000000001000\n"))[0].edge
    assert lists(edge)["time_nanoseconds"] == [123, 0]


def test_tasks_keep_their_rows_and_new_ones_their_classes(file, tmp_path):
    def spec(name, edges, rows):
        tables = f'[[edges]]\npath = "{file(edges)}"\n[tasks.churn]\npath = "{file(rows)}"\nsplit_column = "split"\n'
        (tmp_path / name).write_text(tables + 'id = "id"\ntime = "time"\nlabel = "y"\n')
        return tmp_path / name

    rows = "id,time,y,split\nb,5,no,train\na,6,yes,train\n"
    dataset = gprep.prepare(spec("old.toml", "src,dst,time\na,b,1\n", rows))
    result = gprep.validate(gprep.append(dataset, file("src,dst,time\nA0,b,2\n")))
    assert lists(result.tasks["churn"]["train"]) == {"id": [1, 0], "time": [5, 6], "label": [0, 1]}
    later = spec("new.toml", "src,dst,time\nx,y,7\n", "id,time,y,split\nx,8,yes,test\n")
    assert lists(gprep.prepare(later, like=dataset).tasks["churn"]["test"])["label"] == [1]
    with pytest.warns(GprepWarning, match="The task 'churn' got no new rows"):
        assert gprep.append(dataset, later).num_edges == 2


@quietly
def test_what_an_earlier_version_left_out_says_what_to_run_again(file):
    dataset = gprep.normalize(gprep.import_(file("0,1\n"), nodes=file("id,age\n0,20\n1,40\n")))
    longer = gprep.append(dataset, nodes=file("id,age\n2,50\n"))
    edit_manifest(longer.path, lambda content: content["steps"][-1].update(version=3))
    with pytest.raises(DataError, match=r"left them unscaled. Run .*append` again"):
        gprep.append(longer.path, file("0,2\n"))
    with pytest.raises(DataError, match=r"No columns are recorded .* run .*import_?` again"):
        gprep.open(STORED / "v1" / "plain").encode({"age": [1]})
