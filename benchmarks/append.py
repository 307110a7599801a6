"""Time `append` of 1% more edges to a products-like graph, beside `prepare` of the whole.

    python -m benchmarks.append FOLDER [--share 0.01] [--memory 1GiB]

FOLDER holds a products.zip of any scale. Each contender is a whole process. The result's edges are checked against
SciPy's sum of the old matrix and the new one, in a process of its own.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import click

from benchmarks.processes import measure, median
from gprep.units import parse_size


def write_edges(dataset: str, path: str, share: str) -> None:
    """New edges join the ends of old ones, so that hubs get most. A tenth repeat an old edge."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv

    import gprep

    src, dst = np.asarray(gprep.open(dataset)[0].edge_index)
    # The old edges were each stored with their reverse, and the new ones will be.
    first, second = np.random.default_rng(0).integers(len(src), size=(2, max(1, int(len(src) / 2 * float(share)))))
    second[::10] = first[::10]
    pyarrow.csv.write_csv(pa.table({"src": src[first], "dst": dst[second]}), path)


def check(before: str, path: str, after: str) -> None:
    import numpy as np
    import pyarrow.csv
    import scipy.sparse

    import gprep

    def matrix(src: np.ndarray, dst: np.ndarray) -> scipy.sparse.csr_array:
        return scipy.sparse.csr_array((np.ones(len(src), bool), (dst, src)), (count, count))

    count, new = gprep.open(before).num_nodes, [column.to_numpy() for column in pyarrow.csv.read_csv(path).columns]
    expected = (matrix(*np.asarray(gprep.open(before)[0].edge_index)) + matrix(*new) + matrix(*new[::-1])).tocoo()
    if not np.array_equal(np.asarray(gprep.open(after)[0].edge_index), [expected.col, expected.row]):
        sys.exit("gprep and SciPy disagree.")


def apart(function: str, *args: object) -> None:
    """This process stays small, since a child's peak memory starts from its parent's."""
    code = f"import sys; from benchmarks.append import {function}; {function}(*sys.argv[1:])"
    measure("python -c {}" + " {}" * len(args), code, *args)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--share", default=0.01, help="New edges, as a share of the old ones.")
@click.option("--memory", default="1GiB", help="The budget of the second contender.")
@click.option("--repeat", default=3, help="Runs of each contender; the median is shown.")
def main(folder: Path, share: float, memory: str, repeat: int) -> None:
    prepare = "gprep prepare ogbn-products -q --mirror {}"
    with tempfile.TemporaryDirectory() as work:
        os.environ["GPREP_ROOT"], edges, other = f"{work}/root", Path(work, "new.csv"), Path(work, "other")
        dataset = measure(prepare, folder).output.strip()
        apart("write_edges", dataset, edges, share)
        result = measure("gprep append {} {} -q", dataset, edges).output.strip()  # It compiles the kernels too.
        apart("check", dataset, edges, result)
        contenders = {
            "gprep prepare": (f"{prepare} --root {{}}", folder, other),
            "gprep append": ("gprep append {} {} -q", dataset, edges),
            f"  --memory {memory}": ("gprep append {} {} -q --memory {}", dataset, edges, memory),
        }
        rounds = []
        for _ in range(repeat):
            rounds.append({})
            for name, script in contenders.items():
                for made in (result, other):
                    shutil.rmtree(made, ignore_errors=True)
                rounds[-1][name] = measure(*script)
    results = {name: median([each[name] for each in rounds]) for name in contenders}
    for name, usage in results.items():
        print(f"{name:20} {usage} {usage.wall / results['gprep prepare'].wall:6.2f}x")
    if results[f"  --memory {memory}"].peak > parse_size(memory):
        sys.exit("That is over the budget.")


if __name__ == "__main__":
    main()
