"""Time SpMM beside torch, with its first call, on graphs with and without communities.

    python -m benchmarks.spmm GRAPH... [--device cuda] [--dim 100] [--reduce max] [--reorder]

A graph is "uniform" or "rmat", which are generated, or whatever `gprep prepare` takes. Every result is checked as by
`gprep bench-spmm`.
"""

import tempfile
from collections.abc import Iterator

import click
import numpy as np
import torch

import gprep
from gprep.bench.hardware import describe_hardware, summarise_hardware
from gprep.bench.spmm import compare, random_features, torch_threads
from gprep.bench.spmm_contenders import CONTENDERS, OURS, Case
from gprep.engine.device import resolve_device

SPARSE_CALLS = ("csr @ x", "sparse.mm(reduce)")
BAG = "embedding_bag"
HEADER = ("width", "reduce", "gprep", "spread", "first call", "torch sparse", "ratio", BAG, "ratio")
NODE_BITS, EDGES = 20, 25_000_000
# Graph500's chances of the four quadrants.
QUADRANTS = (0.57, 0.19, 0.19, 0.05)


def uniform(random: np.random.Generator) -> np.ndarray:
    return random.integers(0, 1 << NODE_BITS, (2, EDGES), np.int32)


def rmat(random: np.random.Generator) -> np.ndarray:
    """Skewed degrees (Chakrabarti, Zhan and Faloutsos, 2004), with the ids shuffled."""
    ends, by_percent = (
        np.zeros((2, EDGES), np.int32),
        np.arange(4, dtype=np.uint8).repeat([round(100 * p) for p in QUADRANTS]),
    )
    for _ in range(NODE_BITS):
        quadrants = by_percent[random.integers(0, 100, EDGES, np.uint8)]
        ends <<= 1
        ends[0] |= quadrants >> 1
        ends[1] |= quadrants & 1
    return random.permutation(1 << NODE_BITS).astype(np.int32)[ends]


GENERATED = {"uniform": uniform, "rmat": rmat}


def versions(source: str, reorder: bool, root: str) -> Iterator[tuple[str, gprep.CSR]]:
    start = source
    if source in GENERATED:
        start = gprep.write(gprep.Graph(1 << NODE_BITS, GENERATED[source](np.random.default_rng(0))), f"{root}/graph")
    dataset = gprep.prepare(start, root=root)
    yield source, dataset[0].csr()
    if reorder:
        yield f"{source}, reordered", gprep.reorder(dataset, root=root)[0].csr()


def time_row(adj: gprep.CSR, x: torch.Tensor, reduce: str, repeat: int) -> None:
    # So that the first call counts the check and the planning, but no compilation.
    gprep.spmm(gprep.CSR(adj.indptr[:2], adj.indices[: adj.indptr[1]], (1, adj.shape[1])), x, reduce)
    names = (OURS, *SPARSE_CALLS, *([BAG] if x.is_cuda or reduce == "sum" else []))
    ours, *peers = compare(Case(adj, x, reduce, False), repeat, [c for c in CONTENDERS if c.name in names])[1]
    cells = [ms(ours.median_seconds), f"{ours.spread:.0%}", ms(ours.first_call_seconds)]
    for group in (SPARSE_CALLS, [BAG]):
        best = min((peer.median_seconds for peer in peers if peer.name in group and peer.median_seconds), default=None)
        cells += [ms(best), f"{best / ours.median_seconds:.2f}x"] if best else ["-", "-"]
    show(x.shape[1], reduce, *cells)


def show(*cells: object) -> None:
    click.echo("".join(f"{cell!s:>{max(len(name), 7) + 2}}" for cell, name in zip(cells, HEADER, strict=True)))


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:.3g}" if seconds < 1 else f"{seconds * 1e3:.0f}"


@click.command(help=__doc__)
@click.argument("graphs", nargs=-1, required=True)
@click.option("--device", default="auto")
@click.option("--dim", "dims", multiple=True, default=[16, 100, 256], help="Feature width; repeatable.")
@click.option("--reduce", "reductions", multiple=True, default=["sum", "max"], help="Repeatable.")
@click.option("--reorder", is_flag=True, help="Time each graph after `gprep reorder` too.")
@click.option("--threads", type=click.IntRange(1))
@click.option("--repeat", default=3)
def main(
    graphs: tuple[str, ...],
    device: str,
    dims: tuple[int, ...],
    reductions: tuple[str, ...],
    reorder: bool,
    threads: int | None,
    repeat: int,
) -> None:
    target = resolve_device(device)
    with torch_threads(threads):
        click.echo(summarise_hardware(describe_hardware(target)))
        for source in graphs:
            with tempfile.TemporaryDirectory() as root:
                for name, adj in versions(source, reorder, root):
                    click.echo(f"\n{name}: {adj.shape[0]:,} nodes, {len(adj.indices):,} edges; median milliseconds")
                    show(*HEADER)
                    for dim in dims:
                        x = random_features(adj.shape[1], dim, torch.float32, target)
                        for reduce in reductions:
                            time_row(adj, x, reduce, repeat)


if __name__ == "__main__":
    main()
