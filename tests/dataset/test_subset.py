import pickle

import numpy as np
import pytest
import torch

import gprep
from tests.support.graphs import assert_same_graphs, random_graphs

IDS = [7, 2, 2, 9]


@pytest.fixture
def dataset(tmp_path):
    return gprep.shard(gprep.write(random_graphs(10), tmp_path / "graphs", splits={"test": IDS}), count=3)


@pytest.mark.parametrize(
    "index", [IDS, np.array(IDS), torch.tensor(IDS), "test", slice(1, 8, 3), np.arange(10) > 6, []]
)
def test_a_subset_is_those_graphs(index, dataset):
    ids = IDS if isinstance(index, str) else np.arange(10)[np.asarray(index) if torch.is_tensor(index) else index]
    subset = pickle.loads(pickle.dumps(dataset[index]))
    assert (len(subset), subset.ids.tolist()) == (len(ids), list(ids))
    assert_same_graphs(subset, [dataset[i] for i in ids])


def test_a_subset_is_indexed_batched_loaded_and_written(dataset, tmp_path):
    subset = dataset[IDS]
    assert_same_graphs([subset[-1], *subset[1:3]], [dataset[9], dataset[2], dataset[2]])
    assert subset.batch([3, 0]).graph_ids.tolist() == [9, 7]
    assert [batch.graph_ids.tolist() for batch in subset.batches(3)] == [[7, 2, 2], [9]]
    loader = torch.utils.data.DataLoader(subset, 3, collate_fn=gprep.collate)
    assert [batch.graph_ids.tolist() for batch in loader] == [[7, 2, 2], [9]]
    assert_same_graphs(gprep.write(subset, tmp_path / "copy"), list(subset))
    with pytest.raises(gprep.UsageError, match=r"gprep\.write\(subset, path\)"):
        gprep.dedup(subset)
    with pytest.raises(IndexError, match="the subset has 4"):
        subset[4]


@pytest.mark.parametrize("to", ["numpy", "torch", "pyg", "jax"])
def test_a_batch_knows_its_graphs_in_every_framework(to, tmp_path):
    graphs = [gprep.Graph(n + 1, graph={"label": n}) for n in range(10)]
    dataset = gprep.shard(gprep.write(graphs, tmp_path / "graphs"), count=2)
    for batch in (*dataset.batches(4, shuffle=True), dataset.shards[1]):
        assert gprep.convert(batch, to).graph_ids.tolist() == np.asarray(batch.graph["label"]).tolist()
    assert gprep.convert(dataset.batches(4, pad=True)[-1], to).graph_ids.tolist() == [8, 9, -1, -1, -1]
    assert gprep.collate(graphs).graph_ids is None
