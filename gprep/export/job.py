"""What a format's writer is given: the sheets, a folder, and a way to go through rows within the budget."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from gprep.engine.engine import Engine, Work
from gprep.export.layout import Layout
from gprep.export.sheets import Field, Sheet, sheets_of
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import spans
from gprep.model.names import ORIGINAL_ID, Group
from gprep.ops.choosing import Key
from gprep.progress import track

R = TypeVar("R")

# A value takes about this much as text, or in the widest type that it passes through.
_VALUE_BYTES = 16


class Export:
    """`left_out` has the titles of what the format cannot hold, by reason.

    `chosen` has the attributes to write, or is None for all.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        format: str,
        folder: Path,
        engine: Engine,
        original_ids: bool,
        formulas: str | None = None,
        chosen: Sequence[Key] | None = None,
    ) -> None:
        self.snapshot, self.format, self.folder, self.engine = snapshot, format, folder, engine
        self.original_ids, self.formulas, self.chosen = original_ids, formulas, chosen
        self.sheets = self.sheets_of(snapshot)
        self.layout: Layout | None = None
        self.left_out: dict[str, list[str]] = {}
        self.warnings: list[str] = []

    def sheets_of(self, snapshot: Snapshot) -> dict[Group, Sheet]:
        """Less the attributes that were not chosen. Original ids stay where they are to name the nodes."""
        sheets = sheets_of(snapshot)
        if self.chosen is None:
            return sheets
        for group, sheet in sheets.items():
            wanted = {name for of, name in self.chosen if of == group}
            wanted |= {ORIGINAL_ID} if self.original_ids and isinstance(group, str) else set()
            # A collection's column "graph" is no attribute, and comes first.
            first = len(sheet.fields) - len(snapshot.columns[group])
            kept = [field for field in sheet.fields[first:] if field.name in wanted]
            sheets[group] = replace(sheet, fields=[*sheet.fields[:first], *kept])
        return sheets

    def path(self, name: str) -> Path:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    def leave_out(self, title: str, reason: str) -> None:
        self.left_out.setdefault(reason, []).append(title)

    def held(self, sheet: Sheet, objection: Callable[[Field], str | None], keys: Sequence[Field] = ()) -> list[Field]:
        """`keys`, and the sheet's fields to which the format has no `objection`, under distinct names."""
        fields, taken = list(keys), {field.name for field in keys}
        for field in sheet.fields:
            if reason := objection(field):
                self.leave_out(field.title, reason)
            else:
                fields.append(field._replace(name=self.claim(field.name, taken, field.title)))
        return fields

    def claim(self, name: str, taken: set[str], title: str) -> str:
        """`name`, or a likeness of it if that is among `taken`, to which it is added."""
        free = name
        while free in taken:
            free += "_"
        if free != name:
            self.warnings.append(f"Wrote {title} as {free!r}, because {name!r} is taken.")
        taken.add(free)
        return free

    def blocks(self, label: str, count: int, fields: Sequence[Field], task: Callable[[int, int], R]) -> Iterator[R]:
        """`task(start, stop)` for each block of the rows of `fields`, in order, on threads."""
        row_bytes = _VALUE_BYTES * sum(1 if field.offsets is not None else field.width for field in fields)
        blocks = (
            block
            for span in spans(count, self.engine.block_rows(row_bytes))
            for block in self._cut(fields, task, row_bytes, *span)
        )
        with track(f"Writing {label}", count, "rows") as advance:
            for rows, result in self.engine.map(operator.call, blocks, local=True):
                yield result
                advance(rows)

    def _cut(
        self, fields: Sequence[Field], task: Callable[[int, int], R], row_bytes: int, start: int, stop: int
    ) -> Iterator[Work[tuple[int, R]]]:
        """[start, stop), halved until the text and sparse entries of each part make a block."""
        ragged = [field.offsets for field in fields if field.offsets is not None]
        entries = sum(int(offsets.read(stop, stop + 1)[0] - offsets.read(start, start + 1)[0]) for offsets in ragged)
        if stop - start == 1 or entries * _VALUE_BYTES <= self.engine.block_bytes:
            needed = (stop - start) * row_bytes + entries * _VALUE_BYTES
            yield Work(lambda: (stop - start, task(start, stop)), needed, "A row of attributes")
        else:
            yield from self._cut(fields, task, row_bytes, start, (start + stop) // 2)
            yield from self._cut(fields, task, row_bytes, (start + stop) // 2, stop)
