import pickle

import numpy as np
import pytest

import gprep
from gprep import Graph, UsageError
from gprep.dataset import batches as module
from gprep.dataset import collection
from tests.support.datasets import change_array
from tests.support.graphs import EDGE_TYPES, assert_same_graph, assert_same_graphs, random_graphs

COUNT = 50


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    """Graph `i` has `i % 5 + 1` nodes and `i % 3` edges."""
    graphs = (Graph(i % 5 + 1, np.zeros((2, i % 3)), graph={"id": i}) for i in range(COUNT))
    splits = {"train": np.arange(0, COUNT, 2), "none": []}
    return gprep.write(graphs, tmp_path_factory.mktemp("numbered"), shard_size=400, splits=splits)


@pytest.fixture(scope="module", params=[False, True], ids=["plain", "typed"])
def varied(request, tmp_path_factory):
    graphs = random_graphs(23, typed=request.param)
    return gprep.write(graphs, tmp_path_factory.mktemp("varied"), shard_size="8KiB"), graphs


def ids_of(batches):
    return [batch.graph["id"].tolist() for batch in batches]


def test_without_a_shuffle_graphs_keep_their_order(numbered):
    assert ids_of(numbered.batches(20)) == [list(range(20)), list(range(20, 40)), list(range(40, 50))]
    assert ids_of(numbered.batches(20, drop_last=True)) == [list(range(20)), list(range(20, 40))]
    assert ids_of(numbered.batches(30, "train")) == [list(range(0, 50, 2))]
    assert ids_of(numbered.batches(2, [7, 3, 7])) == [[7, 3], [7]]
    assert ids_of(numbered.batches(2, "none", pad=True)) == []


def test_seed_and_epoch_decide_a_shuffle_that_crosses_shards(numbered):
    def order(dataset=numbered, **options):
        return ids_of(dataset.batches(COUNT, shuffle=True, **options))[0]

    assert sorted(order()) == list(range(COUNT))
    assert order(epoch=0) == order(gprep.shard(numbered, count=2))
    assert len({tuple(order(seed=seed, epoch=epoch)) for seed in range(3) for epoch in range(3)}) == 9
    assert sum(bool(set(order()[:10]) & set(shard.graphs)) for shard in numbered.shards) > 2


def test_a_shuffle_leaves_the_split_alone(numbered):
    list(numbered.batches(4, "train", shuffle=True))
    assert numbered.splits["train"].tolist() == list(range(0, COUNT, 2))


@pytest.mark.parametrize("start", [0, 1, 5, 6])
def test_resuming_gives_the_rest_of_the_epoch(numbered, start):
    options = {"shuffle": True, "seed": 3, "epoch": 2, "rank": 1, "world_size": 3}
    rest = gprep.open(numbered.path).batches(3, start=start, **options)
    assert len(rest) == 6 - start
    assert ids_of(rest) == ids_of(numbered.batches(3, **options))[start:]


@pytest.mark.parametrize(("size", "ranks", "steps"), [(4, 3, 5), (6, 4, 3), (7, 7, 2), (100, 2, 1)])
def test_ranks_take_the_same_steps_and_share_no_graph(numbered, size, ranks, steps):
    shares = [ids_of(numbered.batches(size, shuffle=True, rank=rank, world_size=ranks)) for rank in range(ranks)]
    assert [len(share) for share in shares] == [steps] * ranks
    assert sorted(index for share in shares for batch in share for index in batch) == list(range(COUNT))


def test_batches_index_and_pickle(numbered):
    batches = numbered.batches(8, shuffle=True)
    expected = ids_of(pickle.loads(pickle.dumps(batches)))
    assert ids_of(batches) == expected
    assert ids_of(batches[step] for step in range(-7, 7)) == expected * 2
    with pytest.raises(IndexError, match="no step 7"):
        batches[7]
    with pytest.raises(UsageError, match="pass start"):
        batches[2:]


@pytest.mark.parametrize("limit", [("WINDOW_BYTES", 1), ("WINDOW_BYTES", 4000), ("LOOKAHEAD_GRAPHS", 7)])
def test_reading_ahead_does_not_show(varied, monkeypatch, limit):
    dataset, graphs = varied
    monkeypatch.setattr(module, *limit)
    for step, batch in zip(range(8), dataset.batches(3), strict=True):
        expected = gprep.collate(graphs[3 * step : 3 * step + 3])
        assert_same_graph(batch, expected)
        for name in batch.node_types:
            np.testing.assert_array_equal(batch[name].ptr, expected[name].ptr, strict=True)
            np.testing.assert_array_equal(batch[name].batch, expected[name].batch, strict=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size is 0; it must be a whole number, 1 or more"),
        ({"batch_size": 2.5}, "batch_size is 2.5"),
        ({"rank": 2, "world_size": 2}, "rank is 2; .* from 0 to 1"),
        ({"rank": "0"}, "rank is '0'"),
        ({"seed": -1}, "seed is -1"),
        ({"start": 6}, "start is 6; .* from 0 to 5"),
        ({"split": "valid"}, "Unknown split 'valid'"),
        ({"pad": 100}, r"pad is 100; expected True, \(num_nodes, num_edges\)"),
        ({"pad": {"nodes": 100}}, "Did you mean node"),
        ({"pad": (30, 100)}, "pad gives 30 node rows, but a batch of this epoch needs 31"),
        ({"pad": (100, 9)}, "pad gives 9 edge rows, but a batch of this epoch needs 11"),
    ],
)
def test_bad_options_fail_before_the_first_step(numbered, options, message):
    with pytest.raises(UsageError, match=message):
        numbered.batches(**{"batch_size": 10, **options})


