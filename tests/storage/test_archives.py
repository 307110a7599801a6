"""When an archive is downloaded, reused or refused."""

import base64
import logging
import resource
import shutil
import subprocess
import sys
import traceback

import pytest

from gprep.errors import DownloadError, UsageError
from gprep.storage import retry
from gprep.storage.archives import download, probe
from gprep.storage.receipts import discard, file_sha256, recorded_sha256
from gprep.storage.urls import redact
from tests.support.downloads import MIB, names, sha256, write_zip

OTHER = "ab" * 32


def test_a_finished_download_needs_no_request(server, url, target, remote):
    assert recorded_sha256(target) is None
    digest = download(url, target)
    server.behave()
    assert download(url, target) == download(url, target, sha256=digest.upper()) == sha256(remote)
    assert recorded_sha256(target) == file_sha256(target) == digest
    assert server.requests == []


def test_reuse_imports_no_network_or_lock_library(url, target):
    download(url, target)
    script = (
        "import sys, pathlib; from gprep.storage.archives import download;"
        "download(sys.argv[1], pathlib.Path(sys.argv[2]));"
        "print({'requests', 'urllib3', 'filelock'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, url, target], text=True) == "set()\n"


def test_a_new_pin_downloads_again(url, target, remote):
    download(url, target)
    newer = write_zip(remote, 1000, seed=1)
    assert download(url, target, sha256=newer) == sha256(target) == recorded_sha256(target) == newer


def test_a_wrong_pin_costs_nothing_that_was_there(url, target):
    digest = download(url, target)
    with pytest.raises(DownloadError, match=f"SHA-256 is {digest}, expected {OTHER}"):
        download(url, target, sha256=OTHER)
    assert recorded_sha256(target) == sha256(target) == digest


@pytest.mark.parametrize("options", [{"sha256": "abc"}, {"sha256": ""}, {"sha256": "g" * 64}, {"connections": 0}])
def test_bad_arguments_are_refused_before_any_request(server, url, target, options):
    with pytest.raises(UsageError, match=r"not a SHA-256|at least 1"):
        download(url, target, **options)
    assert server.requests == []


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ({"html": True}, "an HTML page"),
        ({"truncate": 3 * MIB}, "cut short"),
        ({"truncate": 0}, "empty"),
        ({"truncate": 0, "ranges": False}, "empty"),
        ({"drop_after": MIB, "ranges": False, "framing": "close"}, "cut short"),
        ({"flip": 1}, "not a zip archive: it begins with"),
        ({"flip": -25}, "damaged zip archive"),
        ({"flip": 3 * MIB}, "its SHA-256 is"),
    ],
    ids=str,
)
def test_wrong_content_is_named_and_the_next_run_heals(server, url, target, remote, faults, cause):
    server.behave(**faults)
    with pytest.raises(DownloadError, match=cause):
        download(url, target, sha256=sha256(remote))
    assert names(target.parent) == []
    server.behave()
    assert download(url, target) == sha256(target) == sha256(remote)


@pytest.mark.parametrize("over_a_download", [False, True])
def test_an_archive_placed_by_hand_is_used_and_never_touched(server, url, target, over_a_download):
    if over_a_download:
        download(url, target)
        server.behave()
    digest = write_zip(target, 1000, seed=1)
    assert download(url, target) == download(url, target, sha256=digest) == digest
    with pytest.raises(DownloadError, match=f"expected {OTHER}.*by hand"):
        download(url, target, sha256=OTHER)
    assert recorded_sha256(target) is None
    assert not discard(target)
    assert sha256(target) == digest
    assert server.requests == []


def test_a_link_placed_by_hand_is_used(server, url, target, remote):
    target.parent.mkdir(parents=True)
    target.symlink_to(remote)
    assert download(url, target) == sha256(remote)
    remote.unlink()
    with pytest.raises(DownloadError, match="No such file"):
        download(url, target)
    assert target.is_symlink()
    assert server.requests == []


def test_a_bad_file_placed_by_hand_is_named_and_kept(url, target, remote):
    target.parent.mkdir(parents=True)
    target.write_bytes(remote.read_bytes()[:1000])
    with pytest.raises(DownloadError, match=r"cut short.*by hand"):
        download(url, target)
    assert target.stat().st_size == 1000


def test_an_archive_placed_during_the_download_is_not_replaced(server, url, target, monkeypatch):
    placed = []
    monkeypatch.setattr(retry.Backoff, "wait", lambda *_: placed.append(write_zip(target, 1000, seed=1)))
    server.behave(status=503, times=1)
    assert [download(url, target)] == [sha256(target)] == placed
    assert names(target.parent) == ["data.zip"]


def test_too_little_disk_is_reported_before_the_work(server, url, target):
    target.parent.mkdir(parents=True)
    server.behave(claim_size=2 * shutil.disk_usage(target.parent).total)
    with pytest.raises(DownloadError, match=r"Not enough disk space for data.zip: it needs .* free"):
        download(url, target)
    assert len(server.requests) == 1
    assert names(target.parent) == []


def test_a_write_that_fails_is_named_and_the_next_run_heals(server, url, target, remote):
    server.behave(ranges=False, framing="chunked")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, limits[1]))
    try:
        with pytest.raises(DownloadError, match=r"data\.zip: File too large"):
            download(url, target)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert download(url, target) == sha256(remote)


def test_a_folder_that_cannot_be_made_is_named(url, remote):
    with pytest.raises(DownloadError, match="Not a directory"):
        download(url, remote / "downloads" / "data.zip")


def test_credentials_reach_the_server_and_nothing_else(server, target, caplog):
    caplog.set_level(logging.INFO, "gprep")
    url = f"{server.url.replace('//', '//me:hunter2@')}/data.zip?token=hunter3"
    server.behave(claim_size=5 * MIB)
    with pytest.raises(DownloadError) as error:
        download(url, target)
    assert {request.headers["Authorization"] for request in server.requests} == {
        f"Basic {base64.b64encode(b'me:hunter2').decode()}"
    }
    assert "hunter" not in caplog.text + "".join(traceback.format_exception(error.value))
    assert "data.zip.gprep-progress" in names(target.parent)
    assert not any(b"hunter" in path.read_bytes() for path in target.parent.iterdir())


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:secret@host:8080/a.zip", "https://host:8080/a.zip"),
        ("https://token@host/a.zip?signature=secret", "https://host/a.zip"),
        ("https://me:s@c/r?t@host/a.zip", "https://host/a.zip"),
        ("https://host:8080/data@main/a.zip", "https://host:8080/data@main/a.zip"),
        ("http://[::1]:8080/data@main/a.zip", "http://[::1]:8080/data@main/a.zip"),
        ("/data/me@work/a.zip", "/data/me@work/a.zip"),
    ],
)
def test_redact(url, shown):
    assert redact(url) == shown


def test_probe_gives_the_size_for_a_few_bytes(server, url, remote, root):
    assert probe(url) == remote.stat().st_size
    assert server.sent <= 512
    server.behave(ranges=False)
    assert probe(url) == remote.stat().st_size
    server.behave(ranges=False, framing="chunked")
    assert probe(url) is None
    assert not root.exists()


@pytest.mark.parametrize(
    ("faults", "cause"), [({"status": 404}, "404"), ({"status": 503}, "503"), ({"html": True}, "HTML")]
)
def test_probe_names_a_failure(server, url, faults, cause):
    server.behave(**faults)
    with pytest.raises(DownloadError, match=f"(?s){cause}.*offline"):
        probe(url)
