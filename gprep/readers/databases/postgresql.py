"""A PostgreSQL server."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import groupby
from typing import Any

from gprep.readers.databases.database import Database, ForeignKey, Listing, Schema, Selected, identifier
from gprep.readers.databases.places import Server

_CONNECT_SECONDS = 30
_NUMBERS = ("bool", "int2", "int4", "int8", "float4", "float8")
_AS_THEY_ARE = {*_NUMBERS, *(f"_{kind}" for kind in _NUMBERS), "text", "varchar", "_text", "_varchar", "bytea"}
_CASTS = {"_numeric": "float8[]", "oid": "int8"}

# A partition's rows are read with its parent's, and an extension's tables are not the user's.
_TABLES = """
SELECT c.oid::int8, n.nspname::text, c.relname::text, pg_table_is_visible(c.oid), c.relkind = 'r',
    c.relkind IN ('r', 'p') AND NOT c.relispartition
    AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT')
    AND NOT EXISTS (
        SELECT FROM pg_depend d WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.deptype = 'e'
    )
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
"""
_COLUMNS = """
WITH RECURSIVE base(own, kind) AS (
    SELECT oid, oid FROM pg_type
    UNION ALL SELECT own, t.typbasetype FROM base JOIN pg_type t ON t.oid = kind AND t.typtype = 'd'
)
SELECT a.attrelid::int8, a.attname::text, t.typname::text
FROM pg_attribute a JOIN base ON own = a.atttypid JOIN pg_type t ON t.oid = kind AND t.typtype <> 'd'
WHERE a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attrelid, a.attnum
"""
_KEYS = """
SELECT c.oid::int8, c.conrelid::int8, c.confrelid::int8, a.attname::text, b.attname::text
FROM pg_constraint c CROSS JOIN unnest(c.conkey, c.confkey) WITH ORDINALITY AS k(own, other, place)
JOIN pg_attribute a ON a.attrelid = c.conrelid AND a.attnum = k.own
LEFT JOIN pg_attribute b ON b.attrelid = c.confrelid AND b.attnum = k.other
WHERE c.contype = 'p' OR (c.contype = 'f' AND c.conparentid = 0) ORDER BY c.conname, c.oid, k.place
"""


class Postgresql(Database):
    extra, driver = "postgresql", "adbc_driver_postgresql"

    def schema(self, name: str) -> Schema:
        return self._schemas[name]

    @cached_property
    def _listed(self) -> dict[int, tuple[str, Listing]]:
        """By their oids. A table's own rows are without those of the tables that inherit from it."""
        return {
            oid: (
                table if is_visible else f"{schema}.{table}",
                Listing(f"{'ONLY ' * is_ordinary}{identifier(schema)}.{identifier(table)}", is_plain),
            )
            for oid, schema, table, is_visible, is_ordinary, is_plain in self._rows(_TABLES)
        }

    @cached_property
    def _schemas(self) -> dict[str, Schema]:
        names = {oid: name for oid, (name, _) in self._listed.items()}
        types: dict[int, dict[str, str]] = defaultdict(dict)
        for oid, column, kind in self._rows(_COLUMNS):
            types[oid][column] = kind
        primary, foreign = {}, defaultdict(list)
        for (_, oid, target), rows in groupby(self._rows(_KEYS), lambda row: row[:3]):
            columns, key = zip(*(row[3:] for row in rows), strict=True)
            if target:
                foreign[oid].append(ForeignKey(columns, names.get(target, ""), key))
            else:
                primary[oid] = columns
        return {name: Schema(types[oid], primary.get(oid, ()), tuple(foreign[oid])) for oid, name in names.items()}

    def _connect(self) -> Any:
        assert isinstance(self.place, Server)
        url = self.place.full_url
        if "connect_timeout=" not in self.place.url and "PGCONNECT_TIMEOUT" not in os.environ:
            url += f"{'&' if '?' in url else '?'}connect_timeout={_CONNECT_SECONDS}"
        return self._module.connect(url)

    def _opening(self) -> list[str]:
        return [
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            "SET LOCAL client_encoding = 'UTF8'",
            # Either would change the order in which a table without a key gives its rows.
            "SET LOCAL synchronize_seqscans = off",
            "SET LOCAL max_parallel_workers_per_gather = 0",
        ]

    def _list(self) -> Iterator[tuple[str, Listing]]:
        return iter(self._listed.values())

    def _select(
        self, name: str, types: dict[str, str], keys: Collection[str], limit: int | None
    ) -> dict[str, Selected]:
        return {column: _selected(f"t.{identifier(column)}", kind, column in keys) for column, kind in types.items()}

    def _options(self) -> dict[str, str]:
        return {"adbc.postgresql.batch_size_hint_bytes": str(self._engine.block_bytes // 2)}


def _selected(sql: str, kind: str, is_key: bool) -> Selected:
    """The casts also turn a domain into its type."""
    if kind == "bytea" and is_key:
        return Selected(f"encode({sql}, 'hex')")
    if kind in _AS_THEY_ARE or kind in _CASTS:
        return Selected(f"{sql}::{_CASTS.get(kind, kind)}")
    if kind in ("date", "timestamp", "timestamptz"):
        return Selected(f"CASE WHEN isfinite({sql}) THEN {sql}::{kind} END")
    if kind == "interval":
        return Selected(f"extract(epoch FROM {sql})::float8")
    if kind in ("numeric", "money"):  # As text, no digit is lost.
        return Selected(f"{sql}::numeric::text", loose=True)
    return Selected(f"{sql}::text", loose=kind in ("vector", "halfvec"))
