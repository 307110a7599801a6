"""Train a GIN on ogbg-molhiv with PyG, with the settings of OGB's baseline.

Usage: python examples/molhiv_pyg.py "$(gprep prepare ogbg-molhiv)"
"""

import molhiv
import numpy as np
import torch
from torch import nn
from torch_geometric.nn import GINEConv, global_mean_pool

LAYERS, WIDTH, DROPOUT, EPOCHS = 5, 300, 0.5, 100
# The number of values that each of OGB's atom and bond features takes.
ATOM_SIZES, BOND_SIZES = (119, 5, 12, 12, 10, 6, 6, 2, 2), (5, 6, 2)


def many_hot(features, sizes):
    offsets = torch.from_numpy(np.cumsum((0, *sizes[:-1])))
    return torch.zeros(len(features), sum(sizes)).scatter_(1, features + offsets, 1.0)


def encoder(sizes):
    """On `many_hot` rows, it adds up an embedding for each feature. Its gradient costs less than a lookup's."""
    linear = nn.Linear(sum(sizes), WIDTH, bias=False)
    for table in linear.weight.detach().split(sizes, dim=1):
        nn.init.xavier_uniform_(table)
    return linear


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        hidden = nn.Linear(WIDTH, 2 * WIDTH), nn.BatchNorm1d(2 * WIDTH), nn.ReLU(inplace=True)
        self.conv = GINEConv(nn.Sequential(*hidden, nn.Linear(2 * WIDTH, WIDTH)), train_eps=True)
        self.bonds, self.norm = encoder(BOND_SIZES), nn.BatchNorm1d(WIDTH)

    def forward(self, h, edge_index, bonds):
        return self.norm(self.conv(h, edge_index, self.bonds(bonds)))


class Gin(nn.Module):
    def __init__(self):
        super().__init__()
        self.atoms, self.head = encoder(ATOM_SIZES), nn.Linear(WIDTH, 1)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))

    def forward(self, batch):
        h, bonds = self.atoms(many_hot(batch.x, ATOM_SIZES)), many_hot(batch.edge_attr, BOND_SIZES)
        for layer in self.layers:
            h = layer(h, batch.edge_index, bonds)
            h = nn.functional.dropout(h if layer is self.layers[-1] else h.relu_(), DROPOUT, self.training)
        return self.head(global_mean_pool(h, batch.batch, batch.num_graphs))


def main():
    options = molhiv.parse_options(__doc__, EPOCHS)
    torch.manual_seed(options.seed)
    model = Gin()
    optimizer = torch.optim.Adam(model.parameters(), molhiv.LEARNING_RATE, fused=True)

    def train_step(batch):
        loss = nn.functional.binary_cross_entropy_with_logits(model.train()(batch), batch.y.float())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    molhiv.fit(options, "pyg", train_step, torch.no_grad()(lambda batch: model.eval()(batch)))


if __name__ == "__main__":
    main()
