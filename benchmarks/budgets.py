"""The peak memory of every step, on skewed and on very wide rows of every kind of attribute.

    python -m benchmarks.budgets [--memory 384MiB] [--only SHAPE]

A step passes if it keeps to the budget, or warns of what it needs and keeps to that.
"""

import argparse
import re
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.processes import measure
from gprep.units import parse_size

SHAPES = ("skewed text", "skewed lists", "skewed sparse", "wide floats", "wide text", "wide sparse", "parallel edges")
STEPS = (
    "validate",
    "dedup",
    "dedup --key feat",
    "dedup --undirected",
    "csr",
    "reorder",
    "cast",
    "cast --dtype int8",
    "shard --count 4",
    "export --format parquet",
)


def generate(shape: str, folder: str) -> None:
    """Nodes and edges both get the attribute. Skewed: 3,000 rows of 60 kB among 200,000. Wide: 6 of 48 MB."""
    import numpy as np
    import scipy.sparse

    import gprep

    if shape == "parallel edges":
        count = 6_000_000
        gprep.write(gprep.Graph(2, np.zeros((2, count), np.int32), edge={"feat": np.arange(count)}), folder)
        return
    form, kind = shape.split()
    sizes = np.full(6, 48_000_000) if form == "wide" else np.where(np.arange(200_000) < 3000, 60_000, 1)
    if kind == "floats":
        rows = np.ones((len(sizes), sizes[0] // 4), np.float32)
    elif kind == "sparse":
        lengths = sizes // 12 + 1
        columns = np.concatenate([np.arange(length) for length in lengths])
        rows = scipy.sparse.csr_array((np.ones(len(columns), np.float32), columns, np.append(0, lengths.cumsum())))
    else:
        rows = ["x" * size if kind == "text" else ["x" * 59] * (size // 60) for size in sizes]
    ids = np.arange(len(sizes))
    gprep.write(gprep.Graph(len(sizes), [ids, np.roll(ids, 1)], {"feat": rows}, {"feat": rows}), folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", default="384MiB")
    parser.add_argument("--only", choices=SHAPES)
    args = parser.parse_args()
    broken = 0
    for shape in [args.only] if args.only else SHAPES:
        with tempfile.TemporaryDirectory() as work:
            data = Path(work, "data")
            measure("python -c {}", f"from benchmarks.budgets import generate; generate({shape!r}, {str(data)!r})")
            for step in STEPS:
                script = f"gprep {step} {{}} --memory {{}} --root {{}} -q 2>&1 || [ $? = 2 ]"
                usage = measure(script, data, args.memory, Path(work, "root"))
                shutil.rmtree(Path(work, "root"), ignore_errors=True)
                needs = re.findall(r"needs about (.+?) of memory", usage.output)
                allowed = max(parse_size(size.replace(",", "")) for size in (args.memory, *needs))
                broken += usage.peak > allowed
                notes = [f"warns that it needs {needs[-1]}"] if needs else []
                if "Error:" in usage.output:
                    notes.append("refuses")
                if usage.peak > allowed:
                    notes.append("OVER")
                print(f"{shape:15} {step:40} {usage.peak / 2**20:6,.0f} MiB  {', '.join(notes)}", flush=True)
    if broken:
        sys.exit(f"{broken} runs took more than they may.")


if __name__ == "__main__":
    main()
