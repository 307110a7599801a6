"""A whole sort: from a job to its pieces, and from those to stored CSR arrays."""

import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from msgspec import structs

from gprep.engine.engine import Engine, Work
from gprep.engine.space import require_space
from gprep.errors import DataError
from gprep.format.draft import Draft
from gprep.format.manifest import EdgeSet, Order
from gprep.format.reader import take_rising
from gprep.format.snapshot import Snapshot
from gprep.format.writer import ArrayWriter
from gprep.model.indexing import index_dtype, spans
from gprep.model.names import IS_REVERSE, Side, describe, opposite
from gprep.model.packed import pack
from gprep.ops.sorting.buckets import ATTRIBUTE_COPIES, BlockBudget, EqualKeys, Sorted, describe_group, sorted_pieces
from gprep.ops.sorting.duplicates import reduced_encoding
from gprep.ops.sorting.hubs import hub_pieces
from gprep.ops.sorting.job import Job
from gprep.ops.sorting.merge import Piece, Tally, finish
from gprep.progress import track

# Every piece reads from every run, so both grow with the edges to keep those reads long.
_RUNS = 64
_MAX_CAPACITY = 1 << 26
# What one edge takes while its piece is sorted and merged: its key, copies of that, and marks.
_EDGE_BYTES = 48
# If it has attributes, also the indices that move and group them.
_MOVING_BYTES = 64
# In a collection, also its graph and that graph's range of nodes, at both ends.
_GRAPH_BYTES = 48
# Beside the piece that each thread works on, one waits for its turn and one is being written.
_IDLE_PIECES = 2
_SPILLED_KEY_BYTES = 4
# Filling `indptr` takes three int64 arrays.
_INDPTR_BYTES = 24
# Parallel edges are looked through this many at a time.
_PARALLEL_BLOCK = 1024
# A piece of sorted edges may be this much larger than its budget, so as to end between two pairs of nodes.
_OVERRUN = 1.25


@dataclass(frozen=True)
class SortResult:
    edges: EdgeSet
    tally: Tally


def pieces(job: Job, engine: Engine) -> Iterator[Piece]:
    """The job's finished edges, in order."""
    if job.key_bits > 64 or job.row_shift > 63:
        raise DataError(
            f"{describe(job.edges.type)} joins too many nodes to sort: a row and a column need {job.key_bits} bits "
            "together, and the limit is 64."
        )
    budget, columns = _block_budget(job, engine), job.attributes.values()
    if job.presorted:
        tasks = _presorted_pieces(job, budget, engine)
    else:
        stored = replace(budget, limit=budget.limit / job.copies).blocks(job.stored, columns, 0, job.edges.count)
        blocks = [replace(block, nbytes=block.nbytes * job.copies) for block in stored]
        if job.loop_values is not None:
            loop_bytes = sum(int(values.bytes_before(np.array(1))) for values in job.loop_values.values())
            loop_budget = replace(budget, overhead=budget.overhead + ATTRIBUTE_COPIES * loop_bytes)
            blocks += loop_budget.blocks(job.loops, (), job.loops_from, job.num_rows)
        tasks = sorted_pieces(blocks, job.most_edges, job.key_bits, job.tag_bits, budget, engine)
    with track(f"Sorting {describe(job.edges.type)}", job.most_edges, " edges") as advance:
        for piece in engine.map(operator.call, _finishing(job, tasks, budget, engine)):
            advance(len(piece.columns))
            yield _with_marks(job, piece) if job.mark_reverses else piece


def write_sorted(job: Job, draft: Draft, engine: Engine) -> SortResult:
    if not job.presorted:  # Only the spilled copy is certain: the result may be small.
        edge_bytes = _SPILLED_KEY_BYTES + sum(attribute.row_bytes for attribute in job.attributes.values())
        require_space(draft.folder, job.edges.count * job.copies * edge_bytes, f"Sorting {describe(job.edges.type)}")
    return write_pieces(job, pieces(job, engine), job.most_edges, draft, engine)


def write_pieces(job: Job, finished: Iterable[Piece], most_edges: int, draft: Draft, engine: Engine) -> SortResult:
    group, rules = job.edges.type, job.rules or {}
    indptr = draft.array(group, "indptr", index_dtype(most_edges))
    row_cuts, cuts = np.array(draft.forecast.node_cuts or [], np.int64), list[int]()
    shards = cuts if len(row_cuts) else None
    indices = draft.sharded_array(group, "indices", index_dtype(job.num_nodes(opposite(job.rows))), shards)
    columns = {
        n: draft.column(group, n, reduced_encoding(e, rules.get(n, "first")), shards) for n, e in job.encodings.items()
    }
    tally, step = Tally(), engine.block_rows(_INDPTR_BYTES)
    for piece in finished:
        if len(piece.rows):
            starts, coming = piece.starts + indices.rows, row_cuts[len(cuts) :]
            cuts += starts[piece.rows.searchsorted(coming[coming <= piece.rows[-1]])].tolist()
            _extend(indptr, piece.rows, starts, step)
        indices.append(piece.columns)
        for name, values in piece.attributes.items():
            columns[name].append(values)
        tally += piece.tally
    _extend(indptr, np.array([job.num_rows]), np.array([indices.rows]), step)
    if indptr.dtype != index_dtype(indices.rows):
        indptr.retype(index_dtype(indices.rows))
    arrays = {"indptr": indptr.close(), "indices": indices.close()}
    ptr, node_ptr = draft.array(group, "ptr", np.int64), job.edges.node_ptr[job.rows]
    for start, stop in spans(len(node_ptr), step):
        rows = node_ptr.read(start, stop).clip(max=job.num_rows)  # A single graph may have lost nodes.
        ptr.append(take_rising(draft.reader(arrays["indptr"]), rows, step))
    was_distinct = job.edges.order is not None and job.edges.order.distinct and job.edges.order.keys == job.keys
    distinct = was_distinct if job.rules is None else tally.groups == indices.rows
    edges = structs.replace(
        job.edges.record,
        count=indices.rows,
        ptr=ptr.close(),
        order=Order(rows=job.rows, keys=job.keys, distinct=distinct),
        arrays=arrays,
        attributes={name: column.close() for name, column in columns.items()},
    )
    return SortResult(edges, tally)


