"""Where an export goes, and what it may replace."""

import numpy as np
import pytest

import gprep
from gprep import DamagedError, UsageError
from gprep.engine.engine import Engine
from gprep.export.job import Export
from tests.support.datasets import change_array, stored, tiny_blocks


@pytest.fixture
def dataset(tmp_path):
    return stored(tmp_path, num_nodes=2, edge_index=[[0], [1]], node={"x": [1, 2]})


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_repeat_is_reused_unless_forced(dataset, root):
    folder = gprep.export(dataset, "csv")
    assert folder.is_relative_to(root / "exports") and (folder / "edges.csv").read_text() == "src,dst\n0,1\n"
    (folder / "edges.csv").rename(kept := root / "kept")
    (folder / "edges.csv").hardlink_to(kept)
    assert (gprep.export(dataset, "csv") / "edges.csv").samefile(kept)
    assert not (gprep.export(dataset, "csv", force=True) / "edges.csv").samefile(kept)


def test_an_export_replaces_an_earlier_one_and_restores_a_lost_file(dataset, tmp_path):
    gprep.export(dataset, "csv", out=tmp_path / "out")
    (gprep.export(dataset, "parquet", out=tmp_path / "out") / "nodes.parquet").unlink()
    folder = gprep.export(dataset, "parquet", out=tmp_path / "out")
    assert (folder, names(folder)) == (tmp_path / "out", ["edges.parquet", "export.json", "nodes.parquet"])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("notes.txt", "did not write notes.txt"),
        ("edges.csv", "edges.csv has changed"),
        ("export.json", "did not write"),
    ],
)
def test_nothing_of_the_users_is_overwritten(dataset, tmp_path, name, message):
    (gprep.export(dataset, "csv", out=tmp_path / "out") / name).write_text("mine")
    with pytest.raises(UsageError, match=message):
        gprep.export(dataset, "npz", out=tmp_path / "out", force=True)
    assert (tmp_path / "out" / name).read_text() == "mine"


def test_wrong_arguments_are_refused(dataset, tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(UsageError, match="an export is a folder"):
        gprep.export(dataset, "csv", out=tmp_path / "file")
    with pytest.raises(UsageError, match="overlaps the input"):
        gprep.export(dataset, "csv", out=dataset.path / "inside")
    with pytest.raises(UsageError, match="Did you mean parquet"):
        gprep.export(dataset, "parqet")


def test_damage_is_not_passed_on(dataset, tmp_path):
    change_array(dataset.path / "nodes/node/x.values.npy", 0, 9)
    with pytest.raises(DamagedError, match="was altered"):
        gprep.export(dataset, "csv", out=tmp_path / "empty" / "out")
    assert names(tmp_path / "empty") == []


def test_long_texts_make_short_blocks(tmp_path):
    texts = np.array(["x" * 60] * 4 + [""] * 60)
    dataset = stored(tmp_path, num_nodes=64, edge_index=[[0], [1]], node={"text": texts})
    with tiny_blocks(1024), Engine() as engine:
        job = Export(dataset._snapshot, "csv", tmp_path, engine, False)
        blocks = list(job.blocks("nodes", 64, job.sheets["node"].fields, lambda *span: span))
    assert blocks == [(0, 1), (1, 2), (2, 3), (3, 4), (4, 8), (8, 16), (16, 32), (32, 64)]
