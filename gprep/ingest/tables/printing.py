"""The spec that an import would use, as TOML."""

import re
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from gprep.columns.context import Context
from gprep.engine.engine import Engine
from gprep.format.draft import Draft
from gprep.ingest.tables import roles
from gprep.ingest.tables.databases import copy_tables
from gprep.ingest.tables.edges import EdgeSource
from gprep.ingest.tables.keyed import KeyedTable
from gprep.ingest.tables.opening import network_file
from gprep.ingest.tables.plan import ImportPlan
from gprep.ingest.tables.row_times import first_cells
from gprep.ingest.tables.spec import Spec, as_list
from gprep.model.names import EDGE
from gprep.readers import times
from gprep.readers.databases.database import SAMPLE_ROWS
from gprep.readers.text.header import word

_FIRST_KEYS = ("type", "path", "table", "id", "src", "dst", "time", "static", "references")
# These are worked out anew whenever the spec is read.
_DERIVED = ("has_type", "unique")
# Each table has its share of the keys that name the columns of any.
_IN_TABLES = ("nodes", "edges", "graphs", "time", "categories", "drop")
_LINE_ITEMS = 8


def spec_text(spec: Spec, shown: Callable[[Any], str], engine: Engine) -> str | None:
    """It looks at the first rows of each table. What only all the rows can decide is in comments.

    A file that holds a whole graph, such as GraphML, has no spec.
    """
    with engine, tempfile.TemporaryDirectory() as folder:
        context = Context(Draft(Path(folder, "draft"), Path(folder)), engine)
        if network_file(spec, context):
            return None
        copy_tables(spec.tables(), context, SAMPLE_ROWS)
        plan = ImportPlan(spec, context)
        top = _plain(plan.spec.map_paths(shown))
        top = {key: value for key, value in top.items() if key not in _IN_TABLES}
        tasks = top.pop("tasks", {})
        sections = [_lines(top)]
        for name, nodes in plan.nodes.items():
            if nodes.table:
                notes = [*_time_notes(name, plan), *_feature_notes(nodes.table)]
                sections.append([f"[nodes.{_key(name)}]", *_lines(_resolved(nodes.table, shown)), *notes])
        if plan.graphs and plan.graphs.table:
            table = plan.graphs.table
            sections.append(["[graphs]", *_lines(_resolved(table, shown)), *_feature_notes(table)])
        sections += [["[[edges]]", *_lines(_edge_keys(edges, shown, context))] for edges in plan.edges]
        sections += [[f"[tasks.{_key(name)}]", *_lines(keys)] for name, keys in tasks.items()]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def recipe_text(keys: Mapping[str, Any]) -> str:
    """For what a spec does not describe: molecules, and the layouts that say what their files are."""
    return "\n".join(["# These files need no spec. This is a recipe, for `gprep run`.", "[source]", *_lines(keys)])


def _plain(spec: Any) -> dict[str, Any]:
    """A spec makes a server of any URL that it is given, so those become text only here."""
    return msgspec.to_builtins(spec, enc_hook=lambda server: server.url)


def _resolved(read: KeyedTable | EdgeSource, shown: Callable[[Any], str]) -> dict[str, Any]:
    keys = _plain(read.spec.map_paths(shown))
    for key, found in read.positions.items():
        if columns := list(map(read.table.key_of, as_list(found))):
            keys.setdefault(key, columns[0])
    if isinstance(read, KeyedTable) and read.may_hold_names:
        del keys["label"]
    return keys


def _edge_keys(edges: EdgeSource, shown: Callable[[Any], str], context: Context) -> dict[str, Any]:
    """A column that is named like a time or a split is one only if its cells are."""
    keys, positions = _resolved(edges, shown), edges.positions
    keys["type"] = edges.spec.type if edges.spec.has_type or edges.spec.type != EDGE else None
    checks: dict[str, Callable[[list[str]], bool]] = {
        "time": lambda cells: edges.spec.time_unit is not None or all(map(times.is_time, cells)),
        "split_column": lambda cells: any(word(cell) in roles.LINK_SPLITS for cell in cells),
    }
    for key, check in checks.items():
        position = positions[key]
        if position is not None and getattr(edges.spec, key) is None:
            cells = first_cells(edges.table, [position], edges.spec, context).get(position, [])
            if not check(cells):
                del keys[key]
    return keys


def _time_notes(name: str, plan: ImportPlan) -> list[str]:
    relations = plan.relations
    if name not in relations.undeclared:
        return []
    if dates := relations.dates_of(name):
        choices = [*(f"time = {_value(column)}" for column in dates), "static = true"]
        return ["# It has dates. Once any table has a time, it needs one of these lines:", *(f"# {c}" for c in choices)]
    return ["# Each row takes the latest time of the rows that it refers to."] if name in relations.heirs else []


def _feature_notes(table: KeyedTable) -> list[str]:
    headings = table.table.headings
    numbers = [
        p for p in table.feat_candidates if headings[p].kind in ("integer", "number") and not headings[p].row_key
    ]
    if not numbers:
        return []
    return [f"# {line}" for line in _lines({"features": list(map(table.table.key_of, numbers))})]


def _lines(keys: Mapping[str, Any]) -> list[str]:
    given = {key: value for key, value in keys.items() if key not in _DERIVED and value not in (None, {})}
    if len(paths := as_list(given.pop("path", None))) > 0:
        given["path"] = paths[0] if len(paths) == 1 else paths
    order = dict.fromkeys([*(key for key in _FIRST_KEYS if key in given), *given])
    return [line for key in order for line in _assignment(key, given[key])]


def _assignment(key: str, value: Any) -> Iterable[str]:
    """A line of a spec has a limited number of dots, so a long list is cut."""
    if not isinstance(value, list) or len(value) <= _LINE_ITEMS:
        return [f"{key} = {_value(value)}"]
    step = 1 if key == "path" else _LINE_ITEMS
    rows = (", ".join(map(_value, value[start : start + step])) for start in range(0, len(value), step))
    return [f"{key} = [", *(f"    {row}," for row in rows), "]"]


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_key(key)} = {_value(item)}' for key, item in value.items())} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, str):
        return '"' + "".join(map(_escaped, value)) + '"'
    return str(value).lower()


def _escaped(character: str) -> str:
    if character in '"\\':
        return f"\\{character}"
    return character if character.isprintable() else f"\\U{ord(character):08X}"


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)
