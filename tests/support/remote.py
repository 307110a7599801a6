"""Small datasets to push, and jobs to kill."""

import os
import signal
import subprocess
from pathlib import Path

import numpy as np

import gprep
from tests.support.cli import COMMAND
from tests.support.datasets import stored


def ring(folder, seed=0, nodes=40, width=4):
    """Rings of one size have files of the same names and sizes, so only their content tells them apart."""
    rng = np.random.default_rng(seed)
    edges = np.stack([np.arange(nodes), np.roll(np.arange(nodes), 1)])
    node, edge = {"feat": rng.random((nodes, width), np.float32)}, {"weight": rng.random(nodes, np.float32)}
    return stored(folder, [gprep.Graph(nodes, edges, node=node, edge=edge)])


def contents(dataset):
    folder = Path(dataset)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def killed(bucket, args, when, sign=signal.SIGKILL):
    """Run a command until its first request for which `when` is true, which the server never carries out."""
    sent = []

    def fault(request):
        if not sent and when(request):
            sent.append(request)
            os.kill(job.pid, sign)
            return "drop"
        return None

    bucket.server.fault = fault
    job = subprocess.Popen([*COMMAND, *map(str, args)], stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    said = job.communicate(timeout=60)[1]
    bucket.server.fault = None
    assert job.returncode == (-sign if sign == signal.SIGKILL else 128 + sign), said
    return said


def once_each(fault, when):
    """A fault for the first try of every request for which `when` is true."""
    seen = set()

    def decide(request):
        if not when(request) or request in seen:
            return None
        seen.add(request)
        return fault

    return decide
