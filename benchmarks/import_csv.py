"""Time `gprep import` on a CSV file of random edges, beside `pyarrow.csv.read_csv` alone.

    python -m benchmarks.import_csv [--edges 60000000] [--memory 512MiB] [--folder DIR]

Each run is a new process that reads the file from the page cache, timed from start to exit. Arrow stops with a table
in memory; gprep checks the ids, writes a dataset and syncs it to disk.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.csv

import gprep
from gprep.model.indexing import spans
from gprep.units import format_size, parse_size

PEER = "pyarrow.csv.read_csv"
# ogbn-products has about this many stored edges for each node.
DEGREE = 25
# VmHWM, because the peak that wait4 reports includes that of the parent.
PROGRAM = """
import sys
try:
    {}
finally:
    print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def edge_blocks(count: int) -> Iterator[tuple[slice, np.ndarray]]:
    rng = np.random.default_rng(0)
    for start, stop in spans(count, 1 << 20):
        yield slice(start, stop), rng.integers(count // DEGREE + 1, size=(2, stop - start))


def write_csv(path: Path, count: int) -> None:
    with path.open("wb") as stream:
        stream.write(b"src,dst\n")
        for _, ends in edge_blocks(count):
            table = pa.table(list(ends), ["src", "dst"])
            pyarrow.csv.write_csv(table, stream, pyarrow.csv.WriteOptions(include_header=False))
        stream.flush()
        os.fsync(stream.fileno())  # Or its writing would compete with the first runs.


def check(folder: Path, count: int) -> None:
    edge_index = gprep.open(folder)[0].edge_index
    if edge_index.shape != (2, count) or any((edge_index[:, rows] != ends).any() for rows, ends in edge_blocks(count)):
        sys.exit("gprep gave the wrong edges.")


def run(statement: str, *args: object) -> tuple[float, int]:
    """The seconds and the peak resident bytes of a process."""
    command = [sys.executable, "-c", PROGRAM.format(statement), *map(str, args)]
    start = time.perf_counter()
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
    return time.perf_counter() - start, int(done.stdout.split()[-1]) << 10


@click.command(help=__doc__)
@click.option("--edges", default=60_000_000, help="Rows of the file.")
@click.option("--memory", type=parse_size, default="512MiB", help="gprep's budget.")
@click.option("--repeat", default=5, help="Runs of each contender after a warm-up; the median is shown.")
@click.option("--folder", type=click.Path(exists=True), help="Where to work.  [default: the temporary folder]")
def main(edges: int, memory: int, repeat: int, folder: str | None) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        source, out = Path(scratch, "edges.csv"), Path(scratch, "out")
        write_csv(source, edges)
        flags = ("--out", out, "--root", Path(scratch, "root"), "--memory", memory, "--quiet")
        contenders = {
            PEER: ("import pyarrow.csv; pyarrow.csv.read_csv(sys.argv[1])", source),
            "gprep import": ("from gprep.cli import main; main()", "import", source, *flags),
        }
        rounds = []
        for _ in range(1 + repeat):  # Taking turns spreads any drift of the machine over both.
            shutil.rmtree(out, ignore_errors=True)
            rounds.append({name: run(*command) for name, command in contenders.items()})
        check(out, edges)
        cores = len(os.sched_getaffinity(0))
        print(f"{edges:,} edges, {format_size(source.stat().st_size)}, {cores} cores, --memory {format_size(memory)}")
    seconds = {name: [results[name][0] for results in rounds[1:]] for name in contenders}
    for name, times in seconds.items():
        median, peak = statistics.median(times), max(results[name][1] for results in rounds[1:])
        ratio = median / statistics.median(seconds[PEER])
        print(f"  {name:22} {median:6.2f} s ({min(times):.2f} to {max(times):.2f})  {ratio:5.2f}x  {format_size(peak)}")


if __name__ == "__main__":
    main()
