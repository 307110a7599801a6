import pickle
import subprocess
import sys

import jax
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from torch_geometric.data import Data
from torch_geometric.loader.utils import get_input_nodes
from torch_geometric.utils import trim_to_layer

import gprep
from gprep import FeatureStore, NeighborLoader, UsageError
from tests.support.graphs import random_graph
from tests.support.sampling import WRITES, assert_sample_of, contents, plain_graph, prepared
from tests.support.stores import assert_rows


def epoch_of(dataset, **options):
    return list(map(contents, NeighborLoader(dataset, [3, 2], "train", batch_size=8, shuffle=True, **options)))


@pytest.mark.parametrize("with_store", [False, True])
@pytest.mark.parametrize("kind", ["plain", "typed"])
def test_an_epoch_has_every_seed_once_with_its_rows(request, kind, with_store):
    dataset = request.getfixturevalue(kind)
    graph, store = dataset[0], FeatureStore.load(dataset, "cpu", cache=0.3, memory=4000) if with_store else None
    split = dataset.splits["train"] if graph.typed else {"node": dataset.splits["train"]}
    inputs, seen = [(name, node) for name, ids in split.items() for node in ids], []
    for batch in NeighborLoader(dataset, [3, 2], split="train", batch_size=16, shuffle=True, store=store):
        assert_sample_of(dataset, batch, [3, 2])
        for name in split:
            seeds = [(name, node) for node in batch[name].n_id[: batch[name].batch_size]]
            assert seeds == [inputs[position] for position in batch[name].input_id]
            seen += seeds
            for key in ("feat", "label", "year"):
                np.testing.assert_array_equal(
                    batch[name].node[key], graph[name].node[key][batch[name].n_id], strict=True
                )
        for name in graph.edge_types:
            np.testing.assert_array_equal(batch[name].edge["time"], graph[name].edge["time"][batch[name].e_id])
    assert sorted(seen) == sorted(inputs) != seen


@pytest.mark.parametrize("with_store", [False, True])
def test_every_kind_of_attribute(tmp_path, with_store):
    dataset = gprep.cast(prepared(random_graph(num_nodes=9, num_edges=40), tmp_path), "int8")
    graph, store = dataset[0], FeatureStore.load(dataset, "cpu") if with_store else None
    batch = NeighborLoader(dataset, [2], store=store)[0]
    assert (set(batch.node), set(batch.edge)) == ({"feat", "year", "bag", "flag"}, {"feat", "weight", "tags"})
    for name in batch.node:
        np.testing.assert_array_equal(np.asarray(batch.node[name]), np.asarray(graph.node[name][batch.n_id]))
    batch = NeighborLoader(dataset, [2], store=store, attributes="name", to="pyg")[0]
    assert (batch.name, batch.x) == (graph.node["name"][batch.n_id.numpy()].tolist(), None)


def test_batches_depend_on_seed_and_epoch_and_not_on_threads_or_shards(plain, tmp_path):
    expected = epoch_of(plain, threads=1)
    resharded = prepared(plain_graph(), tmp_path, 7, splits={"train": plain.splits["train"]})
    assert epoch_of(plain, threads=5) == epoch_of(resharded) == expected
    assert epoch_of(plain, seed=1) != expected != epoch_of(plain, epoch=1)


def test_without_a_shuffle_each_epoch_and_step_still_draws_afresh(plain):
    loader = NeighborLoader(plain, [3], [0, 0], batch_size=1)
    drawn = [batch.e_id.tolist() for batch in loader]
    loader.set_epoch(1)
    assert len({tuple(each) for each in (*drawn, loader[0].e_id)}) == 3


def test_resuming_in_mid_epoch(plain):
    loader, expected = NeighborLoader(plain, [3, 2], "train", batch_size=8, shuffle=True), epoch_of(plain, epoch=2)
    loader.set_epoch(2, start=5)
    assert (len(loader), list(map(contents, loader)), contents(loader[-1])) == (3, expected[5:], expected[-1])
    assert epoch_of(plain, epoch=2, start=5) == expected[5:]


@pytest.mark.parametrize(("count", "steps"), [(60, 3), (49, 3), (2, 1), (0, 0)])
def test_ranks_take_equal_steps_and_share_the_seeds(plain, count, steps):
    loaders = [NeighborLoader(plain, [1], np.arange(count), batch_size=8, rank=r, world_size=3) for r in range(3)]
    assert [len(list(loader)) for loader in loaders] == [steps] * 3
    seeds = [node for loader in loaders for batch in loader for node in batch.n_id[: batch.batch_size]]
    assert set(seeds) == set(range(count)) and len(seeds) == max(count, 3 * steps)


