"""Many files at once, which have no CRCs to fall back on."""

import gzip
import os
import random
import threading

import pytest

from gprep.errors import StorageError
from gprep.storage import retry
from gprep.storage.bucket import Bucket
from gprep.storage.download import download_files
from gprep.storage.store import RemoteFile, Version
from gprep.storage.web import Web
from tests.support.downloads import MIB, names, starts
from tests.support.resources import nothing_left
from tests.support.server import Handler

BUDGET = 64 * MIB
CONTENTS = {f"file {size}": random.Random(size).randbytes(size) for size in (0, 1, 1000, 5000, MIB, 3 * MIB)}
LARGE = f"file {3 * MIB}"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "copy"


@pytest.fixture
def web(server):
    for name, content in CONTENTS.items():
        (server.folder / name).write_bytes(content)
    return Web(server.url)


def wanted(folder, chosen=CONTENTS):
    return {folder / name: RemoteFile(name, Version(len(CONTENTS[name]), "1")) for name in chosen}


def held(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    "faults",
    [
        {},
        {"drop_after": 300_000},
        {"status": 503, "times": 5},
        {"ranges": False, "drop_after": 300_000, "times": 6},
        {"ranges": False, "framing": "chunked"},
        {"etag": "unstable"},
    ],
    ids=str,
)
def test_files_arrive_whole_from_a_web_server(server, web, folder, faults):
    server.behave(**faults)
    with nothing_left():
        download_files(web, wanted(folder), BUDGET)
    assert held(folder) == CONTENTS


@pytest.mark.parametrize("validators", [True, False])
def test_a_file_is_continued_only_if_a_change_would_show(server, web, folder, validators, monkeypatch):
    def give_up(backoff, error, attempts):
        raise retry.NetworkError(error.url, error.cause)

    faults = {} if validators else {"etag": None, "last_modified": False}
    server.behave(drop_after=1000, **faults)
    with monkeypatch.context() as patch, nothing_left(), pytest.raises(StorageError, match=f"{LARGE}: .*cut short"):
        patch.setattr(retry.Backoff, "wait", give_up)
        download_files(web, wanted(folder, [LARGE]), BUDGET)
    assert LARGE not in names(folder)
    server.behave(**faults)
    download_files(web, wanted(folder, [LARGE]), BUDGET)
    assert held(folder) == {LARGE: CONTENTS[LARGE]}
    assert min(starts(server)) == 1000 if validators else starts(server) == [0]


def test_a_finished_file_is_not_asked_for_again(server, web, folder):
    download_files(web, wanted(folder), BUDGET)
    (folder / "file 1000").unlink()
    server.behave()
    download_files(web, wanted(folder), BUDGET)
    assert [request.path for request in server.requests] == ["/file%201000"] and held(folder) == CONTENTS


def test_a_file_is_on_the_disk_before_it_has_its_name(web, folder, monkeypatch):
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.readlink(f"/proc/self/fd/{descriptor}")))  # noqa: PTH115
    download_files(web, wanted(folder), BUDGET)
    assert synced == {f"{folder}/{name}.gprep-part" for name in CONTENTS}


def test_a_file_that_is_stored_with_a_content_encoding_is_inflated(server, web, folder, monkeypatch):
    (server.folder / LARGE).write_bytes(gzip.compress(CONTENTS[LARGE], 1))
    reply = Handler.reply
    monkeypatch.setattr(
        Handler, "reply", lambda self, status, headers: reply(self, status, headers | {"Content-Encoding": "gzip"})
    )
    assert web.look(LARGE).size is None
    download_files(web, {folder / LARGE: RemoteFile(LARGE)}, BUDGET)
    assert held(folder) == {LARGE: CONTENTS[LARGE]}


def test_the_pieces_of_a_bucket_stay_within_the_budget(bucket, folder, monkeypatch):
    for name, content in CONTENTS.items():
        bucket.put(name, content)
    read, lock, in_flight, peaks = Bucket.read_range, threading.Lock(), [], []

    def counted(self, name, start, stop):
        with lock:
            in_flight.append(stop - start)
            peaks.append(sum(in_flight))
        data = read(self, name, start, stop)
        with lock:
            in_flight.remove(stop - start)
        return data

    monkeypatch.setattr(Bucket, "read_range", counted)
    monkeypatch.setattr(Bucket, "chunk_bytes", MIB // 4)
    with nothing_left():
        download_files(Bucket(bucket.url), wanted(folder), MIB)
    assert held(folder) == CONTENTS and MIB // 4 < max(peaks) <= MIB
