"""One layer over all nodes.

A layer that goes through the SpMM multiplies strips of columns, as few as the memory allows, and then finishes its
rows in order. Any other gathers the sources of a few destinations at a time.

Pieces that go through a user's layer are cut by the layer's widths alone, so the budget changes no bit of the result.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gprep.engine.engine import Engine
from gprep.features.budget import free_gpu_memory
from gprep.layers.block import combined
from gprep.layers.fused import Fused, fused, loop_weight
from gprep.layers.model import GraphStep
from gprep.layers.rows import Form, Rows, Space
from gprep.layers.stored import StoredGraph
from gprep.model.csr import CSR
from gprep.model.indexing import ceil_div, spans
from gprep.model.names import EdgeType
from gprep.sampling.origin import COUNT, DEGREE
from gprep.spelling import warn
from gprep.spmm.cpu.multiply import multiply
from gprep.spmm.cpu.plan import Plan
from gprep.spmm.product import spmm
from gprep.steps.propagate.kernels import finish_rows
from gprep.steps.propagate.matrix import Matrix
from gprep.units import format_size

Pieces = Iterator[Tensor]
"""The rows of one node type, in order."""

# What the pieces that are under way may take, with the temporaries of the layers that they go through.
WORKING_BYTES = 128 << 20
# A piece has rows of so many bytes. malloc then uses the same memory for each.
_PIECE_BYTES = 4 << 20
# An edge's inputs and results, in a piece that gathers them. A layer such as GATConv holds several copies.
_GATHERED_BYTES = 16 << 20
# A GPU needs larger pieces to be busy.
_GPU_FACTOR = 4
# For each node: its offsets in two orders, its label, and the arrays that sort the labels.
_PLAN_BYTES = 64


def parts_of(step: GraphStep, x: dict[str, Form]) -> dict[EdgeType, Fused] | None:
    """The step's layers taken apart, if all of them go through the SpMM."""
    parts = {name: part for name, conv in step.convs.items() if len(x[name[0]].shape) == 1 and (part := fused(conv))}
    return parts if step.function is None and len(parts) == len(step.convs) else None


def plan_bytes(matrix: Matrix) -> int:
    return matrix.edges.count * matrix.entry_bytes + matrix.num_rows * _PLAN_BYTES


