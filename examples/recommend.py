"""Recommend movies with GraphSAGE, from MovieLens' files to ranking metrics.

Usage: python examples/recommend.py ml-latest-small/

Each held-out rating is ranked among 99 movies that its user has not rated. It needs gprep[pyg].
"""

import argparse
from pathlib import Path

import torch
from ranking import ranks, report
from torch import nn
from torch_geometric.nn import HeteroConv, SAGEConv

import gprep

RATES, RATED_BY = ("user", "rates", "movie"), ("movie", "rated_by", "user")
WIDTH, FANOUT, NEGATIVES = 64, [20, 10], 99
BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY, TRAINING_NEGATIVES = 4096, 0.01, 1e-4, 8


def prepare(folder):
    ratings = gprep.import_(
        folder / "ratings.csv", src_type="user", dst_type="movie", edge_type="rates", reverse="rated_by"
    )
    # With seen, every user and movie keeps a rating to learn its vector from.
    return gprep.csr(gprep.split(ratings, on="edges", negatives=NEGATIVES, seen=True))


class Recommender(nn.Module):
    """Each user and movie has a learnt vector, to which every layer adds what its neighbours say."""

    def __init__(self, graph):
        super().__init__()
        self.tables = nn.ModuleDict({name: nn.Embedding(graph[name].num_nodes, WIDTH) for name in graph.node_types})
        self.convs = nn.ModuleList(
            HeteroConv({name: SAGEConv(WIDTH, WIDTH) for name in (RATES, RATED_BY)}) for _ in FANOUT
        )
        for table in self.tables.values():
            nn.init.normal_(table.weight, std=0.1)

    def forward(self, batch):
        x = {name: table(batch[name].n_id) for name, table in self.tables.items()}
        for conv, block in zip(self.convs, gprep.blocks(batch), strict=True):
            x = {name: x[name][: len(rows)] + rows.tanh() for name, rows in block(conv, x).items()}
        users, movies = batch[RATES].edge_label_index
        return (x["user"].index_select(0, users) * x["movie"].index_select(0, movies)).sum(1)


def train_epoch(model, optimiser, loader):
    """The loss asks each link to score above its own negatives."""
    total = 0.0
    for batch in loader:
        scores, count = model(batch), len(batch[RATES].input_id)
        loss = -torch.cat([scores[:count, None], scores[count:].view(count, -1)], 1).log_softmax(1)[:, 0].mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        total += loss.item()
    return total / len(loader)


def number_of_ratings(graph, side):
    """A score that is the number of training ratings at one end of a pair."""
    name = RATES[2 * side]
    counts = torch.as_tensor(graph[RATES].edge_index[side]).bincount(minlength=graph[name].num_nodes)
    return lambda batch: counts[batch[name].n_id[batch[RATES].edge_label_index[side]]]


def main(folder, epochs, seed):
    torch.manual_seed(seed)
    dataset = prepare(folder)
    options = {"batch_size": BATCH_SIZE, "attributes": [], "seed": seed, "to": "pyg"}
    training = gprep.LinkLoader(dataset, FANOUT, "train", negatives=TRAINING_NEGATIVES, shuffle=True, **options)
    valid, test = (gprep.LinkLoader(dataset, FANOUT, name, **options) for name in ("valid", "test"))
    model = Recommender(dataset[0])
    optimiser = torch.optim.Adam(model.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY)
    for epoch in range(epochs):
        loss, found = train_epoch(model, optimiser, training), ranks(valid, {"": model}, RATES)[""]
        print(f"epoch {epoch}: loss {loss:.4f}, valid MRR {(1 / found).mean():.3f}", flush=True)
    scorers = {
        "Source alone": number_of_ratings(dataset[0], 0),
        "Popularity": number_of_ratings(dataset[0], 1),
        "GraphSAGE": model,
    }
    report(ranks(test, scorers, RATES), NEGATIVES)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="the folder that has ratings.csv")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
