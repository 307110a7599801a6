"""The graph's edges and the history's as one edge type, in which the history's ids follow the graph's."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gprep.format.column import ColumnReader
from gprep.format.edges import EdgeReader
from gprep.model.indexing import expand_ranges
from gprep.model.packed import concat
from gprep.model.values import Values
from gprep.sampling.backend import Array, Incoming, Numbers, SamplingBackend
from gprep.sampling.cpu.backend import MappedIncoming


class JoinedIncoming:
    """Its bounds are places in the index by time, which has each row's edges of both parts together."""

    def __init__(self, parts: Sequence[EdgeReader], backend: SamplingBackend) -> None:
        self.parts: list[Incoming] = [backend.incoming(part) for part in parts]
        self.sources = joined([part.sources for part in self.parts], parts[0].count, backend.xp)

    def bounds(self, nodes: Array) -> tuple[Array, Array]:
        (starts, stops), *later = (part.bounds(nodes) for part in self.parts)
        return (starts + later[0][0], stops + later[0][1]) if later else (starts, stops)


def joined_numbers(columns: Sequence[ColumnReader], backend: SamplingBackend) -> Numbers:
    return joined([backend.numbers(column) for column in columns], len(columns[0]), backend.xp)


def joined(parts: Sequence[Callable[[Array], Array]], count: int, xp: Any) -> Callable[[Array], Array]:
    """One look-up from the graph's, which has `count` edges, and perhaps the history's."""

    def look_up(edges: Array) -> Array:
        (early,), (late,) = xp.where(edges < count), xp.where(edges >= count)
        found = parts[0](edges[early])
        values = xp.empty_like(edges, dtype=found.dtype)
        values[early], values[late] = found, parts[1](edges[late] - count)
        return values

    return parts[0] if len(parts) == 1 else look_up


def joined_rows(graph: ColumnReader, history: ColumnReader, edges: np.ndarray) -> Values:
    """Of an attribute of any kind."""
    late = edges >= len(graph)
    rows = concat([graph.take(edges[~late]), history.take(edges[late] - len(graph))])
    return graph.unpack(rows.take(np.where(late, len(edges) - late.sum() + late.cumsum(), (~late).cumsum()) - 1))


class PairFinder:
    def __init__(self, parts: Sequence[EdgeReader]) -> None:
        self._parts, self._firsts = [MappedIncoming(part) for part in parts], (0, parts[0].count)

    def edges(self, sources: np.ndarray, destinations: np.ndarray) -> np.ndarray:
        """The ids, in order, of the edges from each source to its destination."""
        found = (expand_ranges(*part.between(sources, destinations))[0] for part in self._parts)
        return np.unique(np.concatenate([ids + first for ids, first in zip(found, self._firsts, strict=False)]))

    def are_joined(self, sources: np.ndarray, destinations: np.ndarray) -> np.ndarray:
        return np.any([np.less(*part.between(sources, destinations)) for part in self._parts], axis=0)
