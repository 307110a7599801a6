"""What sampling needs of a device. Arrays are NumPy's on the CPU and torch's on a GPU; ids are int64."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from gprep.format.column import ColumnReader
from gprep.format.edges import EdgeReader
from gprep.format.reader import ArrayReader

Array = Any
Numbers = Callable[[Array], Array]
"""Gives an attribute's values at ids, as `number_dtype` says."""

ALL = -1
"""The fan-out that takes every edge."""


class Incoming(Protocol):
    """The edges of one type, by destination."""

    def bounds(self, nodes: Array) -> tuple[Array, Array]:
        """Where each node's edges start and stop in the stored order."""

    def sources(self, edges: Array) -> Array: ...


class Table(Protocol):
    """An array of an index. It has a value for each edge, which it gives as int64 or float64."""

    def take(self, places: Array) -> Array: ...

    def search(self, starts: Array, stops: Array, values: Array, past: bool = False) -> Array:
        """The first place in each [start, stop) that has its value or more, or with `past` more. Otherwise the stop."""


class SamplingBackend(ABC):
    xp: Any
    """numpy or torch, for the functions that both have."""
    block: int
    """About the most edges to weigh or to filter at once."""

    @abstractmethod
    def incoming(self, edges: EdgeReader) -> Incoming: ...

    @abstractmethod
    def numbers(self, column: ColumnReader) -> Numbers: ...

    @abstractmethod
    def table(self, reader: ArrayReader) -> Table: ...

    @abstractmethod
    def positions(self, reader: ArrayReader) -> Table:
        """A table of edges, which gives none that does not exist."""

    @abstractmethod
    def array(self, values: np.ndarray) -> Array: ...

    @abstractmethod
    def empty(self, *shape: int) -> Array: ...

    @abstractmethod
    def arange(self, count: int) -> Array: ...

    @abstractmethod
    def sort(self, values: Array) -> Array: ...

    @abstractmethod
    def stable_order(self, values: Array) -> Array: ...

    @abstractmethod
    def uniforms(self, key: int, items: Array, counters: Array) -> Array:
        """A float64 in [0, 1) for each item and counter."""

    @abstractmethod
    def draw(
        self, starts: Array, stops: Array, items: Array, key: int, fanout: int, replace: bool
    ) -> tuple[Array, Array]:
        """Up to `fanout` places in each [start, stop), drawn evenly by the item's own numbers, and the row of each."""

    @abstractmethod
    def best(self, offsets: Array, owners: Array, scores: Array, fanout: int) -> Array:
        """The places of the `fanout` highest scores in each run, highest and then latest first."""

    @abstractmethod
    def relabel(self, known: Array, found: Array, limit: int) -> tuple[Array, Array]:
        """`known` followed by the new ids among `found`, and the first position there of each of `found`.

        Ids are less than `limit`. `found` may be overwritten.
        """

    def expand(self, starts: Array, stops: Array) -> tuple[Array, Array]:
        """Every place in each [start, stop), and the row of each."""
        return self.draw(starts, stops, starts, 0, ALL, False)

    def join(self, parts: Sequence[Array], out: Array = None) -> Array:
        out = self.empty(sum(map(len, parts))) if out is None else out
        return self.xp.concatenate(parts, out=out) if parts else out


def divided(values: Array, divisor: int) -> tuple[Array, Array]:
    """Quotients and remainders. NumPy vectorises a division by one number, but not `%`."""
    quotients = values // divisor
    remainders = quotients * -divisor
    remainders += values
    return quotients, remainders


def bad_position(reader: ArrayReader) -> Exception:
    return reader.damaged("it names an edge that does not exist")


def number_dtype(column: ColumnReader) -> np.dtype:
    return np.dtype(np.float64 if column.dtype.kind == "f" else np.int64)
