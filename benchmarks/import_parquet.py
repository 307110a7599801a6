"""Time Parquet edges with string ids to deduplicated CSR on disk, beside pandas and Polars, each with SciPy.

    python -m benchmarks.import_parquet [--edges 50000000] [--nodes 5000000] [--files 100] [--memory 1GiB]

Each contender is a new process that ends with the ids, `indptr` and `indices` on disk. gprep also sorts the ids,
checks them and syncs its files. All three results are compared with the generated edges before any is timed.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import click

from benchmarks.processes import measure, median
from gprep.units import format_size, parse_size

SELF = "python -m benchmarks.import_parquet --role"
# An odd multiplier scrambles the numbers, so that an id says nothing of where it first appears.
SCRAMBLE = 0x9E3779B1


def edge_blocks(edges: int, nodes: int, files: int):
    import numpy as np

    rng = np.random.default_rng(0)
    for part in range(files):
        ends = rng.integers(nodes, size=(2, edges // files + (part < edges % files)))
        repeats = ends.shape[1] // 100
        ends[:, repeats : 2 * repeats] = ends[:, :repeats]
        yield ends * SCRAMBLE % 2**32


def write(folder: Path, *sizes: int) -> None:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    (folder / "edges").mkdir()
    for part, ends in enumerate(edge_blocks(*sizes)):
        names = [pc.binary_join_element_wise("user-", pa.array(end).cast(pa.string()), "") for end in ends]
        pq.write_table(pa.table(names, ["src", "dst"]), folder / "edges" / f"part-{part:05}.parquet")


def save_csr(out: Path, src, dst, ids) -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq
    import scipy.sparse

    matrix = scipy.sparse.coo_array((np.ones(len(src), bool), (dst, src)), (len(ids), len(ids))).tocsr()
    out.mkdir()
    np.save(out / "indptr.npy", matrix.indptr)
    np.save(out / "indices.npy", matrix.indices)
    pq.write_table(pa.table([ids], ["id"]), out / "ids.parquet", use_dictionary=False, compression=None)


def with_pandas(folder: Path) -> None:
    import pandas as pd
    import pyarrow as pa

    frame = pd.read_parquet(folder / "edges")
    codes, ids = pd.factorize(pd.concat([frame.src, frame.dst], ignore_index=True))
    save_csr(folder / "pandas", *codes.astype("int32").reshape(2, -1), pa.array(ids))


def with_polars(folder: Path) -> None:
    import polars as pl

    categories = pl.Categories("ids")
    frame = pl.scan_parquet(folder / "edges").cast(pl.Categorical(categories)).collect(engine="streaming")
    src, dst = (frame[name].to_physical().to_numpy().view("int32") for name in ("src", "dst"))
    save_csr(folder / "polars", src, dst, categories.to_series().to_arrow(compat_level=pl.CompatLevel.oldest()))


def check(folder: Path, *sizes: int) -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    import gprep

    def keys(src, dst):
        return src.astype(np.uint64) << np.uint64(32) | dst.astype(np.uint64)

    expected = np.sort(np.concatenate([keys(*ends) for ends in edge_blocks(*sizes)]))
    expected = expected[np.append(True, expected[1:] != expected[:-1])]
    for name in ("pandas", "polars", "gprep"):
        if name == "gprep":
            graph = gprep.open(folder / name)[0]
            csr, ids = graph.csr(), pa.array(np.asarray(graph.node["orig_id"]))
            indptr, indices = np.asarray(csr.indptr), np.asarray(csr.indices)
        else:
            indptr, indices = (np.load(folder / name / f"{array}.npy") for array in ("indptr", "indices"))
            ids = pq.read_table(folder / name / "ids.parquet")["id"]
        numbers = pc.utf8_slice_codeunits(ids, len("user-")).cast(pa.int64()).fill_null(0).to_numpy()
        if not np.array_equal(np.sort(keys(numbers[indices], np.repeat(numbers, np.diff(indptr)))), expected):
            sys.exit(f"{name} gave the wrong edges.")


@click.command(help=__doc__)
@click.option("--edges", default=50_000_000, help="Rows in all.")
@click.option("--nodes", default=5_000_000, help="Distinct ids.")
@click.option("--files", default=100, help="Parquet files.")
@click.option("--memory", type=parse_size, default="1GiB", help="gprep's budget.")
@click.option("--repeat", default=3, help="Runs of each contender after a warm-up; the median is shown.")
@click.option("--folder", type=click.Path(exists=True), help="Where to work.  [default: the temporary folder]")
@click.option("--role", hidden=True, help="What a child process does. The parent must stay small.")
def main(edges: int, nodes: int, files: int, memory: int, repeat: int, folder: str | None, role: str | None) -> None:
    if role in ("write", "check"):
        return {"write": write, "check": check}[role](Path(folder), edges, nodes, files)
    if role:
        return {"pandas": with_pandas, "polars": with_polars}[role](Path(folder))
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        work = Path(scratch)
        child = f"{SELF} {{}} --folder {{}} --edges {edges} --nodes {nodes} --files {files}"
        measure(child, "write", work)
        (work / "job.toml").write_text('[source]\npath = "edges"\n[[steps]]\nname = "dedup"\n')
        ours = "gprep run {} --out {} --root {} --memory {} --quiet"
        contenders = {name: (child, name, work) for name in ("pandas", "polars")}
        contenders["gprep"] = (ours, work / "job.toml", work / "gprep", work / "root", memory)

        def run(name: str):
            shutil.rmtree(work / name, ignore_errors=True)
            return measure(*contenders[name])

        for name in contenders:
            run(name)
        measure(child, "check", work)
        rounds = [{name: run(name) for name in contenders} for _ in range(repeat)]
    print(f"{edges:,} edges, {nodes:,} ids, {files} files, --memory {format_size(memory)}")
    usage = {name: median([results[name] for results in rounds]) for name in contenders}
    for name, used in usage.items():
        print(f"  {name:8}{used}  {used.wall / usage['gprep'].wall:5.2f}x gprep's time")
    return None


if __name__ == "__main__":
    main()
