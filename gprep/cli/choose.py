"""Which dataset a command works on: its argument, else the pipe, else the root's last result."""

import json
import os
import stat
import sys
from pathlib import Path

from gprep.errors import DataError, GprepError, UsageError
from gprep.format.urls import is_url
from gprep.pipeline.root import Root
from gprep.progress import log

_MAX_LINE = 1 << 24
_MAX_PATH = 4096


def choose(argument: str | None, root: Root, or_latest: bool = False) -> Path | str:
    """A folder, or a URL as text."""
    if text := piped(argument):
        return text if is_url(text) else root.locate(text, or_latest)
    if last := root.last():
        log.info("Using %s (the last result)", last)
        return last
    raise UsageError(f"No dataset was named, and {root.path} has no last result. Give a path or a name.")


def piped(argument: str | None) -> str | None:
    """The argument, or else what the command before this one printed."""
    if argument and argument != "-":
        return argument
    if argument != "-" and not _stdin_is_pipe():
        return None
    text = _read_stdin()
    if len(text) > _MAX_PATH:
        raise DataError(f"The path on stdin has {len(text):,} characters; the limit is {_MAX_PATH:,}.")
    return text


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
    except RecursionError as error:
        raise DataError(f"The JSON on stdin is nested past the limit, {sys.getrecursionlimit():,} levels.") from error
    except ValueError as error:
        raise DataError(f"stdin is neither a path nor a line of JSON: {error}.") from error
    if not isinstance(path, str):
        raise GprepError("The JSON on stdin has no path, so the command before this one failed.")
    return path
