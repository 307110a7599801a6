"""Fetching as a whole: where an archive comes from, and what happens when it is wrong."""

import gzip
import hashlib
import shutil
import signal
import subprocess
import time
import zipfile

import pytest

import gprep
from tests.support import archives
from tests.support.cli import COMMAND, invoke, invoke_json, shell
from tests.support.datasets import file_bytes
from tests.support.server import serve

NAME = "ogbn-arxiv"


@pytest.fixture
def archive(tmp_path):
    archives.write_entry(NAME, tmp_path)
    return tmp_path / "mirror/arxiv.zip"


@pytest.fixture
def server(archive):
    with serve(archive.parent) as server:
        yield server


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


def test_demo_has_its_planted_duplicates():
    dataset = gprep.fetch("demo")
    assert (dataset.num_nodes, dataset.num_edges, gprep.dedup(dataset).num_edges) == (10_000, 101_000, 100_000)


def test_the_digest_is_recorded_and_can_be_pinned(archive, server, root):
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    with pytest.raises(gprep.DownloadError, match=digest):
        gprep.fetch(NAME, mirror=server.url, sha256="0" * 64)
    assert not list(root.glob("*/fetch-*"))
    assert gprep.fetch(NAME, mirror=server.url).report["sha256"] == digest
    assert gprep.fetch(NAME, mirror=server.url, sha256=digest.upper()).report["sha256"] == digest
    with pytest.raises(gprep.GprepError, match=digest):
        gprep.fetch(NAME, mirror=archive.parent, sha256="0" * 64)


def test_a_second_fetch_needs_no_server(server):
    first = gprep.fetch(NAME, mirror=server.url)
    server.behave(status=404)
    server.requests.clear()
    assert gprep.fetch(NAME, mirror=server.url).path == first.path
    assert not server.requests


@pytest.mark.parametrize(
    ("fault", "message"), [({"html": True}, "web page|HTML"), ({"truncate": 900}, "zip"), ({"flip": None}, "damaged")]
)
def test_wrong_content_is_never_published_and_the_next_run_heals(fault, message, archive, server, root):
    with zipfile.ZipFile(archive) as file:
        member = file.getinfo("arxiv/raw/edge.csv.gz")
    server.behave(**({"flip": member.header_offset + 80} if "flip" in fault else fault))
    with pytest.raises(gprep.GprepError, match=message):
        gprep.fetch(NAME, mirror=server.url)
    assert not list(root.glob("*/fetch-*"))
    server.behave()
    assert gprep.fetch(NAME, mirror=server.url).num_edges == 36


def test_any_flipped_byte_is_caught_or_changes_nothing(archive, tmp_path):
    good, content = file_bytes(gprep.import_(archive, name=NAME)), archive.read_bytes()
    caught = 0
    for place in range(0, len(content), 23):
        archive.write_bytes(content[:place] + bytes([content[place] ^ 0x55]) + content[place + 1 :])
        try:
            assert file_bytes(gprep.import_(archive, name=NAME, force=True)) == good, place
        except gprep.DataError:
            caught += 1
    assert caught > 50


def test_several_jobs_download_once_even_if_the_first_is_killed(archive, server):
    server.behave(stall_after=500)
    command = [*COMMAND, "fetch", NAME, "--mirror", server.url, "--connections", "1"]
    first = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    while server.sent < 500 and first.poll() is None:
        time.sleep(0.02)
    others = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) for _ in range(2)]
    for job in others:
        assert b"Waiting for another job" in job.stderr.readline()
    first.send_signal(signal.SIGKILL)
    first.wait()
    server.behave()
    assert len({job.communicate()[0] for job in others}) == 1
    assert [job.returncode for job in others] == [0, 0]
    assert server.sent < 2 * archive.stat().st_size


@pytest.mark.parametrize("place", ["downloads/arxiv.zip", "arxiv.zip", "ogbn_arxiv"])
def test_what_is_placed_by_hand_is_used_and_left_alone(place, archive, server, root, tmp_path):
    (root / place).parent.mkdir(parents=True)
    shutil.copy(archive, root / place) if ".zip" in place else shutil.copytree(
        tmp_path / "unpacked/arxiv", root / place
    )
    before = {path: state for path, state in snapshot(root).items() if path.is_relative_to(root / place)}
    assert gprep.fetch(NAME, mirror=server.url).num_edges == 36
    gprep.clean(downloads=True)
    assert not server.requests
    assert {path: state for path, state in snapshot(root).items() if path.is_relative_to(root / place)} == before


def test_a_folder_is_a_mirror(archive, monkeypatch):
    monkeypatch.setenv("GPREP_MIRROR", str(archive.parent))
    assert gprep.fetch(NAME).num_edges == 36
    with pytest.raises(gprep.DownloadError, match=r"has no mag\.zip"):
        gprep.fetch("ogbn-mag")


