"""Time SpMM against its targets, on a graph as it is and after `reorder`.

    python -m benchmarks.spmm SOURCE [--name ogbn-products] [--device cuda] [--dim 100]

SOURCE is whatever `gprep prepare` takes. The targets are for products at its full size; on other graphs they are only
a yardstick. Every result is checked as by `gprep bench-spmm`.
"""

import tempfile
from collections.abc import Iterator
from typing import NamedTuple

import click
import torch

import gprep
from gprep.bench.hardware import describe_hardware, summarise_hardware
from gprep.bench.spmm import Result, compare, random_features, torch_threads
from gprep.bench.spmm_contenders import CONTENDERS, OURS, Case
from gprep.bench.timing import once
from gprep.kernels.device import resolve_device
from gprep.spmm.product import REDUCTIONS

SPARSE_CALLS = ("csr @ x", "sparse.mm(reduce)")
BAG = "embedding_bag"
# The width of the CPU's targets. At others the CPU times only sum and max, since torch takes minutes.
TARGET_WIDTH = 100
HEADER = ("width", "reduce", "gprep", "spread", "torch sparse", "speed-up", BAG, "reordered", "torch reordered")


class Row(NamedTuple):
    """Median seconds, or None for what was not run. `sparse` is torch's fastest sparse call."""

    ours: float
    spread: float
    sparse: float | None
    bag: float | None
    reordered: float
    sparse_reordered: float | None


def prepare_twice(source: str, name: str | None, **options) -> tuple[list[gprep.CSR], float, float]:
    """The matrix as prepared and as reordered, and the seconds that each step took."""
    gprep.reorder(gprep.prepare("demo", **options), **options)  # Compiles the kernels.
    prepared, preparing = once(lambda: gprep.prepare(source, name=name, **options), torch.device("cpu"))
    reordered, reordering = once(lambda: gprep.reorder(prepared, **options), torch.device("cpu"))
    return [dataset[0].csr() for dataset in (prepared, reordered)], preparing, reordering


def run(adj: gprep.CSR, x: torch.Tensor, reduce: str, repeat: int, *peers: str) -> dict[str, Result]:
    chosen = [contender for contender in CONTENDERS if contender.name in (OURS, *peers)]
    return {result.name: result for result in compare(Case(adj, x, reduce, False), repeat, chosen)[1]}


def fastest(results: dict[str, Result], *names: str) -> float | None:
    return min(filter(None, (result.median_seconds for name, result in results.items() if name in names)), default=None)


def time_row(matrices: list[gprep.CSR], x: torch.Tensor, reduce: str, repeat: int) -> Row:
    before = run(matrices[0], x, reduce, repeat, *SPARSE_CALLS, *([BAG] if x.is_cuda or reduce == "sum" else []))
    after = run(matrices[1], x, reduce, repeat, *(SPARSE_CALLS if x.is_cuda else ()))
    peers = fastest(before, *SPARSE_CALLS), fastest(before, BAG)
    return Row(fastest(before, OURS), before[OURS].spread, *peers, fastest(after, OURS), fastest(after, *SPARSE_CALLS))


def cpu_targets(rows: dict[str, Row], bfloat16: float) -> Iterator[tuple[str, float, float]]:
    for reduce, row in rows.items():
        yield f"{reduce} / torch's fastest sparse call", row.sparse / row.ours, 2
        yield f"{reduce} after reorder / torch before it", row.sparse / row.reordered, 5
    yield f"sum / {BAG}", rows["sum"].bag / rows["sum"].ours, 1
    yield "bfloat16 / our float32", rows["sum"].ours / bfloat16, 1.5


def gpu_targets(rows: dict[str, Row]) -> Iterator[tuple[str, float, float]]:
    yield "sum / cuSPARSE", rows["sum"].sparse / rows["sum"].ours, 1.2
    for reduce in ("min", "max"):
        yield f"{reduce} / our sum", rows["sum"].ours / rows[reduce].ours, 1 / 1.15


def show(*cells: object) -> None:
    click.echo("".join(f"{cell!s:>{max(len(name), 8) + 2}}" for cell, name in zip(cells, HEADER, strict=False)))


def ms(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds * 1e3:.4g}" if seconds < 1 else f"{seconds * 1e3:.0f}"


@click.command(help=__doc__)
@click.argument("source")
@click.option("--name", help="The catalogue name of an archive or folder.")
@click.option("--device", default="auto")
@click.option("--dim", "dims", multiple=True, default=[16, TARGET_WIDTH, 256], help="Feature width; repeatable.")
@click.option("--threads", type=click.IntRange(1))
@click.option("--repeat", default=3)
def main(source: str, name: str | None, device: str, dims: tuple[int, ...], threads: int | None, repeat: int) -> None:
    target = resolve_device(device)
    with tempfile.TemporaryDirectory() as root, torch_threads(threads):
        matrices, preparing, reordering = prepare_twice(source, name, root=root, threads=threads)
        targets = [(f"reorder ({reordering:.1f} s) / prepare ({preparing:.1f} s)", preparing / reordering, 1)]
        click.echo(summarise_hardware(describe_hardware(target)))
        click.echo(f"{matrices[0].shape[0]:,} nodes, {len(matrices[0].indices):,} edges; median milliseconds\n")
        show(*HEADER)
        for dim in dims:
            x, rows = random_features(matrices[0].shape[1], dim, torch.float32, target), {}
            in_full = x.is_cuda or dim == TARGET_WIDTH
            for reduce in REDUCTIONS if in_full else ("sum", "max"):
                rows[reduce] = row = time_row(matrices, x, reduce, repeat)
                speedup = f"{row.sparse / row.ours:.2f}x" if row.sparse else "-"
                show(dim, reduce, ms(row.ours), f"{row.spread:.0%}", ms(row.sparse), speedup, *map(ms, row[3:]))
            if in_full:
                bfloat16 = fastest(run(matrices[0], x.bfloat16(), "sum", repeat), OURS)
                show(dim, "bf16 sum", ms(bfloat16))
                reached = gpu_targets(rows) if x.is_cuda else cpu_targets(rows, bfloat16)
                targets += [(f"width {dim}: {label}", ratio, goal) for label, ratio, goal in reached]
    click.echo("\nSpeed as a multiple of the other's:")
    for label, ratio, goal in targets:
        click.echo(f"{label:56} {ratio:6.2f}x (target {goal:.2f}x){'' if ratio >= goal else ' MISSED'}")


if __name__ == "__main__":
    main()
