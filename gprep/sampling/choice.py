"""One hop along one edge type: which incoming edges each node of the frontier gets."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gprep.errors import DataError
from gprep.format.snapshot import Snapshot
from gprep.model.meaning import NO_TIME
from gprep.model.names import EdgeType, describe
from gprep.sampling.backend import ALL, Array, Numbers, SamplingBackend
from gprep.sampling.rules import Rules

# A draw without replacement compares each choice with the earlier ones. Past this many, scoring every edge is cheaper.
_MOST_DRAWN = 64


class Frontier(NamedTuple):
    """Nodes to expand. Each has an item, which picks its random numbers, and perhaps a time to stay before."""

    nodes: Array
    items: Array
    before: Array | None

    def part(self, rows: slice) -> "Frontier":
        return Frontier(self.nodes[rows], self.items[rows], None if self.before is None else self.before[rows])


class Choice:
    def __init__(self, snapshot: Snapshot, edge_type: EdgeType, rules: Rules, backend: SamplingBackend) -> None:
        self._type, self._rules, self._backend, self._xp = edge_type, rules, backend, backend.xp
        edges = next(edges for edges in snapshot.manifest.edges if edges.type == edge_type)
        self.incoming = backend.incoming(snapshot.edges(edges))
        weights, times = rules.weights(snapshot, edge_type), rules.times(snapshot, edge_type)
        self._by_source_time = times is None
        # An edge with no time is before nothing. A node with none has always been there.
        self._skips_untimed = times is not None and times.dtype == np.int64
        times = rules.times(snapshot, edge_type[0]) if times is None else times
        self._weights: Numbers | None = None if weights is None else backend.numbers(weights)
        self._times: Numbers | None = None if times is None else backend.numbers(times)

    def choose(self, frontier: Frontier, fanout: int, key: int, hidden: Array | None) -> tuple[Array, Array]:
        """Edges, and the position in the frontier of each one's destination. `hidden` edges, in order, are left out."""
        starts, stops = self.incoming.bounds(frontier.nodes)
        gaps = None
        if hidden is not None:
            # Draws count the visible edges alone, so that a node still gets its whole fan-out.
            starts, stops = (ends - self._xp.searchsorted(hidden, ends) for ends in (starts, stops))
            gaps = hidden - self._backend.arange(len(hidden))
        if self._weights is None and self._times is None and self._is_drawn(fanout):
            places, owners = self._backend.draw(starts, stops, frontier.items, key, fanout, self._rules.replace)
            return self._stored(places, gaps), owners
        chosen, destinations = [], []
        for rows in self._blocks(stops - starts):
            part = frontier.part(rows)
            places, owners = self._backend.draw(starts[rows], stops[rows], part.items, key, ALL, False)
            edges, owners = self._among(self._stored(places, gaps), owners, part, fanout, key)
            chosen.append(edges)
            destinations.append(owners + rows.start)
        return self._backend.join(chosen), self._backend.join(destinations)

    def _is_drawn(self, fanout: int) -> bool:
        return self._rules.replace or fanout <= _MOST_DRAWN

    def _stored(self, places: Array, gaps: Array | None) -> Array:
        """The stored positions of visible edges. `gaps` has the number of visible edges before each hidden one."""
        return places if gaps is None else places + self._xp.searchsorted(gaps, places, side="right")

    def _blocks(self, degrees: Array) -> list[slice]:
        ends, block = self._xp.cumsum(degrees, 0), self._backend.block
        cuts = self._xp.searchsorted(ends, (self._backend.arange(int(ends[-1]) // block) + 1) * block)
        return [slice(*pair) for pair in pairwise(sorted({0, *cuts.tolist(), len(degrees)}))]

    def _among(self, edges: Array, owners: Array, frontier: Frontier, fanout: int, key: int) -> tuple[Array, Array]:
        """Choose from all of the frontier's edges, having looked at each."""
        backend, xp, values = self._backend, self._xp, None
        if self._times is not None and frontier.before is not None:
            values = self._times(self.incoming.sources(edges) if self._by_source_time else edges)
            earlier = values < frontier.before[owners]
            if self._skips_untimed:
                earlier &= values != NO_TIME
            edges, owners, values = _where(earlier, edges, owners, values)
        if self._weights is not None:
            values = self._checked_weights(self._weights(edges), edges)
            edges, owners, values = _where(values > 0, edges, owners, values)
        newest = self._rules.newest and self._times is not None
        if (fanout == ALL and not newest) or not len(edges):
            return edges, owners
        offsets = xp.searchsorted(owners, backend.arange(len(frontier.nodes) + 1))
        if newest:
            picks = backend.best(offsets, owners, values, len(edges) if fanout == ALL else fanout)
        elif self._weights is None and self._is_drawn(fanout):
            picks, _ = backend.draw(offsets[:-1], offsets[1:], frontier.items, key, fanout, self._rules.replace)
        elif self._rules.replace:
            picks = self._in_proportion(offsets, owners, values, frontier.items, fanout, key)
        else:
            # The highest of log(u) / weight are a draw in proportion to the weights (Efraimidis and Spirakis).
            scores = xp.log1p(-backend.uniforms(key, frontier.items[owners], edges))
            picks = backend.best(offsets, owners, scores if self._weights is None else scores / values, fanout)
        return edges[picks], owners[picks]

    def _in_proportion(
        self, offsets: Array, owners: Array, weights: Array, items: Array, fanout: int, key: int
    ) -> Array:
        """A draw with replacement. Each row's weights are scaled to add up to 1, so that no row drowns the next."""
        backend, xp = self._backend, self._xp
        shares = weights / xp.bincount(owners, weights)[owners]
        ends = xp.cumsum(shares, 0)
        _, rows = backend.draw(offsets[:-1], offsets[1:], items, key, fanout, True)
        first, last = offsets[rows], offsets[rows + 1] - 1
        points = ends[first] - shares[first] + backend.uniforms(key, items[rows], backend.arange(len(rows)) % fanout)
        return xp.clip(xp.searchsorted(ends, points, side="right"), first, last)

    def _checked_weights(self, weights: Array, edges: Array) -> Array:
        weights = self._xp.asarray(weights, dtype=self._xp.float64)
        wrong = (weights < 0) | ~self._xp.isfinite(weights)
        if wrong.any():
            raise DataError(
                f"The {describe(self._type)} attribute {self._rules.weight!r} is {weights[wrong][0].item():g} at edge "
                f"{edges[wrong][0].item()}. A weight must be finite and 0 or more: store one that is, such as the "
                "absolute value, or sample without weight."
            )
        return weights


def _where(kept: Array, *arrays: Array) -> tuple[Array, ...]:
    return arrays if kept.all() else tuple(array[kept] for array in arrays)
