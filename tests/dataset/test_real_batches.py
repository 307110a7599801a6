"""Real molecules, batch by batch, against OGB's PyG loader."""

import numpy as np
import pytest
from torch_geometric.data import Batch

import gprep
from tests.support.pyg_reference import assert_same_pyg, ogb_pyg_dataset


@pytest.mark.parametrize("name", ["ogbg-molfreesolv", "ogbg-molhiv"])
def test_every_batch_equals_pygs(real_data, tmp_path, name):
    folder = real_data / "ogb" / name.replace("-", "_")
    reference = ogb_pyg_dataset(folder, name, tmp_path)
    dataset = gprep.shard(gprep.import_(folder, name=name), count=5)
    order = np.random.default_rng(0).permutation(len(reference))
    batches = dataset.batches(32, order)
    assert len(batches) == -(-len(reference) // 32)
    for step, batch in enumerate(batches):
        expected = Batch.from_data_list([reference.get(i) for i in order[32 * step : 32 * step + 32].tolist()])
        assert_same_pyg(gprep.convert(batch, "pyg"), expected)
    written = gprep.write(reference[:100], tmp_path / "written")
    for index in (0, 61):  # In freesolv, graph 61 is one node.
        assert_same_pyg(gprep.convert(dataset[index], "pyg"), reference[index])
        assert_same_pyg(gprep.convert(written[index], "pyg"), reference[index])
