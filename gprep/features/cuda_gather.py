"""One kernel that gathers rows from GPU memory and pinned host memory, and casts them on the way."""

import math
from collections.abc import Sequence

import torch
import triton
import triton.language as tl

from gprep.engine.launch import Launcher
from gprep.model.indexing import INT32_LIMIT, ceil_div

# The widest load that a thread can make.
_VECTOR_BYTES = 16
# The most that one request over PCIe carries. It cannot cross a multiple of this size.
_LINE_BYTES = 128
_BLOCK = 512
# This much, on its way from the host, fills the link. More only queues, slows it, and takes room from the model.
_IN_FLIGHT_BYTES = 224 << 10
# Host rows come faster in the order of their addresses. From this much on, that pays for sorting the ids.
_SORT_BYTES = 64 << 20
# So few programs can each report misses over PCIe without slowing the gather.
_SMALL_PROGRAMS = 128


class Gather:
    """Reads two tiers of rows as one: slots from 0 are in `near`, on the GPU, and those after them in `far`.

    A tier is values of shape (rows, width) and, for int8, float32 scales. `far` is in pinned memory.
    """

    def __init__(self, near: Sequence[torch.Tensor], far: Sequence[torch.Tensor]) -> None:
        self._sizes = len(near[0]), len(near[0]) + len(far[0])
        self._width, self._itemsize = near[0].shape[1], near[0].itemsize
        self._tiers = [
            tier[part] if part < len(tier) and len(tier[0]) else None for tier in (near, far) for part in (0, 1)
        ]
        self._has_far = len(far[0]) > 0
        self._far_share = len(far[0]) / max(self._sizes[1], 1)
        self._blank_tallies: dict[bool, list[torch.Tensor]] = {False: [], True: []}
        self._tiles: dict[int, dict[str, int]] = {}
        self._launcher = Launcher(gather_rows)

    def __call__(
        self, ids: torch.Tensor, out: torch.Tensor, slots: torch.Tensor | None = None, first_id: int = 0
    ) -> tuple[int, int]:
        """Fill `out` from the slots `slots[id - first_id]`, or without `slots` from `id - first_id`, and wait.

        Where neither tier has the slot, its row is left as it was. Returns how many rows came from each tier.
        """
        count, itemsize = ids.numel(), out.itemsize
        shape = self._tiles.get(itemsize) or self._tiles.setdefault(itemsize, self.tile(itemsize))
        far_bytes = self._far_share * self._width * self._itemsize  # For each id, judging by the last call's.
        ids, places = ids.sort() if far_bytes * count >= _SORT_BYTES else (ids, None)
        rows_at_once = min(count, math.ceil(_IN_FLIGHT_BYTES / far_bytes)) if far_bytes else count
        programs = ceil_div(rows_at_once * shape["LANES"], _BLOCK)
        # Without a far tier, only a miss writes to the tally. So a small gather's lies on the host, which saves a copy.
        on_host = out.is_cuda and not self._has_far and programs <= _SMALL_PROGRAMS
        tally = self._blank_tally(on_host, out.device)
        counts = count, first_id, 0 if slots is None else slots.numel(), *self._sizes
        variant = ids.dtype, out.dtype, places is None, counts[1:3], count > INT32_LIMIT
        aligned = not (ids.data_ptr() | out.data_ptr()) % _VECTOR_BYTES
        arguments = out, ids, places, slots, *self._tiers, tally, *counts, *shape.values()
        self._launcher(variant if aligned else None, programs, arguments, wait=on_host)
        from_far, missed = tally.tolist()
        if not (from_far or missed):
            self._blank_tallies[on_host].append(tally)
        self._far_share = from_far / count
        return count - from_far - missed, from_far

    def _blank_tally(self, on_host: bool, device: torch.device) -> torch.Tensor:
        """One that stayed at zero is kept, which saves the usual call a launch."""
        try:
            return self._blank_tallies[on_host].pop()
        except IndexError:
            return torch.zeros(2, dtype=torch.int64, device="cpu" if on_host else device, pin_memory=on_host)

    def tile(self, out_itemsize: int) -> dict[str, int]:
        """The kernel's constants. Each of a row's LANES moves VECTOR values; LINE lanes make one PCIe request."""
        vector = math.gcd(self._width, _VECTOR_BYTES // max(self._itemsize, out_itemsize))
        lanes, line = self._width // vector, 1
        if self._has_far and self._width * self._itemsize > _LINE_BYTES:
            line = min(32, _LINE_BYTES // (vector * self._itemsize))
            # Room for the row wherever it starts within a line.
            lanes = ceil_div(lanes + line - math.gcd(lanes, line), line) * line
        return {"WIDTH": self._width, "VECTOR": vector, "LANES": lanes, "LINE": line, "BLOCK": _BLOCK}


@triton.jit(do_not_specialize=["num_ids", "first_id", "num_slots", "near_stop", "far_stop"])
def gather_rows(
    out: tl.tensor,
    ids: tl.tensor,
    places: tl.tensor,  # The row of `out` for each id, or None if they are in order.
    slots: tl.tensor,
    near: tl.tensor,
    near_scales: tl.tensor,
    far: tl.tensor,
    far_scales: tl.tensor,
    tally: tl.tensor,
    num_ids: tl.tensor,
    first_id: tl.tensor,
    num_slots: tl.tensor,
    near_stop: tl.tensor,
    far_stop: tl.tensor,
    WIDTH: tl.constexpr,
    VECTOR: tl.constexpr,
    LANES: tl.constexpr,
    LINE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    # Lanes run on from one row into the next, so that no width leaves part of a warp idle.
    # Positions are 64-bit throughout: a table passes 2**31 values at 17 million rows of 128.
    start = tl.program_id(0).to(tl.int64) * BLOCK
    from_far = tl.zeros([BLOCK, 1], tl.int32)
    missed = tl.zeros([BLOCK, 1], tl.int32)
    while start < num_ids.to(tl.int64) * LANES:
        lane = (start % LANES).to(tl.int32) + tl.arange(0, BLOCK)[:, None]
        row, lane = start // LANES + lane // LANES, lane % LANES
        wanted = row < num_ids
        slot = tl.load(ids + row, wanted, other=-1).to(tl.int64) - first_id
        if places is not None:
            row = tl.load(places + row, wanted, other=0)
        if slots is not None:
            slot = tl.load(slots + slot, (slot >= 0) & (slot < num_slots), other=-1).to(tl.int64)
        is_near, is_far = (slot >= 0) & (slot < near_stop), (slot >= near_stop) & (slot < far_stop)
        from_far += (is_far & (lane == 0)).to(tl.int32)
        missed += (wanted & ~(is_near | is_far) & (lane == 0)).to(tl.int32)

        # Lanes line up with the lines of host memory, not with the row, or each line would be fetched in two pieces.
        slot = tl.where(is_far, slot - near_stop, slot)
        lane -= tl.where(is_far, slot * (WIDTH // VECTOR) & (LINE - 1), 0).to(tl.int32)
        inside = (lane >= 0) & (lane < WIDTH // VECTOR)
        column = lane * VECTOR + tl.arange(0, VECTOR)[None, :]
        if near is not None:
            values = _read(near, near_scales, slot, column, is_near & inside, WIDTH)
        if far is not None:
            far_values = _read(far, far_scales, slot, column, is_far & inside, WIDTH)
            values = far_values if near is None else tl.where(is_far, far_values, values)
        tl.store(out + row * WIDTH + column, values.to(out.dtype.element_ty), (is_near | is_far) & inside)
        start += tl.num_programs(0).to(tl.int64) * BLOCK
    if far is not None:
        tl.atomic_add(tally, tl.sum(from_far).to(tl.int64), sem="relaxed")
    misses = tl.sum(missed).to(tl.int64)
    tl.atomic_add(tally + 1, misses, misses > 0, sem="relaxed")


@triton.jit
def _read(
    table: tl.tensor, scales: tl.tensor, slot: tl.tensor, column: tl.tensor, mask: tl.tensor, WIDTH: tl.constexpr
) -> tl.tensor:
    values = tl.load(table + slot * WIDTH + column, mask)
    if scales is not None:
        values = values.to(tl.float32) * tl.load(scales + slot, mask)
    return values
