"""A warning from any stage reaches the user, however the run ends."""

import json

import pytest

import gprep
from tests.support.cli import invoke, invoke_json
from tests.support.datasets import stored

DISAGREED = "The copies of 1 edge disagreed in 'w'"


def recipe(folder, last):
    dataset = stored(folder, num_nodes=2, edge_index=[[0, 0], [1, 1]], edge={"w": [1, 2]})
    path = folder / "recipe.toml"
    path.write_text(f'[source]\npath = "{dataset.path}"\n[[steps]]\nname = "dedup"\nkeys = []\n[[steps]]\n{last}')
    return path


def test_on_success_and_on_reuse(tmp_path):
    path = recipe(tmp_path, 'name = "shard"')
    for _ in range(2):
        (warning,) = invoke_json("run", path)["warnings"]
        assert DISAGREED in warning


def test_on_failure_and_when_the_run_is_taken_up_again(tmp_path):
    path = recipe(tmp_path, 'name = "cast"\nattributes = ["nope"]')
    for _ in range(2):
        result = invoke("run", path, "--json", code=2)
        assert result.stderr.count(DISAGREED) == 1
        assert DISAGREED in json.loads(result.stdout)["warnings"][0]
    assert "Starting from" in result.stderr


def test_a_warning_that_was_made_an_error_does_not_hide_the_failure(tmp_path):
    with pytest.raises(gprep.UsageError, match="Unknown attribute 'nope'") as caught:
        gprep.run(recipe(tmp_path, 'name = "cast"\nattributes = ["nope"]'))
    assert DISAGREED in caught.value.__notes__[0]
