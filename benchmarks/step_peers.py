"""The peers and checks of propagate.py and split.py. Each is a process: python -m benchmarks.step_peers NAME PATH..."""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import gprep

CHECKED_EVERY = 97
PARTS = ("train", "valid", "test")


def in_memory(dataset: Path, with_features: bool) -> Any:
    import torch
    from torch_geometric.data import Data

    graph = gprep.open(dataset)[0]
    x = torch.from_numpy(np.array(graph.node["feat"])) if with_features else None
    return Data(x, torch.from_numpy(graph.edge_index.astype(np.int64)), num_nodes=graph.num_nodes)


def sign(dataset: Path, rows: Path) -> None:
    """Prints the seconds, and saves some rows of the last hop."""
    from torch_geometric.transforms import SIGN

    data = in_memory(dataset, True)
    start = time.perf_counter()
    data = SIGN(3)(data)
    print(time.perf_counter() - start)
    np.save(rows, data.x3[::CHECKED_EVERY].numpy())


def check_hops(result: Path, rows: Path) -> None:
    found = gprep.open(result)[0].node["feat_hop3"][::CHECKED_EVERY]
    np.testing.assert_allclose(found, np.load(rows), rtol=10 * np.finfo(found.dtype).eps, atol=1e-5)


def random_link_split(dataset: Path) -> None:
    """Prints the seconds, and each split's number of links."""
    from torch_geometric.transforms import RandomLinkSplit

    data = in_memory(dataset, False)
    start = time.perf_counter()
    parts = RandomLinkSplit(0.05, 0.1, is_undirected=True, add_negative_train_samples=False)(data)
    print(time.perf_counter() - start, *(int(part.edge_label.count_nonzero()) for part in parts))


def check_links(result: Path, dataset: Path) -> None:
    """Prints each split's number of links."""
    after, before = gprep.open(result), gprep.open(dataset)

    def keys(*arrays: np.ndarray) -> np.ndarray:
        ends = [(pairs[:, 0], pairs[:, 1]) for pairs in arrays]
        found = np.concatenate([np.minimum(a, b).astype(np.int64) << 32 | np.maximum(a, b) for a, b in ends])
        found.sort()
        return found

    def distinct(rising: np.ndarray) -> np.ndarray:
        return rising[np.append(True, rising[1:] != rising[:-1])]

    links = [after.splits[name]["edge"] for name in PARTS]
    negatives = [after.splits[name]["edge_neg"] for name in PARTS[1:]]
    assert np.array_equal(keys(*links), distinct(keys(before[0].edge_index.T))), "Each edge is in one split."
    assert np.array_equal(keys(links[0]), distinct(keys(after[0].edge_index.T))), "The graph is the training split."
    assert list(map(len, negatives)) == list(map(len, links[1:])), "Each held-out link has a negative."
    known, drawn = keys(*links), keys(*negatives)
    assert (known.take(known.searchsorted(drawn), mode="clip") != drawn).all(), "No negative is a link."
    assert all((a[:, 0] == b[:, 0]).all() for a, b in zip(links[1:], negatives, strict=True)), "It keeps its source."
    print(*map(len, links))


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
