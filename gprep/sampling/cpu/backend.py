"""Sampling with Numba, straight from the mapped shards."""

import numpy as np

from gprep.engine import recycling
from gprep.features.mapped import MappedColumn
from gprep.format.column import ColumnReader
from gprep.format.edges import EdgeReader
from gprep.format.gather import Segments
from gprep.format.reader import ArrayReader, bad_offsets
from gprep.model.indexing import index_dtype
from gprep.sampling.backend import Numbers, SamplingBackend, bad_position, number_dtype
from gprep.sampling.cpu import draw, relabel, search
from gprep.sampling.cpu.mapped_csr import INTACT, narrow_to_columns, read_bounds, read_columns
from gprep.sampling.indexes import mapped

# A table with a place for every id beats a hash table while it has at most this many places for each id that it gets.
_DIRECT_PLACES = 16
# Up to this fan-out, comparing a draw with each earlier one beats looking it up in a hash table.
_MOST_COMPARED = 64


class MappedIncoming:
    def __init__(self, edges: EdgeReader) -> None:
        self._indptr_reader, self._indices_reader = edges.arrays["indptr"], edges.arrays["indices"]
        self._num_sources, self._num_edges = edges.sizes["src"], edges.count
        self._indptr, self._indices = _map_shards(self._indptr_reader, self._indices_reader)

    def bounds(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        starts, stops = recycling.empty((2, len(nodes)), np.int64)
        if (row := read_bounds(self._indptr.table, self._indices.table, nodes, starts, stops)) != INTACT:
            raise bad_offsets(self._indptr_reader, self._num_edges, row)
        return starts, stops

    def sources(self, edges: np.ndarray) -> np.ndarray:
        out = recycling.empty(edges.shape, np.int64)
        if (edge := read_columns(self._indices.table, edges, self._num_sources, out)) != INTACT:
            raise self._indices_reader.damaged("it names a node that does not exist", edge)
        return out

    def between(self, sources: np.ndarray, destinations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the edges from each source to its destination start and stop."""
        starts, stops = self.bounds(np.ascontiguousarray(destinations))
        narrow_to_columns(self._indices.table, np.ascontiguousarray(sources), starts, stops)
        return starts, stops


class MappedTable:
    def __init__(self, reader: ArrayReader) -> None:
        self._reader, self._values = reader, mapped(reader)

    def take(self, places: np.ndarray) -> np.ndarray:
        return self._values.take(places)

    def search(self, starts: np.ndarray, stops: np.ndarray, values: np.ndarray, past: bool = False) -> np.ndarray:
        places = starts.copy()
        search.search(self._values, places, stops - starts, values, past)
        return places


class MappedPositions(MappedTable):
    def __init__(self, reader: ArrayReader) -> None:
        super().__init__(reader)
        self._segments = Segments([self._values])

    def take(self, places: np.ndarray) -> np.ndarray:
        out = recycling.empty(places.shape, np.int64)
        if read_columns(self._segments.table, places, len(self._values), out) != INTACT:
            raise bad_position(self._reader)
        return out


class NumbaSampling(SamplingBackend):
    xp = np
    block = 1 << 17  # Its arrays then stay in the cache.

    def incoming(self, edges: EdgeReader) -> MappedIncoming:
        return MappedIncoming(edges)

    def numbers(self, column: ColumnReader) -> Numbers:
        rows, dtype = MappedColumn(column), number_dtype(column)
        return lambda ids: np.asarray(rows.take(ids), dtype).reshape(-1)

    def table(self, reader: ArrayReader) -> MappedTable:
        return MappedTable(reader)

    def positions(self, reader: ArrayReader) -> MappedTable:
        return MappedPositions(reader)

    def array(self, values: np.ndarray) -> np.ndarray:
        return values

    def empty(self, *shape: int) -> np.ndarray:
        return recycling.empty(shape, np.int64)

    def arange(self, count: int) -> np.ndarray:
        return np.arange(count)

    def sort(self, values: np.ndarray) -> np.ndarray:
        return np.sort(values)

    def stable_order(self, values: np.ndarray) -> np.ndarray:
        return np.argsort(values, kind="stable")

    def uniforms(self, key: int, items: np.ndarray, counters: np.ndarray) -> np.ndarray:
        out = recycling.empty(items.shape, np.float64)
        draw.uniforms(key, items, counters, out)
        return out

    def draw(
        self, starts: np.ndarray, stops: np.ndarray, items: np.ndarray, key: int, fanout: int, replace: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        places, owners = self.empty(2, draw.count_draws(starts, stops, fanout, replace))
        if fanout > _MOST_COMPARED and not replace:
            table = self.empty(2 << min(fanout, len(places)).bit_length())
            draw.draw_many(starts, stops, items, key, fanout, table, places, owners)
        else:
            draw.draw(starts, stops, items, key, fanout, replace, places, owners)
        return places, owners

    def best(self, offsets: np.ndarray, owners: np.ndarray, scores: np.ndarray, fanout: int) -> np.ndarray:
        out = self.empty(min(len(scores), fanout * (len(offsets) - 1)))
        return out[: draw.best(offsets, scores, fanout, out)]

    def relabel(self, known: np.ndarray, found: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
        ids = self.empty(len(known) + len(found))
        ids[: len(known)] = known
        direct = limit <= _DIRECT_PLACES * len(ids)
        table = recycling.empty((limit if direct else 2 << len(ids).bit_length(),), index_dtype(len(ids)))
        table.view(np.int8).fill(relabel.FREE)  # Bytes are filled fastest, and -1 is the same in any width.
        kernel = relabel.relabel_directly if direct else relabel.relabel_by_hash
        return ids[: kernel(ids, len(known), found, table)], found


def _map_shards(indptr: ArrayReader, indices: ArrayReader) -> tuple[Segments, Segments]:
    """Both arrays where they lie, with a segment for each shard that has rows.

    Only a shard's first and last offset are checked here, so the work does not grow with the graph.
    """
    by_span = {(part.start, part.stop): part for part in indices.parts}
    offsets, columns, done = [], [], 0
    for part in indptr.parts:
        shard = indptr.mapped(part)
        start, stop = shard.item(0), shard.item(-1)
        if start != done or (stop != start and (start, stop) not in by_span):
            raise indptr.damaged("its offsets disagree with the number of edges", part.start)
        offsets.append(shard[:-1])  # The last is no row's start. The kernels read it as the one that follows.
        columns.append(indices.mapped(by_span[start, stop]) if stop > start else np.empty(0, indices.dtype))
        done = stop
    if done != len(indices):
        raise bad_offsets(indptr, len(indices))
    return Segments(offsets), Segments(columns)
