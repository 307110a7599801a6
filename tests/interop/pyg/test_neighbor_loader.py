"""PyG's real loaders over gprep's stores. They need pyg-lib, so `.ci/interop-pyg` runs them."""

import numpy as np
import pytest
import torch
from torch_geometric.loader import LinkNeighborLoader, NeighborLoader

import gprep
from tests.support.cli import invoke_json
from tests.support.graphs import random_graph
from tests.support.stores import assert_rows

NODES = 400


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


def test_bench_sample_checks_and_times_pygs_samplers(tmp_path):
    options = "--fanout", "3,2", "--batch-size", 8, "--batches", 2, "--repeat", 1, "--threads", 2
    methods = [r["method"] for r in invoke_json("bench-sample", stored(tmp_path, False).path, *options)["results"]]
    assert (methods.count("pyg-lib"), methods.count("PyG's NeighborLoader")) == (2, 3)


@pytest.mark.parametrize("typed", [False, True])
def test_with_all_neighbours_our_batches_equal_pygs(tmp_path, typed):
    dataset, seeds = stored(tmp_path, typed), torch.arange(5, NODES, 90)
    seeds = ("paper", seeds) if typed else seeds
    (theirs,) = NeighborLoader(stores(dataset), [-1, -1], seeds, batch_size=NODES)
    (ours,) = gprep.NeighborLoader(dataset, [-1, -1], seeds, to="pyg")
    for name in (*dataset.node_types, *dataset.edge_types):
        found, expected = (batch[name] if typed else batch for batch in (ours, theirs))
        keys = (
            ("n_id", "x", "num_sampled_nodes") if isinstance(name, str) else ("e_id", "edge_index", "num_sampled_edges")
        )
        for key in keys:
            np.testing.assert_array_equal(found[key], expected[key])
