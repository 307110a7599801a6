"""Partition into 8 parts beside pymetis, and count the rows that a sampled epoch gathers from other ranks.

    python -m benchmarks.partition products.zip
    python -m benchmarks.partition products.zip --no-peer --memory 1GiB

gprep's time is that of a whole process, which also renumbers and shards the graph and its features. METIS's is that of
the call alone, on arrays that are already loaded. Both cuts are counted again from the input before they are reported.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import click

from benchmarks.processes import measure, median
from gprep.units import parse_size

PEERS = "python -m benchmarks.partition_peers"


@click.command(help=__doc__)
@click.argument("source", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--name", default="ogbn-products", help="The name to import an archive under. A dataset is used as it is."
)
@click.option("--repeat", default=3, help="Runs of gprep; the median is shown.")
@click.option("--memory", default="1GiB", help="gprep's budget.")
@click.option("--peer/--no-peer", default=True, help="Run METIS, which holds the whole graph.")
def main(source: Path, name: str, repeat: int, memory: str, peer: bool) -> None:
    with tempfile.TemporaryDirectory() as work:
        os.environ["GPREP_ROOT"], dataset = work, str(source)
        if not (source / "manifest.json").exists():
            dataset = measure("gprep import {} --name {} -q | gprep dedup -q", source, name).output.strip()
        runs, result = [], None
        for _ in range(repeat + 1):  # The first compiles the kernels.
            if result:
                shutil.rmtree(result)
            runs.append(measure("gprep partition {} --parts 8 --memory {} -q --force", dataset, memory))
            result = runs[-1].output.strip()
        usage = median(runs[1:])
        cut, balance = map(float, measure(f"{PEERS} check {{}} {{}}", result, dataset).output.split())
        print(f"{'gprep partition':16} {usage}  cut {cut:.4f}  balance {balance:.3f}", flush=True)
        if usage.peak > parse_size(memory):
            sys.exit("That is over the budget.")
        if peer:
            metis = measure(f"{PEERS} metis {{}}", dataset)
            seconds, their_cut, balance = map(float, metis.output.split())
            figures = f"{seconds:7.1f} s {'':16} {metis.peak / 2**20:7,.0f} MiB"
            print(f"{'METIS, the call':16} {figures}  cut {their_cut:.4f}  balance {balance:.3f}")
            print(
                f"gprep is {seconds / usage.wall:.2f} times as fast, in {usage.peak / metis.peak:.2f} of the memory, "
                f"with {cut / their_cut:.3f} times the cut."
            )
        print(measure(f"{PEERS} crossing {{}}", result).output, end="")


if __name__ == "__main__":
    main()
