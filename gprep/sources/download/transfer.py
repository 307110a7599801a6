"""Bringing a file from a server into a `Partial`, attempt after attempt, and hashing it as it arrives."""

import hashlib
import time
from contextlib import closing, suppress

from gprep.progress import log, track
from gprep.readers.sniff import HEAD_BYTES
from gprep.sources.download import retry, verify
from gprep.sources.download.client import Client, Reply
from gprep.sources.download.connections import Connections
from gprep.sources.download.partial import Partial, gaps
from gprep.sources.download.retry import Backoff, Changed, NetworkError, Transient, Unreachable
from gprep.units import format_size

_SAVE_INTERVAL = 0.2
_IDLE = 0.02


def remote_size(url: str) -> int | None:
    backoff = Backoff()
    while True:
        # Not HEAD, which signed URLs refuse and which cannot tell an archive from a login page.
        try:
            with Client(url) as client, closing(client.open(0, HEAD_BYTES)) as reply:
                return reply.version.size
        except Transient as error:
            backoff.wait(error, retry.ATTEMPTS_UNREACHED)


def transfer(url: str, partial: Partial, connections: int) -> str:
    """Complete `partial` and return its SHA-256."""
    backoff = Backoff()
    reached, furthest, changes = False, 0, 0
    while True:
        try:
            with Client(url) as client:
                reply = _begin(client, partial)
                reached = True
                # Servers behind one name may each have their own ETag; one connection sees only one of them.
                return _receive(url, partial, reply, connections if reply.ranged and changes < 2 else 1)
        except Transient as error:
            # Only new ground counts, or a server that cannot resume and always drops would be tried for ever.
            if partial.received > furthest:
                furthest = partial.received
                backoff.reset()
            if isinstance(error, Changed):
                partial.version = None
                changes += 1
            reached = reached or not isinstance(error, Unreachable)
            backoff.wait(error, retry.ATTEMPTS if reached else retry.ATTEMPTS_UNREACHED)


def _begin(client: Client, partial: Partial) -> Reply:
    """Ask for the first missing byte onwards, and empty `partial` if the reply does not continue it."""
    held = partial.version if partial.received and partial.version and partial.version.size else None
    missing = gaps(partial.spans)
    # With nothing missing, the last byte still shows whether the file has changed.
    start = 0 if held is None else missing[0].start if missing else partial.end - 1
    reply = client.open(start, version=held)
    try:
        if held and reply.ranged and reply.start == start and reply.version.continues(held):
            partial.check_room()
            log.info("Resuming with %s of %s", format_size(partial.received), format_size(partial.end))
        elif reply.start == 0:
            if held:
                same = reply.version.continues(held)
                log.info("Starting again: %s", "the server cannot resume" if same else "the file changed on the server")
            partial.restart(reply.version)
        else:
            raise (Changed if held else NetworkError)("the server sent another range or version than was asked for")
    except BaseException:
        reply.close()
        raise
    return reply


def _receive(url: str, partial: Partial, reply: Reply, count: int) -> str:
    partial.divide(count)
    connections = Connections(url, partial, reply)
    try:
        connections.start(count)
        return _follow(partial, connections, reply.version.size)
    finally:
        connections.stop()
        with suppress(OSError):  # A full disk must not hide the error that brought us here.
            partial.save()


def _follow(partial: Partial, connections: Connections, size: int | None) -> str:
    """Hash the file behind the lowest connection, while those bytes are still in the page cache."""
    digest = hashlib.sha256()
    block = memoryview(bytearray(verify.BLOCK_BYTES))
    hashed, shown, saved_at = 0, 0, 0.0
    with partial.path.open("rb", buffering=0) as file, track(f"Downloading {partial.target.name}", size) as advance:
        while True:
            if connections.error:
                raise connections.error
            missing = gaps(partial.spans)
            ready = missing[0].start if missing else partial.path.stat().st_size
            received = partial.received if size else ready
            advance(received - shown)
            shown = received
            if hashed == ready:
                if not missing:
                    return digest.hexdigest()
                connections.stopped.wait(_IDLE)
            while hashed < ready and time.monotonic() < saved_at + _SAVE_INTERVAL:
                count = file.readinto(block[: ready - hashed])
                if not count:
                    raise Changed(f"{partial.path} was cut by another program")
                digest.update(block[:count])
                hashed += count
            if time.monotonic() >= saved_at + _SAVE_INTERVAL:
                partial.save()
                saved_at = time.monotonic()
