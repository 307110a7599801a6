"""Union-find. A node's parent is never a later node, so a component's root is its first node."""

import numpy as np

from gprep.engine.jit import jit


@jit
def join(parents: np.ndarray, src: np.ndarray, first_src: int, dst: np.ndarray, first_dst: int) -> None:
    """Put both ends of each edge in one component. Ids must be in range."""
    for edge in range(len(src)):
        ours, theirs = _root(parents, src[edge] + first_src), _root(parents, dst[edge] + first_dst)
        if ours != theirs:
            parents[max(ours, theirs)] = min(ours, theirs)


@jit
def flatten(parents: np.ndarray) -> np.ndarray:
    """Make each node's parent its root. Returns each root's number of nodes, and 0 for the other nodes."""
    sizes = np.zeros_like(parents)
    for node in range(len(parents)):
        parents[node] = parents[parents[node]]
        sizes[parents[node]] += 1
    return sizes


def _root(parents: np.ndarray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


_root = jit(_root, inline="always")
