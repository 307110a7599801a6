""" "feat" knows its columns, wherever it goes, so new rows land in the right ones."""

from pathlib import Path

import pyarrow as pa
import pytest

import gprep
from gprep import DataError, GprepWarning, UsageError
from gprep.dataset.dataset import snapshot_of
from tests.support.files import lists

V2 = Path(__file__).parents[1] / "compatibility" / "v2"
COLUMNS = ["age", "c=DE", "c=FR"]
pytestmark = pytest.mark.filterwarnings("ignore::gprep.errors.GprepWarning")


@pytest.fixture
def people(file):
    dataset = gprep.import_(file("0,1\n1,2\n2,0\n"), nodes=file("id,age\n0,30\n1,40\n2,50\n"))
    return gprep.attach(dataset, nodes=file("id,c\n0,DE\n1,FR\n2,DE\n"), features="c")


def exported(dataset):
    return gprep.import_(gprep.export(dataset, "parquet"))


def encoding_of(dataset):
    return snapshot_of(dataset).columns["node"]["feat"].encoding


@pytest.mark.parametrize("way", ["attach", "export", "write"])
def test_a_new_category_shifts_no_column(people, file, tmp_path, way):
    start = {
        "attach": lambda: people,
        "export": lambda: exported(people),
        "write": lambda: gprep.write(people, tmp_path / "copy"),
    }[way]()
    with pytest.warns(GprepWarning, match="no column for c=SE"):
        feat = gprep.append(start, nodes=file("id,c,AGE\n3,FR,60\n4,SE,70\n"))[0].node["feat"]
    assert (feat.columns, feat[3:].tolist()) == (COLUMNS, [[60, 0, 1], [70, 0, 0]])


def test_an_attach_on_another_type_shifts_no_column(file):
    nodes = {"user": file("id,c\n0,DE\n1,FR\n"), "item": file("id\n0\n1\n")}
    dataset = gprep.import_(file("0,1\n"), src_type="user", dst_type="item", edge_type="buys", nodes=nodes)
    dataset = gprep.attach(dataset, nodes={"user": nodes["user"]}, features="c")
    dataset = gprep.attach(dataset, nodes={"item": file("id,k\n0,a\n1,b\n")}, features="k")
    graph = gprep.append(dataset, nodes={"user": file("id,c\n2,FR\n3,SE\n")})[0]
    assert lists(graph["user"].node)["feat"][2:] == [[0, 1], [0, 0]]
    assert [graph[name].node["feat"].columns for name in nodes] == [["c=DE", "c=FR"], ["k=a", "k=b"]]


def test_edges_and_graphs_know_theirs(file):
    dataset = exported(gprep.import_(file("src,dst,c\n0,1,DE\n1,0,FR\n"), features="c"))
    feat = gprep.append(dataset, file("src,dst,c\n0,0,FR\n1,1,SE\n"))[0].edge["feat"]
    assert (feat.columns, feat[2:].tolist()) == (["c=DE", "c=FR"], [[0, 1], [0, 0]])
    graphs = gprep.import_(file("g,src,dst\n0,0,1\n1,0,1\n"), graph_id="g", graphs=file("g,mass\n0,1\n1,2\n"))
    graphs = gprep.attach(graphs, graphs=file("id,v\n0,1;2\n1,3;4\n"), features="v")
    assert [f.name for f in snapshot_of(graphs).columns[None]["feat"].encoding.columns] == ["mass", "v[0]", "v[1]"]


def test_steps_keep_them(people):
    dataset = gprep.normalize(gprep.reorder(gprep.dedup(people, undirected=True), by="degree"))
    dataset = gprep.shard(gprep.cast(gprep.subgraph(dataset, where="c == DE"), "int8"), count=2)
    assert dataset[0].node["feat"].columns == dataset.shards[1].node["feat"].columns == COLUMNS
    assert dataset[0].node["c"].columns is None
    assert encoding_of(exported(dataset)).scalings == encoding_of(dataset).scalings != ()


def test_an_array_in_its_place_has_none(people, file):
    dataset = gprep.attach(people, node_attr={"feat": [[1.0, 2, 3]] * 3})
    assert dataset[0].node["feat"].columns is None
    with pytest.raises(DataError, match="lack 'feat'"):
        gprep.append(dataset, nodes=file("id,age,c\n3,60,FR\n"))
    wider = gprep.attach(dataset, nodes=file("id,x\n0,1\n"), features="x")
    assert wider[0].node["feat"].columns == ["feat[0]", "feat[1]", "feat[2]", "x"]


def test_a_column_of_another_kind_is_refused(people, file):
    with pytest.raises(DataError, match=r"names in the column 'age', but .* was made of numbers"):
        gprep.append(people, nodes=file("id,age,c\n3,old,FR\n"))


def test_new_cells_are_split_as_the_old_ones_were(file):
    nodes = pa.table({"id": [0, 1, 2], "tags": ["a,b", "b,a", "a"], "city": ["Rome", "Oslo", "Oslo"]})
    dataset = exported(gprep.import_(file("0,1\n"), nodes=nodes, features="tags,city"))
    new = pa.table({"id": [3, 4], "tags": ["b,c", "d,e"], "city": ["Rome,Oslo", "Oslo,Rome"]})
    assert lists(gprep.append(dataset, nodes=new)[0].node)["feat"][3:] == [[0, 1, 0, 0], [0, 0, 0, 0]]


def test_raw_values_go_only_where_nothing_was_scaled(people, file):
    scaled = gprep.attach(gprep.normalize(people), nodes=file("id,x\n0,1\n1,2\n2,3\n"), features="x")
    updated = gprep.attach(scaled, nodes=file("id,x\n1,9\n"), features="x")
    assert (updated[0].node["feat"][:, 3].tolist(), len(encoding_of(updated).scalings)) == ([1, 9, 3], 1)
    with pytest.raises(UsageError, match="has been normalized"):
        gprep.attach(exported(updated), nodes=file("id,age\n1,9\n"), features="age")
    raw = gprep.attach(updated, nodes=file("id,age,c\n0,1,DE\n1,2,DE\n2,3,FR\n"), features="age,c")
    assert not encoding_of(raw).scalings


def test_the_first_attach_reported_no_group():
    graph = gprep.open(V2 / "replaced")[0]
    assert [graph[name].node["feat"].columns for name in ("user", "item")] == [
        ["city=Oslo", "city=Rome, Italy"],
        ["age"],
    ]
    assert not snapshot_of(gprep.open(V2 / "replaced")).columns["user"]["feat"].encoding.scalings
    new = pa.table({"id": [3, 4], "city": ["Rome, Italy", "Sofia"]})
    assert gprep.append(V2 / "replaced", nodes={"user": new})[0]["user"].node["feat"][3:].tolist() == [[0, 1], [0, 0]]


def test_format_version_2_is_upgraded_from_its_reports():
    graph = gprep.open(V2 / "features")[0]
    names = ["age", "genres=Comedy", "genres=Drama", "emb[0]", "emb[1]", "city=Oslo", "city=Rome, Italy"]
    assert graph["user"].node["feat"].columns == names
    assert [graph[name].edge["feat"].columns for name in graph.edge_types] == [["kind=a", "kind=b"]] * 2
    new = pa.table({"id": [3], "age": [60], "genres": ["Drama|Noir"], "emb": [[7, 8]], "city": ["Rome, Italy"]})
    assert gprep.append(V2 / "features", nodes=new)[0]["user"].node["feat"][3].tolist() == [60, 0, 1, 7, 8, 0, 1]
