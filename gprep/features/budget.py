"""How many of each attribute's rows go in each tier."""

import numbers
import os
import re
import sys
from collections.abc import Sequence
from typing import NamedTuple

import torch

from gprep.engine.limits import available_memory
from gprep.errors import UsageError
from gprep.model.indexing import index_dtype
from gprep.units import parse_size

Cache = int | float | str | None

# The rest is left for the batches that a gather returns.
_USABLE_SHARE = 0.9
# Unless `cache` says otherwise, a store takes this much of a GPU's usable memory, and leaves the rest to the model.
_DEFAULT_GPU_SHARE = 0.5
_MAX_STAGING = 64 << 20
_FRACTION = re.compile(r"(\d*\.\d+|\d+\.?)(%?)")
# A float such as 1.5 is a fraction, and one such as 4e9 a number of bytes.
_LARGEST_FRACTION = 1000


class Need(NamedTuple):
    """An attribute to place. It is `ranked` if some of its rows are known to be read more than others."""

    rows: int
    row_bytes: int
    ranked: bool
    urgent: bool

    @property
    def bytes(self) -> int:
        return self.rows * self.row_bytes

    @property
    def slot_bytes(self) -> int:
        """The size of a map from ids to slots, which ranked rows need once they lie in several tiers."""
        return self.rows * index_dtype(self.rows).itemsize if self.ranked else 0


class Share(NamedTuple):
    """Rows on the device and on the host, and which of the two holds their map. Without one, they are the first."""

    device: int
    host: int
    slots: str | None


class Held(NamedTuple):
    """The bytes that a store's attributes have in all, and that they take up on the device and on the host."""

    total: int = 0
    device: int = 0
    host: int = 0


class Budget:
    """`cache` bounds the device tier, and `memory` what is on the host: with the CPU as the device, both tiers."""

    def __init__(self, device: torch.device, cache: Cache, memory: int | str | None) -> None:
        self._device, self._cache = device, parse_cache(cache)
        neighbours = int(os.environ.get("LOCAL_WORLD_SIZE", 1))  # torchrun's processes on this machine.
        memory = available_memory() // 2 // neighbours if memory is None else parse_size(memory)
        self.staging = min(memory // 8, _MAX_STAGING)
        self._memory = memory - self.staging

    def share(self, needs: Sequence[Need], held: Held, *, mappable: bool = True) -> list[Share]:
        """Place `needs` in what is left. Rows that have no file to stay in take host memory even if none is."""
        sizes = [need.bytes for need in needs]
        on_cpu = self._device.type == "cpu"
        room = self._memory - held.device - held.host if on_cpu else free_gpu_memory(self._device)
        if self._cache is not None:
            fraction = isinstance(self._cache, float)
            room = min(room, int(self._cache * (held.total + sum(sizes)) if fraction else self._cache) - held.device)
        elif not on_cpu:
            room = int((room + held.device) * _DEFAULT_GPU_SHARE) - held.device
        granted = _divide(needs, sizes, room)
        shares = [_on_device(need, size) for need, size in zip(needs, granted, strict=True)]

        rest = [_host_bytes(need, share) for need, share in zip(needs, shares, strict=True)]
        room = self._memory - held.host - (held.device + sum(granted) if on_cpu else 0)
        granted = _divide(needs, rest, room if mappable else sum(rest))
        return [_on_host(*each) for each in zip(needs, shares, granted, strict=True)]


def parse_cache(cache: Cache, name: str = "cache") -> int | float | None:
    """Bytes as an int, or a fraction as a float."""
    if isinstance(cache, str):
        match = _FRACTION.fullmatch(cache.strip())
        if match and (match[2] or "." in match[1]):
            return float(match[1]) / (100 if match[2] else 1)
        if cache.strip()[:1].isdigit():
            return parse_size(cache)
    elif cache is None:
        return None
    elif isinstance(cache, numbers.Real) and not isinstance(cache, bool) and cache >= 0:
        fraction = not isinstance(cache, numbers.Integral) and cache <= _LARGEST_FRACTION
        return float(cache) if fraction else int(min(cache, sys.maxsize))
    raise UsageError(
        f"{name} is {cache!r}; expected a size such as 4GiB, or a fraction of the data such as 0.2 or 20%."
    )


def free_gpu_memory(device: torch.device) -> int:
    idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return int((torch.cuda.mem_get_info(device)[0] + idle) * _USABLE_SHARE)


def _divide(needs: Sequence[Need], sizes: Sequence[int], room: int) -> list[int]:
    """Urgent attributes come first. Small ones go in whole, and the others each get the same fraction of its size."""
    granted, room = [0] * len(sizes), max(room, 0)
    for urgent in (True, False):
        waiting = sorted((at for at, need in enumerate(needs) if need.urgent == urgent), key=sizes.__getitem__)
        for served, at in enumerate(waiting):
            small = sizes[at] * (len(waiting) - served) <= room
            wanted = sum(sizes[other] for other in waiting[served:])
            granted[at] = sizes[at] if small else min(sizes[at], room * sizes[at] // wanted)
            room -= granted[at]
    return granted


def _on_device(need: Need, size: int) -> Share:
    if size == need.bytes:
        return Share(need.rows, 0, None)
    if need.ranked and need.slot_bytes <= size // 2:
        return Share((size - need.slot_bytes) // need.row_bytes, 0, "device")
    return Share(size // need.row_bytes, 0, None)


def _host_bytes(need: Need, share: Share) -> int:
    """What the host would need to hold all that the device does not."""
    split = 0 < share.device < need.rows
    return (need.rows - share.device) * need.row_bytes + (need.slot_bytes if split and not share.slots else 0)


def _on_host(need: Need, share: Share, size: int) -> Share:
    left = need.rows - share.device
    if not left or (not share.device and size == need.bytes):
        return Share(share.device, left, None)
    if not share.slots and 0 < need.slot_bytes <= size:
        share, size = share._replace(slots="host"), size - need.slot_bytes
    return share._replace(host=min(left, size // need.row_bytes))
