"""Train a small GIN on ogbg-molhiv with PyG.

Usage: python examples/molhiv_pyg.py "$(gprep prepare ogbg-molhiv)"
"""

import molhiv
import torch
from molhiv import WIDTH
from torch import nn
from torch_geometric.nn import GINEConv, global_mean_pool


class Encoder(nn.Module):
    def __init__(self, offsets, values):
        super().__init__()
        self.register_buffer("offsets", torch.from_numpy(offsets))
        self.table = nn.EmbeddingBag(values, WIDTH, mode="sum")
        nn.init.normal_(self.table.weight, std=molhiv.EMBEDDING_SCALE)

    def forward(self, features):
        return self.table(features + self.offsets)


class Gin(nn.Module):
    def __init__(self):
        super().__init__()
        self.atoms = Encoder(molhiv.ATOM_OFFSETS, molhiv.ATOM_VALUES)
        self.bonds = Encoder(molhiv.BOND_OFFSETS, molhiv.BOND_VALUES)
        self.layers = nn.ModuleList(
            GINEConv(nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH)))
            for _ in range(molhiv.LAYERS)
        )
        self.head = nn.Linear(WIDTH, 1)

    def forward(self, batch):
        h, bonds = self.atoms(batch.x), self.bonds(batch.edge_attr)
        for layer in self.layers:
            h = h + layer(h, batch.edge_index, bonds)
        return self.head(global_mean_pool(h, batch.batch, batch.num_graphs))


def main():
    options = molhiv.parse_options(__doc__)
    torch.manual_seed(options.seed)
    model = Gin()
    optimizer = torch.optim.Adam(model.parameters(), molhiv.LEARNING_RATE)

    def train_step(batch):
        loss = nn.functional.binary_cross_entropy_with_logits(model(batch), batch.y.float())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    molhiv.fit(options, "pyg", train_step, torch.no_grad()(model))


if __name__ == "__main__":
    main()
