"""A store and its process group: the device of the exchange, and the end of the group and of the program."""

import os
import subprocess
import sys

import pytest
import torch
import torch.distributed as dist

from gprep.features.exchange import Exchange

ONE_RANK = """
import atexit
atexit.register(print, "exit")  # The first to be registered runs last.
import sys, threading, time, weakref, torch.distributed as dist, gprep
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
store = gprep.FeatureStore.load(sys.argv[1], "cpu", group=dist.group.WORLD)
"""


def on_one_rank(dataset, code):
    command, environment = [sys.executable, "-c", ONE_RANK + code, dataset.path], {"GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_a_store_does_not_keep_a_destroyed_group_running(hubs):
    code = """
store.gather([0])
group = weakref.ref(dist.group.WORLD)
dist.destroy_process_group()
print(group(), [loan for loan in sys.modules["gprep.features.loans"]._loans if loan.is_open()])
try:
    store.gather([0])
except gprep.UsageError as error:
    print(error)
"""
    ended, error, _ = on_one_rank(hubs, code)
    assert ended == "None []" and "has been destroyed" in error


def test_the_exit_waits_for_a_thread_that_still_holds_a_tensor(hubs):
    """gloo's thread does so when the machine is busy. Here one is made to."""
    code = """
def hold(tensors):
    threading.main_thread().join()  # It returns as the exit begins.
    time.sleep(0.5)
    print("let go", flush=True)
    tensors.clear()

def late(out, rows, *arguments, exchange=dist.all_to_all_single, **options):
    exchange(out, rows, *arguments, **options)
    dist.all_to_all_single = exchange
    threading.Thread(target=hold, args=([out, rows],), daemon=True).start()

dist.all_to_all_single = late
store.gather([0])
"""
    assert on_one_rank(hubs, code) == ["let go", "exit"]


@pytest.mark.parametrize(("config", "device"), [("cuda:nccl", "cuda:1"), ("cpu:gloo,cuda:gloo", "cpu")])
def test_rows_cross_on_a_device_that_the_group_has(monkeypatch, config, device):
    """After a plain init_process_group(), the group's backend is "undefined" and only its configuration tells."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        with monkeypatch.context() as patch:
            patch.setattr(dist, "get_backend", lambda _: "undefined")
            patch.setattr(dist, "get_backend_config", lambda _: config)
            patch.setattr(torch.cuda, "current_device", lambda: 1)
            assert Exchange(dist.group.WORLD)._wire == torch.device(device)
    finally:
        dist.destroy_process_group()
