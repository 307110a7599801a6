"""A message names an option as its caller would give it."""

import logging
import pickle

import pytest

import gprep
from gprep.ingest.tables.options import OPTIONS
from gprep.spelling import Keywords, as_flags
from gprep.steps.dedup import Dedup
from tests.support.cli import invoke
from tests.support.datasets import stored


def parameters():
    return [*OPTIONS.values(), *Dedup.parameters()]


@pytest.mark.parametrize(
    ("stored", "python", "toml"),
    [
        ("--key", "`keys`", "`keys`"),
        ("--no-key", "`keys=[]`", "`keys = []`"),
        ("--relabel", "`relabel=True`", "`relabel = true`"),
        ("--no-header", "`header=False`", "`header = false`"),
        ("`--src 0 --dst 07`", '`src=0, dst="07"`', '`src = 0, dst = "07"`'),
        ("`--fill a=1 --fill 'b c'=2`", '`fill={"a": "1", "b c": "2"}`', '`fill = {"a" = "1", "b c" = "2"}`'),
        ("`--drop '--src to'`", '`drop="--src to"`', '`drop = "--src to"`'),
        ("`--na ''`", '`na=""`', '`na = ""`'),
    ],
)
def test_each_spelling(stored, python, toml):
    message = f"The dataset's edges need {stored}, or the nodes' table."
    assert as_flags(message) == message.replace("`", "")
    assert Keywords(parameters)(message) == message.replace(stored, python)
    assert Keywords(parameters, toml=True)(message) == message.replace(stored, toml)


@pytest.mark.parametrize(
    "text",
    ["'--src'", "'a --src `--dst 1` b'", '"it\'s --src"', "--src.csv", "a/--src", "`gprep import --src 0`", "--x"],
)
def test_what_is_no_option_of_the_call_stays(text):
    assert as_flags(f"See {text} there") == f"See {text} there"
    assert Keywords(parameters)(f"See {text} or --dst.") == f"See {text} or `dst`."


def test_the_names_of_files_and_columns_stay(tmp_path):
    (edges := tmp_path / "all --relabel rows.csv").write_text("--drop,--time\n1,2\n3,x --src y\n")
    with pytest.raises(gprep.DataError) as caught:
        gprep.import_(edges, src=0, dst=1, header=True, num_nodes=5)
    with pytest.raises(gprep.UsageError, match=r"Unknown column '--tirop'. Did you mean '--drop'"):
        gprep.import_(edges, src="--tirop", dst=1, header=True)
    assert "all --relabel rows.csv" in str(caught.value) and "'x --src y'" in str(caught.value)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_stored_warning_is_spelt_for_whoever_reuses_the_result(tmp_path):
    graph = stored(tmp_path, num_nodes=2, edge_index=[[0, 0], [1, 1]], edge={"w": [1, 2]})
    with pytest.warns(
        gprep.GprepWarning, match=r'Pass `keys="w"` to keep them apart, or `reduce={"w": "RULE"}`'
    ) as got:
        first = gprep.dedup(graph, keys=())
    assert got[0].filename == __file__
    for root in (first.path.parents[1], tmp_path / "other"):
        done = invoke("dedup", graph.path, "--no-key", "--root", root)
        assert "Pass --key w to keep them apart, or --reduce w=RULE to" in done.stderr
    assert (gprep.open(done.stdout.strip()).path / "manifest.json").read_text() == (
        first.path / "manifest.json"
    ).read_text()
    (recipe := tmp_path / "r.toml").write_text(f'[source]\npath = "{graph.path}"\n[[steps]]\nname = "dedup"\nkeys = []')
    assert 'Pass `keys = "w"` to keep them apart, or `reduce = {"w" = "RULE"}`' in invoke("run", recipe).stderr


def test_an_argument_that_replaces_a_recipes_key_is_named_as_given(tmp_path):
    graph = stored(tmp_path, num_nodes=2_000_000)
    text = f'[source]\npath = "{graph.path}"\n[[steps]]\nname = "reorder"\n[options]\nmemory = "384MiB"'
    (recipe := tmp_path / "r.toml").write_text(text)
    assert "Raise `memory`" in invoke("run", recipe, code=2).stderr
    assert "Raise --memory" in invoke("run", recipe, "--memory", "385MiB", code=2).stderr


def test_notes_are_spelt_too(tmp_path, caplog):
    (tmp_path / "edges.txt").write_text("0 1 2\n1 0 3\n")
    with caplog.at_level(logging.INFO, "gprep"):
        gprep.import_(tmp_path / "edges.txt")
    assert "pass `src=0, relation=1, dst=2`" in caplog.text
