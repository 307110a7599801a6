"""Reuse, publishing, and where results go."""

import gc
import os
import shutil

import numpy as np
import pytest

import gprep
from tests.support.datasets import file_bytes


def inode(dataset):
    return (dataset.path / "manifest.json").stat().st_ino


def test_a_repeat_is_reused_unless_forced_or_incomplete():
    first = gprep.dedup(gprep.fetch("demo"))
    before, expected = inode(first), file_bytes(first)
    assert inode(gprep.dedup("demo", threads=1)) == before
    assert gprep.dedup("demo", undirected=True).path != first.path
    assert inode(gprep.dedup("demo", force=True)) != before
    next(first.path.rglob("indices.npy")).unlink()
    assert file_bytes(gprep.dedup("demo")) == expected


def test_files_are_read_only_and_linked_within_the_root_but_copied_out(tmp_path):
    source, feat = gprep.fetch("demo"), "nodes/node/feat.values.npy"
    linked, copied = gprep.dedup(source), gprep.dedup(source, out=tmp_path / "out")
    assert (source.path / feat).samefile(linked.path / feat)
    assert not (source.path / feat).samefile(copied.path / feat)
    assert not any(path.stat().st_mode & 0o222 for path in copied.path.rglob("*.*") if path.is_file())


def test_a_failed_link_is_a_copy(monkeypatch):
    def refuse(*_, **__):
        raise OSError(18, "Invalid cross-device link")

    source = gprep.fetch("demo")
    monkeypatch.setattr(os, "link", refuse)
    assert gprep.validate(gprep.dedup(source)).num_edges == 100_000


def test_out_replaces_only_what_gprep_wrote(tmp_path):
    source, out = gprep.fetch("demo"), tmp_path / "out"
    out.mkdir()
    assert gprep.csr(source, out=out).num_edges == 101_000
    assert gprep.dedup(source, out=out).num_edges == 100_000
    (out / "notes.txt").write_text("mine")
    for target in (out, out / "notes.txt", tmp_path, source.path, source.path / "inside"):
        with pytest.raises(gprep.UsageError, match=r"in the way|overlaps the input"):
            gprep.csr(source, out=target, force=True)
    assert (out / "notes.txt").read_text() == "mine"


def test_a_dataset_and_a_root_can_be_moved(root, tmp_path):
    expected = gprep.fetch("demo")[0].edge_index.copy()
    moved = shutil.move(root, tmp_path / "moved")
    copy = shutil.copytree(gprep.validate("demo", root=moved).path, tmp_path / "copy")
    shutil.rmtree(moved)
    np.testing.assert_array_equal(gprep.validate(copy)[0].edge_index, expected)


def test_writing_through_a_mapping_reaches_neither_the_file_nor_a_later_step():
    dataset = gprep.fetch("demo")
    np.asarray(dataset[0].node["feat"])[:] = 7
    assert gprep.validate(gprep.shard(dataset, count=2))[0].node["feat"][0, 0] != 7
    assert dataset[0].node["feat"][0, 0] != 7


def test_an_unknown_option_is_named():
    with pytest.raises(gprep.UsageError, match="Did you mean threads"):
        gprep.fetch("demo", thread=2)


def test_a_name_never_means_what_took_its_folder(tmp_path):
    gprep.fetch("demo", out=tmp_path / "out")
    gprep.prepare("demo", out=tmp_path / "out")
    with pytest.raises(gprep.DataError, match="no dataset 'demo'"):
        gprep.dedup("demo")


def test_an_open_dataset_never_reads_its_successor(tmp_path):
    def write(label):
        return gprep.write(gprep.Graph(1, node={"label": [label]}), tmp_path / "out")

    first = write(1)
    write(1)
    assert first[0].node["label"][:].tolist() == [1]
    write(2)
    with pytest.raises(gprep.DataError, match="was replaced"):
        first[0].node["label"][:]


@pytest.mark.parametrize("out", ["", ".", ".."])
def test_the_current_folder_is_never_replaced(out, tmp_path, monkeypatch):
    (tmp_path / "a/b").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "a/b")
    with pytest.raises(gprep.UsageError, match="current folder"):
        gprep.fetch("demo", out=out)


def test_a_datasets_folder_may_be_a_link_to_another_disk(root, tmp_path):
    root.mkdir(), (tmp_path / "disk").mkdir()
    (root / "demo").symlink_to(tmp_path / "disk")
    middle, feat = gprep.dedup(gprep.fetch("demo")).path, "nodes/node/feat.values.npy"
    assert (gprep.csr(middle).path / feat).samefile(middle / feat)
    gc.collect()
    assert list(gprep.clean()) == [middle]


@pytest.mark.parametrize(
    "options", [{"count": 2.5}, {"count": "2"}, {"threads": "2"}, {"reduce": 5}, {"fill": {"w": [0, 1]}}], ids=str
)
def test_an_argument_of_the_wrong_type_is_named(options):
    with pytest.raises(gprep.UsageError, match=next(iter(options))):
        gprep.prepare("demo", **options)


def test_numpys_integers_are_counts():
    assert len(gprep.prepare("demo", count=np.int64(2), threads=np.int64(1)).shards) == 2
