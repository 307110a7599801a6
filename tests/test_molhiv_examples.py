"""Each example learns a rule that only the edges reveal, from molecules in the layout of ogbg-molhiv."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import gprep
from tests.support.archives import SPLITS, plain, write_tree

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture(scope="module")
def molecules(tmp_path_factory):
    """Three atoms and one bond, whose type is the label."""
    folder, count = tmp_path_factory.mktemp("molecules"), 150
    labels = np.arange(count) % 2
    files = plain(
        edges=[[0, 1]] * count,
        nodes=[3] * count,
        count=[1] * count,
        node_feat=np.random.default_rng(0).integers(2, size=(3 * count, 9)),
        edge_feat=labels[:, None].repeat(3, axis=1),
        graph_label=labels,
    )
    parts = np.split(np.arange(count), [110, 130])
    files |= {f"split/scaffold/{name}.csv.gz": ids for name, ids in zip(SPLITS, parts, strict=True)}
    fetched = gprep.import_(write_tree(folder / "hiv", files), name="ogbg-molhiv", root=folder / "root")
    return gprep.shard(fetched, count=3, root=folder / "root")


@pytest.mark.parametrize("framework", ["pyg", "jax", "tensorflow"])
def test_an_example_learns(molecules, framework, monkeypatch, capsys):
    script = str(EXAMPLES / f"molhiv_{framework}.py")
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", [script, str(molecules.path), "--epochs", "5"])
    runpy.run_path(script, run_name="__main__")
    *epochs, result = capsys.readouterr().out.splitlines()
    assert len(epochs) == 5
    assert float(result.rpartition("test ROC-AUC ")[2]) > 0.9
