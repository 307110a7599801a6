"""The options for reading users' files, as keywords, flags and settings of a recipe.

An option is a field of a spec with an `Option` and a `Scope` in its type. That is the only place where it is declared.
"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Any, get_args

import msgspec

from gprep.errors import UsageError, unknown
from gprep.ingest.tables.spec import Chosen, EdgeSpec, NodeSpec, Spec, TableSpec
from gprep.options import Option, Parameter, Scope, Use
from gprep.readers.text.options import Several, TextOptions


class _Layout(msgspec.Struct):
    """The options that say which tables there are, as a spec does by its headings and its paths."""

    src_type: Annotated[
        str | None, Option("Node type of the sources. Each type has its own ids.", "NAME"), Scope(also=("append",))
    ] = None
    dst_type: Annotated[str | None, Option("Node type of the destinations.", "NAME"), Scope(also=("append",))] = None
    edge_type: Annotated[
        str | None,
        Option("Name of the edge type.", "NAME", default="to"),
        Scope(also=("append",), helps={"append": "The edge type to add to; by default, the one that PATH fits."}),
    ] = None
    nodes: Annotated[
        Any,
        Option("Table of features, labels and splits, or one of its files.", "[TYPE=]FILE", repeat=True, path=True),
        Scope(
            also=("append", "attach"),
            helps={
                "append": "Table of new nodes and of updates to old ones, or one of its files.",
                "attach": "Table with a row for each node, joined on the original id, or one of its files.",
            },
        ),
    ] = None
    graphs: Annotated[
        Any,
        Option("Table with a row for each graph of a collection, or one of its files.", "FILE", repeat=True, path=True),
        Scope(also=("append", "attach")),
    ] = None
    static: Annotated[
        Several,
        Option("A table of a database or spec whose rows have no time.", "TABLE", repeat=True, parse=",".join),
        Scope(),
    ] = None
    smiles: Annotated[
        Chosen,
        Option("Column of SMILES. Each row becomes a molecule, with OGB's features.", "COLUMN"),
        Scope(also=("append", "smiles")),
    ] = None
    skip_invalid: Annotated[
        bool,
        Option("Leave out rows with no valid SMILES, and keep row numbers as orig_id."),
        Scope(also=("append", "smiles")),
    ] = False


@dataclass(frozen=True, kw_only=True)
class FileOption(Parameter):
    """`key` is its name in a spec, where a heading says what a keyword such as `node_id` has to."""

    key: str
    scope: Scope


def _declared() -> Iterator[FileOption]:
    for kind in (EdgeSpec, _Layout, NodeSpec, TableSpec, Spec, TextOptions):
        for field in msgspec.structs.fields(kind):
            scope = next((extra for extra in get_args(field.type) if isinstance(extra, Scope)), None)
            if scope is not None and field.name in kind.__annotations__:
                own = Parameter.of(field.name, field.type, False if field.default is False else None)
                keyword = own.flag.removeprefix("--").replace("-", "_")
                yield FileOption(keyword, own.type, own.option, own.default, key=field.name, scope=scope)


OPTIONS = {option.name: option for option in _declared()}
# Only an import reads several tables that each have a time of their own.
_ONE_TIME = OPTIONS["time"]
OPTIONS["time"] = replace(
    _ONE_TIME,
    type=Chosen | list[str | int],
    option=Option(
        f"{_ONE_TIME.option.help} For a database or spec, TABLE.COLUMN.",
        "COLUMN",
        repeat=True,
        parse=lambda columns: columns[0] if len(columns) == 1 else list(columns),
    ),
)
FILE_LAYOUT = [option for option in OPTIONS.values() if option.scope.formats]
TASK_OPTIONS = [
    Parameter("task", str | None, Option("Add the rows as this task: many for a node, each with a time.", "NAME")),
    Parameter("inclusive", bool | None, Option("Whether the task's rows see events at exactly their time.")),
    Parameter("until", Any, Option("The task's rows see no further than this time.", "TIME")),
    Parameter(
        "remove_columns",
        Several,
        Option("Columns that would give the task's labels away.", "TYPE.COLUMN,...", repeat=True, parse=",".join),
    ),
]
"""The options of `attach` that only a task has."""


@cache
def options_for(use: Use) -> dict[str, FileOption]:
    """By keyword, and with the help that suits that use."""
    found = {}
    for name, each in (OPTIONS if use == "import" else OPTIONS | {"time": _ONE_TIME}).items():
        if use in each.scope.helps:
            found[name] = replace(each, option=replace(each.option, help=each.scope.helps[use], default=""))
        elif use in ("import", *each.scope.also):
            found[name] = each
    return found


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], Any]:
    """The options that say how to read files, and the others."""
    reading = {name: value for name, value in options.items() if name in OPTIONS}
    return reading, {name: value for name, value in options.items() if name not in OPTIONS}


def checked_options(options: Mapping[str, Any], use: Use = "import") -> dict[str, Any]:
    """The options that are set, in plain types."""
    known = options_for(use)
    if stray := [name for name in options if name not in known]:
        raise unknown("option", stray[0], known)
    return {name: _checked(known[name], plain(value)) for name, value in options.items() if value is not None}


def _checked(option: FileOption, value: Any) -> Any:
    try:
        return msgspec.convert(value, option.type)
    except (msgspec.ValidationError, UnicodeError) as error:
        rule = f"Choose from: {', '.join(map(repr, option.choices))}" if option.choices else error
        raise UsageError(f"An import option is wrong: {option.flag} is {value!r}. {rule}.") from error


def plain(value: Any) -> Any:
    """Paths as strings and NumPy's integers as Python's, as callers of the library may pass either."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if getattr(value, "shape", None) == () else value
