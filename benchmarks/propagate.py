"""Time three hops from disk to disk, beside PyG's SIGN in memory.

    python -m benchmarks.propagate products.zip

gprep's time is that of a whole process. PyG's is that of the transform alone, on tensors that are already loaded. SIGN
adds no self-loops, so gprep adds none here. Rows of the last hop are compared before anything is reported.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import click

from benchmarks.processes import measure, median

OURS = "gprep propagate {} --hops 3 --no-self-loops -q --force"
CONTENDERS = {"gprep propagate": "", "  --memory 1GiB": "--memory 1GiB", "  --dtype float16": "--dtype float16"}


@click.command(help=__doc__)
@click.argument("archive", type=click.Path(exists=True, path_type=Path))
@click.option("--repeat", default=3, help="Runs of each of gprep's contenders; the median is shown.")
@click.option("--device", default="cpu", help="gprep's device.")
def main(archive: Path, repeat: int, device: str) -> None:
    with tempfile.TemporaryDirectory() as work:
        os.environ["GPREP_ROOT"], rows = work, Path(work, "rows.npy")
        dataset = measure("gprep import {} --name ogbn-products -q | gprep dedup -q", archive).output.strip()
        peer = measure("python -m benchmarks.step_peers sign {} {} 2>/dev/null", dataset, rows)
        peer_seconds = float(peer.output)
        print(f"{'PyG SIGN, the call':20} {peer_seconds:7.1f} s {'':16} {peer.peak / 2**20:7,.0f} MiB")
        for name, flags in CONTENDERS.items():
            runs = []
            for _ in range(repeat + 1):  # The first compiles the kernels, and is checked.
                runs.append(measure(f"{OURS} --device {{}} {flags}", dataset, device))
                result = runs[-1].output.strip()
                if len(runs) == 1:
                    measure("python -m benchmarks.step_peers check_hops {} {}", result, rows)
                shutil.rmtree(result)
            usage = median(runs[1:])
            print(f"{name:20} {usage} {peer_seconds / usage.wall:6.2f}x")
            if "1GiB" in flags and device == "cpu" and usage.peak > 1 << 30:
                sys.exit("That is over the budget.")


if __name__ == "__main__":
    main()
