"""Predict whom a user writes to next, from a log of messages with the columns src, dst and time, in Unix seconds.

Usage: python examples/temporal.py CollegeMsg.txt

It trains on the first 70% of the messages. Each of the last 15% is ranked among 19 users whom its sender never has a
message with, from what had happened until then. It needs gprep[pyg].
"""

import argparse

import torch
from ranking import ranks, report
from torch import nn
from torch_geometric.nn import GINEConv

import gprep

WIDTH, FANOUT, NEGATIVES = 32, [10], 19
BATCH_SIZE, LEARNING_RATE = 512, 0.005
SECOND = 10**6


def prepare(path):
    """Messages pass both ways in the graph, and a link still goes from its sender."""
    messages = gprep.dedup(gprep.import_(path, time_unit="s"), undirected=True)
    return gprep.split(messages, on="edges", by="time", ratios=(0.7, 0.15, 0.15), undirected=True, negatives=NEGATIVES)


class Predictor(nn.Module):
    """A user is described by its latest messages: how long ago, which way, and whether with the pair's other end.

    It learns nothing by id, so it serves the users who join after training as well.
    """

    def __init__(self):
        super().__init__()
        self.conv = GINEConv(nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU()), edge_dim=3, aggr="max")
        self.score = nn.Sequential(nn.Linear(3 * WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))

    def forward(self, batch):
        (block,), (neighbours, seeds) = gprep.blocks(batch), batch.edge_index
        partners = torch.empty(block.num_dst, dtype=torch.int64)
        partners[batch.edge_label_index] = batch.n_id[batch.edge_label_index.flip(0)]
        recency = 1 - ((batch.seed_time[seeds] - batch.time) / SECOND).log1p() / 16
        edge_attr = torch.stack([recency, batch.is_reverse, batch.n_id[neighbours] == partners[seeds]], 1)
        h = block(self.conv, torch.zeros(block.num_src, WIDTH), edge_attr)
        senders, receivers = (h.index_select(0, ends) for ends in batch.edge_label_index)
        return self.score(torch.cat([senders, receivers, senders * receivers], 1)).view(-1)


def latest_message(side):
    """A score that is the time of the latest message at one end of a pair."""

    def score(batch):
        latest = torch.zeros_like(batch.seed_time).scatter_reduce(0, batch.edge_index[1], batch.time, "amax")
        return latest[batch.edge_label_index[side]]

    return score


def train_epoch(model, optimiser, loader):
    total = 0.0
    for batch in loader:
        loss = nn.functional.binary_cross_entropy_with_logits(model(batch), batch.edge_label)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        total += loss.item()
    return total / len(loader)


def main(path, epochs, seed):
    torch.manual_seed(seed)
    dataset = prepare(path)
    options = {"before": "time", "newest": True, "batch_size": BATCH_SIZE, "seed": seed, "to": "pyg"}
    training = gprep.LinkLoader(dataset, FANOUT, "train", negatives=1, shuffle=True, **options)
    valid, test = (gprep.LinkLoader(dataset, FANOUT, name, **options) for name in ("valid", "test"))
    model = Predictor()
    optimiser = torch.optim.Adam(model.parameters(), LEARNING_RATE)
    for epoch in range(epochs):
        loss, found = train_epoch(model, optimiser, training), ranks(valid, {"": model})[""]
        print(f"epoch {epoch}: loss {loss:.4f}, valid MRR {(1 / found).mean():.3f}", flush=True)
    scorers = {"Source alone": latest_message(0), "Recently active": latest_message(1), "GINE": model}
    report(ranks(test, scorers), NEGATIVES)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", help="the log of messages")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
