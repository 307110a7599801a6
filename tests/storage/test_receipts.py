"""Several processes, killed processes, and which files may be removed."""

import json
import signal
from contextlib import ExitStack

import pytest

from gprep.errors import DownloadError
from gprep.storage import receipts
from gprep.storage.archives import download
from gprep.storage.part import PROGRESS, beside
from gprep.storage.receipts import discard, reclaimable, recorded_sha256
from tests.support.downloads import MIB, names, running, sha256, starts, wait_until, write_zip

SCRIPT = """
import logging, pathlib, signal, sys
from gprep.storage.archives import download
signal.signal(signal.SIGINT, signal.default_int_handler)  # Even if the tests run as a background job.
logging.basicConfig(level="INFO", format="%(message)s")
print(download(sys.argv[1], pathlib.Path(sys.argv[2])))
"""
STALL = 100_000


def wait_for_the_stall(target):
    note = beside(target, PROGRESS)

    def noted():
        missing = json.loads(note.read_text())["missing"] if note.exists() else []
        return len(missing) == 4 and missing[0][0] == STALL

    wait_until(noted)


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGINT])
def test_a_process_that_dies_is_continued(server, url, target, remote, death):
    server.behave(stall_after=STALL)
    with running("-c", SCRIPT, url, target) as process:
        wait_for_the_stall(target)
        process.send_signal(death)
        assert process.wait(timeout=15) == -death  # Sooner than a stalled connection would time out.
    assert not target.exists()
    server.behave()
    assert download(url, target) == sha256(target) == sha256(remote)
    assert min(starts(server)) == STALL
    assert names(target.parent) == ["data.zip", "data.zip.gprep-receipt"]


def test_waiting_processes_take_over_from_one_that_is_killed_and_download_once(server, url, target, remote):
    server.behave(stall_after=STALL, times=4)
    with ExitStack() as stack:
        first = stack.enter_context(running("-c", SCRIPT, url, target))
        wait_for_the_stall(target)
        others = [stack.enter_context(running("-c", SCRIPT, url, target)) for _ in range(3)]
        assert all("Waiting for another job" in other.stderr.readline() for other in others)
        first.kill()
        outputs = [other.communicate() for other in others]
    assert [stdout.strip() for stdout, _ in outputs] == [sha256(remote)] * 3
    assert sum("Downloading" in stderr for _, stderr in outputs) == 1
    assert starts(server).count(0) == 1


def test_a_death_just_before_publishing_costs_one_byte(server, url, target, remote, monkeypatch):
    def die(*args):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(receipts, "publish", die)
        download(url, target)
    server.behave()
    assert download(url, target) == sha256(target) == sha256(remote)
    assert starts(server) == [remote.stat().st_size - 1]


def test_discard_removes_a_download_and_its_receipt(url, target):
    assert not discard(target)
    download(url, target)
    assert discard(target)
    assert names(target.parent) == []
    assert recorded_sha256(target) is None


def test_reclaimable_gives_only_what_gprep_wrote(server, url, target):
    folder = target.parent
    assert list(reclaimable(folder, finished=True)) == []
    download(url, target)
    download(url, folder / "replaced.zip")
    write_zip(folder / "replaced.zip", 10)
    write_zip(folder / "placed.zip", 10)
    (folder / "browser.zip.part").touch()
    server.behave(claim_size=5 * MIB)
    with pytest.raises(DownloadError):
        download(url, folder / "half.zip")

    def listed(finished):
        return [sorted(path.name for path in files) for files in reclaimable(folder, finished=finished)]

    before = names(folder)
    abandoned = [["half.zip.gprep-part", "half.zip.gprep-progress"], ["replaced.zip.gprep-receipt"]]
    assert listed(False) == abandoned
    assert listed(True) == [["data.zip", "data.zip.gprep-receipt"], *abandoned]
    assert names(folder) == before


def test_reclaimable_skips_a_running_download_and_locks_the_rest(server, url, target):
    server.behave(stall_after=STALL)
    with running("-c", SCRIPT, url, target) as process:
        wait_for_the_stall(target)
        assert list(reclaimable(target.parent, finished=True)) == []
        process.kill()
        process.wait()
    for files in reclaimable(target.parent, finished=False):
        assert list(reclaimable(target.parent, finished=False)) == []
        for path in files:
            path.unlink()
    assert names(target.parent) == []