def test_times_follow_their_seeds_through_the_shuffle(plain):
    before = np.arange(120) % 50
    for batch in NeighborLoader(plain, [2, 2], batch_size=50, shuffle=True, before=before, to="pyg"):
        assert batch.seed_time.tolist() == before[batch.input_id].tolist()
        assert len(batch.time) and (batch.time < batch.seed_time[batch.batch[batch.edge_index[1]]]).all()


def test_pyg_batches(plain, typed):
    batch, sub = (NeighborLoader(plain, [3, 2], [5, 1], to=to)[0] for to in ("pyg", "numpy"))
    assert batch.validate() and batch.batch_size == 2 and batch.input_id.tolist() == [0, 1]
    for key, expected in {"x": sub.node["feat"], "y": sub.node["label"], "n_id": sub.n_id, "e_id": sub.e_id}.items():
        assert_rows(batch[key], expected)
    x, edge_index, _ = trim_to_layer(1, batch.num_sampled_nodes, batch.num_sampled_edges, batch.x, batch.edge_index)
    assert (len(x), edge_index.shape[1]) == (sum(sub.num_sampled_nodes[:2]), sub.num_sampled_edges[0])
    batch = NeighborLoader(typed, [3, 2], ("paper", [5, 1]), to="pyg")[0]
    assert batch.validate() and batch["paper"].batch_size == 2 and "batch_size" not in batch["author"]
    assert_rows(batch["author"].x, typed[0]["author"].node["feat"][batch["author"].n_id.numpy()])
    assert len(batch[WRITES].e_id) == sum(batch[WRITES].num_sampled_edges)


@pytest.mark.parametrize("to", ["pyg", "numpy"])
@pytest.mark.parametrize("given", [torch.as_tensor, np.asarray, np.ndarray.tolist])
def test_input_id_of_a_mask_is_pygs(plain, typed, to, given):
    mask = np.arange(120) % 7 == 3
    _, _, expected = get_input_nodes(Data(num_nodes=120), torch.as_tensor(mask))
    assert NeighborLoader(plain, [2], given(mask), to=to)[0].input_id.tolist() == expected.tolist()
    batch = NeighborLoader(typed, [2], {"author": given(mask[:50]), "paper": given(mask[:80])}, shuffle=True, to=to)[0]
    for name in ("author", "paper"):
        assert batch[name].input_id.tolist() == batch[name].n_id[: batch[name].batch_size].tolist() != []


@pytest.mark.parametrize("to", ["scipy", "torch", "jax", "tensorflow"])
def test_other_frameworks_get_a_subgraph_of_their_arrays(plain, to):
    batch, expected = (NeighborLoader(plain, [3, 2], [5, 1], to=each)[0] for each in (to, "numpy"))
    assert type(batch.n_id) is type(batch.node["feat"]) is type(gprep.convert(np.arange(2), to))
    assert (batch.batch_size, batch.num_sampled_edges) == (2, expected.num_sampled_edges)
    for field in ("n_id", "e_id", "edge_index", "input_id"):
        np.testing.assert_array_equal(getattr(batch, field), getattr(expected, field))


@pytest.mark.parametrize("options", [{}, {"before": 30}, {"replace": True}])
@pytest.mark.parametrize("kind", ["plain", "typed"])
def test_padded_batches_compile_once_and_give_the_same_sums(request, kind, options):
    dataset, traces = request.getfixturevalue(kind), []
    name = dataset.edge_types[0]

    def sums(batch):
        traces.append(batch)
        sources, destinations = batch[name].edge_index
        messages = batch[name[0]].node["feat"][sources]
        return jax.ops.segment_sum(messages, destinations, batch[name[2]].num_nodes)[: batch[name[2]].batch_size]

    options = {"batch_size": 16, "shuffle": True, "to": "jax", **options}
    compiled, padded = jax.jit(sums), list(NeighborLoader(dataset, [3, 2], "train", pad=True, **options))
    results = [compiled(batch)[batch[name[2]].seed_mask] for batch in padded]
    assert len(traces) == 1
    for result, batch, real in zip(results, padded, NeighborLoader(dataset, [3, 2], "train", **options), strict=True):
        np.testing.assert_allclose(result, sums(real), atol=1e-6)
        np.testing.assert_array_equal(batch[name].e_id[batch[name].mask], real[name].e_id)


