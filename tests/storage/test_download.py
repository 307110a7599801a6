"""Whatever the server does, the archive arrives whole or the error says why."""

import os
import socket
import subprocess
import time
from contextlib import nullcontext
from email.utils import formatdate
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gprep import progress
from gprep.errors import DownloadError
from gprep.storage import retry, web
from gprep.storage.archives import download
from gprep.storage.receipts import discard
from tests.support.downloads import MIB, names, sha256, starts, write_zip
from tests.support.resources import nothing_left
from tests.support.server import serve


def fetch(url, target, remote, **options):
    assert download(url, target, **options) == sha256(remote)
    assert target.read_bytes() == remote.read_bytes()
    assert names(target.parent) == ["data.zip", "data.zip.gprep-receipt"]


def abandon(server, url, target, **faults):
    """Leave the first MiB of a download behind."""
    server.behave(drop_after=MIB, **faults)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(DownloadError, match="again to continue"):
        patch.setattr(retry.Backoff, "wait", give_up)
        download(url, target, connections=1)


def give_up(backoff, error, attempts):
    raise retry.NetworkError(error.url, error.cause)


@pytest.fixture
def closed_port():
    """A loopback port that is ours, and refuses connections."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


@pytest.mark.parametrize("connections", [1, 4])
@pytest.mark.parametrize(
    "faults",
    [
        {},
        {"drop_after": 300_000},
        {"drop_after": 2, "times": 2},
        {"drop_after": 300_000, "etag": "weak"},
        {"drop_after": 300_000, "etag": None, "last_modified": False},
        {"drop_after": 300_000, "framing": "chunked"},
        {"drop_after": 300_000, "framing": "close"},
        {"hang_up": True, "times": 5},
        {"hang_up": True, "after": 1, "times": 5},
        {"status": 500, "times": 5},
        {"status": 429, "after": 1, "times": 5},
        {"ranges": False},
        {"ranges": False, "after": 1},
        {"ranges": False, "framing": "chunked"},
        {"ranges": False, "framing": "close"},
        {"max_range": 300_000},
        {"max_connections": 1, "rate": 40 * MIB},
        {"etag": "unstable"},
    ],
    ids=str,
)
def test_the_archive_arrives_whole(server, url, target, remote, faults, connections):
    server.behave(**faults)
    fetch(url, target, remote, connections=connections)


@given(connections=st.integers(1, 9), drop_after=st.integers(200_000, 5 * MIB), largest=st.integers(200_000, 2 * MIB))
def test_any_division_and_any_drop_give_the_same_bytes(server, url, target, remote, connections, drop_after, largest):
    server.behave(drop_after=drop_after)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(web, "SMALLEST_PIECE", 1000)
        patch.setattr(web, "LARGEST_PIECE", largest)
        fetch(url, target, remote, connections=connections)
    assert discard(target)


def test_pieces_share_a_few_kept_connections(server, url, target, remote, monkeypatch):
    monkeypatch.setattr(web, "LARGEST_PIECE", MIB // 4)
    fetch(url, target, remote, connections=3)
    assert len(set(starts(server))) == len(server.requests) == 18
    # The first request is open-ended, so its connection is closed where its piece ends.
    assert len({request.port for request in server.requests}) in (3, 4)


def test_a_small_archive_takes_one_request(server, url, target, remote):
    write_zip(remote, MIB)
    fetch(url, target, remote)
    assert starts(server) == [0]


def test_progress_is_reported_against_the_size(server, url, target, remote, monkeypatch):
    totals, amounts = [], []
    monkeypatch.setattr(
        progress, "_tracker", lambda _, total, unit: totals.append(total) or nullcontext(amounts.append)
    )
    fetch(url, target, remote)
    assert totals == [sum(amounts)] == [remote.stat().st_size]


def test_a_dropped_connection_resumes_at_the_next_byte(server, url, target, remote):
    server.behave(drop_after=1_000_003, times=2)
    fetch(url, target, remote, connections=1)
    assert starts(server) == [0, 1_000_003, 2_000_006]
    assert server.sent == remote.stat().st_size
    assert server.requests[1].headers["If-Range"].startswith('"')


def test_a_stall_times_out_and_resumes(server, url, target, remote, monkeypatch):
    monkeypatch.setattr(web, "STALL_TIMEOUT", 0.5)
    server.behave(stall_after=70_001, times=1)
    fetch(url, target, remote, connections=1)
    assert starts(server)[:2] == [0, 70_001]


@pytest.mark.parametrize("etag", ["strong", "weak", None])
def test_the_next_run_continues(server, url, target, remote, etag):
    abandon(server, url, target, etag=etag)
    assert not target.exists()
    server.behave(etag=etag)
    fetch(url, target, remote)
    assert min(starts(server)) == MIB
    assert {request.status for request in server.requests} == {206}
    assert {"If-Range" in request.headers for request in server.requests} == {etag != "weak"}


@pytest.mark.parametrize("faults", [{}, {"if_range": False}, {"etag": None}, {"etag": "weak"}], ids=str)
@pytest.mark.parametrize("size", [4 * MIB, 1000, 5 * MIB])
def test_a_file_that_changed_between_runs_starts_again(server, url, target, remote, faults, size):
    os.utime(remote, (1e9, 1e9))
    abandon(server, url, target, **faults)
    write_zip(remote, size, seed=1)
    server.behave(**faults)
    fetch(url, target, remote)


@pytest.mark.parametrize("connections", [1, 4])
def test_a_file_that_changes_during_a_run_starts_again(server, url, target, remote, connections, monkeypatch):
    newer = remote.with_name("newer.zip")
    write_zip(newer, 4 * MIB, seed=1)
    os.utime(newer, (2e9, 2e9))
    monkeypatch.setattr(retry.Backoff, "wait", lambda *_: newer.exists() and newer.replace(remote))
    server.behave(drop_after=1000, times=1)
    fetch(url, target, remote, connections=connections)
    assert not newer.exists()


def test_a_server_that_ignores_range_starts_again(server, url, target, remote):
    abandon(server, url, target)
    server.behave(ranges=False)
    fetch(url, target, remote)
    assert [(request.status, request.sent) for request in server.requests] == [(200, remote.stat().st_size)]


def test_another_mirror_does_not_continue_the_first(server, url, target, remote):
    abandon(server, url, target)
    server.behave()
    fetch(f"{server.url}/elsewhere/data.zip", target, remote)
    assert starts(server)[0] == 0


@pytest.mark.parametrize("suffix", [".gprep-part", ".gprep-progress"])
@pytest.mark.parametrize("content", [None, b"", b"\xff{"])
def test_damaged_leftovers_are_not_trusted(server, url, target, remote, suffix, content):
    abandon(server, url, target)
    leftover = target.with_name(target.name + suffix)
    leftover.unlink() if content is None else leftover.write_bytes(content)
    server.behave()
    fetch(url, target, remote)


def test_a_login_page_does_not_displace_half_an_archive(server, url, target, remote):
    abandon(server, url, target)
    server.behave(html=True)
    with pytest.raises(DownloadError, match="HTML page"):
        download(url, target)
    server.behave()
    fetch(url, target, remote)
    assert min(starts(server)) == MIB


@pytest.mark.parametrize(
    ("faults", "cause", "requests"),
    [
        ({"status": 404}, "HTTP 404 Not Found", 1),
        ({"status": 403}, "HTTP 403 Forbidden", 1),
        ({"status": 503}, r"HTTP 503 Service Unavailable \(tried 8 times\)", 8),
        ({"status": 429, "retry_after": 7200}, "HTTP 429 .* wait of 120 minutes", 1),
        ({"hang_up": True}, "connection was dropped", 8),
        ({"ranges": False, "drop_after": 1000}, "cut short, 4,193,422 bytes before its end", 8),
        ({"claim_size": 5 * MIB}, "cut short", 8),
    ],
    ids=str,
)
def test_a_failure_is_named_with_the_ways_to_work_offline(server, url, target, faults, cause, requests):
    server.behave(**faults)
    with pytest.raises(DownloadError, match=cause) as error:
        download(url, target, connections=1)
    assert all(part in str(error.value) for part in (url, str(target), "--mirror", "gprep import"))
    assert len(server.requests) == requests
    assert not target.exists()


def test_a_server_that_fails_every_connection_is_given_up(server, url, target):
    server.behave(claim_size=9 * MIB)
    with pytest.raises(DownloadError, match="cut short"):
        download(url, target)


def test_an_endless_stall_is_named(server, url, target, monkeypatch):
    monkeypatch.setattr(web, "STALL_TIMEOUT", 0.2)
    monkeypatch.setattr(retry, "ATTEMPTS", 2)
    server.behave(stall_after=0)
    with pytest.raises(DownloadError, match="timed out"):
        download(url, target)


def test_a_refused_connection_fails_soon_and_leaves_nothing(closed_port, target):
    with pytest.raises(DownloadError, match=r"Connection refused \(tried 3 times\)"):
        download(f"http://127.0.0.1:{closed_port}/data.zip", target)
    assert names(target.parent) == []


@pytest.mark.parametrize("url", ["data.zip", "ftp://127.0.0.1/data.zip", "http://", "http://127.0.0.1:port/data.zip"])
def test_an_invalid_url_is_named(url, target):
    with pytest.raises(DownloadError, match="not a valid http"):
        download(url, target)


@pytest.fixture
def sleeps(monkeypatch):
    """The waits between attempts, which are not waited."""
    asked, create = [], retry.Backoff.__init__
    monkeypatch.setattr(retry.Backoff, "__init__", lambda backoff, *_: create(backoff, asked.append))
    monkeypatch.setattr("gprep.storage.download.time", SimpleNamespace(monotonic=lambda: time.monotonic() + sum(asked)))
    return asked


def test_each_wait_is_about_twice_the_last(server, url, target, remote, sleeps, monkeypatch):
    monkeypatch.setattr(retry, "FIRST_DELAY", 1)
    server.behave(status=503, times=5)
    fetch(url, target, remote)
    assert all(least <= wait <= 1.25 * least for wait, least in zip(sleeps, [1, 2, 4, 8, 16], strict=True))


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_sets_the_wait(server, url, target, remote, sleeps, as_date):
    server.behave(status=429, times=1, retry_after=formatdate(time.time() + 300, usegmt=True) if as_date else 300)
    fetch(url, target, remote)
    assert sleeps == [pytest.approx(300, abs=30)]


def test_retry_after_holds_back_the_piece_from_every_connection(server, url, target, remote):
    server.behave(status=503, retry_after=1, after=1, times=1)
    fetch(url, target, remote)
    piece = server.requests[1].headers["Range"]
    refused, again = (request for request in server.requests if request.headers["Range"] == piece)
    assert again.time - refused.time >= 1


def test_redirects_are_followed_with_their_ranges(server, target, remote):
    with serve(remote.parent, redirect=server.url) as front:
        fetch(f"{front.url}/data.zip", target, remote)
    assert sorted(starts(server)) == sorted(starts(front))
    assert [request.status for request in server.requests] == [206] * 4


def test_a_redirect_loop_is_named(server, url, target):
    server.behave(redirect=server.url)
    with pytest.raises(DownloadError, match="redirects in a loop"):
        download(url, target)


def test_proxy_variables_are_respected(server, target, remote, closed_port, monkeypatch):
    behind = f"http://127.0.0.1:{closed_port}/data.zip"
    monkeypatch.setenv("http_proxy", server.url)
    fetch(behind, target, remote)
    assert {request.path for request in server.requests} == {behind}

    discard(target)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with pytest.raises(DownloadError, match="Connection refused"):
        download(behind, target)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxys_refusal_is_shown(scheme, server, target, closed_port, monkeypatch):
    monkeypatch.setenv(f"{scheme}_proxy", server.url)
    server.behave(status=407)
    with pytest.raises(DownloadError, match="the proxy answered HTTP 407 Proxy Authentication Required"):
        download(f"{scheme}://127.0.0.1:{closed_port}/data.zip", target)
    assert len(server.requests) == 1


def test_a_dead_proxy_is_named_without_its_password(url, target, closed_port, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://me:hunter2@127.0.0.1:{closed_port}")
    with pytest.raises(DownloadError, match="proxy failed: Connection refused") as error:
        download(url, target)
    assert "hunter2" not in str(error.value)


def test_tls_is_verified(tmp_path, target, remote, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    with serve(remote.parent, tls=(certificate, key)) as server:
        with pytest.raises(DownloadError, match=r"certificate failed verification \(self.signed.*REQUESTS_CA_BUNDLE"):
            download(f"{server.url}/data.zip", target)
        assert server.requests == []

        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
        server.behave(drop_after=700_000)
        fetch(f"{server.url}/data.zip", target, remote)


def test_no_thread_outlives_a_download_or_its_interruption(server, url, target, remote, monkeypatch):
    amounts = []

    def interrupt_once_stalled(amount):
        amounts.append(amount)
        if sum(amounts) == 4 * 70_001:
            raise KeyboardInterrupt

    server.behave(stall_after=70_001)
    with monkeypatch.context() as patch, nothing_left(), pytest.raises(KeyboardInterrupt):
        patch.setattr(progress, "_tracker", lambda *_: nullcontext(interrupt_once_stalled))
        download(url, target)
    server.behave()
    with nothing_left():
        fetch(url, target, remote)
