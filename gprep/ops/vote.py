"""Label propagation: each row takes the commonest label among its columns, wave after wave."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gprep.engine.jit import bare, jit
from gprep.engine.prefetch import prefetch
from gprep.engine.threads import run_parts
from gprep.progress import Advance

U = np.uint64
# A sample of this many neighbours names a community as well as all of them do, and bounds the cost of a hub.
SAMPLE = 16
# The sample comes from this many of a row's first columns, so that a hub need not be read whole.
REACH = 1 << 16
# Labels change only between waves, so the result is the same for any threads, and still spreads within a round.
WAVES = 16
# Samples are drawn for this many rows before any label is read, so that their cache misses overlap.
_ROWS_AT_ONCE = 8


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
        end = min(int(indptr[row]) + step, int(indptr[-1]))
        row = int(np.searchsorted(indptr, indptr.dtype.type(end), side="right"))  # Another type would convert all.
    yield len(indptr) - 1


@jit
def vote(indptr: np.ndarray, indices: np.ndarray, labels: np.ndarray, turn: int, out: np.ndarray) -> None:
    """`out` holds the rows' own labels, and gets their new ones. `indices` starts at the edge `indptr[0]`.

    Each `turn` takes another sample. A tie goes to the label that came first in it.
    """
    samples = np.empty((_ROWS_AT_ONCE, SAMPLE), labels.dtype)
    for first in range(0, len(out), _ROWS_AT_ONCE):
        count = min(_ROWS_AT_ONCE, len(out) - first)
        for at in range(count):
            start, stop = indptr[first + at] - indptr[0], indptr[first + at + 1] - indptr[0]
            _sample(indices, U(start), U(min(stop - start, REACH)), labels, turn, samples[at])
        for at in range(count):
            size = min(indptr[first + at + 1] - indptr[first + at], SAMPLE)
            if size:
                out[first + at] = _commonest(samples[at], size, labels, out[first + at])


@bare
def _sample(indices: np.ndarray, start: Any, degree: Any, labels: np.ndarray, turn: int, out: np.ndarray) -> None:
    """Evenly spaced columns, from a place that depends on the turn and the degree. Their labels are prefetched."""
    if degree == 0:
        return
    count = min(degree, U(SAMPLE))
    end, stride = degree << U(32), (degree << U(32)) // count  # In 32.32 fixed point.
    at = (U(turn + 1) * degree * U(0x9E3779B97F4A7C15) >> U(8)) % end
    for i in range(SAMPLE):  # Always as many, since a loop of varying length is mispredicted.
        out[i] = column = indices[start + (at >> U(32))]
        prefetch(np.int64(labels.ctypes.data) + column * labels.itemsize)
        at += stride
        at -= end * U(at >= end)


@bare
def _commonest(seen: np.ndarray, count: int, labels: np.ndarray, own: int) -> int:
    """The label that most of the columns `seen[:count]` have. Their labels take their places.

    The other places get distinct negative numbers, which no label is.
    """
    for i in range(SAMPLE):
        label = labels[U(seen[i])]
        seen[i] = label if i < count else -1 - i
    best = 0  # The votes, and below them a number that is greater for an earlier place.
    for i in range(SAMPLE):
        same = np.int32(0)
        for j in range(SAMPLE):
            same = np.int32(same + np.int32(seen[j] == seen[i]))
        # Its own label counts a little, which stops two nodes from swapping theirs for ever.
        best = max(best, (2 * same + (seen[i] == own)) * SAMPLE + SAMPLE - 1 - i)
    return seen[SAMPLE - 1 - best % SAMPLE]
