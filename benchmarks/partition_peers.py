"""The peer and checks of partition.py. Each is a process: python -m benchmarks.partition_peers NAME PATH..."""

import sys
import time
from pathlib import Path

import numpy as np

import gprep
from gprep.model.indexing import spans

PARTS, FANOUT, REMOTE_CACHE = 8, [15, 10, 5], 0.25


def cut_and_balance(parts: np.ndarray, dataset: gprep.Dataset) -> tuple[float, float]:
    csr, cut = dataset[0].csr(), 0
    for start, stop in spans(len(parts), 1 << 16):
        own = parts[start:stop].repeat(np.diff(csr.indptr[start : stop + 1]))
        cut += np.count_nonzero(own != parts[csr.indices[csr.indptr[start] : csr.indptr[stop]]])
    return cut / dataset.num_edges, np.bincount(parts).max() * PARTS / len(parts)


def part_of_each(dataset: gprep.Dataset) -> np.ndarray:
    return np.arange(PARTS).repeat([len(shard.ids) for shard in dataset.shards])


def check(result: Path, dataset: Path) -> None:
    """Prints the cut and the balance."""
    after, before = gprep.open(result), gprep.open(dataset)
    old_ids = before[0].node["orig_id"][:] if "orig_id" in before[0].node else np.arange(before.num_nodes)
    cut, balance = cut_and_balance(part_of_each(after)[after.index_of(old_ids)], before)
    np.testing.assert_allclose([cut, balance], [after.report["cut"], after.report["balance"]])
    print(cut, balance)


def metis(dataset: Path) -> None:
    """Prints the seconds, the cut and the balance of the k-way method, which needs a symmetric graph without loops."""
    import pymetis

    graph = gprep.open(dataset)
    simple = gprep.dedup(graph, keys=(), undirected=True, self_loops="drop", memory="512MiB")
    csr, dtype = simple[0].csr(), pymetis.zero_copy_dtype()
    adjacency = pymetis.CSRAdjacency(csr.indptr.astype(dtype), csr.indices.astype(dtype))
    del csr, simple
    start = time.perf_counter()
    found = pymetis.part_graph(PARTS, adjacency, recursive=False, options=pymetis.Options(ufactor=50))
    seconds = time.perf_counter() - start
    del adjacency
    print(seconds, *cut_and_balance(np.asarray(found.vertex_part), graph))


def crossing(result: Path) -> None:
    """Prints the share of an epoch's gathered rows that are another rank's, without and with the default cache."""
    ours = gprep.open(result)
    at_random = gprep.partition(ours, assignment=np.random.default_rng(0).permutation(ours.num_nodes) % PARTS)
    for name, dataset in (("gprep's parts", ours), ("random parts", at_random)):
        gathered = foreign = fetched = 0
        for rank, shard in enumerate(dataset.shards):
            own = np.zeros(dataset.num_nodes, bool)
            own[shard.ids.start : shard.ids.stop] = True
            reads, held = np.bincount(shard.edge_index[0], minlength=len(own)) * ~own, own.copy()
            held[np.argsort(-reads, kind="stable")[: int(REMOTE_CACHE * len(shard.ids))]] = True
            split = "train" if "train" in dataset.splits else None
            options = {"shuffle": True, "rank": rank, "world_size": PARTS, "attributes": []}
            for batch in gprep.NeighborLoader(dataset, FANOUT, split, **options):
                gathered += len(batch.n_id)
                foreign += np.count_nonzero(~own[batch.n_id])
                fetched += np.count_nonzero(~held[batch.n_id])
        print(
            f"{name:16} {gathered:,} rows gathered; {foreign / gathered:.1%} cross ranks, and {fetched / gathered:.1%} "
            f"with remote_cache={REMOTE_CACHE}"
        )


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
