"""Triton kernels for SpMM and its gradients. plan.py says what segments are.

A program takes SEGMENTS segments and steps through all of them together, one entry of each at a time. Lanes span the
features, so that a row of x is one coalesced read, and each sum is made by one thread in one order. WIDTH is a constant
because that lets the compiler prove rows aligned, and use 16-byte loads. Every offset is 64-bit.
"""

import triton
import triton.language as tl


@triton.jit
def _load_segments(
    segments: tl.tensor, num_segments: tl.tensor, block: tl.tensor, SEGMENTS: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """Each field as a column. Places past the last segment have a length of 0 and are not `live`."""
    ids = block * SEGMENTS + tl.arange(0, SEGMENTS)[:, None]
    live = ids < num_segments
    fields = segments + 4 * ids
    start, length = tl.load(fields, live, 0), tl.load(fields + 1, live, 0).to(tl.int32)
    return live, start, length, tl.load(fields + 2, live, 0), tl.load(fields + 3, live, 0)


@triton.jit(do_not_specialize=["num_segments"])
def reduce_segments(
    segments: tl.tensor,
    num_segments: tl.tensor,
    indptr: tl.tensor,
    indices: tl.tensor,  # None above the first level, where entry k is row k of x.
    x: tl.tensor,
    weight: tl.tensor,  # May be None.
    x_winners: tl.tensor,  # Without `origins`, the winners that come with the rows of x, which are partial results.
    origins: tl.tensor,  # For the gradient of min and max: an entry counts only where its origin is in `x_winners`.
    out: tl.tensor,
    winners: tl.tensor,  # May be None.
    partials: tl.tensor,
    partial_winners: tl.tensor,
    REDUCE: tl.constexpr,
    WIDTH: tl.constexpr,
    SEGMENTS: tl.constexpr,
    FEATURES: tl.constexpr,
    UNROLL: tl.constexpr,
) -> None:
    blocks: tl.constexpr = (WIDTH + FEATURES - 1) // FEATURES
    program = tl.program_id(0).to(tl.int64)
    live, start, length, row, slot = _load_segments(segments, num_segments, program // blocks, SEGMENTS)
    features = program % blocks * FEATURES + tl.arange(0, FEATURES)[None, :]
    inside = features < WIDTH

    real: tl.constexpr = partials.dtype.element_ty
    identity: tl.constexpr = float("inf") if REDUCE == "min" else float("-inf") if REDUCE == "max" else 0.0
    total = tl.full((SEGMENTS, FEATURES), identity, real)
    if winners is not None:
        winner = tl.full((SEGMENTS, FEATURES), -1, winners.dtype.element_ty)

    longest = tl.max(length)
    done = 0
    while done < longest:
        for step in tl.static_range(UNROLL):  # Unrolled, so that several rows are in flight before the first is used.
            entry = start + done + step
            present = done + step < length
            column = entry if indices is None else tl.load(indices + entry, present, 0).to(tl.int64)
            at = column * WIDTH + features
            wanted = present & inside
            if origins is not None:
                won = tl.load(x_winners + at, wanted, -1) == tl.load(origins + entry, present, -2)
            value = tl.load(x + at, wanted, identity).to(real)
            if weight is not None:
                value *= tl.load(weight + entry, present, 1)
            if origins is not None:
                value = tl.where(won, value, 0)

            if REDUCE == "sum" or REDUCE == "mean":
                total += value
            elif winners is None and real == tl.float32:  # One instruction, which float64 lacks.
                if REDUCE == "max":
                    total = tl.maximum(total, value, tl.PropagateNan.ALL)
                else:
                    total = tl.minimum(total, value, tl.PropagateNan.ALL)
            else:
                wins = (value > total if REDUCE == "max" else value < total) | (value != value)
                total = tl.where(wins, value, total)
                if winners is not None:
                    source = entry if x_winners is None else tl.load(x_winners + at, wanted, -1)
                    winner = tl.where(wins, source.to(winner.dtype), winner)
        done += UNROLL

    is_partial, is_whole = live & (slot >= 0) & inside, live & (slot < 0) & inside
    tl.store(partials + slot * WIDTH + features, total, is_partial)
    if REDUCE == "mean":
        total /= tl.maximum(tl.load(indptr + row + 1) - tl.load(indptr + row), 1).to(real)
    tl.store(out + row * WIDTH + features, tl.where(length > 0, total, 0), is_whole)
    if winners is not None:
        tl.store(partial_winners + slot * WIDTH + features, winner, is_partial)
        tl.store(winners + row * WIDTH + features, winner, is_whole)


@triton.jit(do_not_specialize=["num_segments"])
def dot_segments(
    segments: tl.tensor,
    num_segments: tl.tensor,
    indices: tl.tensor,
    x: tl.tensor,
    grad: tl.tensor,
    winners: tl.tensor,  # May be None.
    out: tl.tensor,
    WIDTH: tl.constexpr,
    SEGMENTS: tl.constexpr,
    FEATURES: tl.constexpr,
) -> None:
    """For each entry, `grad[row] @ x[column]`; with `winners`, only over the features that the entry won."""
    _, start, length, row, _ = _load_segments(segments, num_segments, tl.program_id(0).to(tl.int64), SEGMENTS)
    real: tl.constexpr = out.dtype.element_ty
    longest = tl.max(length)
    done = 0
    while done < longest:
        entry = start + done
        present = done < length
        column = tl.load(indices + entry, present, 0).to(tl.int64)
        total = tl.zeros((SEGMENTS, FEATURES), real)
        for first in range(0, WIDTH, FEATURES):
            features = first + tl.arange(0, FEATURES)[None, :]
            wanted = present & (features < WIDTH)
            product = tl.load(x + column * WIDTH + features, wanted, 0).to(real)
            product *= tl.load(grad + row * WIDTH + features, wanted, 0).to(real)
            if winners is not None:
                product = tl.where(tl.load(winners + row * WIDTH + features, wanted, -1) == entry, product, 0)
            total += product
        tl.store(out + entry, tl.sum(total, 1, keep_dims=True), present)
        done += 1
