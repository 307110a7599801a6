"""Label propagation with a limit on each cluster's weight, and the edges that are left between clusters.

A block of rows starts at the node `first`, and `indices` at the entry `indptr[0]`. `weights[node]` and `loads[label]`
have a column for each thing that is balanced. A node moves at once and rows go in order, so blocks change nothing.
"""

import numpy as np

from gprep.engine.jit import jit
from gprep.ops.hashing import mix

U = np.uint64
# A row asks this many neighbours, and more if it stands for many nodes, so a round's work goes with the nodes.
_SAMPLE, _PER_NODE, _MOST = 16, 8, 256
# A node stays where it is if so many of the commonest clusters are full.
_CHOICES = 4
_NOBODY = 2**32 - 1


def fits(weights: np.ndarray, node: int, loads: np.ndarray, label: int, limits: np.ndarray) -> bool:
    room = True
    for kind in range(len(limits)):
        room &= weights[node, kind] == 0 or loads[label, kind] + weights[node, kind] <= limits[kind]
    return room


def move(weights: np.ndarray, node: int, loads: np.ndarray, labels: np.ndarray, label: int) -> None:
    for kind in range(weights.shape[1]):
        loads[labels[node], kind] -= weights[node, kind]
        loads[label, kind] += weights[node, kind]
    labels[node] = label


def _count(seen: np.ndarray, width: np.uint64, label: np.uint32) -> int:
    count = np.int32(0)
    for start in range(U(0), width, U(_SAMPLE)):
        for i in range(_SAMPLE):
            count = np.int32(count + np.int32(seen[U(start) + U(i)] == label))
    return int(count)


fits, move, _count = (jit(function, inline="always") for function in (fits, move, _count))


@jit
def join_neighbours(
    first: int,
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    loads: np.ndarray,
    limits: np.ndarray,
    wishes: np.ndarray,
    salt: np.uint64,
) -> int:
    """Move each node to the commonest cluster around it that has room, and count those that moved.

    `wishes` gets the commonest cluster, with room or without.
    """
    seen, scores = np.empty(_MOST, np.uint32), np.empty(_MOST, np.int32)
    moved = 0
    for row in range(len(indptr) - 1):
        node, start, degree = first + row, U(indptr[row] - indptr[0]), U(indptr[row + 1] - indptr[row])
        if degree == 0:
            continue
        count = min(degree, U(_SAMPLE + _PER_NODE * min(weights[node, 0] - 1, (_MOST - _SAMPLE) // _PER_NODE)))
        # In 32.32 fixed point: evenly spaced columns from a random place, which also breaks ties.
        end, stride = degree << U(32), (degree << U(32)) // count
        at, asked, own = mix(salt ^ U(node)) % end, U(0), np.uint32(labels[node])
        for _ in range(count):
            neighbour = indices[start + (at >> U(32))]
            seen[asked] = labels[U(neighbour)]
            asked += U(neighbour != node)
            at += stride
            at -= end * U(at >= end)
        # Comparing every pair, a vector at a time, needs no table and no branches.
        width = (asked + U(_SAMPLE - 1)) // U(_SAMPLE) * U(_SAMPLE)
        for i in range(asked, width):
            seen[i] = _NOBODY
        staying = _count(seen, width, own)
        if 2 * staying >= np.int64(asked):
            continue
        for i in range(asked):
            scores[i] = _count(seen, width, seen[i]) * _MOST + (_MOST - 1 - np.int64(i))
        best = own
        for choice in range(_CHOICES):
            top = 0
            for i in range(asked):
                top = max(top, scores[i])
            if top // _MOST <= staying:
                break
            label = seen[_MOST - 1 - top % _MOST]
            if choice == 0:
                wishes[node] = label
            if fits(weights, node, loads, label, limits):
                best = label
                break
            for i in range(asked):
                scores[i] *= seen[i] != label
        if best != own:
            move(weights, node, loads, labels, int(best))
            moved += 1
    return moved


@jit
def join_loners(
    weights: np.ndarray, labels: np.ndarray, loads: np.ndarray, limits: np.ndarray, wishes: np.ndarray
) -> None:
    """Put together the nodes that are still alone and have the same wish: a hub's leaves, or those with no edges."""
    filling = np.full(len(labels) + 1, -1, labels.dtype)
    for node in range(len(labels)):
        if loads[labels[node], 0] != weights[node, 0]:
            continue
        label = filling[wishes[node]]
        if label >= 0 and fits(weights, node, loads, label, limits):
            move(weights, node, loads, labels, label)
        else:
            filling[wishes[node]] = labels[node]


@jit
def crossing_keys(first: int, indptr: np.ndarray, indices: np.ndarray, labels: np.ndarray, shift: int) -> np.ndarray:
    """The sort key of each entry whose row and column have different labels, made of those labels."""
    keys, count = np.empty(len(indices), U), U(0)
    for row in range(len(indptr) - 1):
        own = U(labels[first + row])
        for at in range(U(indptr[row] - indptr[0]), U(indptr[row + 1] - indptr[0])):
            other = U(labels[U(indices[at])])
            keys[count] = own << U(shift) | other
            count += U(other != own)
    return keys[:count]
