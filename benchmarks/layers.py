"""Time blocks and inference beside PyG, with three SAGEConv layers of width 256.

    python -m benchmarks.layers {step,epoch,infer,whole} SOURCE [--name ogbn-products] [--device cuda]

SOURCE is a prepared dataset, or whatever `gprep prepare` takes, and so sets the size. It has `feat`, `label` and the
split "train". `epoch` and `infer` need pyg-lib, for PyG's NeighborLoader; .ci/interop makes an environment with it.
Results are compared with PyG's outside the timing.
"""

import statistics
import sys
import tempfile
from itertools import islice, pairwise
from pathlib import Path

import click
import numpy as np
import torch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import GCNConv, SAGEConv
from torch_geometric.utils import trim_to_layer

import gprep
from benchmarks.processes import measure
from gprep.bench.hardware import describe_hardware, summarise_hardware
from gprep.engine.device import resolve_device, timed
from gprep.units import parse_size

FANOUT, WIDTH, BATCH_SIZE, INFERENCE_BATCH_SIZE = [15, 10, 5], 256, 1024, 4096
# A process of its own, whose peak memory the kernel keeps apart from this one's.
INFER = """
import re, sys, time, torch, gprep
path, model, memory, out = sys.argv[1:]
first, second, third = torch.load(model, weights_only=False)
start = time.perf_counter()
gprep.infer(path, [first, torch.nn.ReLU(), second, torch.nn.ReLU(), third], memory=memory or None, out=out)
print(time.perf_counter() - start, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def model_for(dataset, device, kind=SAGEConv, **options):
    torch.manual_seed(0)
    classes = int(np.nanmax(dataset[0].node["label"])) + 1
    widths = dataset[0].node["feat"].shape[1], WIDTH, WIDTH, classes
    return nn.ModuleList(kind(*pair, **options) for pair in pairwise(widths)).to(device)


def forward(convs, x, layer):
    for depth, conv in enumerate(convs):
        x = layer(depth, conv, x.relu() if depth else x)
    return x


def on_blocks(convs, batch):
    blocks = gprep.blocks(batch)
    return forward(convs, batch.x, lambda depth, conv, x: blocks[depth](conv, x))


def on_all_edges(convs, batch):
    return forward(convs, batch.x, lambda depth, conv, x: conv(x, batch.edge_index))[: batch.batch_size]


def on_trimmed_edges(convs, batch):
    edge_index = batch.edge_index

    def layer(depth, conv, x):
        nonlocal edge_index
        x, edge_index, _ = trim_to_layer(depth, batch.num_sampled_nodes, batch.num_sampled_edges, x, edge_index)
        return conv(x, edge_index)

    return forward(convs, batch.x, layer)[: batch.batch_size]


def gradients(convs, out, labels):
    """With the output first."""
    loss = nn.functional.cross_entropy(out, labels[: len(out)].view(-1).long())
    return out.detach(), *torch.autograd.grad(loss, list(convs.parameters()))


def verify(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        if not (ours - theirs).abs().max() <= 0.002 * theirs.abs().max():
            sys.exit("gprep's result is not PyG's.")


def report(ours, peers):
    click.echo(f"{'gprep':42} {ours:9.3f} s")
    for name, seconds in peers.items():
        click.echo(f"{name:42} {seconds:9.3f} s {seconds / ours:7.2f}x")


def as_data(dataset):
    graph = dataset[0]
    tensors = {key: torch.from_numpy(np.array(graph.node[name])) for key, name in (("x", "feat"), ("y", "label"))}
    return Data(edge_index=torch.from_numpy(graph.edge_index).long(), **tensors)


def step(dataset, device, repeat, **_):
    """Forward and backward on batches that are already loaded. The first is checked, and not timed."""
    convs, ways = model_for(dataset, device), (on_blocks, on_all_edges, on_trimmed_edges)
    loader = gprep.NeighborLoader(dataset, FANOUT, "train", batch_size=BATCH_SIZE, shuffle=True, to="pyg")
    batches = [loader[number % len(loader)].to(device) for number in range(repeat + 1)]
    seconds, results = [], []
    for way in ways:
        runs = [timed(lambda b=b, way=way: gradients(convs, way(convs, b), b.y), device) for b in batches]
        results.append(runs[0][0])
        seconds.append(statistics.median(run[1] for run in runs[1:]))
    for expected in results[1:]:
        verify(results[0], expected)
    report(seconds[0], {"PyG, every layer on all edges": seconds[1], "PyG with trim_to_layer": seconds[2]})


def epoch(dataset, device, share, **_):
    """A whole pass of training. PyG's is scaled up from a share of its batches, with the better number of workers."""

    def train(loader, way):
        convs = model_for(dataset, device)
        optimiser = torch.optim.Adam(convs.parameters(), 0.003)
        for batch in loader:
            optimiser.zero_grad()
            out = way(convs, batch.to(device))
            nn.functional.cross_entropy(out, batch.y[: len(out)].view(-1).long()).backward()
            optimiser.step()

    store = gprep.FeatureStore.load(dataset, device, cache="100%" if device.type == "cuda" else None)
    loader = gprep.NeighborLoader(dataset, FANOUT, "train", batch_size=BATCH_SIZE, shuffle=True, store=store, to="pyg")
    convs, first = model_for(dataset, device), loader[0]
    verify(*(gradients(convs, way(convs, first), first.y) for way in (on_blocks, on_all_edges)))
    ours, steps = timed(lambda: train(loader, on_blocks), device)[1], max(1, round(share * len(loader)))
    data, seeds, theirs = as_data(dataset), torch.from_numpy(np.array(dataset.splits["train"])).long(), []
    for workers in (0, 2):
        options = {"batch_size": BATCH_SIZE, "shuffle": True, "num_workers": workers, "is_sorted": True}
        batches = iter(NeighborLoader(data, FANOUT, input_nodes=seeds, **options))
        theirs.append(timed(lambda b=batches: train(islice(b, steps), on_all_edges), device)[1] * len(loader) / steps)
    report(ours, {f"PyG, from {steps} of {len(loader)} batches": min(theirs)})


