"""Storing a raw layout, checking every count and id on the way."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gprep.engine.engine import Engine
from gprep.engine.space import require_space
from gprep.errors import DataError
from gprep.format.draft import Draft
from gprep.format.edges import find_owners, outside
from gprep.format.graph_writer import Declarations, GraphWriter
from gprep.format.manifest import MAX_COUNT, Column, Manifest
from gprep.format.reader import ArrayReader, read_offsets
from gprep.format.writer import ColumnWriter
from gprep.ingest.ogb.tables import NotIntegers, OgbLayout, OgbPart, RawCounts, RawFile
from gprep.model.edge_index import no_such_node
from gprep.model.names import EDGE, SIDES, EdgeType, Group, end_type, opposite
from gprep.model.packed import Encoding, pack

MAX_NODES = 2**32
_ID_BYTES = 4


@dataclass(frozen=True)
class _Rows:
    """How many rows a type's files must have, who says so, and how often each is stored."""

    count: int
    source: str
    copies: int = 1

    def check(self, table: RawCounts, seen: int, finished: bool = False) -> None:
        if seen > self.count:
            raise DataError(f"{table.place(self.count)}: there are more rows than the {self.count:,} in {self.source}.")
        if finished and seen < self.count:
            raise DataError(f"{table.place(seen)}: it ends after {seen:,} rows, but {self.source} has {self.count:,}.")


