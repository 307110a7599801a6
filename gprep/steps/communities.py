"""Communities of one big graph, by label propagation (Raghavan, Albert and Kumara, 2007)."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from gprep.engine.engine import Engine
from gprep.kernels.cpu.vote import REACH, WAVES, vote
from gprep.model.indexing import index_dtype, offsets_of
from gprep.model.names import end_type, opposite
from gprep.progress import track
from gprep.storage.edges import EdgeReader, outside
from gprep.storage.reader import read_offsets

ROUNDS = 8


def communities(counts: dict[str, int], sorted_edges: list[EdgeReader], engine: Engine) -> dict[str, np.ndarray]:
    """A label for each node of each type. Nodes that share one have most of their neighbours in common."""
    starts = offsets_of(list(counts.values()))
    labels = dict(
        zip(counts, np.split(np.arange(starts[-1], dtype=index_dtype(starts[-1])), starts[1:-1]), strict=True)
    )
    with track("Finding communities", ROUNDS * WAVES, " waves") as advance:
        for turn in range(ROUNDS * WAVES):
            for edges in sorted_edges:
                _wave(edges, labels, turn, engine)
            advance(1)
    return labels


def _wave(edges: EdgeReader, labels: dict[str, np.ndarray], turn: int, engine: Engine) -> None:
    assert edges.order
    own, theirs = (labels[end_type(edges.type, side)] for side in (edges.order.rows, opposite(edges.order.rows)))
    start, stop = (len(own) * wave // WAVES for wave in (turn % WAVES, turn % WAVES + 1))
    indptr, new = read_offsets(edges.arrays["indptr"], start, stop, edges.count), own[start:stop].copy()
    jobs = [(indptr[low : high + 1], new[low:high]) for low, high in pairwise(_cuts(indptr, engine.block_rows(8)))]
    list(engine.map(partial(_vote, edges, theirs, turn // WAVES), jobs, local=True))
    own[start:stop] = new


def _cuts(indptr: np.ndarray, step: int) -> Iterator[int]:
    """Rows between which lie at most `step` edges, apart from those of the last row."""
    row = 0
    while row < len(indptr) - 1:
        yield row
        row = int(np.searchsorted(indptr, indptr[row] + step, side="right"))
    yield len(indptr) - 1


def _vote(edges: EdgeReader, labels: np.ndarray, turn: int, job: tuple[np.ndarray, np.ndarray]) -> None:
    indptr, out = job
    indices = edges.arrays["indices"].read(indptr[0], min(indptr[-1], indptr[-2] + REACH))
    if outside(indices, np.array(0), np.array(len(labels))).size:
        raise edges.arrays["indices"].damaged("it names a node that does not exist", indptr[0])
    vote(indptr, indices, labels, turn, out)
