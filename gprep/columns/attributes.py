"""The columns of a table that have no other role. Each becomes an attribute or goes into "feat".

One pass reads most. A second makes "feat", and reads again the columns that turned out not to be numbers.
"""

import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, NoReturn

from gprep.columns.almost_numbers import first_odd_cell
from gprep.columns.categories import CategorySink
from gprep.columns.context import Context, Misread
from gprep.columns.dates import TimeSink
from gprep.columns.features import FeatureSink, FeatureSource
from gprep.columns.name_lists import find_separator, items_of, separator_like
from gprep.columns.numeric import NumberSink, ProfileSink
from gprep.columns.sinks import RaggedSink, Sink, TextSink, WordsSink, scan
from gprep.errors import DataError, UsageError
from gprep.format.manifest import Column
from gprep.model.meaning import BRACKETS
from gprep.model.names import ORIGINAL_ID
from gprep.model.packed import Encoding
from gprep.model.times import TIME
from gprep.readers.buffers import to_arrow
from gprep.readers.cells import without_missing
from gprep.readers.problems import quoted
from gprep.readers.table import WIDE, Table
from gprep.readers.text.options import TextOptions

FEAT = "feat"
MAX_ONE_HOT = 10_000
_TITLES_SHOWN = 20


class Selection(NamedTuple):
    """The positions of a table's columns, by what is to become of them.

    `features` go into "feat", in this order, and `attributes` are the rest. If no features are listed, those of
    `gathered` that hold numbers go there. `categories` are names, whatever their cells look like.
    """

    attributes: Sequence[int]
    features: Sequence[int] | None = None
    categories: Collection[int] = ()
    gathered: Collection[int] = ()


