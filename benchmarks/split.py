"""Time a link split with one negative for each held-out link, beside PyG's RandomLinkSplit in memory.

    python -m benchmarks.split products.zip

gprep's time is that of a whole process, from disk to disk, with --memory 1GiB. PyG's is that of the transform alone,
and it draws no training negatives either. gprep's result is checked in NumPy before anything is reported.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import click

from benchmarks.processes import measure, median

OURS = "gprep split {} --on edges --ratios 0.85,0.05,0.1 --undirected --negatives 1 --memory 1GiB -q --force"


@click.command(help=__doc__)
@click.argument("archive", type=click.Path(exists=True, path_type=Path))
@click.option("--repeat", default=3, help="Runs of gprep; the median is shown.")
def main(archive: Path, repeat: int) -> None:
    with tempfile.TemporaryDirectory() as work:
        os.environ["GPREP_ROOT"] = work
        dataset = measure("gprep import {} --name ogbn-products -q | gprep dedup -q", archive).output.strip()
        runs = []
        for _ in range(repeat + 1):  # The first compiles the kernels, and is checked.
            runs.append(measure(OURS, dataset))
            result = runs[-1].output.strip()
            if len(runs) == 1:
                sizes = measure("python -m benchmarks.step_peers check_links {} {}", result, dataset).output.split()
            shutil.rmtree(result)
        usage = median(runs[1:])
        print(f"{'gprep split':26} {usage}")
        if usage.peak > 1 << 30:
            sys.exit("That is over the budget.")
        peer = measure("python -m benchmarks.step_peers random_link_split {} 2>/dev/null", dataset)
        seconds, *peer_sizes = peer.output.split()
        if any(abs(int(ours) - int(theirs)) > 2 for ours, theirs in zip(sizes, peer_sizes, strict=True)):
            sys.exit(f"gprep's splits have {sizes} links, but PyG's have {peer_sizes}.")
        print(f"{'RandomLinkSplit, the call':26} {float(seconds):7.1f} s {'':16} {peer.peak / 2**20:7,.0f} MiB")
        print(f"gprep is {float(seconds) / usage.wall:.2f} times as fast.")


if __name__ == "__main__":
    main()
