"""The one download: any number of files, by ranges on several connections, over a network that may fail at any byte."""

import hashlib
import heapq
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from io import FileIO
from pathlib import Path
from typing import TypeVar

from gprep.engine.engine import Engine
from gprep.model.indexing import ceil_div
from gprep.progress import log, track
from gprep.storage import retry
from gprep.storage.bucket import CONNECTIONS
from gprep.storage.part import ByteRange, Part, check_space
from gprep.storage.retry import Backoff, Changed, NetworkError, Transient, Unreachable
from gprep.storage.store import Connection, RemoteFile, Reply, Store, Version
from gprep.units import counted, format_size

T = TypeVar("T")

DEFAULT_MEMORY = 512 << 20
# Python, NumPy and the client. A transfer loads neither Numba nor Arrow.
_RESIDENT = 128 << 20
_HASH_BYTES = 1 << 20
_SAVE_SECONDS = 0.2
_IDLE_SECONDS = 0.02
_CTRL_C_SECONDS = 2


def transfer_engine(memory: int | str | None = None) -> Engine:
    engine = Engine(memory=DEFAULT_MEMORY if memory is None else memory)
    engine.threads = CONNECTIONS  # They wait on the network, and each task says what memory it takes.
    engine.budget = min(engine.budget, (engine.memory - _RESIDENT) // 2)  # The client copies what is in flight.
    return engine


def download_files(store: Store, files: Mapping[Path, RemoteFile], budget: int) -> None:
    """Make each path hold its file, durably. A path must stand for one version: if it has the size, it is kept."""
    parts = []
    for path, file in files.items():
        if not path.exists() or path.stat().st_size != file.version.size:
            path.parent.mkdir(parents=True, exist_ok=True)
            parts.append(Part(file, store.shown(file.name), path))
    if not parts:
        return
    if len(parts) < len(files):
        log.info("Resuming with %s of %s", f"{len(files) - len(parts):,}", counted(len(files), "file"))
    check_space(store.url, parts[0].path.parent, sum(part.lacking for part in parts))
    _download(store, parts, CONNECTIONS, budget, "Downloading", _wait_for_all)


def download_archive(store: Store, file: RemoteFile, target: Path, connections: int) -> str:
    """Complete the part beside `target`, and return its SHA-256."""
    part = Part(file, store.shown(file.name), target, archive=True)
    return _download(store, [part], connections, transfer_engine().budget, f"Downloading {target.name}", _hash)


def _download(
    store: Store, parts: list[Part], connections: int, budget: int, label: str, follow: Callable[["_Attempt"], T]
) -> T:
    """`follow` runs on this thread beside each attempt, and calls its `wait` until that is true."""
    backoff, furthest, changes, reached = Backoff(), 0, 0, False
    while True:
        unfinished = [part for part in parts if not part.finished]
        # Servers behind one name may each have their own ETag; one connection sees only one of them.
        attempt = _Attempt(store, unfinished, connections, budget, divide=changes < 2, reached=reached)
        try:
            with attempt.running(label):
                return follow(attempt)
        except Transient as error:
            # Only new ground counts, or a server that cannot resume and always drops would be tried for ever.
            if (received := sum(part.received for part in parts)) > furthest:
                furthest = received
                backoff.reset()
            changes, reached = changes + isinstance(error, Changed), True
            backoff.wait(error, retry.ATTEMPTS)


def _wait_for_all(attempt: "_Attempt") -> None:
    while not attempt.wait(_SAVE_SECONDS):
        pass


def _hash(attempt: "_Attempt") -> str:
    """Hash the file behind the lowest connection, while those bytes are still in the page cache."""
    (part,) = attempt.parts
    digest, block = hashlib.sha256(), memoryview(bytearray(_HASH_BYTES))
    with part.path.open("rb", buffering=0) as file:
        done = False
        while not done:
            done = attempt.wait(_IDLE_SECONDS)
            while (ready := part.first_missing - file.tell()) > 0:
                count = file.readinto(block[:ready])
                if not count:
                    part.resumable = False
                    raise Changed(part.source, f"{part.path} was cut by another program")
                digest.update(block[:count])
                attempt.wait(0)
    return digest.hexdigest()


@dataclass(order=True)
class _Piece:
    """The work of one request. A file's first has no `span` until its reply says how the file can be divided."""

    order: tuple[int, int]
    part: Part = field(compare=False)
    span: ByteRange | None = field(default=None, compare=False)
    can_retry: bool = field(default=True, compare=False)
    memory: int = field(default=0, compare=False)


class _Attempt:
    """Threads that take the pieces of `parts` in order, each over its own connection, and within `budget` together.

    A piece that fails is put back. If its file cannot be continued, the attempt ends with a `Transient`.
    """

    def __init__(
        self, store: Store, parts: list[Part], connections: int, budget: int, *, divide: bool, reached: bool
    ) -> None:
        self.parts = parts
        self._store, self._connections, self._budget = store, connections, budget
        self._divide, self._reached = divide, reached
        self._total = sum(part.version.size or 0 for part in parts)
        self._begun, self._stopped = threading.Event(), threading.Event()
        self._error: Exception | None = None
        self._replies: dict[int, Reply] = {}
        self._not_before = 0.0
        self._ended = False
        self._shown, self._saved_at = 0, time.monotonic()

        self._lock = threading.Condition()  # It guards what follows.
        self._waiting = [_Piece((number, 0), part) for number, part in enumerate(parts)]
        self._open: set[Part] = set()
        self._threads: list[threading.Thread] = []
        self._unfinished = len(parts)
        self._working = self._memory = self._received = 0

    @contextmanager
    def running(self, label: str) -> Iterator[None]:
        """The body starts once the first file has begun, since only its reply may tell the size."""
        timeout = None
        try:
            with self._lock:
                self._add_threads(len(self.parts))
            self._begun.wait()
            if self._error:
                raise self._error
            with track(label, sum(part.version.size or 0 for part in self.parts) or None) as self._advance:
                yield
        except KeyboardInterrupt:
            # A thread that waits for a connection or for headers cannot be woken. It is a daemon, and writes no more.
            timeout = _CTRL_C_SECONDS
            raise
        finally:
            self._stop()
            self._join(timeout)
            self._ended = True
            with suppress(OSError):  # A full disk must not hide the error that brought us here.
                self._save()

    def wait(self, seconds: float) -> bool:
        """Whether every file is complete. It shows the progress, saves the notes, and raises what a thread has met."""
        done = self._stopped.wait(seconds)
        if self._error:
            raise self._error
        received = self._received
        self._advance(received - self._shown)
        self._shown = received
        if time.monotonic() >= self._saved_at + _SAVE_SECONDS:
            self._save()
        return done

    def _save(self) -> None:
        with self._lock:
            parts = list(self._open)
        for part in parts:
            part.save()
        self._saved_at = time.monotonic()

    def _stop(self, error: Exception | None = None) -> None:
        with self._lock:
            if not self._stopped.is_set():
                self._error = error
            self._stopped.set()
            self._begun.set()
            self._lock.notify_all()

    def _join(self, timeout: float | None) -> None:
        for reply in list(self._replies.values()):
            reply.interrupt()
        deadline = time.monotonic() + (timeout or 0)
        for thread in self._threads:
            thread.join(None if timeout is None else deadline - time.monotonic())

    def _add_threads(self, pieces: int) -> None:
        """Only for new pieces. An idle thread would take one that has just failed, without a pause."""
        for _ in range(min(pieces, self._connections - self._working)):
            thread = threading.Thread(target=self._work, name="gprep-download", daemon=True)
            thread.start()
            self._threads.append(thread)
            self._working += 1

    def _work(self) -> None:
        backoff, received = Backoff(self._stopped.wait), self._received
        try:
            with self._store.connect() as connection:
                while piece := self._take():
                    try:
                        self._fetch(connection, piece, backoff)
                    except Transient as error:
                        if isinstance(error, Changed):
                            piece.part.resumable = False
                        if isinstance(error, Changed) or not piece.can_retry or self._stopped.is_set():
                            raise
                        self._reached |= not isinstance(error, Unreachable)
                        self._not_before = max(self._not_before, time.monotonic() + error.retry_after)
                        self._hand_in(piece)
                        # A server may turn away all connections but one. While that one advances, it takes over.
                        advancing, received = self._received > received, self._received
                        attempts = retry.ATTEMPTS if self._reached else retry.ATTEMPTS_UNREACHED
                        backoff.wait(error, None if advancing else attempts)
                    else:
                        self._hand_in(piece)
        except Exception as error:
            self._stop(error)

    def _take(self) -> _Piece | None:
        """The next piece, once there is memory for it. None if this thread has no more to do."""
        with self._lock:
            while self._waiting and not self._stopped.is_set():
                piece = self._waiting[0]
                size = piece.span.stop - piece.span.start if piece.span else piece.part.file.version.size
                piece.memory = min(size or self._store.chunk_bytes, self._store.chunk_bytes)
                if not self._memory or self._memory + piece.memory <= self._budget:
                    self._memory += piece.memory
                    return heapq.heappop(self._waiting)
                self._lock.wait()
            self._working -= 1
            return None

    def _hand_in(self, piece: _Piece) -> None:
        """Put back what is left of a piece, or finish its file if that was the last."""
        part = piece.part
        with self._lock:
            self._memory -= piece.memory
            self._lock.notify_all()
            if piece.span is None or piece.span.start < piece.span.stop:
                heapq.heappush(self._waiting, piece)
                return
            if part not in self._open or part.gaps() or self._stopped.is_set():
                return
            self._open.remove(part)
        part.finish()
        with self._lock:
            self._unfinished -= 1
            if not self._unfinished:
                self._stop()

    def _fetch(self, connection: Connection, piece: _Piece, backoff: Backoff) -> None:
        if self._stopped.wait(self._not_before - time.monotonic()):
            return
        part, span = piece.part, piece.span
        if span:
            start, stop, held = span.start, span.stop, part.version
        elif part.resumable and part.received:
            # With nothing missing, the last byte still shows whether the file has changed.
            start, stop, held = min(part.first_missing, part.received + part.lacking - 1), None, part.version
        else:
            start, stop, held = 0, None, None
        with connection.open(part.file, start, stop, held) as reply:
            self._replies[threading.get_ident()] = reply
            if self._stopped.is_set():
                return
            if span is None:
                _resume_or_restart(part, reply, start, held)
                span = self._share_out(piece, reply)
            elif not reply.version.continues(part.version):
                raise Changed(part.source, "the file changed on the server")
            elif reply.start != start:
                raise Changed(part.source, "the server ignored the request for a range")
            self._fill(part, span, reply, backoff)

    def _share_out(self, piece: _Piece, reply: Reply) -> ByteRange:
        """Divide a file that has just begun. `piece` keeps the span with which `reply` starts."""
        part = piece.part
        piece.can_retry = reply.ranged and part.can_mix_replies
        if piece.can_retry and self._divide and part.lacking:
            # Many files keep the connections busy without being divided.
            connections = ceil_div(self._connections * part.lacking, max(self._total, part.lacking))
            part.divide(self._store.piece_bytes(part.lacking, connections))
        piece.span, *others = part.missing or [ByteRange(0, 0)]
        with self._lock:
            self._reached = True
            self._received += part.received
            self._open.add(part)
            for span in others:
                heapq.heappush(self._waiting, _Piece((piece.order[0], span.start), part, span))
            if not self._stopped.is_set():
                self._add_threads(len(others))
        self._begun.set()
        return piece.span

    def _fill(self, part: Part, span: ByteRange, reply: Reply, backoff: Backoff) -> None:
        if span.start == span.stop:
            return
        with FileIO(part.path, "r+") as file:
            start = file.seek(span.start)
            for chunk in reply.chunks:
                rest = memoryview(chunk)[: span.stop - span.start]
                while rest and not self._ended:  # What has arrived is kept, even after a failure elsewhere.
                    written = os.write(file.fileno(), rest)
                    rest = rest[written:]
                    with self._lock:
                        part.received += written
                        span.start += written
                        self._received += written
                backoff.reset()
                if span.start == span.stop or self._stopped.is_set():
                    return
        if part.version.size is None:
            span.stop = span.start
        elif span.start == start:
            raise Transient(part.source, "the server sent an empty range")


def _resume_or_restart(part: Part, reply: Reply, start: int, held: Version | None) -> None:
    """Given the reply to a request from `start` on."""
    if held and reply.ranged and reply.start == start and reply.version.continues(held):
        check_space(part.target.name, part.target.parent, part.lacking)
        log.info("Resuming %s with %s of %s", part.source, format_size(part.received), format_size(held.size or 0))
        part.missing = part.gaps()
    elif reply.start == 0:
        if held:
            same = reply.version.continues(held)
            log.info("Starting again: %s", "the server cannot resume" if same else "the file changed on the server")
        part.restart(reply.version)
    else:
        kind = Changed if held else NetworkError
        raise kind(part.source, "the server sent another range or version than was asked for")
