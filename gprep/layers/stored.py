"""A dataset's edges as inference reads them: by ranges of destinations, for an SpMM or as blocks."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import torch

from gprep.dataset.attribute import Attribute
from gprep.engine.engine import Engine
from gprep.format.draft import Draft
from gprep.format.manifest import Span
from gprep.format.snapshot import Snapshot
from gprep.layers.block import Block
from gprep.layers.degrees import DegreeSource
from gprep.layers.relation import Part, Relation
from gprep.model.indexing import expand_ranges, offsets_of, spans
from gprep.model.names import EdgeType
from gprep.model.structure import Structure
from gprep.ops.choosing import require_one_number, title
from gprep.ops.sorted_copy import EdgeTable, sorted_copy, stored_table
from gprep.sampling.origin import degree_table
from gprep.steps.propagate.matrix import Matrix

# Offsets are read this many at a time.
_WINDOW = 1 << 16


class StoredGraph:
    """The edges of some `types`. Those that are not sorted by destination get a sorted copy, with any `attributes`."""

    def __init__(
        self, snapshot: Snapshot, types: Sequence[EdgeType], attributes: bool, draft: Draft, engine: Engine
    ) -> None:
        self.counts = {name: nodes.count for name, nodes in snapshot.manifest.nodes.items()}
        self.types, self._all_types, self._engine = types, snapshot.edge_types, engine
        self._tables: dict[EdgeType, EdgeTable] = {}
        for edges in map(snapshot.manifest.edge_set, types):
            table = stored_table(snapshot, edges)
            if edges.order is None or edges.order.rows != "dst":
                carried = table.attributes if attributes else {}
                table = sorted_copy(snapshot, edges, draft, engine, attributes=carried, keys=())
            self._tables[edges.type] = table
        self._degrees: dict[tuple[EdgeType, str | None, float], np.ndarray] = {}

    def matrix(self, name: EdgeType) -> Matrix:
        return Matrix(self._tables[name].edges, None)

    @property
    def nbytes(self) -> int:
        """What the degrees that have been counted take."""
        return sum(table.nbytes for table in self._degrees.values())

    def degrees(self, name: EdgeType, weight: str | None, fill: float) -> np.ndarray:
        if (name, weight, fill) not in self._degrees:
            table, weights = self._tables[name], None
            if weight is not None:
                require_one_number(weights := table.attributes[weight], title(name, weight), "a weight")
            self._degrees[name, weight, fill] = degree_table(table.edges, weights, fill, self._engine)
        return self._degrees[name, weight, fill]

    def cuts(self, node_type: str, types: Sequence[EdgeType], most: int) -> Iterator[tuple[Span, int]]:
        """Ranges of a type's nodes, each with its nodes plus its edges: at most `most`, unless it is one node."""
        matrices = [self.matrix(name) for name in types if name[2] == node_type]
        for start, stop in spans(self.counts[node_type], _WINDOW):
            sizes = sum((matrix.offsets(start, stop) for matrix in matrices), np.arange(stop - start + 1))
            row = 0
            while row < stop - start:
                end = max(row + 1, int(np.searchsorted(sizes, sizes[row] + most, side="right")) - 1)
                yield (start + row, start + end), int(sizes[end] - sizes[row])
                row = end

    def block(
        self, node_type: str, span: Span, types: Sequence[EdgeType], device: torch.device, fanout: int | None = None
    ) -> tuple[Block, dict[str, np.ndarray]]:
        """The edges of `types` into a range of nodes, or the first `fanout` of each, and the ids of their sources."""
        edges = {name: self._edges(name, span, fanout) for name in types if name[2] == node_type}
        ids, local = {}, dict[EdgeType, np.ndarray]()
        for source_type in self.counts:
            sources = {name: found[1] for name, found in edges.items() if name[0] == source_type}
            ids[source_type], renumbered = _renumber(span if source_type == node_type else (0, 0), sources)
            local |= renumbered
        num_dst = {name: span[1] - span[0] if name == node_type else 0 for name in self.counts}
        relations = {}
        for name in self._all_types:
            indptr, _, places = edges.get(name) or (np.zeros(num_dst[name[2]] + 1, np.int64), None, slice(0, 0))
            indices = local.get(name, np.empty(0, np.int64))
            structure = Structure(indptr, indices, None, (num_dst[name[2]], len(ids[name[0]])))
            degrees = DegreeSource(partial(self._degrees_at, name, ids[name[0]]))
            part = Part(int(np.diff(indptr).max(initial=0)), len(indices), degrees)
            structure = structure.map(lambda array: torch.from_numpy(array).to(device))
            relations[name] = Relation(name, structure, self._attributes(name, places), part)
        return Block._of(
            {name: torch.from_numpy(each).to(device) for name, each in ids.items()}, num_dst, relations
        ), ids

    def _edges(
        self, name: EdgeType, span: Span, fanout: int | None
    ) -> tuple[np.ndarray, np.ndarray, slice | np.ndarray]:
        """Offsets from 0, sources, and the places of those edges."""
        matrix = self.matrix(name)
        offsets = matrix.offsets(*span)
        if fanout is None:
            first, last = offsets.item(0), offsets.item(-1)
            return offsets - first, matrix.entries(first, last)[0], slice(first, last)
        starts, stops = offsets[:-1], np.minimum(offsets[1:], offsets[:-1] + fanout)
        sources = [matrix.entries(start, stop)[0] for start, stop in zip(starts, stops, strict=True)]
        return offsets_of(stops - starts), np.concatenate([starts[:0], *sources]), expand_ranges(starts, stops)[0]

    def _attributes(self, name: EdgeType, places: slice | np.ndarray) -> Mapping[str, object]:
        columns = self._tables[name].attributes if name in self._tables else {}
        if isinstance(places, slice):
            return {key: Attribute(column, (places.start, places.stop)) for key, column in columns.items()}
        return {key: column.rows_at(places) for key, column in columns.items()}

    def _degrees_at(self, name: EdgeType, ids: np.ndarray, weight: str | None, fill: float) -> np.ndarray:
        return self.degrees(name, weight, fill).take(ids, axis=0)


def _renumber(own: Span, sources: dict[EdgeType, np.ndarray]) -> tuple[np.ndarray, dict[EdgeType, np.ndarray]]:
    """The range `own` and then the other sources in order, and the position there of each source."""
    start, stop = own
    ids, places = np.unique(np.concatenate([np.arange(start, stop), *sources.values()]), return_inverse=True)
    first, count = int(ids.searchsorted(start)), stop - start
    places = np.where(places < first, places + count, np.where(places < first + count, places - first, places))
    parts = np.split(places, np.cumsum([count, *map(len, sources.values())]))[1:-1]
    ids = np.concatenate([ids[first : first + count], ids[:first], ids[first + count :]])
    return ids, dict(zip(sources, parts, strict=True))
