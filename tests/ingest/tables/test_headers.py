"""Headers that declare their columns: Neo4j's, Neptune's, RecBole's, JODIE's and Gephi's."""

import csv
from collections import Counter

import numpy as np
import pytest

import gprep
from tests.support.cli import invoke_json

pytestmark = pytest.mark.filterwarnings("ignore:.*empty cells are NaN")

FILMS = 'filmId:ID,title,year:int,:LABEL\nf1,Solaris,1972,Film\nf2,"Stalker, the",1979,Film;Classic\n'
PEOPLE = "personId:ID,name,:LABEL\np1,Ada,Actor\np2,Bo,Actor\n"
ROLES = ":START_ID,role,:END_ID,:TYPE\np1,Hari,f1,ACTED_IN\np2,Writer,f2,ACTED_IN\np1,,p2,KNOWS\n"


def folder_of(tmp_path, **files):
    (folder := tmp_path / "files").mkdir()
    for name, text in files.items():
        (folder / ".".join(name.rsplit("_", 1))).write_text(text)
    return folder


def names_of(column):
    return [column.categories[code] for code in column[:]] if column.categories else column[:].tolist()


def pairs(graph, edge_type):
    src, dst = (graph[name].node["orig_id"][:] for name in edge_type[::2])
    return [(src[a], dst[b]) for a, b in graph[edge_type].edge_index.T]


@pytest.mark.parametrize("as_folder", [True, False])
def test_neo4j_with_labels_and_types(tmp_path, as_folder):
    folder = folder_of(tmp_path, films_csv=FILMS, people_csv=PEOPLE, roles_csv=ROLES)
    nodes = {} if as_folder else {"nodes": [folder / "films.csv", folder / "people.csv"]}
    graph = gprep.import_(folder if as_folder else folder / "roles.csv", **nodes)[0]
    assert pairs(graph, ("Actor", "ACTED_IN", "Film")) == [("p1", "f1"), ("p2", "f2")]
    assert pairs(graph, ("Actor", "KNOWS", "Actor")) == [("p1", "p2")]
    assert graph["Actor", "ACTED_IN", "Film"].edge["role"][:].tolist() == ["Hari", "Writer"]
    films = graph["Film"].node
    assert (films["feat"].columns, films["feat"][:].tolist()) == (["year"], [[1972], [1979]])
    assert names_of(films["node_labels"]) == ["Film", "Film;Classic"]
    assert "label" not in films


def test_neo4j_with_id_spaces_and_a_header_by_itself(tmp_path):
    folder = folder_of(
        tmp_path,
        films_csv=":ID(Film){id-type:long},zip:string,tags:string[],at:float[],old:IGNORE,:LABEL\n1,01,a;b,1;2,x,Film\n",
        people_1_csv="id:ID(Person),age:int,ok:boolean\n",
        people_2_csv="1,30,true\n2,40,false\n",
        saw_csv=":START_ID(Person),:END_ID(Film),stars:float,on:date\n2,1,4,2020-01-02\n",
        knows_csv=":END_ID(Person),:START_ID(Person),:TYPE\n1,2,KNOWS\n",
    )
    graph = gprep.import_(folder)[0]
    assert (pairs(graph, ("Person", "to", "Film")), pairs(graph, ("Person", "KNOWS", "Person"))) == ([(2, 1)], [(2, 1)])
    saw, film = graph["Person", "to", "Film"].edge, graph["Film"].node
    assert (saw["stars"].dtype, saw["on"][0]) == (np.float64, np.datetime64("2020-01-02", "us").astype(np.int64))
    assert graph["Person"].node["feat"][:].tolist() == [[30, 1], [40, 0]]
    assert sorted(film) == ["at", "node_labels", "orig_id", "tags", "zip"]
    assert (film["zip"][0], list(film["tags"][0]), film["at"][0].tolist()) == ("01", ["a", "b"], [1, 2])


@pytest.mark.parametrize(("cell", "reason"), [("old", "not a number"), ("1.5", "not an integer")])
def test_a_cell_of_another_type_is_named(read, cell, reason):
    with pytest.raises(gprep.DataError, match=f"line 3: .*{cell}.* in column 'n:int' is {reason}"):
        read(f":START_ID,:END_ID,n:int\n0,1,5\n1,2,{cell}\n2,3,6\n")


def test_options_go_first(read):
    graph = read(ROLES, relation=":TYPE")
    assert (graph.typed, names_of(graph.edge["reltype"])) == (False, ["ACTED_IN", "ACTED_IN", "KNOWS"])


