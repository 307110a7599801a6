import gprep
from tests.support.cli import invoke, invoke_json
from tests.support.datasets import stored
from tests.support.graphs import random_graphs


def test_info_gives_schema_degrees_and_steps(tmp_path):
    source = stored(tmp_path, num_nodes=5, edge_index=[[0, 1, 2, 3, 0], [4, 4, 4, 4, 1]], node={"feat": [[0.5]] * 5})
    for dataset in (source, gprep.csr(source), gprep.csr(source, rows="src")):
        facts = invoke_json("info", dataset.path)
        bins = [(item["min"], item["max"], item["nodes"]) for item in facts["edges"][0]["in_degrees"]]
        assert bins == [(0, 0, 3), (1, 1, 1), (2, 3, 0), (4, 7, 1)]
    assert [(item["name"], item["shape"]) for item in facts["attributes"]] == [("feat", [5, 1])]
    assert [step["name"] for step in facts["steps"]] == ["write", "csr"]
    assert facts["bytes"] == sum(path.stat().st_size for path in dataset.path.rglob("*.npy"))


def test_info_shows_every_kind(tmp_path):
    text = invoke("info", stored(tmp_path, random_graphs(4, typed=True)).path).stdout
    assert all(word in text for word in ("author/writes/paper", "sparse float32", "string_list"))


def test_users_names_stay_text(tmp_path):
    dataset = stored(tmp_path, num_nodes=1, node={"[/bold] :cat: \x1b[2J": [1]})
    assert "[/bold] :cat: \\x1b[2J" in invoke("info", dataset.path).stdout


def test_list_has_the_catalogue_and_the_root():
    assert invoke_json("list")["local"] == []
    dataset = gprep.prepare("demo")
    found = invoke_json("list")
    assert [(item["path"], item["steps"]) for item in found["local"]] == [
        (str(dataset.path), ["fetch", "dedup", "csr", "shard"])
    ]
    assert [item["name"] for item in found["catalogue"] if item["local"]] == ["demo"]
    assert len(found["catalogue"]) == 31
    assert str(dataset.path) in invoke("list").stdout
