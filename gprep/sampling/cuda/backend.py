"""Sampling with Triton and torch, from a copy of the topology in GPU memory or in pinned host memory."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from gprep.errors import GprepError
from gprep.features.memory import host_memory
from gprep.format.column import ColumnReader
from gprep.format.edges import EdgeReader
from gprep.format.reader import ArrayReader, bad_offsets, read_offsets
from gprep.model.indexing import index_dtype, spans
from gprep.optional import require
from gprep.sampling.backend import Numbers, SamplingBackend, bad_position, number_dtype
from gprep.sampling.indexes import mapped

require("triton", "cuda")
from gprep.sampling.cuda import draw  # noqa: E402

_COPY_ROWS = 1 << 22
# Filling a table with a place for every id beats a sort while it has at most this many places for each id that it gets.
_DIRECT_PLACES = 1024
# With `before`, ids run to seeds times nodes, and so large a table would take the model's memory.
_MAX_TABLE_BYTES = 512 << 20


class TritonSampling(SamplingBackend):
    """With `pinned`, all that has a value for each edge stays in host memory. Offsets are always on the device."""

    xp = torch
    block = 1 << 24

    def __init__(self, device: torch.device, pinned: bool) -> None:
        self.device, self._pinned = device, pinned

    def incoming(self, edges: EdgeReader) -> "CopiedIncoming":
        """Everything is checked as it is copied, so the kernels need not."""
        stored = edges.arrays["indptr"]
        indptr = read_offsets(stored, 0, len(stored) - 1, edges.count)
        if (indptr[0], indptr[-1]) != (0, edges.count):
            raise bad_offsets(stored, edges.count)
        blocks = (edges.read(*span, ["src"])["src"] for span in spans(edges.count, _COPY_ROWS))
        return CopiedIncoming(self.array(indptr), self._table(blocks, edges.count, edges.dtype))

    def numbers(self, column: ColumnReader) -> Numbers:
        wide = number_dtype(column)
        kept = column.dtype if column.dtype in (np.float32, np.int32) else wide
        blocks = (np.asarray(column.rows(*span), kept).reshape(-1) for span in spans(len(column), _COPY_ROWS))
        table, dtype = self._table(blocks, len(column), kept), getattr(torch, wide.name)
        return lambda ids: draw.take(table, ids, dtype)

    def table(self, reader: ArrayReader) -> "CopiedTable":
        blocks = (mapped(reader)[start:stop].copy() for start, stop in spans(len(reader), _COPY_ROWS))
        return CopiedTable(self._table(blocks, len(reader), reader.dtype))

    def positions(self, reader: ArrayReader) -> "CopiedTable":
        if mapped(reader).min() < 0 or mapped(reader).max() >= len(reader):
            raise bad_position(reader)
        return self.table(reader)

    def array(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.device)

    def empty(self, *shape: int) -> Tensor:
        return torch.empty(shape, dtype=torch.int64, device=self.device)

    def arange(self, count: int) -> Tensor:
        return torch.arange(count, device=self.device)

    def sort(self, values: Tensor) -> Tensor:
        return values.sort().values

    def stable_order(self, values: Tensor) -> Tensor:
        return values.argsort(stable=True)

    def uniforms(self, key: int, items: Tensor, counters: Tensor) -> Tensor:
        return draw.uniforms(key, items, counters)

    def draw(
        self, starts: Tensor, stops: Tensor, items: Tensor, key: int, fanout: int, replace: bool
    ) -> tuple[Tensor, Tensor]:
        return draw.draw(starts, stops, items, key, fanout, replace)

    def best(self, offsets: Tensor, owners: Tensor, scores: Tensor, fanout: int) -> Tensor:
        order = scores.argsort(stable=True).flip(0)
        order = order[owners[order].argsort(stable=True)]
        return order[self.arange(len(order)) - offsets[owners] < fanout]

    def relabel(self, known: Tensor, found: Tensor, limit: int) -> tuple[Tensor, Tensor]:
        slots = ids = torch.cat([known, found])
        dtype = index_dtype(len(ids))
        if limit > min(_DIRECT_PLACES * len(ids), _MAX_TABLE_BYTES // dtype.itemsize):
            distinct, slots = ids.unique(return_inverse=True)
            limit = len(distinct)
        options = {"dtype": getattr(torch, dtype.name), "device": self.device}
        places = torch.arange(len(ids), **options)
        table = torch.full((limit,), len(ids), **options)
        firsts = table.scatter_reduce_(0, slots, places, "amin")[slots]
        kept = firsts == places
        kept[: len(known)] = True
        return ids[kept], kept.cumsum(0)[firsts[len(known) :]] - 1

    def _table(self, blocks: Iterable[np.ndarray], count: int, dtype: np.dtype) -> Tensor:
        kind = getattr(torch, dtype.name)
        if self._pinned and count:
            memory, readable = host_memory(count, dtype.itemsize, self.device)
            if not readable:
                raise GprepError('The topology could not be pinned. Pass topology="mapped" to sample on the CPU.')
            table = memory.view(-1).view(kind)
        else:
            table = torch.empty(count, dtype=kind, device=self.device)
        for part, block in zip(table.split(_COPY_ROWS), blocks, strict=False):
            part.copy_(torch.from_numpy(block))
        return table


class CopiedTable:
    def __init__(self, values: Tensor) -> None:
        self._values = values

    def take(self, places: Tensor) -> Tensor:
        return draw.take(self._values, places, torch.float64 if self._values.is_floating_point() else torch.int64)

    def search(self, starts: Tensor, stops: Tensor, values: Tensor, past: bool = False) -> Tensor:
        return draw.search(self._values, starts, stops, values, past)


class CopiedIncoming:
    def __init__(self, indptr: Tensor, indices: Tensor) -> None:
        self._starts, self._stops, self._indices = indptr[:-1], indptr[1:], indices

    def bounds(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        return self._starts[nodes], self._stops[nodes]

    def sources(self, edges: Tensor) -> Tensor:
        return draw.take(self._indices, edges, torch.int64)
