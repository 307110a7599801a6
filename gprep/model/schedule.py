"""Which graphs each rank sees at each step of an epoch."""

import numpy as np

from gprep.model.indexing import ceil_div


def shuffled(ids: np.ndarray, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(ids)


def assign_batches(
    order: np.ndarray, size: int, rank: int, ranks: int, drop_last: bool
) -> tuple[np.ndarray, np.ndarray]:
    """One rank's share of `order`, and the offsets of its batches in that share.

    Graphs go to the ranks in turn, and every rank takes ceil(len(order) / (size * ranks)) steps. A rank
    that would run out a step early keeps one graph back for its last step; only if it has none to spare does it
    repeat one. With `drop_last`, the quotient is rounded down instead and every batch is full.
    """
    steps = len(order) // (size * ranks) if drop_last else ceil_div(len(order), size * ranks)
    share = order[rank::ranks][: steps * size]
    if len(share) < steps:
        share = np.append(share, order[(rank + len(share) * ranks) % len(order)])
    offsets = np.minimum(np.arange(steps + 1) * size, len(share))
    if steps and offsets[-2] == offsets[-1]:
        offsets[-2] -= 1
    return share, offsets
