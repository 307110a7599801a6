"""The times of tables that refer to each other. A row cannot be older than the rows that it refers to."""

import re
from collections.abc import Collection, Mapping, Sequence
from shlex import quote

import numpy as np
import pyarrow as pa
from msgspec import structs

from gprep.columns.context import Context, dense
from gprep.errors import NEXT_LINE, DataError
from gprep.format.column import ColumnReader
from gprep.format.manifest import Column, Span
from gprep.ingest.tables.spec import Reference, TableSpec
from gprep.model.indexing import spans
from gprep.model.meaning import NO_TIME
from gprep.model.packed import pack
from gprep.ops.rows import repeat_row
from gprep.readers import cells
from gprep.readers.table import Table, Wanted
from gprep.readers.text.header import words

_DATE = re.compile(
    r"([0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}|[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{4}|[0-9]{1,2}/[0-9]{1,2}/[0-9]{2}"
    r"|[0-9]{1,2}[- ][A-Za-z]{3,9}[- ][0-9]{4}|[A-Za-z]{3,9} [0-9]{1,2}, [0-9]{4})([T ,].*)?"
)
_TIME_WORDS = {"at", "date", "datetime", "time", "timestamp", "ts", "created"}
# Unix seconds since 1970 are above this from August of that year, and so is a date that is written as 20240305.
_LEAST_COUNT = 19_000_000
_CELLS_TRIED = 100


def date_columns(table: Table, spec: TableSpec, context: Context) -> list[int]:
    """The columns that hold dates: by their type, or as text or counts, going by the first cells that are filled."""
    dropped = table.positions(spec.drop, "--drop")
    kept = {p: heading for p, heading in enumerate(table.headings) if p not in dropped and not table.is_empty}
    typed = [p for p, heading in kept.items() if heading.kind == "time"]
    doubtful = [
        p
        for p, (name, kind, decimal, *_) in kept.items()
        if kind == "text" or (kind == "empty" and decimal) or (kind in ("integer", "number") and _is_time_name(name))
    ]
    filled = first_cells(table, doubtful, spec, context)
    return sorted([*typed, *(p for p, texts in filled.items() if _are_dates(texts, kept[p].name))])


def first_cells(table: Table, positions: list[int], spec: TableSpec, context: Context) -> dict[int, list[str]]:
    """Some of the first cells that are filled, as text, for each of these columns that has any."""
    found: dict[int, list[str]] = {}
    # Not through `map`, which would read ahead, and tell of bad rows before the later reading has found them all.
    readings = context.engine.own(table.readings(context.engine, Wanted(positions, positions)))
    while len(found) < len(positions) and (read := next(readings, None)):
        rows = read()
        for position in (position for position in positions if position not in found):
            text = cells.without_missing(rows.columns[position].cast(pa.large_string()), spec.missing)
            if texts := text.drop_null()[:_CELLS_TRIED].to_pylist():
                found[position] = texts
    return found


def _is_time_name(name: str | None) -> bool:
    return bool(_TIME_WORDS.intersection(words(name)[-1:]))


def _are_dates(texts: list[str], name: str | None) -> bool:
    dates = [text for text in texts if _DATE.fullmatch(text)]
    if _is_time_name(name) and not dates:
        dates = [text for text in texts if re.fullmatch(cells.NUMBER, text) and float(text) >= _LEAST_COUNT]
    return 2 * len(dates) > len(texts)


def refuse_undeclared(dated: Mapping[str, Sequence[str]]) -> None:
    """`dated` has the columns of dates of each table that has no time and is not static."""
    lines = [
        f"{name} has dates in {', '.join(map(repr, columns))}, but no time. If they say when its rows appeared, pass "
        f"`--time {quote(f'{name}.{columns[0]}')}`. If its rows were always there, pass `--static {quote(name)}`."
        for name, columns in dated.items()
        if columns
    ]
    if lines:
        raise DataError(NEXT_LINE.join([*lines, "In a spec, give the table its `time`, or `static = true`."]))


def heirs_among(candidates: Collection[str], timed: Collection[str], references: Sequence[Reference]) -> list[str]:
    """The candidates from which references lead to a table that has a time, through none but candidates."""
    heirs: list[str] = []
    while found := [
        reference.source
        for reference in references
        if reference.source in candidates and reference.source not in heirs and reference.target in (*timed, *heirs)
    ]:
        heirs += dict.fromkeys(found)
    return heirs


