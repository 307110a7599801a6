"""One step of label propagation: each row takes the commonest label among its columns."""

import numpy as np

from gprep.kernels.cpu.jit import jit

U = np.uint64
# A sample of this many neighbours names a community as well as all of them do, and bounds the cost of a hub.
SAMPLE = 16
# The sample comes from this many of a row's first columns, so that a hub need not be read whole.
REACH = 1 << 16
# Labels change only between waves, so the result is the same for any threads, and still spreads within a round.
WAVES = 16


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
