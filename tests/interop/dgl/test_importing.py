"""DGL's graphs, given to `prepare` and `import_`."""

import dgl
import numpy as np
import torch

import gprep


def test_a_plain_graph_with_masks():
    source = dgl.graph(([0, 2], [1, 1]), num_nodes=4)
    source.ndata.update(feat=torch.arange(4.0)[:, None], train_mask=torch.tensor([True, False, False, True]))
    source.edata["w"] = torch.tensor([0.5, 1.5])
    dataset = gprep.prepare(source)
    graph = dataset[0]
    assert (graph.typed, graph.num_nodes, graph.edge_index.tolist()) == (False, 4, [[0, 2], [1, 1]])
    assert (graph.edge["w"][:].tolist(), dataset.splits["train"].tolist()) == ([0.5, 1.5], [0, 3])
    np.testing.assert_array_equal(graph.node["feat"], source.ndata["feat"])


def test_a_typed_graph():
    source = dgl.heterograph({("user", "buys", "item"): ([1, 0], [0, 2])})
    source.nodes["item"].data["test_mask"] = torch.tensor([False, True, False])
    dataset = gprep.import_(source)
    assert dataset[0]["user", "buys", "item"].edge_index.tolist() == [[1, 0], [0, 2]]
    assert dataset.splits["test"]["item"].tolist() == [1]


class Rings:
    """As DGL's datasets for graph classification are."""

    def __len__(self):
        return 8

    def __getitem__(self, position):
        nodes = torch.arange(position + 2)
        return dgl.graph((nodes, nodes.roll(1))), torch.tensor(position)


def test_a_dataset_and_a_batch():
    source = Rings()
    dataset, graphs = gprep.import_(source), [source[position][0] for position in range(8)]
    assert [int(graph.graph["label"]) for graph in dataset] == list(range(8))
    for stored in (dataset, gprep.import_(dgl.batch(graphs))):
        assert [graph.edge_index.tolist() for graph in stored] == [torch.stack(g.edges()).tolist() for g in graphs]
