"""Coarsen by label propagation, cut the coarsest graph, and refine on the way back.

`weights` has a row for each node and a column for each thing that is balanced. The first counts nodes.
"""

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.draft import Draft
from gprep.format.reader import ArrayReader
from gprep.model.indexing import index_dtype, owners
from gprep.progress import track
from gprep.steps.partition import coarsest
from gprep.steps.partition.adjacency import Adjacency, contracted
from gprep.steps.partition.clusters import join_loners, join_neighbours
from gprep.steps.partition.refine import improve, price_moves, shed

BALANCE = 1.05
# With clusters no larger, the parts can still be made even from whole ones.
_CLUSTERS_PER_PART = 32
_CLUSTER_ROUNDS, _REFINE_ROUNDS, _SHED_ROUNDS, _TRADE_ROUNDS = 6, 12, 24, 8
_OVERFILL, _LOWER_AIM = 1.25, 0.97
# A round is the last if it moves this share of the nodes, or saves this share of the cut.
_FEW_MOVES, _LITTLE_GAIN = 0.03, 0.001
_LEAST_SHRINKAGE = 0.9
# Up to this size, every first answer is refined before the best is chosen.
_CHEAP_ENTRIES = 1 << 22
_NO_LIMIT = 2**62


def part_limits(totals: np.ndarray, count: int) -> np.ndarray:
    """The most that one of `count` parts may hold of each total."""
    return np.maximum(-(-totals // count), (BALANCE * totals / count).astype(np.int64)).clip(min=1)


def loads_of(parts: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    loads = np.zeros((count, weights.shape[1]), np.int64)
    for kind in range(weights.shape[1]):
        loads[:, kind] = np.bincount(parts, weights[:, kind], count)
    return loads


def find_parts(
    graph: Adjacency, weights: np.ndarray, count: int, seed: int, draft: Draft, engine: Engine
) -> np.ndarray:
    """Each node's part. None is empty or has too many nodes; a hub may leave one with too much of something else."""
    totals = weights.sum(axis=0, dtype=np.int64)
    limits = np.maximum(part_limits(totals, count), weights.max(axis=0))
    finer: list[tuple[Adjacency, np.ndarray, ArrayReader]] = []
    while len(graph) > coarsest.MAX_NODES:
        labels, merged = _clusters(graph, weights, (totals // (count * _CLUSTERS_PER_PART)).clip(min=1), seed, engine)
        if len(merged) > _LEAST_SHRINKAGE * len(graph):
            break
        temporary = draft.temporary(f"level-{len(finer)}")
        writer = temporary.array(None, "labels", labels.dtype)
        writer.append(labels)
        del labels
        stored = temporary.reader(writer.close())
        finer.append((graph, weights, stored))
        graph, weights = contracted(graph, stored, len(merged), temporary, engine), merged

    parts = _best_first_answer(graph, weights, limits, count, seed, engine)
    while finer:
        graph, weights, stored = finer.pop()
        parts = _Refiner(graph, weights, parts[stored.read()], limits, count, engine).run(last=not finer)
    return parts


def _clusters(
    graph: Adjacency, weights: np.ndarray, limits: np.ndarray, seed: int, engine: Engine
) -> tuple[np.ndarray, np.ndarray]:
    """Each node's cluster, numbered from 0, and each cluster's weights."""
    labels, loads = np.arange(len(graph), dtype=index_dtype(len(graph))), weights.copy()
    wishes = np.full_like(labels, -1)
    with track(f"Clustering {len(graph):,} nodes", _CLUSTER_ROUNDS * len(graph), " rows") as advance:
        for salt in np.random.SeedSequence(seed).generate_state(_CLUSTER_ROUNDS, np.uint64):
            moved = 0
            for first, indptr, columns in graph.blocks(engine):
                moved += join_neighbours(first, indptr, columns, weights, labels, loads, limits, wishes, salt)
                advance(len(indptr) - 1)
            if moved <= _FEW_MOVES * len(graph):
                break
    join_loners(weights, labels, loads, limits, wishes)
    used = loads[:, 0] > 0
    return (used.cumsum(dtype=labels.dtype) - 1)[labels], loads[used]


def _best_first_answer(
    graph: Adjacency, weights: np.ndarray, limits: np.ndarray, count: int, seed: int, engine: Engine
) -> np.ndarray:
    matrix = coarsest.in_memory(graph, engine)

    def badness(parts: np.ndarray) -> tuple[float, int]:
        overload = (loads_of(parts, weights, count) / limits).clip(min=1).max(axis=0).sum()
        return round(overload, 2), matrix.data[parts[owners(matrix.indptr)] != parts[matrix.indices]].sum()

    # A part's number takes two bytes, so that more of them stay in the cache.
    answers = [parts.astype(np.int16) for parts in coarsest.first_answers(matrix, weights, count, seed)]
    if len(graph.indices) > _CHEAP_ENTRIES:
        answers = [min(answers, key=badness)]
    last = weights[:, 0].max() == 1
    return min((_Refiner(graph, weights, parts, limits, count, engine).run(last) for parts in answers), key=badness)


class _Refiner:
    """Changes `parts` in place."""

    def __init__(
        self, graph: Adjacency, weights: np.ndarray, parts: np.ndarray, limits: np.ndarray, count: int, engine: Engine
    ) -> None:
        self._graph, self._weights, self._parts, self._limits, self._engine = graph, weights, parts, limits, engine
        self._loads = loads_of(parts, weights, count)

    def run(self, last: bool) -> np.ndarray:
        """On the `last` level, which has the nodes themselves, their number comes before any other limit."""
        self._even_out(self._limits)
        if last and len(self._limits) > 1 and (self._loads > self._limits).any():
            # Every other part is full of something else. A lower aim makes them shed too, which leaves room.
            self._even_out((self._limits * _LOWER_AIM).astype(np.int64).clip(min=1))
            self._even_out(self._limits)
        if last:
            self._even_out(np.where(np.arange(len(self._limits)) == 0, self._limits, _NO_LIMIT))
            self._fill_empty_parts()
        self._trade(self._improve())
        return self._parts

    def _improve(self) -> int:
        """Returns about how many edges are then cut."""
        for _ in range(_REFINE_ROUNDS):
            gained, cut = self._round(self._limits)
            if gained <= _LITTLE_GAIN * cut:
                break
        return cut

    def _round(self, limits: np.ndarray) -> tuple[int, int]:
        state = self._weights, self._parts, self._loads, limits, max(1, int(self._loads[:, 0].mean() / 2))
        gained, entries = np.sum([improve(*block, *state) for block in self._graph.blocks(self._engine)], axis=0)
        return int(gained), int(entries) // 2

    def _trade(self, cut: int) -> None:
        """Let full parts take the nodes that want in, and then shed the cheapest. That brings a dense core together."""
        for _ in range(_TRADE_ROUNDS):
            parts, loads = self._parts.copy(), self._loads.copy()
            before = cut
            if self._round((self._limits * _OVERFILL).astype(np.int64))[0] > _LITTLE_GAIN * cut:
                self._even_out(self._limits)
                cut = self._improve()
            if cut >= before or (self._loads.max(axis=0) > np.maximum(loads.max(axis=0), self._limits)).any():
                self._parts[:], self._loads[:] = parts, loads
                break
            if before - cut <= _LITTLE_GAIN * cut:
                break

    def _even_out(self, limits: np.ndarray) -> None:
        state = self._weights, self._parts, self._loads, limits
        for _ in range(_SHED_ROUNDS):
            if (self._loads <= limits).all():
                break
            targets, prices = self._parts.copy(), np.full(len(self._parts), np.inf, np.float32)
            for block in self._graph.blocks(self._engine):
                price_moves(*block, *state, targets, prices)
            nodes = np.flatnonzero(prices < np.inf)
            if not shed(nodes[prices[nodes].argsort(kind="stable")], targets, *state):
                break

    def _fill_empty_parts(self) -> None:
        for part in np.flatnonzero(self._loads[:, 0] == 0):
            fullest = self._loads[:, 0].argmax()
            nodes = np.flatnonzero(self._parts == fullest)
            node = nodes[(self._graph.indptr[nodes + 1] - self._graph.indptr[nodes]).argmin()]
            self._parts[node] = part
            self._loads[fullest] -= self._weights[node]
            self._loads[part] += self._weights[node]
