"""Databases as sources: the spec that a schema gives, and the tables of a spec from one snapshot."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gprep.columns.context import Context
from gprep.engine.engine import Engine
from gprep.errors import UsageError
from gprep.ingest.tables.spec import NodeSpec, Spec, TableSpec, Target, as_list
from gprep.readers.databases.database import Copy, Database, ForeignKey, Schema
from gprep.readers.databases.duckdb import Duckdb
from gprep.readers.databases.places import Server, system_of
from gprep.readers.databases.postgresql import Postgresql
from gprep.readers.databases.sqlite import Sqlite
from gprep.readers.listing import files_of
from gprep.readers.table import Heading, Table, is_position
from gprep.readers.text.options import items_of
from gprep.spelling import warn

_SYSTEMS: dict[str | None, type[Database]] = {"sqlite": Sqlite, "duckdb": Duckdb, "postgresql": Postgresql}


@contextmanager
def opened(place: str | Server) -> Iterator[Database]:
    """For a look at its schema."""
    with tempfile.TemporaryDirectory() as scratch, _open(place, Engine(), Path(scratch)) as database:
        yield database


def _open(place: Any, engine: Engine, scratch: Path) -> Database:
    if (system := system_of(place)) is None:
        name = place if isinstance(place, str) else f"the {type(place).__name__}"
        raise UsageError(f"--table does not apply to {name}, which is no SQLite or DuckDB file.")
    return _SYSTEMS[system](place, engine, scratch)


def spec_of_schema(database: Database, left_out: Iterable[str] = ()) -> Spec:
    """A node type for each table, with its primary key as the id and its foreign keys as references."""
    skipped = set(map(database.find, left_out))
    names = [name for name, listing in database.tables.items() if listing.plain and name not in skipped]
    schemas = {name: database.schema(name) for name in names}
    nodes = {}
    for name, schema in schemas.items():
        table, targets, unusable = _columns(name, schema), defaultdict(list), []
        for key in schema.foreign_keys:
            if found := _reference(table, key, schemas):
                targets[found[0]].append(found[1])
            else:
                unusable.append(key)
        used = {*schema.primary_key, *(c for key in schema.foreign_keys if key not in unusable for c in key.columns)}
        drop = list(dict.fromkeys(column for key in unusable for column in key.columns if column not in used))
        for key in (key for key in unusable if key.table.casefold() not in map(str.casefold, skipped)):
            warn(
                f"{database.title(name)}: left out the reference {', '.join(key.columns)}, since {key.table!r} is no "
                "table that can be read, or lacks that key."
            )
        references = {
            columns: [t for at, t in enumerate(each) if t not in each[:at]] for columns, each in targets.items()
        }
        ids = [table.key_of(table.named(column)[0]) for column in schema.primary_key]
        nodes[name] = NodeSpec(
            path=database.place,
            table=name,
            id=ids[0] if len(ids) == 1 else ids,
            references={columns: each[0] if len(each) == 1 else each for columns, each in references.items()},
            drop=[table.key_of(table.named(column)[0]) for column in drop] or None,
        )
    return Spec(nodes=nodes)


def _columns(name: str, schema: Schema) -> Table:
    return Table(name, "row", [Heading(column, "empty") for column in schema.types])


def _reference(table: Table, key: ForeignKey, schemas: dict[str, Schema]) -> tuple[str, str | Target] | None:
    """An entry of `references`. SQLite lets a key name a table in any letter case, or one that is not there."""
    alike = [name for name in schemas if name.casefold() == key.table.casefold()]
    if not alike:
        return None
    name = key.table if key.table in alike else alike[0]
    target, primary = _columns(name, schemas[name]), schemas[name].primary_key
    found = [target.named(column) for column in key.key or primary]
    if len(found) != len(key.columns) or not all(found):
        return None
    own = {positions[0]: table.named(column)[0] for positions, column in zip(found, key.columns, strict=True)}
    ids = [target.named(column)[0] for column in primary]
    if sorted(ids) == sorted(own):
        return _joined(table, map(own.__getitem__, ids)), name
    return _joined(table, own.values()), Target(type=name, key=_joined(target, own))


def _joined(table: Table, positions: Iterable[int]) -> str:
    """Columns between commas. One whose name would be misread there goes by its position."""
    keys = {position: str(table.key_of(position)) for position in positions}
    return ",".join(key if items_of(key) == [key] else str(position) for position, key in keys.items())


def copy_tables(specs: Iterable[TableSpec], context: Context, limit: int | None = None) -> None:
    """Put among the context's inputs those tables of databases that it lacks, each database's from one snapshot.

    Once they are on disk, every pass reads the same rows, and the database is free again.
    """
    wanted: dict[Any, dict[str, list[TableSpec]]] = defaultdict(lambda: defaultdict(list))
    for spec in specs:
        for place in _places(spec) if spec.table is not None else ():
            if _key(place, spec) not in context.inputs:
                wanted[_identity(place)][str(spec.table)].append(spec)
    for identity, tables in wanted.items():
        place = next(p for spec in next(iter(tables.values())) for p in _places(spec) if _identity(p) == identity)
        with _open(place, context.engine, context.draft.scratch) as database:
            names = {table: database.find(table) for table in tables}
            for name in names.values():
                database.hold(name)
            for table, users in tables.items():
                columns = _columns(names[table], database.schema(names[table]))
                unwanted = set.intersection(*(_named(columns, spec.drop or ()) for spec in users))
                keys = set.union(*(_named(columns, _keys(spec)) for spec in users))
                context.inputs[_key(place, users[0])] = database.copy(names[table], unwanted, keys, limit)


def copy_of(place: Any, spec: TableSpec, context: Context) -> Copy:
    copy_tables([spec], context)
    return context.inputs[_key(place, spec)]


def forget_copies(context: Context) -> None:
    for key in [key for key, file in context.inputs.items() if isinstance(file, Copy)]:
        context.inputs.pop(key).file.path.unlink()


def _places(spec: TableSpec) -> list[Any]:
    paths = [*spec.path, *(path for paths in getattr(spec, "split", {}).values() for path in as_list(paths))]
    return [
        place for path in paths for place in ([f.path for f in files_of(path)] if isinstance(path, str) else [path])
    ]


def _identity(place: Any) -> Any:
    if isinstance(place, str):
        return Path(place).resolve()
    return place if isinstance(place, Server) else id(place)


def _key(place: Any, spec: TableSpec) -> Any:
    return _identity(place), spec.table


def _keys(spec: TableSpec) -> list[str | int]:
    given = [getattr(spec, key, None) for key in ("id", "src", "dst")] + [*getattr(spec, "references", ())]
    return [column for columns in given for column in [*as_list(columns), *as_list(items_of(columns))]]


def _named(table: Table, columns: Iterable[str | int]) -> set[str]:
    """The names of those that it has. Opening it tells of the others."""
    found = [p for column in columns for p in ([int(column)] if is_position(column) else table.named(str(column)))]
    return {str(table.headings[p].name) for p in found if 0 <= p < len(table.headings)}
