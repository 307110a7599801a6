"""What a raw array looks like to the code that stores it, whichever layout it came from."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from gprep.errors import DataError
from gprep.model.names import EdgeType, Side


class NotIntegers(Exception):
    """A table that began with integers holds something else further on, and must be read again as floats."""


class RawCounts(Protocol):
    name: str

    def place(self, row: int) -> str:
        """Where a row is, for a message."""

    def ids(self) -> Iterator[np.ndarray]:
        """A single column, in blocks of int64."""


class RawFile(RawCounts, Protocol):
    def least_row_bytes(self) -> int: ...

    def ends(self) -> Iterator[dict[Side, np.ndarray]]:
        """Edges: the next int64 ids of one end or of both."""

    def values(self, rows: int, floats: bool) -> Iterator[np.ndarray]:
        """Blocks of an attribute that should have `rows` rows; there is at least one. May raise NotIntegers."""


@dataclass
class OgbPart:
    """A node or edge type: its count in each graph, its attributes and, for edges, their ends."""

    counts: RawCounts
    attributes: dict[str, RawFile] = field(default_factory=dict)
    ends: RawFile | None = None


@dataclass
class OgbLayout:
    nodes: dict[str, OgbPart]
    edges: dict[EdgeType, OgbPart]
    graph: dict[str, RawFile]


def whole_numbers(block: np.ndarray, table: RawFile, first_row: int) -> np.ndarray:
    """`block` as int64, if that changes no value."""
    if block.dtype.kind == "i":
        return block.astype(np.int64, copy=False)
    if block.dtype.kind == "f":
        wrong = ~((block == np.floor(block)) & (np.abs(block.astype(np.float64)) <= 2**53))
    else:
        wrong = block >= 2**63 if block.dtype.kind == "u" else np.ones(block.shape, bool)
    if wrong.any():
        where = tuple(np.argwhere(wrong)[0])
        value = "an empty cell or NaN" if block[where] != block[where] else block[where]
        raise DataError(
            f"{table.place(first_row + int(where[0]))}: {value} is not an id or a count; expected a whole number."
        )
    return block.astype(np.int64)
