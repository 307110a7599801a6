"""Which seeds each rank gets of a partitioned graph."""

import numpy as np
import pytest

import gprep
from tests.support.sampling import plain_graph, typed_graph


@pytest.fixture
def dataset(tmp_path):
    return gprep.partition(gprep.write(plain_graph(), tmp_path / "graph"), assignment=np.arange(120) // 30)


def seeds_by_rank(dataset, split, ranks, **options):
    loaders = (gprep.NeighborLoader(dataset, [2], split, rank=r, world_size=ranks, **options) for r in range(ranks))
    return [[batch.n_id[: batch.batch_size].tolist() for batch in loader] for loader in loaders]


@pytest.mark.parametrize("ranks", [2, 4])
def test_each_seed_comes_once_on_its_own_rank(dataset, ranks):
    split = np.r_[0:30, 35:45, 60:120:3]
    found = seeds_by_rank(dataset, split, ranks, batch_size=8, shuffle=True)
    for rank, batches in enumerate(found):
        assert len(batches) == {2: 5, 4: 4}[ranks]
        assert all(1 <= len(batch) <= 8 for batch in batches)
        assert sorted(np.concatenate(batches)) == [seed for seed in split if seed * ranks // 120 == rank]


def test_a_rank_with_too_few_seeds_repeats_or_borrows(dataset):
    found = seeds_by_rank(dataset, [0, 1, 2, 3, 30], 4, batch_size=2)
    assert found == [[[0, 1], [2, 3]], [[30], [30]], [[0], [1]], [[0], [1]]]


def test_drop_last_gives_full_batches(dataset):
    found = seeds_by_rank(dataset, np.r_[0:9, 60:65], 2, batch_size=2, drop_last=True)
    assert found == [[[0, 1], [2, 3]], [[60, 61], [62, 63]]]


def test_other_numbers_of_ranks_are_dealt_seeds_in_turn(dataset):
    assert seeds_by_rank(dataset, np.arange(6), 3) == [[[0, 3]], [[1, 4]], [[2, 5]]]


def test_typed_seeds(tmp_path):
    dataset = gprep.partition(gprep.write(typed_graph(), tmp_path / "graph"), 2)
    split = dict.fromkeys(dataset.node_types)
    for rank, shard in enumerate(dataset.shards):
        (batch,) = gprep.NeighborLoader(dataset, [1], split, rank=rank, world_size=2)
        for name in dataset.node_types:
            assert batch[name].n_id[: batch[name].batch_size].tolist() == list(shard[name].ids)