def test_padding_by_numbers(plain):
    batch = NeighborLoader(plain, [-1], [100], batch_size=2, pad=(30, 40), to="pyg")[0]
    assert (batch.x.shape, batch.edge_index.shape, batch.seed_mask.tolist()) == ((30, 4), (2, 40), [True, False])
    assert set(batch.n_id[~batch.node_mask].tolist()) == set(batch.e_id[~batch.edge_mask].tolist()) == {-1}
    with pytest.raises(UsageError, match="pad gives 30 node rows, but a batch of this epoch needs"):
        list(NeighborLoader(plain, [-1], [0], batch_size=2, pad=(30, 40)))


def test_batches_that_are_kept_are_never_overwritten(tmp_path):
    feat = np.arange(3000 * 64, dtype=np.float32).reshape(3000, 64)
    dataset = prepared(gprep.Graph(3000, plain_graph(nodes=3000, edges=60_000).edge_index, {"feat": feat}), tmp_path)
    for store in (None, FeatureStore.load(dataset, "cpu")):
        loader = NeighborLoader(dataset, [10, 10], batch_size=200, store=store, to="pyg")
        kept = [(batch.x[5:], batch.n_id[5:]) for step, batch in enumerate(loader) if step % 3 == 0]
        for x, n_id in kept:
            assert_rows(x, feat[n_id])


@pytest.mark.filterwarnings("ignore:This .*(DataLoader will create|multi-threaded)", "ignore:os.fork")
def test_in_worker_processes(plain):
    loader = NeighborLoader(plain, [3, 2], "train", batch_size=8, shuffle=True, store=FeatureStore.load(plain, "cpu"))
    expected = list(map(contents, loader))
    loader.set_epoch(0)
    assert list(DataLoader(loader, None, num_workers=2, collate_fn=contents, timeout=120)) == expected
    loader.set_epoch(0)
    whole = DataLoader([0], None, num_workers=1, collate_fn=lambda _: list(map(contents, loader)), timeout=120)
    assert list(whole) == [expected]
    assert len(data := pickle.dumps(loader)) < 8000 and list(map(contents, pickle.loads(data))) == expected


def test_without_a_store_torch_is_not_loaded(plain):
    code = f"import sys, gprep; list(gprep.NeighborLoader({str(plain.path)!r}, [2])); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_sampling_run_ranks_the_cache_better_than_degree(tmp_path):
    """The seeds lie in a small community, and the hubs in another."""
    rng = np.random.default_rng(0)
    ends = np.hstack([rng.integers(200, size=(2, 1000)), rng.integers(200, 1000, size=(2, 20_000))])
    dataset = prepared(gprep.Graph(1000, ends, {"feat": rng.random((1000, 32), np.float32)}), tmp_path)
    options, rates = {"split": np.arange(200), "batch_size": 20}, []
    for counts in (None, NeighborLoader(dataset, [3, 3], **options).counts(steps=8)):
        store = FeatureStore.load(dataset, "cpu", cache=0.25, counts=counts)
        list(NeighborLoader(dataset, [3, 3], store=store, epoch=1, **options))
        rates.append(store.stats()["device"]["hit_rate"])
    assert rates[0] == 0 and rates[1] > 0.9


def test_bad_arguments(plain, typed):
    for options, message in (
        ({"batch_size": 0}, "batch_size is 0"),
        ({"rank": 2, "world_size": 2}, "rank is 2"),
        ({"start": 2}, "start is 2"),
        ({"to": "tf"}, "Unknown framework"),
        ({"attributes": ["fet"]}, "Did you mean feat"),
        ({"pad": True, "to": "dgl"}, "cannot be padded"),
        ({"topology": "pinned"}, "needs a store there"),
        ({"store": FeatureStore.load(plain, "cpu", rank=0, world_size=2)}, "without rank and world_size"),
        ({"store": FeatureStore.load(typed, "cpu")}, "same dataset"),
        ({"store": {}}, "FeatureStore.load"),
    ):
        with pytest.raises(UsageError, match=message):
            NeighborLoader(plain, [2], **options)
    with pytest.raises(UsageError, match="-1 sets no limit"):
        NeighborLoader(plain, [-1], pad=True)
    with pytest.raises(IndexError, match="no step 1"):
        NeighborLoader(plain, [2])[1]
