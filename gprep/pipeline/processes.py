"""This process and those that started it, as Linux's /proc shows them."""

import os
import re
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

# As in sh, bash, zsh-5.9 and ksh93. The kernel adds a word if the program has been upgraded since it started.
_SHELL = re.compile(r"sh[-.\d]*( \(deleted\))?$")


class Process(msgspec.Struct, frozen=True, array_like=True):
    """`start` is in `ticks`. Ids are used again, but not with the same start; both survive an `exec`."""

    id: int
    start: int

    def is_running(self) -> bool:
        status = _status(self.id)
        return status is not None and status.start == self.start and not status.has_ended


class _Status(NamedTuple):
    has_ended: bool
    parent: int
    session: int
    start: int


def ancestry() -> list[Process]:
    """This process, its parent and so on, as far as they are in its session: one terminal, login or cron job."""
    found, pid, session = [], os.getpid(), os.getsid(0)
    while (status := _status(pid)) and status.session == session:
        found.append(Process(pid, status.start))
        pid = status.parent
    return found or [Process(os.getpid(), 0)]


def is_shell(process: Process) -> bool:
    with suppress(OSError):
        return bool(_SHELL.search(Path(f"/proc/{process.id}/exe").readlink().name))
    return False


def reads_output(parent: Process, child: Process) -> bool:
    """Whether the child prints into a pipe whose other end the parent holds, as in `$(...)`."""
    with suppress(OSError):
        output = Path(f"/proc/{child.id}/fd/1").readlink()
        held = {path.name: path.readlink() for path in Path(f"/proc/{parent.id}/fd").iterdir()}
        return output.name.startswith("pipe:") and output != held.get("1") and output in held.values()
    return False


def ticks() -> int:
    """The time since the machine started, in the unit in which the kernel gives the start of a process."""
    return int(time.clock_gettime(time.CLOCK_BOOTTIME) * os.sysconf("SC_CLK_TCK"))


@cache
def machine() -> str:
    """What process ids are relative to. It differs between hosts, containers and boots."""
    with suppress(OSError):
        return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {Path('/proc/self/ns/pid').readlink()}"
    return os.uname().nodename


def _status(pid: int) -> _Status | None:
    with suppress(OSError):
        # The program's name comes before these, in brackets, and may hold anything.
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        return _Status(fields[0] == b"Z", int(fields[1]), int(fields[3]), int(fields[19]))
    return None
