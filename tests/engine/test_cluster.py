"""Steps on a real Dask scheduler with two worker processes."""

import os
import signal
import socket

import distributed
import pytest

import gprep
from gprep.engine import cluster
from tests.support import archives
from tests.support.cli import invoke
from tests.support.datasets import file_bytes, tiny_blocks


@pytest.fixture(scope="module")
def client(scheduler):
    with distributed.Client(scheduler, set_as_default=False) as client:
        yield client


@pytest.mark.parametrize("name", ["ogbl-collab", "ogbn-mag", "ogbg-molhiv"])
def test_a_cluster_gives_the_same_bytes(name, client, tmp_path):
    def work(**options):
        dataset = gprep.prepare(folder, name=name, count=3, reorder=name != "ogbg-molhiv", **options)
        dataset = dataset if name == "ogbg-molhiv" else gprep.cast(dataset, **options)
        return file_bytes(dataset), gprep.validate(gprep.import_(folder, name=name), **options).report

    folder = archives.write_entry(name, tmp_path)
    expected = work()
    with distributed.get_task_stream(client) as stream, tiny_blocks(256):
        assert work(scheduler=client.scheduler.address, root=tmp_path / "cluster") == expected
    assert len({task["worker"] for task in stream.data}) == 2
    assert max(task["nbytes"] for task in stream.data) < 1000  # Paths, never arrays.


def test_a_killed_worker_changes_nothing(client, tmp_path, monkeypatch):
    source, collect, collected = gprep.fetch("demo"), cluster._take_result, []
    victim = min(client.run(os.getpid).values())

    def collect_and_kill(path):
        collected.append(path)
        if len(collected) == 5:
            os.kill(victim, signal.SIGKILL)
        return collect(path)

    expected = file_bytes(gprep.dedup(source, undirected=True))
    monkeypatch.setattr(cluster, "_take_result", collect_and_kill)
    with tiny_blocks(1 << 16):
        result = gprep.dedup(source, undirected=True, scheduler=client.scheduler.address, out=tmp_path / "out")
    assert len(collected) > 20
    assert victim not in client.run(os.getpid, on_error="ignore").values()
    assert file_bytes(result) == expected
    client.wait_for_workers(2, timeout=60)  # Other tests share the cluster.


def test_a_scheduler_that_is_not_there(monkeypatch):
    monkeypatch.setattr("gprep.engine.cluster.CONNECT_SECONDS", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        assert "Cannot reach a Dask scheduler" in invoke("prepare", "demo", "--scheduler", address, code=1).stderr
