from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gprep
from gprep import DataError, GprepWarning, UsageError
from tests.support.cli import invoke_json
from tests.support.files import lists, named_pairs, pairs, typed_pairs

SHOP = Path(__file__).parents[2] / "configs" / "shop.toml"
BUYS, BOUGHT = ("user", "buys", "item"), ("item", "bought_by", "user")
TRIPLES = st.lists(st.tuples(*(st.sampled_from(names) for names in ("abcdef", "rst", "abcdef"))), min_size=1)


def triples_of(graph):
    names = [graph.edge["reltype"].categories[code] for code in lists(graph.edge)["reltype"]]
    return [(src, name, dst) for (src, dst), name in zip(named_pairs(graph), names, strict=True)]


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
    with pytest.warns(GprepWarning, match="The new nodes have no feat, country, label"):
        result = invoke_json("append", shop.path, orders)
        dataset = gprep.validate(gprep.append(shop, orders))
    assert (result["path"], len(dataset.shards)) == (str(dataset.path), 2)
    before, after = typed_pairs(shop[0]), typed_pairs(dataset[0])
    assert sorted(after[BUYS]) == sorted([*before[BUYS], (9, "tea"), (1, "kettle")])
    assert sorted(after[BOUGHT]) == sorted((item, user) for user, item in after[BUYS])
    users = lists(dataset[0]["user"].node)
    assert (users["orig_id"], users["label"][-1]) == ([*lists(shop[0]["user"].node)["orig_id"], 9], -1)
    assert max(lists(dataset[0][BUYS].edge)["time"]) == 1_709_337_600_000_000


def test_new_nodes_get_the_old_columns_of_feat(file):
    shop = gprep.csr(gprep.import_(SHOP))
    users = file("user_id,age,country,churned,split\n7,70,SE,yes,test\n1,99,DE,no,\n8,80,AT,no,train\n")
    with pytest.warns(GprepWarning, match="passed over 1 row|no column for country=AT"):
        dataset = gprep.validate(gprep.append(shop, nodes={"user": users}))
    old, new = lists(shop[0]["user"].node), lists(dataset[0]["user"].node)
    assert new["feat"] == [*old["feat"], [70, 0, 0, 1], [80, 0, 0, 0]]
    assert (new["label"][4:], dataset[0]["user"].node["country"].categories) == ([1, 0], ["DE", "FR", "SE", "AT"])
    assert lists(dataset.splits["test"])["user"] == [*lists(shop.splits["test"])["user"], 4]
    assert typed_pairs(dataset[0]) == typed_pairs(shop[0])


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
    with pytest.warns(GprepWarning, match="The (new|old) edges have no"):
        edge = gprep.append(gprep.import_(file("src,dst,amount\n0,1,5\n")), file("src,dst,fee\n1,0,2\n"))[0].edge
    np.testing.assert_equal(lists(edge), {"amount": [5, np.nan], "fee": [np.nan, 2]})


def test_a_new_edge_type(file):
    types = {"src_type": "user", "edge_type": "lives_in", "dst_type": "city"}
    dataset = gprep.validate(gprep.append(gprep.import_(SHOP), file("from,to\n2,Oslo\n"), **types))
    assert typed_pairs(dataset[0])["user", "lives_in", "city"] == [(2, "Oslo")]


def test_what_cannot_be_appended_is_named(file):
    timed = gprep.import_(file("src,dst,t,w\n0,1,5,1\n"), time="t")
    with pytest.raises(DataError, match="The new edges lack 'time'"):
        gprep.append(timed, file("src,dst,w\n1,0,1\n"))
    with pytest.raises(
        DataError, match="The new rows of the edge attribute 'w' are string, but the old ones are int64"
    ):
        gprep.append(timed, file("src,dst,t,w\n1,0,6,much\n"))
    with pytest.raises(UsageError, match="this is a collection"):
        gprep.append(gprep.import_(file("g,a,b\n1,0,1\n2,0,1\n"), graph_id="g"), file("0,1\n"))
    with pytest.raises(UsageError, match="nothing to append"):
        gprep.append(timed)
