"""What each rank runs for tests/features/test_spread.py: python -m tests.support.rank_checks FOLDER DEVICE.

Every check runs in one job, since starting ranks takes longer than the checks do. Each outcome goes in a file.
"""

import os
import pickle
import sys
import traceback
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist

import gprep
from tests.support.stores import NODES, PLACEMENTS, ROW_BYTES, assert_rows, hub_graph

FEAT = hub_graph().node["feat"]


def load(folder, device, name="plain", **options):
    return gprep.FeatureStore.load(folder / name, device, **{"group": dist.group.WORLD} | options)


def column(folder, name="plain", attribute="feat"):
    return np.asarray(gprep.open(folder / name)[0].node[attribute])


def any_ids_from_every_tier(folder, device, rank):
    expected, rng = FEAT[column(folder, attribute="orig_id")], np.random.default_rng(rank)
    for options in PLACEMENTS.values():
        store = load(folder, device, **options)
        assert store.row_range() == gprep.open(folder / "plain").shards[rank].ids
        for turn in range(4):
            ids = rng.integers(NODES, size=[(300,), (0,), (7, 2), ()][(turn + rank) % 4])
            assert_rows(store["node", "feat", ids], expected[ids], device)
        assert store.gather([]).shape == (0, 40)
        assert_rows(store.prefetch([5, 599], dtype=torch.float16).result(), expected[[5, 599]].astype(np.float16))
        assert_rows(store["node", "feat"], expected[store.row_range()])


def every_kind_of_attribute(folder, device, rank):
    for name in ("typed", "int8", "unparted"):
        store, whole = load(folder, device, name), gprep.FeatureStore.load(folder / name, device)
        rng = np.random.default_rng(rank)
        for group, attribute in whole:
            ids = rng.integers(len(whole.row_range(group)), size=20 * rank)
            found, expected = store[group, attribute, ids], whole[group, attribute, ids]
            if isinstance(expected, np.ndarray):
                assert found.tolist() == expected.tolist()
            else:
                assert_rows(found.to_dense(), expected.to_dense())


def the_cache_has_the_hottest_rows(folder, device, rank):
    store = load(folder, device, attributes="feat", remote_cache=20 * (ROW_BYTES + 8) + 1)
    own, (src, dst) = store.row_range(), gprep.open(folder / "plain")[0].edge_index
    reads = np.bincount(src[np.isin(dst, own) & ~np.isin(src, own)], minlength=NODES)
    store.gather(np.argsort(-reads, kind="stable")[:20])
    assert [store.stats()[tier]["hits"] for tier in ("device", "remote_cache", "remote")] == [0, 20, 0]
    store.stats(reset=True)
    store.gather(np.arange(NODES))
    for figure in ("rows", "hits"):
        found = [store.stats()[tier][figure] for tier in ("device", "remote_cache", "remote")]
        assert found == [len(own), 20, NODES - len(own) - 20]
    counted = load(folder, device, counts=np.isin(np.arange(NODES), [0, NODES - 1]))
    counted.gather([0, NODES - 1])
    assert counted.stats()["remote"]["hits"] == 0
    assert load(folder, device, remote_cache=0).stats()["remote_cache"]["rows"] == 0
    assert load(folder, device, cache=0, memory=0).stats()["remote_cache"]["rows"] == 0


def only_its_own_shard_is_opened(folder, device, rank):
    assert_rows(load(folder, device, f"only-{rank}").gather(np.arange(NODES)), column(folder))


def writes_reach_other_ranks(folder, device, rank):
    store, expected = load(folder, device, remote_cache=5.0), column(folder).copy()
    first = gprep.open(folder / "plain").shards[0].ids
    if rank == 0:
        store["node", "feat", np.array(first)] = 7.0
    expected[first] = 7
    assert_rows(store.gather(np.arange(NODES)), expected)
    store["node", "x"] = torch.tensor(store.row_range())
    assert store["node", "x", [599, 0]].tolist() == [599, 0]


def errors_reach_every_rank(folder, device, rank):
    store = load(folder, device)
    for key, error in [(("feat", [NODES]), IndexError), (("feat", [-1]), IndexError), (("fate", [0]), KeyError)]:
        with pytest.raises(error) if rank == 1 else pytest.raises(gprep.GprepError, match="Rank 1 failed"):
            store["node", *(key if rank == 1 else ("feat", [0]))]
    with pytest.raises(gprep.UsageError, match="same order"):
        store["node", "label" if rank else "feat", [0]]
    with pytest.raises(gprep.GprepError, match="Rank 1 failed" if rank != 1 else "missing"):
        load(folder, device, "missing" if rank == 1 else "plain")
    with pytest.raises(gprep.UsageError, match="same data"):
        load(folder, device, "int8" if rank else "plain")
    lazy = load(folder, device, "only-0", cache=0, memory=0, remote_cache=0)  # Only rank 0 has its files.
    with pytest.raises(gprep.GprepError):
        lazy.gather(np.arange(NODES) if rank == 0 else [])
    with pytest.raises(gprep.UsageError, match="another process"):
        pickle.dumps(store)
    assert_rows(store.gather([0, 599]), column(folder)[[0, 599]])


def loaders_keep_step(folder, device, rank):
    store, expected = load(folder, device), column(folder)
    loader = gprep.NeighborLoader(folder / "plain", [3, 3], batch_size=32, shuffle=True, store=store, to="torch")
    seeds = []
    for batch in loader:
        assert_rows(batch.node["feat"], expected[batch.n_id.cpu()])
        seeds += batch.n_id[: batch.batch_size].tolist()
        dist.all_reduce(torch.zeros(1, device=device))
    assert sorted(seeds) == list(store.row_range())
    for batch in gprep.LinkLoader(folder / "plain", [2], batch_size=1000, store=store, to="torch"):
        assert_rows(batch.node["feat"], expected[batch.n_id.cpu()])


def an_absent_rank_is_an_error(folder, device, rank):
    store = load(folder, device, group=dist.new_group(backend="gloo", timeout=timedelta(seconds=4)))
    if rank:
        with pytest.raises(gprep.GprepError, match="timeout"):
            store.gather([0])
    dist.barrier()


def a_dead_rank_is_an_error(folder, device, rank):
    store = load(folder, device, group=dist.new_group(backend="gloo"))
    if rank == 0:
        os._exit(0)  # With another status, torchrun would end the others before they could say what they saw.
    with pytest.raises(gprep.GprepError, match="has died"):
        store.gather([0])


CHECKS = [
    *(any_ids_from_every_tier, every_kind_of_attribute, the_cache_has_the_hottest_rows, only_its_own_shard_is_opened),
    *(writes_reach_other_ranks, errors_reach_every_rank, loaders_keep_step),
    *(an_absent_rank_is_an_error, a_dead_rank_is_an_error),
]


def main(folder, device):
    if device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if device == "cuda" else "gloo", timeout=timedelta(seconds=90))
    for check in CHECKS:
        outcome = folder / f"{check.__name__}.{device}.{dist.get_rank()}"
        outcome.write_text("started")
        try:
            check(folder, device, dist.get_rank())
        except BaseException:
            outcome.write_text(traceback.format_exc())
            raise
        outcome.write_text("passed")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
