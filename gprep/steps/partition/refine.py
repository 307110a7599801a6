"""Moving nodes between parts, to cut fewer edges or to even the parts out. The arguments are as in `clusters`."""

import numpy as np

from gprep.engine.jit import jit
from gprep.steps.partition.clusters import fits, move

U = np.uint64


@jit
def improve(
    first: int,
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    parts: np.ndarray,
    loads: np.ndarray,
    limits: np.ndarray,
    fewest: int,
) -> tuple[int, int]:
    """Move each node to the part with room that has most of its neighbours, unless its own is down to `fewest` nodes.

    Returns how many fewer edges are cut, and how many entries were.
    """
    links, near = np.zeros(len(loads), np.int64), np.empty(len(loads) + 1, np.int64)
    gained = cut = 0
    for row in range(len(indptr) - 1):
        node, columns = first + row, indices[indptr[row] - indptr[0] : indptr[row + 1] - indptr[0]]
        own, inside, loops = parts[node], 0, 0
        for column in columns:
            inside += parts[U(column)] == own
            loops += column == node
        outside = len(columns) - inside
        cut += outside
        if not outside or outside < inside - loops or loads[own, 0] - weights[node, 0] < fewest:
            continue
        best, most = _best_other(node, columns, weights, parts, loads, limits, links, near)
        gain = most - (inside - loops)
        # A move that gains nothing may make room for one that does.
        if best != own and (gain > 0 or (gain == 0 and loads[best, 0] + weights[node, 0] < loads[own, 0])):
            move(weights, node, loads, parts, best)
            gained += gain
    return gained, cut


@jit
def price_moves(
    first: int,
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    parts: np.ndarray,
    loads: np.ndarray,
    limits: np.ndarray,
    targets: np.ndarray,
    prices: np.ndarray,
) -> None:
    """For each node that overloads its part: where it had best go, and the edges that this cuts for each unit shed."""
    links, near = np.zeros(len(loads), np.int64), np.empty(len(loads) + 1, np.int64)
    for row in range(len(indptr) - 1):
        node, columns = first + row, indices[indptr[row] - indptr[0] : indptr[row + 1] - indptr[0]]
        relief = _relief(weights, node, loads, parts[node], limits)
        if relief:
            inside = 0
            for column in columns:
                inside += parts[U(column)] == parts[node] and column != node
            targets[node], most = _best_other(node, columns, weights, parts, loads, limits, links, near)
            prices[node] = (inside - most) / relief


@jit
def shed(
    nodes: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    parts: np.ndarray,
    loads: np.ndarray,
    limits: np.ndarray,
) -> int:
    """Move those of `nodes` that still overload their part, in order, and count them.

    If its target is full, a node goes where it adds least to the squared overloads. That may be a part that is full of
    something else, which then sheds other nodes in the next round.
    """
    moved = 0
    for node in nodes:
        own, best = parts[node], targets[node]
        if not _relief(weights, node, loads, own, limits):
            continue
        if best == own or not fits(weights, node, loads, best, limits):
            best, least = own, -_added_overload(weights, node, loads, own, limits, -1)
            for part in range(len(loads)):
                added = _added_overload(weights, node, loads, part, limits, 1)
                tied = added == least and best != own and loads[part, 0] < loads[best, 0]
                if part != own and (added < least or tied):
                    best, least = part, added
        if best != own:
            move(weights, node, loads, parts, best)
            moved += 1
    return moved


@jit
def mark_readers(src: np.ndarray, readers: np.ndarray, first: int, marks: np.ndarray) -> None:
    """Set the bit `readers[i] - first` of `marks[src[i]]`, where there is such a bit."""
    for at in range(len(src)):
        bit = U(readers[at] - first)
        if bit < U(64):
            marks[src[at]] |= U(1) << bit


@jit
def _best_other(
    node: int,
    columns: np.ndarray,
    weights: np.ndarray,
    parts: np.ndarray,
    loads: np.ndarray,
    limits: np.ndarray,
    links: np.ndarray,
    near: np.ndarray,
) -> tuple[int, int]:
    """The other part with room that has most of `columns`, and how many; or the node's own, and 0."""
    count, best, most = 0, parts[node], 0
    for column in columns:
        near[count] = parts[U(column)]
        links[near[count]] += 1
        count += links[near[count]] == 1
    for part in near[:count]:
        better = links[part] > most or (links[part] == most and loads[part, 0] < loads[best, 0])
        if better and part != parts[node] and fits(weights, node, loads, part, limits):
            best, most = part, links[part]
        links[part] = 0
    return best, most


@jit
def _relief(weights: np.ndarray, node: int, loads: np.ndarray, part: int, limits: np.ndarray) -> float:
    """The node's share of each limit that its part is over."""
    relief = 0.0
    for kind in range(len(limits)):
        if loads[part, kind] > limits[kind]:
            relief += weights[node, kind] / limits[kind]
    return relief


@jit
def _added_overload(
    weights: np.ndarray, node: int, loads: np.ndarray, part: int, limits: np.ndarray, sign: int
) -> float:
    added = 0.0
    for kind in range(len(limits)):
        over = loads[part, kind] - limits[kind]
        added += (max(over + sign * weights[node, kind], 0) / limits[kind]) ** 2 - (max(over, 0) / limits[kind]) ** 2
    return added
