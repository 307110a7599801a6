import os
import pickle

import numpy as np
import pytest
import torch

import gprep
from tests.support.archives import plain, write_tree


class Runs:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def read(tmp_path, content, file="train.pt"):
    return gprep.import_(write_tree(tmp_path / "graph", plain() | {f"split/time/{file}": content}))


@pytest.mark.parametrize("forced", ["0", "1"])
@pytest.mark.parametrize("file", ["train.pt", "split_dict.pt"])
def test_a_pickle_that_names_code_is_refused_and_not_run(file, forced, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", forced)
    with pytest.raises(gprep.DataError, match=r"refused and not run: it names \w+\.mkdir"):
        read(tmp_path, {"edge": Runs(tmp_path / "ran")}, file)
    assert not (tmp_path / "ran").exists()


def test_tensors_become_arrays(tmp_path):
    edges = read(tmp_path, {"edge": torch.tensor([[0, 2]], dtype=torch.int32)}).splits["train"]["edge"]
    np.testing.assert_array_equal(edges, np.array([[0, 2]]), strict=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"edge": np.array([[0, 1], [1, 3]])}, "train.pt: edge, row 1: node 3 does not exist"),
        ({"edge": np.array([[0.5, 1]])}, "expected integer ids"),
        ({"edge": 3}, "not an array with rows"),
        ({"edge": {"deeper": [1]}}, "train.pt: edge"),
        (pickle.dumps([1])[:-2], "not a whole torch.save file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
def test_a_bad_split_is_named(content, message, tmp_path):
    with pytest.raises(gprep.DataError, match=message):
        read(tmp_path, content)