class Passes:
    """If `resident`, matrices stay in memory, so that the kernel may take their rows by community.

    `widest` is the largest row of any layer, in bytes.
    """

    def __init__(
        self, graph: StoredGraph, space: Space, device: torch.device, engine: Engine, resident: bool, widest: int
    ) -> None:
        self._graph, self._space, self._device, self._engine = graph, space, device, engine
        self._factor = 1 if device.type == "cpu" else _GPU_FACTOR
        self._piece_rows = max(1, self._factor * _PIECE_BYTES // max(widest, 1))
        self._plans: dict[EdgeType, Plan] | None = {} if resident else None
        self._warned = False

    def read(self, x: Rows) -> Pieces:
        return (x.read(*span).to(self._device) for span in spans(x.count, self._piece_rows))

    def gathered(self, step: GraphStep, x: dict[str, Rows], node_type: str) -> Pieces:
        types = step.types(self._graph)
        row_bytes = max([rows.form.nbytes for rows in x.values()], default=0) + step.forms[node_type].nbytes + 64
        most = max(1, self._factor * _GATHERED_BYTES // row_bytes)
        for span, size in self._graph.cuts(node_type, types, most):
            needed = size * WORKING_BYTES // most
            if needed > self._engine.memory and not self._warned:
                self._warned = True
                warn(
                    f"The edges into node {span[0]} cannot be divided, so {step.label} may need {format_size(needed)} "
                    f"of memory, where the budget is {format_size(self._engine.memory)}. Raise --memory."
                )
            block, ids = self._graph.block(node_type, span, types, self._device)
            yield step(block, {name: rows.take(ids[name]).to(self._device) for name, rows in x.items()}, node_type)

    def updated(self, totals: list["Total"], aggr: str | None, x: Rows) -> Pieces:
        """The layer's results, from the totals of the edge types that end at the nodes of `x`."""
        for span in spans(x.count, self._piece_rows):
            own = x.read(*span).to(self._device)
            yield combined([total.update(span, own) for total in totals], aggr)
        for total in totals:
            total.close()

    def total(self, layer: Fused, name: EdgeType, x: Rows, advance: Callable[[float], object]) -> "Total":
        """The SpMM of one edge type. `advance` is given the share of it that each piece is."""
        matrix = self._graph.matrix(name)
        early = layer.is_early(x.count, matrix.num_rows, matrix.edges.count)
        first = x.read(0, min(x.count, 1)).to(self._device)
        messages = layer.messages(first, early)
        form, fill = Form.of(messages), loop_weight(layer.conv, layer.name, False)
        degrees = None if fill is None else self._graph.degrees(name, None, fill)
        is_ready = messages is first and degrees is None and x.array is not None
        strips = self._strips(x.count, form, is_ready)
        memory = None if is_ready and len(strips) == 1 else self._space.strip(x.count, _columns(form, *strips[0]))
        results = []
        for low, high in strips:
            strip: Any = x.array
            if memory is not None:
                strip = memory.array.reshape(-1)[: x.count * (high - low)].reshape(x.count, high - low)
                for (start, stop), rows in zip(spans(x.count, self._piece_rows), self.read(x), strict=True):
                    torch.from_numpy(strip[start:stop]).copy_(layer.messages(rows, early)[:, low:high])
                    if degrees is not None:
                        strip[start:stop] *= _inverse_roots(degrees[start:stop], strip.dtype)[:, None]
            results.append(out := self._space.rows(matrix.num_rows, _columns(form, low, high)))
            for start, sums in self._products(name, strip, layer.reduce, out.array):
                stop = start + len(sums)
                if degrees is not None:
                    # The SpMM took the graph's own self-loops, in place of the one that each node is to have.
                    lacking = (degrees[start:stop, DEGREE] - degrees[start:stop, COUNT]).astype(sums.dtype)
                    finish_rows(sums, strip[start:stop], lacking, _inverse_roots(degrees[start:stop], sums.dtype))
                if out.array is None:
                    out.write(start, torch.from_numpy(sums))
                advance(len(sums) / (matrix.num_rows * len(strips)))
        if memory is not None:
            memory.close()
        return Total(layer, early, results)

    def _strips(self, count: int, form: Form, is_ready: bool) -> list[tuple[int, int]]:
        """Ranges of columns of about equal width."""
        (width,), itemsize = form.shape, form.stored.itemsize
        on_device = width if self._device.type == "cpu" else free_gpu_memory(self._device) // (2 * count * itemsize + 1)
        if is_ready and on_device >= width:
            return [(0, width)]
        most = max(1, min(self._space.most_columns(count, itemsize), on_device))
        return spans(width, ceil_div(width, ceil_div(width, most)))

    def _products(
        self, name: EdgeType, x: np.ndarray, reduce: str, out: np.ndarray | None
    ) -> Iterator[tuple[int, np.ndarray]]:
        """The first row of each piece of the product, and the piece, which is part of `out` if that is given."""
        matrix, threads = self._graph.matrix(name), self._engine.threads
        if self._plans is not None and out is not None:
            if name not in self._plans:
                self._plans[name] = self._plan(matrix)
            multiply(self._plans[name], x, None, reduce, threads, out=out)
            yield from ((start, out[start:stop]) for start, stop in spans(len(out), self._piece_rows))
            return
        on_device = None if self._device.type == "cpu" else torch.from_numpy(x).to(self._device)
        for start, stop in matrix.blocks(self._engine, x.shape[1] * x.itemsize):
            indptr, indices, _ = matrix.rows(start, stop)
            sums = np.empty((stop - start, x.shape[1]), x.dtype) if out is None else out[start:stop]
            if on_device is None:
                multiply(Plan(indptr, indices, len(x), reused=False), x, None, reduce, threads, out=sums)
            else:
                torch.from_numpy(sums).copy_(spmm(CSR(indptr, indices, (len(sums), len(x))), on_device, reduce))
            yield start, sums

    def _plan(self, matrix: Matrix) -> Plan:
        indices = np.empty(matrix.edges.count, matrix.edges.dtype)

        def load(span: tuple[int, int]) -> None:
            indices[slice(*span)] = matrix.entries(*span)[0]

        list(self._engine.map(load, spans(len(indices), self._engine.block_rows(16)), local=True))
        return Plan(matrix.offsets(0, matrix.num_rows), indices, matrix.edges.sizes["src"], reused=True)


class Total:
    """What a layer's SpMM gave, in strips of columns."""

    def __init__(self, layer: Fused, early: bool, strips: Sequence[Rows]) -> None:
        self._layer, self._early, self._strips = layer, early, strips

    def update(self, span: tuple[int, int], x_dst: Tensor) -> Tensor:
        parts = [strip.read(*span) for strip in self._strips]
        total = parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)
        return self._layer.update(total.to(x_dst.device), x_dst, self._early)

    def close(self) -> None:
        for strip in self._strips:
            strip.close()


def _columns(form: Form, low: int, high: int) -> Form:
    return form._replace(shape=(high - low,))


def _inverse_roots(degrees: np.ndarray, dtype: np.dtype) -> np.ndarray:
    roots = np.sqrt(degrees[:, DEGREE], dtype=dtype)
    return np.divide(1, roots, out=np.zeros_like(roots), where=roots > 0)
