"""A file that changes is never reused, even if its size and modification time stay."""

import os
import shutil
from pathlib import Path

import pytest

import gprep
from gprep.pipeline import stage
from tests.support import archives
from tests.support.datasets import stored
from tests.support.server import serve


def change(path, content, replace=False):
    """As `cp -p` does, or with `replace` as `rsync -t` does."""
    status = path.stat()
    assert len(content) == status.st_size
    written = path.with_name("new") if replace else path
    written.write_bytes(content)
    os.utime(written, ns=(status.st_atime_ns, status.st_mtime_ns))
    if replace:
        written.replace(path)


def ends(dataset):
    return dataset[0].edge_index.tolist()[1]


def old_ids(dataset):
    return dataset[0].node["orig_id"][:].tolist()


READERS = {
    "file": ("src,dst\n0,1\n", "src,dst\n0,2\n", lambda file, _: ends(gprep.import_(file)), [2]),
    "folder": ("src,dst\n0,1\n", "src,dst\n0,2\n", lambda file, _: ends(gprep.prepare(file.parent)), [2]),
    "append": ("src,dst\n0,1\n", "src,dst\n0,2\n", lambda file, base: ends(gprep.append(base, file)), [1, 2]),
    "attach": (
        "id,age\n0,5\n1,6\n2,7\n",
        "id,age\n0,5\n1,6\n2,8\n",
        lambda file, base: gprep.attach(base, nodes=file)[0].node["age"][2].item(),
        8,
    ),
    "subgraph": ("0\n1\n", "0\n2\n", lambda file, base: old_ids(gprep.subgraph(base, nodes=file)), [0, 2]),
    "partition": ("0\n0\n1\n", "1\n1\n0\n", lambda file, base: old_ids(gprep.partition(base, assignment=file))[0], 2),
}


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("reader", READERS)
def test_a_changed_file_is_read_again(reader, replace, tmp_path):
    before, after, read, expected = READERS[reader]
    base = stored(tmp_path, num_nodes=3, edge_index=[[0], [1]])
    (file := tmp_path / "data" / "rows.csv").parent.mkdir()
    file.write_text(before)
    assert read(file, base) != expected
    change(file, after.encode(), replace)
    assert read(file, base) == expected


def test_a_mirrors_archive_is_read_again(tmp_path):
    archives.write_entry("ogbn-arxiv", tmp_path)
    archive = tmp_path / "mirror" / "arxiv.zip"
    first = gprep.fetch("ogbn-arxiv", mirror=archive.parent)
    assert gprep.fetch("ogbn-arxiv", mirror=archive.parent).path == first.path
    change(archive, bytes(archive.stat().st_size))
    with pytest.raises(gprep.DataError, match="zip"):
        gprep.fetch("ogbn-arxiv", mirror=archive.parent)


def test_a_download_is_gpreps_in_a_copied_root_and_the_users_once_changed(tmp_path, root):
    archives.write_entry("ogbn-arxiv", tmp_path)
    with serve(tmp_path / "mirror") as server:
        first = gprep.fetch("ogbn-arxiv", mirror=server.url)
        copy = Path(shutil.copytree(root, tmp_path / "copy"))
        assert gprep.fetch("ogbn-arxiv", mirror=server.url, root=copy).path.name == first.path.name
        change(archive := copy / "downloads/arxiv.zip", bytes(archive.stat().st_size))
        with pytest.raises(gprep.DataError, match="zip"):
            gprep.fetch("ogbn-arxiv", mirror=server.url, root=copy)
    assert archive not in gprep.clean(root=copy, downloads=True)


def test_a_changed_export_is_neither_reused_nor_overwritten_but_a_copied_one_is_reused(tmp_path):
    dataset = stored(tmp_path, num_nodes=3, edge_index=[[0], [1]])
    copy = Path(shutil.copytree(gprep.export(dataset, "csv"), tmp_path / "copy"))
    inode = (copy / "edges.csv").stat().st_ino
    assert (gprep.export(dataset, "csv", out=copy) / "edges.csv").stat().st_ino == inode
    change(copy / "edges.csv", b"src,dst\n0,2\n")
    with pytest.raises(gprep.UsageError, match=r"edges\.csv has changed"):
        gprep.export(dataset, "csv", out=copy)


def test_a_clock_of_whole_seconds_is_waited_out(tmp_path, monkeypatch):
    (file := tmp_path / "edges.csv").write_text("0,1\n")
    status, waits = os.stat_result(file.stat(), {"st_ctime": 100.0, "st_ctime_ns": 100 * 10**9}), []
    with monkeypatch.context() as patch:
        patch.setattr(Path, "stat", lambda *_, **__: status)
        patch.setattr("time.time", lambda: 100.25)
        patch.setattr("time.sleep", waits.append)
        stage.stamps([file])
    assert waits == [0.75]
