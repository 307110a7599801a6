"""DuckDB's files."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from gprep.readers.databases.database import Database, ForeignKey, Listing, Schema, Selected, identifier

_OWN = "database_name = current_database()"
_AS_TEXT = re.compile(r"U?HUGEINT|VARINT|BIGNUM")
_NO_ARROW_TYPE = re.compile(r"BIT|JSON|UUID|VARIANT|GEOMETRY.*|TIME WITH TIME ZONE|(UNION|ENUM)\(.*\)", re.DOTALL)
_DATES = re.compile(r"DATE|TIMESTAMP[\w ]*")


class Duckdb(Database):
    extra, driver = "duckdb", "adbc_driver_duckdb"

    def schema(self, name: str) -> Schema:
        return self._schemas[name]

    @cached_property
    def _schemas(self) -> dict[str, Schema]:
        types: dict[str, dict[str, str]] = defaultdict(dict)
        query = "SELECT schema_name, table_name, column_name, data_type FROM duckdb_columns()"
        for schema, table, column, kind in self._rows(f"{query} WHERE {_OWN} ORDER BY column_index"):
            types[_name(schema, table)][column] = kind
        primary, foreign = {}, defaultdict(list)
        query = (
            "SELECT schema_name, table_name, constraint_type, constraint_column_names, referenced_table, "
            f"referenced_column_names FROM duckdb_constraints() WHERE {_OWN} ORDER BY constraint_index"
        )
        for schema, table, kind, columns, target, key in self._rows(query):
            if kind == "PRIMARY KEY":
                primary[_name(schema, table)] = tuple(columns)
            elif kind == "FOREIGN KEY":  # It cannot lead out of its schema.
                foreign[_name(schema, table)].append(ForeignKey(tuple(columns), _name(schema, target), tuple(key)))
        return {name: Schema(types[name], primary.get(name, ()), tuple(foreign[name])) for name in types}

    def _connect(self) -> Any:
        return self._adbc.AdbcDatabase(
            driver=self._module.driver_path(),
            entrypoint="duckdb_adbc_init",
            path=str(Path(str(self.place)).resolve()),
            access_mode="READ_ONLY",
            autoinstall_known_extensions="false",
            # Its cache would grow to most of the machine's memory, and each thread holds blocks of every column.
            memory_limit=f"{self._engine.budget}B",
            temp_directory=str(self._scratch / "duckdb"),
            threads="1",
        )

    def _opening(self) -> list[str]:
        return ["BEGIN TRANSACTION"]

    def _list(self) -> Iterator[tuple[str, Listing]]:
        for kind in ("table", "view"):
            query = (
                f"SELECT database_name, schema_name, {kind}_name FROM duckdb_{kind}s() WHERE {_OWN} AND NOT internal"
            )
            for parts in self._rows(query):
                yield _name(*parts[1:]), Listing(".".join(map(identifier, parts)), kind == "table")

    def _order(self, name: str) -> tuple[str, ...]:
        """It keeps rows in the order in which they were added, and has no index to give them in another."""
        return ()

    def _select(
        self, name: str, types: dict[str, str], keys: Collection[str], limit: int | None
    ) -> dict[str, Selected]:
        return {column: _selected(f"t.{identifier(column)}", kind, column in keys) for column, kind in types.items()}


def _name(schema: str, table: str) -> str:
    return table if schema == "main" else f"{schema}.{table}"


def _selected(sql: str, kind: str, is_key: bool) -> Selected:
    if _AS_TEXT.fullmatch(kind) or _NO_ARROW_TYPE.fullmatch(kind):
        return Selected(f"CAST({sql} AS VARCHAR)", loose=bool(_AS_TEXT.fullmatch(kind)))
    if _DATES.fullmatch(kind):
        return Selected(f"CASE WHEN isfinite({sql}) THEN {sql} END")
    if kind == "INTERVAL":
        return Selected(f"epoch({sql})")
    return Selected(f"lower(hex({sql}))" if kind == "BLOB" and is_key else sql)
