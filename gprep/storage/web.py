"""Files on a web server: the request for a range, what the reply means, and why it failed."""

import http
import http.client
import re
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from urllib.parse import quote

import requests
import urllib3

from gprep.model.indexing import ceil_div
from gprep.readers.sniff import HEAD_BYTES
from gprep.storage.retry import Changed, NetworkError, Transient, Unreachable, parse_retry_after, retried
from gprep.storage.store import RemoteFile, Reply, Store, Version
from gprep.storage.urls import join, redact

CONNECT_TIMEOUT = 10
STALL_TIMEOUT = 20
# Below this, another connection costs more than it brings.
SMALLEST_PIECE = 1 << 20
# Pieces are taken in order, so a digest, which must follow the file in order, is never more than a round behind.
LARGEST_PIECE = 64 << 20

_TRANSIENT_STATUSES = {408, 425, 429, 500, 502, 503, 504, *range(520, 525)}
_PHRASES = {status.value: status.phrase for status in http.HTTPStatus}
# http.client gives a proxy's answer to CONNECT in no other form.
_TUNNEL_REFUSED = re.compile(r"Tunnel connection failed: (\d{3})")
_CONTENT_RANGE = re.compile(r"bytes (\d{1,18})-(\d{1,18})/(?:(\d{1,18})|\*)", re.IGNORECASE)

CheckStart = Callable[[Iterator[bytes]], Iterator[bytes]]


class NotFound(NetworkError):
    """The server has no such file."""


