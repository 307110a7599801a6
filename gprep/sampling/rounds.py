"""Drawing by weight, or among edges of which some turn out not to be allowed, without reading whole rows.

A round draws with replacement from the pieces of a row that are left, by bisecting the running sums of its weights.
What it has taken or refused is then cut out of the pieces. So each new edge is drawn in proportion to the weights that
remain, as if the draws came one by one, and a heavy edge cannot keep the others from being reached.
"""

from itertools import count

from gprep.errors import DataError
from gprep.format.snapshot import Snapshot
from gprep.model.names import EdgeType, describe
from gprep.ops.indexes import TimeOrder, WeightSums
from gprep.sampling.backend import ALL, Array, SamplingBackend, divided
from gprep.sampling.eligible import Eligible, Frontier, Pieces, Runs, View, where
from gprep.sampling.history import joined_numbers
from gprep.sampling.indexes import open_index
from gprep.sampling.rules import Rules

# A row is read if it has at most this many edges left for each draw that the round would make.
_READ_PER_DRAW = 3
# A sum has 52 bits. Where the weights that are left average less than this share of it, they are read as well.
_LEAST_SHARE = 2.0**-36


def weight_sums(snapshot: Snapshot, edge_type: EdgeType, rules: Rules, order: TimeOrder | None) -> WeightSums | None:
    return WeightSums.of(snapshot.folder, snapshot.manifest, edge_type, rules.weight, order)


class Chosen:
    """The places that the nodes of a frontier have got so far, and how many each is `lacking`."""

    def __init__(self, backend: SamplingBackend, runs: Runs, fanout: int, replace: bool = False) -> None:
        self._backend, self._places, self._owners = backend, list[Array](), list[Array]()
        sizes = runs.stops - runs.starts
        if fanout == ALL:
            self.lacking = sizes
        else:
            self.lacking = backend.xp.full_like(sizes, fanout) if replace else sizes.clip(max=fanout)

    def add(self, places: Array, owners: Array) -> None:
        """Keep each owner's first places, as many as it lacks. The owners are in order."""
        xp = self._backend.xp
        counts = xp.bincount(owners, minlength=len(self.lacking))
        if (counts > self.lacking).any():
            limits = xp.cumsum(counts, 0) - counts + self.lacking
            places, owners = where(self._backend.arange(len(owners)) < limits[owners], places, owners)
        self._places.append(places)
        self._owners.append(owners)
        self.lacking = (self.lacking - counts).clip(min=0)

    def by_owner(self) -> tuple[Array, Array]:
        places, owners = self._backend.join(self._places), self._backend.join(self._owners)
        order = self._backend.stable_order(owners)
        return places[order], owners[order]


