"""An order in which to take a square matrix's rows, so that rows which read the same features run close in time.

A GPU's memory is the limit when each entry misses the cache, and no kernel can do better than another at that. But the
order of the rows is free: it changes neither the numbering nor any sum. A few rounds of label propagation on samples
of each row find communities, whose features then stay in the L2 cache.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gprep.engine.launch import launch

# Enough for communities of 2,000 nodes, with a fifth of their edges leaving, to settle on one label each.
ROUNDS = 12
VOTERS = 16
# Rows for each program.
ROWS = 32


def community_order(indptr: Tensor, indices: Tensor) -> Tensor:
    """A permutation of the rows of a valid square matrix, the same on every run."""
    num_rows = len(indptr) - 1
    labels = torch.arange(num_rows, dtype=indices.dtype, device=indices.device)
    for turn in range(ROUNDS):
        previous, labels = labels, torch.empty_like(labels)
        programs = triton.cdiv(num_rows, ROWS)
        launch(vote, programs, labels, indptr, indices, previous, labels, num_rows, turn, ROWS, VOTERS)
    return torch.argsort(labels, stable=True)


@triton.jit(do_not_specialize=["num_rows", "turn"])
def vote(
    indptr: tl.tensor,
    indices: tl.tensor,
    previous: tl.tensor,
    labels: tl.tensor,
    num_rows: tl.tensor,
    turn: tl.tensor,
    ROWS: tl.constexpr,
    VOTERS: tl.constexpr,
) -> None:
    """Give each row the commonest label among a run of its columns that starts at random. Ties go to the first."""
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    live = rows < num_rows
    start = tl.load(indptr + rows, live, 0)
    count = tl.load(indptr + rows + 1, live, 0) - start
    first = tl.randint(turn, rows).to(tl.uint32).to(tl.int64) % tl.maximum(count, 1)

    voters = tl.arange(0, VOTERS)[None, :]
    present = voters < count[:, None]
    place = first[:, None] + voters
    entries = start[:, None] + tl.where(place < count[:, None], place, place - count[:, None])
    ballots = tl.load(previous + tl.load(indices + entries, present, 0).to(tl.int64), present, -1)
    votes = tl.sum((ballots[:, :, None] == ballots[:, None, :]).to(tl.int32), 2)
    rank = tl.where(present, votes * VOTERS - voters, 0)
    winner = tl.max(tl.where(rank == tl.max(rank, 1, keep_dims=True), ballots, -1), 1)
    tl.store(labels + rows, tl.where(count > 0, winner, tl.load(previous + rows, live, 0)), live)
