import os
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from gprep.optional import import_ogb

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
