"""OGB's own PyG dataset over a local folder, as the reference for batches, and a strict comparison with it."""

import os
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from gprep.optional import import_ogb


def ogb_pyg_dataset(folder, name, scratch):
    """`PygGraphPropPredDataset` on a copy of `folder` in `scratch`. It can neither download nor prompt."""
    copy = Path(scratch) / name.replace("-", "_")
    for part in ("raw", "split"):
        shutil.copytree(Path(folder) / part, copy / part, copy_function=shutil.copyfile)
    (copy / "RELEASE_v1.txt").touch()

    class Local(import_ogb("ogb.graphproppred").PygGraphPropPredDataset):
        def download(self):
            raise FileNotFoundError(f"{folder} lacks the raw files of {name}")

    # OGB reloads its own cache, which current torch refuses by default.
    with mock.patch.dict(os.environ, TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="1"):
        return Local(name, root=str(scratch))


def assert_same_pyg(actual, expected):
    """Two `Data`, `HeteroData` or batches have the same keys, dtypes and values. `num_nodes` may be implied."""
    stores = [{store._key: store for store in data.stores} for data in (actual, expected)]
    assert stores[0].keys() == stores[1].keys()
    assert actual.num_nodes == expected.num_nodes
    for name, store in stores[1].items():
        assert set(stores[0][name].keys()) - {"num_nodes"} == set(store.keys()) - {"num_nodes"}
        for key, value in store.items():
            found = stores[0][name][key]
            if torch.is_tensor(value):
                np.testing.assert_array_equal(found.numpy(), value.numpy(), key, strict=True)
            else:
                assert found == value, key
