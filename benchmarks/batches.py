"""A shuffled epoch of ogbg-molhiv beside PyG's DataLoader, and the same at ten times as many graphs.

Usage: python -m benchmarks.batches PATH/TO/ogbg_molhiv
"""

import argparse
import itertools
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import torch
from torch_geometric.loader import DataLoader

import gprep
from gprep.bench.hardware import describe_hardware, summarise_hardware
from gprep.bench.timing import Timing, measure
from tests.support.pyg_reference import ogb_pyg_dataset

CPU = torch.device("cpu")
BATCH_SIZE = 32
GROWTH = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="the dataset's folder, as OGB's archive unpacks")
    parser.add_argument("--name", default="ogbg-molhiv", help="its name in OGB's catalogue")
    parser.add_argument("--repeat", type=int, default=5, help="timed runs of each case, after a warm-up")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        compare(options.folder, options.name, Path(scratch), options.repeat)


def compare(folder: Path, name: str, scratch: Path, repeat: int) -> None:
    reference = ogb_pyg_dataset(folder, name, scratch)
    fetched = gprep.import_(folder, name=name, root=scratch)
    small = gprep.shard(fetched, root=scratch)
    large = gprep.write((graph for _ in range(GROWTH) for graph in small), scratch / "large")
    verify(small, reference)
    epochs = itertools.count()

    def epoch(dataset: gprep.Dataset, framework: str) -> Iterable:
        batches = dataset.batches(BATCH_SIZE, shuffle=True, epoch=next(epochs))
        return (gprep.convert(batch, framework) for batch in batches)

    def timed(batches: Callable[[], Iterable]) -> Timing:
        return measure(lambda: sum(1 for _ in batches()), CPU, repeat)

    print(summarise_hardware(describe_hardware(CPU)))
    print(f"{name}: {len(small):,} graphs in {len(small.shards)} shards, shuffled, {BATCH_SIZE} to a batch")
    containers = {"PyG, OGB's dataset": reference, "PyG, a list of Data": list(reference)}
    peers = {
        label: timed(partial(DataLoader, graphs, BATCH_SIZE, shuffle=True)) for label, graphs in containers.items()
    }
    for label, timing in peers.items():
        report(label, timing)
    peer = min(peers.values(), key=lambda timing: timing.median)
    tensors = timed(lambda: epoch(small, "torch"))
    report("torch tensors", tensors, f"{peer.median / tensors.median:.1f} times as fast")
    objects = timed(lambda: epoch(small, "pyg"))
    report("PyG Batch objects", objects, f"{peer.median / objects.median:.1f} times as fast")
    loader = timed(lambda: torch.utils.data.DataLoader(small, BATCH_SIZE, shuffle=True, collate_fn=to_torch))
    report("torch's DataLoader", loader, f"{peer.median / loader.median:.1f} times as fast")

    print(f"{GROWTH} times the graphs: {len(large):,} in {len(large.shards)} shards")
    grown = timed(lambda: epoch(large, "torch"))
    report("torch tensors", grown, f"{grown.median / GROWTH / tensors.median:.2f} times as long a batch")
    # A manifest lists files and not graphs, so the two are also opened with as many shards each.
    alike = gprep.shard(large, count=len(small.shards), root=scratch)
    base = measure(lambda: gprep.open(small.path), CPU, repeat)
    for dataset in (alike, large):
        opening = measure(lambda path=dataset.path: gprep.open(path), CPU, repeat)
        report(f"open, {len(dataset.shards)} shards", opening, f"{opening.median / base.median:.2f} times as long")


def to_torch(graphs: list[gprep.Graph]) -> gprep.Batch:
    return gprep.convert(gprep.collate(graphs), "torch")


def verify(dataset: gprep.Dataset, reference: object) -> None:
    for batch, expected in zip(dataset.batches(BATCH_SIZE), DataLoader(reference, BATCH_SIZE), strict=True):
        actual = gprep.convert(batch, "pyg")
        for key in ("x", "edge_index", "edge_attr", "y", "batch", "ptr"):
            torch.testing.assert_close(actual[key], expected[key], rtol=0, atol=0, equal_nan=True)


def report(label: str, timing: Timing, verdict: str = "") -> None:
    print(f"  {label:<20} {timing.median * 1e3:>9.2f} ms  spread {timing.spread:>4.0%}  {verdict}")


if __name__ == "__main__":
    main()
