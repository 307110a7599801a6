"""One hop along one edge type: which incoming edges each node of the frontier gets."""

from itertools import count

from gprep.format.snapshot import Snapshot
from gprep.model.names import EdgeType
from gprep.sampling.backend import ALL, Array, SamplingBackend
from gprep.sampling.eligible import Eligible, Frontier, Runs, View
from gprep.sampling.rounds import Chosen, Rounds, weight_sums
from gprep.sampling.rules import Rules


class Choice:
    def __init__(self, snapshot: Snapshot, edge_type: EdgeType, rules: Rules, backend: SamplingBackend) -> None:
        self._rules, self._backend, self._xp = rules, backend, backend.xp
        self.eligible = eligible = Eligible(snapshot, edge_type, rules, backend)
        order = eligible.order
        self._newest = rules.newest and order is not None and bool(order.own or order.source)
        self._weighted = weight_sums(snapshot, edge_type, rules, order) is not None
        uneven = self._weighted or (eligible.checks_sources and not self._newest)
        self._rounds = Rounds(snapshot, edge_type, rules, backend, eligible) if uneven else None

    def choose(self, frontier: Frontier, fanout: int, key: int, view: View) -> tuple[Array, Array]:
        """Edges, and the position in the frontier of each one's destination."""
        runs = self.eligible.runs(frontier, view)
        if self._rounds is not None:
            # Even draws start as usual, so that a late source changes none but those that hit it.
            first = None if self._weighted or fanout == ALL else self._directly(runs, frontier, view, fanout, key)
            places, owners = self._rounds.choose(runs, frontier, view, fanout, key, first)
        elif self.eligible.checks_sources:
            places, owners = self._newest_allowed(runs, frontier, view, fanout)
        else:
            places, owners = self._directly(runs, frontier, view, fanout, key)
        return self.eligible.edges(places), owners

    def _directly(self, runs: Runs, frontier: Frontier, view: View, fanout: int, key: int) -> tuple[Array, Array]:
        """Draws count the eligible edges alone, so that a node still gets its whole fan-out."""
        _, starts, stops, gap = self.eligible.without_hidden(runs, frontier, view)
        if gap is not None:
            stops = stops - (gap[1] - gap[0])
        if self._newest:
            places, owners = self._downwards(
                starts if fanout == ALL else self._xp.maximum(starts, stops - fanout), stops
            )
        else:
            places, owners = self._backend.draw(starts, stops, frontier.items, key, fanout, self._rules.replace)
        if gap is not None:
            places += (places >= gap[0][owners]) * (gap[1] - gap[0])[owners]
        return self.eligible.with_hidden(places, view), owners

    def _newest_allowed(self, runs: Runs, frontier: Frontier, view: View, fanout: int) -> tuple[Array, Array]:
        """Go back through each run, twice as far each time, until enough of its edges were allowed."""
        chosen, stops = Chosen(self._backend, runs, fanout), runs.stops
        for turn in count():
            starts = self._xp.maximum(runs.starts, stops - (chosen.lacking << turn))
            if not (starts < stops).any():
                break
            chosen.add(*self.eligible.allowed(*self._downwards(starts, stops), frontier, view))
            stops = starts
        return chosen.by_owner()

    def _downwards(self, starts: Array, stops: Array) -> tuple[Array, Array]:
        places, owners = self._backend.expand(1 - stops, 1 - starts)
        places *= -1
        return places, owners
