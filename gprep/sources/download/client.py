"""One HTTP request for a range of a file: what the reply means, and why it failed."""

import http
import http.client
import re
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import requests
import urllib3

from gprep.sources.download import verify
from gprep.sources.download.partial import Version
from gprep.sources.download.retry import Changed, NetworkError, Transient, Unreachable, parse_retry_after

CONNECT_TIMEOUT = 10
STALL_TIMEOUT = 20

_TRANSIENT_STATUSES = {408, 425, 429, 500, 502, 503, 504, *range(520, 525)}
_PHRASES = {status.value: status.phrase for status in http.HTTPStatus}
# http.client gives a proxy's answer to CONNECT in no other form.
_TUNNEL_REFUSED = re.compile(r"Tunnel connection failed: (\d{3})")
_CONTENT_RANGE = re.compile(r"bytes (\d{1,18})-(\d{1,18})/(?:(\d{1,18})|\*)", re.IGNORECASE)


@dataclass
class Reply:
    """A response whose body is bytes `start` to `stop` of the file. `stop` is None if the server does not say."""

    response: requests.Response
    version: Version
    start: int
    stop: int | None
    ranged: bool
    head: bytes = b""

    def chunks(self) -> Iterator[bytes]:
        """The body, in whatever amounts arrive, so that a stall or a drop loses nothing that came before it."""
        position = self.start + len(self.head)
        if self.head:
            yield self.head
        with _explained():
            # read1 hands over the very object that the socket filled; urllib3's readinto would copy it.
            while chunk := self.response.raw.read1(verify.BLOCK_BYTES):
                position += len(chunk)
                yield chunk
        if self.stop is not None and position < self.stop:
            raise Transient(f"the body was cut short, {self.stop - position:,} bytes before its end")

    def interrupt(self) -> None:
        """From another thread, end the body early."""
        with suppress(OSError, RuntimeError, TypeError, ValueError):  # It has ended, or is being closed.
            self.response.raw.shutdown()

    def close(self) -> None:
        self.response.close()


class Client(requests.Session):
    """A connection, kept alive between requests. For one thread at a time."""

    def __init__(self, url: str) -> None:
        super().__init__()
        self._url = url
        # Ranges and lengths would otherwise count the bytes of an encoding.
        self.headers["Accept-Encoding"] = "identity"

    def open(self, start: int = 0, stop: int | None = None, version: Version | None = None) -> Reply:
        """Ask for a range of `version`. The reply may be the whole file, or of another version."""
        headers = {"Range": f"bytes={start}-{'' if stop is None else stop - 1}"}
        if version and version.validator:
            headers["If-Range"] = version.validator
        with _explained():
            response = self.get(self._url, headers=headers, stream=True, timeout=(CONNECT_TIMEOUT, STALL_TIMEOUT))
            try:
                _check_status(response, start)
                reply = _reply(response)
                if reply.start == 0:
                    # Before anything is written, so that a login page never displaces half an archive.
                    reply.head = verify.read_signature(response.raw.read)
            except BaseException:
                response.close()
                raise
        return reply


def _check_status(response: requests.Response, start: int) -> None:
    status = response.status_code
    if status in (200, 206):
        return
    if status == 416:
        if start == 0:
            raise verify.WrongContent("empty, not a zip archive")
        raise Changed("the file on the server has become shorter")
    who = "the proxy" if status == http.HTTPStatus.PROXY_AUTHENTICATION_REQUIRED else "the server"
    raise _status_error(who, status, response.headers)


def _status_error(who: str, status: int, headers: Mapping[str, str]) -> NetworkError:
    cause = f"{who} answered HTTP {status} {_PHRASES.get(status, '')}".rstrip()
    if status in _TRANSIENT_STATUSES:
        return Transient(cause, parse_retry_after(headers.get("Retry-After", ""), headers.get("Date", "")))
    return NetworkError(cause)


def _reply(response: requests.Response) -> Reply:
    etag, modified = response.headers.get("ETag"), response.headers.get("Last-Modified")
    if response.status_code == 200:
        size = response.raw.length_remaining
        return Reply(response, Version(size, etag, modified), 0, size, ranged=False)
    match = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", "").strip())
    if not match:
        raise NetworkError("the server sent part of the file without saying which part")
    size = int(match[3]) if match[3] else None
    return Reply(response, Version(size, etag, modified), int(match[1]), int(match[2]) + 1, ranged=size is not None)


@contextmanager
def _explained() -> Iterator[None]:
    # The libraries' own messages are dropped, as they quote URLs and proxies with their passwords.
    try:
        yield
    except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
        raise _explain(error) from None


def _explain(error: BaseException) -> NetworkError:
    chain = [error]
    while (earlier := chain[-1].__cause__ or chain[-1].__context__) and earlier not in chain:
        chain.append(earlier)
    reason = next((link.strerror for link in reversed(chain) if isinstance(link, OSError) and link.strerror), None)

    for link in chain:
        if isinstance(link, ssl.SSLCertVerificationError):
            return NetworkError(
                f"the server's TLS certificate failed verification ({link.verify_message.rstrip('.')}); "
                "to trust a private authority, set REQUESTS_CA_BUNDLE to its certificate"
            )
    if isinstance(error, requests.TooManyRedirects):
        return NetworkError("the server redirects in a loop")
    if isinstance(error, ValueError):
        return NetworkError("the URL, a redirect or a proxy variable is not a valid http:// or https:// address")
    if isinstance(error, requests.Timeout):
        return Unreachable("the request timed out with no answer")
    for link in chain:
        if refusal := _TUNNEL_REFUSED.match(str(link)):
            return _status_error("the proxy", int(refusal[1]), {})
    if isinstance(error, requests.exceptions.ProxyError):
        return Unreachable(f"the proxy failed: {reason or 'it did not open a connection to the server'}")
    if isinstance(error, requests.exceptions.SSLError):
        return Unreachable(f"TLS failed: {reason}")
    if any(isinstance(link, urllib3.exceptions.NewConnectionError) for link in chain):
        return Unreachable(f"could not connect: {reason}")
    if any(isinstance(link, TimeoutError) for link in chain):
        return Transient(f"the server stalled: timed out after {STALL_TIMEOUT} s with no data")
    for link in chain:
        if isinstance(link, http.client.IncompleteRead):
            missing = f", {link.expected:,} bytes before its end" if link.expected else ""
            return Transient(f"the body was cut short{missing}")
    if isinstance(error, requests.RequestException | urllib3.exceptions.HTTPError):
        return Transient(f"the connection was dropped: {reason}" if reason else "the connection was dropped")
    return NetworkError(str(error))
