"""The cores and memory that this process may use, under containers and SLURM too."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

CGROUP_ROOT = Path("/sys/fs/cgroup")
OWN_MAPPINGS = Path("/proc/self/smaps")
OWN_CGROUPS = Path("/proc/self/cgroup")


def available_threads() -> int:
    limits = [len(os.sched_getaffinity(0)), *_numbers(os.environ.get("SLURM_CPUS_PER_TASK", ""))]
    quotas = [_numbers(text) for text in _cgroup_files("cpu", "cpu.max")]
    old_style = zip(_cgroup_files("cpu", "cpu.cfs_quota_us"), _cgroup_files("cpu", "cpu.cfs_period_us"), strict=False)
    quotas += [_numbers(f"{quota} {period}") for quota, period in old_style]
    return min(limits + [math.ceil(quota[0] / quota[1]) for quota in quotas if len(quota) == 2])


def available_memory() -> int:
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
        limits += [limit for text in _cgroup_files("memory", name) for limit in _numbers(text)]
    limits += [mib << 20 for mib in _numbers(os.environ.get("SLURM_MEM_PER_NODE", ""))]
    limits += [(mib << 20) * available_threads() for mib in _numbers(os.environ.get("SLURM_MEM_PER_CPU", ""))]
    return min(limits)


def has_huge_pages(address: int) -> bool:
    """Whether the mapping that holds `address` has asked for them."""
    inside = False
    with suppress(OSError), OWN_MAPPINGS.open("rb") as mappings:
        for line in mappings:
            if line.startswith(b"VmFlags:") and inside:
                return b"hg" in line.split()
            if line[:1] in b"0123456789abcdef":
                start, stop = (int(end, 16) for end in line.partition(b" ")[0].split(b"-"))
                inside = start <= address < stop
    return False


def _numbers(text: str) -> list[int]:
    """The positive integers in `text`. "max", -1 and 0 all mean that there is no limit."""
    return [int(word) for word in text.split() if word.isdecimal() and int(word)]


def _cgroup_files(controller: str, name: str) -> Iterator[str]:
    """The file `name` in this process's cgroup and in each above it, since any of them may set the limit."""
    with suppress(OSError):
        for line in OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                for folder in (group, *group.parents):
                    with suppress(OSError):
                        yield (CGROUP_ROOT / controllers / folder / name).read_text()
