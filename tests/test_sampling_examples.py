"""Each example learns what only the edges reveal."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import gprep
from tests.support.archives import plain, write_tree
from tests.support.sampling import WRITES, prepared
from tests.support.tasks import SPLITS, import_shop, shop_tables

EXAMPLES = Path(__file__).parents[1] / "examples"
CLASSES = 4


@pytest.fixture
def last_figure(monkeypatch, capsys):
    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / script), run_name="__main__")
        return float(capsys.readouterr().out.split()[-1])

    return run


def edges_within_classes(rng, nodes, count):
    src, dst = rng.integers(nodes, size=(2, count))
    return np.stack([src, dst - dst % CLASSES + src % CLASSES])


@pytest.mark.parametrize("typed", [False, True])
def test_sage(tmp_path, last_figure, typed):
    rng, count = np.random.default_rng(0), 800
    labels, edge_index = np.arange(count) % CLASSES, edges_within_classes(rng, count, 12 * count)
    feat = (np.eye(CLASSES)[labels] + rng.standard_normal((count, CLASSES))).astype(np.float32)
    graph = gprep.Graph(count, edge_index, {"feat": feat, "label": labels[:, None]})
    splits = {"train": np.arange(600), "valid": np.arange(600, count)}
    if typed:
        node = {"author": {"feat": feat}, "paper": {"label": labels[:, None]}}
        edges = {WRITES: edge_index, ("venue", "prints", "paper"): [labels * 0, np.arange(count)]}
        edges |= {(dst, f"rev_{relation}", src): ids[::-1] for (src, relation, dst), ids in edges.items()}
        graph = gprep.Graph({"author": count, "paper": count, "venue": 1}, edges, node)
        splits = {name: {"paper": ids} for name, ids in splits.items()}
    path = gprep.cast(prepared(graph, tmp_path, splits=splits), "int8").path
    # A node's own features reach about 0.55.
    assert last_figure("sage.py", path, "--cache", 0.2, "--epochs", 3, "--batch-size", 64) > 0.85


def test_f1(tmp_path, last_figure):
    """A user's label is the mean total of the orders so far."""
    tables = shop_tables()
    orders = tables["orders"].merge(tables["placed"])
    for split in SPLITS:
        rows = tables[split].merge(orders, on="user_id").query("at < day")
        tables[split] = rows.groupby(["user_id", "day"]).total.mean().div(10).reset_index(name="spend")
    tables["test"] = tables["valid"] = tables["train"]
    dataset = gprep.csr(gprep.normalize(import_shop(tmp_path, tables)))
    baseline = (tables["test"].spend - tables["test"].spend.median()).abs().mean()
    assert last_figure("f1.py", dataset.path, "--task", "spend", "--epochs", 40) < baseline / 2


def test_ddi(tmp_path, last_figure):
    rng, count = np.random.default_rng(0), 200
    links = np.unique(np.sort(edges_within_classes(rng, count, 2500), axis=0), axis=1)
    train, *held_out = np.split(rng.permutation(links[:, links[0] != links[1]].T), [-400, -200])
    files = plain(edges=train, nodes=[count], count=[len(train)]) | {"split/target/train.pt": {"edge": train}}
    for name, edge in zip(("valid", "test"), held_out, strict=True):
        files[f"split/target/{name}.pt"] = {"edge": edge, "edge_neg": (edge + np.array([0, 1])) % count}
    dataset = gprep.csr(gprep.import_(write_tree(tmp_path / "ddi", files), name="ogbl-ddi"))
    assert last_figure("ddi.py", dataset.path, "--epochs", 30) > 0.9  # Chance is 0.1.
