"""What a source or a step is to the code that runs it."""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import msgspec

from gprep.dataset.dataset import Dataset, snapshot_of
from gprep.engine.engine import Engine, Resources
from gprep.errors import UsageError, unknown
from gprep.format.draft import Draft
from gprep.format.manifest import Manifest
from gprep.format.snapshot import PathLike, Snapshot
from gprep.model.indexing import whole_number
from gprep.options import Parameter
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
        return paths_in(self.with_paths)

    def obtain(self) -> "Source":
        """Get what has to come from elsewhere. If that settles the `identity`, return the source that has it."""
        return self

    def create(self, draft: Draft, engine: Engine) -> Manifest:
        raise NotImplementedError


class Summary(NamedTuple):
    """What a step's command says on stderr, and the figures that it adds to its JSON."""

    lines: Sequence[str]
    figures: Mapping[str, Any]
    table: tuple[str, Sequence[str], Sequence[Sequence[object]]] | None = None
    """A title, a header and rows."""


class Transform(Stage, frozen=True, kw_only=True):
    """A later stage: makes a dataset from a dataset.

    A subclass is the one declaration of a step. Its docstring is the help, and each field, of the type
    `Annotated[type, Option(...)]`, is a keyword of the function, a flag of the command and a key of a recipe.
    """

    keeps_nodes: ClassVar[bool] = False
    """Whether it leaves the nodes and their attributes as they are, so that they can be cut into shards beforehand."""
    only_checks: ClassVar[bool] = False
    """Whether it leaves all the data as it is, shards included."""
    makes_parts: ClassVar[bool] = False
    """Whether its result is to have a shard for each part, however the input was cut."""

    if TYPE_CHECKING:
        # Type checkers take the function's arguments from the constructor's, so they are told of `Options` here.
        root: PathLike | None = None
        out: PathLike | None = None
        force: bool = False
        threads: int | None = None
        memory: int | str | None = None
        scheduler: str | None = None

    @classmethod
    def parameters(cls) -> list[Parameter]:
        """What `of` takes."""
        return [Parameter.of(field.name, field.type, field.default) for field in msgspec.structs.fields(cls)]

    @classmethod
    def of(cls, **values: Any) -> Self:
        """From a user's values, which are made plain and checked one by one. `__post_init__` checks them together."""
        return cls(**{each.name: _plain(each, values[each.name]) for each in cls.parameters() if each.name in values})

    def summary(self, result: Dataset) -> Summary:
        """With no lines and no table, the command gives the result's counts."""
        return Summary([], next(s.report for s in reversed(snapshot_of(result).manifest.steps) if s.name == self.name))

    def inputs(self) -> list[Any] | None:
        """What it reads besides its dataset, as `stamps` or checksums. None if a result is never to be reused."""
        return []

    def apply(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        """The new manifest. Files that it names and that `draft` lacks are taken over from `snapshot`."""
        raise NotImplementedError


def _plain(parameter: Parameter, value: Any) -> Any:
    """Python's own types in place of NumPy's scalars, tensors, lists and paths."""
    option = parameter.option
    if value is None and parameter.default is None:
        return None
    if parameter.is_switch:
        return bool(value)
    if option.least is not None:
        return whole_number(parameter.flag, value, option.least, option.most)
    if option.path and isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if option.repeat:
        if not isinstance(value, Iterable):
            raise UsageError(f"{parameter.flag} is {value!r}; give a name, or a list of names.")
        value = (value,) if isinstance(value, str) else tuple(value)
    wrong = [
        item for item in (value if option.repeat else [value]) if parameter.choices and item not in parameter.choices
    ]
    if wrong:
        raise unknown(f"{parameter.flag} value", wrong[0], parameter.choices)
    return option.convert(value) if option.convert else value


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


def paths_in(map_paths: Callable[[Callable[[Any], Any]], object]) -> list[Any]:
    """Those to which `map_paths` applies a change."""
    found: list[Any] = []

    def note(path: Any) -> Any:
        found.append(path)
        return path

    map_paths(note)
    return found
