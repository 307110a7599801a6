"""Which of a node's incoming edges its seed may see.

Edges are counted by their places: in the order of the index by time if there is one, and otherwise as stored.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gprep.errors import DamagedError
from gprep.format.snapshot import Snapshot
from gprep.model.names import EdgeType
from gprep.ops.indexes import TimeOrder, extremes, numbers_at
from gprep.sampling.backend import Array, SamplingBackend, number_dtype
from gprep.sampling.history import JoinedIncoming
from gprep.sampling.indexes import open_index
from gprep.sampling.rules import Rules
from gprep.sampling.windows import time_limits


class Frontier(NamedTuple):
    """Nodes to expand. Each has an item, which picks its random numbers, and with times the number of its seed."""

    nodes: Array
    items: Array
    seeds: Array | None


class View(NamedTuple):
    """What the seeds of one request may see of an edge type.

    A seed sees the times from its `since` up to its `until`, and sources up to its `sources_until`. No seed sees the
    `hidden` places, which are in order. If that differs by seed, each one adds its `shifts` to a place to look it up.
    """

    since: Array | None = None
    until: Array | None = None
    sources_until: Array | None = None
    hidden: Array | None = None
    shifts: Array | None = None


class Runs(NamedTuple):
    """For each node of a frontier, the places [start, stop) that lie within its seed's times, less any `gap`.

    `firsts` has where the nodes' rows begin.
    """

    firsts: Array
    starts: Array
    stops: Array
    gap: tuple[Array, Array] | None = None


class Pieces(NamedTuple):
    """Ranges of places, in order, and the position in the frontier of the node that each belongs to."""

    rows: Array
    starts: Array
    stops: Array

    def where(self, kept: Array) -> "Pieces":
        return Pieces(self.rows[kept], self.starts[kept], self.stops[kept])


def time_order(snapshot: Snapshot, edge_type: EdgeType, rules: Rules) -> tuple[TimeOrder | None, bool]:
    """The order to sample in, and whether edges that lie within a seed's times can still have a source from later.

    A window and `newest` go by the edge's own time. Where some source is later than its edge, no order serves both.
    """
    order = TimeOrder.of(snapshot.folder, snapshot.manifest, edge_type, rules.time)
    if order and open_index(snapshot, order).late and (rules.newest or rules.window is not None):
        return replace(order, source=None), True
    return order, False


class Eligible:
    def __init__(self, snapshot: Snapshot, edge_type: EdgeType, rules: Rules, backend: SamplingBackend) -> None:
        self._rules, self._backend, self._xp, self._path = rules, backend, backend.xp, snapshot.path
        parts = rules.edges(snapshot, edge_type)
        self.incoming = JoinedIncoming(parts, backend)
        self.stride = sum(part.count for part in parts) + 1
        """More than any place or stop, so that `number * stride + place` keeps both."""
        self.order, self.checks_sources = time_order(snapshot, edge_type, rules)
        self._window = None if edge_type in rules.static else rules.window
        if self.order is not None:
            readers = open_index(snapshot, self.order).readers
            self._edges, self._times = backend.positions(readers["edges"]), backend.table(readers["times"])
        if self.checks_sources and (source := rules.times(snapshot, edge_type[0])) is not None:
            self._source_times, self._source_dtype = backend.numbers(source), number_dtype(source)

    def view(self, before: np.ndarray | None, hidden: np.ndarray | None, seeds: np.ndarray | None) -> View:
        """`before` has every seed's time. `hidden` has edges in order, which end at `seeds`."""
        array, inclusive = self._backend.array, self._rules.inclusive
        if hidden is not None and not len(hidden):
            hidden = None
        if self.order is None or before is None:
            return View(hidden=None if hidden is None else array(hidden))
        since, until = time_limits(before, self._window, inclusive, self.order.dtype)
        view = View(None if since is None else array(since), array(until))
        if self.checks_sources:
            view = view._replace(sources_until=array(time_limits(before, None, inclusive, self._source_dtype)[1]))
        if hidden is None or seeds is None:
            return view
        if not self.order.own:
            return view._replace(hidden=self._backend.sort(self._places(self.order, hidden, seeds)))
        # An edge with a time is history to later seeds, so only those of its very time are kept from it.
        moments, numbers = np.unique(before, return_inverse=True)
        times = numbers_at(self.order.own, hidden)
        found = moments.searchsorted(times).clip(max=len(moments) - 1)
        if not (same := moments[found] == times).any():
            return view
        places = self._places(self.order, hidden[same], seeds) + array(found[same] * self.stride)
        return view._replace(hidden=self._backend.sort(places), shifts=array(numbers * self.stride))

    def runs(self, frontier: Frontier, view: View) -> Runs:
        firsts, stops = self.incoming.bounds(frontier.nodes)
        if self.order is None or view.until is None:
            return Runs(firsts, firsts, stops)
        stops = self._times.search(firsts, stops, view.until[frontier.seeds])
        if view.since is None:
            return Runs(firsts, firsts, stops)
        since = view.since[frontier.seeds]
        starts = self._times.search(firsts, stops, since)
        if self.order.own:
            return Runs(firsts, starts, stops)
        # Sources with no time lie at the start of the row, and no window leaves them out.
        always = self._xp.full_like(since, extremes(self.order.dtype)[0])
        return Runs(firsts, firsts, stops, (self._times.search(firsts, starts, always, past=True), starts))

    def pieces(self, runs: Runs) -> Pieces:
        rows = self._backend.arange(len(runs.starts))
        if runs.gap is None:
            return Pieces(rows, runs.starts, runs.stops)
        pairs = (rows, rows), (runs.starts, runs.gap[1]), (runs.gap[0], runs.stops)
        return Pieces(*(self._xp.stack(pair, 1).reshape(-1) for pair in pairs))

    def edges(self, places: Array) -> Array:
        return places if self.order is None else self._edges.take(places)

    def allowed(self, places: Array, owners: Array, frontier: Frontier, view: View) -> tuple[Array, Array]:
        """Those of the places in the frontier's runs that are neither hidden nor from a source that is too late."""
        if view.hidden is not None:
            shifted = places if view.shifts is None else places + view.shifts[frontier.seeds][owners]
            found = self._xp.searchsorted(view.hidden, shifted).clip(max=len(view.hidden) - 1)
            places, owners = where(view.hidden[found] != shifted, places, owners)
        if view.sources_until is not None and frontier.seeds is not None:
            times = self._source_times(self.incoming.sources(self.edges(places)))
            too_late = times >= view.sources_until[frontier.seeds[owners]]  # NaN, for no time, is not.
            places, owners = where(~too_late, places, owners)
        return places, owners

    def scan(self, pieces: Pieces, frontier: Frontier, view: View) -> Iterator[tuple[Array, Array]]:
        """Every allowed place of `pieces` with its owner, in blocks of whole rows."""
        backend, xp = self._backend, self._xp
        if not len(pieces.rows):
            return
        ends = xp.cumsum(pieces.stops - pieces.starts, 0)
        cuts = xp.searchsorted(ends, (backend.arange(int(ends[-1]) // backend.block) + 1) * backend.block)
        cuts = xp.searchsorted(pieces.rows, pieces.rows[cuts])
        for start, stop in pairwise(sorted({0, *cuts.tolist(), len(ends)})):
            rows, starts, stops = pieces.where(slice(start, stop))
            places, owners = backend.expand(starts, stops)
            yield self.allowed(places, rows[owners], frontier, view)

    def counts(self, frontier: Frontier, view: View) -> Array:
        runs = self.runs(frontier, view)
        if self.checks_sources:
            counts = self._xp.zeros_like(runs.starts)
            for _, owners in self.scan(self.pieces(runs), frontier, view):
                counts += self._xp.bincount(owners, minlength=len(counts))
            return counts
        runs = self.without_hidden(runs, frontier, view)
        return runs.stops - runs.starts - (0 if runs.gap is None else runs.gap[1] - runs.gap[0])

    def without_hidden(self, runs: Runs, frontier: Frontier, view: View) -> Runs:
        """The same runs, with places that count the visible edges alone. `with_hidden` turns those back."""
        if view.hidden is None:
            return runs

        def visible(places: Array) -> Array:
            shifted = places if view.shifts is None else places + view.shifts[frontier.seeds]
            return shifted - self._xp.searchsorted(view.hidden, shifted)

        gap = None if runs.gap is None else (visible(runs.gap[0]), visible(runs.gap[1]))
        return Runs(runs.firsts, visible(runs.starts), visible(runs.stops), gap)

    def with_hidden(self, places: Array, view: View) -> Array:
        if view.hidden is None:
            return places
        visible_before = view.hidden - self._backend.arange(len(view.hidden))
        places = places + self._xp.searchsorted(visible_before, places, side="right")
        return places if view.shifts is None else places % self.stride

    def _places(self, order: TimeOrder, edges: np.ndarray, seeds: np.ndarray) -> Array:
        """Where `edges` lie in the index, found by time and then, among equal times, by position."""
        backend = self._backend
        nodes, count = backend.array(np.unique(seeds)), order.parts[0].count
        by_part = zip(self.incoming.parts, (edges[edges < count], edges[edges >= count] - count), strict=False)
        rows = [self._xp.searchsorted(part.bounds(nodes)[1], backend.array(ids), side="right") for part, ids in by_part]
        starts, stops = self.incoming.bounds(nodes[backend.join(rows)])
        wanted, times = backend.array(edges), backend.array(order.times_at(edges))
        starts, stops = (self._times.search(starts, stops, times, past) for past in (False, True))
        places = self._edges.search(starts, stops, wanted)
        if (places == stops).any() or (self._edges.take(places) != wanted).any():
            raise DamagedError(f"The edges' times in {self._path} disagree with their index. Run gprep validate.")
        return places


def where(kept: Array, *arrays: Array) -> tuple[Array, ...]:
    return arrays if kept.all() else tuple(array[kept] for array in arrays)
