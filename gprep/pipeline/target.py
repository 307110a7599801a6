"""The folder that a result goes in: reused if the result is there, and otherwise filled once, whole or not at all."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from gprep.errors import UsageError
from gprep.format.integrity import foreign_files
from gprep.format.snapshot import PathLike
from gprep.pipeline.workspace import publish, workspace
from gprep.progress import log
from gprep.storage.urls import local_path

R = TypeVar("R")


@dataclass(frozen=True)
class Target(Generic[R]):
    """`find` gives the result if `path` holds it whole. `check` raises if what is there must not be replaced."""

    path: Path
    find: Callable[[], R | None]
    check: Callable[[], None]
    force: bool

    def reuse(self) -> R | None:
        """Takes no lock, so that a root that cannot be written still serves what it has."""
        found = None if self.force else self.find()
        if found is not None:
            log.info("Reusing %s", self.path)
        return found

    def fill(self, build: Callable[[Path], Path]) -> None:
        """Publish the folder that `build` makes in a workspace, unless another job has done so meanwhile."""
        self.check()
        with workspace(self.path) as work:
            if self.reuse() is None:
                built = build(work)
                self.check()
                publish(built, self.path)


def output_folder(out: PathLike) -> Path:
    """Publishing replaces the folder, which would leave a shell that is inside it nowhere."""
    folder = local_path(out, "The output").expanduser().resolve()
    if Path.cwd().is_relative_to(folder):
        raise UsageError(f"The output {str(out)!r} is the current folder, or is above it. Name a new folder.")
    return folder


def check_replaceable(folder: Path) -> None:
    """A folder that the user chose may be replaced only if it is empty or holds a dataset and nothing else."""
    if foreign := foreign_files(folder):
        raise UsageError(f"{folder} is in the way: gprep did not write {foreign[0]}. Choose a new or empty folder.")


def check_apart(target: Path, source: Path) -> None:
    if source.is_relative_to(target) or target.is_relative_to(source):
        raise UsageError(f"The output {target} overlaps the input. Datasets never change; choose another folder.")