class OtherColumns:
    """`stored` are attributes to agree with."""

    def __init__(
        self, table: Table, selection: Selection, options: TextOptions, context: Context, stored: Mapping[str, Encoding]
    ) -> None:
        self._table, self._options, self._context, self._stored = table, options, context, stored
        self._chosen: dict[int, int] | None = None
        """The place among the listed features of each column that is one."""
        if selection.features is not None:
            self._chosen = {position: place for place, position in enumerate(selection.features)}
        self._listed, self._categories = selection.categories, set(selection.categories)
        positions, headings = sorted([*selection.attributes, *(self._chosen or ())]), table.headings
        has_feat = any(headings[p].name == FEAT and headings[p].kind == "vector" for p in positions)
        self._gathered = () if has_feat else selection.gathered
        self.names = {p: headings[p].name or f"column_{p}" for p in positions}
        self.names |= {p: "weight" for p, name in self.names.items() if name.casefold() == "weight"}
        self.count = 0
        self.feat_titles: list[str | int] = []
        self.kept: list[str | int] = []
        """The columns that have become attributes."""
        self._old_sources = {feature.source: feature for feature in stored[FEAT].columns} if FEAT in stored else {}
        self._spellings = {str(source).casefold(): source for source in self._old_sources}

    @property
    def feat_sources(self) -> set[str | int]:
        """The columns that were chosen for "feat", even those that have given it none of their own."""
        return set(map(self._source, self._chosen or ()))

    def keep_coded(self) -> None:
        """Let the columns that their file declares categories be such."""
        self._categories |= {p for p in self.names if self._table.headings[p].coded}

    def read(self, others: Sequence[Sink]) -> dict[str, Column]:
        """The attributes. `others` are fed in the first pass."""
        sinks = {position: self._first_sink(position) for position in self.names}
        self.count = scan(self._table, [*others, *self._grouped(sinks)], self._context)
        done: dict[int, dict[str, Column]] = {}
        features: list[FeatureSource] = []
        again: dict[int, Sink] = {}
        for position, sink in sinks.items():
            if sink.fault:
                again[position] = self._fallback(position, sink)
            elif isinstance(sink, NumberSink):
                if self._goes_into_feat(sink):
                    features.append(
                        FeatureSource(position, self._source(position), sink.profile.shape if sink.profile else ())
                    )
                if second := self._second_sink(sink):
                    again[position] = second
                elif sink.keep:
                    done[position] = sink.columns(self.names[position])
            else:
                done[position] = sink.columns(self.names[position])
                if position in (self._chosen or ()):
                    features.append(self._of_names(sink, done[position][self.names[position]]))
        if self._chosen:
            features.sort(key=lambda feature: (self._chosen or {})[feature.position])
        feat = [FeatureSink(features, self._options, self._context)] if features else []
        if again or feat:
            scan(self._table, [*again.values(), *feat], self._context)
        done |= {position: self._second_columns(position, sinks[position], sink) for position, sink in again.items()}

        attributes = {FEAT: feat[0].close()} if feat else {}
        for position in sorted(done):
            for name, column in done[position].items():
                if isinstance(sinks[position], TextSink) and self._is_gathered(position):
                    self._check_not_numbers(position, column)
                add_attribute(attributes, name, column, self._table.name)
        self.kept = [self._table.key_of(position) for position in sorted(done) if done[position]]
        self._tell_of_feat(features, sinks)
        return attributes

    def _grouped(self, sinks: dict[int, Sink]) -> list[Sink]:
        """In a wide table, one sink stands for those of the numbers that are meant for "feat"."""
        numbers = {
            position: sink
            for position, sink in sinks.items()
            if isinstance(sink, NumberSink) and not sink.keep and self._table.headings[position].kind != "vector"
        }
        if len(numbers) < WIDE:
            return list(sinks.values())
        rest = [sink for position, sink in sinks.items() if position not in numbers]
        return [*rest, ProfileSink(list(numbers.values()), self._table, self._options)]

    def _is_gathered(self, position: int) -> bool:
        """Whether the column goes into "feat" automatically, if it holds numbers."""
        name = self.names[position]
        heading = self._table.headings[position]
        is_plain = heading.kind != "vector" and not heading.row_key and name != ORIGINAL_ID
        return is_plain and position in self._gathered

    def _first_sink(self, position: int) -> Sink:
        kind, stored = self._table.headings[position].kind, self._stored.get(self.names[position])
        chosen, arguments = position in (self._chosen or ()), (self._table, position, self._options, self._context)
        if kind == "other":
            self._refuse(position, "gprep cannot store its type.")
        if kind == "words":
            words = WordsSink(*arguments)
            words.most_names = MAX_ONE_HOT + 1 if chosen else 0
            return words
        if position in self._categories or (chosen and self._has_names(position)) or (stored and stored.categories):
            return CategorySink(*arguments, stored.categories if stored else (), position in self._listed)
        if chosen and kind == "time":
            raise UsageError(f"{self._table.name}: {self._table.title(position)} holds no numbers or names for feat.")
        if stored and stored.time in ("dates", "numbers") and stored.dtype == "int64" and not (chosen or stored.shape):
            return TimeSink(*arguments)
        if kind == "text" or (stored and stored.kind == "string"):
            return TextSink(*arguments)
        if kind == "time":
            return TimeSink(*arguments)
        if stored and stored.kind == "sparse" and not self._table.headings[position].decimal:
            return RaggedSink(*arguments)
        return NumberSink(position, self._options, self._context, keep=not (chosen or self._is_gathered(position)))

    def _has_names(self, position: int) -> bool:
        """Where the first rows are blank, or have only words such as NA, a later row shows it."""
        kind = self._table.headings[position].kind
        return kind == "text" or (kind == "empty" and self._context.was_misread(self._table, position))

    def _fallback(self, position: int, sink: Sink) -> Sink:
        """Another way to keep a column that could not be read as it seemed."""
        table, heading = self._table, self._table.headings[position]
        if position in (self._chosen or ()) and heading.kind == "empty":
            raise Misread(table, position)
        if position in (self._chosen or ()):
            raise DataError(
                f"{table.name}: {table.title(position)} cannot be a feature: {sink.fault} "
                "Correct it, or list the word with --na, or the column with --categories."
            )
        if not isinstance(sink, NumberSink):
            self._refuse(position, str(sink.fault))
        ragged = heading.kind == "vector" and not heading.decimal
        return (RaggedSink if ragged else TextSink)(table, position, self._options, self._context)

    def _goes_into_feat(self, sink: NumberSink) -> bool:
        if sink.keep or self._chosen is not None:
            return not sink.keep
        return not (sink.is_empty or sink.holds_large_integers)

    def _second_sink(self, sink: NumberSink) -> Sink | None:
        """What keeps a column of numbers exactly under its own name, unless that has been done or "feat" does it."""
        table, position, profile = self._table, sink.position, sink.profile
        where, name = f"{table.name}: {table.title(position)}", self.names[position]
        if profile is None or (profile.shape and sink.keep):
            return None
        # Leading zeros tell 02134 from 2134, and a column of nothing but NA may mean North America.
        stored = self._stored.get(name)
        is_known = stored is not None and stored.kind != "sparse" and not stored.shape
        if (profile.padded and not stored) or (sink.is_empty and not is_known and position not in (self._chosen or ())):
            return TextSink(table, position, self._options, self._context)
        if sink.keep:
            return None
        if is_known and name not in ("label", TIME):  # The stored rows have it exactly, beside "feat".
            return NumberSink(position, self._options, self._context)
        if sink.holds_large_integers and self._chosen is None:
            self._context.warn(
                f"{where} has integers too large for float32, so it is the attribute {name!r} and not in feat. "
                "To have it there too, list it with --features."
            )
        elif profile.coarse:
            self._context.warn(f"{where} loses whole units as float32 in feat. The attribute {name!r} has it exactly.")
        else:
            return None
        return NumberSink(position, self._options, self._context)

    def _second_columns(self, position: int, first: Sink, second: Sink) -> dict[str, Column]:
        table, name = self._table, self.names[position]
        if second.fault:
            self._refuse(position, str(second.fault))
        column = second.close()
        if first.fault:
            if self._is_gathered(position):
                self._check_not_numbers(position, column, first)
            form = "sparse rows" if isinstance(second, RaggedSink) else "text"
            self._context.warn(f"{table.name}: kept {table.title(position)} as {form}: {first.fault}")
        elif (
            isinstance(first, NumberSink)
            and first.is_empty
            and isinstance(second, TextSink)
            and not self._has_words(position, column)
        ):
            if table.headings[position].name:
                self._context.warn(f"{table.name}: left out {table.title(position)}: it is empty.")
            return {}
        return {name: column}

    def _has_words(self, position: int, text: Column) -> bool:
        """Whether a column without a number has anything else than blanks and what marks a missing number."""
        if not self._table.headings[position].decimal:
            return False
        blocks = map(to_arrow, self._context.blocks(self._context.reader(text)))
        return any(len(without_missing(block, (*self._options.nulls, "NaN", "nan")).drop_null()) for block in blocks)

    def _check_not_numbers(self, position: int, text: Column, numbers: Sink | None = None) -> None:
        """A few odd cells must not take a column of numbers out of "feat". What a file declares text is text."""
        table, title = self._table, self._table.title(position)
        if not table.headings[position].decimal or (row := first_odd_cell(text, self._options, self._context)) is None:
            return
        if numbers is not None:
            fault = str(numbers.fault)
        else:
            file, place, cell = table.look_up(row, position, self._context.engine)
            fault = f"{quoted(cell)} in {file.unit} {place} is not a plain number."
        name = shlex.quote(str(table.headings[position].name or position))
        raise DataError(
            f"{table.name}: {title} holds numbers, but cannot go into feat: {fault} Correct it or, if it marks a "
            f"missing value, list it with --na. If the cells are names, pass `--categories {name}`. To keep the column "
            f"as text, list the other columns with --features; to leave it out, pass `--drop {name}`."
        )

    def _source(self, position: int) -> str | int:
        """What "feat" calls a column. The stored one's spelling goes first, as columns are chosen in any case."""
        name = self._table.headings[position].name or position
        if isinstance(name, int) or name in self._old_sources:
            return name
        old = self._spellings.get(name.casefold(), name)
        return old if old == name or self._table.named(str(old)) == [position] else name

    def _of_names(self, sink: Sink, column: Column) -> FeatureSource:
        """Names are one-hot, and lists of names multi-hot."""
        (position,), names, lists = sink.positions, column.categories, None
        separator = BRACKETS if isinstance(sink, WordsSink) else self._separator(position, names)
        if isinstance(sink, WordsSink):
            names = sorted(sink.names)
        elif separator:
            lists = {cell: items_of(cell, separator) for cell in names}
            names = sorted({item for items in lists.values() for item in items})
        if len(names) > MAX_ONE_HOT:
            raise DataError(
                f"{self._table.name}: {self._table.title(position)} has over {MAX_ONE_HOT:,} distinct values, the "
                "limit for a one-hot feature. List it with --categories instead, and embed it."
            )
        return FeatureSource(position, self._source(position), (), tuple(names), separator, lists)

    def _separator(self, position: int, cells: Sequence[str]) -> str | None:
        """Cells are split as the stored ones were. A column listed with --categories has one name a cell."""
        if position in self._listed:
            return None
        old = self._old_sources.get(self._source(position))
        if old is None or old.category is None:
            return find_separator(set(cells))
        return old.separator and separator_like(old.separator, cells)

    def _tell_of_feat(self, features: list[FeatureSource], sinks: dict[int, Sink]) -> None:
        table, numbers = self._table, {p: s.profile for p, s in sinks.items() if isinstance(s, NumberSink)}
        self.feat_titles = [column.name for feature in features for column in feature.columns()]
        if features and self._chosen is None:
            more = f" and {len(features) - _TITLES_SHOWN:,} more" if len(features) > _TITLES_SHOWN else ""
            shown = ", ".join(map(quoted, self.feat_titles[:_TITLES_SHOWN]))
            self._context.say(f"{table.name}: feat has the columns {shown}{more}. Choose with --features or --drop")
        if gaps := {
            f.position: profile.gaps for f in features if (profile := numbers.get(f.position)) and profile.gaps
        }:
            total, first = sum(gaps.values()), table.title(min(gaps))
            self._context.warn(f"{table.name}: empty cells are NaN in feat ({total:,} in all), first in {first}.")

    def _refuse(self, position: int, reason: str) -> NoReturn:
        name = shlex.quote(str(self._table.headings[position].name or position))
        raise DataError(
            f"{self._table.name}: {self._table.title(position)} cannot be kept: {reason} "
            f"Convert it, or leave it out with `--drop {name}`."
        )


def add_attribute(attributes: dict[str, Column], name: str, column: Column, source: str) -> None:
    if attributes.setdefault(name, column) is not column:
        raise DataError(f"{source} gives two columns named {quoted(name)}. Rename one, or leave it out with --drop.")
