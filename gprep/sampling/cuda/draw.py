"""Choosing entries of rows at random, as `gprep.sampling.cpu.draw` does, and reading them from GPU or pinned memory."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gprep.engine.launch import launch

_BLOCK = 512
# The kernel's work for a row grows with the square of the fan-out. Past this one, a sort finds the repeats.
_MOST_COMPARED = 256


def take(table: Tensor, places: Tensor, dtype: torch.dtype) -> Tensor:
    """`table[places]`, where `places` exist. Unlike torch's indexing, it can read a table in pinned memory."""
    out = torch.empty_like(places, dtype=dtype)
    if len(out):
        launch(take_values, triton.cdiv(len(out), _BLOCK), out, out, table, places.contiguous(), len(out), _BLOCK)
    return out


def search(table: Tensor, starts: Tensor, stops: Tensor, values: Tensor, past: bool) -> Tensor:
    """The first place in each [start, stop) that has its value or more, or with `past` more. Otherwise the stop."""
    out = torch.empty_like(starts, memory_format=torch.contiguous_format)
    if len(out):
        inputs = starts.contiguous(), stops.contiguous(), values.contiguous()
        launch(bisect, triton.cdiv(len(out), _BLOCK), out, out, table, *inputs, len(out), past, _BLOCK)
    return out


def uniforms(key: int, items: Tensor, counters: Tensor) -> Tensor:
    out = torch.empty_like(items, dtype=torch.float64)
    if len(out):
        launch(fill_uniforms, triton.cdiv(len(out), _BLOCK), out, out, items, counters, key, len(out), _BLOCK)
    return out


def draw(starts: Tensor, stops: Tensor, items: Tensor, key: int, fanout: int, replace: bool) -> tuple[Tensor, Tensor]:
    """Up to `fanout` places in each [start, stop), or all if it is negative, and the row of each."""
    counts = sizes = stops - starts
    if fanout >= 0:
        counts = sizes.clamp(max=1) * fanout if replace else sizes.clamp(max=fanout)
    ends = counts.cumsum(0)
    total = int(ends[-1]) if len(ends) else 0
    if not total:
        return starts.new_empty(0), starts.new_empty(0)
    if 0 <= fanout <= _MOST_COMPARED and not replace:
        places, owners, shape = starts.new_empty(total), starts.new_empty(total), tile(fanout)
        inputs = starts, sizes, ends, items, key, len(starts)
        launch(draw_distinct, triton.cdiv(len(starts), shape["ROWS"]), places, places, owners, *inputs, **shape)
        return places, owners
    owners = torch.repeat_interleave(counts, output_size=total)
    turns = torch.arange(total, device=starts.device) - (ends - counts)[owners]
    if fanout >= 0 and replace:
        turns = (uniforms(key, items[owners], turns) * sizes[owners]).long()
    elif fanout >= 0:
        row_offsets = (sizes.cumsum(0) - sizes)[owners]
        turns = _distinct(uniforms(key, items[owners], turns), turns, (sizes - counts)[owners], row_offsets)
    return starts[owners] + turns, owners


def _distinct(numbers: Tensor, turns: Tensor, spare: Tensor, row_offsets: Tensor) -> Tensor:
    """Floyd's method for all turns at once. A row has `spare` more places than turns.

    A draw is a repeat if an earlier turn drew the same, or if it is the newest place of an earlier repeat.
    """
    newest = spare + turns
    drawn = (numbers * (newest + 1)).long()
    ordered, order = (row_offsets + drawn).sort(stable=True)
    repeated = spare == 0
    repeated[order[1:]] |= ordered[1:] == ordered[:-1]
    earlier = torch.arange(len(turns), device=turns.device) - torch.where(drawn >= spare, newest - drawn, 0)
    while (more := repeated[earlier] & ~repeated).any():
        repeated |= more
    return torch.where(repeated, newest, drawn)


def tile(fanout: int) -> dict[str, int]:
    """A row's choices lie side by side in a warp, which compares a new one with all of them at once."""
    lanes = triton.next_power_of_2(fanout)
    return {"FANOUT": fanout, "LANES": lanes, "ROWS": max(_BLOCK // lanes, 1)}


@triton.jit(do_not_specialize=["count"])
def take_values(out: tl.tensor, table: tl.tensor, places: tl.tensor, count: tl.tensor, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    live = at < count
    tl.store(out + at, tl.load(table + tl.load(places + at, live, 0), live).to(out.dtype.element_ty), live)


@triton.jit(do_not_specialize=["count"])
def bisect(
    out: tl.tensor,
    table: tl.tensor,
    starts: tl.tensor,
    stops: tl.tensor,
    values: tl.tensor,
    count: tl.tensor,
    PAST: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    live = at < count
    low, high, value = tl.load(starts + at, live, 0), tl.load(stops + at, live, 0), tl.load(values + at, live, 0)
    longest = tl.max(high - low, 0)
    while longest > 0:
        middle, searching = (low + high) >> 1, low < high
        entry = tl.load(table + middle, searching, 0).to(value.dtype)
        below = searching & (entry <= value if PAST else entry < value)
        low, high = tl.where(below, middle + 1, low), tl.where(below, high, middle)
        longest = longest >> 1
    tl.store(out + at, low, live)


@triton.jit(do_not_specialize=["key", "count"])
def fill_uniforms(
    out: tl.tensor, items: tl.tensor, counters: tl.tensor, key: tl.tensor, count: tl.tensor, BLOCK: tl.constexpr
) -> None:
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    live = at < count
    stream = _next(key.to(tl.uint64), tl.load(items + at, live, 0))
    tl.store(out + at, _uniform(stream, tl.load(counters + at, live, 0)), live)


@triton.jit(do_not_specialize=["key", "num_rows"])
def draw_distinct(
    places: tl.tensor,
    owners: tl.tensor,
    starts: tl.tensor,
    sizes: tl.tensor,
    ends: tl.tensor,  # Where each row's choices end in `places`.
    items: tl.tensor,
    key: tl.tensor,
    num_rows: tl.tensor,
    FANOUT: tl.constexpr,
    LANES: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    lane = tl.arange(0, LANES)[None, :].to(tl.int64)
    live = row < num_rows
    size = tl.load(sizes + row, live, 0)
    count = tl.minimum(size, FANOUT)
    # Floyd's method. Every turn's number is drawn at once; only the repeats must be settled in order.
    newest = size - count + lane
    stream = _next(key.to(tl.uint64), tl.load(items + row, live, 0))
    chosen = (_uniform(stream, lane) * (newest + 1).to(tl.float64)).to(tl.int64)
    for turn in range(1, FANOUT):
        drawn = tl.sum(tl.where(lane == turn, chosen, 0), 1, keep_dims=True)
        repeats = tl.sum(((lane < turn) & (chosen == drawn)).to(tl.int32), 1, keep_dims=True)
        chosen = tl.where((lane == turn) & (repeats > 0), newest, chosen)
    chosen = tl.where(size == count, lane, chosen)
    at = tl.load(ends + row, live, 0) - count + lane
    tl.store(places + at, tl.load(starts + row, live, 0) + chosen, lane < count)
    tl.store(owners + at, tl.broadcast_to(row, (ROWS, LANES)), lane < count)


@triton.jit
def _next(state: tl.tensor, steps: tl.tensor) -> tl.tensor:
    bits = state + (steps + 1).to(tl.uint64) * 0x9E3779B97F4A7C15
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


@triton.jit
def _uniform(stream: tl.tensor, counter: tl.tensor) -> tl.tensor:
    return (_next(stream, counter) >> 11).to(tl.float64) * 2.0**-53
