"""Label propagation: each row takes the commonest label among its columns, wave after wave."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gprep.engine.jit import jit
from gprep.engine.threads import run_parts
from gprep.progress import Advance

U = np.uint64
# A sample of this many neighbours names a community as well as all of them do, and bounds the cost of a hub.
SAMPLE = 16
# The sample comes from this many of a row's first columns, so that a hub need not be read whole.
REACH = 1 << 16
# Labels change only between waves, so the result is the same for any threads, and still spreads within a round.
WAVES = 16


class Voters(NamedTuple):
    """A matrix whose rows have the labels `own`, and whose columns have `theirs`, which may be the same array.

    `offsets(start, stop)` bounds the entries of those rows, and `columns(start, stop)` gives those entries, which must
    be in range.
    """

    own: np.ndarray
    theirs: np.ndarray
    offsets: Callable[[int, int], np.ndarray]
    columns: Callable[[int, int], np.ndarray]


def propagate_labels(
    matrices: Sequence[Voters], rounds: int, step: int, threads: int, advance: Advance = lambda waves: None
) -> None:
    """Change the labels of the matrices' rows in place. A thread asks for about `step` entries at a time."""
    for turn in range(rounds * WAVES):
        for voters in matrices:
            _wave(voters, turn, step, threads)
        advance(1)


def _wave(voters: Voters, turn: int, step: int, threads: int) -> None:
    """Give one of the WAVES ranges of rows new labels."""
    own, theirs, offsets, columns = voters
    start, stop = (len(own) * part // WAVES for part in (turn % WAVES, turn % WAVES + 1))
    indptr, new = offsets(start, stop), own[start:stop].copy()

    def part(first: int, last: int) -> bool:
        entries = columns(indptr[first], min(indptr[last], int(indptr[last - 1]) + REACH))
        vote(indptr[first : last + 1], entries, theirs, turn // WAVES, new[first:last])
        return True

    run_parts(part, list(_cuts(indptr, step)), threads)
    own[start:stop] = new


def _cuts(indptr: np.ndarray, step: int) -> Iterator[int]:
    """Rows between which lie at most `step` entries, apart from those of the last row."""
    row = 0
    while row < len(indptr) - 1:
        yield row
        row = int(np.searchsorted(indptr, int(indptr[row]) + step, side="right"))
    yield len(indptr) - 1


@jit
def vote(indptr: np.ndarray, indices: np.ndarray, labels: np.ndarray, turn: int, out: np.ndarray) -> None:
    """`out` holds the rows' own labels, and gets their new ones. `indices` starts at the edge `indptr[0]`.

    Each `turn` takes another sample. A tie goes to the label that came first in it.
    """
    seen = np.empty(SAMPLE, np.int64)
    for row in range(len(out)):
        start, degree = U(indptr[row] - indptr[0]), U(min(indptr[row + 1] - indptr[row], REACH))
        if degree == 0:
            continue
        count = min(degree, U(SAMPLE))
        # In 32.32 fixed point: evenly spaced columns, from a place that depends on the turn and the degree.
        end, stride = degree << U(32), (degree << U(32)) // count
        at = (U(turn + 1) * degree * U(0x9E3779B97F4A7C15) >> U(8)) % end
        seen[:] = -1
        for i in range(count):
            seen[i] = labels[U(indices[start + (at >> U(32))])]
            at += stride
            at -= end * U(at >= end)
        best, most = seen[0], 0
        for i in range(count):
            votes = 0
            for j in range(SAMPLE):
                votes += seen[j] == seen[i]
            # Its own label counts a little, which stops two nodes from swapping theirs for ever.
            votes = 2 * votes + (seen[i] == out[row])
            if votes > most:
                best, most = seen[i], votes
        out[row] = best