def sort_edges(
    snapshot: Snapshot, edges: EdgeSet, draft: Draft, engine: Engine, rows: Side | None = None, **fields: Any
) -> EdgeSet:
    """Write `edges` as CSR, without merging any. `fields` are a `Job`'s."""
    return write_sorted(Job.of(snapshot, edges, rows, **fields), draft, engine).edges


def count_distinct(job: Job, engine: Engine) -> int:
    """How many edges are left of a job that merges."""
    return sum(len(piece.columns) for piece in pieces(job, engine))


def _finishing(job: Job, tasks: Iterator[Work[Sorted]], budget: BlockBudget, engine: Engine) -> Iterator[Work[Piece]]:
    divisible = not any(job.encodings[key].ragged for key in job.keys)
    for task in tasks:
        if isinstance(task, EqualKeys) and divisible:
            yield from hub_pieces(job, task, budget, engine)
        else:
            yield task.then(partial(finish, job))


def _with_marks(job: Job, piece: Piece) -> Piece:
    """An edge is a reverse if it does not run the way that its event did."""
    rows = piece.rows.repeat(np.diff(piece.starts, append=len(piece.columns)))
    marks = piece.attributes[IS_REVERSE].arrays["values"] ^ job.runs_down(rows, piece.columns)
    return replace(piece, attributes=piece.attributes | {IS_REVERSE: pack(marks)})


def _presorted_pieces(job: Job, budget: BlockBudget, engine: Engine) -> Iterator[Work[Sorted]]:
    columns = job.attributes.values()
    for start, stop in _spans_between_pairs(job, budget):
        needed = budget.needed(columns, start, stop)
        if needed > _OVERRUN * budget.limit and stop - start > 1:
            blocks = budget.blocks(job.stored, columns, start, stop)
            yield from sorted_pieces(blocks, stop - start, job.key_bits, job.tag_bits, budget, engine)
        else:
            yield Work(partial(_as_sorted, job, start, stop), needed, describe_group(stop - start))


def _block_budget(job: Job, engine: Engine) -> BlockBudget:
    overhead = _EDGE_BYTES
    if job.encodings:
        overhead += _MOVING_BYTES
    if job.add_ids:
        overhead += ATTRIBUTE_COPIES * np.dtype(np.int64).itemsize
    if job.edges.num_graphs > 1:
        overhead += _GRAPH_BYTES
    mean = overhead + ATTRIBUTE_COPIES * sum(attribute.row_bytes for attribute in job.attributes.values())
    wanted = max(job.most_edges // _RUNS, engine.block_rows(np.dtype(np.uint64).itemsize), job.copies)
    affordable = engine.budget / (engine.threads + _IDLE_PIECES)
    return BlockBudget(min(min(wanted, _MAX_CAPACITY) * mean, affordable), overhead)


def _extend(indptr: ArrayWriter, rows: np.ndarray, starts: np.ndarray, step: int) -> None:
    """Write where each row starts, up to the last of `rows`. An empty row starts where the next full one does."""
    for low, high in spans(int(rows[-1]) + 1, step, indptr.rows):
        first, last = np.searchsorted(rows, (low, high - 1))
        indptr.append(starts[first : last + 1].repeat(np.diff(rows[first:last], prepend=low - 1, append=high - 1)))


def _as_sorted(job: Job, start: int, stop: int) -> Sorted:
    block = job.stored(start, stop)
    return Sorted(block.keys, np.array([0, len(block.keys)]), np.zeros(1, np.uint64), block.attributes)


def _spans_between_pairs(job: Job, budget: BlockBudget) -> Iterator[tuple[int, int]]:
    """Sorted edges in pieces that keep to `budget`, unless that would separate parallel edges."""
    edges, start = job.edges, 0
    for _, stop in budget.spans(job.attributes.values(), 0, edges.count):
        while start < stop < edges.count:
            src, dst = edges.read(stop - 1, min(stop + _PARALLEL_BLOCK, edges.count)).values()
            parallel = (src[1:] == src[0]) & (dst[1:] == dst[0])
            stop += int(parallel.sum())
            if not parallel.all():
                break
        if start < stop:
            yield start, stop
            start = stop
