"""Recipes: a source and its steps in a TOML file. docs/pipelines.md describes them."""

import os
from pathlib import Path
from typing import Any, TypedDict, Unpack

import msgspec

from gprep.dataset.dataset import Dataset
from gprep.engine.release import releasing
from gprep.errors import UsageError, unknown
from gprep.format.snapshot import PathLike
from gprep.pipeline.produce import produce
from gprep.pipeline.sharding import Sharding
from gprep.pipeline.stage import Options, Source, Transform
from gprep.readers.listing import STDIN
from gprep.recipes.start import starting_point
from gprep.settings import checked, read_toml
from gprep.sources.append import Append
from gprep.sources.attach import Attach
from gprep.sources.importing import split_options
from gprep.sources.tables.options import AppendOptions, AttachOptions, FileOptions
from gprep.steps.cast import Cast
from gprep.steps.csr import Csr
from gprep.steps.dedup import Dedup
from gprep.steps.normalize import Normalize
from gprep.steps.partition import Partitioning
from gprep.steps.propagate import Propagate
from gprep.steps.reorder import Reorder
from gprep.steps.split import Splitting
from gprep.steps.subgraph import Selecting
from gprep.steps.validate import Validate
from gprep.storage.urls import named_in

_STEPS: list[Any] = [
    *(Attach, Append, Validate, Dedup, Splitting, Selecting),
    *(Normalize, Propagate, Reorder, Partitioning, Csr, Cast, Sharding),
]
STEPS = {step.name: step for step in _STEPS}


class _Source(FileOptions, total=False):
    name: str
    path: str | list[str]
    mirror: str
    sha256: str
    connections: int


class _Attach(AttachOptions, total=False):
    type: str
    replace: bool


class _Append(AppendOptions, total=False):
    path: str | list[str]


class _Options(TypedDict, total=False):
    root: str
    out: str
    threads: int
    memory: int | str
    scheduler: str


class _Recipe(msgspec.Struct):
    source: dict[str, Any]
    steps: list[dict[str, Any]] = []
    options: dict[str, Any] = {}


def run(recipe: PathLike, *, mirror: PathLike | None = None, **options: Unpack[Options]) -> Dataset:
    """Run the recipe in a TOML file, all of which is checked first. Only the last result is kept.

    Arguments take the place of the recipe's own. Paths in it are relative to its folder.
    """
    path = Path(recipe)
    try:
        tables = read_toml(path)
        if isinstance(tables.get("steps"), dict):
            raise UsageError("each step needs the heading [[steps]], with two pairs of brackets.")
        content = checked(tables, _Recipe, "the top level")
        source = _source(checked(content.source, _Source, "[source]"), path.parent)
        steps = [_step(number, fields, path.parent) for number, fields in enumerate(content.steps, 1)]
        own = checked(content.options, _Options, "[options]")
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error
    own |= {key: named_in(path, own[key]) for key in ("root", "out") if key in own}
    settings = own | {key: value for key, value in options.items() if value is not None}
    files, source = split_options(source | ({"mirror": mirror} if mirror else {}))
    with releasing():
        start = starting_point(source.pop("path", None) or source.pop("name"), settings, files, **source)
        if not isinstance(start, Source) and not steps:
            raise UsageError(f"{path}: its source is a dataset already, and it has no [[steps]].")
        return produce(start, steps, settings, keep=True)


def _source(fields: dict[str, Any], folder: Path) -> dict[str, Any]:
    if not (fields.get("name") or fields.get("path")):
        raise UsageError("[source] needs the name of a dataset, or a path.")
    return _with_paths(fields, folder)


def _with_paths(fields: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The fields with their paths taken from `folder`."""

    def located(name: Any) -> Any:
        if isinstance(name, dict):
            return {key: located(item) for key, item in name.items()}
        if isinstance(name, list):
            return list(map(located, name))
        if not isinstance(name, str):
            raise UsageError(f"{name!r} is not a path.")
        return name if name == STDIN or "://" in name else os.fspath(folder.absolute() / Path(name).expanduser())

    fields |= {
        key: located(fields[key]) for key in ("path", "nodes", "graphs", "mirror", "assignment") if key in fields
    }
    for key in fields.keys() & {"node_attr", "edge_attr", "split"}:  # What is not a file is a member of an .npz file.
        fields[key] = {name: located(f) if Path(located(f)).exists() else f for name, f in fields[key].items()}
    return fields


def _step(number: int, fields: dict[str, Any], folder: Path) -> Transform:
    fields, where = dict(fields), f"step {number}"
    name = fields.pop("name", None)
    if not isinstance(name, str):
        raise UsageError(f"{where} needs a name: one of {', '.join(STEPS)}.")
    if name not in STEPS:
        raise unknown("step", name, STEPS)
    if name in (Attach.name, Append.name):
        keys = _Attach if name == Attach.name else _Append
        return STEPS[name].of(**_with_paths(checked(fields, keys, f"{where} ({name})"), folder))
    if name == Selecting.name and isinstance(fields.get("nodes"), str):
        fields = _with_paths(fields, folder)
    if name == Partitioning.name and "assignment" in fields:
        if not isinstance(fields["assignment"], str):
            raise UsageError(f"{where} ({name}): assignment is {fields['assignment']!r}; expected a path.")
        fields = _with_paths(fields, folder)
    return checked(fields, STEPS[name], f"{where} ({name})")