class Ingest:
    """With `inverse`, each edge is followed by its reverse, as OGB's reader has it."""

    def __init__(self, layout: OgbLayout, inverse: bool, draft: Draft, engine: Engine) -> None:
        self._layout, self._draft, self._engine = layout, draft, engine
        self._parts = dict[str | EdgeType, OgbPart]([*layout.nodes.items(), *layout.edges.items()])
        self._writer = GraphWriter(draft)
        self._ptr: dict[Group, ArrayReader] = {}
        self._rows: dict[Group, _Rows] = {}
        for group, part in self._parts.items():
            if inverse and isinstance(group, tuple) and group[0] != group[2]:
                raise DataError(f"The catalogue asks for inverse edges, but {group} joins two node types.")
            self._write_sizes(group, part.counts, copies=2 if inverse and part.ends else 1)
        for edge_type in layout.edges:
            self._writer.declare(edge_type, Declarations(undirected=inverse))

    def run(self, *others: Callable[[], Any]) -> Manifest:
        """Write every array, with the jobs in `others` done alongside."""
        layout = self._layout
        attributes: dict[Group, dict[str, RawFile]] = {group: part.attributes for group, part in self._parts.items()}
        tables = {
            (g, name): table
            for g, found in (attributes | {None: layout.graph}).items()
            for name, table in found.items()
        }
        sizes = {key: table.least_row_bytes() * self._stored(key[0]) for key, table in tables.items()}
        edge_bytes = sum(2 * _ID_BYTES * self._stored(name) for name in layout.edges)
        require_space(self._draft.folder, sum(sizes.values()) + edge_bytes, "Converting the dataset")
        if self._stored(None) == len(layout.nodes) == 1:
            nodes = self._stored(next(iter(layout.nodes)))
            csr_bytes = sum(_ID_BYTES * (nodes + self._stored(name)) for name in layout.edges)
            self._draft.forecast.expect(nodes, sum(sizes.values()) + csr_bytes)
        jobs: dict[Any, Callable[[], Any]] = {name: partial(self._write_ends, name) for name in layout.edges}
        jobs |= {key: partial(self._write_attribute, *key, table) for key, table in tables.items()}
        done = dict(zip(jobs, self._engine.side_by_side([*jobs.values(), *others]), strict=False))
        self._draft.warnings.sort()  # They came in whatever order the threads finished.
        for group, name in tables:
            self._writer.add_attributes(group, {name: done[group, name]})
        return self._writer.close()

    def _stored(self, group: Group) -> int:
        return self._writer.counts[group]

    def _write_sizes(self, group: str | EdgeType, table: RawCounts, copies: int) -> None:
        seen, total = 0, 0
        limit = MAX_NODES if isinstance(group, str) else MAX_COUNT // 2
        for counts in table.ids():
            totals = total + np.cumsum(counts.clip(0, limit + 1))
            if (wrong := np.flatnonzero((counts < 0) | (totals > limit))).size:
                place, count = table.place(seen + int(wrong[0])), counts[wrong[0]]
                raise DataError(f"{place}: the count is {count}; counts are 0 or more, and {limit:,} in all at most.")
            self._writer.append_sizes(group, counts * copies)
            seen, total = seen + len(counts), total + int(counts.sum())
        graphs = self._rows.setdefault(None, _Rows(seen, table.name))
        if not graphs.count:
            raise DataError(f"{table.place(0)}: there is no count, so there is no graph.")
        graphs.check(table, seen, finished=True)
        self._rows[group], self._ptr[group] = _Rows(total, table.name, copies), self._writer.ptr(group)

    def _write_ends(self, name: EdgeType) -> None:
        table, rows, seen = self._layout.edges[name].ends, self._rows[name], dict.fromkeys(SIDES, 0)
        assert table is not None
        for ends in table.ends():
            start = seen[next(iter(ends))]
            stop = start + len(next(iter(ends.values())))
            rows.check(table, stop)
            self._check_ids(name, table, ends, start, stop)
            for side, ids in ends.items():
                if rows.copies == 2:
                    both = np.empty(2 * len(ids), self._writer.id_dtype(end_type(name, side)))
                    both[::2], both[1::2] = ids, ends[opposite(side)]
                    ids = both
                self._writer.append_ends(name, side, ids)
                seen[side] = stop
        rows.check(table, seen["dst"], finished=True)

    def _check_ids(self, name: EdgeType, table: RawFile, ends: dict[Any, np.ndarray], start: int, stop: int) -> None:
        copies, graphs, problems = self._rows[name].copies, None, []
        if self._stored(None) > 1 and stop > start:
            graphs = find_owners(self._ptr[name], start * copies, stop * copies, self._stored(name))[::copies]
        for side, ids in ends.items():
            node_type = end_type(name, side)
            sizes = np.array(self._stored(node_type))
            if graphs is not None:
                offsets = read_offsets(self._ptr[node_type], graphs[0], graphs[-1] + 1, int(sizes))
                sizes = np.diff(offsets)[graphs - graphs[0]]
            for row in outside(ids, np.zeros_like(sizes), sizes)[:1]:
                owner, size = ("the graph", sizes) if graphs is None else (f"graph {graphs[row]}", sizes[row])
                problems.append((row, no_such_node(ids[row], int(size), owner, "node" if name == EDGE else node_type)))
        if problems:
            row, problem = min(problems)
            raise DataError(f"{table.place(start + int(row))}: {problem}")

    def _write_attribute(self, group: Group, name: str, table: RawFile) -> Column:
        rows = self._rows[group]
        try:
            return self._write_blocks(group, name, table, table.values(rows.count, floats=False))
        except NotIntegers:
            return self._write_blocks(group, name, table, table.values(rows.count, floats=True))

    def _write_blocks(self, group: Group, name: str, table: RawFile, blocks: Iterator[np.ndarray]) -> Column:
        rows, seen, last_is_empty = self._rows[group], 0, True
        writer: ColumnWriter | None = None
        cuts = self._draft.forecast.node_cuts if isinstance(group, str) else None
        for block in blocks:
            rows.check(table, seen := seen + len(block))
            packed = pack(np.repeat(block, rows.copies, axis=0) if rows.copies > 1 else block)
            writer = writer or self._draft.column(group, name, packed.encoding, cuts)
            writer.append(packed)
            last_is_empty = last_is_empty and _ends_in_nan(block)
        rows.check(table, seen, finished=True)
        if seen and last_is_empty and table.name.endswith(".csv.gz"):
            self._draft.warnings.append(f"The last column of {table.name} has no values. Do its lines end in a comma?")
        return (writer or self._draft.column(group, name, Encoding("string_list", "object"))).close()


def _ends_in_nan(block: np.ndarray) -> bool:
    return block.dtype.kind == "f" and block.ndim == 2 and block.shape[1] > 1 and bool(np.isnan(block[:, -1]).all())
