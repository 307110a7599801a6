"""Label propagation with a limit on each cluster's weight, and the edges that are left between clusters.

A block of rows starts at the node `first`, and `indices` at the entry `indptr[0]`. `weights[node]` and `loads[label]`
have a column for each thing that is balanced. A node moves at once and rows go in order, so blocks change nothing.
"""

import numpy as np

from gprep.kernels.cpu.hashing import mix
from gprep.kernels.cpu.jit import jit

U = np.uint64
# A row asks this many neighbours, and more if it stands for many nodes, so a round's work goes with the nodes.
_SAMPLE, _PER_NODE, _MOST = 24, 8, 2048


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


fits, move = jit(fits, inline="always"), jit(move, inline="always")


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
    seen, slots = np.empty(_MOST, np.int64), np.empty(_MOST, np.uint64)
    names, votes = np.zeros(4 * _MOST, np.int64), np.zeros(4 * _MOST, np.int32)
    moved = 0
    for row in range(len(indptr) - 1):
        node, start, degree = first + row, U(indptr[row] - indptr[0]), U(indptr[row + 1] - indptr[row])
        if degree == 0:
            continue
        count = min(degree, U(min(_SAMPLE + _PER_NODE * (np.int64(weights[node, 0]) - 1), _MOST)))
        # In 32.32 fixed point: evenly spaced columns from a random place, which also breaks ties.
        end, stride = degree << U(32), (degree << U(32)) // count
        at, asked = mix(salt ^ U(node)) % end, 0
        for _ in range(count):
            neighbour = indices[start + (at >> U(32))]
            seen[asked] = labels[U(neighbour)]
            asked += neighbour != node
            at += stride
            at -= end * U(at >= end)
        distinct, own, best, most, commonest = 0, labels[node], labels[node], 0, 0
        for i in range(asked):
            slot = (U(seen[i]) * U(0x9E3779B97F4A7C15) >> U(32)) % U(4 * _MOST)
            while votes[slot] and names[slot] != seen[i]:
                slot = (slot + U(1)) % U(4 * _MOST)
            slots[distinct] = slot
            distinct += votes[slot] == 0
            names[slot] = seen[i]
            votes[slot] += 1
            most += seen[i] == own
        for i in range(distinct):
            label, number = names[slots[i]], votes[slots[i]]
            votes[slots[i]] = 0
            if number > commonest:
                wishes[node], commonest = label, number
            if number > most and fits(weights, node, loads, label, limits):
                best, most = label, number
        if best != own:
            move(weights, node, loads, labels, best)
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