def test_a_later_epoch_that_does_not_fit_fails_before_its_first_step(tmp_path):
    dataset = gprep.write([Graph(1), Graph(1), Graph(5), Graph(5)], tmp_path / "out")
    largest = [max(batch.num_nodes for batch in dataset.batches(2, shuffle=True, epoch=epoch)) for epoch in range(20)]
    batches = dataset.batches(2, shuffle=True, epoch=largest.index(6), pad=(7, 0))
    batches.set_epoch(largest.index(10))
    with pytest.raises(UsageError, match="a batch of this epoch needs 11"):
        next(iter(batches))


def test_a_split_of_nodes_makes_no_batches(tmp_path):
    dataset = gprep.write(Graph(3), tmp_path / "out", splits={"train": [0]})
    with pytest.raises(UsageError, match="does not hold graph ids"):
        dataset.batches(1, "train")


def test_padding_by_eye(numbered):
    (batch,) = numbered.batches(3, [1, 0], pad=(5, 3))
    assert batch.edge_index.tolist() == [[0, 4, 4], [0, 4, 4]]
    assert (batch.ptr.tolist(), batch.batch.tolist()) == ([0, 2, 3, 3, 5], [0, 0, 1, 3, 3])
    assert batch.graph["id"].tolist() == [1, 0, 0, 0]
    assert batch.node_mask.tolist() == [True, True, True, False, False]
    assert batch.edge_mask.tolist() == [True, False, False]
    assert batch.graph_mask.tolist() == [True, True, False, False]


def test_padded_shapes_never_change_and_padding_touches_nothing_real(varied):
    dataset, _ = varied
    shapes = set()
    for options in ({"epoch": 0}, {"epoch": 1, "rank": 1, "world_size": 2}, {"epoch": 0, "split": [3, 4]}):
        padded, plain = (dataset.batches(4, shuffle=True, pad=pad, **options) for pad in (True, False))
        for batch, expected in zip(padded, plain, strict=True):
            shapes.add(tuple((count, *(v.shape for v in values.values())) for _, count, values in batch._groups()))
            assert_same_graphs(batch.unbatch(), expected.unbatch())
            for name in batch.edge_types:
                for ids, end in zip(batch[name].edge_index, name[::2], strict=True):
                    np.testing.assert_array_equal(batch[end].mask[ids], batch[name].mask)
            for name in batch.node_types:
                np.testing.assert_array_equal(batch.graph_mask[batch[name].batch], batch[name].mask)
    assert len(shapes) == 1


def test_typed_padding_takes_a_number_for_each_type(tmp_path):
    dataset = gprep.write(random_graphs(4, typed=True), tmp_path / "out")
    pad = {"author": 20, "paper": 30, EDGE_TYPES[0]: 40, EDGE_TYPES[1]: 50}
    batch = dataset.batches(2, pad=pad)[0]
    assert {name: len(batch[name].mask) for name in pad} == pad
    with pytest.raises(UsageError, match="pad for paper is None"):
        dataset.batches(2, pad={"author": 20})


@pytest.mark.parametrize("layout", [lambda dataset: dataset, gprep.csr], ids=["coo", "csr"])
def test_kernels_join_what_numpy_does(varied, layout, monkeypatch):
    dataset = layout(varied[0])
    expected = list(dataset.batches(5, shuffle=True, epoch=0))
    monkeypatch.setattr(collection, "KERNELS_FROM", 0)
    for batch, reference in zip(dataset.batches(5, shuffle=True, epoch=0), expected, strict=True):
        assert_same_graphs(batch.unbatch(), reference.unbatch())


@pytest.mark.parametrize("wrong", [-1, 2])
def test_kernels_notice_an_id_outside_its_graph(wrong, tmp_path, monkeypatch):
    dataset = gprep.write([Graph(2, [[0], [1]])] * 3, tmp_path / "pairs")
    change_array(dataset.path / "edges/node.to.node/dst.npy", 1, wrong)
    monkeypatch.setattr(collection, "KERNELS_FROM", 0)
    with pytest.raises(gprep.DamagedError, match="names a node that does not exist"):
        gprep.open(dataset.path).batch([0, 1, 2])
