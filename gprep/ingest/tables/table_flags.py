"""The flags that name a column as TABLE.COLUMN, for a database or a spec."""

from collections.abc import Mapping
from typing import Any

from msgspec import structs

from gprep.errors import UsageError, unknown
from gprep.ingest.tables.spec import NodeSpec, Spec, as_list
from gprep.readers.text.options import items_of

WHOLE_TABLE = ".*"
_LISTS = ("label", "features", "categories", "drop")


def tables_left_out(options: Mapping[str, Any]) -> list[str]:
    """Those of `--drop TABLE.*`."""
    items = map(str, items_of(options.get("drop")) or ())
    return [item.removesuffix(WHOLE_TABLE) for item in items if item.endswith(WHOLE_TABLE)]


def with_table_flags(
    spec: Spec, options: Mapping[str, Any], columns: Mapping[str, list[str]] | None = None
) -> tuple[Spec, dict[str, Any]]:
    """The spec with the options that are for its node tables, and the other options.

    If each table's `columns` are known, a bare name is for all the tables that have it. Otherwise it is left.
    """
    rest, nodes = dict(options), dict(spec.nodes)
    static = [_table(str(name), spec) for name in items_of(rest.pop("static", None)) or ()]
    for name in static:
        nodes[name] = structs.replace(nodes[name], static=True, time=None)
    for key in ("time", *_LISTS):
        given = rest.pop(key, None)
        items = as_list(given) if key == "time" else as_list(items_of(given))
        items = [item for item in items if not (columns and key == "drop" and str(item).endswith(WHOLE_TABLE))]
        named = [found for item in items if (found := _qualified(item, spec, columns))]
        bare = [item for item in items if not _qualified(item, spec, columns)]
        if columns is not None:
            spared = {*static, *(name for name, _ in named)} if key == "time" else set()
            named += [found for item in bare for found in _everywhere(str(item), columns) if found[0] not in spared]
        elif bare:
            rest[key] = bare[0] if key == "time" and len(bare) == 1 else bare
        for name in dict(named):
            chosen = list(dict.fromkeys(column for table, column in named if table == name))
            nodes[name] = _with_columns(name, nodes[name], key, chosen, name in static)
    return structs.replace(spec, nodes=nodes), rest


def check_one_table(options: Mapping[str, Any]) -> None:
    """Refuse the options that are left over once those for a database or a spec have been taken."""
    if "static" in options:
        raise UsageError("--static names a table of a database or of a spec.")
    if isinstance(options.get("time"), list):
        raise UsageError("--time is given several times. That is for a database or a spec, as `--time TABLE.COLUMN`.")


def _with_columns(name: str, table: NodeSpec, key: str, chosen: list[str], is_static: bool) -> NodeSpec:
    if key == "time":
        if len(chosen) > 1 or is_static:
            both = "--static" if is_static else f"{chosen[1]!r}"
            raise UsageError(f"{name} can have one time, but is given both {chosen[0]!r} and {both}.")
        return structs.replace(table, time=chosen[0], static=False)
    if key in ("label", "features"):
        return structs.replace(table, **{key: chosen})
    table = structs.replace(table, **{key: list(dict.fromkeys([*(getattr(table, key) or ()), *chosen]))})
    if key == "drop":  # A reference goes with its column.
        dropped = set(map(str.casefold, chosen))
        kept = [columns for columns in table.references if dropped.isdisjoint(items_of(columns.casefold()) or ())]
        table = structs.replace(table, references={columns: table.references[columns] for columns in kept})
    return table


def _table(name: str, spec: Spec) -> str:
    alike = [name] if name in spec.nodes else [own for own in spec.nodes if own.casefold() == name.casefold()]
    if len(alike) != 1:
        raise unknown("table", name, spec.nodes)
    return alike[0]


def _qualified(item: str | int, spec: Spec, columns: Mapping[str, list[str]] | None) -> tuple[str, str] | None:
    """The table and the column, if the item starts with a table's name. Either name may have dots."""
    text = str(item)
    starts = [name for name in spec.nodes if text.casefold().startswith(f"{name.casefold()}.")]
    if not starts:
        return None
    name = max(starts, key=lambda name: (len(name), text.startswith(name)))
    column = text[len(name) + 1 :]
    if columns is not None and not (_has(columns[name], column) or _has(columns[name], column.partition(".")[0])):
        raise type(error := unknown("column", column, columns[name]))(f"{name}: {error}")
    return name, column


def _everywhere(column: str, columns: Mapping[str, list[str]]) -> list[tuple[str, str]]:
    if found := [(name, column) for name, own in columns.items() if _has(own, column)]:
        return found
    if "." in column:
        raise unknown("table", column.rpartition(".")[0], columns)
    raise unknown("column", column, [f"{name}.{each}" for name, own in columns.items() for each in own])


def _has(names: list[str], column: str) -> bool:
    return column.casefold() in map(str.casefold, names)
