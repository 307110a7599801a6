"""A pass that is left early leaves no thread behind, and nothing for the garbage collector to wait for."""

import gc
import subprocess
import sys
import threading

import pytest
import torch

import gprep
from gprep import FeatureStore, LinkLoader, NeighborLoader
from gprep.engine.ahead import map_ahead

SECONDS = 60  # Only a failure waits this long.


@pytest.fixture
def started():
    """A function that gives the threads of loaders and prefetches that the test began. The collector is off."""
    before = set(threading.enumerate())
    gc.disable()
    yield lambda: [t for t in set(threading.enumerate()) - before if t.name.startswith(("gprep-loader", "gprep-pre"))]
    gc.enable()


def assert_they_end(threads):
    for thread in threads:
        thread.join(SECONDS)
        assert not thread.is_alive()


@pytest.mark.parametrize("kind", [NeighborLoader, LinkLoader])
def test_a_break_an_error_and_a_dropped_pass(plain, started, kind):
    loader = kind(plain, [2], batch_size=4, shuffle=True, threads=3)
    unused = iter(loader)
    assert not started()
    for _ in loader:
        assert started()
        break
    assert_they_end(started())
    with pytest.raises(ZeroDivisionError) as kept:
        for step, _ in enumerate(loader):
            1 / (2 - step)
    assert_they_end(started())
    next(unused)
    del unused, kept
    assert_they_end(started())


def test_threads_have_ended_when_a_pass_returns_or_raises(plain, started):
    list(NeighborLoader(plain, [2], batch_size=4, threads=3))
    assert not started()
    with pytest.raises(gprep.UsageError, match="pad gives") as kept:
        list(NeighborLoader(plain, [-1], batch_size=2, pad=(3, 3), threads=3))
    assert kept.traceback and not started()


def test_an_error_in_converting_a_batch(plain, started, monkeypatch):
    monkeypatch.setattr("gprep.sampling.loader.convert", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError) as kept:
        list(NeighborLoader(plain, [2], batch_size=4, threads=3))
    assert kept.traceback
    assert_they_end(started())


def test_the_collector_does_not_wait_for_a_thread_that_needs_its_lock(started):
    lock, waiting, got_it = threading.Lock(), threading.Event(), []

    def prepare(step):
        if step == 1:
            waiting.set()
            got_it.append(lock.acquire(timeout=SECONDS))

    with lock:
        cycle = [map_ahead(prepare, range(9), 1, "gprep-loader")]
        cycle.append(cycle)
        next(cycle[0])
        assert waiting.wait(SECONDS)
        del cycle
        gc.collect()
    assert_they_end(started())
    assert got_it == [True]


def test_a_store_that_is_dropped_with_prefetches_under_way(plain, started):
    store = FeatureStore.load(plain, "cpu")
    pending, failed = store.prefetch([3]), store.prefetch(torch.tensor([999]))
    assert started()
    del store
    assert_they_end(started())
    assert pending.result().tolist() == plain[0].node["feat"][[3]].tolist()
    with pytest.raises(IndexError):
        failed.result()


def test_a_program_exits_in_the_middle_of_its_passes(plain):
    code = """
import gc, sys, gprep
gc.disable()
ds = gprep.open(sys.argv[1])
store = gprep.FeatureStore.load(ds, "cpu")
loaders = [kind(ds, [5, 5], batch_size=4, store=store, to="torch") for kind in (gprep.NeighborLoader, gprep.LinkLoader)]
passes = [iter(each) for each in (*loaders, ds.batches(1))]
kept = [next(each) for each in passes], iter(loaders[0]), [store.prefetch(range(100)) for _ in range(50)]
sys.exit(3)
"""
    done = subprocess.run([sys.executable, "-c", code, plain.path], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (3, "")
