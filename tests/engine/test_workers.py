"""Tasks in processes of their own."""

import operator
import os
import subprocess
import sys
from functools import partial

import psutil
import pytest

import gprep
from gprep.engine.engine import Engine


def results(calls, memory="1GiB"):
    with Engine(2, memory) as engine, engine.in_processes(operator.call, calls) as found:
        return list(found)


def test_results_come_in_order_from_processes_that_then_end():
    found = results([os.getpid, os.getpid, partial(print, "noise"), *(partial(abs, -n) for n in range(20))])
    assert found[2:] == [None, *range(20)]
    assert len({*found[:2], os.getpid()}) == 3
    assert not any(map(psutil.pid_exists, found[:2]))


def test_one_task_or_a_small_budget_starts_no_process():
    assert results([os.getpid]) + results([os.getpid] * 2, "400MiB") == [os.getpid()] * 3


def test_a_tasks_error_is_raised():
    with pytest.raises(ValueError, match="invalid literal"):
        results([os.getpid, partial(int, "x")])


def test_a_worker_that_dies_is_an_error():
    with pytest.raises(gprep.GprepError, match="ended with the status 3"):
        results([partial(os._exit, 3)] * 6)


def test_workers_do_not_outlive_a_killed_parent():
    script = (
        "import operator, os, sys; from gprep.engine.workers import Workers\n"
        "with Workers(1) as workers: print(workers.call(operator.call, os.getpid), flush=True); sys.stdin.read()"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        assert psutil.pid_exists(int(parent.stdout.readline()))
        parent.kill()
        # The worker shares this pipe, so its end is the worker's end.
        assert parent.communicate(timeout=60)[1] == b""
