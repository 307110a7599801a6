"""The manifest's record of how a dataset was read, and what `append` makes of it."""

import json
from pathlib import Path

import pytest

import gprep
from gprep import DataError, UsageError
from tests.support.datasets import edit_manifest
from tests.support.files import lists, named_pairs, typed_pairs

V2 = Path(__file__).parents[1] / "compatibility" / "v2"
TYPES = {"src_type": "user", "edge_type": "buys", "dst_type": "item"}


def source_of(dataset):
    return json.loads((dataset.path / "manifest.json").read_text())["source"]


def test_it_has_the_columns_that_were_given_and_those_that_were_inferred(tmp_path):
    (tmp_path / "e.csv").write_text("from;to;timestamp;kind;note\n0;1;5;a;x\n")
    (tmp_path / "n.csv").write_text("id,y,age,city\n0,1,30,Oslo\n1,0,40,Rome\n")
    options = {"relation": "kind", "drop": "note", "categories": [3], "delimiter": ";"}
    source = source_of(gprep.import_(tmp_path / "e.csv", nodes=tmp_path / "n.csv", **options))
    assert source["edges"] == [
        {
            "path": ["e.csv"],
            "type": ["node", "to", "node"],
            "src": "from",
            "dst": "to",
            "time": "timestamp",
            "relation": "kind",
            "drop": ["note"],
            "options": {"delimiter": ";"},
            "inferred": ["src", "dst", "time"],
        }
    ]
    assert source["nodes"] == [
        {
            "path": ["n.csv"],
            "type": "node",
            "id": "id",
            "label": "y",
            "features": ["age"],
            "categories": [3],
            "options": {"delimiter": ";"},
            "inferred": ["id", "label", "features"],
            "attributes": ["city"],
        }
    ]
    assert str(tmp_path) not in json.dumps(source)


def test_ends_that_were_inferred_are_found_by_name_in_another_order(file):
    dataset = gprep.import_(file("user,friend\n1,2\n"), relabel=True)
    assert named_pairs(gprep.append(dataset, file("friend,user\n3,1\n"))[0]) == [(1, 2), (1, 3)]


@pytest.mark.parametrize("text", ["dst,src\n3,1\n", "1,3\n"])
def test_a_file_without_them_has_its_own_inferred(file, text):
    dataset = gprep.import_(file("user,friend\n1,2\n"), relabel=True)
    assert named_pairs(gprep.append(dataset, file(text))[0]) == [(1, 2), (1, 3)]


def test_a_column_that_was_given_must_be_there(file):
    dataset = gprep.import_(file("user,friend\n1,2\n"), src="friend", dst="user")
    with pytest.raises(UsageError, match="friend"):
        gprep.append(dataset, file("a,b\n3,1\n"))


def test_an_id_that_was_the_first_column_is_found_by_name(file):
    dataset = gprep.import_(file("src,dst\n0,1\n"), nodes=file("user,age\n0,30\n1,40\n"))
    assert lists(gprep.append(dataset, nodes=file("age,user\n50,2\n"))[0].node) == {"feat": [[30], [40], [50]]}


def test_options_go_before_what_was_inferred(file):
    dataset = gprep.import_(file("src,dst\n0,1\n"), nodes=file("id,y\n0,1\n1,0\n"))
    result = gprep.append(dataset, nodes=file("id,y,label\n2,7,1\n"), drop="y")
    assert lists(result[0].node) == {"label": [1, 0, 1]}


@pytest.mark.parametrize("text", ["id,score\n2,5\n", "id,y\n2,5\n"])
def test_a_label_may_have_the_name_of_any_table_that_gave_one(file, text):
    dataset = gprep.import_(file("src,dst\n0,1\n"), nodes=file("id,y\n0,1\n1,0\n"), label="y")
    dataset = gprep.attach(dataset, nodes=file("id,score\n0,3\n"), label="score")
    assert lists(gprep.append(dataset, nodes=file(text))[0].node) == {"label": [3, 0, 5]}


def test_a_type_that_was_appended_is_read_again_as_it_was(file):
    dataset = gprep.import_(file("buyer,thing\n1,5\n"), **TYPES)
    options = {"src_type": "user", "edge_type": "likes", "dst_type": "item", "reverse": "liked_by"}
    dataset = gprep.append(dataset, file("liked,fan\n5,2\n"), src="fan", dst="liked", **options)
    found = typed_pairs(gprep.append(gprep.append(dataset, file("liked,fan\n6,1\n")), file("buyer,thing\n2,6\n"))[0])
    assert found["user", "likes", "item"] == [(2, 5), (1, 6)]
    assert found["item", "liked_by", "user"] == [(5, 2), (6, 1)]
    assert found["user", "buys", "item"] == [(1, 5), (2, 6)]


def test_an_option_of_a_later_release_is_not_ignored(file):
    dataset = gprep.import_(file("src,dst\n0,1\n"))
    edit_manifest(dataset.path, lambda content: content["source"]["edges"][0].update(options={"escape": "\\"}))
    with pytest.raises(DataError, match="the option 'escape', which this gprep lacks"):
        gprep.append(dataset.path, file("src,dst\n1,0\n"))


def test_a_dataset_of_version_2_is_appended_to_as_it_was_imported(file):
    """It was read with --time 0, --time-format, --drop note,2 and --reverse, and its label was attached as "score"."""
    orders, users = file("day,note,thing,buyer\n05/04/2024,z,tea,cy\n"), file("name,age,zip,score\ncy,50,3,1\n")
    graph = gprep.append(gprep.csr(V2 / "attached"), orders, nodes={"user": users})[0]
    assert typed_pairs(graph)["item", "bought_by", "user"][-1] == ("tea", "cy")
    assert list(graph["user", "buys", "item"].edge) == ["time"]
    assert lists(graph["user", "buys", "item"].edge)["time"][-1] == 1_712_275_200_000_000
    assert lists(graph["user"].node) == {
        "feat": [[30], [40], [50]],
        "orig_id": ["ann", "bob", "cy"],
        "label": [1, 0, 1],
    }
