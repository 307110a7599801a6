"""Runs gprep commands, each in a fork that sends itself a signal at a chosen use of a file.

Each line of stdin is `(arguments, signal, moment)`. Each line of stdout is `(status, stderr, uses of files)`.
"""

import ast
import itertools
import os
import signal
import sys
import tempfile

import gprep
from gprep.cli import main

EVENTS = {"open", "os.rename", "os.mkdir", "os.link", "os.remove", "os.chmod"}


def child(args, signal_number, moment, errors, tally):
    uses, root = itertools.count(), args[-1]

    def watch(event, details):
        if event in EVENTS and any(root in str(detail) for detail in details[:2]):
            os.write(tally, b".")
            if next(uses) == moment:
                os.kill(os.getpid(), signal_number)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A script's background job inherits it as ignored.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(errors, 2)
    sys.addaudithook(watch)
    try:
        main(args)
    except SystemExit as stop:
        os._exit(stop.code)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:  # The forks inherit the kernels that this loads.
        gprep.cast(gprep.prepare("demo", reorder=True, root=folder), root=folder)
    for line in sys.stdin:
        with tempfile.TemporaryFile("w+") as errors, tempfile.TemporaryFile() as tally:
            if not (pid := os.fork()):
                child(*ast.literal_eval(line), errors.fileno(), tally.fileno())
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            errors.seek(0)
            print(repr((status, errors.read(), os.fstat(tally.fileno()).st_size)), flush=True)
