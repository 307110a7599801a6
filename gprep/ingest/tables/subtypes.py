"""Splitting the rows of one table into several types, by a column that names each row's."""

from typing import NamedTuple

import numpy as np
from msgspec import structs

from gprep.columns.categories import extended
from gprep.columns.context import NO_CODE, Context, dense
from gprep.errors import DataError
from gprep.format.manifest import Column, Span
from gprep.ingest.tables.edges import EdgeRows
from gprep.ingest.tables.nodes import NodeIndex
from gprep.ingest.tables.splits import Members
from gprep.model.indexing import index_dtype
from gprep.model.names import EdgeType

MAX_TYPES = 1000


class NodeRows(NamedTuple):
    """Where a dataset is extended, `listed` are the nodes that have a row in the table, in ascending order."""

    length: int
    attributes: dict[str, Column]
    members: Members
    listed: np.ndarray = np.empty(0, np.int64)


class Subtypes:
    """Nodes that share one set of ids, but are of several types. They keep their order within each."""

    def __init__(self, types: Column, source: str, context: Context) -> None:
        self.names, self.codes, self._context = types.categories, context.values(types), context
        _check(types, int(np.count_nonzero(self.codes < 0)), f"{source} gives", "node")
        self.counts = np.bincount(self.codes, minlength=len(self.names))
        self.numbers = np.empty(len(self.codes), index_dtype(len(self.codes)))
        firsts = np.repeat(np.cumsum(self.counts) - self.counts, self.counts)
        self.numbers[np.argsort(self.codes, kind="stable")] = np.arange(len(self.codes)) - firsts

    def split(self, nodes: NodeRows) -> dict[str, NodeRows]:
        parts = self._context.split_rows(list(nodes.attributes.values()), lambda span: self.codes[slice(*span)])
        by_type = {}
        for code, columns in parts.items():
            members = {key: self.numbers[ids[self.codes[ids] == code]] for key, ids in nodes.members.items()}
            members = {key: ids.astype(np.int64) for key, ids in members.items() if len(ids)}
            attributes = dict(zip(nodes.attributes, columns, strict=True))
            listed = self.numbers[nodes.listed[self.codes[nodes.listed] == code]].astype(np.int64)
            by_type[self.names[code]] = NodeRows(int(self.counts[code]), attributes, members, listed)
        return by_type


def types_of(nodes: NodeIndex, context: Context) -> Column | None:
    """The type of each node, if a column gives it. A dataset's own nodes keep theirs."""
    given = nodes.arranged({"": nodes.table.types})[""] if nodes.table and nodes.table.types else None
    if not nodes.old_types:
        return given
    names, old = tuple(nodes.old_types), np.repeat(np.arange(len(nodes.old_types)), list(nodes.old_types.values()))
    codes = np.full(nodes.count, NO_CODE)
    if given is not None:
        all_names, new_codes = extended(names, given.categories, context)
        names, codes = tuple(all_names), new_codes[context.values(given)]
    if nodes.ids and (moved := np.flatnonzero((codes[: len(old)] != old) & (codes[: len(old)] != NO_CODE))).size:
        node = np.asarray(context.reader(nodes.ids).rows_at(moved[:1])).item()
        raise DataError(f"The node {node!r} is a {names[old[moved[0]]]} in the dataset, and cannot change its type.")
    codes[: len(old)] = old
    return structs.replace(context.put(codes), categories=names)


def split_edges(
    rows: EdgeRows, edge_type: EdgeType, subtypes: dict[str, Subtypes], source: str, context: Context
) -> dict[EdgeType, EdgeRows]:
    """The edges of each type that occurs: by the types of their ends, and by their own column of types."""
    src, dst, types = subtypes.get(edge_type[0]), subtypes.get(edge_type[2]), rows.types
    if not (src or dst or types):
        return {edge_type: rows}
    names = (
        src.names if src else edge_type[:1],
        types.categories if types else edge_type[1:2],
        dst.names if dst else edge_type[2:],
    )
    if types:
        _check(
            types,
            sum(int((b.arrays["values"] < 0).sum()) for b in context.blocks(context.reader(types))),
            f"{source} gives",
            "edge",
        )
    sizes = tuple(max(1, len(choices)) for choices in names)

    def parts_of(span: Span) -> np.ndarray:
        start, stop = span
        same = np.zeros(stop - start, np.int64)
        head = src.codes[context.values(rows.src, start, stop)] if src else same
        tail = dst.codes[context.values(rows.dst, start, stop)] if dst else same
        return np.ravel_multi_index((head, context.values(types, start, stop) if types else same, tail), sizes)

    by_type = {}
    for part, edges in rows._replace(types=None).split(parts_of, context).items():
        head, relation, tail = (among[int(i)] for among, i in zip(names, np.unravel_index(part, sizes), strict=True))
        by_type[head, relation, tail] = edges._replace(
            src=_local(edges.src, src, context), dst=_local(edges.dst, dst, context)
        )
    return by_type


def _local(ends: Column, subtypes: Subtypes | None, context: Context) -> Column:
    return context.map_values(ends, subtypes.numbers.take, dense(subtypes.numbers.dtype)) if subtypes else ends


def _check(types: Column, lacking: int, subject: str, noun: str) -> None:
    if lacking:
        raise DataError(f"{subject} no type for {lacking:,} of the {noun}s. Every {noun} needs one.")
    if len(types.categories) > MAX_TYPES:
        way_out = "--relation" if noun == "edge" else "--categories"
        raise DataError(
            f"{subject} {len(types.categories):,} {noun} types, and the limit is {MAX_TYPES:,}. Use {way_out} instead."
        )
