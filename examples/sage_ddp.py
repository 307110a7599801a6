"""Train the GraphSAGE of sage.py on several GPUs, each of which holds one part of the graph's features.

Usage: torchrun --nproc-per-node 4 --master-addr 127.0.0.1 examples/sage_ddp.py \\
           "$(gprep prepare demo | gprep partition --parts 4 --balance train)"

The dataset is one plain graph whose nodes have a class. It needs gprep[pyg]. Without GPUs it runs on the CPU.
"""

import argparse
import os
from datetime import timedelta
from itertools import pairwise

import torch
import torch.distributed as dist
from torch import nn
from torch_geometric.nn import SAGEConv

import gprep

FANOUT, WIDTH, DROPOUT = [15, 10, 5], 256, 0.5
LEARNING_RATE = 0.003


class Sage(nn.Module):
    def __init__(self, features, classes):
        super().__init__()
        widths = [features, *[WIDTH] * (len(FANOUT) - 1), classes]
        self.convs = nn.ModuleList(SAGEConv(*pair) for pair in pairwise(widths))

    def forward(self, x, blocks):
        for depth, (conv, block) in enumerate(zip(self.convs, blocks, strict=True)):
            x = block(conv, nn.functional.dropout(x.relu(), DROPOUT, self.training) if depth else x)
        return x


def predict(model, batch):
    """The scores and the labels of a batch's seeds."""
    return model(batch.x.float(), gprep.blocks(batch)), batch.y[: batch.batch_size].view(-1).long()


def train(dataset, device, cache, epochs, batch_size):
    """Yield the validation accuracy after each epoch, and the share of rows that came from other ranks."""
    store = gprep.FeatureStore.load(dataset, device, cache=cache, attributes=["feat", "label"], group=dist.group.WORLD)
    options = {"batch_size": batch_size, "store": store, "to": "pyg"}
    training = gprep.NeighborLoader(dataset, FANOUT, "train", shuffle=True, **options)
    validation = gprep.NeighborLoader(dataset, FANOUT, "valid", **options)
    classes = store["node", "label"].nan_to_num().max().long() + 1  # Without an index, a rank gets its own rows.
    dist.all_reduce(classes, dist.ReduceOp.MAX)
    model = nn.parallel.DistributedDataParallel(Sage(dataset[0].node["feat"].shape[1], int(classes)).to(device))
    optimiser = torch.optim.Adam(model.parameters(), LEARNING_RATE)
    for _ in range(epochs):
        model.train()
        for batch in training:
            optimiser.zero_grad()
            nn.functional.cross_entropy(*predict(model, batch)).backward()
            optimiser.step()
        model.eval()
        with torch.no_grad():
            right = torch.cat([s.argmax(1) == labels for s, labels in (predict(model, batch) for batch in validation)])
        totals = torch.stack([right.sum(), right.new_tensor(len(right), dtype=torch.int64)])
        dist.all_reduce(totals)
        yield (totals[0] / totals[1]).item(), store.stats(reset=True)["remote"]["hit_rate"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=gprep.open, help="the path that `gprep partition` prints")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--cache", help="most to put on each device: a size (4GiB) or a share (0.2)")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--batch-size", type=int, default=1024, help="for each rank")
    arguments = parser.parse_args()
    if arguments.device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if arguments.device == "cuda" else "gloo", timeout=timedelta(minutes=5))
    torch.manual_seed(dist.get_rank())
    for epoch, (accuracy, fetched) in enumerate(train(**vars(arguments))):
        if dist.get_rank() == 0:
            print(f"epoch {epoch}: fetched {fetched:.0%} of the rows, validation accuracy {accuracy:.3f}", flush=True)
    dist.destroy_process_group()
