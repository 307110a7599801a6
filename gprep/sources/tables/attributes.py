"""The columns of a table that have no other role. Each becomes an attribute, goes into "feat", or is warned of.

One pass reads most. A second makes "feat", and reads again the columns that turned out not to be numbers.
"""

from collections.abc import Mapping, Sequence

from gprep.errors import DataError, UsageError
from gprep.format.manifest import Column
from gprep.model.names import ORIGINAL_ID
from gprep.model.packed import Encoding
from gprep.progress import log
from gprep.readers.problems import quoted
from gprep.sources.tables.categories import CategorySink
from gprep.sources.tables.dates import TimeSink
from gprep.sources.tables.numeric import Feature, FeatureSink, NumberSink
from gprep.sources.tables.roles import Claims
from gprep.sources.tables.sinks import RaggedSink, Sink, TextSink, WordsSink, scan
from gprep.sources.tables.spec import TableSpec
from gprep.sources.tables.workbench import Workbench

FEAT = "feat"
MAX_ONE_HOT = 10_000
_TITLES_SHOWN = 20


class OtherColumns:
    """`gather` puts numbers in "feat" unless the spec lists the features. `stored` are attributes to agree with."""

    def __init__(
        self, claims: Claims, spec: TableSpec, bench: Workbench, gather: bool, stored: Mapping[str, Encoding]
    ) -> None:
        self._table, self._spec, self._bench, self._stored = claims.table, spec, bench, stored
        self._chosen = None if spec.features is None else [claims.take(name, "--features") for name in spec.features]
        self._categories = {self._table.position(name, "--categories") for name in spec.categories or ()}
        positions = sorted([*claims.free(), *(self._chosen or ())])
        headings = self._table.headings
        has_feat = any(headings[p].name == FEAT and headings[p].kind == "vector" for p in positions)
        self._gathers = gather and self._chosen is None and not has_feat
        self.names = {p: headings[p].name or f"column_{p}" for p in positions}
        self.names |= {p: "weight" for p, name in self.names.items() if name.casefold() == "weight"}
        self.count = 0
        self.feat_titles: list[str | int] = []

    def keep_coded(self) -> None:
        """Let the columns that their file declares categories be such."""
        self._categories |= {p for p in self.names if self._table.headings[p].coded}

    def read(self, others: Sequence[Sink]) -> dict[str, Column]:
        """The attributes. `others` are fed in the first pass."""
        first = {p: sink for p in self.names if (sink := self._first_sink(p))}
        self.count = scan(self._table, [*others, *first.values()], self._bench)
        done = {p: sink.close() for p, sink in first.items() if not isinstance(sink, NumberSink) and not sink.fault}
        features, second = [], dict[int, Sink]()
        for position, sink in first.items():
            if sink.fault:
                second |= self._fallback(position, sink)
            elif not isinstance(sink, NumberSink):
                continue
            elif sink.is_empty and position not in (self._chosen or ()):
                if self._table.headings[position].name and self.count:
                    self._left_out(position, "it is empty.")
            elif sink.keep:
                done[position] = sink.close()
            else:
                in_feat, on_its_own = self._place(sink)
                if in_feat:
                    features.append(Feature(position, sink.profile.shape if sink.profile else ()))
                if on_its_own:
                    second[position] = NumberSink(position, self._spec, self._bench)
        self._warn_of_changes(first, features)
        features += [self._one_hot(p, done[p]) for p in self._chosen or () if isinstance(first[p], CategorySink)]
        if self._chosen:
            features.sort(key=lambda feature: (self._chosen or []).index(feature.position))
        return self._second_pass(done, second, features)

    def _second_pass(
        self, done: dict[int, Column], sinks: dict[int, Sink], features: list[Feature]
    ) -> dict[str, Column]:
        feat = [FeatureSink(features, self._spec, self._bench)] if features else []
        if sinks or feat:
            scan(self._table, [*sinks.values(), *feat], self._bench)
        for position, sink in sinks.items():
            if sink.fault:
                self._left_out(position, str(sink.fault))
            else:
                done[position] = sink.close()
        attributes = {FEAT: feat[0].close()} if feat else {}
        for position in sorted(done):
            add_attribute(attributes, self.names[position], done[position], self._table.name)
        self.feat_titles = [title for feature in features for title in feature.titles(self._table)]
        if features and self._chosen is None:
            more = f" and {len(features) - _TITLES_SHOWN:,} more" if len(features) > _TITLES_SHOWN else ""
            shown = ", ".join(map(quoted, self.feat_titles[:_TITLES_SHOWN]))
            log.info("%s: feat has the columns %s%s. Choose with --features or --drop", self._table.name, shown, more)
        return attributes

    def _first_sink(self, position: int) -> Sink | None:
        kind, stored = self._table.headings[position].kind, self._stored.get(self.names[position])
        chosen, arguments = position in (self._chosen or ()), (self._table, position, self._spec, self._bench)
        if position in self._categories or (chosen and kind == "text") or (stored and stored.categories):
            return CategorySink(*arguments)
        if chosen and kind in ("time", "words", "other"):
            raise UsageError(f"{self._table.name}: {self._table.title(position)} holds no numbers or names for feat.")
        if kind == "other":
            self._left_out(position, "gprep cannot store its type.")
            return None
        if kind == "text" or (stored and stored.kind == "string" and kind != "words"):
            return TextSink(*arguments)
        if kind == "time":
            return TimeSink(*arguments)
        if kind == "words":
            return WordsSink(*arguments)
        if stored and stored.kind == "sparse" and not self._table.headings[position].decimal:
            return RaggedSink(*arguments)
        gathered = self._gathers and kind != "vector" and self.names[position] != ORIGINAL_ID
        return NumberSink(position, self._spec, self._bench, keep=not (chosen or gathered))

    def _fallback(self, position: int, sink: Sink) -> dict[int, Sink]:
        """Another way to keep a column that could not be read as it seemed."""
        table, heading = self._table, self._table.headings[position]
        if position in (self._chosen or ()):
            raise DataError(
                f"{table.name}: {table.title(position)} cannot be a feature: {sink.fault} "
                "Correct it, or list the word with --na, or the column with --categories."
            )
        if not isinstance(sink, NumberSink):
            self._left_out(position, str(sink.fault))
            return {}
        ragged = heading.kind == "vector" and not heading.decimal
        form = "sparse rows" if ragged else "text"
        self._bench.warn(f"{table.name}: kept {table.title(position)} as {form}: {sink.fault}")
        return {position: (RaggedSink if ragged else TextSink)(table, position, self._spec, self._bench)}

    def _place(self, sink: NumberSink) -> tuple[bool, bool]:
        """Whether numbers go into "feat", and whether they keep a column of their own, since float32 is too coarse."""
        where, name = f"{self._table.name}: {self._table.title(sink.position)}", self.names[sink.position]
        if sink.holds_large_integers and self._chosen is None:
            self._bench.warn(
                f"{where} has integers too large for float32, so it is the attribute {name!r} and not in feat. "
                "To have it there too, list it with --features."
            )
            return False, True
        if sink.profile and sink.profile.coarse:
            self._bench.warn(f"{where} loses whole units as float32 in feat. The attribute {name!r} has it exactly.")
            return True, True
        return True, False

    def _warn_of_changes(self, sinks: dict[int, Sink], features: list[Feature]) -> None:
        table = self._table
        profiles = {p: s.profile for p, s in sinks.items() if isinstance(s, NumberSink) and s.profile and not s.fault}
        for position, profile in profiles.items():
            if profile.padded:
                self._bench.warn(
                    f"{table.name}: read {profile.padded!r} in {table.title(position)} as a number. "
                    "If its zeros matter, list the column with --categories."
                )
        if gaps := {p: profiles[p].gaps for p, _, _ in features if p in profiles and profiles[p].gaps}:
            total, first = sum(gaps.values()), table.title(min(gaps))
            self._bench.warn(f"{table.name}: empty cells are NaN in feat ({total:,} in all), first in {first}.")

    def _one_hot(self, position: int, column: Column) -> Feature:
        if len(column.categories) > MAX_ONE_HOT:
            raise DataError(
                f"{self._table.name}: {self._table.title(position)} has {len(column.categories):,} distinct values, "
                f"and a one-hot feature may have {MAX_ONE_HOT:,}. List it with --categories instead, and embed it."
            )
        return Feature(position, categories=column.categories)

    def _left_out(self, position: int, reason: str) -> None:
        self._bench.warn(f"{self._table.name}: left out {self._table.title(position)}: {reason}")


def add_attribute(attributes: dict[str, Column], name: str, column: Column, source: str) -> None:
    if attributes.setdefault(name, column) is not column:
        raise DataError(f"{source} gives two columns named {quoted(name)}. Rename one, or leave it out with --drop.")
