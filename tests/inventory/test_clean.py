import gc
import shutil

import pytest

import gprep
from gprep.pipeline.workspace import workspace
from tests.support import archives
from tests.support.cli import invoke, invoke_json
from tests.support.server import serve


@pytest.fixture
def chain():
    """The paths of demo as fetched, deduplicated, as CSR and sharded."""
    paths = [gprep.fetch("demo").path]
    for step in (gprep.dedup, gprep.csr, lambda path: gprep.shard(path, count=2)):
        paths.append(step(paths[-1]).path)
    gc.collect()
    return paths


def used_bytes(root):
    return sum({path.stat().st_ino: path.stat().st_size for path in root.rglob("*") if path.is_file()}.values())


def test_intermediate_results_go_and_linked_bytes_count_once(chain, root):
    before = used_bytes(root)
    planned = invoke_json("clean", "--dry-run")
    assert used_bytes(root) == before
    done = invoke_json("clean")
    assert done["removed"] == planned["removed"]
    assert done["bytes"] == before - used_bytes(root) > 400_000
    assert set((root / "demo").iterdir()) == {chain[0], chain[3]}
    assert gprep.validate(chain[3]).num_edges == 100_000
    assert gprep.clean() == {}


def test_what_is_open_or_last_stays(chain):
    in_use = gprep.open(chain[1])
    invoke("validate", chain[2])
    assert gprep.clean() == {}
    assert in_use[0].edge_index.shape == (2, 100_000)


def test_a_result_stays_if_the_one_made_from_it_is_damaged(chain):
    next(chain[3].rglob("indices.npy")).unlink()
    assert list(gprep.clean()) == [chain[1]]


def test_a_result_of_an_earlier_version_of_a_file_is_not_intermediate(tmp_path):
    (file := tmp_path / "edges.txt").write_text("0 1\n")
    earlier = gprep.dedup(gprep.import_(file)).path
    file.write_text("0 1\n1 2\n")
    gprep.shard(gprep.dedup(gprep.import_(file)))
    gc.collect()
    assert earlier not in gprep.clean()


def test_only_what_gprep_wrote_goes(chain, root, tmp_path):
    elsewhere = shutil.move(chain[2], tmp_path / "elsewhere")
    chain[2].symlink_to(elsewhere)
    for path in (chain[1] / "notes.txt", root / "demo/.mine.gprep-tmp/notes.txt", root / "demo/dedup-000000000000/a"):
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    before = {*tmp_path.rglob("*")}
    assert gprep.clean(downloads=True) == {}
    assert {*tmp_path.rglob("*")} == before


def test_abandoned_work_goes_and_running_work_stays(root):
    with pytest.raises(KeyboardInterrupt), workspace(root / "a/fetch-0") as abandoned:
        (abandoned / "part").write_bytes(bytes(100))
        raise KeyboardInterrupt
    with workspace(root / "a/fetch-1") as running:
        assert gprep.clean() == {abandoned: 100}
        assert list((root / "a").iterdir()) == [running]


def test_archives_go_only_when_asked(tmp_path, root):
    archives.write_entry("ogbn-arxiv", tmp_path)
    with serve(tmp_path / "mirror") as server:
        dataset = gprep.fetch("ogbn-arxiv", mirror=server.url)
        assert gprep.clean() == {}
        assert root / "downloads/arxiv.zip" in gprep.clean(downloads=True)
        assert not list((root / "downloads").iterdir())
        assert gprep.fetch("ogbn-arxiv", mirror=server.url).path == dataset.path


def test_an_import_stays_though_its_name_has_moved_on():
    first = invoke("import", "-", stdin="0 1\n").stdout.strip()
    invoke("dedup", first)
    invoke("import", "-", stdin="1 2\n")
    gc.collect()
    assert gprep.clean() == {}
