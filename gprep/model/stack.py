"""Graphs laid end to end: the step that collating and writing share."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gprep.errors import DataError, UsageError
from gprep.model.edge_index import as_edge_index
from gprep.model.graph import Graph, check_attributes
from gprep.model.indexing import offsets_of
from gprep.model.names import EdgeType, Group, describe
from gprep.model.packed import Encoding, Packed, blank, concat, pack
from gprep.model.schema import Schema
from gprep.model.values import as_rows

# What Python spends on holding one small array.
_ARRAY_BYTES = 512


@dataclass(frozen=True)
class Stack:
    """`ptr` says where each graph's rows of a group lie. The ids in `edges` are local to their graph."""

    ptr: dict[Group, np.ndarray]
    edges: dict[EdgeType, np.ndarray]
    columns: dict[Group, dict[str, Packed]]


def stacks(graphs: Iterable[Graph], limit: int | None = None) -> Iterator[Stack]:
    """All the graphs in one stack, or in stacks of about `limit` bytes. An error names the graph that caused it."""
    schema, pile, index = Schema(), _Pile(limit), 0
    try:
        for graph in graphs:
            if not isinstance(graph, Graph):
                raise DataError(f"It is of type {type(graph).__name__}; expected a gprep.Graph.")
            for member in graph._members():
                schema.admit(index, pile.add(member))
                index += 1
                if limit and pile.nbytes >= limit:
                    yield pile.stack(schema)
                    pile = _Pile(limit)
    except DataError as error:
        raise type(error)(f"Graph {index}: {error}") from error
    if not index:
        raise UsageError("There are no graphs. If they came from a generator, it may be used up.")
    if pile.counts:
        yield pile.stack(schema)


class _Pile:
    """Graphs that wait to be joined."""

    def __init__(self, limit: int | None) -> None:
        self.nbytes = 0
        self.counts: dict[Group, list[int]] = defaultdict(list)
        self._edges: dict[EdgeType, list[np.ndarray]] = defaultdict(list)
        self._columns: list[dict[Group, dict[str, Packed]]] = []
        self._limit = limit or 0

    def add(self, graph: Graph) -> dict[Group, dict[str, Packed]]:
        """The graph is checked again, since it may have been changed or converted after it was made."""
        graph._require_whole()
        columns: dict[Group, dict[str, Packed]] = {}
        for group, count, attributes in graph._groups():
            self.counts[group].append(1 if count is None else count)
            columns[group] = {}
            for name, values in check_attributes(attributes, describe(group), count).items():
                rows = pack(as_rows(values) if count is None else values)
                arrays = {component: self._held(array) for component, array in rows.arrays.items()}
                columns[group][name] = Packed(rows.encoding, arrays, rows.offsets)
                self.nbytes += 0 if rows.offsets is None else rows.offsets.nbytes
        for edge_type, edges in graph._edges.items():
            self._edges[edge_type].append(self._held(as_edge_index(edges.edge_index, edges.sizes, edge_type)))
        self._columns.append(columns)
        self.nbytes += _ARRAY_BYTES
        return columns

    def stack(self, schema: Schema) -> Stack:
        columns = {
            group: {name: _joined([c[group][name] for c in self._columns], kind) for name, kind in encodings.items()}
            for group, encodings in schema.encodings.items()
        }
        edges = {name: ids[0] if len(ids) == 1 else np.concatenate(ids, axis=1) for name, ids in self._edges.items()}
        return Stack({group: offsets_of(counts) for group, counts in self.counts.items()}, edges, columns)

    def _held(self, array: Any) -> np.ndarray:
        """A stream may refill its buffers for the next graph, so whatever has to wait for that one is copied."""
        self.nbytes += array.nbytes + _ARRAY_BYTES
        return array.copy() if self.nbytes < self._limit else array


def _joined(blocks: list[Packed], encoding: Encoding) -> Packed:
    rows = concat([block for block in blocks if len(block)] or [blank(encoding)])
    dtypes = encoding.components()
    return Packed(encoding, {n: a.astype(dtypes[n][0], copy=False) for n, a in rows.arrays.items()}, rows.offsets)
