"""What a benchmark ran on, and how fast that machine copies: the ceiling for work that is bound by memory."""

import platform
import re
from pathlib import Path
from typing import Any

import torch

from gprep.bench.timing import measure

# Several times the largest cache, so that the copy runs at the speed of memory.
_COPY_BYTES = 256 << 20


def describe_hardware(device: torch.device) -> dict[str, Any]:
    """Facts for a JSON report: device, cpu, threads, gpu (or None), torch and copy_gb_per_s."""
    model = re.search(r"^model name\s*:\s*(.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "device": str(device),
        "cpu": model[1] if model else platform.machine(),
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        "torch": str(torch.__version__),
        "copy_gb_per_s": copy_bandwidth(device),
    }


def summarise_hardware(facts: dict[str, Any]) -> str:
    """The result of `describe_hardware` in one line."""
    name = facts["gpu"] or f"{facts['cpu']}, {facts['threads']} threads"
    return f"{name}; torch {facts['torch']}; copies at {facts['copy_gb_per_s']:,.1f} GB/s (read plus written)"


def copy_bandwidth(device: torch.device) -> float:
    """GB/s of a copy within the device's memory, counting bytes read plus bytes written."""
    return 2 * _copy_rate(torch.ones(_COPY_BYTES // 4, device=device), device)


def upload_bandwidth(device: torch.device) -> float:
    """GB/s of a copy from pinned host memory to the GPU `device`, counting each byte once."""
    return _copy_rate(torch.ones(_COPY_BYTES // 4, pin_memory=True), device)


def _copy_rate(source: torch.Tensor, device: torch.device) -> float:
    target = torch.empty_like(source, device=device)
    return source.nbytes / measure(lambda: target.copy_(source, non_blocking=True), device).median / 1e9
