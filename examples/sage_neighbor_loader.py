"""Train GraphSAGE with PyG's NeighborLoader, which samples from a dataset and reads rows from a feature store.

Usage: python examples/sage_neighbor_loader.py "$(gprep prepare demo)" --cache 0.2

The dataset is one graph, plain or typed, whose nodes of one type have a class. NeighborLoader needs pyg-lib.
"""

import argparse

import torch
from torch import nn
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import Linear, SAGEConv

import gprep

FANOUT, WIDTH = [10, 10], 64
BATCH_SIZE, LEARNING_RATE = 256, 0.01


class Layer(nn.Module):
    """Adds to each node the mean of its neighbours along each edge type, all after linear maps."""

    def __init__(self, dataset):
        super().__init__()
        self.node_types, self.edge_types = dataset.node_types, dataset.edge_types
        self.roots = nn.ModuleList(Linear(-1, WIDTH) for _ in self.node_types)
        self.convs = nn.ModuleList(SAGEConv(-1, WIDTH, root_weight=False) for _ in self.edge_types)

    def forward(self, x, edge_index):
        out = {name: root(x[name]) for name, root in zip(self.node_types, self.roots, strict=True)}
        for (src, relation, dst), conv in zip(self.edge_types, self.convs, strict=True):
            out[dst] = out[dst] + conv((x[src], x[dst]), edge_index[src, relation, dst])
        return {name: rows.relu() for name, rows in out.items()}


class Sage(nn.Module):
    """Classifies the nodes of `target`. A type without features gets a learnt vector for each node."""

    def __init__(self, dataset, store, target):
        super().__init__()
        self.target, self.edge_types = target, dataset.edge_types
        bare = [name for name in dataset.node_types if (name, "feat") not in store]
        self.tables = nn.ModuleDict({name: nn.Embedding(len(store.row_range(name)), WIDTH) for name in bare})
        self.layers = nn.ModuleList(Layer(dataset) for _ in FANOUT)
        self.head = nn.Linear(WIDTH, int(store[target, "label"].nan_to_num().max()) + 1)

    def forward(self, batch):
        """The scores and the labels of a batch's seed nodes."""
        if hasattr(batch, "node_types"):
            nodes, edge_index = dict(batch.node_items()), batch.edge_index_dict
        else:
            nodes, edge_index = {self.target: batch}, {self.edge_types[0]: batch.edge_index}
        x = {name: self.tables[name](n.n_id) if name in self.tables else n.x.float() for name, n in nodes.items()}
        for layer in self.layers:
            x = layer(x, edge_index)
        seeds = slice(nodes[self.target].batch_size)
        return self.head(x[self.target][seeds]), nodes[self.target].y[seeds].view(-1).long()


def train(dataset, device, cache, epochs, workers):
    """Yield the validation accuracy after each epoch."""
    store = gprep.FeatureStore.load(dataset, device, cache=cache)
    stores = gprep.convert(store, "pyg"), gprep.convert(dataset, "pyg-graph-store")
    target = next(name for name in dataset.node_types if (name, "label") in store)

    def loader(split):
        ids = dataset.splits[split]
        return NeighborLoader(
            stores,
            FANOUT,
            input_nodes=(target, torch.as_tensor(ids[target])) if dataset[0].typed else torch.as_tensor(ids),
            batch_size=BATCH_SIZE,
            shuffle=split == "train",
            num_workers=workers,
            filter_per_worker=False,  # Workers only sample. This process gathers, since it has the GPU.
        )

    training, validation = loader("train"), loader("valid")
    model = Sage(dataset, store, target).to(store.device)
    optimiser = torch.optim.Adam(model.parameters(), LEARNING_RATE)
    for _ in range(epochs):
        for batch in training:
            optimiser.zero_grad()
            nn.functional.cross_entropy(*model(batch.to(store.device))).backward()
            optimiser.step()
        with torch.no_grad():
            results = (model(batch.to(store.device)) for batch in validation)
            right = torch.cat([scores.argmax(1) == labels for scores, labels in results])
        yield right.float().mean().item()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=gprep.open, help="the path that `gprep prepare` prints")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--cache", help="most to put on the device: a size (4GiB) or a share (0.2)")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--workers", type=int, default=2)
    torch.manual_seed(0)
    for epoch, accuracy in enumerate(train(**vars(parser.parse_args())), 1):
        print(f"Epoch {epoch}: validation accuracy {accuracy:.3f}")
