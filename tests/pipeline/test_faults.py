"""After any fault the input is intact, nothing half-written looks finished, and a rerun gives the same bytes."""

import ast
import errno
import os
import random
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import gprep
from gprep.format.writer import ArrayWriter
from tests.support.cli import COMMAND, invoke, shell, unprivileged
from tests.support.datasets import file_bytes

COMMANDS = ["fetch demo", "dedup {}", "csr {}", "reorder {}", "cast {}", "shard {} --count 3", "prepare demo --count 3"]


@pytest.fixture
def source(tmp_path):
    dataset = gprep.fetch("demo", out=tmp_path / "input")
    before = file_bytes(dataset)
    yield dataset.path
    assert file_bytes(dataset) == before


@pytest.fixture(scope="module")
def stopper():
    """Runs a command that gets a signal at its n-th use of a file. Returns its status, stderr and number of uses."""
    with subprocess.Popen(
        [sys.executable, "-m", "tests.support.stopper"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:

        def run(args, signal_number=0, moment=-1):
            print(repr((args, int(signal_number), moment)), file=process.stdin, flush=True)
            return ast.literal_eval(process.stdout.readline())

        yield run


def results(root):
    return [path for path in root.glob("*/*") if not path.name.startswith(".") and path.parent.name != ".gprep"]


def assert_recovers(args, root, expected):
    assert all(file_bytes(gprep.validate(path)) == expected for path in results(root))
    assert file_bytes(invoke(*args, "--root", root).stdout.strip()) == expected
    gprep.clean(root=root)
    assert not list(root.rglob("*.gprep-tmp"))


@pytest.mark.parametrize("command", COMMANDS)
def test_signals_at_random_moments(command, source, stopper, tmp_path):
    args = command.format(source).split()
    expected = file_bytes(invoke(*args).stdout.strip())
    status, _, uses = stopper([*args, "--root", str(tmp_path / "count")])
    assert status == 0
    moments = [*random.Random(0).sample(range(uses - 8), 5), *random.Random(0).sample(range(uses - 30, uses - 8), 2)]
    for moment in moments:
        root = Path(tempfile.mkdtemp(dir=tmp_path))
        number = signal.SIGINT if moment in moments[:2] else signal.SIGKILL
        status, stderr, _ = stopper([*args, "--root", str(root)], number, moment)
        assert status == (130 if number == signal.SIGINT else -signal.SIGKILL), stderr
        assert "Traceback" not in stderr
        assert_recovers(args, root, expected)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_full_disk(command, source, tmp_path, monkeypatch):
    args, append, writes = command.format(source).split(), ArrayWriter.append, []

    def counted(writer, rows, room=float("inf")):
        writes.append(None)
        if len(writes) > room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        append(writer, rows)

    monkeypatch.setattr(ArrayWriter, "append", counted)
    expected = file_bytes(invoke(*args).stdout.strip())
    for room in {0, len(writes) // 2, len(writes) - 1}:
        writes.clear()
        root = tmp_path / f"room-{room}"
        with monkeypatch.context() as patch:
            patch.setattr(ArrayWriter, "append", lambda writer, rows, room=room: counted(writer, rows, room))
            assert "No space left" in invoke(*args, "--root", root, code=1).stderr
        assert not results(root)
        assert_recovers(args, root, expected)


def test_a_write_that_the_kernel_refuses(source, root):
    assert "File too large" in shell(f"ulimit -f 300; gprep dedup {source}", code=1).stderr
    assert not results(root)
    assert_recovers(["dedup", source], root, file_bytes(gprep.dedup(source, root=root.with_name("other"))))


def test_a_read_only_root_serves_what_it_has(root, tmp_path):
    finished = gprep.dedup(gprep.fetch("demo"))
    shell(f"chmod -R a-w {root}")
    assert shell(unprivileged("gprep fetch demo | gprep validate | gprep dedup")).stdout == f"{finished.path}\n"
    assert "Permission denied" in shell(unprivileged("gprep csr demo"), code=1).stderr
    shell(unprivileged(f"gprep csr demo --out {tmp_path}/out"))
    shell(f"chmod -R u+w {root}")
    assert file_bytes(tmp_path / "out") == file_bytes(gprep.csr("demo"))


def test_output_on_another_file_system(source):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        assert Path(other).stat().st_dev != source.stat().st_dev
        expected = file_bytes(gprep.dedup(source))
        assert file_bytes(gprep.dedup(source, out=Path(other, "out"))) == expected
        assert file_bytes(gprep.dedup(source, root=other)) == expected


@pytest.mark.parametrize("redirect", [">&-", ">/dev/full"])
def test_a_closed_stdout(redirect, source, root):
    assert "stdout" in shell(f"gprep csr {source} {redirect}", code=1).stderr
    assert_recovers(["csr", source], root, file_bytes(gprep.csr(source, root=root.with_name("other"))))


@pytest.mark.parametrize("command", ["list", "list --json", "fetch demo -q"])
def test_a_reader_that_has_left_is_no_error(command):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, *command.split()], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (128 + signal.SIGPIPE, b"")


@pytest.mark.parametrize("redirect", ["2>/dev/full", "2>&-"])
def test_a_summary_that_cannot_be_shown_fails_nothing(redirect):
    assert shell(f"gprep fetch demo {redirect} | gprep cast {redirect}").stdout == f"{gprep.cast('demo').path}\n"


@pytest.mark.parametrize("module", ["click", "numpy"])
def test_ctrl_c_while_modules_load(module):
    script = f"""
import runpy, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, args: (event, *args[:1]) == ("import", {module!r}) and signal.raise_signal(2))
sys.argv[1:] = ["fetch", "demo"]
runpy.run_module("gprep", run_name="__main__")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (done.returncode, done.stderr) == (-signal.SIGINT, b"")


def test_a_workspace_is_removed_where_an_open_file_cannot_be(root, monkeypatch):
    """NFS renames a file that is unlinked while open, so its folder cannot go until the file is closed."""
    rmdir = Path.rmdir

    def like_nfs(folder):
        if any(os.path.realpath(link).startswith(f"{folder}/") for link in Path("/proc/self/fd").iterdir()):
            raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY))
        rmdir(folder)

    monkeypatch.setattr(Path, "rmdir", like_nfs)
    gprep.prepare("demo")
    assert not list(root.rglob("*.gprep-tmp"))
    (old := root / "demo/.dedup-0123456789ab.gprep-tmp").mkdir()
    assert old in gprep.clean(dry_run=True) and old.exists()
    assert old in gprep.clean() and not old.exists()


def test_jobs_that_make_the_same_result(root, tmp_path):
    jobs = [subprocess.Popen([*COMMAND, "prepare", "demo", "-q"], stdout=subprocess.PIPE, text=True) for _ in range(3)]
    (path,) = {job.communicate()[0].strip() for job in jobs}
    assert [job.returncode for job in jobs] == [0, 0, 0]
    assert list((root / "demo").iterdir()) == [Path(path)]
    assert file_bytes(path) == file_bytes(gprep.prepare("demo", root=tmp_path / "other"))