def test_colons_in_an_ordinary_header_declare_nothing(read):
    assert list(read("src,dst,user:id,size:int\n0,1,2,3\n").edge) == ["user:id", "size:int"]


def test_neptune(real_data):
    folder = real_data / "tables/air-routes"
    graph = gprep.import_(folder)[0]
    nodes, edges = (
        list(csv.DictReader((folder / f"air-routes-latest-{name}.csv").read_text().splitlines()))
        for name in ("nodes", "edges")
    )
    types = {row["~id"]: row["~label"] for row in nodes}
    assert {name: graph[name].num_nodes for name in graph.node_types} == Counter(types.values())
    routes = [row for row in edges if row["~label"] == "route"]
    assert pairs(graph, route := ("airport", "route", "airport")) == [(int(r["~from"]), int(r["~to"])) for r in routes]
    assert graph[route].edge["dist"][:].tolist() == [int(row["dist:int"]) for row in routes]
    assert graph["airport"].node["feat"].columns == ["runways", "longest", "elev", "lat", "lon"]


def test_recbole(tmp_path):
    folder = folder_of(
        tmp_path,
        ml_inter="user_id:token\titem_id:token\trating:float\ttimestamp:float\n1\t1\t3\t881250949\n2\t1\t5\t891717742\n",
        ml_user="user_id:token\tage:token\tscore:float\n1\t24\t0.5\n2\t53\t1\n",
        ml_item="item_id:token\ttitle:token_seq\tvector:float_seq\n1\tToy Story\t1 2 3\n",
    )
    graph = gprep.import_(folder)[0]
    edges = graph["user", "to", "item"]
    assert pairs(graph, ("user", "to", "item")) == [(1, 1), (2, 1)]
    assert (edges.edge["rating"].dtype, edges.edge["time"][:].tolist()) == (np.float64, [881250949, 891717742])
    assert (graph["user"].node["feat"].columns, graph["user"].node["age"].categories) == (["score"], ["24", "53"])
    assert (list(graph["item"].node["title"][0]), graph["item"].node["vector"][0].tolist()) == (
        ["Toy", "Story"],
        [1, 2, 3],
    )


def test_recboles_knowledge_graph(read):
    graph = read("head_id:token\trelation_id:token\ttail_id:token\nm.1\tgenre\tm.2\nm.2\tactor\tm.1\n")
    assert (graph.edge_index.tolist(), names_of(graph.edge["reltype"])) == ([[0, 1], [1, 0]], ["genre", "actor"])


@pytest.mark.parametrize("width", [1, 2, 172])
def test_jodie(file, width):
    feat = np.arange(3 * width).reshape(3, width) / 4
    rows = [
        f"{user},{item},{time}.0,0,{','.join(map(str, row))}\n"
        for user, item, time, row in zip("001", "010", "059", feat, strict=True)
    ]
    path = file("user_id,item_id,timestamp,state_label,comma_separated_list_of_features\n" + "".join(rows))
    edges = gprep.import_(path)[0]["user", "to", "item"]
    assert (edges.edge_index.tolist(), edges.edge["time"][:].tolist()) == ([[0, 0, 1], [0, 1, 0]], [0, 5, 9])
    assert sorted(edges.edge) == ["feat", "state_label", "time"]
    np.testing.assert_array_equal(edges.edge["feat"], feat)
    again = gprep.append(gprep.import_(path), file(path.read_text().replace(".0,0,", "0.0,0,")))
    np.testing.assert_array_equal(again[0]["user", "to", "item"].edge["feat"], np.tile(feat, (2, 1)))


@pytest.mark.parametrize("text", ["u,i,ts,label,feat,\n0,1,5,0,1.5,2,\n", "u,i,ts,label,feat,\n0,1,5,0,1.5,2\n"])
def test_wider_rows_as_a_spreadsheet_pads_them(read, text):
    assert read(text).edge["feat"][:].tolist() == [[1.5, 2]]


@pytest.mark.parametrize(("features", "expected"), [("3-4", [3, 4]), ("3-", [3, 4, 5]), ("2,4-5", [2, 4, 5])])
def test_features_takes_a_range(read, features, expected):
    assert read("0,1,2,3,4,5\n", src=0, dst=1, features=features).edge["feat"][0].tolist() == expected


