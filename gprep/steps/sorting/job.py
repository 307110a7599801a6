"""What a sort is asked to do, and the blocks of edges that it starts from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gprep.kernels.cpu.sort import combine
from gprep.model.names import ORIGINAL_ID, Side, opposite
from gprep.model.packed import Encoding, Packed, concat, pack
from gprep.storage.attribute import Attribute
from gprep.storage.edges import EdgeReader, find_owners
from gprep.storage.reader import ArrayReader, read_offsets

# The lowest bits of a key say where its edge came from, so that stored edges sort before added ones.
STORED, REVERSE, LOOP = range(3)


@dataclass(frozen=True)
class Block:
    """Edges as 64-bit sort keys, with their attributes."""

    keys: np.ndarray
    attributes: dict[str, Packed]


@dataclass(frozen=True)
class Job:
    """Sort one type's edges by row, column and `keys`.

    With `rules`, which name a reduction for any attribute that should not just keep its first value, merge
    duplicates too. `loop_values` holds one row for each attribute if self-loops are to be added. `new_ids`
    renumbers the nodes of either end first.
    """

    edges: EdgeReader
    attributes: Mapping[str, Attribute]
    rows: Side
    largest_graph: int
    keys: tuple[str, ...] = ()
    rules: Mapping[str, str] | None = None
    undirected: bool = False
    drop_loops: bool = False
    loop_values: Mapping[str, Packed] | None = None
    add_ids: bool = False
    new_ids: Mapping[Side, ArrayReader] = field(default_factory=dict)

    @property
    def num_rows(self) -> int:
        return self.edges.sizes[self.rows]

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
    def most_edges(self) -> int:
        return self.edges.count * (1 + self.undirected) + (0 if self.loop_values is None else self.num_rows)

    @property
    def presorted(self) -> bool:
        order = self.edges.order
        return order is not None and order.rows == self.rows and not self.tag_bits and not self.new_ids

    @cached_property
    def encodings(self) -> dict[str, Encoding]:
        encodings = {name: attribute.encoding for name, attribute in self.attributes.items()}
        return encodings | ({ORIGINAL_ID: Encoding("dense", "int64")} if self.add_ids else {})

    def stored(self, start: int, stop: int) -> Block:
        """The stored edges [start, stop), less the self-loops to drop and followed by their reverses if asked."""
        ends = self.edges.read_in_graphs(start, stop)
        (rows, row_base), (columns, column_base) = ends[self.rows], ends[opposite(self.rows)]
        if self.rows in self.new_ids:
            rows = self.new_ids[self.rows].take(rows)
        if opposite(self.rows) in self.new_ids:
            columns = self.new_ids[opposite(self.rows)].take(columns)
        attributes = {name: attribute.read(start, stop) for name, attribute in self.attributes.items()}
        if self.add_ids:
            attributes[ORIGINAL_ID] = pack(np.arange(start, stop))
        block = Block(self._keys(rows, columns, column_base, STORED), attributes)
        if not (self.drop_loops or self.undirected):
            return block
        proper = np.flatnonzero(rows != columns)
        without_loops = {name: values.take(proper) for name, values in attributes.items()}
        blocks = [Block(block.keys[proper], without_loops) if self.drop_loops else block]
        if self.undirected:
            blocks.append(Block(self._keys(columns, rows, row_base, REVERSE)[proper], without_loops))
        return Block(
            np.concatenate([block.keys for block in blocks]),
            {name: concat([block.attributes[name] for block in blocks]) for name in attributes},
        )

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