@torch.no_grad()
def infer(dataset, device, share, memory, **_):
    """From the dataset on disk to the result on disk. PyG's is in memory, and scaled up from a share of its batches."""
    convs, ours, results = model_for(dataset, device), {}, []
    with tempfile.TemporaryDirectory() as work:
        torch.save(convs, model := Path(work, "model.pt"))
        for budget in ("", memory):
            for _ in range(2):  # The first compiles the kernels for these widths.
                out = Path(work, "scored")
                seconds, peak = measure(
                    "python -c {} {} {} {} {}", INFER, dataset.path, model, budget, out
                ).output.split()
            ours[budget] = float(seconds), int(peak) << 10
            results.append(torch.from_numpy(np.array(gprep.open(out)[0].node["pred"])))
    data, adj_t = as_data(dataset), gprep.convert(dataset[0].csr(), "pyg").to(device)
    expected, sparse = timed(lambda: forward(convs, data.x.to(device), lambda _, conv, x: conv(x, adj_t)), device)
    verify(results, [expected.cpu()] * 2)
    structure = Data(edge_index=data.edge_index, num_nodes=data.num_nodes)
    loader = NeighborLoader(structure, [-1], batch_size=INFERENCE_BATCH_SIZE, is_sorted=True)
    steps, layerwise = max(1, round(share * len(loader))), 0.0

    def layer(conv, x):
        for batch in islice(loader, steps):
            conv(x[batch.n_id].to(device), batch.edge_index.to(device))[: batch.batch_size].relu().cpu()

    for conv in convs:
        x = torch.rand(data.num_nodes, conv.in_channels)
        layerwise += timed(lambda conv=conv, x=x: layer(conv, x), device)[1] * len(loader) / steps
    for budget, (seconds, peak) in ours.items():
        click.echo(f"\nWith memory={budget or None}, the process took {peak / 2**20:,.0f} MiB.")
        peers = {f"PyG layer-wise, from {steps} of {len(loader)} batches": layerwise, "PyG whole, with adj_t": sparse}
        report(seconds, peers)
    if device.type == "cpu" and ours[memory][1] > parse_size(memory):
        sys.exit("That is over the budget.")


def whole(dataset, device, repeat, **_):
    """Forward and backward of three GCNConv layers on the whole graph. PyG's cache their normalised adj_t."""
    data, block = as_data(dataset).to(device), gprep.Block(dataset)
    convs = model_for(dataset, device, GCNConv, cached=True)
    # With a sparse adj_t, PyG adds a second self-loop to a node that has one.
    sources, destinations = data.edge_index[:, data.edge_index[0] != data.edge_index[1]].cpu().numpy()
    adj_t = gprep.convert(gprep.Graph(data.num_nodes, [sources, destinations]).csr(), "pyg").to(device)
    seconds, results = [], []
    for layer in (lambda _, conv, x: block(conv, x), lambda _, conv, x: conv(x, adj_t)):
        runs = [
            timed(lambda layer=layer: gradients(convs, forward(convs, data.x, layer), data.y), device)
            for _ in range(repeat + 1)
        ]
        results.append(runs[0][0])
        seconds.append(statistics.median(run[1] for run in runs[1:]))
    verify(*results)
    report(seconds[0], {"PyG with a sparse adj_t": seconds[1]})


WORK = {work.__name__: work for work in (step, epoch, infer, whole)}


@click.command(help=__doc__)
@click.argument("work", type=click.Choice(WORK))
@click.argument("source")
@click.option("--name", help="The catalogue's name for an archive.")
@click.option("--device", default="cpu")
@click.option("--repeat", default=5, help="Timed runs of step and whole; the median is shown.")
@click.option("--share", default=0.03, help="The share of PyG's batches that epoch and infer time.")
@click.option("--memory", default="2GiB", help="The budget of infer's second run.")
def main(work: str, source: str, name: str | None, device: str, **options) -> None:
    target = resolve_device(device)
    click.echo(summarise_hardware(describe_hardware(target)))
    with tempfile.TemporaryDirectory() as root:
        prepared = Path(source, "manifest.json").exists()
        dataset = gprep.open(source) if prepared else gprep.prepare(source, name=name, root=root)
        click.echo(f"{dataset.num_nodes:,} nodes and {dataset.num_edges:,} edges. {WORK[work].__doc__}")
        WORK[work](dataset, target, **options)


if __name__ == "__main__":
    main()
