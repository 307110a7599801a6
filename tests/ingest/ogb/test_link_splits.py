import io
import os
import pickle
import tracemalloc

import numpy as np
import pytest
import torch

import gprep
from tests.support.archives import plain, write_tree
from tests.support.datasets import tiny_blocks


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


def saved(value, **options):
    torch.save(value, stream := io.BytesIO(), **options)
    return stream.getvalue()


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("protocol", [2, 3, 4])
@pytest.mark.parametrize("rows", [0, 3, 20_000])
def test_every_way_that_torch_saves(zipped, protocol, rows, tmp_path):
    edges = np.random.default_rng(0).integers(0, 3, (rows, 2))
    weights = np.random.default_rng(0).random(rows)
    fields = {
        "edge": edges,
        "edge_neg": np.asfortranarray(edges),
        "head": torch.from_numpy(edges)[:, 1],
        "tail": edges[:, 0].astype(">i4"),
        "weight": weights,
        "year": [np.int64(7), np.int64(8)],
        "words": np.array(["é", "b"], object),
    }
    content = saved(fields, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    with tiny_blocks(1 << 16):
        found = read(tmp_path, content).splits["train"]
    assert list(found) == list(fields)
    for name, values in fields.items():
        np.testing.assert_array_equal(found[name], np.asarray(values))


def test_arrays_are_not_held_in_memory_and_torch_is_left_alone(tmp_path):
    content, before = saved({"edge": np.ones((1 << 20, 2), np.int64)}), torch.serialization.get_safe_globals()
    folder = write_tree(tmp_path / "graph", plain() | {"split/time/train.pt": content})
    gprep.import_(folder)
    tracemalloc.start()
    with tiny_blocks(1 << 18):
        gprep.import_(folder, force=True)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(content) / 2
    assert torch.serialization.get_safe_globals() == before


def test_lists_count_against_the_budget(tmp_path):
    content = saved({"head_type": [f"{row:01000}" for row in range(8000)]})
    folder = write_tree(tmp_path / "graph", plain() | {"split/time/train.pt": content})
    with pytest.raises(gprep.UsageError, match=r"The lists in split/time/train.pt need more .* Raise `memory`"):
        gprep.import_(folder, memory="384MiB")


def test_a_few_bytes_cannot_stand_for_a_huge_array(tmp_path):
    with pytest.raises(gprep.DataError, match="bytes claim the shape"):
        read(tmp_path, {"edge": torch.zeros(1, 1, dtype=torch.int64).expand(10**12, 2)})
