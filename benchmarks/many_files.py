"""Time the work whose cost lies in the number of files: many shards, and many columns.

python -m benchmarks.many_files
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import gprep

NODES, EDGES, ROWS, COLUMNS = 100_000, 1_500_000, 500, 3_000


def timed(label: str, work: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    start = time.perf_counter()
    result = work(*arguments, **options)
    print(f"{label:40} {time.perf_counter() - start:7.2f} s")
    return result


def main() -> None:
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as root:
        gprep.prepare("demo", undirected=True, root=root)  # Loads the kernels.
        graph = gprep.write(gprep.Graph(NODES, random.integers(NODES, size=(2, EDGES))), f"{root}/graph")
        for count in (250, 2000):
            sharded = timed(f"shard into {count:,}", gprep.shard, graph, count=count, root=root)
            timed("  ds.shards", lambda dataset: list(dataset.shards), gprep.open(sharded.path))
            timed("  dedup --undirected", gprep.dedup, sharded, undirected=True, root=root)
        table, header = Path(root, "wide.csv"), ",".join(["src", "dst", *(f"c{i}" for i in range(COLUMNS))])
        cells = np.column_stack([np.arange(ROWS), np.arange(ROWS)[::-1], random.integers(9, size=(ROWS, COLUMNS))])
        np.savetxt(table, cells, "%d", ",", header=header, comments="")
        timed(f"prepare {ROWS} rows of {COLUMNS:,} columns", gprep.prepare, table, root=root)


if __name__ == "__main__":
    main()
