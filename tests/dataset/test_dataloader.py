"""Datasets in torch's DataLoader."""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest
from torch.utils.data import DataLoader, Subset

import gprep
from gprep import Graph
from tests.support.graphs import assert_same_graph, assert_same_graphs, random_graphs
from tests.support.workers import collate_strictly

pytestmark = pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_workers_collate_without_a_warning_from_shared_mappings(tmp_path, start_method):
    graphs = [Graph(1, [], node={"feat": [1.0]}), Graph(2, [[0], [1]], node={"feat": [2.0, 3.0]})] * 3
    dataset = gprep.write(graphs, tmp_path / "out")
    dataset.batch([0, 1])  # Forked workers inherit these mappings.
    loader = DataLoader(dataset, 2, collate_fn=collate_strictly, num_workers=2, multiprocessing_context=start_method)
    results = list(loader)
    assert len(results) == 3
    for batch, mappings in results:
        assert batch.edge_index.tolist() == [[1], [2]]
        assert batch.node["feat"].tolist() == [1, 2, 3]
        assert batch.batch.tolist() == [0, 1, 1]
        own = {path: copied for path, copied in mappings.items() if Path(path).is_relative_to(dataset.path)}
        assert any("feat" in path for path in own)
        assert not any(own.values())


def test_a_dataset_pickles_as_its_path(tmp_path):
    dataset = gprep.write([Graph(1000, node={"feat": np.ones((1000, 100))})] * 2, tmp_path / "out")
    dataset.batch([0, 1])
    assert len(pickle.dumps(dataset)) < 500


@pytest.mark.parametrize("workers", [0, 2])
def test_a_loader_over_batches_keeps_their_order(tmp_path, workers):
    batches = gprep.write(random_graphs(10, typed=True), tmp_path / "out").batches(3, shuffle=True, pad=True)
    found = list(DataLoader(batches, None, num_workers=workers))
    batches.set_epoch(0)
    for batch, expected in zip(found, batches, strict=True):
        assert_same_graphs(batch.unbatch(), expected.unbatch())


def test_a_subset_and_a_collate_function_that_changes_graphs(tmp_path):
    def relabel(graphs):
        for graph in graphs:
            graph.graph["label"] = 7
        return gprep.collate(graphs)

    graphs = random_graphs(6)
    subset = Subset(gprep.write(graphs, tmp_path / "out"), [5, 0, 2])
    with warnings.catch_warnings(action="error"):
        (batch,) = DataLoader(subset, 3, collate_fn=gprep.collate)
    assert_same_graph(batch, gprep.collate(graphs[i] for i in (5, 0, 2)))
    (batch,) = DataLoader(subset, 3, collate_fn=relabel)
    assert batch.graph["label"].tolist() == [7, 7, 7]
