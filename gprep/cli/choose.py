"""Which dataset a command works on: its argument, else the pipe, else the root's last result."""

import json
import os
import stat
import sys
from pathlib import Path

from gprep.dataset.dataset import Dataset
from gprep.errors import DataError, GprepError, UsageError
from gprep.pipeline.root import Root
from gprep.progress import log

_MAX_LINE = 1 << 24


def open_dataset(argument: str | None, root: Root) -> Dataset:
    return Dataset(choose(argument, root))


def choose(argument: str | None, root: Root) -> Path:
    if argument and argument != "-":
        path, why = root.locate(argument), "as named"
    elif argument == "-" or _stdin_is_pipe():
        path, why = root.locate(_read_stdin()), "from stdin"
    elif last := root.last():
        path, why = last, "the last result"
    else:
        raise UsageError(f"No dataset was named, and {root.path} has no last result. Give a path or a name.")
    log.info("Using %s (%s)", path, why)
    return path


def _stdin_is_pipe() -> bool:
    try:
        mode = os.fstat(sys.stdin.fileno()).st_mode
    except (AttributeError, OSError, ValueError):  # stdin is closed.
        return False
    return stat.S_ISFIFO(mode)


def _read_stdin() -> str:
    data = sys.stdin.buffer.read(_MAX_LINE) if sys.stdin else b""
    lines = [os.fsdecode(line) for line in data.splitlines() if line.strip()]
    if not lines:
        raise GprepError(
            "Nothing came on stdin, so the command before this one probably failed. "
            "If there is none, name the dataset or add </dev/null."
        )
    if len(lines) > 1 or "\0" in lines[0]:
        raise DataError(f"stdin has {len(lines):,} lines or is not text; expected one dataset's path.")
    if not lines[0].startswith("{"):
        return lines[0]
    try:
        path = json.loads(lines[0]).get("path")
    except ValueError as error:
        raise DataError(f"stdin is neither a path nor a line of JSON: {error}.") from error
    if not isinstance(path, str):
        raise GprepError("The JSON on stdin has no path, so the command before this one failed.")
    return path
