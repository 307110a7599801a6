"""Whether something fits, asked beforehand, because Linux grants more memory than it has and then kills the process."""

import re
from pathlib import Path

import torch

from gprep.engine.limits import available_memory
from gprep.errors import GprepError
from gprep.units import format_size


def require_free(size: int, device: torch.device, what: str) -> None:
    free = free_memory(device)
    if size > free:
        raise GprepError(f"{what} would not fit: it needs about {format_size(size)}, and {format_size(free)} is free.")


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info(device)[0]
    machine, own = _bytes("meminfo", "MemAvailable"), _bytes("self/status", "RssAnon")
    return max(min(machine, available_memory() - own), 0)


def _bytes(file: str, field: str) -> int:
    return sum(int(kib) << 10 for kib in re.findall(rf"{field}:\s*(\d+)", Path("/proc", file).read_text()))
