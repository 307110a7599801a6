"""Passes over batches, as trainers make them. Two ranks run it: python -m tests.support.epochs FOLDER."""

import gc
import json
import sys
from pathlib import Path

import lightning
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

import gprep
from tests.support.workers import signature

KINDS = ("nodes", "links", "graphs", "subset")


def batches_of(kind, folder, **options):
    """Six steps, over the datasets in `folder`, newly opened."""
    options = {"shuffle": True} | options
    if kind == "nodes":
        return gprep.NeighborLoader(folder / "graph", [2], "train", batch_size=10, **options)
    if kind == "links":
        return gprep.LinkLoader(folder / "graph", [2], batch_size=250, negatives=1, **options)
    dataset = gprep.open(folder / "graphs")
    return dataset.batches(5, "train", **options) if kind == "graphs" else dataset[10:].batches(5, **options)


def one_pass(batches):
    return [batch if isinstance(batch, str) else signature(batch) for batch in batches]


def in_data_loader(batches, **options):
    return DataLoader(batches, batch_size=None, collate_fn=signature, **options)


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.passes = torch.nn.Parameter(torch.ones(())), []

    def on_train_epoch_start(self):
        self.passes.append([])

    def transfer_batch_to_device(self, batch, *_):
        return one_pass([batch])[0]

    def training_step(self, batch):
        self.passes[-1].append(batch)
        return self.weight * 2

    def validation_step(self, batch):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(training, validation=None, **options):
    """The training batches of Lightning's three epochs."""
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    model = Recorder()
    lightning.Trainer(accelerator="cpu", max_epochs=3, **quiet, **options).fit(model, training, validation)
    return model.passes


def passes_of_rank(folder, rank):
    """Three passes of each kind. Rank 0 alone evaluates between them, on the same data with the same seed."""
    ours, found = {"rank": rank, "world_size": 2}, {}
    for kind in KINDS:
        direct, found[kind], found[f"{kind} in workers"] = batches_of(kind, folder, **ours), [], []
        workers = in_data_loader(batches_of(kind, folder, **ours), num_workers=2, persistent_workers=True)
        for _ in range(3):
            found[kind].append(one_pass(direct))
            found[f"{kind} in workers"].append(one_pass(workers))
            if rank == 0:
                one_pass(batches_of(kind, folder))
                signature(direct[0])
    dataset, found["calls"] = gprep.open(folder / "graphs"), []
    for _ in range(3):
        found["calls"].append(one_pass(dataset.batches(5, "train", shuffle=True, **ours)))
        if rank == 0:
            one_pass(dataset.batches(5, "train", shuffle=True))
            one_pass(dataset.batches(5, "valid", shuffle=True, **ours))
            len(dataset.batches(5, "train", shuffle=True, **ours))
    # Lightning shares the steps out itself, with a DistributedSampler.
    workers = in_data_loader(batches_of("nodes", folder), num_workers=2, persistent_workers=True)
    return found | {"lightning": fit(workers, strategy="ddp", devices=2)}


if __name__ == "__main__":
    dist.init_process_group("gloo")
    folder = Path(sys.argv[1])
    (folder / f"rank-{dist.get_rank()}.json").write_text(json.dumps(passes_of_rank(folder, dist.get_rank())))
    gc.collect()  # The trainer refers to the group, which would keep gloo's threads running into the exit.
    dist.destroy_process_group()
