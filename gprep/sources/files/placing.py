"""Writing what is known of the nodes in the order of their numbers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gprep.engine.engine import Engine
from gprep.errors import DataError
from gprep.format.column import ColumnReader
from gprep.format.draft import Draft
from gprep.format.manifest import Column
from gprep.model.indexing import spans
from gprep.model.names import NODE
from gprep.model.packed import Encoding, Packed, blank, concat
from gprep.sources.files.ids import Numbering

NO_LABEL = -1


@dataclass
class Placement:
    """The nodes, and where their rows are in the node table and in attached arrays.

    Node `i` has row `rows[i]`, or none if that is -1; without `rows`, row `i`, unless not `has_rows`: ids that
    were relabelled in their own order say nothing of an array's. `orig_id` is set if the nodes were relabelled.
    """

    count: int
    numbering: Numbering
    rows: np.ndarray | None = None
    orig_id: np.ndarray | None = None
    has_rows: bool = True

    def nodes_where(self, mask: np.ndarray) -> np.ndarray:
        """The nodes whose rows are in `mask`, in ascending order."""
        return np.flatnonzero(mask if self.rows is None else np.append(mask, False)[self.rows])


class NodeColumns:
    """Writes node attributes from rows in the order of the input."""

    def __init__(self, placement: Placement, draft: Draft, engine: Engine) -> None:
        self._rows, self._draft, self._engine = placement.rows, draft, engine
        self._first = draft if self._rows is None else Draft(draft.scratch / "unordered", draft.scratch)
        self._writers: dict = {}

    def begin(self, name: str, encoding: Encoding) -> None:
        if name in self._writers:
            raise DataError(f"Two columns or arrays would both be the node attribute {name!r}. Rename one.")
        self._writers[name] = self._first.column(NODE, name, encoding)

    def append(self, name: str, rows: Packed) -> None:
        self._writers[name].append(rows)

    def put(self, name: str, rows: Packed) -> None:
        self.begin(name, rows.encoding)
        self.append(name, rows)

    def close(self) -> dict[str, Column]:
        columns = {name: writer.close() for name, writer in self._writers.items()}
        if self._rows is None:
            return columns
        for name, column in columns.items():
            writer = self._draft.column(NODE, name, column.encoding)
            for rows in self._gather(self._first.attribute(column), self._rows, _filler(name, column.encoding)):
                writer.append(rows)
            columns[name] = writer.close()
        return columns

    def _gather(self, source: ColumnReader, rows: np.ndarray, filler: Packed) -> Iterator[Packed]:
        """`source[rows]`, with one scan of the source for each part that fits in memory."""
        # Moving ragged rows takes an index for every byte.
        row_bytes = source.row_bytes * (16 if source.encoding.ragged else 1) + 32
        blocks = spans(len(source), self._engine.block_rows(row_bytes))
        for start, stop in spans(len(rows), max(1, int(self._engine.budget / 6 / row_bytes))):
            wanted, places = np.unique(rows[start:stop], return_inverse=True)
            found = [filler] if wanted[0] < 0 else []
            for low, high in blocks:
                if (ids := wanted[slice(*np.searchsorted(wanted, (low, high)))]).size:
                    found.append(source.read(low, high).take(ids - low))
            yield concat(found).take(places)


def _filler(name: str, encoding: Encoding) -> Packed:
    """The row of a node that has none: zeros, but never a label that could be a real one."""
    row = blank(encoding, 1)
    if name == "label" and encoding.kind == "dense" and (kind := np.dtype(encoding.dtype).kind) in "if":
        row.arrays["values"][:] = np.nan if kind == "f" else NO_LABEL
    return row
