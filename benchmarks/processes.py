"""Measuring whole processes. The caller must stay small, since a child's peak memory starts from its parent's."""

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Usage(NamedTuple):
    wall: float
    cpu: float
    peak: int
    """The resident bytes of the largest process."""
    output: str

    def __str__(self) -> str:
        return f"{self.wall:7.1f} s {self.cpu:7.1f} s of CPU {self.peak / 2**20:7,.0f} MiB"


def measure(script: str, *args: object) -> Usage:
    """Run a bash script, with `args` quoted in place of its braces, once earlier writes have reached the disk."""
    os.sync()
    command = ["bash", "-o", "pipefail", "-c", script.format(*(shlex.quote(str(arg)) for arg in args))]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    start = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, env=environment) as job:
        assert job.stdout
        output = job.stdout.read()
        _, status, usage = os.wait4(job.pid, 0)
    if status:
        sys.exit(f"Failed: {command[-1]}")
    return Usage(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss << 10, output)


def median(runs: list[Usage]) -> Usage:
    """The run with the median time, with the highest peak of any."""
    return sorted(runs)[(len(runs) - 1) // 2]._replace(peak=max(run.peak for run in runs))
