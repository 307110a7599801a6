"""The layout of an export that records none, as those of gprep 0.1.0 do not, from the names of its files."""

from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from gprep.export.layout import GroupTable, Layout, SplitTable
from gprep.format.paths import slug
from gprep.format.split_fields import EDGE_TYPE, ID_FIELDS, Ids, guess_ids
from gprep.ingest.given_splits import SCHEME
from gprep.ingest.tables.edges import RELATION
from gprep.model.names import EDGE, NODE, SIDES
from gprep.model.splits import rank
from gprep.model.times import TIME
from gprep.readers.inputs import Input


def layout_from_names(path: Path, files: list[str], scratch: Path) -> Layout:
    def first_row(name: str) -> dict[str, Any]:
        """With None in each column, if the table is empty."""
        file = Input(str(path / name), scratch)
        with file.reading(ValueError, NotImplementedError), pq.ParquetFile(file.path) as parquet:
            rows = (row for batch in parquet.iter_batches(1, use_threads=False) for row in batch.to_pylist())
            return next(rows, dict.fromkeys(parquet.schema_arrow.names))

    rows = {name: first_row(name) for name in sorted(files)}
    nodes = [(_names(file) or [NODE])[0] for file in rows if file.startswith("nodes.")]
    is_collection = "graphs.parquet" in rows and pq.read_metadata(path / "graphs.parquet").num_rows > 1
    groups = [_group(file, row, is_collection) for file, row in rows.items() if not file.startswith("splits/")]
    edges = [table.type for table in groups if isinstance(table.type, tuple)]
    found: dict[tuple[str, str], dict[str | None, str]] = {}
    for file in (file for file in rows if file.startswith("splits/")):
        _, scheme, stem = file.split("/")
        name, *field = _names(f".{stem}")
        if field and len(rows[file]) == 1:
            field = list(rows[file])  # The column has the name exactly.
        found.setdefault((_name(scheme), name), {})[field[0] if field else None] = file
    splits = []
    for (scheme, name), fields in found.items():
        relation = rows[fields[EDGE_TYPE]][EDGE_TYPE] if EDGE_TYPE in fields else None
        types = [edge_type for edge_type in edges if edge_type[1] == relation]
        for key, file in fields.items():
            ids = guess_ids(key, fields, nodes, is_collection)
            if key not in ID_FIELDS:
                ids = ids or Ids(space="none")
            elif len(types) == 1:  # Links of one edge type name it in every row.
                ids = Ids(space="nodes", node_type=types[0][2 if "tail" in key else 0])
            splits.append(SplitTable(file, scheme, name, key, ids))
    return Layout(groups, sorted(splits, key=lambda table: (table.scheme != SCHEME, table.scheme, rank(table.name))))


def _group(file: str, row: dict[str, Any], is_collection: bool) -> GroupTable:
    """An attribute got a "_" if its name was taken."""
    if file == "graphs.parquet":
        return GroupTable(file, None, renamed={"id_": "id"})
    renamed = {"graph_": "graph"} if is_collection else {}
    if file.startswith("nodes."):
        return GroupTable(file, (_names(file) or [NODE])[0], renamed=renamed | {"id_": "id"})
    keys = tuple(key for key in (TIME, RELATION) if key in row)
    edge_type: Any = tuple(_names(file)) or EDGE
    return GroupTable(file, edge_type, keys, renamed | {f"{side}_": side for side in SIDES})


def _names(file: str) -> list[str]:
    """The names in a file's, as in edges.author.writes.paper.parquet."""
    return list(map(_name, file.split(".")[1:-1]))


def _name(piece: str) -> str:
    """The name that `slug` made this of, if its likeness is close enough to tell."""
    likeness = piece.rpartition("+")[0]
    guesses = (likeness.replace("_", mark) for mark in "_ .:/")
    return next((guess for guess in guesses if slug(guess) == piece), piece)
