"""What a sort is asked to do, and the blocks of edges that it starts from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from gprep.errors import UsageError
from gprep.format.column import ColumnReader
from gprep.format.edges import EdgeReader, find_owners
from gprep.format.manifest import EdgeSet
from gprep.format.reader import read_offsets
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import spans
from gprep.model.names import IS_REVERSE, ORIGINAL_ID, Side, opposite
from gprep.model.packed import Encoding, Packed, concat, pack
from gprep.ops.choosing import has_reverse_marks
from gprep.ops.numbering import DROPPED, Renumbering
from gprep.ops.sorting.kernels import combine

# The lowest bits of a key say where its edge came from, so that stored edges sort before added ones.
STORED, REVERSE, LOOP = range(3)
# An attribute that the sort itself adds, to put the edges of a hub back in their order.
PLACE = "\0place"
_GRAPHS_BLOCK = 1 << 17


@dataclass(frozen=True)
class Block:
    """Edges as 64-bit sort keys, with their attributes."""

    keys: np.ndarray
    attributes: dict[str, Packed]

    def take(self, ids: np.ndarray) -> "Block":
        return Block(self.keys[ids], {name: values.take(ids) for name, values in self.attributes.items()})


@dataclass(frozen=True)
class Job:
    """Sort one type's edges by row, column and `keys`.

    With `rules`, which name a reduction for any attribute that should not just keep its first value, merge
    duplicates too: the edges that agree in all of these and in the attributes `compared`, by which nothing is sorted.
    `loop_values` holds one row for each attribute if the nodes from `loops_from` on are to get self-loops.
    `renumberings` gives the nodes of both ends new ids first; an edge goes if one of its nodes does.

    With `mark_reverses`, an undirected job gives each event's other direction IS_REVERSE. If both were stored, it is
    the one from the higher id. During the sort, the attribute says whether the event itself ran from the higher id,
    so that both directions merge to the same value.
    """

    edges: EdgeReader
    attributes: Mapping[str, ColumnReader]
    rows: Side
    largest_graph: int
    keys: tuple[str, ...] = ()
    rules: Mapping[str, str] | None = None
    compared: tuple[str, ...] = ()
    undirected: bool = False
    mark_reverses: bool = False
    drop_loops: bool = False
    loop_values: Mapping[str, Packed] | None = None
    loops_from: int = 0
    add_ids: bool = False
    renumberings: Mapping[Side, Renumbering] = field(default_factory=dict)

    @classmethod
    def of(cls, snapshot: Snapshot, edges: EdgeSet, rows: Side | None = None, **fields: Any) -> Self:
        """A job for stored edges. Rows and keys are those that they are sorted by, or else the usual ones."""
        reader, rows = snapshot.edges(edges), rows or (edges.order.rows if edges.order else "dst")
        defaults: dict[str, Any] = {
            "attributes": snapshot.columns[edges.type],
            "keys": edges.order.keys if edges.order else snapshot.manifest.dedup_keys(edges),
        }
        if fields.get("mark_reverses") and IS_REVERSE in edges.attributes and not has_reverse_marks(edges):
            raise UsageError(f"The edges have an attribute {IS_REVERSE!r}, whose name is needed. Rename it.")
        if fields.get("rules") is not None and (has_reverse_marks(edges) or fields.get("mark_reverses")):
            fields["rules"] = {**fields["rules"], IS_REVERSE: "min"}
        return cls(reader, rows=rows, largest_graph=_largest_graph(reader, opposite(rows)), **defaults | fields)

    def num_nodes(self, side: Side) -> int:
        """How many nodes there are at this end of the result."""
        return len(self.renumberings[side].old_ids) if side in self.renumberings else self.edges.sizes[side]

    @property
    def num_rows(self) -> int:
        return self.num_nodes(self.rows)

    @property
    def tag_bits(self) -> int:
        return 2 if self.loop_values is not None else int(self.undirected)

    @property
    def row_shift(self) -> int:
        """Rows count through all graphs and columns within one, so a collection's keys are short."""
        return max(self.largest_graph - 1, 0).bit_length() + self.tag_bits

    @property
    def key_bits(self) -> int:
        return max(self.num_rows - 1, 0).bit_length() + self.row_shift

    @property
    def copies(self) -> int:
        """How many edges each stored one gives."""
        return 2 if self.undirected else 1

    @property
    def most_edges(self) -> int:
        return self.edges.count * self.copies + (0 if self.loop_values is None else self.num_rows)

    @property
    def presorted(self) -> bool:
        order = self.edges.order
        return order is not None and order.rows == self.rows and not self.tag_bits and not self.renumberings

    @cached_property
    def encodings(self) -> dict[str, Encoding]:
        encodings = {name: attribute.encoding for name, attribute in self.attributes.items()}
        if self.mark_reverses:
            encodings[IS_REVERSE] = Encoding("dense", "bool")
        return encodings | ({ORIGINAL_ID: Encoding("dense", "int64")} if self.add_ids else {})

    def stored(self, start: int, stop: int) -> Block:
        """The stored edges [start, stop), without the self-loops to drop, and followed by their reverses if asked."""
        ends = self.edges.read_in_graphs(start, stop)
        (rows, row_base), (columns, column_base) = ends[self.rows], ends[opposite(self.rows)]
        if self.renumberings:
            rows = self.renumberings[self.rows].new_ids.take(rows)
            columns = self.renumberings[opposite(self.rows)].new_ids.take(columns)
        attributes = {name: attribute.read(start, stop) for name, attribute in self.attributes.items()}
        if self.mark_reverses:
            marks = attributes[IS_REVERSE].arrays["values"] if IS_REVERSE in attributes else False
            attributes[IS_REVERSE] = pack(self.runs_down(rows, columns) ^ marks)
        if self.add_ids:
            attributes[ORIGINAL_ID] = pack(np.arange(start, stop))
        block = Block(self._keys(rows, columns, column_base, STORED), attributes)
        if any(renumbering.drops for renumbering in self.renumberings.values()):
            kept = np.flatnonzero((rows != DROPPED) & (columns != DROPPED))
            block, rows, columns = block.take(kept), rows[kept], columns[kept]
        if not (self.drop_loops or self.undirected):
            return block
        proper = np.flatnonzero(rows != columns)
        without_loops = block.take(proper)
        blocks = [without_loops if self.drop_loops else block]
        if self.undirected:
            blocks.append(Block(self._keys(columns, rows, row_base, REVERSE)[proper], without_loops.attributes))
        return Block(
            np.concatenate([block.keys for block in blocks]),
            {name: concat([block.attributes[name] for block in blocks]) for name in attributes},
        )

    def runs_down(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Which edges of one graph go from a higher id to a lower one."""
        return columns > rows if self.rows == "dst" else rows > columns

    def loops(self, start: int, stop: int) -> Block:
        """A self-loop for each of the nodes [start, stop)."""
        assert self.loop_values is not None
        ptr, nodes = self.edges.node_ptr[self.rows], np.arange(start, stop)
        graphs = find_owners(ptr, start, stop, self.num_rows)
        base = read_offsets(ptr, graphs[0], graphs[-1] + 1, self.num_rows)[graphs - graphs[0]]
        copies = np.zeros(len(nodes), np.int64)
        return Block(self._keys(nodes, nodes, base, LOOP), {n: v.take(copies) for n, v in self.loop_values.items()})

    def _keys(self, rows: np.ndarray, columns: np.ndarray, base: np.ndarray, tag: int) -> np.ndarray:
        return combine(rows, columns - base if base.ndim else columns, self.row_shift, self.tag_bits, tag)


def _largest_graph(edges: EdgeReader, side: Side) -> int:
    """The most nodes that one graph has at an end of these edges."""
    blocks = spans(edges.num_graphs, _GRAPHS_BLOCK)
    sizes = (np.diff(read_offsets(edges.node_ptr[side], *block, edges.sizes[side])).max() for block in blocks)
    return int(max(sizes, default=0))
