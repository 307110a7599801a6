"""A column of names, as codes."""

import re
import shlex
from collections.abc import Iterable, Sequence
from decimal import Decimal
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
_is_plain_number = re.compile(r"[+-]?[0-9]+(\.[0-9]*)?([eE][+-]?[0-9]{1,3})?").fullmatch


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
    """Codes in the sorted order of the names, and -1 for a missing one. A word such as NA is a name.

    `known` are the stored names to agree with. Numbers are refused beside them, unless the user `listed` the column.
    """

    encoding = dense(np.int64)
    noun = "categories"

    def __init__(
        self,
        table: Table,
        position: int,
        options: TextOptions,
        context: Context,
        known: Sequence[str] = (),
        listed: bool = False,
    ) -> None:
        super().__init__(table, position, options, context)
        heading = table.headings[position]
        if heading.kind in ("vector", "words", "other") and not heading.is_text and not table.is_empty:
            raise DataError(f"{self.where} should hold names.")
        self._vocabulary = Vocabulary(context)
        self._nulls, self._known = options.nulls, known
        self._may_be_numbers = heading.kind in ("integer", "number") and not listed

    def convert(self, rows: RowBlock) -> pa.DictionaryArray:
        return as_names(rows.columns[self.position], self._known).fill_null("").dictionary_encode()

    def append(self, converted: Any) -> None:
        codes = self._vocabulary.add(cells.without_missing(converted.dictionary, self._nulls))
        super().append(pack(codes[converted.indices.to_numpy()]))

    def close(self) -> Column:
        names = self._vocabulary.finish()
        if names.shape[0] > MAX_CATEGORIES:
            raise DataError(f"{self.where} has over {MAX_CATEGORIES:,} distinct values, the limit for a category.")
        self.context.draft.warnings += lookalikes(names, self.table.name, self.noun, self.context)
        encoding = self.encoding._replace(categories=self.context.categories(names))
        if self._may_be_numbers:
            name = shlex.quote(str(self.table.key_of(self.position)))
            way_out = f"If they are names, pass `--categories {name}`."
            check_are_names(encoding.categories, self._known, self.where, way_out)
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
        self,
        table: Table,
        position: int,
        options: TextOptions,
        context: Context,
        known: Sequence[str],
        listed: bool = False,
    ) -> None:
        super().__init__(table, position, options, context, known, listed)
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


def as_names(column: pa.Array, known: Sequence[str] = ()) -> pa.Array:
    """Cells as text. A frame's 2134 or True is spelt as a `known` name of the same value is, such as 02134 or TRUE."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    text = column.cast(pa.large_string())
    if not known or cells.kind_of_type(column.type) not in ("integer", "number"):
        return text
    coded, exact = text.dictionary_encode(), set(known)
    names = coded.dictionary.to_pylist()
    if exact.issuperset(names):
        return text
    spellings = {_value_of(name): name for name in known}
    names = [name if name in exact else spellings.get(_value_of(name), name) for name in names]
    return pa.array(names, text.type).take(coded.indices)


def _value_of(name: str) -> Decimal | str:
    return Decimal(name) if _is_plain_number(name) else name.casefold()


def check_are_names(found: Sequence[str], known: Sequence[str], where: str, way_out: str) -> None:
    """Refuse numbers where the dataset has words alone: they are codes of some other making, or another column."""
    if found and known and all(map(cells.is_number, found)) and not any(map(cells.is_number, known)):
        raise DataError(
            f"{where} holds numbers, such as {found[0]}, but the dataset has names from it, such as "
            f"{quoted(known[0])}. {way_out}"
        )


def codes_among(column: pa.Array, names: Sequence[str]) -> np.ndarray:
    """Each cell's position among `names`, or -1."""
    return pc.index_in(as_names(column, names), pa.array(names, pa.large_string())).fill_null(NO_CODE).to_numpy()
