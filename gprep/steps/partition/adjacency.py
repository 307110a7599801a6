"""The graph that is cut: nodes of all types in one row of ids, and each edge listed at both its ends."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gprep.engine.engine import Engine, Work
from gprep.format.draft import Draft
from gprep.format.edges import EdgeReader
from gprep.format.manifest import Span
from gprep.format.reader import ArrayReader, read_offsets
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import index_dtype, offsets_of, spans
from gprep.ops.hashing import imbalance, pair_keys
from gprep.ops.sorting.buckets import BlockBudget, Sorted, sorted_pieces
from gprep.ops.sorting.job import Block
from gprep.ops.sorting.kernels import combine, mark_new, split
from gprep.steps.partition.clusters import crossing_keys

_STEP = 1 << 18
# A longer row is thinned to this many entries, which choose its part as well as all would.
_LONGEST = 1 << 20
_ENTRY_BYTES = 32
_RUNS = 64


@dataclass(frozen=True)
class Adjacency:
    """Symmetric CSR, with `indices` on disk. Parallel entries stand for a weight; at most `distinct` differ."""

    indptr: np.ndarray
    indices: ArrayReader
    distinct: int

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def blocks(self, engine: Engine) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Whole rows in order, read ahead: the first one's number, their offsets, and their columns."""
        return engine.map(self._read, self._row_spans(), local=True)

    def _row_spans(self) -> Iterator[Span]:
        row = 0
        while row < len(self):
            stop = max(row + 1, int(self.indptr.searchsorted(self.indptr[row] + _STEP, "right")) - 1)
            yield row, stop
            row = stop

    def _read(self, rows: Span) -> tuple[int, np.ndarray, np.ndarray]:
        indptr = self.indptr[rows[0] : rows[1] + 1]
        start, stop = int(indptr[0]), int(indptr[-1])
        if stop - start <= _LONGEST:
            return rows[0], indptr, self.indices.read(start, stop)
        every = -(-(stop - start) // _LONGEST)
        columns = np.concatenate([self.indices.read(*span)[::every].copy() for span in spans(stop, _STEP, start)])
        return rows[0], np.array([0, len(columns)]), columns


def first_ids(snapshot: Snapshot) -> dict[str, int]:
    """Where each node type starts among the nodes of all types."""
    starts = offsets_of([nodes.count for nodes in snapshot.manifest.nodes.values()])
    return dict(zip(snapshot.node_types, starts.tolist(), strict=False))


def adjacency_of(snapshot: Snapshot, draft: Draft, engine: Engine) -> Adjacency:
    """The stored edges themselves if they are sorted and symmetric, and otherwise a copy in the scratch folder."""
    readers, count = [snapshot.edges(edges) for edges in snapshot.manifest.edges], snapshot.num_nodes
    if len(readers) == len(snapshot.node_types) == 1 and readers[0].order and _is_symmetric(readers[0], engine):
        edges = readers[0]
        return Adjacency(
            read_offsets(edges.arrays["indptr"], 0, count, edges.count), edges.arrays["indices"], edges.count
        )
    budget, firsts = _block_budget(2 * snapshot.num_edges, engine), first_ids(snapshot)
    blocks = [
        block
        for edges in readers
        for block in BlockBudget(budget.limit, 2 * budget.overhead).blocks(
            partial(_both_ways, edges, firsts, _shift(count)), (), 0, edges.count
        )
    ]
    return _write(blocks, count, budget, draft.temporary("adjacency"), engine)


def contracted(graph: Adjacency, labels: ArrayReader, count: int, temporary: Draft, engine: Engine) -> Adjacency:
    """The graph of the `count` clusters that `labels` gives, without the edges inside them."""
    budget, writer = _block_budget(len(graph.indices), engine), temporary.array(None, "finer", np.int64)
    writer.append(graph.indptr)  # A task takes paths.
    indptr, blocks = temporary.reader(writer.close()), []
    for span in budget.spans((), 0, len(graph.indices)):
        rows = graph.indptr.searchsorted([span[0], span[1] - 1], "right") - 1
        task = partial(_between, indptr, graph.indices, labels, _shift(count), int(rows[0]), int(rows[1]), span)
        blocks.append(Work(task, budget.needed((), *span), "A block of edges"))
    return _write(blocks, count, budget, temporary, engine)


def _is_symmetric(edges: EdgeReader, engine: Engine) -> bool:
    """This reads every edge, and so also finds any whose node does not exist."""
    blocks = spans(edges.count, engine.block_rows(24))
    return sum(engine.map(partial(_one_way, edges), blocks)) % 2**64 == 0


def _one_way(edges: EdgeReader, span: Span) -> int:
    src, dst = edges.read(*span).values()
    return int(imbalance(src, dst, pair_keys(src, dst, True, np.uint64(0))))


def _shift(count: int) -> int:
    return max(count - 1, 1).bit_length()


def _block_budget(entries: int, engine: Engine) -> BlockBudget:
    """Half of the budget is left for what is held for each node."""
    wanted = max(entries // _RUNS, engine.block_rows(8)) * _ENTRY_BYTES
    return BlockBudget(min(wanted, engine.budget / 2 / (engine.threads + 2)), _ENTRY_BYTES)


def _both_ways(edges: EdgeReader, firsts: dict[str, int], shift: int, start: int, stop: int) -> Block:
    ends = edges.read(start, stop)
    src, dst = ends["src"] + np.int64(firsts[edges.type[0]]), ends["dst"] + np.int64(firsts[edges.type[2]])
    proper = src != dst
    return Block(np.concatenate([combine(a, b, shift, 0, 0)[proper] for a, b in ((src, dst), (dst, src))]), {})


def _between(
    indptr: ArrayReader, indices: ArrayReader, labels: ArrayReader, shift: int, first: int, last: int, span: Span
) -> Block:
    offsets = indptr.read(first, last + 2).clip(*span)
    return Block(crossing_keys(first, offsets, indices.read(*span), labels.mapped(labels.parts[0]), shift), {})


def _write(
    blocks: Sequence[Work[Block]], count: int, budget: BlockBudget, temporary: Draft, engine: Engine
) -> Adjacency:
    indices, shift = temporary.array(None, "indices", index_dtype(count)), _shift(count)
    indptr, distinct = np.zeros(count + 1, np.int64), 0
    most = int(sum(block.nbytes for block in blocks) // _ENTRY_BYTES)
    pieces = sorted_pieces(blocks, most, 2 * shift, 0, budget, engine)
    for rows, degrees, columns, pairs in engine.map(partial(_as_rows, shift, indices.dtype), pieces):
        indptr[rows + 1] += degrees
        indices.append(columns)
        distinct += pairs
    return Adjacency(indptr.cumsum(out=indptr), temporary.reader(indices.close()), distinct)


def _as_rows(
    shift: int, dtype: np.dtype, source: Callable[[], Sorted]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    piece = source()
    columns, every = np.empty(len(piece.keys), dtype), np.ones(len(piece.keys), bool)
    rows, starts = split(piece.keys, piece.offsets, piece.prefixes, every, shift, 0, columns)
    distinct = np.count_nonzero(mark_new(piece.keys, piece.offsets, 0))
    return rows, np.diff(starts, append=len(columns)), columns, int(distinct)
