"""Recipes: a source and its steps in a TOML file. docs/guides/pipelines.md describes them."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any, TypedDict, Unpack

import msgspec

from gprep.dataset.dataset import Dataset
from gprep.engine.release import releasing
from gprep.errors import UsageError, unknown
from gprep.format.manifest_io import MANIFEST
from gprep.format.snapshot import PathLike
from gprep.ingest.tables.options import OPTIONS, checked_options, split_options
from gprep.options import Parameter, keys_of
from gprep.pipeline.opening import open_input
from gprep.pipeline.produce import produce
from gprep.pipeline.stage import Options, Source, Transform
from gprep.readers.listing import STDIN
from gprep.recipes.start import repeated_steps, starting_point
from gprep.settings import checked, read_toml
from gprep.spelling import Keywords, public, spelling
from gprep.steps import load_step, step_names
from gprep.steps.append import Append
from gprep.steps.attach import Attach
from gprep.storage.urls import named_in


class RecipeSource(TypedDict, total=False):
    """Besides the options for reading files."""

    name: str
    path: str | list[str]
    mirror: str
    sha256: str
    connections: int
    like: str


class RecipeOptions(TypedDict, total=False):
    root: str
    out: str
    threads: int
    memory: int | str
    scheduler: str


class _Recipe(msgspec.Struct):
    source: dict[str, Any]
    steps: list[dict[str, Any]] = []
    options: dict[str, Any] = {}


def recipe_steps() -> dict[str, type[Transform]]:
    steps: list[type[Transform]] = [load_step(name) for name in step_names()]
    return {step.name: step for step in steps}


@public
def run(recipe: PathLike, *, mirror: PathLike | None = None, **options: Unpack[Options]) -> Dataset:
    """Run the recipe in a TOML file, all of which is checked first. Only the last result is kept.

    Arguments take the place of the recipe's own. Paths in it are relative to its folder.
    """
    path = Path(recipe)
    given = {key: value for key, value in {"mirror": mirror, **options}.items() if value is not None}
    try:
        tables = read_toml(path)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error
    with spelling(Keywords(lambda: _keys(given), [path, tables], toml=True)):
        return _run(path, tables, given)


def _run(path: Path, tables: dict[str, Any], given: dict[str, Any]) -> Dataset:
    try:
        if isinstance(tables.get("steps"), dict):
            raise UsageError("each step needs the heading [[steps]], with two pairs of brackets.")
        content = checked(tables, _Recipe, "the top level")
        source = _source(content.source, path.parent)
        steps = [_step(number, fields, path.parent) for number, fields in enumerate(content.steps, 1)]
        own = checked(content.options, RecipeOptions, "[options]")
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error
    settings = own | {key: named_in(path, own[key]) for key in ("root", "out") if key in own} | given
    if mirror := settings.pop("mirror", None):
        source["mirror"] = mirror
    files, source = split_options(source)
    with releasing():
        like = open_input(source.pop("like"), settings.get("root")) if "like" in source else None
        start = starting_point(source.pop("path", None) or source.pop("name"), settings, files, **source, like=like)
        if like is not None:
            steps = [*repeated_steps(start, like), *steps]
        if not isinstance(start, Source) and not steps:
            raise UsageError(f"{path}: its source is a dataset already, and it has no [[steps]].")
        return produce(start, steps, settings, keep=True)


def _keys(given: Collection[str]) -> list[Parameter]:
    """All that a recipe may have, except those whose place the caller's arguments take."""
    of_steps = [parameter for step in recipe_steps().values() for parameter in step.parameters()]
    return [
        key
        for key in (*of_steps, *OPTIONS.values(), *keys_of(RecipeSource), *keys_of(RecipeOptions))
        if key.name not in given
    ]


def _source(fields: dict[str, Any], folder: Path) -> dict[str, Any]:
    files, rest = split_options(fields)
    try:
        if stray := [key for key in rest if key not in RecipeSource.__annotations__]:
            raise unknown("setting", stray[0], [*RecipeSource.__annotations__, *OPTIONS])
        fields = checked_options(files) | msgspec.convert(rest, RecipeSource)
    except (msgspec.ValidationError, UsageError) as error:
        raise UsageError(f"in [source]: {error}") from error
    if not (fields.get("name") or fields.get("path")):
        raise UsageError("[source] needs the name of a dataset, or a path.")
    return _with_paths(fields, folder)


def _with_paths(fields: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The options for reading files, with their paths taken from `folder`."""
    for key, value in fields.items():
        option = OPTIONS.get(key)
        if option and option.option.path and option.is_mapping:  # What is not a file is a member of an .npz file.
            fields[key] = value | {name: path for name, path in _located(value, folder).items() if Path(path).exists()}
        elif (
            (key == "like" and (folder / value / MANIFEST).exists())
            or key in ("path", "mirror")
            or (option and option.option.path)
        ):  # Otherwise it is a name in the root.
            fields[key] = _located(value, folder)
    return fields


def _located(name: Any, folder: Path) -> Any:
    if isinstance(name, dict):
        return {key: _located(item, folder) for key, item in name.items()}
    if isinstance(name, list):
        return [_located(item, folder) for item in name]
    if not isinstance(name, str):
        raise UsageError(f"{name!r} is not a path.")
    return name if name == STDIN or "://" in name else os.fspath(folder.absolute() / Path(name).expanduser())


def _step(number: int, fields: dict[str, Any], folder: Path) -> Transform:
    fields, steps = dict(fields), recipe_steps()
    name = fields.pop("name", None)
    if not isinstance(name, str):
        raise UsageError(f"step {number} needs a name: one of {', '.join(steps)}.")
    if name not in steps:
        raise unknown("step", name, steps)
    step = steps[name]
    parameters = {parameter.name: parameter for parameter in step.parameters()}
    try:
        if stray := [key for key in fields if key not in parameters]:
            raise unknown("setting", stray[0], parameters)
        values = {key: _value(parameters[key], value, folder) for key, value in fields.items()}
        return step.of(**(_with_paths(values, folder) if step in (Attach, Append) else values))
    except UsageError as error:
        raise UsageError(f"in step {number} ({name}): {error}") from error


def _value(parameter: Parameter, value: Any, folder: Path) -> Any:
    """TOML has types of its own, so nothing is taken loosely: "no" is not true."""
    if parameter.option.path and isinstance(value, str) and not parameter.is_mapping:
        return _located(value, folder)
    if not parameter.choices:  # For those, the step's own error suggests one.
        try:
            msgspec.convert(value, parameter.type)
        except msgspec.ValidationError as error:
            raise UsageError(f"{parameter.name} is {value!r}. {error}.") from error
    return value
