"""Dropping edges, while the rest keep their order and layout."""

from collections.abc import Callable

import numpy as np
from msgspec import structs

from gprep.engine.engine import Engine
from gprep.format.draft import Draft
from gprep.format.manifest import Array, Column, EdgeSet, Span
from gprep.format.reader import ArrayReader, read_offsets
from gprep.format.snapshot import Snapshot
from gprep.format.writer import ArrayWriter
from gprep.model.indexing import index_dtype, spans
from gprep.model.names import describe
from gprep.ops.rows import filter_rows
from gprep.progress import track

Keep = Callable[[Span], np.ndarray]
"""Whether each edge of a range stays. It may run on a cluster."""

# An edge's ends, or its key and position, while its block is worked on.
EDGE_BYTES = 16


def filter_edges(snapshot: Snapshot, edges: EdgeSet, keep: Keep, draft: Draft, engine: Engine) -> EdgeSet:
    reader, attributes = snapshot.edges(edges), snapshot.columns[edges.type]
    ends = {name: array for name, array in edges.arrays.items() if name != "indptr"}
    end_writers = {name: draft.array(edges.type, name, array.dtype) for name, array in ends.items()}
    writers = {name: draft.column(edges.type, name, values.encoding) for name, values in attributes.items()}
    offsets = {
        name: _Offsets(old, edges.count, draft.array(edges.type, name, old.dtype), engine.block_rows(EDGE_BYTES))
        for name, old in ({"ptr": reader.ptr} | reader.arrays).items()
        if name not in ends
    }
    columns = [snapshot.column(_as_column(array)) for array in ends.values()] + list(attributes.values())
    count = 0
    with track(f"Filtering {describe(edges.type)}", edges.count, " edges") as advance:
        for (start, stop), kept, rows in filter_rows(columns, keep, engine):
            for end_writer, ids in zip(end_writers.values(), rows[: len(ends)], strict=True):
                end_writer.append(ids.arrays["values"])
            for writer, values in zip(writers.values(), rows[len(ends) :], strict=True):
                writer.append(values)
            for array in offsets.values():
                array.extend(start, stop, kept, count)
            count += len(kept)
            advance(stop - start)
    ptr = offsets.pop("ptr").close(count, np.dtype(np.int64))
    arrays = {name: array.close(count, index_dtype(count)) for name, array in offsets.items()}
    arrays |= {name: writer.close() for name, writer in end_writers.items()}
    written = {name: writer.close() for name, writer in writers.items()}
    return structs.replace(edges, count=count, ptr=ptr, arrays=arrays, attributes=written)


def _as_column(ids: Array) -> Column:
    return Column(kind="dense", dtype=ids.dtype, shape=ids.shape, arrays={"values": ids})


class _Offsets:
    """Rewrites offsets among the old edges as offsets among those that stay."""

    def __init__(self, old: ArrayReader, limit: int, writer: ArrayWriter, step: int) -> None:
        self._old, self._limit, self._writer, self._step = old, limit, writer, step

    def extend(self, start: int, stop: int, kept: np.ndarray, kept_before: int) -> None:
        """Write the offsets that point into the edges [start, stop), of which `kept` stay."""
        old, done = self._old, self._writer.rows
        end = old.search(stop - 1)
        for low, high in spans(end, self._step, done):
            self._writer.append(
                np.searchsorted(kept, read_offsets(old, low, high - 1, self._limit) - start) + kept_before
            )

    def close(self, count: int, dtype: np.dtype) -> Array:
        for low, high in spans(len(self._old), self._step, self._writer.rows):
            self._writer.append(np.full(high - low, count))
        if self._writer.dtype != dtype:
            self._writer.retype(dtype)
        return self._writer.close()
