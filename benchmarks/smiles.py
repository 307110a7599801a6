"""Time SMILES to shards beside a loop over OGB's smiles2graph, and compare peak memory at ten times the molecules.

    python -m benchmarks.smiles ogbg_molhiv/mapping/mol.csv.gz [--rows N]

Each side is a whole process. The loop keeps its graphs in memory and writes nothing. Both pass over the SMILES that
RDKit refuses. gprep's shards are compared with the loop's graphs before anything is reported. A peak is the most that
a process and its workers held together.
"""

import csv
import gzip
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

import click
import psutil

RECIPE = '[source]\npath = "{}"\nsmiles = "smiles"\nlabel = "label"\nskip_invalid = true\n[[steps]]\nname = "shard"\n'
SAMPLE_SECONDS = 0.1


def loop(table: str, shards: str = "") -> None:
    """The peer. Given gprep's `shards`, it also checks them."""
    from gprep.optional import import_ogb

    smiles2graph, graphs = import_ogb("ogb.utils.mol").smiles2graph, []
    with Path(table).open() as stream:
        for row in csv.DictReader(stream):
            with suppress(AttributeError):  # RDKit gave None.
                graphs.append((smiles2graph(row["smiles"]), float(row["label"] or "nan")))
    if shards:
        import numpy as np

        import gprep

        for ours, (theirs, label) in zip(gprep.open(shards), graphs, strict=True):
            pairs = (ours.edge_index, "edge_index"), (ours.node["feat"], "node_feat"), (ours.edge["feat"], "edge_feat")
            assert all(np.array_equal(values, theirs[name]) for values, name in pairs)
            assert np.array_equal(ours.graph["label"], label, equal_nan=True)


def measure(*args: object) -> tuple[float, float]:
    """The seconds and the peak MiB of Python with these arguments."""
    os.sync()
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as log:
        job = psutil.Popen([sys.executable, *map(str, args)], stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        while job.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(process.memory_info().rss for process in (job, *job.children())))
            time.sleep(SAMPLE_SECONDS)
        if job.returncode:
            log.seek(0)
            sys.exit(f"Failed: {args}\n{log.read().decode()[-2000:]}")
    return time.perf_counter() - start, peak / 2**20


@click.command(help=__doc__)
@click.argument("molecules", type=click.Path(exists=True))
@click.option("--rows", type=int, help="Use only the first so many molecules.")
@click.option("--repeat", default=3, help="Runs of each side; the median is shown.")
def main(molecules: str, rows: int | None, repeat: int) -> None:
    with gzip.open(molecules, "rt") as stream:
        lines = [
            f"{row['smiles'].strip()},{next(iter(row.values()))}\n" for row in islice(csv.DictReader(stream), rows)
        ]
    with tempfile.TemporaryDirectory() as work:
        os.environ["GPREP_ROOT"] = work
        table, shards = Path(work, "molecules.csv"), Path(work, "shards")
        Path(work, "recipe.toml").write_text(RECIPE.format(table.name))
        ours = "-m", "gprep", "run", Path(work, "recipe.toml"), "--out", shards, "--force", "-q"
        theirs = "-c", "import sys; from benchmarks.smiles import loop; loop(*sys.argv[1:])", table

        table.write_text("smiles,label\n" + "".join(lines))
        measure(*ours)
        measure(*theirs, shards)
        runs = [(measure(*ours), measure(*theirs)) for _ in range(repeat)]
        once, peer = (sorted(side)[(repeat - 1) // 2] for side in zip(*runs, strict=True))
        table.write_text("smiles,label\n" + "".join(lines) * 10)
        tenfold = measure(*ours)

    print(f"{len(lines):,} molecules")
    for name, (seconds, peak) in {"gprep": once, "smiles2graph": peer, "gprep, ten times as many": tenfold}.items():
        print(f"  {name:26} {seconds:7.1f} s {peak:7,.0f} MiB")
    print(f"gprep is {peer[0] / once[0]:.2f} times as fast. Its peak grows {tenfold[1] / once[1]:.2f} times.")


if __name__ == "__main__":
    main()
