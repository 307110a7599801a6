"""Time `gprep import` on untidy text beside a clean file, and on ten times the rows or the files beside one.
Then compare its CPU time on a wide table of nodes with pyarrow's.

    python -m benchmarks.import_shapes [--edges 20000000] [--files 100] [--columns 20000] [--folder DIR]

Each run is a new process, so the smaller inputs' times include its start. Every result is checked first.
"""

import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import gprep
from benchmarks.import_csv import edge_blocks
from benchmarks.processes import Usage, measure, median

COMMENT_EVERY = 100
WIDE_ROWS, WIDE_MEMORY = 200, "384MiB"
GAPS = pa.array([" ", "  ", "\t", " \t  "])


def write_text(form: str, path: Path, count: int) -> None:
    with path.open("wb") as stream:
        for _, ends in edge_blocks(count):
            src, dst = (pa.array(end).cast(pa.string()) for end in ends)
            gap = GAPS.take(ends[0] % len(GAPS)) if form == "spaces" else " "
            comment = (np.arange(len(src)) % COMMENT_EVERY == 0) & (form == "comments")
            lines = pc.binary_join_element_wise(src, gap, dst, pc.if_else(comment, "\n# a note\n", "\n"), "")
            stream.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])


def write_parquet(files: int, path: Path, count: int) -> None:
    path.mkdir()
    edges = np.concatenate([ends for _, ends in edge_blocks(count)], axis=1)
    for part, ends in enumerate(np.array_split(edges, files, axis=1)):
        table = pa.table([pa.array(end).cast(pa.string()) for end in ends], ["src", "dst"])
        pq.write_table(table, path / f"part-{part}.parquet")


def check(out: Path, count: int) -> None:
    graph = gprep.open(out)[0]
    edge_index = graph.edge_index
    if "orig_id" in graph.node:
        edge_index = np.asarray(graph.node["orig_id"]).astype(np.int64)[edge_index]
    if edge_index.shape != (2, count) or any((edge_index[:, rows] != ends).any() for rows, ends in edge_blocks(count)):
        sys.exit("gprep gave the wrong edges.")


def wide_table(columns: int, repeat: int, folder: str | None) -> tuple[Usage, Usage]:
    """gprep on a CSV of nodes with so many columns of numbers, and pyarrow reading it."""
    values = np.random.default_rng(0).normal(size=(WIDE_ROWS, columns)).round(4)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        edges, nodes, out, root = (Path(scratch, name) for name in ("edges.csv", "nodes.csv", "out", "root"))
        edges.write_text("0,1\n")
        header = ",".join(["id", *(f"g{column}" for column in range(columns))])
        np.savetxt(nodes, np.column_stack([np.arange(WIDE_ROWS), values]), "%g", ",", header=header, comments="")
        script = f"gprep import {{}} --nodes {{}} --out {{}} --root {{}} --memory {WIDE_MEMORY} --force -q"
        ours = median([measure(script, edges, nodes, out, root) for _ in range(repeat)])
        if not np.array_equal(gprep.open(out)[0].node["feat"], values.astype(np.float32)):
            sys.exit("gprep gave the wrong features.")
        reading = "import sys, pyarrow.csv; pyarrow.csv.read_csv(sys.argv[1])"
        return ours, median([measure("python -c {} {}", reading, nodes) for _ in range(repeat)])


@click.command(help=__doc__)
@click.option("--edges", default=20_000_000, help="Rows of the larger inputs.")
@click.option("--files", default=100, help="Parquet files of the smaller folder.")
@click.option("--columns", default=20_000, help="Columns of the wider table of nodes.")
@click.option("--repeat", default=3, help="Runs of each input after a warm-up; the median is shown.")
@click.option("--folder", type=click.Path(exists=True), help="Where to work.  [default: the temporary folder]")
def main(edges: int, files: int, columns: int, repeat: int, folder: str | None) -> None:
    def seconds(write: Callable[[Path, int], None], count: int) -> float:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            source, out, runs = Path(scratch, "edges"), Path(scratch, "out"), []
            write(source, count)
            for _ in range(1 + repeat):
                shutil.rmtree(out, ignore_errors=True)
                runs.append(measure("gprep import {} --out {} --root {} -q", source, out, Path(scratch, "root")))
                if len(runs) == 1:
                    check(out, count)
            return median(runs[1:]).wall

    def show(name: str, time: float, base: float) -> None:
        print(f"  {name:44} {time:6.2f} s against {base:6.2f} s  {time / base:5.2f}x")

    # These come first, while this process is small.
    for width in (columns // 4, columns):
        ours, theirs = wide_table(width, repeat, folder)
        print(f"{WIDE_ROWS} nodes with {width:,} columns, in {WIDE_MEMORY}\n  gprep   {ours}\n  pyarrow {theirs}")
    print(f"{edges:,} edges")
    clean, tenth = (seconds(partial(write_text, "clean"), count) for count in (edges, edges // 10))
    show(f"a comment every {COMMENT_EVERY} lines", seconds(partial(write_text, "comments"), edges), clean)
    show("uneven spaces", seconds(partial(write_text, "spaces"), edges), clean)
    show("ten times the rows of text", clean, tenth)
    few = partial(write_parquet, files)
    small = seconds(few, edges // 10)
    show("ten times the rows of Parquet, string ids", seconds(few, edges), small)
    show("ten times the files, of the same size each", seconds(partial(write_parquet, 10 * files), edges), small)


if __name__ == "__main__":
    main()
