"""Where the `gprep` command starts."""

import atexit
import gc
import signal


def run() -> None:
    # While modules load there is nothing to tidy up, so Ctrl-C may end the process at once, with no traceback.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # At exit, Python would search all of Numba and torch for cycles, which can take as long as a small step.
    atexit.register(gc.freeze)
    from gprep.cli import main

    main(prog_name="gprep")


if __name__ == "__main__":
    run()
