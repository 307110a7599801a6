"""Counting the threads and the open files of this process."""

import gc
import threading
from contextlib import contextmanager, suppress
from pathlib import Path


def open_files():
    """The files, but not the sockets and pipes, which the servers of other tests open and close when they like."""
    found = set()
    for link in list(Path("/proc/self/fd").iterdir()):
        with suppress(FileNotFoundError):
            if (target := link.readlink()).is_absolute() and not target.is_relative_to("/proc"):
                found.add((link.name, target))
    return found


def own_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("gprep")}


@contextmanager
def nothing_left():
    """Fail if the statement leaves a thread or an open file, with the garbage collector turned off."""
    gc.disable()
    try:
        threads, files = own_threads(), open_files()
        yield
        left = (own_threads() - threads) | (open_files() - files)
        assert not left, left
    finally:
        gc.enable()
