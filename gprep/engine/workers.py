"""Processes on this machine, for tasks that hold Python's lock and so gain nothing from threads.

multiprocessing would either fork a process that has threads, or run the user's script again in each worker.
loky does neither, but its workers outlive a killed parent, and its trackers outlive the step.
"""

import os
import pickle
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Self

from gprep.errors import GprepError


class Workers:
    """Use it in a `with` statement. A worker ends when its input does, so none outlives a killed parent."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._all: list[subprocess.Popen] = []
        self._idle: SimpleQueue[subprocess.Popen] = SimpleQueue()

    def __enter__(self) -> Self:
        command = [sys.executable, "-P", "-c", f"import {__name__} as workers; workers.serve()"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
        for _ in range(self._count):
            # In a group of its own, it does not get the terminal's Ctrl-C, which is the parent's to answer.
            worker = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, process_group=0
            )
            self._all.append(worker)
            self._idle.put(worker)
        return self

    def __exit__(self, *error: Any) -> None:
        for worker in self._all:
            with suppress(BrokenPipeError), worker:
                worker.kill()

    def call(self, task: Callable[[Any], Any], item: Any) -> Any:
        """`task(item)`, in the next worker that is free."""
        request, worker = pickle.dumps((task, item)), self._idle.get()
        assert worker.stdin and worker.stdout
        try:
            worker.stdin.write(request)
            worker.stdin.flush()
            result, error = pickle.load(worker.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            raise GprepError(
                f"A worker process ended with the status {worker.wait()}. "
                "If the system killed it for lack of memory, lower --threads."
            ) from None
        finally:
            self._idle.put(worker)
        if error is not None:
            raise error
        return result


def serve() -> None:
    """A worker's life: answer each call on stdin."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # What a library prints must not get among the replies.
    with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError), replies:
        while True:
            task, item = pickle.load(sys.stdin.buffer)
            reply: tuple[Any, Exception | None]
            try:
                reply = task(item), None
            except Exception as error:
                error.add_note(traceback.format_exc())
                reply = None, error
            pickle.dump(reply, replies, protocol=5)
            replies.flush()
