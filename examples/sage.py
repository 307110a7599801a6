"""Train GraphSAGE on sampled neighbours, with the settings of OGB's ogbn-products baseline.

Usage: python examples/sage.py "$(gprep prepare demo)" --cache 0.2

The dataset is one graph, plain or typed, whose nodes of one type have a class. It needs gprep[pyg], and no pyg-lib.
"""

import argparse

import torch
from torch import nn
from torch_geometric.nn import Linear, SAGEConv

import gprep

FANOUT, WIDTH, DROPOUT = [15, 10, 5], 256, 0.5
LEARNING_RATE = 0.003


class Layer(nn.Module):
    """Adds to each node the mean of its neighbours along each edge type, all after linear maps."""

    def __init__(self, dataset, width):
        super().__init__()
        self.node_types, self.edge_types = dataset.node_types, dataset.edge_types
        self.roots = nn.ModuleList(Linear(-1, width) for _ in self.node_types)
        self.convs = nn.ModuleList(SAGEConv(-1, width, root_weight=False) for _ in self.edge_types)

    def forward(self, x, batch, hops):
        """The states of the nodes that are fewer than `hops` from a seed. No later layer needs the others."""
        near = {name: x[name][: sum(batch[name].num_sampled_nodes[:hops])] for name in self.node_types}
        out = {name: root(near[name]) for name, root in zip(self.node_types, self.roots, strict=True)}
        for name, conv in zip(self.edge_types, self.convs, strict=True):
            edge_index = batch[name].edge_index[:, : sum(batch[name].num_sampled_edges[:hops])]
            out[name[2]] = out[name[2]] + conv((x[name[0]], near[name[2]]), edge_index)
        return out


class Sage(nn.Module):
    """Classifies the nodes of `target`. A type without features gets a learnt vector for each node."""

    def __init__(self, dataset, store, target):
        super().__init__()
        self.target, classes = target, int(store[target, "label"].nan_to_num().max()) + 1
        bare = [name for name in dataset.node_types if (name, "feat") not in store]
        self.tables = nn.ModuleDict({name: nn.Embedding(len(store.row_range(name)), WIDTH) for name in bare})
        self.layers = nn.ModuleList(Layer(dataset, width) for width in [WIDTH] * (len(FANOUT) - 1) + [classes])

    def forward(self, batch):
        """The scores and the labels of a batch's seeds."""
        x = {
            name: self.tables[name](batch[name].n_id) if name in self.tables else batch[name].node["feat"].float()
            for name in batch.node_types
        }
        for done, layer in enumerate(self.layers):
            if done:
                x = {name: nn.functional.dropout(rows.relu(), DROPOUT, self.training) for name, rows in x.items()}
            x = layer(x, batch, len(FANOUT) - done)
        seeds = batch[self.target]
        return x[self.target], seeds.node["label"][: seeds.batch_size].view(-1).long()


def train(dataset, device, cache, epochs, batch_size):
    """Yield the validation accuracy after each epoch."""
    target = next(name for name in dataset.node_types if "label" in dataset[0][name].node)
    counts = None
    if cache:  # A short run shows which rows are worth a place on the device.
        counts = gprep.NeighborLoader(dataset, FANOUT, (target, "train"), batch_size=batch_size, shuffle=True).counts()
    store = gprep.FeatureStore.load(dataset, device, cache=cache, counts=counts)
    options = {"batch_size": batch_size, "store": store, "to": "torch"}
    training = gprep.NeighborLoader(dataset, FANOUT, (target, "train"), shuffle=True, **options)
    validation = gprep.NeighborLoader(dataset, FANOUT, (target, "valid"), **options)
    model = Sage(dataset, store, target).to(store.device)
    optimiser = torch.optim.Adam(model.parameters(), LEARNING_RATE)
    for _ in range(epochs):
        model.train()
        for batch in training:
            optimiser.zero_grad()
            nn.functional.cross_entropy(*model(batch)).backward()
            optimiser.step()
        model.eval()
        with torch.no_grad():
            right = torch.cat([scores.argmax(1) == labels for scores, labels in map(model, validation)])
        yield right.float().mean().item()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=gprep.open, help="the path that `gprep prepare` prints")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--cache", help="most to put on the device: a size (4GiB) or a share (0.2)")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--batch-size", type=int, default=1024)
    torch.manual_seed(0)
    for epoch, accuracy in enumerate(train(**vars(parser.parse_args()))):
        print(f"epoch {epoch}: validation accuracy {accuracy:.3f}", flush=True)
