"""A column of names, as codes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gprep.errors import DataError
from gprep.format.manifest import Column
from gprep.model.packed import pack
from gprep.readers import cells
from gprep.readers.buffers import from_strings
from gprep.readers.problems import quoted
from gprep.readers.table import RowBlock, Table
from gprep.sources.tables.lookalikes import lookalikes
from gprep.sources.tables.relabel.space import IdSpace
from gprep.sources.tables.sinks import ColumnSink
from gprep.sources.tables.spec import TableSpec
from gprep.sources.tables.workbench import NO_CODE, TEXT, Workbench, dense, to_packed

MAX_CATEGORIES = 1_000_000


class CategorySink(ColumnSink):
    """Codes in the sorted order of the names, and -1 for a missing one."""

    encoding = dense(np.int64)
    noun = "categories"

    def __init__(self, table: Table, position: int, spec: TableSpec, bench: Workbench) -> None:
        super().__init__(table, position, spec, bench)
        heading = table.headings[position]
        if heading.kind in ("vector", "words", "other") and not heading.is_text:
            raise DataError(f"{self.where} should hold names.")
        self._space = IdSpace(True, np.inf, bench)
        self._words: set[str] = set()

    def convert(self, rows: RowBlock) -> pa.DictionaryArray:
        return rows.columns[self.position].cast(pa.large_string()).fill_null("").dictionary_encode()

    def append(self, converted: Any) -> None:
        names = cells.without_missing(converted.dictionary, self.spec.missing)
        self._words.update(converted.dictionary.filter(names.is_null()).to_pylist())
        codes = np.full(len(names), NO_CODE)
        codes[np.flatnonzero(names.is_valid())] = self._space.add(names.drop_null())
        if codes.max() >= MAX_CATEGORIES:
            raise DataError(f"{self.where} has over {MAX_CATEGORIES:,} distinct values, the limit for a category.")
        super().append(pack(codes[converted.indices.to_numpy()]))

    def close(self) -> Column:
        if words := sorted(self._words - {""}):
            self.bench.warn(
                f"{self.table.name}: took {' and '.join(map(quoted, words))} in {self.table.title(self.position)} for "
                "a missing value. List the words that are one with --na, or pass --na '' to keep every word."
            )
        names = tuple(name for block in self._space.finish() for name in block.to_pylist())
        stored = self.bench.store([to_packed(from_strings(names))], TEXT)
        self.bench.draft.warnings += lookalikes(stored, self.table.name, self.noun, self.bench)
        numbers = np.append(self._space.numbers(np.arange(len(names))), NO_CODE)
        return self.bench.changed(super().close(), numbers.take, self.encoding._replace(categories=names))


class ClassSink(CategorySink):
    noun = "classes"


def codes_among(column: pa.Array, names: Sequence[str]) -> np.ndarray:
    """Each cell's position among `names`, or -1."""
    return pc.index_in(column.cast(pa.string()), pa.array(names, pa.string())).fill_null(NO_CODE).to_numpy()
