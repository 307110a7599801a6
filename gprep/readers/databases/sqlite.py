"""SQLite, in which each cell has a type of its own, whatever its column declares."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from gprep.model.indexing import spans
from gprep.readers.cells import FLOAT64_EXACT
from gprep.readers.databases.database import Database, ForeignKey, Listing, Schema, Selected, identifier

# A query may give 2,000 columns.
_COLUMNS_AT_ONCE = 500
_EXAMPLES = {"INTEGER": "0", "REAL": "0.0", "TEXT": "''", "BLOB": "x'00'"}


class Sqlite(Database):
    extra, driver, example_rows = "sqlite", "adbc_driver_sqlite", 1

    def schema(self, name: str) -> Schema:
        columns = self._rows("SELECT name, type, pk FROM pragma_table_xinfo(?, 'main') WHERE hidden != 1", name, name)
        query = (
            """SELECT id, "table", "from", coalesce("to", '') FROM pragma_foreign_key_list(?) ORDER BY id DESC, seq"""
        )
        keys = [list(parts) for _, parts in groupby(self._rows(query, name, name), lambda row: row[0])]
        return Schema(
            {column: kind for column, kind, _ in columns},
            tuple(column for column, _, place in sorted(columns, key=lambda row: row[2]) if place),
            tuple(
                ForeignKey(tuple(row[2] for row in key), key[0][1], tuple(row[3] for row in key if row[3]))
                for key in keys
            ),
        )

    def _connect(self) -> Any:
        return self._module.connect(f"{Path(str(self.place)).resolve().as_uri()}?mode=ro")

    def _opening(self) -> list[str]:
        return [
            "PRAGMA busy_timeout = 10000",
            "PRAGMA trusted_schema = OFF",
            "BEGIN",
            "SELECT 1 FROM sqlite_master LIMIT 1",
        ]

    def _list(self) -> Iterator[tuple[str, Listing]]:
        for name, kind in self._rows("SELECT name, type FROM pragma_table_list WHERE schema = 'main'"):
            if not name.startswith("sqlite_"):
                yield name, Listing(identifier(name), kind == "table")

    def _select(
        self, name: str, types: dict[str, str], keys: Collection[str], limit: int | None
    ) -> dict[str, Selected]:
        """A pass over the table finds out what each column holds, since the driver needs one type for it."""
        names, selected = list(types), {}
        rows = f"(SELECT * FROM {self.tables[name].sql} LIMIT {limit})" if limit else self.tables[name].sql
        for start, stop in spans(len(names), _COLUMNS_AT_ONCE):
            columns = {column: f"t.{identifier(column)}" for column in names[start:stop]}
            # Numbers sort before text, and text before bytes.
            probes = (
                f"typeof(min({sql})), typeof(max({sql})), coalesce(max(CASE typeof({sql}) WHEN 'real' THEN 1 END), 0), "
                f"coalesce(min({sql}) >= -{FLOAT64_EXACT} AND max({sql}) <= {FLOAT64_EXACT}, 1)"
                for sql in columns.values()
            )
            (found,) = self._rows(f"SELECT {', '.join(probes)} FROM {rows} AS t", name)
            for number, (column, sql) in enumerate(columns.items()):
                least, most, has_reals, fits = found[4 * number : 4 * number + 4]
                if most == "blob" and column in keys:
                    as_hex = f"CASE typeof({sql}) WHEN 'blob' THEN lower(hex({sql})) ELSE {sql} END"
                    selected[column] = Selected(f"CAST({as_hex} AS TEXT)")
                elif most == "blob" or least == "text":
                    selected[column] = Selected(f"CAST({sql} AS {most.upper()})")
                elif most == "text" or (has_reals and not fits and "integer" in (least, most)):
                    # Unlike a cast, quote keeps all the digits of a float.
                    exact = f"CASE typeof({sql}) WHEN 'real' THEN quote({sql}) ELSE {sql} END"
                    selected[column] = Selected(f"CAST({exact} AS TEXT)", loose=True)
                elif most != "null":
                    selected[column] = Selected(f"CAST({sql} AS {'REAL' if has_reals else 'INTEGER'})")
        return selected

    def _query(self, name: str, columns: Sequence[str], limit: int | None) -> str:
        """The driver takes the types from the first rows, which may be null, so a row of examples goes before them."""
        examples = ", ".join(_EXAMPLES[sql.rpartition(" ")[2].rstrip(")")] for sql in columns) or "1"
        # Without a limit, SQLite need not keep the order of a subquery.
        query = super()._query(name, columns, limit) + ("" if limit else " LIMIT -1")
        return f"SELECT {examples} UNION ALL SELECT * FROM ({query})"
