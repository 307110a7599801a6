"""Take a generated dataset in OGB's npz layout through every step within a memory budget.

    python -m benchmarks.large [--edges 1000000000] [--nodes 111059956] [--memory 4GiB]
    python -m benchmarks.large --edges 200000000 --nodes 2000000 --hub --width 64 --memory 512MiB --all-steps
    python -m benchmarks.large --edges 200000000 --nodes 50000000 --graphs 10000000 --memory 512MiB --all-steps

It fails if a step passes the budget. Results go under $TMPDIR, and each is removed once the next is made.
"""

import json
import shutil
import sys
import tempfile
import threading
import zipfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import click

from benchmarks.processes import Usage, measure
from gprep.units import format_size, parse_size

BLOCK = 1 << 22


def generate(folder: Path, nodes: int, edges: int, graphs: int, hub: bool, width: int) -> None:
    """Uniform random edges within graphs of equal size. With `hub`, every other edge ends at node 0."""
    import numpy as np

    rng = np.random.default_rng(0)

    def ends() -> Iterator[Any]:
        for side in range(2):
            for start in range(0, edges, BLOCK):
                ids = rng.integers(nodes // graphs, size=min(BLOCK, edges - start), dtype=np.int32)
                ids[::2] *= not (hub and side)
                yield ids

    feat = (rng.random(min(BLOCK, nodes * width - start), np.float32) for start in range(0, nodes * width, BLOCK))
    members = {
        "num_nodes_list": ("<i8", (graphs,), [np.full(graphs, nodes // graphs)]),
        "num_edges_list": ("<i8", (graphs,), [np.full(graphs, edges // graphs)]),
        "edge_index": ("<i4", (2, edges), ends()),
    } | ({"node_feat": ("<f4", (nodes, width), feat)} if width else {})
    (folder / "raw").mkdir(parents=True)
    with zipfile.ZipFile(folder / "raw/data.npz", "w") as archive:
        for name, (dtype, shape, blocks) in members.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": shape})
                file.writelines(block.data.cast("B") for block in blocks)


def with_disk(work: Path, script: str, *args: object) -> tuple[Usage, int]:
    """Also the most disk that the script used beyond what it found in use."""
    free, done = [shutil.disk_usage(work).free], threading.Event()

    def watch() -> None:
        while not done.wait(0.2):
            free.append(shutil.disk_usage(work).free)

    threading.Thread(target=watch, daemon=True).start()
    usage = measure(script, *args)
    done.set()
    return usage, free[0] - min(free)


@click.command(help=__doc__)
@click.option("--edges", default=1_000_000_000)
@click.option("--nodes", default=111_059_956)
@click.option("--graphs", default=1, help="Must divide both counts.")
@click.option("--hub", is_flag=True, help="One node gets half of all edges.")
@click.option("--width", default=0, help="Float features for each node.")
@click.option("--memory", default="4GiB")
@click.option("--all-steps", is_flag=True, help="Also validate before dedup, and transpose, cast and export.")
def main(edges: int, nodes: int, graphs: int, hub: bool, width: int, memory: str, all_steps: bool) -> None:
    steps = ["import", "dedup", "csr", "shard", "validate"]
    if all_steps:
        steps = ["import", "validate", "dedup --keep-ids", "csr --rows src", *["cast"] * bool(width), "shard"]
        steps += ["validate", "export --format parquet"]
    failed = []
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        with ProcessPoolExecutor(1, get_context("spawn")) as apart:
            apart.submit(generate, path := work / "large", nodes, edges, graphs, hub, width).result()
        for step in steps:
            script = f"gprep {step} {{}} --memory {{}} --root {{}} -q --json" + " --out {}" * ("export" in step)
            usage, disk = with_disk(work, script, path, memory, work / "root", work / "exported")
            result = json.loads(usage.output)
            print(
                f"{step:24} {usage} {format_size(disk):>10} of disk {result.get('num_edges', 0):15,} edges", flush=True
            )
            if usage.peak > parse_size(memory):
                failed.append(step)
            if (made := Path(result["path"])) != path:
                shutil.rmtree(path)
                path = made
    if failed:
        sys.exit(f"Over the budget: {', '.join(failed)}")


if __name__ == "__main__":
    main()