def test_a_failure_says_how_to_work_offline(server, root):
    message = invoke("fetch", "ogbn-mag", "--mirror", server.url, code=1).stderr
    assert "404" in message
    assert f"place the archive at {root}/downloads/mag.zip" in message


def test_a_dry_run_tells_the_size_and_writes_nothing(archive, server, root):
    facts = invoke_json("fetch", NAME, "--mirror", server.url, "--dry-run")
    assert (facts["source"], facts["download_bytes"]) == (f"{server.url}/arxiv.zip", archive.stat().st_size)
    assert server.url in invoke("fetch", NAME, "--mirror", server.url, "--dry-run").stdout
    assert not root.exists()


def test_too_little_disk_is_reported_before_the_work(archive, monkeypatch):
    monkeypatch.setattr("gprep.engine.space.free_space", lambda path: 100)
    with pytest.raises(gprep.GprepError, match=r"needs at least .* only 100 B is free"):
        gprep.fetch(NAME, mirror=archive.parent)


def test_neither_the_catalogue_nor_an_evaluator_starts_ogbs_version_check(archive):
    script = (
        "import sys, gprep\n"
        "class Refuse:\n"
        "    def find_spec(self, name, *_): assert name != 'outdated'\n"
        "sys.meta_path.insert(0, Refuse())\n"
        f"dataset = gprep.fetch('{NAME}', mirror='{archive.parent}')\n"
        "assert 'ogb' not in sys.modules and 'torch' not in sys.modules\n"
        "labels = dataset[0].node['label'][:]\n"
        "print(dataset.evaluator().eval({'y_true': labels, 'y_pred': labels}))\n"
    )
    assert shell("python -", stdin=None, input=script).stdout == "{'acc': 1.0}\n"


def test_results_follow_the_archive_when_it_changes(archive, server, tmp_path):
    def digests(**options):
        return {step(NAME, mirror=server.url, **options).report["sha256"] for step in (gprep.prepare, gprep.fetch)}

    (old,) = digests()
    shutil.rmtree(tmp_path / "unpacked")
    archives.write_entry(NAME, tmp_path, seed=1)
    new = hashlib.sha256(archive.read_bytes()).hexdigest()
    gprep.clean(downloads=True)
    assert digests() == {old}
    assert gprep.fetch(NAME, mirror=server.url, force=True).report["sha256"] == new
    assert digests() == digests(sha256=new) == digests(out=tmp_path / "out") == {new}
    assert digests(sha256=old) == {old}
    with pytest.raises(gprep.DownloadError, match=old):
        gprep.fetch(NAME, mirror=server.url, sha256=old, out=tmp_path / "out")


def test_prepare_uses_what_was_imported_under_the_name(archive):
    imported = gprep.import_(archive, name=NAME)
    assert gprep.prepare(NAME).report["sha256"] == imported.report["sha256"]


def test_an_intact_download_that_does_not_convert_is_kept(archive, server, root):
    with zipfile.ZipFile(archive, "a") as file:
        file.writestr("arxiv/split/other/train.pt", b"no pickle")
    for _ in range(2):
        server.behave()
        with pytest.raises(gprep.DataError, match=r"not a whole torch\.save file"):
            gprep.fetch(NAME, mirror=server.url)
    assert not server.requests
    assert (root / "downloads/arxiv.zip").read_bytes() == archive.read_bytes()


def test_a_mirrors_query_stays_after_the_name(archive, server):
    dataset = gprep.fetch(NAME, mirror=f"{server.url}/?sig=abc/d")
    assert {request.path for request in server.requests} == {"/arxiv.zip?sig=abc/d"}
    assert "abc/d" not in (dataset.path / "manifest.json").read_text()


def test_the_manifest_holds_no_absolute_path(archive, tmp_path):
    for dataset in (gprep.fetch(NAME, mirror=archive.parent), gprep.import_(archive)):
        assert str(tmp_path) not in (dataset.path / "manifest.json").read_text()


def test_a_damaged_members_message_says_so_once(tmp_path):
    counts = {"raw/num-node-list.csv.gz": "2\n", "raw/num-edge-list.csv.gz": "1\n", "raw/edge.csv.gz": "0,1\n"}
    with zipfile.ZipFile(tmp_path / "graph.zip", "w") as archive:
        for name, text in counts.items():
            archive.writestr(f"graph/{name}", gzip.compress(text.encode()))
        archive.writestr("graph/notes.txt", "as written")
    (tmp_path / "graph.zip").write_bytes((tmp_path / "graph.zip").read_bytes().replace(b"as written", b"as altered"))
    with pytest.raises(gprep.DataError, match=r"^notes.txt is damaged in the archive: its CRC is \w+; expected \w+\.$"):
        gprep.import_(tmp_path / "graph.zip")
