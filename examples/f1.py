"""Train a typed GraphSAGE on a task whose labels are numbers, such as RelBench's driver-position.

Usage: python examples/f1.py "$(gprep run FOLDER/f1.toml)" --seeds 5

docs/guides/tasks.md says how to prepare FOLDER. It needs gprep[pyg], and no pyg-lib.
"""

import argparse
import copy

import numpy as np
import torch
from torch import nn
from torch_geometric.nn import HeteroConv, SAGEConv

import gprep

FANOUT, WIDTH = [8, 8], 32
BATCH_SIZE, LEARNING_RATE = 256, 0.005
DAY = 86_400_000_000
HALF_LIVES = torch.tensor([15.0, 60.0, 240.0, 960.0]) * DAY


class Model(nn.Module):
    """A row's input is its features and how long before the seed it appeared. The output is added to `median`."""

    def __init__(self, dataset, target, median):
        super().__init__()
        self.target, self.median = target, median
        self.inputs = nn.ModuleDict({name: nn.LazyLinear(WIDTH) for name in dataset.node_types})
        self.convs = nn.ModuleList(
            HeteroConv({name: SAGEConv(WIDTH, WIDTH) for name in dataset.edge_types}) for _ in FANOUT
        )
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in FANOUT)
        self.head = nn.Linear(WIDTH, 1)

    def forward(self, batch):
        x = {}
        for name, linear in self.inputs.items():
            rows, columns = batch[name], [batch[name].x]
            if "time" in rows:
                age = batch[self.target].seed_time[rows.batch] - rows.time
                columns.append(torch.exp2(-age[:, None] / HALF_LIVES))
            x[name] = linear(torch.cat(columns, dim=1)).relu()
        for conv, norm, block in zip(self.convs, self.norms, gprep.blocks(batch), strict=True):
            x = {name: norm(rows).relu() for name, rows in block(conv, x).items()}
        return self.head(x[self.target]).view(-1) + self.median


@torch.no_grad()
def mean_error(model, loader):
    return torch.cat([model(batch) - batch[model.target].y for batch in loader]).abs().mean().item()


def train(dataset, name, epochs, seed):
    """The mean absolute errors of the epoch that does best in validation."""
    torch.manual_seed(seed)
    task = dataset.tasks[name]

    def loader(split, **options):
        options |= {"batch_size": BATCH_SIZE, "newest": True, "attributes": ["feat", "time"], "to": "pyg"}
        return gprep.NeighborLoader(dataset, FANOUT, split, task=name, **options)

    training, validation = loader("train", shuffle=True, seed=seed), loader("valid")
    model = Model(dataset, task.type, float(np.median(task["train"]["label"])))
    optimiser, best = torch.optim.Adam(model.parameters(), LEARNING_RATE), (np.inf, None)
    for _ in range(epochs):
        for batch in training:
            optimiser.zero_grad()
            nn.functional.l1_loss(model(batch), batch[task.type].y).backward()
            optimiser.step()
        if (error := mean_error(model, validation)) < best[0]:
            best = error, copy.deepcopy(model.state_dict())
    model.load_state_dict(best[1])
    # Times that are given take the place of the task's, so these rows see past its `until`.
    informed = loader("test", before=task["test"]["time"])
    return {
        "valid": best[0],
        "test without until": mean_error(model, informed),
        "test": mean_error(model, loader("test")),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=gprep.open, help="the path that `gprep run` prints")
    parser.add_argument("--task", default="driver-position")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--seeds", type=int, default=1)
    args, runs = parser.parse_args(), []
    task = args.dataset.tasks[args.task]
    median = np.median(np.concatenate([task["train"]["label"], task["valid"]["label"]]))
    print(f"the median of train and valid: test {np.abs(task['test']['label'] - median).mean():.3f}")
    for seed in range(args.seeds):
        runs.append(train(args.dataset, args.task, args.epochs, seed))
        print(f"seed {seed}:", ", ".join(f"{split} {error:.3f}" for split, error in runs[-1].items()), flush=True)
    for split in runs[0]:
        errors = [run[split] for run in runs]
        print(f"{split}: deviation {np.std(errors):.3f}, mean {np.mean(errors):.3f}")
