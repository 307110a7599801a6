"""Predict links of ogbl-ddi with GraphSAGE, with the settings of OGB's baseline and OGB's evaluator.

Usage: python examples/ddi.py "$(gprep prepare ogbl-ddi)"

Like that baseline, it runs each step on the whole graph, with the training links in it. It needs gprep[pyg].
"""

import argparse

import numpy as np
import torch
from torch import nn
from torch_geometric.nn import SAGEConv

import gprep

WIDTH, DROPOUT = 256, 0.5
BATCH_SIZE, LEARNING_RATE = 64 * 1024, 0.005
# Pairs are scored this many at a time, so that their rows stay in the processor's cache. The gradient is the same.
CHUNK = 2048


class Sage(nn.Module):
    """The drugs have no features, so each has a learnt vector."""

    def __init__(self, dataset):
        super().__init__()
        self.whole = gprep.Block(dataset)
        self.table = nn.Parameter(nn.init.xavier_uniform_(torch.empty(dataset.num_nodes, WIDTH)))
        self.convs = nn.ModuleList(SAGEConv(WIDTH, WIDTH) for _ in range(2))

    def forward(self):
        h = self.whole(self.convs[0], self.table).relu()
        return self.whole(self.convs[1], nn.functional.dropout(h, DROPOUT, self.training))


class Predictor(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(WIDTH, WIDTH), nn.ReLU(inplace=True), nn.Dropout(DROPOUT), nn.Linear(WIDTH, 1))

    def forward(self, h, pairs):
        return super().forward(h.index_select(0, pairs[0]) * h.index_select(0, pairs[1])).view(-1)


def train_step(sage, predictor, optimiser, batch):
    """The loss is the links' mean plus the negatives' mean."""
    optimiser.zero_grad()
    h = sage()[batch.n_id]
    states, total = h.detach().requires_grad_(), 0.0
    for pairs, labels in zip(batch.edge_label_index.split(CHUNK, 1), batch.edge_label.split(CHUNK), strict=True):
        loss = nn.functional.binary_cross_entropy_with_logits(predictor(states, pairs), labels, reduction="sum")
        (loss / len(batch.input_id)).backward()
        total += loss.item()
    h.backward(states.grad)
    for part in (sage.table, sage.convs.parameters(), predictor.parameters()):
        nn.utils.clip_grad_norm_(part, 1.0)
    optimiser.step()
    return total / len(batch.input_id)


@torch.no_grad()
def hits(h, predictor, split, evaluator):
    links, negatives = (
        torch.cat([predictor(h, pairs) for pairs in torch.tensor(split[field]).T.split(CHUNK, 1)])
        for field in ("edge", "edge_neg")
    )
    return evaluator.eval({"y_pred_pos": links, "y_pred_neg": negatives})["hits@20"]


def main(dataset, epochs, every, seed):
    torch.manual_seed(seed)
    options = {"batch_size": BATCH_SIZE, "shuffle": True, "seed": seed, "hide": False, "to": "torch"}
    # Pairs alone, with no neighbours. The baseline's negatives have two random ends.
    training = gprep.LinkLoader(dataset, [], "train", negatives=1, corrupt="both", **options)
    sage, predictor, evaluator = Sage(dataset), Predictor(), dataset.evaluator()
    model = nn.ModuleList([sage, predictor])
    optimiser, scores = torch.optim.Adam(model.parameters(), LEARNING_RATE), []
    for epoch in range(epochs):
        model.train()
        line = f"epoch {epoch}: loss {np.mean([train_step(sage, predictor, optimiser, b) for b in training]):.4f}"
        if (epoch + 1) % every == 0 or epoch + 1 == epochs:
            model.eval()
            scores.append([hits(sage(), predictor, dataset.splits[name], evaluator) for name in ("valid", "test")])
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
