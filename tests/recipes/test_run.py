from pathlib import Path

import pytest

import gprep
from tests.support import archives
from tests.support.cli import invoke, invoke_json
from tests.support.datasets import edge_list, file_bytes
from tests.support.server import serve

CONFIGS = Path(__file__).parents[2] / "configs"
DEMO = '[source]\nname = "demo"\n'


@pytest.mark.parametrize(
    "name", ["ogbn-products", "ogbn-arxiv", "ogbn-mag", "ogbn-papers100M", "ogbl-collab", "ogbg-molhiv"]
)
def test_the_shipped_recipes_for_ogb(name, tmp_path):
    archives.write_entry(name, tmp_path)
    with serve(tmp_path / "mirror") as server:
        result = invoke_json("run", CONFIGS / f"{name[5:]}.toml", "--mirror", server.url)
    dataset = gprep.validate(result["path"])
    assert (dataset.name, dataset.report["duplicates"], result["num_shards"]) == (name, 0, 1)


def test_the_shipped_recipe_for_demo():
    dataset = gprep.run(CONFIGS / "demo.toml")
    assert (dataset.report["duplicates"], dataset.report["removed"]) == (1000, 1000)
    assert file_bytes(dataset) == file_bytes(gprep.prepare("demo", count=4))


def test_the_shipped_recipe_for_a_csv_file():
    graph = gprep.run(CONFIGS / "csv.toml")[0]
    names = graph.node["orig_id"]
    assert {(names[src], names[dst]): amount for src, dst, amount in edge_list(graph, "amount")} == {
        ("shop-1", "bank-1"): 150.5,
        ("shop-2", "bank-1"): 80,
        ("bank-1", "shop-3"): 42,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            DEMO + '[[steps]]\nname = "dedup"\nundirectd = true',
            "step 1 (dedup): Unknown setting 'undirectd'. Did you mean undirected?",
        ),
        (DEMO + '[[steps]]\nname = "csr"\n[[steps]]\nname = "shrad"', "Did you mean shard?"),
        (DEMO + '[[step]]\nname = "csr"', "Did you mean steps?"),
        (DEMO + "[[steps]]\ncount = 2", "step 1 needs a name"),
        (DEMO + '[[steps]]\nname = "shard"\ncount = "two"', "Expected `int | null`, got `str`"),
        (DEMO + '[[steps]]\nname = "shard"\nsize = "huge"', "is not a size"),
        (DEMO + '[[steps]]\nname = "csr"\nrows = "both"', "step 1 (csr)"),
        (DEMO + '[[steps]]\nname = "dedup"\nreduce = {w = "summ"}', "Did you mean sum?"),
        (DEMO + '[options]\nmemroy = "1GiB"', "Did you mean memory?"),
        (DEMO + '[options]\nmemory = "1MiB"', "too small"),
        (DEMO + 'miror = "x"', "Did you mean mirror?"),
        (DEMO + 'src = "a"', "`src` is for importing files"),
        ('[source]\nname = "ogbn-arxv"', "Did you mean ogbn-arxiv"),
        ("[source]", "needs the name of a dataset, or a path"),
        ("", "missing required field `source`"),
        ("[source", "recipe.toml: Expected ']'"),
    ],
)
def test_a_recipe_is_checked_before_any_work(text, message, tmp_path, root):
    (recipe := tmp_path / "recipe.toml").write_text(text)
    assert message in invoke("run", recipe, code=2).stderr
    assert not list(root.glob("[!.]*"))


def test_paths_are_relative_to_the_recipe_and_flags_win(tmp_path):
    (tmp_path / "edges.txt").write_text("0 1\n")
    text = '[source]\r\npath = "edges.txt"\r\nname = "mine"\r\n[options]\r\nout = "here"\r\n'
    (recipe := tmp_path / "recipe.toml").write_text(text, "utf-8-sig")
    assert invoke("run", recipe).stdout == f"{tmp_path}/here\n"
    assert invoke("run", recipe, "--out", tmp_path / "there").stdout == f"{tmp_path}/there\n"
    assert gprep.open(tmp_path / "there").name == "mine"


def test_a_step_after_shard_keeps_the_shards(tmp_path):
    (recipe := tmp_path / "r.toml").write_text(DEMO + '[[steps]]\nname = "shard"\ncount = 3\n[[steps]]\nname = "dedup"')
    assert file_bytes(gprep.run(recipe)) == file_bytes(gprep.prepare("demo", count=3))


def test_a_recipes_root_goes_before_the_environments(tmp_path):
    (recipe := tmp_path / "recipe.toml").write_text(DEMO + '[options]\nroot = "own"')
    assert invoke("run", recipe).stdout.startswith(f"{tmp_path}/own/demo/")
