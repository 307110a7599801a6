"""Files that are prepared `--like` a dataset come out in its form."""

from pathlib import Path

import networkx
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gprep
from gprep import DataError, UsageError
from gprep.dataset.dataset import snapshot_of
from tests.support.cli import invoke
from tests.support.files import lists, named_pairs
from tests.support.graphs import assert_same_graphs
from tests.support.new_data import FEATURES, SCALINGS, few_examples, people_tables, scale

pytestmark = pytest.mark.filterwarnings("ignore::gprep.errors.GprepWarning")
SHOP = Path(__file__).parents[2] / "configs" / "shop.toml"
OTHERS = {
    "propagate": gprep.propagate,
    "propagate rows": lambda ds: gprep.propagate(ds, hops=1, norm="row", dtype="bfloat16"),
    "reorder": lambda ds: gprep.reorder(ds, by="degree"),
}
TODAY = "id,age,city,y\nann,20,Oslo,no\nbob,40,Rome,yes\n"


@pytest.fixture
def today(file):
    options = {"nodes": file(TODAY), "features": "age,city", "undirected": True, "src": "who", "dst": "whom"}
    return gprep.normalize(gprep.prepare(file("whom,who\nann,bob\n"), count=2, **options))


@few_examples
@given(
    nodes=people_tables(),
    ends=st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1),
    steps=st.lists(st.sampled_from(list(SCALINGS)), max_size=2),
    other=st.sampled_from(list(OTHERS)),
    later=st.lists(st.sampled_from(["standard", "l1"]), max_size=1),
)
def test_a_datasets_own_files_give_it_again(nodes, ends, steps, other, later):
    edges = pa.Table.from_pylist([{"a": f"p{a % len(nodes)}", "b": f"p{b % len(nodes)}"} for a, b in ends])
    dataset = gprep.prepare(edges, src="b", dst="a", nodes=nodes, features=FEATURES, undirected=True)
    dataset = scale(OTHERS[other](scale(dataset, steps)), later)
    again = gprep.validate(gprep.prepare(edges, nodes=nodes, like=dataset))
    assert_same_graphs(again, [dataset[0]])
    encodings = [{n: c.encoding for n, c in snapshot_of(each).columns["node"].items()} for each in (dataset, again)]
    assert encodings[0] == encodings[1]


def test_tomorrow_has_todays_columns_codes_and_scale(today, file):
    edges, nodes = file("who,whom\ncy,dee\ncy,dee\n"), file("id,city,age,y\ncy,Rome,50,yes\ndee,Lima,30,maybe\n")
    result = invoke("prepare", edges, "--nodes", nodes, "--like", today.path)
    assert "zeros in feat: 1. Unseen classes, with new codes: 1" in result.stderr
    dataset = gprep.validate(result.stdout.strip())
    node = dataset[0].node
    assert (node["feat"].columns, lists(node)["feat"]) == (["age", "city=Oslo", "city=Rome"], [[2, -1, 1], [0, -1, -1]])
    assert (node["label"].categories, lists(node)["label"]) == (["no", "yes", "maybe"], [1, 2])
    assert (named_pairs(dataset[0]), len(dataset.shards)) == ([("dee", "cy"), ("cy", "dee")], 2)
    assert dataset.encode({"age": [50], "city": ["Rome"]}).tolist() == [[2, -1, 1]]
    assert lists(gprep.prepare(edges, nodes=nodes, like=dataset)[0].node)["feat"] == lists(node)["feat"]


def test_import_repeats_the_reading_alone(today, file):
    graph = gprep.import_(file("who,whom\n1,2\n1,2\n"), nodes=file("id,city,age\n1,Rome,50\n2,,30\n"), like=today)[0]
    assert (named_pairs(graph), lists(graph.node)["feat"]) == ([("1", "2")] * 2, [[50, 0, 1], [30, 0, 0]])


def test_splits_subgraphs_and_parts_are_left_out(file):
    edges = file("".join(f"{n},{(n + 1) % 20}\n" for n in range(20)))
    nodes = file("id,x\n" + "".join(f"{n},{n}\n" for n in range(20)))
    dataset = gprep.subgraph(gprep.prepare(edges, nodes=nodes), nodes=list(range(2, 20)))
    dataset = gprep.partition(gprep.normalize(gprep.split(gprep.split(dataset, on="edges"))), 2)
    result = gprep.prepare(edges, nodes=nodes, like=dataset)
    assert (result.num_nodes, result.num_edges, len(result.splits), len(result.shards)) == (20, 20, 0, 1)
    np.testing.assert_array_equal(result[0].node["feat"][dataset[0].node["orig_id"][:]], dataset[0].node["feat"][:])


