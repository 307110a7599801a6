"""What leads from a sample back to its graph, for layers that normalise by degrees in the whole of that.

A sample only refers to it. Nothing is opened or counted until such a layer asks.
"""

import pickle
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from gprep.engine.engine import Engine
from gprep.errors import DataError
from gprep.format.column import ColumnReader
from gprep.format.edges import EdgeReader
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import owners as owners_of
from gprep.model.names import EdgeType
from gprep.ops.choosing import require_one_number, title
from gprep.ops.indexes import numbers_at
from gprep.sampling.cpu.backend import NumbaSampling
from gprep.sampling.eligible import Eligible, Frontier, View
from gprep.sampling.history import PairFinder
from gprep.sampling.rules import Rules

DEGREE, LOOP, COUNT = range(3)
"""The columns of a table of degrees: the weight of a node's edges, that of its self-loop, and their number."""

_tables: WeakKeyDictionary[Snapshot, dict[tuple[EdgeType, str | None, float], np.ndarray]] = WeakKeyDictionary()


def degree_table(edges: EdgeReader, weights: ColumnReader | None, fill: float, engine: Engine) -> np.ndarray:
    """A row for each node, from one pass over edges that are sorted by destination.

    Unless `fill` is 0, a node has one self-loop, as in PyG: the last of its own, or else one of weight `fill`.
    """
    from gprep.steps.propagate.matrix import Matrix

    matrix = Matrix(edges, None)
    table = np.empty((matrix.num_rows, 3), np.float32 if weights is None else np.float64)
    for start, stop in matrix.blocks(engine, 0):
        offsets = matrix.offsets(start, stop)
        first, last = offsets.item(0), offsets.item(-1)
        sources, _ = matrix.entries(first, last)
        destinations = owners_of(offsets, start, sources.dtype)
        values = None if weights is None else _numbers(weights.rows(first, last))
        loops = np.flatnonzero(sources == destinations)
        table[start:stop] = _measure(np.diff(offsets), destinations - start, loops, values, fill)
    return table


def _measure(counts: np.ndarray, owners: np.ndarray, loops: np.ndarray, weights: Any, fill: float) -> np.ndarray:
    """The rows of nodes with so many edges. `loops` has the places of the self-loops among those, in stored order."""
    degrees = counts if weights is None else np.bincount(owners, weights, len(counts))
    own = np.full(len(counts), fill)
    if fill:
        of_loops = np.ones(len(loops)) if weights is None else weights[loops]
        own[owners[loops]] = of_loops  # NumPy assigns in order, so the last one stays.
        degrees = degrees - np.bincount(owners[loops], of_loops, len(counts)) + own
    return np.stack([degrees, own, counts], axis=1)


def _numbers(rows: Any) -> np.ndarray:
    return np.asarray(rows, np.float64).reshape(-1)


class SampledGraph:
    """A dataset and the rules by which it is sampled, which all of a loader's batches share."""

    def __init__(self, snapshot: Snapshot, rules: Rules) -> None:
        self.snapshot, self.rules = snapshot, rules
        self._eligible: dict[EdgeType, Eligible] = {}

    def eligible(self, name: EdgeType) -> Eligible:
        """On the CPU, wherever the sample was drawn."""
        if name not in self._eligible:
            self._eligible[name] = Eligible(self.snapshot, name, self.rules, NumbaSampling())
        return self._eligible[name]

    def weights(self, name: EdgeType, weight: str) -> ColumnReader:
        require_one_number(column := self.snapshot.columns[name][weight], title(name, weight), "a weight")
        return column

    def table(self, name: EdgeType, weight: str | None, fill: float) -> np.ndarray:
        known = _tables.setdefault(self.snapshot, {})
        if (name, weight, fill) not in known:
            edges = self.snapshot.edges(self.snapshot.manifest.edge_set(name))
            known[name, weight, fill] = degree_table(
                edges, self.weights(name, weight) if weight else None, fill, Engine()
            )
        return known[name, weight, fill]


