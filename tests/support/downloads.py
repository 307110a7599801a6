"""What the tests of downloads share."""

import hashlib
import random
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager

MIB = 1 << 20


def write_zip(path, size, seed=0):
    """Write an archive of a little over `size` bytes, the same length for every seed, and return its SHA-256."""
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = random.Random(seed)
    with zipfile.ZipFile(path, "w") as archive, archive.open("data/noise", "w", force_zip64=size > 1 << 30) as member:
        for start in range(0, size, MIB):
            member.write(noise.randbytes(min(MIB, size - start)))
    return sha256(path)


def sha256(path):
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def names(folder):
    return sorted(path.name for path in folder.glob("*"))


def starts(server):
    """The first byte that each request asked for."""
    return [int(request.headers["Range"].removeprefix("bytes=").partition("-")[0]) for request in server.requests]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


@contextmanager
def running(*args):
    """A Python process with text pipes, which does not outlive the block."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, *map(str, args)], text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()
