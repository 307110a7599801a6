import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import gprep
from tests.support.graphs import assert_same_graphs, random_graphs

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")


def test_ids_are_int64_and_text_stays_text():
    graph = gprep.Graph(2, np.array([[0], [1]], np.int32), node={"name": ["a", "b"]}, graph={"label": 1.5})
    converted = gprep.convert(graph, "torch")
    assert converted.edge_index.dtype == torch.int64
    assert converted.node["name"].tolist() == ["a", "b"]
    assert converted.graph["label"].item() == 1.5


def test_to_moves_every_tensor(tmp_path):
    dataset = gprep.write(random_graphs(3, kinds=["dense", "text"]), tmp_path / "out")
    batch = gprep.convert(dataset.batches(2, pad=True)[0], "torch").to("meta")
    tensors = [batch.edge_index, batch.ptr, batch.edge_ptr, batch.batch, batch.node_mask, batch.graph_mask]
    tensors += [batch.node["feat"], batch.edge["weight"], batch.graph["label"]]
    assert {tensor.device.type for tensor in tensors} == {"meta"}
    assert len(batch.graph["title"]) == batch.num_graphs == 3


@pytest.mark.cuda
def test_a_loader_pins_batches_and_they_move_to_the_gpu(tmp_path):
    graphs = random_graphs(4)
    batches = gprep.write(graphs, tmp_path / "out").batches(4)
    (batch,) = DataLoader(batches, None, collate_fn=lambda batch: gprep.convert(batch, "torch"), pin_memory=True)
    assert batch.node["feat"].is_pinned()
    moved = batch.to("cuda", non_blocking=True)
    assert moved.edge_index.is_cuda
    assert_same_graphs(moved.unbatch(), graphs)
