"""One store over three real ranks. The checks are in tests/support/rank_checks.py."""

import shutil

import numpy as np
import pytest
import torch

import gprep
from tests.support.graphs import random_graph
from tests.support.rank_checks import CHECKS
from tests.support.stores import DEVICES, hub_graph
from tests.support.torchrun import REPOSITORY, torchrun

RANKS = 3


@pytest.mark.parametrize("device", DEVICES)
def test_ranks_share_one_store(tmp_path, device):
    if device == "cuda" and torch.cuda.device_count() < RANKS:
        pytest.skip(f"needs {RANKS} GPUs")
    plain = gprep.partition(gprep.write(hub_graph(), tmp_path / "unparted"), RANKS, out=tmp_path / "plain")
    gprep.cast(plain, "int8", out=tmp_path / "int8")
    typed = gprep.write(random_graph(typed=True, num_nodes=30, num_edges=90), tmp_path / "whole")
    gprep.partition(typed, 2 * RANKS, out=tmp_path / "typed")
    for rank in range(RANKS):
        others = [f"shard-0000{other}" for other in range(RANKS) if other != rank]
        shutil.copytree(plain.path, tmp_path / f"only-{rank}", ignore=shutil.ignore_patterns(*others))
    torchrun(RANKS, "-m", "tests.support.rank_checks", tmp_path, device)
    outcomes = [(tmp_path / f"{c.__name__}.{device}.{rank}").read_text() for c in CHECKS for rank in range(RANKS)]
    assert outcomes == ["passed"] * (len(CHECKS) - 1) * RANKS + ["started", "passed", "passed"]


def test_a_group_must_be_a_process_group(tmp_path):
    with pytest.raises(gprep.UsageError, match="expected a process group"):
        gprep.FeatureStore.load(gprep.write(hub_graph(), tmp_path / "graph"), group="node")


def test_the_ddp_example_learns_what_only_edges_reveal(tmp_path):
    rng, count, classes = np.random.default_rng(0), 800, 4
    labels, (src, dst) = np.arange(count) % classes, rng.integers(count, size=(2, 12 * count))
    feat = (np.eye(classes)[labels] + rng.standard_normal((count, classes))).astype(np.float32)
    graph = gprep.Graph(count, [src, dst - dst % classes + src % classes], {"feat": feat, "label": labels[:, None]})
    splits = {"train": np.arange(600), "valid": np.arange(600, count)}
    dataset = gprep.partition(
        gprep.write(graph, tmp_path / "graph", splits=splits), assignment=np.arange(count) % 3 % 2
    )
    options = "--device", "cpu", "--epochs", 3, "--batch-size", 64
    printed = torchrun(2, REPOSITORY / "examples/sage_ddp.py", dataset.path, *options)
    assert float(printed.split()[-1]) > 0.85  # A node's own features reach about 0.55.
