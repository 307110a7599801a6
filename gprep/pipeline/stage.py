"""What a source or a step is to the code that runs it."""

import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, ClassVar, Self

import msgspec

from gprep.engine.engine import Engine, Resources
from gprep.format.draft import Draft
from gprep.format.manifest import Manifest
from gprep.format.snapshot import PathLike, Snapshot
from gprep.pipeline.root import is_copy


class Options(Resources, total=False):
    """Where a result goes, and what may be used to make it. None stands for the default."""

    root: PathLike | None
    out: PathLike | None
    force: bool


class Stage(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A unit of work whose fields are its parameters. Raise `version` when the same input would give other bytes."""

    name: ClassVar[str]
    version: ClassVar[int] = 1

    def params(self) -> dict[str, Any]:
        """What the manifest records. With the input, it decides whether an earlier result can be reused."""
        return msgspec.to_builtins(self)

    def with_paths(self, change: Callable[[Any], Any]) -> Self:
        """With `change` applied to each of the users' files that it names. That is how a URL becomes a local copy."""
        return self


class Source(Stage, frozen=True, kw_only=True):
    """The first stage: makes a dataset from something else."""

    named: ClassVar[bool] = True
    """Whether the root remembers the result under its name."""

    def dataset_name(self) -> str:
        """The result's name, and so its folder in the root."""
        raise NotImplementedError

    def identity(self) -> Any:
        """Something JSON can hold that changes when the input does, or None if a result is never to be reused."""
        raise NotImplementedError

    def paths(self) -> list[Any]:
        """The user's files that it reads, or a URL, for `gprep list` to show."""
        found: list[Any] = []

        def note(path: Any) -> Any:
            found.append(path)
            return path

        self.with_paths(note)
        return found

    def obtain(self) -> "Source":
        """Get what has to come from elsewhere. If that settles the `identity`, return the source that has it."""
        return self

    def create(self, draft: Draft, engine: Engine) -> Manifest:
        raise NotImplementedError


class Transform(Stage, frozen=True, kw_only=True):
    """A later stage: makes a dataset from a dataset."""

    def inputs(self) -> list[Any] | None:
        """What it reads besides its dataset, as `stamps` or checksums. None if a result is never to be reused."""
        return []

    def apply(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        """The new manifest. Files that it names and that `draft` lacks are taken over from `snapshot`."""
        raise NotImplementedError


def stamps(paths: Iterable[Path]) -> list[Any] | None:
    """What changes when one of these files does. None if one is a pipe, or anything else that cannot be told by.

    `cp -p` can keep a file's size and modification time, but no program can keep its inode and change time too.
    """
    found = []
    for path in paths:
        if not path.is_file():
            return None
        place, status = path.resolve(), _settled_status(path)
        found.append([bytes(place), status.st_size, status.st_mtime_ns])
        # The time of a copy stands for its object's version, so one that is downloaded again is the same file.
        if not is_copy(place):
            found[-1] += [status.st_ino, status.st_ctime_ns]
    return found


def _settled_status(path: Path) -> os.stat_result:
    """Some file systems, such as Lustre, count whole seconds. A second change in the same one would not show."""
    status = path.stat()
    age = time.time() - status.st_ctime
    if status.st_ctime_ns % 10**9 == 0 and 0 <= age < 1:
        time.sleep(1 - age)
        return path.stat()
    return status