def test_a_spec_needs_only_its_paths_and_types_without_files_are_empty(file, tmp_path):
    shop = gprep.normalize(gprep.prepare(SHOP))
    assert_same_graphs(gprep.prepare(SHOP, like=shop), [shop[0]])
    edges = file("user_id,item_id,quantity,ordered_at\n3,tea,1,2024-03-01\n")
    tables = "".join(f'[nodes.{name}]\npath = "{SHOP.parent}/shop/{name}s.csv"\n' for name in ("item", "user"))
    (tmp_path / "new.toml").write_text(f'{tables}[[edges]]\ntype = ["user", "buys", "item"]\npath = "{edges}"\n')
    wider = gprep.append(shop, file("a,b\n3,Oslo\n"), src_type="user", edge_type="lives_in", dst_type="city")
    result = gprep.validate(gprep.prepare(tmp_path / "new.toml", like=wider))
    assert (result.node_types, result.edge_types, result.num_edges) == (wider.node_types, wider.edge_types, 2)
    assert lists(result[0]["user"].node) == lists(shop[0]["user"].node)


def test_copies_in_link_splits_get_the_same_codes_and_scale(file):
    options = {"relation": "r", "nodes": file("id\n0\n1\n")}
    dataset = gprep.prepare(file("src,dst,r,w\n0,1,a,1\n1,0,b,3\n"), **options)
    new = file("src,dst,r,w,split\n0,1,b,2,train\n1,0,b,5,test\n")
    test = lists(gprep.prepare(new, like=gprep.normalize(dataset, attribute="w")).splits["test"])
    assert (test["reltype"], test["w"]) == ([1], [3])


def test_a_dataset_or_molecules_may_be_the_new_data(today, file):
    options = {"nodes": file("id,city,age\ncy,Rome,50\n"), "features": "city,age"}
    other = gprep.import_(file("src,dst\ncy,cy\n"), **options)
    assert lists(gprep.prepare(other, like=today)[0].node)["feat"] == [[2, -1, 1]]
    with pytest.raises(DataError, match="lack the column 'city'"):
        gprep.prepare(gprep.import_(file("src,dst\ncy,cy\n"), nodes=options["nodes"]), like=today)
    with pytest.raises(DataError, match="normalized or cast already"):
        gprep.prepare(today, like=today)
    molecules = gprep.prepare(file("s,y\nC,a\nCC,b\n"), smiles="s", label="y")
    assert lists(gprep.prepare(file("s,y\nCCO,b\nO,b\n"), like=molecules).batch([0, 1]).graph)["label"] == [1, 1]


def test_a_graph_of_networkx_may_be_too():
    club = networkx.karate_club_graph()
    dataset = gprep.normalize(gprep.prepare(club, features="club"))
    assert_same_graphs(gprep.prepare(club, like=dataset), [dataset[0]])
    more = networkx.Graph([(0, 99, {"weight": 1})])
    networkx.set_node_attributes(more, "Officer", "club")
    graph = gprep.append(dataset, more)[0]
    assert (graph.num_edges - dataset.num_edges, graph.node["feat"][[0, 34]].tolist()) == (2, [[-1, 1]] * 2)


def test_a_recipe_may_say_like(today, file, tmp_path):
    edges, nodes = file("who,whom\nann,bob\n"), file(TODAY)
    (tmp_path / "r.toml").write_text(f'[source]\npath = "{edges}"\nnodes = "{nodes}"\nlike = "{today.path}"\n')
    assert_same_graphs(gprep.run(tmp_path / "r.toml"), [today[0]])


def test_the_result_is_reused_only_for_the_same_dataset(today, file):
    files = {"source": file("who,whom\nann,bob\n"), "nodes": file(TODAY)}
    paths = [gprep.prepare(**files, like=like).path for like in (today, today.path, gprep.cast(today))]
    assert paths[0] == paths[1] != paths[2]


def test_what_it_lacks_or_cannot_take_is_named(today, file):
    edges = file("who,whom\nann,bob\n")
    with pytest.raises(DataError, match=r"lacks the node attribute 'feat'. Give their table"):
        gprep.prepare(edges, like=today)
    with pytest.raises(UsageError, match=r"repeats the steps of that dataset, so .*undirected"):
        gprep.prepare(edges, like=today, undirected=True)
    assert len(gprep.prepare(edges, nodes=file(TODAY), like=today, count=1).shards) == 1
