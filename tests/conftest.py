import atexit
import os
import signal
import sys
import uuid
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from gprep.optional import import_ogb
from tests.support.s3 import Bucket, S3Server, confine_clients, reserved_port

# Before any client exists. A test that forgets its bucket is refused by a port of our own.
NO_SERVER, NO_ENDPOINT = reserved_port()
confine_clients(NO_ENDPOINT)
atexit.register(NO_SERVER.close)
sys.modules["gcsfs"] = None  # Its client would look for a metadata server.

# A shell's background job ignores Ctrl-C, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

HAS_GPU = torch.cuda.is_available()
if not HAS_GPU:
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it when a kernel is defined.

settings.register_profile(
    "quick", max_examples=30, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=1000, derandomize=False)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not HAS_GPU:
        pytest.skip("needs a GPU")


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    """Every test gets a root of its own, and none of the settings of the shell that runs it."""
    for name in list(os.environ):
        if name.startswith("SLURM_") or name.lower().endswith("_proxy") or name in ("GPREP_DATASET", "GPREP_MIRROR"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GPREP_ROOT", str(tmp_path / "root"))
    # A test that forgets its mirror fails here instead of reaching the catalogue's server.
    monkeypatch.setenv("GPREP_MIRROR", str(tmp_path / "no-mirror"))
    return tmp_path / "root"


@pytest.fixture(scope="session")
def s3_server():
    server = S3Server()
    yield server
    server.close()


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """An empty bucket on loopback, which every client of this test is pointed at."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_server.endpoint)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")  # s3fs has retries of its own, which wait less.
    s3_server.fault = None
    made = Bucket(s3_server, f"test-{uuid.uuid4().hex[:12]}")
    s3_server.requests.clear()
    return made


@pytest.fixture(scope="session")
def real_data():
    """The folder of real OGB datasets and edge lists."""
    if "GPREP_TEST_DATA" not in os.environ:
        pytest.skip("GPREP_TEST_DATA is not set")
    return Path(os.environ["GPREP_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def ogb():
    """The ogb package, imported without its online version check."""
    for module in ("nodeproppred", "linkproppred", "graphproppred", "io.read_graph_raw"):
        import_ogb(f"ogb.{module}")
    return import_ogb("ogb")


@pytest.fixture(scope="session")
def scheduler():
    """The address of a Dask cluster of two processes, which stays on loopback."""
    from distributed import LocalCluster

    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", **quiet) as cluster:
        yield cluster.scheduler_address
