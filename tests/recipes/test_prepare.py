import logging

import pytest

import gprep
from tests.support import archives
from tests.support.datasets import edge_list, file_bytes


def test_only_the_last_result_is_kept_and_it_equals_the_steps(root):
    dataset = gprep.prepare("demo", undirected=True, reorder=True, count=2)
    assert list((root / "demo").iterdir()) == [dataset.path]
    steps = gprep.shard(gprep.csr(gprep.reorder(gprep.dedup(gprep.fetch("demo"), undirected=True))), count=2)
    assert file_bytes(dataset) == file_bytes(steps)


def test_a_file_a_folder_a_dataset_and_an_imported_name_are_all_sources(tmp_path):
    (file := tmp_path / "mine.csv").write_text("1,2\n0,1\n0,1\n")
    folder = archives.write_tree(tmp_path / "folder", archives.plain())
    for source in (file, folder, gprep.import_(file), gprep.import_(file).path, "mine"):
        assert edge_list(gprep.prepare(source)[0]) == [(0, 1), (1, 2)]


def test_a_name_is_not_taken_for_the_folder_of_its_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert gprep.prepare("demo", root=".").path == gprep.prepare("demo", root=".").path


@pytest.mark.parametrize(("source", "message"), [("missing.csv", "does not exist"), ("ogbn-arxv", "Did you mean")])
def test_what_is_neither_is_named(source, message):
    with pytest.raises(gprep.GprepError, match=message):
        gprep.prepare(source)


def test_an_interrupted_run_continues_from_its_last_finished_stage(monkeypatch, caplog, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("gprep.pipeline.sharding.Shard.apply", interrupt)
        gprep.prepare("demo", count=3)
    with monkeypatch.context() as patch, caplog.at_level(logging.INFO, "gprep"):
        patch.setattr("gprep.ingest.demo.Demo.create", interrupt)
        patch.setattr("gprep.steps.dedup.Dedup.apply", interrupt)
        resumed = gprep.prepare("demo", count=3)
    assert "Continuing after csr" in caplog.text
    assert file_bytes(resumed) == file_bytes(gprep.prepare("demo", count=3, root=tmp_path / "other"))


def test_a_wrong_argument_loses_no_finished_stage(caplog):
    with pytest.raises(gprep.UsageError, match="edge attribute 'year'"):
        gprep.prepare("demo", keys=["year"])
    with caplog.at_level(logging.INFO, "gprep"):
        assert gprep.prepare("demo").num_edges == 100_000
    assert "Starting from" in caplog.text


@pytest.mark.parametrize("name", ["v1.2", "my/graph"])
def test_any_name_that_import_takes_can_be_used(name, tmp_path):
    (tmp_path / "edges.txt").write_text("0 1\n")
    gprep.import_(tmp_path / "edges.txt", name=name)
    assert gprep.prepare(name).num_edges == gprep.dedup(name).num_edges == 1
