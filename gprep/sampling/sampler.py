"""Growing a subgraph from seeds, hop by hop."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gprep.format.snapshot import Snapshot
from gprep.model.names import Attributes, EdgeType
from gprep.model.subgraph import SampledEdges, SampledNodes, Subgraph
from gprep.sampling.backend import Array, SamplingBackend, divided
from gprep.sampling.choice import Choice
from gprep.sampling.eligible import Frontier, View, time_order
from gprep.sampling.indexes import open_index
from gprep.sampling.origin import Origin, SampledGraph
from gprep.sampling.rounds import weight_sums
from gprep.sampling.rules import Rules

# Keys have this bit set and none above it, so that Triton compiles for one integer type.
_KEY_BIT = 1 << 62


class Request(NamedTuple):
    """Seeds by node type, as int64 ids that exist, and their times if they have any.

    `hidden` has the positions, in order, of edges that must not be sampled. All of them end at a seed. One
    that has a time of its own is hidden only from seeds of that very time, which see it with `inclusive`.
    """

    seeds: Mapping[str, np.ndarray]
    before: Mapping[str, np.ndarray] | None = None
    hidden: Mapping[EdgeType, np.ndarray] = {}

    def times(self, node_types: Iterable[str]) -> np.ndarray | None:
        """Those of all seeds, type by type, which is how a sample numbers its seeds."""
        if self.before is None:
            return None
        times = [self.before[name] for name in node_types if name in self.seeds]
        return np.concatenate(times) if times else np.empty(0)


class _Hop(NamedTuple):
    sources: Array
    destinations: Array
    edges: Array


class _Found:
    """The nodes of one type so far, as items: ids or, where each seed has its own subgraph, `seed * total + id`.

    `streams` pick the seeds' random numbers, if their items repeat. Otherwise the items do.
    """

    def __init__(self, items: Array, total: int, streams: Array | None) -> None:
        self.items, self.total, self.ends, self._streams = items, total, [0, len(items)], streams

    def frontier(self, timed: bool) -> Frontier:
        """The nodes that the last finished hop added."""
        items = self.items[self.ends[-2] : self.ends[-1]]
        if self._streams is not None and len(self.ends) == 2:
            return Frontier(items, self._streams, None)
        if not timed:
            return Frontier(items, items, None)
        seeds, nodes = divided(items, self.total)
        return Frontier(nodes, items, seeds)


def build_indexes(snapshot: Snapshot, rules: Rules) -> None:
    """Build those that the dataset lacks now, so that forked workers share them and do not each build their own."""
    for name in rules.followed:
        order, _ = time_order(snapshot, name, rules)
        for wanted in filter(None, [order, weight_sums(snapshot, name, rules, order)]):
            open_index(snapshot, wanted)


class Sampler:
    """It keeps nothing from one call to the next, so threads may share one."""

    def __init__(self, snapshot: Snapshot, rules: Rules, backend: SamplingBackend) -> None:
        self.backend, self._rules = backend, rules
        self._graph = SampledGraph(snapshot, rules)
        self._totals = {name: nodes.count for name, nodes in snapshot.manifest.nodes.items()}
        self._choices = {name: Choice(snapshot, name, rules, backend) for name in rules.followed}

    def sample(self, request: Request, random: np.random.Generator) -> Subgraph:
        found, views = self._plant(request), self._views(request)
        subgraphs = None if request.before is None else sum(map(len, request.seeds.values()))
        hops: dict[EdgeType, list[_Hop]] = {name: [] for name in self._rules.fanout}
        for hop in range(self._rules.hops):
            for name, fanout in self._rules.fanout.items():
                key = _KEY_BIT + int(random.integers(_KEY_BIT))
                hops[name].append(self._follow(name, fanout[hop], key, found, subgraphs, views.get(name, View())))
            for nodes in found.values():
                nodes.ends.append(len(nodes.items))
            if subgraphs is None:
                views = {}  # Hidden edges end at seeds, and in one shared subgraph no later hop expands a seed.
        nodes_by_type = {name: self._nodes(name, nodes, request) for name, nodes in found.items()}
        edges_by_type = {name: self._edges(name, each, found) for name, each in hops.items()}
        sample = Subgraph._of(nodes_by_type, edges_by_type, Attributes())
        sample._origin = Origin(self._graph, request)
        return sample

    def _plant(self, request: Request) -> dict[str, _Found]:
        found, planted = {}, 0
        for name, total in self._totals.items():
            items = request.seeds.get(name, np.empty(0, np.int64)).copy()
            if request.before is not None:
                items += (planted + np.arange(len(items))) * total
            streams = self.backend.array(_distinct(items, total)) if _has_repeats(items) else None
            found[name] = _Found(self.backend.array(items), max(total, 1), streams)
            planted += len(items)
        return found

    def _views(self, request: Request) -> dict[EdgeType, View]:
        before = request.times(self._totals)
        return {
            name: choice.eligible.view(before, request.hidden.get(name), request.seeds.get(name[2]))
            for name, choice in self._choices.items()
        }

    def _follow(
        self, name: EdgeType, fanout: int, key: int, found: dict[str, _Found], subgraphs: int | None, view: View
    ) -> _Hop:
        """`subgraphs` is the number of seeds, if each has its own."""
        sources, destinations = found[name[0]], found[name[2]]
        frontier = destinations.frontier(subgraphs is not None)
        if not (fanout and len(frontier.nodes)):
            return _Hop(*self.backend.empty(3, 0))
        choice = self._choices[name]
        edges, owners = choice.choose(frontier, fanout, key, view)
        items = choice.eligible.incoming.sources(edges)
        if frontier.seeds is not None:
            items += (frontier.seeds * sources.total)[owners]
        sources.items, local = self.backend.relabel(sources.items, items, sources.total * (subgraphs or 1))
        owners += destinations.ends[-2]
        return _Hop(local, owners, edges)

    def _nodes(self, name: str, found: _Found, request: Request) -> SampledNodes:
        nodes = SampledNodes(len(found.items), Attributes())
        nodes.n_id, nodes.num_sampled_nodes = found.items, [stop - start for start, stop in pairwise(found.ends)]
        if name in request.seeds:
            nodes.batch_size = len(request.seeds[name])
        if request.before is not None:
            nodes.batch, nodes.n_id = divided(found.items, found.total)
            if name in request.seeds:
                nodes.seed_time = self.backend.array(request.before[name])
        return nodes

    def _edges(self, name: EdgeType, hops: list[_Hop], found: dict[str, _Found]) -> SampledEdges:
        counts = [len(hop.edges) for hop in hops]
        edge_index = self.backend.empty(2, sum(counts))
        self.backend.join([hop.sources for hop in hops], edge_index[0])
        self.backend.join([hop.destinations for hop in hops], edge_index[1])
        edges = SampledEdges(edge_index, (len(found[name[0]].items), len(found[name[2]].items)), Attributes())
        edges.e_id, edges.num_sampled_edges = self.backend.join([hop.edges for hop in hops]), counts
        return edges


def _has_repeats(items: np.ndarray) -> bool:
    ordered = np.sort(items)
    return bool((ordered[1:] == ordered[:-1]).any())


def _distinct(ids: np.ndarray, total: int) -> np.ndarray:
    """`ids`, with each later copy of one replaced by a number that no node has, so that it draws on its own."""
    numbers, firsts = total + np.arange(len(ids)), np.unique(ids, return_index=True)[1]
    numbers[firsts] = ids[firsts]
    return numbers
