"""Predict links of ogbl-ddi with GraphSAGE, with the settings of OGB's baseline and OGB's evaluator.

Usage: python examples/ddi.py "$(gprep prepare ogbl-ddi)"

Like that baseline, it takes every neighbour, and leaves the training links in the graph. It needs nothing but gprep.
"""

import argparse

import numpy as np
import torch
from torch import nn

import gprep

FANOUT, WIDTH, DROPOUT = [-1, -1], 256, 0.5
BATCH_SIZE, LEARNING_RATE = 64 * 1024, 0.005
# Pairs are scored this many at a time, so that their rows stay in the processor's cache. The gradient is the same.
CHUNK = 2048


class Sage(nn.Module):
    """The drugs have no features, so each has a learnt vector."""

    def __init__(self, num_nodes):
        super().__init__()
        self.table = nn.Embedding(num_nodes, WIDTH)
        nn.init.xavier_uniform_(self.table.weight)
        self.neighbours = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in FANOUT)
        self.roots = nn.ModuleList(nn.Linear(WIDTH, WIDTH, bias=False) for _ in FANOUT)

    def forward(self, batch):
        # A batch's edges are sorted by destination, so they are a CSR matrix as they are.
        sources, destinations = batch.edge_index.numpy()
        indptr = destinations.searchsorted(np.arange(batch.num_nodes + 1))
        adjacency, h = gprep.CSR(indptr, sources, (batch.num_nodes, batch.num_nodes)), self.table(batch.n_id)
        for done, (neighbours, root) in enumerate(zip(self.neighbours, self.roots, strict=True)):
            if done:
                h = nn.functional.dropout(h.relu(), DROPOUT, self.training)
            h = neighbours(gprep.spmm(adjacency, h, reduce="mean")) + root(h)
        return h


class Predictor(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(WIDTH, WIDTH), nn.ReLU(inplace=True), nn.Dropout(DROPOUT), nn.Linear(WIDTH, 1))

    def forward(self, h, pairs):
        return super().forward(h.index_select(0, pairs[0]) * h.index_select(0, pairs[1])).view(-1)


def train_step(sage, predictor, optimiser, batch):
    """The loss is the links' mean plus the negatives' mean."""
    optimiser.zero_grad()
    h = sage(batch)
    states, total = h.detach().requires_grad_(), 0.0
    for pairs, labels in zip(batch.edge_label_index.split(CHUNK, 1), batch.edge_label.split(CHUNK), strict=True):
        loss = nn.functional.binary_cross_entropy_with_logits(predictor(states, pairs), labels, reduction="sum")
        (loss / len(batch.input_id)).backward()
        total += loss.item()
    h.backward(states.grad)
    for part in (sage.table, nn.ModuleList([sage.neighbours, sage.roots]), predictor):
        nn.utils.clip_grad_norm_(part.parameters(), 1.0)
    optimiser.step()
    return total / len(batch.input_id)


@torch.no_grad()
def hits(sage, predictor, loader, evaluator):
    scores, labels = [], []
    for batch in loader:
        h = sage(batch)
        scores += [predictor(h, pairs) for pairs in batch.edge_label_index.split(CHUNK, 1)]
        labels.append(batch.edge_label)
    scores, is_link = torch.cat(scores), torch.cat(labels) == 1
    return evaluator.eval({"y_pred_pos": scores[is_link], "y_pred_neg": scores[~is_link]})["hits@20"]


def main(dataset, epochs, every, seed):
    torch.manual_seed(seed)
    options = {"batch_size": BATCH_SIZE, "hide": False, "to": "torch"}
    training = gprep.LinkLoader(dataset, FANOUT, "train", negatives=1, shuffle=True, seed=seed, **options)
    held_out = [gprep.LinkLoader(dataset, FANOUT, split, **options) for split in ("valid", "test")]
    sage, predictor, evaluator = Sage(dataset.num_nodes), Predictor(), dataset.evaluator()
    model = nn.ModuleList([sage, predictor])
    optimiser, scores = torch.optim.Adam(model.parameters(), LEARNING_RATE), []
    for epoch in range(epochs):
        model.train()
        line = f"epoch {epoch}: loss {np.mean([train_step(sage, predictor, optimiser, b) for b in training]):.4f}"
        if (epoch + 1) % every == 0 or epoch + 1 == epochs:
            model.eval()
            scores.append([hits(sage, predictor, loader, evaluator) for loader in held_out])
            valid, test = max(scores, key=lambda pair: pair[0])
            line += f", valid Hits@20 {scores[-1][0]:.4f}; best valid {valid:.4f}, its test Hits@20 {test:.4f}"
        print(line, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=gprep.open, help="the path that `gprep prepare ogbl-ddi` prints")
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--every", type=int, default=5, help="epochs between evaluations")
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
