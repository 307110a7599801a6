"""Which dataset a command works on: its argument, else stdin, else its job's last result."""

import json
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

from gprep.errors import NEXT_LINE, DataError, GprepError, UsageError
from gprep.format.manifest_io import read_manifest
from gprep.pipeline.root import Origin, Root
from gprep.progress import log
from gprep.storage.urls import is_url

_MAX_LINE = 1 << 24
_MAX_PATH = 4096
_MAX_CANDIDATES = 10


def choose(argument: str | None, root: Root, or_latest: bool = False) -> Path | str:
    """A folder, or a URL as text."""
    if text := piped(argument):
        return text if is_url(text) else root.locate(text, or_latest)
    last = _last_result(root)
    log.info("Using %s (the last result)", last)
    return last


def _last_result(root: Root) -> Path:
    """Where it is not certain which result came before, all that may have must stem from one dataset."""
    if results := root.last_of_job():
        last, candidates = results[0], list(dict.fromkeys(filter(None, results)))
    else:
        last = root.last()
        candidates = list(dict.fromkeys(filter(None, [last, *root.results()])))
    if last is None:
        problem = f"No dataset was named, and this job has no last result in {root.path}."
        raise _refusal(problem, _by_origin(root, root.results()))
    if len(candidates) > 1 and len(found := _by_origin(root, candidates)) > 1:
        raise _refusal("No dataset was named, and gprep cannot tell which one is this job's.", found)
    return last


def _by_origin(root: Root, folders: list[Path]) -> dict[Origin, Path]:
    """The newest of these results for each dataset that was fetched or imported, newest first."""
    found = []
    for folder in folders:
        with suppress(DataError, OSError):
            found.append((folder.stat().st_mtime_ns, folder, root.origin(read_manifest(folder))))
    newest: dict[str, tuple[Origin, Path]] = {}
    for _, folder, origin in sorted(found, key=lambda entry: entry[0], reverse=True):
        newest.setdefault(origin.key, (origin, folder))
    return dict(newest.values())


def _refusal(problem: str, candidates: dict[Origin, Path]) -> UsageError:
    if not candidates:
        return UsageError(f"{problem} Give a path or a name.")
    lines = [f"{path} (from {origin.source})" if origin.source else str(path) for origin, path in candidates.items()]
    if len(lines) > _MAX_CANDIDATES:
        lines[_MAX_CANDIDATES:] = [f"and {len(lines) - _MAX_CANDIDATES:,} more, which `gprep list` shows"]
    return UsageError(NEXT_LINE.join([f"{problem} Pipe it in, or give a path or a name. The candidates are:", *lines]))


def piped(argument: str | None) -> str | None:
    """The argument, or else what the command before this one printed."""
    if argument and argument != "-":
        return argument
    if argument != "-" and not _stdin_is_ours():
        return None
    text = _read_stdin()
    if len(text) > _MAX_PATH:
        raise DataError(f"The path on stdin has {len(text):,} characters; the limit is {_MAX_PATH:,}.")
    return text


def _stdin_is_ours() -> bool:
    """A file that has been partly read is another program's input: a `while read` loop's, or the script itself."""
    try:
        mode = os.fstat(descriptor := sys.stdin.fileno()).st_mode
        return stat.S_ISFIFO(mode) or (stat.S_ISREG(mode) and os.lseek(descriptor, 0, os.SEEK_CUR) == 0)
    except (AttributeError, OSError, ValueError):  # stdin is closed.
        return False


def _read_stdin() -> str:
    data = sys.stdin.buffer.read(_MAX_LINE) if sys.stdin else b""
    lines = [os.fsdecode(line) for line in data.splitlines() if line.strip()]
    if not lines:
        raise GprepError(
            "Nothing came on stdin, so the command before this one probably failed. "
            "If there is none, name the dataset or add </dev/null."
        )
    if len(lines) > 1 or "\0" in lines[0]:
        raise DataError(
            f"stdin has {len(lines):,} lines or is not text; expected one dataset's path. "
            "If it is not meant for gprep, name the dataset or add </dev/null."
        )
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
