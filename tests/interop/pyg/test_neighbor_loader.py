"""PyG's real loaders over gprep's stores. They need pyg-lib, so `.ci/interop-pyg` runs them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch_geometric.loader import LinkNeighborLoader, NeighborLoader

import gprep
from tests.support.graphs import EDGE_TYPES, random_graph
from tests.support.stores import assert_rows

EXAMPLE = Path(__file__).parents[3] / "examples" / "sage_neighbor_loader.py"
NODES, CLASSES = 400, 4


def stores(dataset):
    store = gprep.FeatureStore.load(dataset, "cpu", cache=0.3, memory=9000)
    return gprep.convert(store, "pyg"), gprep.convert(dataset, "pyg-graph-store")


def stored(tmp_path, typed, rows="dst"):
    dataset = gprep.write(random_graph(typed=typed, num_nodes=NODES, num_edges=2000), tmp_path / "data")
    return gprep.shard(gprep.csr(dataset, rows=rows), count=3) if rows else dataset


def assert_sampled_from(batch, dataset):
    """Every row is its node's, and every `e_id` is the place in the dataset of the edge that was sampled."""
    graph = dataset[0]
    part = batch.__getitem__ if graph.typed else lambda _: batch
    for name in graph.node_types:
        ids = part(name).n_id.numpy()
        assert_rows(part(name).x, graph[name].node["feat"][ids])
        assert_rows(part(name).year, graph[name].node["year"][ids])
    for name in graph.edge_types:
        src, dst = part(name).edge_index
        found = torch.stack([part(name[0]).n_id[src], part(name[2]).n_id[dst]])
        assert_rows(found, graph[name].edge_index[:, part(name).e_id.numpy()].astype(np.int64))


@pytest.mark.parametrize("rows", [None, "dst", "src"])
@pytest.mark.parametrize("typed", [False, True])
def test_a_full_hop_brings_every_incoming_edge(tmp_path, typed, rows):
    dataset, seeds = stored(tmp_path, typed, rows), torch.arange(5, NODES, 9)
    (batch,) = NeighborLoader(stores(dataset), [-1], ("paper", seeds) if typed else seeds, batch_size=NODES)
    assert_sampled_from(batch, dataset)
    for name in dataset.edge_types:
        expected = np.flatnonzero(np.isin(dataset[0][name].edge_index[1], seeds))
        assert sorted((batch[name] if typed else batch).e_id.tolist()) == expected.tolist()


@pytest.mark.parametrize(
    ("typed", "options"),
    [
        (False, {}),
        (True, {}),
        (False, {"filter_per_worker": False}),
        (True, {"multiprocessing_context": "spawn", "num_workers": 1}),
    ],
)
def test_workers(tmp_path, typed, options):
    dataset = stored(tmp_path, typed)
    options = {"batch_size": 64, "shuffle": True, "num_workers": 2, "timeout": 300} | options
    seen = []
    for batch in NeighborLoader(stores(dataset), [3, 3], "paper" if typed else torch.arange(NODES), **options):
        assert_sampled_from(batch, dataset)
        seeds = batch["paper"] if typed else batch
        seen += seeds.n_id[: seeds.batch_size].tolist()
    assert sorted(seen) == list(range(NODES))


def test_links(tmp_path):
    dataset = stored(tmp_path, typed=False)
    links = torch.from_numpy(dataset[0].edge_index[:, :50].astype(np.int64))
    (batch,) = LinkNeighborLoader(stores(dataset), [3], (None, links), batch_size=50)
    assert_sampled_from(batch, dataset)
    assert_rows(batch.n_id[batch.edge_label_index], links)


def classes_that_only_neighbours_give_away(typed):
    """Edges join nodes of one class. A node's own features say little; ten neighbours' say much."""
    rng, count = np.random.default_rng(0), 2000
    labels = np.arange(count) % CLASSES
    src, dst = rng.integers(count, size=(2, 12 * count))
    edge_index = np.stack([src, dst - labels[dst] + labels[src]])
    feat = (np.eye(CLASSES)[labels] + rng.standard_normal((count, CLASSES))).astype(np.float32)
    splits = {"train": np.arange(1500), "valid": np.arange(1500, count)}
    if not typed:
        return gprep.Graph(count, edge_index, {"feat": feat, "label": labels[:, None]}), splits
    node = {"author": {"feat": feat}, "paper": {"label": labels[:, None]}}
    edges = {EDGE_TYPES[0]: edge_index, ("venue", "prints", "paper"): [labels * 0, np.arange(count)]}
    graph = gprep.Graph({"author": count, "paper": count, "venue": 1}, edges, node)
    return graph, {name: {"paper": ids} for name, ids in splits.items()}


@pytest.mark.parametrize("typed", [False, True])
def test_the_example_learns(tmp_path, typed):
    graph, splits = classes_that_only_neighbours_give_away(typed)
    dataset = gprep.cast(gprep.shard(gprep.write(graph, tmp_path / "data", splits=splits), count=3), "int8")
    command = [sys.executable, EXAMPLE, dataset.path, "--cache", "0.2", "--workers", "2"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.split()[-1]) > 0.85  # A node's own features reach about 0.55.
