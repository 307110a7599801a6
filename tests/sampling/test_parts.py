"""Which seeds each rank gets of a partitioned graph."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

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


def test_a_rank_with_too_few_seeds_takes_over_others_so_that_none_counts_twice(dataset):
    found = seeds_by_rank(dataset, [0, 1, 2, 3, 4, 5, 30, 31, 90], 4, batch_size=3)
    assert found == [[[0], [1, 5]], [[30], [31]], [[2], [3]], [[4], [90]]]


@given(split=st.lists(st.integers(0, 119), min_size=4, unique=True), size=st.integers(2, 9), drop_last=st.booleans())
def test_ranks_take_equal_steps_and_drop_less_than_one(dataset, split, size, drop_last):
    found = seeds_by_rank(dataset, split, 4, batch_size=size, drop_last=drop_last)
    seeds = [seed for batches in found for batch in batches for seed in batch]
    assert len({len(batches) for batches in found}) == 1
    assert all((size if drop_last else 1) <= len(batch) <= size for batches in found for batch in batches)
    assert len(seeds) == len(set(seeds)) == len(split) - (len(split) % (4 * size) if drop_last else 0)


def test_drop_last_fills_the_batches_of_a_rank_that_is_short(dataset):
    found = seeds_by_rank(dataset, np.r_[0:12, 60], 2, batch_size=2, drop_last=True)
    assert found == [[[0, 1], [2, 3], [4, 5]], [[6, 7], [8, 9], [10, 60]]]


def test_other_numbers_of_ranks_are_dealt_seeds_in_turn(dataset):
    assert seeds_by_rank(dataset, np.arange(6), 3) == [[[0, 3]], [[1, 4]], [[2, 5]]]


def test_typed_seeds(tmp_path):
    dataset = gprep.partition(gprep.write(typed_graph(), tmp_path / "graph"), 2)
    split = dict.fromkeys(dataset.node_types)
    for rank, shard in enumerate(dataset.shards):
        (batch,) = gprep.NeighborLoader(dataset, [1], split, rank=rank, world_size=2)
        for name in dataset.node_types:
            assert batch[name].n_id[: batch[name].batch_size].tolist() == list(shard[name].ids)
