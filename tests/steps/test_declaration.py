"""One file declares a step, and gives its function, its command and its place in recipes."""

import inspect
import json
import pickle
import pkgutil
import re
import sys

import numpy as np
import pytest
import torch

import gprep
from gprep import steps
from tests.support.cli import shell
from tests.support.datasets import stored
from tests.support.reference import REPOSITORY

(TOY,) = re.findall(r"^```python step\n(.*?)^```", (REPOSITORY / "docs/architecture.md").read_text(), re.M | re.S)


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """The file, as if it lay in gprep/steps. This gives a command that sees it too."""
    (folder := tmp_path / "steps").mkdir()
    (folder / "leave_out.py").write_text(TOY)
    monkeypatch.setattr(steps, "__path__", [*steps.__path__, str(folder)])
    script = f"import gprep.steps; gprep.steps.__path__.append('{folder}'); from gprep.__main__ import run; run()"
    yield f'python -c "{script}"'
    sys.modules.pop("gprep.steps.leave_out", None)


@pytest.fixture
def graph(tmp_path):
    return stored(tmp_path, num_nodes=4, edge_index=[[0, 1], [1, 2]], node={"feat": np.eye(4), "year": [1, 2, 3, 4]})


def test_one_file_gives_a_function_a_command_and_a_step_of_recipes(toy, graph, tmp_path):
    leave_out = pkgutil.resolve_name("gprep.steps.leave_out:leave_out")
    result = leave_out(graph, attributes="node.year", threads=1)
    assert list(result[0].node) == ["feat"]
    assert list(inspect.signature(leave_out).parameters) == ["dataset", "attributes", "options"]
    assert leave_out.__doc__ == "Leave attributes out of a dataset.\n\nArgs:\n    attributes: Attribute to leave out."

    done = shell(f"{toy} leave-out {graph.path} --attribute node.year --json")
    assert done.stderr.endswith("Left out 1 attribute\n")
    assert json.loads(done.stdout).items() >= {"path": str(result.path), "left_out": 1}.items()
    helps = " ".join(shell(f"{toy} --help && {toy} leave-out --help").stdout.split())
    assert "leave-out Leave attributes out of a dataset." in helps
    assert "--attribute NAME Attribute to leave out. Repeat for several." in helps

    recipe, text = tmp_path / "recipe.toml", f'[source]\npath = "{graph.path}"\n[[steps]]\nname = "leave_out"\n'
    recipe.write_text(text + 'attributes = ["node.year"]')
    assert gprep.run(recipe).path == result.path

    recipe.write_text(text)
    with pytest.raises(gprep.UsageError, match='as in `attributes = "label"`'):
        gprep.run(recipe)
    with pytest.raises(gprep.UsageError, match='as in `attributes="label"`'):
        leave_out(graph)


def test_loose_values_give_the_result_of_plain_ones(graph):
    plain = gprep.split(graph, ratios=(0.5, 0.25, 0.25), seed=3)
    assert gprep.split(graph, ratios=np.array([0.5, 0.25, 0.25]), seed=torch.tensor(3)).path == plain.path
    assert gprep.dedup(graph, undirected=np.True_).path == gprep.dedup(graph, undirected=True).path
    assert gprep.shard(dataset=graph, count=np.int8(2)).path == gprep.shard(graph, count=2).path
    assert (
        gprep.cast(graph, "int8", attributes="feat").path == gprep.cast(graph, dtype="int8", attributes=["feat"]).path
    )


def test_wrong_arguments_are_named(graph):
    with pytest.raises(gprep.UsageError, match=r"Unknown option 'undirectd'. Did you mean undirected"):
        gprep.dedup(graph, undirectd=True)
    with pytest.raises(gprep.UsageError, match=r"Unknown `self_loops` value 'ad'. Did you mean add"):
        gprep.prepare(graph, self_loops="ad")
    with pytest.raises(gprep.UsageError, match=r"`count` is 2\.5; it must be a whole number"):
        gprep.shard(graph, count=2.5)
    with pytest.raises(TypeError, match="too many positional"):
        gprep.csr(graph, "src")


def test_a_function_is_like_one_that_is_written_out():
    assert pickle.loads(pickle.dumps(gprep.dedup)) is gprep.dedup
    assert inspect.signature(gprep.prepare).parameters["rows"] == inspect.signature(gprep.csr).parameters["rows"]


def test_the_help_of_steps_loads_neither_torch_nor_numba():
    script = (
        "import sys; from gprep.cli import main\n"
        "for name in main.commands: main([name, '--help'], standalone_mode=False)\n"
        "print({'torch', 'numba'} & set(sys.modules))"
    )
    assert shell("python -", stdin=None, input=script).stdout.endswith("set()\n")
