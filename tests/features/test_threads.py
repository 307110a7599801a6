"""Threads that work for a store on cuda:1 never touch CUDA while GPU 0 is current. CUDA is a stand-in here."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import pytest
import torch

from gprep.features import loading
from gprep.features.prefetch import Prefetcher

SECOND = torch.device("cuda", 1)


@pytest.fixture
def used(monkeypatch):
    """The GPU that was current at each call on a stream or an event, in threads other than the test's."""
    current, calls, main = threading.local(), [], threading.current_thread()

    def note(*_):
        if threading.current_thread() is not main:
            calls.append(getattr(current, "index", 0))
        return Stream()

    class Stream:
        device = SECOND
        record_event = wait_event = synchronize = note

    @contextmanager
    def device(chosen):
        current.index = chosen.index
        yield
        del current.index

    monkeypatch.setattr(torch.cuda, "device", device)
    monkeypatch.setattr(torch.cuda, "stream", lambda stream: nullcontext(note()))
    for name in ("Stream", "current_stream"):
        monkeypatch.setattr(torch.cuda, name, lambda *_, **__: Stream())
    return calls


def test_prefetching(used):
    assert Prefetcher(SECOND).start(lambda: "rows").result() == "rows"
    assert set(used) == {1}


def test_loading(used, monkeypatch):
    monkeypatch.setattr(loading, "host_memory", lambda rows, width, _: (torch.empty(rows, width), True))
    staging = loading.Staging(0, 1, 1, SECOND)

    def borrow(_):
        with staging.lend(1, 1):
            pass

    with ThreadPoolExecutor(1) as thread:
        list(thread.map(borrow, range(5)))
    assert set(used) == {1}
