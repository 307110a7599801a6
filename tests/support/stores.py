"""Datasets and devices for tests of the feature store."""

import numpy as np
import pytest
import torch

import gprep

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
NODES, WIDTH = 600, 40
ROW_BYTES = 4 * WIDTH
# Options of `load` that between them use every tier, alone and together.
PLACEMENTS = {
    "device": {},
    "host": {"cache": 0},
    "mapped": {"cache": 0, "memory": 0},
    "device+host": {"cache": 0.3},
    "host+mapped": {"cache": 0, "memory": 50_000},
    "all": {"cache": 0.2, "memory": 70_000},
    "tiny cache": {"cache": 3000},
}


def hub_graph(seed=0):
    """Degree falls with `node % 7`, so the hubs are spread over every shard."""
    rng = np.random.default_rng(seed)
    weights = 3.0 ** -(np.arange(NODES) % 7)
    edge_index = rng.choice(NODES, (2, 9000), p=weights / weights.sum())
    node = {"feat": rng.standard_normal((NODES, WIDTH), np.float32), "label": rng.integers(5, size=(NODES, 1))}
    return gprep.Graph(NODES, edge_index, node, graph={"year": 2020})


def sharded(graph, folder, count=5):
    return gprep.shard(gprep.write(graph, folder / "whole"), count=count, out=folder / "sharded")


def assert_rows(found, expected, device=None):
    """Same dtype, shape and values; NaN equals NaN."""
    assert device is None or found.device.type == device
    expected = expected.cpu() if isinstance(expected, torch.Tensor) else torch.from_numpy(np.array(expected))
    torch.testing.assert_close(found.cpu(), expected, rtol=0, atol=0, equal_nan=True)