class Inheritance:
    """Gives each node of some types the latest time of those that it refers to.

    `times` has a column for each type that has a time, and `parents` one of nodes, or -1, for each reference. `old`
    has the times of a dataset's own nodes, which come first and keep those unless they are given others.
    """

    def __init__(
        self,
        times: Mapping[str, Column],
        old: Mapping[str, ColumnReader],
        parents: Mapping[Reference, Column],
        context: Context,
    ) -> None:
        self._times, self._old, self._parents, self._context = dict(times), old, parents, context

    def times_of(self, heirs: Sequence[str]) -> dict[str, Column]:
        timed = {*self._times, *self._old, *heirs}
        links = {
            name: [link for link in self._parents if link.source == name and link.target in timed] for name in heirs
        }
        kinds = [column.time for column in self._times.values()] + [old.encoding.time for old in self._old.values()]
        kind = next((kind for kind in kinds if kind in ("dates", "numbers")), "unknown")
        # A table is gone over again whenever one that it refers to has changed, so references may form a circle.
        waiting = list(heirs)
        while waiting:
            name = waiting.pop(0)
            if self._update(name, links[name]):
                waiting += [h for h in heirs if h not in waiting and any(link.target == name for link in links[h])]
        return {name: structs.replace(self._times[name], time=kind) for name in heirs}

    def _update(self, name: str, links: list[Reference]) -> bool:
        """Whether some time has become later."""
        context, count = self._context, self._parents[links[0]].shape[0]
        changed = self._raise(
            name, [(link.target, self._parents[link]) for link in links if link.target != name], count
        )
        for link in (link for link in links if link.target == name):
            # By doubling the steps, a chain of replies takes a pass for each bit of its length.
            ancestors = context.copy(self._parents[link])
            while self._raise(name, [(name, ancestors)], count):
                changed, ancestors = True, self._doubled(ancestors)
            context.discard(ancestors)
        return changed

    def _raise(self, name: str, parents: list[tuple[str, Column]], count: int) -> bool:
        """Raise the type's times to those of these parents, each with its type."""
        changed = False
        if name not in self._times:
            none = pack(np.array([NO_TIME]))
            self._times[name] = self._context.store(repeat_row(none, count, self._context.engine), none.encoding)
        for target, nodes in parents:
            for low, high in self._shares(max(self._known(target), len(self._old.get(target, ())))):
                later = self._at_least(self._times[name], nodes, self._read(target, low, high), low)
                if later is not None:
                    changed, self._times[name] = True, later
        return changed

    def _doubled(self, ancestors: Column) -> Column:
        context, none = self._context, pack(np.array([-1], ancestors.dtype))
        result = context.store(repeat_row(none, ancestors.shape[0], context.engine), none.encoding)
        for low, high in self._shares(ancestors.shape[0]):
            result = self._at_least(result, ancestors, context.values(ancestors, low, high), low) or result
        context.discard(ancestors)
        return result

    def _at_least(self, column: Column, nodes: Column, values: np.ndarray, first: int) -> Column | None:
        """The greater of `column` and `values[nodes - first]`, where there is one. None if that changes nothing."""
        context = self._context
        # Nodes before and after these are clipped to the two ends.
        least = np.array([np.iinfo(values.dtype).min], values.dtype)
        values = np.concatenate([least, values, least])

        def greater(span: Span) -> tuple[np.ndarray, bool]:
            own = context.values(column, *span)
            offered = values.take(context.values(nodes, *span).astype(np.intp) - (first - 1), mode="clip")
            return np.maximum(own, offered), bool((offered > own).any())

        writer, changed = context.writer(dense(column.dtype)), False
        blocks = spans(column.shape[0], context.engine.block_rows(2 * np.int64().itemsize))
        for block, is_later in context.engine.map(greater, blocks, local=True):
            writer.append(pack(block))
            changed |= is_later
        result = writer.close()
        context.discard(column if changed else result)
        return result if changed else None

    def _known(self, name: str) -> int:
        return self._times[name].shape[0] if name in self._times else 0

    def _read(self, name: str, low: int, high: int) -> np.ndarray:
        old = self._old.get(name)
        cut = min(max(low, 0 if old is None else len(old)), high)
        pieces = [old.read(low, cut).arrays["values"].astype(np.int64)] if old is not None and low < cut else []
        if pieces and self._known(name):
            given = self._context.values(self._times[name], low, cut)
            pieces[0] = np.where(given == NO_TIME, pieces[0], given)
        if cut < high:
            pieces.append(self._context.values(self._times[name], cut, high))
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def _shares(self, count: int) -> list[Span]:
        """Runs of nodes whose times fit the budget, with a copy."""
        return spans(count, max(1, self._context.engine.budget // (4 * np.int64().itemsize)))