class Rounds:
    def __init__(
        self, snapshot: Snapshot, edge_type: EdgeType, rules: Rules, backend: SamplingBackend, eligible: Eligible
    ) -> None:
        self._type, self._rules, self._eligible = edge_type, rules, eligible
        self._backend, self._xp = backend, backend.xp
        self._sums = self._weights = None
        if sums := weight_sums(snapshot, edge_type, rules, eligible.order):
            self._sums = backend.table(open_index(snapshot, sums).readers["sums"])
            self._weights = joined_numbers(sums.weights, backend)

    def choose(
        self, runs: Runs, frontier: Frontier, view: View, fanout: int, key: int, first: tuple[Array, Array] | None
    ) -> tuple[Array, Array]:
        """`first` has places that were drawn already, with their owners. They may not be allowed."""
        xp, num_rows = self._xp, len(frontier.nodes)
        chosen, pieces = Chosen(self._backend, runs, fanout, self._rules.replace), self._eligible.pieces(runs)
        if first is not None:
            pieces = self._settle(*first, pieces, chosen, frontier, view)
        totals = self._sum_before(runs.stops, runs.firsts)
        for turn in count():
            pieces = pieces.where((pieces.starts < pieces.stops) & (chosen.lacking[pieces.rows] > 0))
            lows, highs = (self._sum_before(ends, runs.firsts[pieces.rows]) for ends in pieces[1:])
            weighty = lows != highs  # So is NaN, from a bad weight. Its row is read, which reports it if it counts.
            pieces, lows, highs = pieces.where(weighty), lows[weighty], highs[weighty]
            if not len(lows):
                break
            sizes = xp.bincount(pieces.rows, self._floats(pieces.stops - pieces.starts), num_rows)
            masses, tries = xp.bincount(pieces.rows, highs - lows, num_rows), chosen.lacking << turn
            is_drawn = (sizes > _READ_PER_DRAW * tries) & (masses > totals * _LEAST_SHARE * sizes)
            drawn, own_key = is_drawn[pieces.rows], key ^ (turn + 1 << 2)
            for places, owners in self._eligible.scan(pieces.where(~drawn), frontier, view):
                chosen.add(*self._among(places, owners, runs, frontier, fanout, own_key))
            if not drawn.any():
                break
            pieces = pieces.where(drawn)
            places, owners = self._draw(pieces, lows[drawn], highs[drawn], tries * is_drawn, frontier, own_key)
            pieces = self._settle(places, owners, pieces, chosen, frontier, view)
        return chosen.by_owner()

    def _sum_before(self, places: Array, firsts: Array) -> Array:
        """Of the weights in a row that begins at `firsts`. Without weights, every edge has 1."""
        if self._sums is None:
            return self._floats(places - firsts)
        sums = self._sums.take((places - 1).clip(min=0))
        sums[places == firsts] = 0
        return sums

    def _draw(
        self, pieces: Pieces, lows: Array, highs: Array, tries: Array, frontier: Frontier, key: int
    ) -> tuple[Array, Array]:
        """So many `tries` in each row, with replacement: first a piece, and then a place within it."""
        backend, xp = self._backend, self._xp
        turns, owners = backend.expand(xp.zeros_like(tries), tries)
        items = frontier.items[owners]
        picks = self._in_proportion(pieces.rows, highs - lows, owners, backend.uniforms(key ^ 1, items, turns))
        starts, lows, highs = pieces.starts[picks], lows[picks], highs[picks]
        steps = backend.uniforms(key ^ 2, items, turns) * (highs - lows)
        if self._sums is None:
            return starts + xp.asarray(steps, dtype=xp.int64), owners
        # A point is above the piece's low end even after rounding, or else it could pick an edge of weight 0.
        points = xp.maximum(highs - steps, xp.nextafter(lows, highs))
        return self._sums.search(starts, pieces.stops[picks] - 1, points), owners

    def _settle(
        self, places: Array, owners: Array, pieces: Pieces, chosen: Chosen, frontier: Frontier, view: View
    ) -> Pieces:
        """Take the new and allowed ones among a round's draws, and give the pieces that are left for the next."""
        backend, stride = self._backend, self._eligible.stride
        spent, _ = backend.relabel(backend.empty(0), owners * stride + places, len(frontier.nodes) * stride)
        distinct = divided(spent, stride)[::-1]
        if self._rules.replace:
            chosen.add(*self._eligible.allowed(places, owners, frontier, view))
            places, owners = self._eligible.allowed(*distinct, frontier, view)
            spent = spent[~self._xp.isin(spent, owners * stride + places)]
        else:
            chosen.add(*self._eligible.allowed(*distinct, frontier, view))
        spent, pieces = spent[chosen.lacking[spent // stride] > 0], pieces.where(chosen.lacking[pieces.rows] > 0)
        starts = backend.sort(backend.join([pieces.rows * stride + pieces.starts, spent + 1]))
        stops = backend.sort(backend.join([pieces.rows * stride + pieces.stops, spent]))
        rows, starts = divided(starts, stride)
        return Pieces(rows, starts, stops - rows * stride)

    def _among(
        self, places: Array, owners: Array, runs: Runs, frontier: Frontier, fanout: int, key: int
    ) -> tuple[Array, Array]:
        """Choose among places that are all allowed, having looked at each one's weight."""
        backend, xp, weights = self._backend, self._xp, self._checked_weights(places)
        places, owners, weights = where(weights > 0, places, owners, weights)
        if fanout == ALL or not len(places):
            return places, owners
        offsets = xp.searchsorted(owners, backend.arange(len(frontier.nodes) + 1))
        if self._rules.replace:
            tries = (offsets[1:] > offsets[:-1]) * fanout
            turns, rows = backend.expand(xp.zeros_like(tries), tries)
            picks = self._in_proportion(owners, weights, rows, backend.uniforms(key, frontier.items[rows], turns))
        else:
            # The highest of log(u) / weight are a draw in proportion to the weights (Efraimidis and Spirakis).
            scores = xp.log1p(-backend.uniforms(key, frontier.items[owners], places - runs.firsts[owners]))
            picks = backend.best(offsets, owners, scores / weights, fanout)
        return places[picks], owners[picks]

    def _in_proportion(self, rows: Array, weights: Array, owners: Array, uniforms: Array) -> Array:
        """For each of `owners`, the position of one of its row's `weights`. `rows`, in order, says whose they are.

        Each row's weights are scaled to add up to 1, so that no row drowns the next.
        """
        xp = self._xp
        shares, counts = weights / xp.bincount(rows, weights)[rows], xp.bincount(rows)
        ends, last = xp.cumsum(shares, 0), xp.cumsum(counts, 0)[owners] - 1
        if len(rows) == int((counts > 0).sum()):
            return last
        first = last + 1 - counts[owners]
        return xp.clip(xp.searchsorted(ends, ends[first] - shares[first] + uniforms, side="right"), first, last)

    def _checked_weights(self, places: Array) -> Array:
        if self._weights is None:
            return self._floats(self._xp.ones_like(places))
        edges = self._eligible.edges(places)
        weights = self._floats(self._weights(edges))
        wrong = (weights < 0) | ~self._xp.isfinite(weights)
        if wrong.any():
            raise DataError(
                f"The {describe(self._type)} attribute {self._rules.weight!r} is {weights[wrong][0].item():g} at edge "
                f"{edges[wrong][0].item()}. A weight must be finite and 0 or more: store one that is, such as the "
                "absolute value, or sample without weight."
            )
        return weights

    def _floats(self, values: Array) -> Array:
        return self._xp.asarray(values, dtype=self._xp.float64)
