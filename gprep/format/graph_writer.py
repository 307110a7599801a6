"""Writing a new graph or collection: its types, their edges and attributes, and the manifest that lists them."""

from collections import Counter, defaultdict
from typing import Self

import numpy as np
from msgspec import Struct, structs

from gprep.format.draft import Draft
from gprep.format.manifest import Array, Column, EdgeSet, Manifest, NodeSet, Order
from gprep.format.reader import ArrayReader
from gprep.format.writer import ArrayWriter, ColumnWriter
from gprep.model.indexing import index_dtype, spans
from gprep.model.names import SIDES, EdgeType, Group, Side, end_type
from gprep.model.packed import Packed

# Ids are cast to their stored dtype this many at a time.
_IDS_BLOCK = 1 << 20


class Declarations(Struct, frozen=True, omit_defaults=True):
    """What an edge type's arrays cannot say. The fields are those of `EdgeSet`."""

    keys: tuple[str, ...] = ()
    undirected: bool = False
    reverse: str | None = None
    static: bool = False

    @classmethod
    def of(cls, edges: object) -> Self:
        """From an `EdgeSet`, or any record with these fields."""
        return cls(**{name: getattr(edges, name) for name in cls.__struct_fields__})


class GraphWriter:
    """Give each type's sizes first, and then its ends and attributes, as blocks or as finished columns.

    Types and attributes keep the order in which they first came. Once the sizes are known, each edge type's ends may
    be written on a thread of their own. With a `base`, the types that are written replace or join those of that graph.
    """

    def __init__(self, draft: Draft, base: Manifest | None = None) -> None:
        self._draft, self._base = draft, base or Manifest(num_graphs=0, nodes={}, edges=())
        self.counts: dict[Group, int] = {None: self._base.num_graphs}
        """The rows so far of each type that is written and, for None, the number of graphs."""
        self._graphs: Counter[Group] = Counter()
        self._largest: dict[Group, int] = {name: nodes.count for name, nodes in self._base.nodes.items()}
        self._ptr: dict[str | EdgeType, ArrayWriter] = {}
        self._ends: dict[tuple[EdgeType, Side], ArrayWriter] = {}
        self._moved_ends: dict[tuple[EdgeType, Side], Array] = {}
        self._sorted: dict[EdgeType, dict[str, Array]] = {}
        self._attributes: dict[Group, dict[str, ColumnWriter | Column]] = defaultdict(dict)
        self._declarations: dict[EdgeType, Declarations] = {}

    def append_sizes(self, group: Group, sizes: np.ndarray | list[int]) -> None:
        """How many nodes or edges of a type each of the next graphs has. For None, it only counts the graphs."""
        self._graphs[group] += len(sizes)
        self.counts[None] = max(self.counts[None], self._graphs[group])
        if group is None:
            return
        if group not in self._ptr:
            self._ptr[group], self.counts[group] = self._draft.array(group, "ptr", np.int64), 0
            self._ptr[group].append(np.zeros(1, np.int64))
        self._ptr[group].append(self.counts[group] + np.cumsum(sizes, dtype=np.int64))
        self._largest[group] = max(self._largest.get(group, 0), int(np.max(sizes, initial=0)))
        self.counts[group] += int(np.sum(sizes, dtype=np.int64))

    def ptr(self, group: str | EdgeType) -> ArrayReader:
        """Where each graph's nodes or edges of a type start and end, so far."""
        return self._draft.reader(self._ptr[group].close())

    def id_dtype(self, node_type: str) -> np.dtype:
        """Ids are local to their graph, so the largest graph decides."""
        return index_dtype(self._largest[node_type])

    def append_ends(self, edge_type: EdgeType, side: Side, ids: np.ndarray) -> None:
        """One end of the next edges."""
        writer = self._ends_writer(edge_type, side)
        for start, stop in spans(len(ids), _IDS_BLOCK):
            writer.append(ids[start:stop])

    def move_ends(self, edge_type: EdgeType, side: Side, ids: Column, source: Draft) -> None:
        """One end of all the edges, from a column in `source`, which is then gone."""
        array = ids.arrays["values"]
        if array.dtype == self.id_dtype(end_type(edge_type, side)):
            path = f"{self._draft.path_of(edge_type, side)}.npy"
            self._moved_ends[edge_type, side] = self._draft.move_array(array, source, path)
            return
        reader = source.reader(array)
        for span in spans(len(reader), _IDS_BLOCK):
            self.append_ends(edge_type, side, reader.read(*span))
        source.remove(ids)

    def move_sorted(self, edge_type: EdgeType, indptr: Column, indices: Column, source: Draft) -> None:
        """In place of the ends: distinct edges as CSR with a row for each destination, in their final dtypes."""
        self._sorted[edge_type] = {
            name: self._draft.move_array(column.arrays["values"], source, f"{self._draft.path_of(edge_type, name)}.npy")
            for name, column in (("indptr", indptr), ("indices", indices))
        }

    def append_rows(self, group: Group, name: str, rows: Packed) -> None:
        """The next rows of an attribute. If their dtype differs, the earlier ones are converted to it."""
        writer = self._attributes[group].get(name)
        assert not isinstance(writer, Column)
        if writer is not None and writer.encoding != rows.encoding and not writer.rows:
            # Graphs without rows could not say what the attribute holds.
            self._draft.remove(writer.close())
            writer = None
        if writer is None:
            writer = self._attributes[group][name] = self._draft.column(group, name, rows.encoding)
        if writer.encoding != rows.encoding:
            writer.retype(rows.encoding.dtype)
        writer.append(rows)

    def add_attributes(self, group: Group, columns: dict[str, Column]) -> None:
        """Whole attributes, which have been written or moved into the draft."""
        self._attributes[group].update(columns)

    def declare(self, edge_type: EdgeType, declarations: Declarations) -> None:
        """Keys that the edges lack, and a reverse that the graph lacks, are left out in the end."""
        self._declarations[edge_type] = declarations

    def close(self) -> Manifest:
        nodes, edges = dict(self._base.nodes), {edges.type: edges for edges in self._base.edges}
        edge_types = edges.keys() | self._ptr.keys()
        for group, ptr in self._ptr.items():
            count, attributes = self.counts[group], self._close_attributes(group)
            if isinstance(group, str):
                nodes[group] = NodeSet(count=count, ptr=ptr.close(), attributes=attributes)
            else:
                declared = self._declarations.get(group, Declarations())
                edges[group] = EdgeSet(
                    type=group,
                    count=count,
                    ptr=ptr.close(),
                    keys=tuple(key for key in declared.keys if key in attributes),
                    undirected=declared.undirected,
                    reverse=declared.reverse if (group[2], declared.reverse, group[0]) in edge_types else None,
                    static=declared.static,
                    order=Order(rows="dst", distinct=True) if group in self._sorted else None,
                    arrays=self._sorted.get(group) or {side: self._close_ends(group, side) for side in SIDES},
                    attributes=attributes,
                )
        graph = self._base.graph | self._close_attributes(None)
        return structs.replace(
            self._base, num_graphs=self.counts[None], nodes=nodes, edges=tuple(edges.values()), graph=graph
        )

    def _ends_writer(self, edge_type: EdgeType, side: Side) -> ArrayWriter:
        dtype = self.id_dtype(end_type(edge_type, side))
        if (edge_type, side) not in self._ends:
            self._ends[edge_type, side] = self._draft.array(edge_type, side, dtype)
        writer = self._ends[edge_type, side]
        if writer.dtype != dtype:
            writer.retype(dtype)
        return writer

    def _close_ends(self, edge_type: EdgeType, side: Side) -> Array:
        return self._moved_ends.get((edge_type, side)) or self._ends_writer(edge_type, side).close()

    def _close_attributes(self, group: Group) -> dict[str, Column]:
        return {name: c if isinstance(c, Column) else c.close() for name, c in self._attributes[group].items()}
