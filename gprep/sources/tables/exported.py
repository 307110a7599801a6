"""The folder that `export --format parquet` writes, read back as the graph that it was."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from gprep.engine.engine import Engine
from gprep.errors import DataError, UsageError
from gprep.export import receipt
from gprep.format.column import row_blocks
from gprep.format.draft import Draft
from gprep.format.manifest import Column, Ids, Manifest, Split
from gprep.format.paths import slug
from gprep.model.names import EDGE, NODE, ORIGINAL_ID, SIDES, EdgeType
from gprep.model.packed import pack
from gprep.model.splits import EDGE_TYPE, LINK_FIELDS
from gprep.sources.given_splits import SCHEME, ids_of
from gprep.sources.tables import collection, splits
from gprep.sources.tables.assembly import Assembly
from gprep.sources.tables.edges import RELATION, TIME, EdgeRows
from gprep.sources.tables.exported_columns import read_columns
from gprep.sources.tables.subtypes import NodeRows
from gprep.sources.tables.workbench import Workbench, dense, to_arrow


def read(path: Path, draft: Draft, engine: Engine) -> Manifest:
    if (found := receipt.read(path)) is None or found.format != "parquet":
        raise UsageError(f"{path} is an export, but not as Parquet. Import its files one by one, or export it again.")
    return _Export(path, sorted(found.files), Workbench(draft, engine)).read()


class _Export:
    def __init__(self, path: Path, files: list[str], bench: Workbench) -> None:
        self._path, self._files, self._bench = path, files, bench
        self._originals: dict[str, pa.Array] = {}
        self._counts: dict[str, int] = {}
        self._edge_types: list[EdgeType] = []

    def read(self) -> Manifest:
        bench = self._bench
        graphs = self._columns("graphs.parquet") if "graphs.parquet" in self._files else {}
        count = graphs.pop("id").shape[0] if graphs else 1
        assembly, in_graphs = Assembly(bench), dict[Any, np.ndarray]()
        for file in (file for file in self._files if file.startswith("nodes.")):
            (name,), columns = _names(file) or [NODE], self._columns(file)
            ids = columns.pop("id")
            self._counts[name] = ids.shape[0]
            if ids.kind != "dense" or (bench.values(ids) != np.arange(ids.shape[0])).any():
                if count > 1:
                    raise UsageError(f"{self._path} is a collection with original ids. Export it without them.")
                columns[ORIGINAL_ID], self._originals[name] = ids, to_arrow(bench.reader(ids).read(0, ids.shape[0]))
            if count > 1:
                in_graphs[name] = bench.values(columns.pop("graph"))
            assembly.add_nodes(name, NodeRows(ids.shape[0], _unclaimed(columns, count, "id"), {}))
        for file in (file for file in self._files if file.startswith("edges.")):
            edge_type: EdgeType = tuple(_names(file)) or EDGE  # type: ignore[assignment]
            columns = self._columns(file)
            src, dst = (
                self._numbers(columns.pop(side), t, file) for side, t in zip(SIDES, edge_type[::2], strict=True)
            )
            if count > 1:
                in_graphs[edge_type] = bench.values(columns.pop("graph"))
            self._edge_types.append(edge_type)
            keys = tuple(key for key in (TIME, RELATION) if key in columns)
            assembly.add_edges(edge_type, EdgeRows(src, dst, _unclaimed(columns, count, *SIDES)), keys)
        manifest = assembly.publish() if count == 1 else self._collection(assembly, in_graphs, count)
        attributes = bench.publish(None, _unclaimed(graphs, 1, "id"))
        return structs.replace(manifest, graph=attributes, splits=splits.in_order(list(self._splits(count))))

    def _collection(self, assembly: Assembly, in_graphs: dict[Any, np.ndarray], count: int) -> Manifest:
        bench, nodes, edges = self._bench, {}, []
        bench.require(
            collection.ROW_BYTES * sum(map(len, in_graphs.values())), "The ids of a collection's edges and nodes"
        )
        groupings = {group: collection.Grouping.of(graphs, count) for group, graphs in in_graphs.items()}
        for name, rows in assembly.nodes.items():
            nodes[name] = collection.node_set(name, groupings[name], np.arange(rows.length), rows.attributes, bench)
        for edge_type, (src, dst, attributes, *_) in assembly.edges.items():
            ends = [groupings[t].local[bench.values(end)] for t, end in zip(edge_type[::2], (src, dst), strict=True)]
            keys, grouping = assembly.keys[edge_type], groupings[edge_type]
            edges.append(
                collection.edge_set(edge_type, grouping, ends, np.arange(src.shape[0]), attributes, keys, bench)
            )
        return Manifest(num_graphs=count, nodes=nodes, edges=tuple(edges))

    def _splits(self, num_graphs: int) -> Iterator[Split]:
        bench, found = self._bench, dict[tuple[str, str], dict[str | None, list[Column]]]()
        for file in sorted(
            (f for f in self._files if f.startswith("splits/")), key=lambda f: f.split("/")[1] != SCHEME
        ):
            _, scheme, stem = file.split("/")
            name, *field = _names(f".{stem}")
            pieces, key = self._columns(file), field[0] if field else None
            if field and len(pieces) == 1:
                (key,) = pieces  # The column has the name exactly.
            found.setdefault((_name(scheme), name), {})[key] = list(pieces.values())
        if len(schemes := list(dict.fromkeys(scheme for scheme, _ in found))) > 1:
            bench.warn(f"{self._path} does not say which split scheme is the default. Took {schemes[0]!r}.")
        for (scheme, name), fields in found.items():
            meanings = {key: self._ids_of(key, fields, num_graphs) for key in fields}
            columns = {key: fields[key][0] for key in fields}
            for key, ids in meanings.items():
                if ids and ids.space == "nodes" and self._originals:
                    columns[key] = self._split_numbers(key, ids, fields, f"The split {name!r}")
            for key, column in columns.items():
                yield bench.publish_split(scheme, name, key, meanings[key], column)

    def _ids_of(self, field: str | None, fields: dict[str | None, list[Column]], num_graphs: int) -> Ids | None:
        """What a split's field refers to. Links of one edge type name it in every row."""
        named = self._bench.reader(fields[EDGE_TYPE][0]) if EDGE_TYPE in fields else None
        relation = np.asarray(named.rows(0, 1))[0] if named else None
        ids = ids_of(field, fields, list(self._counts), num_graphs > 1)
        if field not in LINK_FIELDS:
            return ids or Ids(space="none")
        types = [edge_type for edge_type in self._edge_types if edge_type[1] == relation]
        return Ids(space="nodes", node_type=types[0][2 if "tail" in field else 0]) if len(types) == 1 else ids

    def _split_numbers(self, field: str | None, ids: Ids, fields: dict[str | None, list[Column]], where: str) -> Column:
        """A split's original ids as numbers. Text ids come in a column for each node of a row."""
        pieces = fields[field]
        reader, count = self._bench.reader, pieces[0].shape[0]
        values = np.stack([np.asarray(reader(piece).rows(0, count)) for piece in pieces], axis=1)
        one_negative_each = pieces[0].kind == "string" and str(field).endswith("_neg")
        if len(pieces) == 1 and not one_negative_each:
            values = values[:, 0]
        types = (
            np.asarray(reader(fields[ids.type_field][0]).rows(0, count))
            if ids.type_field
            else np.full(count, ids.node_type)
        )
        numbers = np.empty(values.shape, np.int64)
        for name in set(types):
            chosen = values[types == name]
            numbers[types == name] = self._find(pa.array(chosen.reshape(-1)), name, where).reshape(chosen.shape)
        return self._bench.put(numbers)

    def _numbers(self, ends: Column, node_type: str, file: str) -> Column:
        bench, where = self._bench, str(self._path / file)
        # Each look-up hashes all the nodes' ids, so it is worth a large block.
        reader = bench.reader(ends)
        blocks = row_blocks([reader], len(reader), bench.engine.budget / 8, np.int64().itemsize)
        numbers = (pack(self._find(to_arrow(reader.read(*span)), node_type, where)) for span in blocks)
        return bench.store(numbers, dense(np.int64))

    def _find(self, ids: pa.Array, node_type: str, where: str) -> np.ndarray:
        if node_type in self._originals:
            ids = pc.index_in(ids.cast(self._originals[node_type].type), self._originals[node_type]).fill_null(-1)
        numbers = ids.cast(pa.int64()).to_numpy()
        if len(numbers) and not 0 <= numbers.min() <= numbers.max() < self._counts.get(node_type, 0):
            raise DataError(f"{where} names a node that the export does not list.")
        return numbers

    def _columns(self, name: str) -> dict[str, Column]:
        return read_columns(self._path / name, self._bench)


def _unclaimed(columns: dict[str, Column], num_graphs: int, *taken: str) -> dict[str, Column]:
    """The attributes without the "_" that the export added where their names were taken."""
    renamed = {f"{name}_": name for name in taken} | ({"graph_": "graph"} if num_graphs > 1 else {})
    return {renamed.get(name, name): column for name, column in columns.items()}


def _names(file: str) -> list[str]:
    """The names in a file's, as in edges.author.writes.paper.parquet."""
    return list(map(_name, file.split(".")[1:-1]))


def _name(piece: str) -> str:
    """The name that `slug` made this of, if its likeness is close enough to tell."""
    likeness = piece.rpartition("+")[0]
    guesses = (likeness.replace("_", mark) for mark in "_ .:/")
    return next((guess for guess in guesses if slug(guess) == piece), piece)