class Web(Store):
    """`check_start` is given each body that begins a file, before any of it is used. It raises, or returns the body."""

    chunk_bytes = 1 << 20

    def __init__(self, url: str, check_start: CheckStart = iter) -> None:
        self.url = redact(url)
        self._given = url
        self._check_start = check_start

    def version(self, name: str) -> Version:
        def ask() -> Version:
            # Not HEAD, which signed URLs refuse and which cannot tell a file from a login page.
            with self.connect() as client, client.open(RemoteFile(name), 0, HEAD_BYTES, None) as reply:
                return reply.version

        return retried(ask)

    def look(self, name: str) -> Version | None:
        with suppress(NotFound):
            return self.version(name)
        return None

    def read(self, name: str) -> bytes:
        def ask() -> bytes:
            with self.connect() as client, client.open(RemoteFile(name), None, None, None) as reply:
                return b"".join(reply.chunks)

        return retried(ask)

    def connect(self) -> "Client":
        return Client(self._given, self.shown, self._check_start)

    def piece_bytes(self, missing: int, connections: int) -> int:
        """Equal pieces, in a whole number of rounds, so that all connections end together."""
        connections = min(connections, missing // SMALLEST_PIECE)
        if connections < 2:
            return missing
        rounds = ceil_div(missing, connections * LARGEST_PIECE)
        return ceil_div(missing, connections * rounds)


class Client(requests.Session):
    """A connection, kept alive between requests."""

    def __init__(self, url: str, shown: Callable[[str], str], check_start: CheckStart) -> None:
        super().__init__()
        self._url, self._shown, self._check_start = url, shown, check_start
        # Ranges and lengths would otherwise count the bytes of an encoding.
        self.headers["Accept-Encoding"] = "identity"

    def prepare_request(self, request: requests.Request) -> requests.PreparedRequest:
        """requests would rewrite the escapes in a signature."""
        prepared = super().prepare_request(request)
        _, mark, query = self._url.partition("?")
        prepared.url = str(prepared.url).partition("?")[0] + mark + query
        return prepared

    @contextmanager
    def open(self, file: RemoteFile, start: int | None, stop: int | None, held: Version | None) -> Iterator[Reply]:
        """With no `start`, it asks for the whole file."""
        url, shown = join(self._url, quote(file.name)) if file.name else self._url, self._shown(file.name)
        headers = {} if start is None else {"Range": f"bytes={start}-{'' if stop is None else stop - 1}"}
        if held and held.validator:
            headers["If-Range"] = held.validator
        with _explained(shown):
            response = self.get(url, headers=headers, stream=True, timeout=(CONNECT_TIMEOUT, STALL_TIMEOUT))
        with response:
            reply = self._reply(response, start or 0, shown)
            yield reply._replace(chunks=self._check_start(reply.chunks)) if reply.start == 0 else reply

    def _reply(self, response: requests.Response, asked_start: int, url: str) -> Reply:
        status, headers = response.status_code, response.headers
        etag, modified = headers.get("ETag"), headers.get("Last-Modified")
        if status == 416 and asked_start == 0:
            return Reply(Version(0, etag, modified), 0, False, iter(()))
        if status == 416:
            raise Changed(url, "the file on the server has become shorter")
        if status in (401, 403) and "?" in self._url:
            raise NetworkError(url, f"the server answered HTTP {status} {_PHRASES[status]}; the URL may have expired")
        if status not in (200, 206):
            who = "the proxy" if status == http.HTTPStatus.PROXY_AUTHENTICATION_REQUIRED else "the server"
            raise _status_error(url, who, status, headers)

        start, size = 0, response.raw.length_remaining
        stop = size
        if status == 206:
            match = _CONTENT_RANGE.fullmatch(headers.get("Content-Range", "").strip())
            if not match:
                raise NetworkError(url, "the server sent part of the file without saying which part")
            start, stop, size = int(match[1]), int(match[2]) + 1, int(match[3]) if match[3] else None
        if headers.get("Content-Encoding", "").lower() in response.raw.CONTENT_DECODERS:
            # It is stored compressed, and the lengths are not those of the file that it inflates to.
            size = stop = None
        chunks = _chunks(response, url, None if stop is None else stop - start)
        ranged = status == 206 and size is not None
        return Reply(Version(size, etag, modified), start, ranged, chunks, partial(_interrupt, response))


def _chunks(response: requests.Response, url: str, length: int | None) -> Iterator[bytes]:
    """The body, in whatever amounts arrive, so that a stall or a drop loses nothing that came before it."""
    received = 0
    with _explained(url):
        # read1 hands over the very object that the socket filled; urllib3's readinto would copy it.
        while chunk := response.raw.read1(Web.chunk_bytes, decode_content=length is None):
            received += len(chunk)
            yield chunk
    if length is not None and received < length:
        raise Transient(url, f"the body was cut short, {length - received:,} bytes before its end")


def _interrupt(response: requests.Response) -> None:
    with suppress(OSError, RuntimeError, TypeError, ValueError):  # It has ended, or is being closed.
        response.raw.shutdown()


def _status_error(url: str, who: str, status: int, headers: Mapping[str, str]) -> NetworkError:
    cause = f"{who} answered HTTP {status} {_PHRASES.get(status, '')}".rstrip()
    if status in _TRANSIENT_STATUSES:
        return Transient(url, cause, parse_retry_after(headers.get("Retry-After", ""), headers.get("Date", "")))
    return NotFound(url, cause) if status == 404 else NetworkError(url, cause)


@contextmanager
def _explained(url: str) -> Iterator[None]:
    # The libraries' own messages are dropped, as they quote URLs and proxies with their passwords.
    try:
        yield
    except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
        raise _explain(url, error) from None


def _explain(url: str, error: BaseException) -> NetworkError:
    chain = [error]
    while (earlier := chain[-1].__cause__ or chain[-1].__context__) and earlier not in chain:
        chain.append(earlier)
    reason = next((link.strerror for link in reversed(chain) if isinstance(link, OSError) and link.strerror), None)

    for link in chain:
        if isinstance(link, ssl.SSLCertVerificationError):
            return NetworkError(
                url,
                f"the server's TLS certificate failed verification ({link.verify_message.rstrip('.')}); "
                "to trust a private authority, set REQUESTS_CA_BUNDLE to its certificate",
            )
    if isinstance(error, requests.TooManyRedirects):
        return NetworkError(url, "the server redirects in a loop")
    if isinstance(error, ValueError):
        return NetworkError(url, "the URL, a redirect or a proxy variable is not a valid http:// or https:// address")
    if isinstance(error, requests.Timeout):
        return Unreachable(url, "the request timed out with no answer")
    for link in chain:
        if refusal := _TUNNEL_REFUSED.match(str(link)):
            return _status_error(url, "the proxy", int(refusal[1]), {})
    if isinstance(error, requests.exceptions.ProxyError):
        return Unreachable(url, f"the proxy failed: {reason or 'it did not open a connection to the server'}")
    if isinstance(error, requests.exceptions.SSLError):
        return Unreachable(url, f"TLS failed: {reason}")
    if any(isinstance(link, urllib3.exceptions.NewConnectionError) for link in chain):
        return Unreachable(url, f"could not connect: {reason}")
    if any(isinstance(link, TimeoutError) for link in chain):
        return Transient(url, f"the server stalled: timed out after {STALL_TIMEOUT} s with no data")
    for link in chain:
        if isinstance(link, http.client.IncompleteRead):
            missing = f", {link.expected:,} bytes before its end" if link.expected else ""
            return Transient(url, f"the body was cut short{missing}")
    if isinstance(error, requests.RequestException | urllib3.exceptions.HTTPError):
        return Transient(url, f"the connection was dropped: {reason}" if reason else "the connection was dropped")
    return NetworkError(url, str(error))
