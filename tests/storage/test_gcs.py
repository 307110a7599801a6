"""What gcsfs does differently from s3fs, as its source has it. A stand-in takes the place of its client."""

import sys
import types
from concurrent.futures import CancelledError

import pytest

import gprep
from gprep.storage import bucket
from gprep.storage.bucket import Bucket


class StandIn:
    def __init__(self):
        self.sent = 0

    def info(self, path):
        raise OSError(f"Forbidden: b/{path}\nhunter2@example.org does not have storage.objects.get access.")

    cat_file = info

    def put_file(self, local, remote, mode, chunksize, callback):
        callback.set_size(10)
        while self.sent < 10:
            self.sent = min(self.sent + chunksize, 10)
            callback.absolute_update(self.sent)


@pytest.fixture
def client(monkeypatch):
    stand_in = StandIn()
    monkeypatch.setitem(sys.modules, "gcsfs", types.ModuleType("gcsfs"))
    monkeypatch.setattr(bucket, "_client", lambda scheme, module: stand_in)
    return stand_in


def test_an_upload_shows_its_progress(client, tmp_path):
    amounts = []
    assert Bucket("gs://b/x").upload("file", tmp_path, 4, 1, amounts.append)
    assert list(filter(None, amounts)) == [4, 4, 2]


def test_an_upload_stops_after_the_part_that_is_under_way(client, tmp_path):
    def stop(amount):
        if amount:
            raise CancelledError

    with pytest.raises(gprep.GprepError):
        Bucket("gs://b/x").upload("file", tmp_path, 4, 1, stop)
    assert client.sent == 4


def test_a_refusal_names_the_credentials(client):
    with pytest.raises(gprep.GprepError, match=r"refused \(HTTP 403\). Check GOOGLE_APPLICATION_CREDENTIALS") as caught:
        gprep.pull("gs://b/x")
    assert "hunter2" not in str(caught.value)
