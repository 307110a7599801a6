"""Which earlier commands belong to the same job as this one, so that jobs that share a root stay apart.

Each command leaves a record of its result and of the processes above it. A job is what runs below one process.
"""

import os
import shutil
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import msgspec

from gprep.format.manifest_io import digest_of
from gprep.pipeline.processes import Process, ancestry, is_shell, machine, reads_output, ticks

_KEPT_SECONDS = 30 * 24 * 3600


class CommandRecord(msgspec.Struct, frozen=True):
    """`result` is a path as bytes, or None after a failure. `processes` starts with the command's own."""

    result: bytes | None
    machine: str
    processes: list[Process]
    shells: list[Process]
    """Those of `processes` that are shells."""
    awaited: list[Process]
    """Those that their parent is known to wait for, and that are therefore no jobs in the background."""
    ticks: int
    time_ns: int

    @classmethod
    def now(cls, result: bytes | None) -> "CommandRecord":
        processes = ancestry()
        shells = list(filter(is_shell, processes))
        awaited = [child for child, parent in pairwise(processes) if parent in shells and reads_output(parent, child)]
        return cls(result, machine(), processes, shells, awaited, ticks(), time.time_ns())

    @property
    def name(self) -> str:
        return digest_of([self.machine, self.processes[0]])[:16]

    def below(self, process: Process) -> list[Process]:
        """The command's process and those between it and `process`."""
        return self.processes[: self.processes.index(process)]


def slurm_job() -> str | None:
    return os.environ.get("SLURM_JOB_ID") or None


def session_name() -> str:
    """Only the commands of one SLURM job, or else of one session, can belong together."""
    return digest_of(slurm_job() or [machine(), os.getsid(0)])[:16]


def read_records(session: Path) -> list[CommandRecord]:
    """Newest first."""
    records = []
    for path in session.glob("[0-9a-f]*"):
        with suppress(OSError, msgspec.DecodeError):
            records.append(msgspec.json.decode(path.read_bytes(), type=CommandRecord))
    return _newest_first(records)


def remove_old_sessions(folder: Path) -> None:
    for session in folder.glob("*"):
        with suppress(OSError):
            if time.time() - session.stat().st_mtime > _KEPT_SECONDS:
                shutil.rmtree(session)


def predecessors(records: list[CommandRecord]) -> list[CommandRecord]:
    """The commands that this one may be meant to follow, likeliest first. Empty if its job has run none."""
    found = _in_nearest_job([record for record in records if record.machine == machine()])
    if not slurm_job():
        return found
    if not found:
        return records
    # What `srun` starts is no descendant of the script that asked for it.
    launched = [record for record in records if not record.shells and record.time_ns > found[0].time_ns]
    return launched + found


def last_of_live_jobs(records: list[CommandRecord]) -> list[CommandRecord]:
    """The newest record below each process that is running, or that is on another machine and so may be."""
    newest: dict[tuple[str, Process], CommandRecord] = {}
    for record in records:
        for process in record.processes[1:]:
            newest.setdefault((record.machine, process), record)
    return [record for (place, process), record in newest.items() if place != machine() or process.is_running()]


def _in_nearest_job(records: list[CommandRecord]) -> list[CommandRecord]:
    # A shell hands its own process to its last command, which so becomes the parent of those before it.
    own_start = ticks()
    for process in ancestry():
        if found := [record for record in records if process in record.processes]:
            if all(process in record.shells for record in found):
                return _in_shell(process, found, own_start)
            return found  # make, xargs or a Python program may run several jobs at once, in any order.
        own_start = process.start
    return []


def _in_shell(shell: Process, records: list[CommandRecord], own_start: int) -> list[CommandRecord]:
    """A shell runs its children in turn, except for those in one pipe and those in the background."""
    children: dict[Process, list[CommandRecord]] = defaultdict(list)
    for record in records:
        children[record.below(shell)[-1]].append(record)

    def is_script(child: Process) -> bool:
        """Or a subshell. It may have been a job of its own, or a step of this one."""
        own = children[child]
        return child not in own[0].awaited and any(set(record.below(shell)) & set(record.shells) for record in own)

    finished = [child for child, own in children.items() if own[0].ticks <= own_start and not child.is_running()]
    if not finished:
        return []
    # Within one tick, the later process has the higher id.
    last, *earlier = sorted(finished, key=lambda child: (child.start, child.id), reverse=True)
    rivals = [child for child in earlier if children[child][0].ticks > last.start]
    if is_script(last):
        for child in earlier:
            rivals.append(child)
            if not is_script(child):
                break
    else:
        rivals = [child for child in rivals if not is_script(child)]
    return children[last] + _newest_first(record for child in rivals for record in children[child])


def _newest_first(records: Iterable[CommandRecord]) -> list[CommandRecord]:
    return sorted(records, key=lambda record: record.time_ns, reverse=True)