@pytest.mark.parametrize(("features", "message"), [("4-3", "backwards"), ("3-9", "columns 0 to 5")])
def test_a_bad_range(read, features, message):
    with pytest.raises(gprep.UsageError, match=message):
        read("0,1,2,3,4,5\n", src=0, dst=1, features=features)


@pytest.mark.parametrize(
    ("header", "count", "name"), [("Id,Label", 3, "Label"), ("id,label", 30, "label_text"), ("id,label", 3, None)]
)
def test_labels_that_are_names(file, header, count, name):
    names = [f"Node {chr(65 + row % 26) * (1 + row // 26)}" for row in range(count)]
    nodes = file(f"{header}\n" + "".join(f"{row},{text}\n" for row, text in enumerate(names)))
    edges = file("Source,Target\n0,1\n")
    node = gprep.import_(edges, nodes=nodes)[0].node
    assert list(node) == [name or "label"] and names_of(node[name or "label"]) == names
    assert bool(node[name or "label"].categories) == (name is None)
    assert len(gprep.import_(edges, nodes=nodes, label=header[3:])[0].node["label"].categories) == count


def test_classes_under_gephis_header(file):
    nodes = file("Id,Label\n0,a\n1,b\n2,a\n3,b\n")
    assert gprep.import_(file("0,1\n"), nodes=nodes)[0].node["label"].categories == ["a", "b"]


def test_recboles_genres_are_no_label(tmp_path):
    items = "item_id:token\tclass:token_seq\n1\tDrama War\n2\tWar\n"
    folder = folder_of(tmp_path, ml_inter="user_id:token\titem_id:token\n1\t1\n1\t2\n", ml_item=items)
    assert "label" not in gprep.import_(folder)[0]["item"].node
    assert gprep.import_(folder, features=["class"])[0]["item"].node["feat"][:].tolist() == [[1, 1], [0, 1]]


class TestNewData:
    @pytest.fixture
    def folder(self, tmp_path):
        return folder_of(
            tmp_path,
            people_csv="id:ID(Person),age:int,shoe:int\n1,30,7\n2,40,8\n",
            films_csv="id:ID(Film),year:int\n1,1972\n2,1979\n",
            saw_csv=":START_ID(Person),:END_ID(Film)\n1,2\n",
        )

    def test_features_go_to_the_nodes_that_have_them(self, folder):
        graph = gprep.import_(folder, features=["age"])[0]
        assert [graph[name].node["feat"].columns for name in ("Person", "Film")] == [["age"], ["year"]]

    def test_so_does_a_label(self, folder):
        graph = gprep.import_(folder, label="shoe", features=["age"])[0]
        assert graph["Person"].node["label"][:].tolist() == [7, 8] and "label" not in graph["Film"].node
        with pytest.raises(gprep.UsageError, match="Unknown column 'hat'"):
            gprep.import_(folder, label="hat")

    def test_a_file_of_nodes_says_their_type(self, folder, tmp_path):
        (new := tmp_path / "new.csv").write_text("id:ID(Person),age:int,shoe:int\n3,50,9\n")
        ds = gprep.import_(folder)
        for grown in (gprep.append(ds, new), gprep.append(ds, nodes=new)):
            assert grown[0]["Person"].node["feat"][:].tolist() == [[30, 7], [40, 8], [50, 9]]
        assert ds.encode({"id:ID(Person)": [3], "age:int": [50], "shoe:int": [9]}, "Person").tolist() == [[50, 9]]

    def test_edges_of_other_ends_are_not_taken_for_the_old_type(self, folder, tmp_path):
        (new := tmp_path / "new.csv").write_text(":START_ID(Film),:END_ID(Person)\n1,2\n")
        with pytest.raises(gprep.UsageError, match="Choose the type of the edges"):
            gprep.append(gprep.import_(folder), new)

    def test_a_relation_that_an_option_named_stays(self, folder):
        ds = gprep.import_(folder, edge_type="saw", reverse="seen_by")
        assert gprep.append(ds, folder).edge_types == gprep.import_(folder, like=ds).edge_types == ds.edge_types

    def test_a_folder_goes_before_the_import_that_has_its_name(self, folder, monkeypatch):
        monkeypatch.chdir(folder.parent)
        gprep.import_("files")
        (folder / "saw.csv").write_text(":START_ID(Person),:END_ID(Film)\n1,2\n2,2\n")
        assert gprep.prepare("files").num_edges == 2
        assert invoke_json("validate", "files", "--drop", "shoe")["num_edges"] == 2
