"""A column of names, as codes."""

import shlex
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gprep.errors import DataError
from gprep.format.manifest import Column
from gprep.model.packed import TEXT, pack
from gprep.readers import cells
from gprep.readers.buffers import from_strings, to_packed
from gprep.readers.problems import quoted
from gprep.readers.table import RowBlock, Table
from gprep.sources.tables.lookalikes import lookalikes
from gprep.sources.tables.relabel.space import IdSpace
from gprep.sources.tables.sinks import ColumnSink
from gprep.sources.tables.spec import TableSpec
from gprep.sources.tables.workbench import NO_CODE, Workbench, dense

MAX_CATEGORIES = 1_000_000


class CategorySink(ColumnSink):
    """Codes in the sorted order of the names, and -1 for a missing one. A word such as NA is a name."""

    encoding = dense(np.int64)
    noun = "categories"

    def __init__(self, table: Table, position: int, spec: TableSpec, bench: Workbench) -> None:
        super().__init__(table, position, spec, bench)
        heading = table.headings[position]
        if heading.kind in ("vector", "words", "other") and not heading.is_text and not table.is_empty:
            raise DataError(f"{self.where} should hold names.")
        self._space = IdSpace(True, np.inf, bench)
        self._nulls = spec.nulls

    def convert(self, rows: RowBlock) -> pa.DictionaryArray:
        column = rows.columns[self.position]
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
        return column.cast(pa.large_string()).fill_null("").dictionary_encode()

    def append(self, converted: Any) -> None:
        names = cells.without_missing(converted.dictionary, self._nulls)
        codes = np.full(len(names), NO_CODE)
        codes[np.flatnonzero(names.is_valid())] = self._space.add(names.drop_null())
        if codes.max() >= MAX_CATEGORIES:
            raise DataError(f"{self.where} has over {MAX_CATEGORIES:,} distinct values, the limit for a category.")
        super().append(pack(codes[converted.indices.to_numpy()]))

    def close(self) -> Column:
        names = tuple(name for block in self._space.finish() for name in block.to_pylist())
        stored = self.bench.store([to_packed(from_strings(names))], TEXT)
        self.bench.draft.warnings += lookalikes(stored, self.table.name, self.noun, self.bench)
        numbers = np.append(self._space.numbers(np.arange(len(names))), NO_CODE)
        return self.bench.map_values(super().close(), numbers.take, self.encoding._replace(categories=names))


class SplitSink(CategorySink):
    """No split is named NA or None."""

    def __init__(self, table: Table, position: int, spec: TableSpec, bench: Workbench) -> None:
        super().__init__(table, position, spec, bench)
        self._nulls = (*spec.nulls, *spec.missing)


class ClassSink(CategorySink):
    """Among labels, a word such as None may be a class or mark a node without one. `known` are classes already."""

    noun = "classes"

    def __init__(self, table: Table, position: int, spec: TableSpec, bench: Workbench, known: Sequence[str]) -> None:
        super().__init__(table, position, spec, bench)
        if table.headings[position].kind in ("integer", "number"):
            self._nulls = (*spec.nulls, *spec.missing)
        self._doubtful = set() if spec.na is not None else set(spec.missing) - set(known)

    def close(self) -> Column:
        column = super().close()
        if words := [name for name in column.categories if name in self._doubtful]:
            raise DataError(
                f"{self.where} has {' and '.join(map(quoted, words))}, which may be a class or a missing label. "
                f"If a class, pass --na ''. If missing, pass --na "
                f"{shlex.quote(','.join(dict.fromkeys(words)))}."
            )
        return column


def codes_among(column: pa.Array, names: Sequence[str]) -> np.ndarray:
    """Each cell's position among `names`, or -1."""
    return pc.index_in(column.cast(pa.string()), pa.array(names, pa.string())).fill_null(NO_CODE).to_numpy()
