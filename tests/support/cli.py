"""Running the command line, in this process or as a shell does."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from gprep.cli import main

COMMAND = [sys.executable, "-m", "gprep"]


def invoke(*args, code=0, stdin=None):
    """Run a command in this process and check its exit status. The result has `.stdout` and `.stderr`."""
    result = CliRunner().invoke(main, [str(arg) for arg in args], input=stdin, catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    return result


def invoke_json(*args):
    return json.loads(invoke(*args, "--json").stdout)


def shell(script, code=0, **options):
    """Run a bash script in which `gprep` and `python` are this environment's."""
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", script],
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=300,
        **options,
    )
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def unprivileged(script):
    """A script for `shell` that must respect file permissions, which root does not."""
    drop = "setpriv --bounding-set=-dac_override --inh-caps=-dac_override " if os.geteuid() == 0 else ""
    return f"{drop}bash -o pipefail -c {shlex.quote(script)}"
