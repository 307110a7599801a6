"""An option means the same as a flag, a keyword, a key of a recipe and a key of a spec."""

import inspect

import pytest

import gprep
from gprep import UsageError
from tests.support.cli import invoke
from tests.support.files import lists, pairs

EDGES, NODES = "made by hand\na;b;w\n1;0;0,5\n", "key;age;zip;y\n0;1,5;7;1\n1;none;8;0\n"
KEYS = 'src = "b"\ndst = "a"\nskip_rows = 1\n'
pytestmark = pytest.mark.filterwarnings("ignore:.*empty cells are NaN")


def by_flags(folder):
    flags = ("--src", "b", "--dst", "a", "--skip-rows", 1, "--nodes", folder / "n.csv", "--node-id", "key")
    more = ("--decimal", ",", "--na", "nil", "--na", "none", "--drop", "zip")
    return gprep.open(invoke("import", folder / "e.csv", *flags, *more).stdout.strip())


def by_keywords(folder):
    options = {"src": "b", "dst": "a", "skip_rows": 1, "nodes": folder / "n.csv", "node_id": "key"}
    return gprep.import_(folder / "e.csv", **options, decimal=",", na=["nil", "none"], drop="zip")


def by_recipe(folder):
    more = 'nodes = "n.csv"\nnode_id = "key"\ndecimal = ","\nna = "nil,none"\ndrop = ["zip"]\n'
    (folder / "recipe.toml").write_text(f'[source]\npath = "e.csv"\n{KEYS}{more}')
    return gprep.run(folder / "recipe.toml")


def by_spec(folder):
    (folder / "e.toml").write_text(f'[nodes.node]\npath = "n.csv"\nid = "key"\n[[edges]]\npath = "e.csv"\n{KEYS}')
    return gprep.import_(folder / "e.toml", decimal=",", na="nil,none", drop="zip")


@pytest.mark.parametrize("read", [by_flags, by_keywords, by_recipe, by_spec])
def test_each_option_reaches_its_tables(tmp_path, read):
    (tmp_path / "e.csv").write_text(EDGES)
    (tmp_path / "n.csv").write_text(NODES)
    graph = read(tmp_path)[0]
    assert (pairs(graph), lists(graph.edge)) == ([(0, 1)], {"w": [0.5]})
    assert str(lists(graph.node)) == "{'feat': [[1.5], [nan]], 'label': [1, 0]}"


def test_a_function_lists_the_keywords_that_it_takes_and_refuses_the_others(file):
    assert {"src", "node_id", "smiles", "delimiter"} <= inspect.signature(gprep.prepare).parameters.keys()
    assert "node_id: The node table's column of ids." in gprep.attach.__doc__
    dataset = gprep.import_(file("0,1\n"))
    with pytest.raises(UsageError, match="option 'src'"):
        gprep.attach(dataset, nodes=file("id,x\n0,1\n"), src=0)
    with pytest.raises(UsageError, match="option 'relabel'"):
        gprep.append(dataset, file("0,1\n"), relabel=True)
    assert "No such option" in invoke("append", dataset.path, file("0,1\n"), "--relabel", code=2).stderr


def test_a_wrong_value_is_named_as_its_caller_spells_it(file):
    with pytest.raises(UsageError, match=r"`missing_nodes` is 'skip'. Choose from: 'error', 'drop', 'add'"):
        gprep.import_(file("0,1\n"), missing_nodes="skip")
    with pytest.raises(UsageError, match=r"in \[source\]: .*`skip_rows` is 'two'. Expected `int"):
        gprep.run(file('[source]\npath = "e.csv"\nskip_rows = "two"\n', "recipe.toml"))
    with pytest.raises(UsageError, match=r"in step 1 \(attach\): node_attr is 'x.npy'. Expected `object`"):
        gprep.run(file('[source]\nname = "demo"\n[[steps]]\nname = "attach"\nnode_attr = "x.npy"\n', "recipe.toml"))
    assert "--skip-rows is -1" in invoke("import", file("0,1\n"), "--skip-rows", -1, code=2).stderr