@lru_cache(4)
def _reopened(path: str, checksum: str, rules: bytes) -> SampledGraph:
    snapshot = Snapshot(path)
    if snapshot.manifest.checksum != checksum:
        raise DataError(
            f"{path} has been replaced since this batch was sampled, so it has other degrees. Sample again."
        )
    return SampledGraph(snapshot, pickle.loads(rules))


class Origin:
    """A copy has the dataset's path in place of the graph, so that passing a batch between processes opens nothing."""

    def __init__(self, graph: SampledGraph, request: Any) -> None:
        """`request` is the sampler's."""
        self._source: SampledGraph | tuple[str, str, bytes] = graph
        self._request = request

    def __getstate__(self) -> dict[str, Any]:
        if isinstance(graph := self._source, tuple):
            return vars(self)
        source = str(graph.snapshot.path), graph.snapshot.manifest.checksum, pickle.dumps(graph.rules)
        return vars(self) | {"_source": source}

    @property
    def _graph(self) -> SampledGraph:
        return _reopened(*self._source) if isinstance(self._source, tuple) else self._source

    def weights(self, name: EdgeType, weight: str, edges: np.ndarray) -> np.ndarray:
        graph = self._graph
        columns = [graph.weights(name, weight)]
        if len(graph.rules.edges(graph.snapshot, name)) > 1:
            columns.append(graph.snapshot.history.columns[name][weight])
        return _numbers(numbers_at(columns, edges))

    def degrees(
        self, name: EdgeType, nodes: np.ndarray, seeds: np.ndarray | None, weight: str | None, fill: float
    ) -> np.ndarray:
        """As `degree_table`, for the sample's `nodes`, of the edges that the `seeds` of those may see."""
        graph, request = self._graph, self._request
        if request.before is None and not len(request.hidden.get(name, ())):
            return graph.table(name, weight, fill).take(nodes, axis=0)
        eligible = graph.eligible(name)
        view = eligible.view(
            request.times(graph.snapshot.node_types), request.hidden.get(name), request.seeds.get(name[2])
        )
        if request.before is None:
            table = graph.table(name, weight, fill).take(nodes, axis=0)
            ends = len(request.seeds[name[2]])  # Hidden edges end at seeds.
            rows = np.flatnonzero(
                eligible.counts(Frontier(nodes[:ends], nodes[:ends], None), view) != table[:ends, COUNT]
            )
        else:
            counts = eligible.counts(Frontier(nodes, nodes, seeds), view)
            table = _measure(counts, counts[:0], counts[:0], None, fill)
            if weight is None:
                has_loop = PairFinder(graph.rules.edges(graph.snapshot, name)).are_joined(nodes, nodes)
            rows = np.flatnonzero(counts if weight is not None else has_loop & bool(fill))
        frontier = Frontier(nodes[rows], nodes[rows], None if seeds is None or request.before is None else seeds[rows])
        table[rows] = self._scan(name, frontier, view, weight, fill)
        return table

    def _scan(self, name: EdgeType, frontier: Frontier, view: View, weight: str | None, fill: float) -> np.ndarray:
        """The rows for which each edge has to be looked at."""
        eligible = self._graph.eligible(name)
        table = np.tile(np.array([fill, fill, 0], np.float64), (len(frontier.nodes), 1))
        for places, owners in eligible.scan(eligible.pieces(eligible.runs(frontier, view)), frontier, view):
            if len(places):
                edges, first = eligible.edges(places), owners[0]
                loops = np.flatnonzero(eligible.incoming.sources(edges) == frontier.nodes[owners])
                values, owners = None if weight is None else self.weights(name, weight, edges), owners - first
                measured = _measure(np.bincount(owners), owners, loops[edges[loops].argsort()], values, fill)
                table[first : first + len(measured)] = measured
        return table
