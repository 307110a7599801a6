"""Threads that fill the missing spans of a file, each over its own connection."""

import os
import queue
import threading
import time
from contextlib import closing, suppress
from io import FileIO

from gprep.sources.download import retry
from gprep.sources.download.client import Client, Reply
from gprep.sources.download.partial import ByteRange, Partial
from gprep.sources.download.retry import Backoff, Changed, Transient

_STOP_SECONDS = 2


class Connections:
    """Fills `partial.spans`, lowest first. `first` is an open reply that begins where they do, and is closed here.

    The threads are daemons, so that Ctrl-C does not wait long for one that a server has yet to answer.
    """

    def __init__(self, url: str, partial: Partial, first: Reply) -> None:
        self.error: Exception | None = None
        self.stopped = threading.Event()
        self._url = url
        self._path = partial.path
        self._spans = partial.spans
        self._first = first
        self._version = partial.version or first.version
        self._waiting: queue.PriorityQueue[ByteRange] = queue.PriorityQueue()
        self._threads: list[threading.Thread] = []
        self._replies: dict[int, Reply] = {}
        self._last_write = 0.0
        self._not_before = 0.0

    def start(self, count: int) -> None:
        for span in self._spans[count:]:
            self._waiting.put(span)
        for number, span in enumerate(self._spans[:count]):
            # Opened here, since by the time a thread runs the path may name the file of a later attempt.
            job = (FileIO(self._path, "r+"), span, None if number else self._first)
            thread = threading.Thread(target=self._run, args=job, name="gprep-download", daemon=True)
            thread.start()
            self._threads.append(thread)
        if not self._spans:
            self._first.close()

    def stop(self) -> None:
        """End the threads. One that waits for a connection or for headers cannot be woken, and ends by its timeout."""
        self.stopped.set()
        for reply in list(self._replies.values()):
            reply.interrupt()
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._threads:
            thread.join(deadline - time.monotonic())

    def _run(self, file: FileIO, span: ByteRange, reply: Reply | None) -> None:
        try:
            with file, Client(self._url) as client, suppress(queue.Empty):
                self._work(client, file, span, reply)
            if all(span.start == span.stop for span in self._spans):
                self.stopped.set()
        except Exception as error:
            self.error = self.error or error
            self.stopped.set()

    def _work(self, client: Client, file: FileIO, span: ByteRange, reply: Reply | None) -> None:
        backoff = Backoff(self.stopped.wait)
        last_failure = time.monotonic()
        while reply or not self.stopped.wait(self._not_before - time.monotonic()):
            start = span.start
            try:
                with closing(reply or client.open(start, span.stop, self._version)) as body:
                    self._replies[threading.get_ident()] = body
                    if not self.stopped.is_set():
                        self._fill(file, span, body)
                backoff.reset()
            except Transient as error:
                if isinstance(error, Changed) or not self._first.ranged or self.stopped.is_set():
                    raise
                if span.start > start:
                    backoff.reset()
                # A server may turn away all connections but one. While that one advances, it takes over their spans.
                alive, last_failure = self._last_write > last_failure, time.monotonic()
                self._not_before = max(self._not_before, last_failure + error.retry_after)
                self._put_back(span)
                backoff.wait(error, None if alive else retry.ATTEMPTS)
            else:
                self._put_back(span)
            span, reply = self._waiting.get_nowait(), None

    def _put_back(self, span: ByteRange) -> None:
        if span.start < span.stop:
            self._waiting.put(span)

    def _fill(self, file: FileIO, span: ByteRange, reply: Reply) -> None:
        if not reply.version.continues(self._version):
            raise Changed("the file changed on the server")
        if reply.start != span.start:
            raise Changed("the server ignored the request for a range")
        start = file.seek(span.start)
        for chunk in reply.chunks():
            rest = memoryview(chunk)[: span.stop - span.start]
            while rest and not self.stopped.is_set():
                written = os.write(file.fileno(), rest)
                span.start += written
                rest = rest[written:]
            self._last_write = time.monotonic()
            if span.start == span.stop or self.stopped.is_set():
                return
        if span.start == start:
            raise Transient("the server sent an empty range")
        if self._version.size is None:
            span.stop = span.start
