"""A TUDataset folder or zip: files such as MUTAG_A.txt, without headers, whose ids count from 1 through all graphs."""

import shutil
import zipfile
from pathlib import Path

import numpy as np

from gprep.columns.context import Context
from gprep.engine.engine import Engine
from gprep.errors import DataError
from gprep.format.draft import Draft
from gprep.format.graph_writer import GraphWriter
from gprep.format.manifest import Column, Manifest
from gprep.ingest.tables.collection import ROW_BYTES, Grouping, write_grouped, write_grouped_ends
from gprep.ingest.tables.folders import tudataset_stems
from gprep.model.names import EDGE, NODE
from gprep.model.packed import Encoding, pack
from gprep.readers.inputs import Input
from gprep.readers.table import RowBlock, Table, Wanted
from gprep.readers.text.delimited import Text
from gprep.readers.text.header import Hints
from gprep.readers.vectors import UnfitError, numbers_of
from gprep.units import counted

_HINTS = Hints(keyed=True, delimiter=",", header=False, skip_rows=0, decimal=".")


def read(path: Path, draft: Draft, engine: Engine) -> Manifest:
    context = Context(draft, engine)
    files = _Files(path, context)
    indicator, pairs = files.integers("graph_indicator", 1), files.integers("A", 2)
    graphs, ends = indicator[:, 0] - 1, list(pairs.T - 1)
    files.check("graph_indicator", (graphs < 0) | (graphs >= len(graphs)), "graphs count from 1, and each has a node")
    files.check("A", (pairs.min(axis=1) < 1) | (pairs.max(axis=1) > len(graphs)), f"the nodes are 1 to {len(graphs):,}")
    files.check("A", graphs[ends[0]] != graphs[ends[1]], "an edge joins two nodes of one graph")
    count = int(graphs.max()) + 1
    nodes, edges = Grouping.of(graphs, count), Grouping.of(graphs[ends[0]], count)
    of_nodes, of_edges, of_graphs = (
        files.attributes(level, rows) for level, rows in (("node", len(graphs)), ("edge", len(pairs)), ("graph", count))
    )
    if "label" in of_graphs and len(of_graphs["label"].shape) == 1:
        of_graphs["label"] = _classes(of_graphs["label"], context)
    if "feat" in of_graphs:  # They are the targets of a regression.
        of_graphs["target" if "label" in of_graphs else "label"] = of_graphs.pop("feat")
    writer = GraphWriter(draft)
    write_grouped(writer, NODE, nodes, of_nodes, context)
    write_grouped(writer, EDGE, edges, of_edges, context)
    write_grouped_ends(writer, EDGE, edges, [nodes.local[end] for end in ends])
    writer.add_attributes(None, context.publish(None, of_graphs))
    return writer.close()


def _classes(labels: Column, context: Context) -> Column:
    """Codes from 0, since -1 is a common class here, but elsewhere means that there is no label."""
    if np.dtype(labels.dtype).kind != "i":
        return labels
    values, codes = np.unique(context.values(labels), return_inverse=True)
    return context.store([pack(codes)], Encoding("dense", "int64", categories=tuple(map(str, values))))


class _Files:
    def __init__(self, path: Path, context: Context) -> None:
        self._path, self._context = path, context
        self._stem, *others = tudataset_stems(path)
        if others:
            raise DataError(f"{path} holds {len(others) + 1} TUDatasets. Import one at a time.")
        self._tables: dict[str, Table] = {}

    def integers(self, part: str, width: int) -> np.ndarray:
        column = self._column(part, None)
        if column is None:
            raise DataError(f"{self._path} lacks {self._stem}_{part}.txt.")
        self._context.engine.require_memory(
            ROW_BYTES * column.shape[0], "Holding the ids of a collection's edges and nodes"
        )
        if column.dtype != "int64" or column.shape[1:] != ((width,) if width > 1 else ()):
            raise DataError(f"{self._tables[part].name} should have {counted(width, 'integer')} on each line.")
        return self._context.values(column).reshape(-1, width)

    def check(self, part: str, wrong: np.ndarray, rule: str) -> None:
        if wrong.any():
            file, line, _ = self._tables[part].look_up(int(wrong.argmax()), 0, self._context.engine)
            raise DataError(f"{file.name}, line {line}: this breaks the rule that {rule}.")

    def attributes(self, level: str, count: int) -> dict[str, Column]:
        found = {}
        for name, part, dtype in (("feat", f"{level}_attributes", "float32"), ("label", f"{level}_labels", None)):
            if (column := self._column(part, dtype)) is not None:
                if column.shape[0] != count:
                    file = self._tables[part].name
                    raise DataError(f"{file} has {column.shape[0]:,} rows, but there are {count:,} {level}s.")
                found[name] = column
        return found

    def _column(self, part: str, dtype: str | None) -> Column | None:
        """Without a `dtype`, the numbers keep theirs, and a single column gives one axis."""
        if (file := self._input(f"{self._stem}_{part}.txt")) is None:
            return None
        table = self._tables[part] = Text(file, _HINTS)
        width = len(table.headings)
        shape = (width,) if dtype or width > 1 else ()

        def convert(rows: RowBlock) -> np.ndarray:
            try:
                return np.stack([numbers_of(rows, position) for position in range(width)], axis=1).reshape(-1, *shape)
            except UnfitError as error:
                raise DataError(f"{table.name}: {error}") from error

        writer = self._context.writer(Encoding("dense", dtype or "int64", shape))
        for values in table.map(convert, self._context.engine, Wanted(range(width))):
            if values.dtype.kind == "f" and writer.encoding.dtype == "int64":
                writer.retype(np.float64)
            writer.append(pack(values))
        return writer.close()

    def _input(self, name: str) -> Input | None:
        scratch = self._context.draft.scratch
        if self._path.is_dir():
            return Input(str(self._path / name), scratch) if (self._path / name).exists() else None
        copy = scratch / f"member-{len(self._tables)}"
        with Input(str(self._path), scratch).reading(RuntimeError), zipfile.ZipFile(self._path) as archive:
            if name not in archive.namelist():
                return None
            with archive.open(name) as member, copy.open("wb") as target:
                shutil.copyfileobj(member, target)
        file = Input(str(copy), scratch)
        file.name = f"{self._path}[{name}]"
        return file
