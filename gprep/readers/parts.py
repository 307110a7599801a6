"""Several files as one table."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from gprep.engine.engine import Engine
from gprep.errors import NEXT_LINE, DataError
from gprep.readers import cells
from gprep.readers.problems import quoted
from gprep.readers.table import Heading, Reading, RowBlock, Table, Wanted

_NUMBERS = {"integer", "number"}
_HOLDS = {"integer": "integers", "number": "numbers", "time": "dates", "vector": "vectors", "words": "lists of text"}


class Parts(Table):
    """The rows of each part in turn, with columns matched by name. A part's `constants` are further columns."""

    def __init__(self, name: str, parts: list[Table], constants: list[dict[str, str]]) -> None:
        self._parts, self._constants = parts, constants
        self._orders = [_order(part, parts[0]) for part in parts]
        headings = [self._joined(position) for position in range(len(parts[0].headings))]
        own = {heading.name for heading in headings}
        self._added = [name for name in dict.fromkeys(name for c in constants for name in c) if name not in own]
        for added in self._added:
            headings.append(Heading(added, cells.kind_of_cells([c.get(added, "") for c in constants]), "."))
        super().__init__(name, parts[0].unit, headings)
        self.is_empty = all(part.is_empty for part in parts)

    def readings(self, engine: Engine, wanted: Wanted) -> Iterator[Reading]:
        for part, order, constants in zip(self._parts, self._orders, self._constants, strict=True):
            columns, spelled = ({order[p] for p in positions if p < len(order)} for positions in wanted)
            for read in part.readings(engine, Wanted(columns or {0}, spelled)):
                yield partial(self._aligned, read, order, constants)

    def lone_sources(self) -> list[Table]:
        return [table for part in self._parts for table in part.lone_sources()]

    def check(self) -> None:
        errors = []
        for part in self._parts:
            try:
                part.check()
            except DataError as error:
                errors.append(error)
        self.warnings[:] = [warning for part in self._parts for warning in part.warnings]
        if len(errors) > 1:
            raise DataError(f"{errors[0]}{NEXT_LINE}{len(errors):,} of the {len(self._parts):,} files have bad rows.")
        if errors:
            raise errors[0]

    def _aligned(self, read: Reading, order: list[int], constants: dict[str, str]) -> RowBlock:
        rows = read()
        if rows.headings == self.headings and order == list(range(len(order))):
            return RowBlock(rows.origin, self.headings, rows.columns, rows.places)
        headings = [
            heading._replace(decimal=rows.headings[position].decimal)
            for heading, position in zip(self.headings, order, strict=False)
        ]
        columns = [rows.columns[position] for position in order]
        columns += [pa.repeat(constants.get(name, ""), len(rows)) for name in self._added]
        return RowBlock(rows.origin, headings + self.headings[len(order) :], columns, rows.places)

    def _joined(self, position: int) -> Heading:
        """One heading for what all parts have in a column."""
        joined, source = self._parts[0].headings[position], self._parts[0]
        for part, order in zip(self._parts, self._orders, strict=True):
            heading = part.headings[order[position]]
            kinds = {joined.kind, heading.kind}
            if joined.kind == "empty":
                joined, source = heading._replace(name=joined.name), part
            elif len(kinds - {"empty"}) == 1:
                continue
            elif kinds == _NUMBERS:
                joined = joined._replace(kind="number")
            elif joined.decimal and heading.decimal:  # Text files declare no types.
                joined = joined._replace(kind="text")
            else:
                is_time = "time" in (heading.kind, joined.kind) and _NUMBERS & {heading.kind, joined.kind}
                way_out = ", or import the dates and then append the numbers with --time-unit" if is_time else ""
                raise DataError(
                    f"{part.name}: {part.title(order[position])} holds {_HOLDS.get(heading.kind, heading.kind)}, but "
                    f"in {source.name} it holds {_HOLDS.get(joined.kind, joined.kind)}. "
                    f"Give it one type in all files{way_out}."
                )
        return joined


def _order(part: Table, first: Table) -> list[int]:
    """Where `part` has each column of `first`."""
    names, expected = ([heading.name for heading in table.headings] for table in (part, first))
    if names == expected or None in names or None in expected:
        if len(names) != len(expected):
            raise DataError(f"{part.name} has {len(names):,} columns, but {first.name} has {len(expected):,}.")
        return list(range(len(names)))
    places = {name: position for position, name in enumerate(names)}
    for name in expected:
        if name not in places:
            raise DataError(f"{part.name} lacks the column {quoted(name)}, which {first.name} has.")
    known = set(expected)
    for position, name in enumerate(names):
        if name not in known or places[name] != position:
            raise DataError(f"{part.name} has a column {quoted(name)} more than {first.name} has.")
    return [places[name] for name in expected]
