import gc
import shutil

import pytest

import gprep
from gprep.pipeline.workspace import workspace
from gprep.steps.dedup import Dedup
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


@pytest.mark.parametrize("fetched", [False, True])
def test_what_prepare_and_run_made_stays(fetched, tmp_path):
    if fetched:
        gprep.fetch("demo")
    prepared = gprep.prepare("demo").path
    (tmp_path / "recipe.toml").write_text(f'[source]\npath = "{prepared}"\n[[steps]]\nname = "cast"\n')
    ran = gprep.run(tmp_path / "recipe.toml").path
    between = gprep.split(ran).path
    gprep.normalize(between)
    gc.collect()
    assert list(gprep.clean()) == [between]


def test_what_was_prepared_before_roots_recorded_it_stays_until_it_is_removed(root, tmp_path, monkeypatch):
    (file := tmp_path / "g.csv").write_text("0,1\n1,2\n2,0\n")
    with monkeypatch.context() as earlier:
        earlier.setattr(Dedup, "version", 2)
        prepared = gprep.prepare(gprep.import_(file).path).path
    gprep.reorder(prepared, by="degree")
    shutil.rmtree(root / ".gprep")
    gc.collect()
    assert prepared not in gprep.clean()
    newer = gprep.prepare(file).path
    gc.collect()
    assert {prepared, newer} <= gprep.remove("g").keys()


@pytest.fixture
def namesakes(tmp_path):
    """Two imports called "edges", and a result made from the first."""
    files = [tmp_path / folder / "edges.csv" for folder in "ab"]
    for file in files:
        file.parent.mkdir()
        file.write_text("0,1\n")
    paths = [gprep.import_(file).path for file in files]
    paths.append(gprep.dedup(paths[0]).path)
    gc.collect()
    return dict(zip(paths, [*files, files[0]], strict=True))


def test_list_shows_each_source(namesakes, root):
    def sources():
        return {entry["path"]: entry["source"] for entry in invoke_json("list")["local"]}

    assert sources() == {str(path): str(file) for path, file in namesakes.items()}
    assert all(str(file) in invoke("list").stdout for file in namesakes.values())
    shutil.rmtree(root / ".gprep")
    assert set(sources().values()) == {"edges.csv"}


def test_remove_takes_a_name_only_if_it_means_one_source(namesakes, root):
    first, second, derived = namesakes
    said = invoke("remove", "edges", code=2).stderr
    assert all(f"{path} (from {file})" in said for path, file in namesakes.items())
    invoke("remove", second)
    planned = invoke_json("remove", "edges", "--dry-run")
    assert set((root / "edges").iterdir()) == {first, derived}
    assert invoke_json("remove", "edges")["removed"] == planned["removed"]
    assert not (root / "edges").exists() and all(file.exists() for file in namesakes.values())
    assert "There is no dataset 'edges'" in invoke("remove", "edges", code=1).stderr


def test_remove_takes_nothing_that_is_open_or_not_gpreps(chain, tmp_path):
    elsewhere = gprep.dedup(chain[0], out=tmp_path / "elsewhere").path
    (chain[0].parent / "dedup-000000000000").symlink_to(elsewhere)
    in_use = gprep.open(chain[2])
    before = {*tmp_path.rglob("*.npy")}
    assert "a job may be using" in invoke("remove", "demo", code=1).stderr
    del in_use
    gc.collect()
    (chain[3] / "notes.txt").write_text("mine")
    assert "did not write" in invoke("remove", "demo", code=1).stderr
    for path in (elsewhere, tmp_path, chain[0].parent, chain[0].parent / "dedup-000000000000"):
        assert "removes nothing else" in invoke("remove", path, code=2).stderr
    assert {*tmp_path.rglob("*.npy")} == before
    (chain[3] / "notes.txt").unlink()
    invoke("remove", "demo@latest")
    assert [path.exists() for path in chain] == [True, True, True, False]
