"""A column of names, as codes."""

import shlex
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gprep.columns.context import NO_CODE, Context, dense
from gprep.columns.lookalikes import lookalikes
from gprep.columns.relabel.space import IdSpace
from gprep.columns.sinks import ColumnSink
from gprep.errors import DataError
from gprep.format.categories import name_blocks
from gprep.format.manifest import Column
from gprep.model.packed import TEXT, pack
from gprep.readers import cells
from gprep.readers.buffers import to_arrow, to_packed
from gprep.readers.problems import quoted
from gprep.readers.table import RowBlock, Table
from gprep.readers.text.options import TextOptions

MAX_CATEGORIES = 1_000_000
# The share of the budget that one category's names may take. The rest of them go to disk.
_NAME_SHARE = 0.1


class Vocabulary:
    """Gives names their codes, within the budget. Those that are enlisted keep their order, and the rest follow sorted.

    `add` gives provisional codes. After `finish`, `codes` turns those into final ones.
    """

    def __init__(self, context: Context) -> None:
        self._context, self._space = context, IdSpace(True, context.engine.budget * _NAME_SHARE, context)
        self._writer = context.writer(TEXT)

    @property
    def enlisted(self) -> int:
        return self._space.listed

    def enlist(self, blocks: Iterable[pa.Array]) -> None:
        """Begin with these distinct names."""
        for names in blocks:
            self._space.enlist(names.cast(pa.large_string()))
            self._writer.append(to_packed(names))

    def add(self, names: pa.Array) -> np.ndarray:
        """A null is -1."""
        codes = np.full(len(names), NO_CODE)
        codes[np.flatnonzero(names.is_valid())] = self._space.add(names.drop_null().cast(pa.large_string()))
        return codes

    def finish(self) -> Column:
        """The names, as text."""
        for names in self._space.finish():
            self._writer.append(to_packed(names))
        return self._writer.close()

    def codes(self, provisional: np.ndarray) -> np.ndarray:
        codes, named = np.full(provisional.shape, NO_CODE), provisional != NO_CODE
        codes[named] = self._space.numbers(provisional[named])
        return codes


def extended(old: Sequence[str], new: Sequence[str], context: Context) -> tuple[Sequence[str], np.ndarray]:
    """The `old` names and then the other `new` ones, and the code among those for each new one, and last for -1."""
    vocabulary = Vocabulary(context)
    vocabulary.enlist(map(to_arrow, name_blocks(old)))
    provisional = [vocabulary.add(to_arrow(names)) for names in name_blocks(new)]
    names = context.categories(vocabulary.finish())
    return names, np.concatenate([*map(vocabulary.codes, provisional), [NO_CODE]])


class CategorySink(ColumnSink):
    """Codes in the sorted order of the names, and -1 for a missing one. A word such as NA is a name."""

    encoding = dense(np.int64)
    noun = "categories"

    def __init__(self, table: Table, position: int, options: TextOptions, context: Context) -> None:
        super().__init__(table, position, options, context)
        heading = table.headings[position]
        if heading.kind in ("vector", "words", "other") and not heading.is_text and not table.is_empty:
            raise DataError(f"{self.where} should hold names.")
        self._vocabulary = Vocabulary(context)
        self._nulls = options.nulls

    def convert(self, rows: RowBlock) -> pa.DictionaryArray:
        column = rows.columns[self.position]
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
        return column.cast(pa.large_string()).fill_null("").dictionary_encode()

    def append(self, converted: Any) -> None:
        codes = self._vocabulary.add(cells.without_missing(converted.dictionary, self._nulls))
        super().append(pack(codes[converted.indices.to_numpy()]))

    def close(self) -> Column:
        names = self._vocabulary.finish()
        if names.shape[0] > MAX_CATEGORIES:
            raise DataError(f"{self.where} has over {MAX_CATEGORIES:,} distinct values, the limit for a category.")
        self.context.draft.warnings += lookalikes(names, self.table.name, self.noun, self.context)
        encoding = self.encoding._replace(categories=self.context.categories(names))
        return self.context.map_values(super().close(), self._vocabulary.codes, encoding)


class SplitSink(CategorySink):
    """No split is named NA or None."""

    def __init__(self, table: Table, position: int, options: TextOptions, context: Context) -> None:
        super().__init__(table, position, options, context)
        self._nulls = (*options.nulls, *options.missing)


class ClassSink(CategorySink):
    """Among labels, a word such as None may be a class or mark a node without one. `known` are classes already."""

    noun = "classes"

    def __init__(
        self, table: Table, position: int, options: TextOptions, context: Context, known: Sequence[str]
    ) -> None:
        super().__init__(table, position, options, context)
        if table.headings[position].kind in ("integer", "number"):
            self._nulls = (*options.nulls, *options.missing)
        self._doubtful = set() if options.na is not None else set(options.missing) - set(known)

    def close(self) -> Column:
        column = super().close()
        if words := [name for name in column.categories if name in self._doubtful]:
            raise DataError(
                f"{self.where} has {' and '.join(map(quoted, words))}, which may be a class or a missing label. "
                f"If a class, pass `--na ''`. If missing, pass "
                f"`--na {shlex.quote(','.join(dict.fromkeys(words)))}`."
            )
        return column


def codes_among(column: pa.Array, names: Sequence[str]) -> np.ndarray:
    """Each cell's position among `names`, or -1."""
    return pc.index_in(column.cast(pa.string()), pa.array(names, pa.string())).fill_null(NO_CODE).to_numpy()
