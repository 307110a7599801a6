from pathlib import Path

import numpy as np
import pytest

import gprep
from gprep.engine.limits import has_huge_pages
from gprep.sampling import loader


@pytest.mark.parametrize(
    ("seeds", "memory", "asks"),
    [(10, 1 << 30, True), (1, 1 << 30, False), (10, 1 << 20, False)],
    ids=["an epoch", "too few seeds", "too little memory"],
)
def test_a_loader_asks_for_them_if_it_will_read_and_can_cache_the_dataset(seeds, memory, asks, tmp_path, monkeypatch):
    monkeypatch.setattr(loader, "available_memory", lambda: memory)
    feat = np.random.default_rng(0).random((1000, 1000), np.float32)
    dataset = gprep.csr(gprep.write(gprep.Graph(1000, [[1], [0]], node={"feat": feat}), tmp_path / "graph"))
    batch = gprep.NeighborLoader(dataset, [2], np.arange(seeds))[0]
    np.testing.assert_array_equal(batch.node["feat"], feat[batch.n_id])
    own = [line for line in Path("/proc/self/maps").read_text().splitlines() if str(dataset.path) in line]
    (address,) = (int(line.partition("-")[0], 16) for line in own if "feat" in line)
    assert has_huge_pages(address) == (asks and Path("/sys/kernel/mm/transparent_hugepage").exists())
