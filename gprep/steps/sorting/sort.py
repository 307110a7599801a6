"""A whole sort: from a job to its pieces, and from those to stored CSR arrays."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from gprep.engine.engine import Engine
from gprep.errors import DataError
from gprep.model.indexing import index_dtype, spans
from gprep.model.names import Side, describe, opposite
from gprep.progress import track
from gprep.steps.sorting.buckets import Sorted, sorted_pieces
from gprep.steps.sorting.job import Block, Job
from gprep.steps.sorting.merge import Piece, finish, reduced
from gprep.storage.draft import Draft
from gprep.storage.edges import EdgeReader
from gprep.storage.manifest import EdgeSet, Order
from gprep.storage.reader import read_offsets, take_rising
from gprep.storage.space import require_space
from gprep.storage.writer import ArrayWriter

# Every piece reads from every run, so both grow with the edges to keep those reads long.
_RUNS = 64
_MAX_CAPACITY = 1 << 26


@dataclass(frozen=True)
class Outcome:
    edges: EdgeSet
    added: int
    disagreed: Counter[str]


def largest_graph(edges: EdgeReader, side: Side, engine: Engine) -> int:
    """The most nodes that one graph has at an end of these edges."""
    blocks = spans(edges.num_graphs, engine.block_rows(8))
    sizes = (np.diff(read_offsets(edges.node_ptr[side], *block, edges.sizes[side])).max() for block in blocks)
    return int(max(sizes, default=0))


def pieces(job: Job, engine: Engine) -> Iterator[Piece]:
    """The job's finished edges, in order."""
    if job.key_bits > 64 or job.row_shift > 63:
        raise DataError(
            f"{describe(job.edges.type)} joins too many nodes to sort: a row and a column need {job.key_bits} bits "
            "together, and the limit is 64."
        )
    carried = sum(attribute.row_bytes for attribute in job.attributes.values()) + 8 * job.add_ids
    working_bytes = 48 + (64 + 6 * carried if carried else 0) + 48 * (job.edges.num_graphs > 1)
    affordable = int(engine.budget / (engine.threads + 2) / working_bytes)
    capacity = max(2, min(max(job.most_edges // _RUNS, engine.block_rows(8)), affordable, _MAX_CAPACITY))
    tasks: Iterator[Callable[[], Sorted]]
    if job.presorted:
        tasks = (partial(_as_sorted, job, *span) for span in pairwise(_cuts_between_pairs(job.edges, capacity)))
    else:
        step = capacity // (1 + job.undirected)
        blocks: list[Callable[[], Block]] = [partial(job.stored, *span) for span in spans(job.edges.count, step)]
        if job.loop_values is not None:
            blocks += [partial(job.loops, *span) for span in spans(job.num_rows, capacity)]
        tasks = sorted_pieces(blocks, job.most_edges, job.key_bits, job.tag_bits, capacity, engine)
    with track(f"Sorting {describe(job.edges.type)}", job.most_edges, " edges") as advance:
        for piece in engine.map(partial(finish, job), tasks):
            advance(len(piece.columns))
            yield piece


def write_sorted(job: Job, draft: Draft, engine: Engine, distinct: bool) -> Outcome:
    group, rules = job.edges.type, job.rules or {}
    # Only the spilled copy is certain: the result may be small.
    least = job.edges.count * (4 + sum(attribute.row_bytes for attribute in job.attributes.values()))
    require_space(draft.folder, least * (0 if job.presorted else 1 + job.undirected), f"Sorting {describe(group)}")
    indptr = draft.array(group, "indptr", index_dtype(job.most_edges))
    indices = draft.array(group, "indices", index_dtype(job.edges.sizes[opposite(job.rows)]))
    columns = {n: draft.column(group, n, reduced(e, rules.get(n, "first"))) for n, e in job.encodings.items()}
    added, disagreed, step = 0, Counter[str](), engine.block_rows(24)
    for piece in pieces(job, engine):
        if len(piece.rows):
            _extend(indptr, piece.rows, piece.starts + indices.rows, step)
        indices.append(piece.columns)
        for name, values in piece.attributes.items():
            columns[name].append(values)
        added += piece.added
        disagreed += piece.disagreed
    _extend(indptr, np.array([job.num_rows]), np.array([indices.rows]), step)
    if indptr.dtype != index_dtype(indices.rows):
        indptr.retype(index_dtype(indices.rows))
    arrays = {"indptr": indptr.close(), "indices": indices.close()}
    ptr, node_ptr = draft.array(group, "ptr", np.int64), job.edges.node_ptr[job.rows]
    for start, stop in spans(len(node_ptr), step):
        ptr.append(take_rising(draft.reader(arrays["indptr"]), node_ptr.read(start, stop), step))
    edges = EdgeSet(
        type=group,
        count=indices.rows,
        ptr=ptr.close(),
        order=Order(rows=job.rows, keys=job.keys, distinct=distinct),
        arrays=arrays,
        attributes={name: column.close() for name, column in columns.items()},
    )
    return Outcome(edges, added, disagreed)


def _extend(indptr: ArrayWriter, rows: np.ndarray, starts: np.ndarray, step: int) -> None:
    """Write where each row starts, up to the last of `rows`. An empty row starts where the next full one does."""
    for low, high in spans(int(rows[-1]) + 1, step, indptr.rows):
        first, last = np.searchsorted(rows, (low, high - 1))
        indptr.append(starts[first : last + 1].repeat(np.diff(rows[first:last], prepend=low - 1, append=high - 1)))


def _as_sorted(job: Job, start: int, stop: int) -> Sorted:
    block = job.stored(start, stop)
    return Sorted(block.keys, np.array([0, len(block.keys)]), np.zeros(1, np.uint64), block.attributes)


def _cuts_between_pairs(edges: EdgeReader, step: int) -> Iterator[int]:
    """Positions about `step` apart in sorted edges, none of them among parallel edges."""
    cut = 0
    while cut < edges.count:
        yield cut
        cut += step
        while cut < edges.count:
            src, dst = edges.read(cut - 1, min(cut + 1024, edges.count)).values()
            parallel = (src[1:] == src[0]) & (dst[1:] == dst[0])
            cut += int(parallel.sum())
            if not parallel.all():
                break
    yield edges.count
