"""Each pass is the next epoch, however it is made. The reference is a new loader with `epoch=`."""

import json
import multiprocessing
import pickle
from functools import cache
from itertools import islice

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Dataset, DistributedSampler, IterableDataset

import gprep
from gprep import LinkLoader, NeighborLoader
from tests.support.epochs import KINDS, batches_of, fit, in_data_loader, one_pass
from tests.support.sampling import plain_graph
from tests.support.torchrun import torchrun
from tests.support.workers import signature

pytestmark = pytest.mark.filterwarnings("ignore:.*(fork|worker|does not have many)")
PERSISTENT = {"num_workers": 2, "persistent_workers": True}
WAYS = {
    "no workers": {},
    "fork": {"num_workers": 2, "multiprocessing_context": "fork"},
    "persistent fork": PERSISTENT | {"multiprocessing_context": "fork"},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("epochs")
    gprep.csr(gprep.write(plain_graph(), folder / "whole", splits={"train": range(60)}), out=folder / "graph")
    gprep.write([gprep.Graph(1)] * 40, folder / "graphs", splits={"train": range(30), "valid": range(30, 40)})
    return folder


@cache
def epoch(kind, folder, number, **options):
    return one_pass(batches_of(kind, folder, epoch=number, **options))


@pytest.mark.parametrize("kind", KINDS)
def test_epochs_differ(folder, kind):
    assert len({batch for number in range(3) for batch in epoch(kind, folder, number)}) == 18


@pytest.mark.parametrize("way", ["direct", *WAYS])
@pytest.mark.parametrize("kind", KINDS)
def test_each_pass_is_the_next_epoch_unless_one_is_chosen(folder, kind, way):
    batches = batches_of(kind, folder)
    passes = batches if way == "direct" else in_data_loader(batches, **WAYS[way])
    assert one_pass(passes) == epoch(kind, folder, 0)
    assert one_pass(islice(passes, 1)) == epoch(kind, folder, 1)[:1]
    assert [(len(passes), *one_pass([batch])) for batch in passes] == [(6, batch) for batch in epoch(kind, folder, 2)]
    for _ in range(2):
        batches.set_epoch(7)
        assert one_pass(passes) == epoch(kind, folder, 7)
    batches.set_epoch(3, start=4)
    assert (len(passes), one_pass(passes)) == (2, epoch(kind, folder, 3)[4:])
    assert one_pass(passes) == epoch(kind, folder, 4)


@pytest.mark.parametrize(
    ("kind", "persistent"), [("nodes", True), ("links", True), ("graphs", True), ("subset", False)]
)
def test_spawned_workers(folder, kind, persistent):
    batches = batches_of(kind, folder)
    passes = in_data_loader(batches, num_workers=2, persistent_workers=persistent, multiprocessing_context="spawn")
    assert [one_pass(passes), one_pass(passes)] == [epoch(kind, folder, 0), epoch(kind, folder, 1)]
    batches.set_epoch(7)
    assert one_pass(passes) == epoch(kind, folder, 7)


@pytest.mark.parametrize("way", ["direct", "fork", "persistent fork"])
def test_set_epoch_does_not_reach_into_a_running_pass(folder, way):
    loader = batches_of("nodes", folder)
    passes = loader if way == "direct" else in_data_loader(loader, **WAYS[way], prefetch_factor=1)
    running = iter(passes)
    first = next(running)
    loader.set_epoch(5)
    assert one_pass([first, *running]) == epoch("nodes", folder, 0)
    assert one_pass(passes) == epoch("nodes", folder, 5)


class Wrapper(Dataset):
    def __init__(self, loader):
        self.loader = loader

    def __len__(self):
        return len(self.loader)

    def __getitem__(self, step):
        return self.loader[step]


@pytest.mark.parametrize("way", WAYS)
def test_other_samplers_and_a_dataset_that_wraps(folder, way):
    shuffled = in_data_loader(batches_of("nodes", folder), shuffle=True, **WAYS[way])
    wrapped = in_data_loader(Wrapper(batches_of("nodes", folder)), **WAYS[way])
    in_pairs = DataLoader(batches_of("nodes", folder), 2, collate_fn=one_pass, **WAYS[way])
    for number in range(3):
        assert sorted(shuffled) == sorted(epoch("nodes", folder, number))
        assert list(wrapped) == [batch for pair in in_pairs for batch in pair] == epoch("nodes", folder, number)


class Stream(IterableDataset):
    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        return iter(self.loader)


def test_set_epoch_reaches_persistent_workers_without_one_of_torchs_samplers(folder):
    loader = batches_of("nodes", folder)
    listed = in_data_loader(loader, sampler=range(6), **PERSISTENT)
    streamed = in_data_loader(Stream(loader), num_workers=1, persistent_workers=True)
    for number in (4, 2, 2):
        loader.set_epoch(number)
        assert one_pass(listed) == one_pass(streamed) == epoch("nodes", folder, number)


@pytest.mark.parametrize("way", ["direct", *WAYS])
@pytest.mark.parametrize("kind", ["nodes", "links", "graphs"])
def test_lightning(folder, kind, way):
    training, validation = (batches_of(kind, folder) for _ in range(2))
    if way != "direct":
        training = in_data_loader(training, **WAYS[way])
    assert fit(training, validation, limit_train_batches=4) == [epoch(kind, folder, number)[:4] for number in range(3)]


@pytest.mark.parametrize("direct", [True, False])
def test_lightning_resumes_one_epoch_and_runs_the_next_ones_whole(folder, direct):
    training = batches_of("nodes", folder, epoch=1, start=4)
    passes = fit(training if direct else in_data_loader(training), batches_of("nodes", folder))
    assert passes == [epoch("nodes", folder, 1)[4:], epoch("nodes", folder, 2), epoch("nodes", folder, 3)]


def test_a_distributed_sampler_cannot_resume(folder):
    sampler = DistributedSampler(loader := batches_of("nodes", folder), 2, 0)
    loader.set_epoch(1, start=2)
    with pytest.raises(gprep.UsageError, match="Give the loader rank and world_size"):
        list(sampler)


def test_two_ranks_stay_in_step_while_one_evaluates(folder):
    torchrun(2, "-m", "tests.support.epochs", folder)
    shares = []
    for rank in range(2):
        found = json.loads((folder / f"rank-{rank}.json").read_text())
        expected = {kind: [epoch(kind, folder, n, rank=rank, world_size=2) for n in range(3)] for kind in KINDS}
        expected |= {f"{kind} in workers": expected[kind] for kind in KINDS}
        shares.append(found.pop("lightning"))
        assert found == expected | {"calls": expected["graphs"]}
    for number, (first, second) in enumerate(zip(*shares, strict=True)):
        assert sorted(first + second) == sorted(epoch("nodes", folder, number))


def test_a_copy_in_another_process_counts_on_its_own(folder):
    loader = batches_of("nodes", folder)
    passes = in_data_loader(loader, **PERSISTENT)
    one_pass(passes)
    copy = pickle.loads(pickle.dumps(loader))
    assert [one_pass(copy), one_pass(copy)] == [epoch("nodes", folder, 1), epoch("nodes", folder, 2)]
    expected = [epoch("nodes", folder, number) for number in (1, 2)]

    def rank():
        own = in_data_loader(loader, **PERSISTENT)
        assert [one_pass(own), one_pass(own)] == expected

    child = multiprocessing.get_context("fork").Process(target=rank)
    child.start()
    child.join()
    assert (child.exitcode, one_pass(passes)) == (0, epoch("nodes", folder, 1))


def test_looking_at_a_loader_is_no_pass(folder):
    loader = batches_of("nodes", folder)
    for number in range(2):
        len(loader), iter(loader), loader[0], loader.counts(2)
        assert one_pass(loader) == one_pass(loader[step] for step in range(6)) == epoch("nodes", folder, number)


def test_calls_of_batches_count_for_each_split_seed_and_rank(folder):
    dataset = gprep.open(folder / "graphs")
    for number in range(3):
        split = ["train", np.arange(30), torch.arange(40) < 30][number]
        assert one_pass(dataset.batches(5, "train", shuffle=True, epoch=9)) == epoch("graphs", folder, 9)
        assert one_pass(dataset.batches(5, split, shuffle=True)) == epoch("graphs", folder, number)
        assert one_pass(dataset.batches(5, split, shuffle=True, seed=1)) == epoch("graphs", folder, number, seed=1)
        assert one_pass(dataset[10:].batches(5, shuffle=True)) == epoch("subset", folder, number)
        assert dataset.batches(5, split)[0].graph_ids.tolist() == [0, 1, 2, 3, 4]
    assert signature(dataset.batches(5, "train", shuffle=True)[0]) == epoch("graphs", folder, 3)[0]
    in_workers = in_data_loader(dataset.batches(5, "train", shuffle=True), num_workers=2)
    assert one_pass(in_workers) == epoch("graphs", folder, 4)


def test_drop_last_leaves_no_seed_out_for_good(folder):
    loader = NeighborLoader(folder / "graph", [], "train", batch_size=25, shuffle=True, drop_last=True)
    assert {int(seed) for _ in range(8) for batch in loader for seed in batch.n_id} == set(range(60))


def test_without_a_shuffle_evaluation_repeats_and_training_negatives_do_not(folder):
    links = gprep.csr(gprep.split(folder / "whole", on="edges"))
    for loader in (NeighborLoader(folder / "graph", [2], "train"), LinkLoader(links, [2], "valid", negatives=1)):
        assert one_pass(loader) == one_pass(loader)
    for split in ("train", None):
        loader = LinkLoader(links, [2], split, negatives=1)
        expected = [one_pass(LinkLoader(links, [2], split, negatives=1, epoch=number)) for number in range(2)]
        assert [one_pass(loader), one_pass(loader)] == expected and expected[0] != expected[1]


@pytest.mark.parametrize("kind", ["nodes", "graphs"])
def test_start_skips_steps_of_one_pass_only(folder, kind):
    batches = batches_of(kind, folder, shuffle=False, start=4)
    assert [len(one_pass(batches)) for _ in range(2)] == [2, 6]
