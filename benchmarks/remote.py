"""Time push and pull over loopback, beside s3fs's own recursive copy.

    python -m benchmarks.remote DATASET [--repeat 3]

DATASET is a prepared dataset, such as synthetic products. The server is moto's, in another process. Each contender is
a process of its own, and its copy is compared with the original afterwards.
Only gprep checks digests and syncs to disk.
"""

import filecmp
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from benchmarks.processes import Usage, measure, median
from tests.support.s3 import confine_clients, reserved_port

URL = "s3://benchmark/dataset"
S3FS = "python -c 'import s3fs, sys; s3fs.S3FileSystem().%s(*sys.argv[1:], recursive=True)'"
# Each takes the source and then the target.
CONTENDERS = {
    "gprep": {"push": "gprep push -q {0} {1} --root {2}", "pull": "gprep pull -q {0} --out {1} --root {2}"},
    "s3fs": {"push": S3FS % "put" + " {0} {1}", "pull": S3FS % "get" + " {0} {1}"},
}


@contextmanager
def empty_bucket() -> Iterator[None]:
    """A new server each time, so that no contender meets what another has left in it."""
    held, endpoint = reserved_port()
    port = held.getsockname()[1]
    held.close()
    confine_clients(endpoint)
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            else:
                sys.exit("moto's server did not start.")
            measure("""python -c 'import s3fs; s3fs.S3FileSystem().mkdir("benchmark")'""")
            yield
        finally:
            server.terminate()


def round_trip(scripts: dict[str, str], dataset: Path, scratch: Path) -> dict[str, Usage]:
    copy, root = scratch / "copy", scratch / "root"
    with empty_bucket():
        usage = {
            "push": measure(scripts["push"], dataset, URL, root),
            "pull": measure(scripts["pull"], URL, copy, root),
        }
    for file in filter(Path.is_file, dataset.rglob("*")):
        if not filecmp.cmp(file, copy / file.relative_to(dataset), shallow=False):
            sys.exit(f"{scripts['pull']} gave other bytes for {file}.")
    shutil.rmtree(copy)
    return usage


@click.command(help=__doc__)
@click.argument("dataset", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
@click.option("--repeat", default=3, help="Runs of each contender; the median is shown.")
def main(dataset: Path, repeat: int) -> None:
    sizes = [file.stat().st_size for file in dataset.rglob("*") if file.is_file()]
    print(f"{len(sizes)} files, {sum(sizes) / 2**20:,.0f} MiB")
    with tempfile.TemporaryDirectory() as scratch:
        # Taking turns spreads any drift of the machine over both.
        rounds = [
            {name: round_trip(scripts, dataset, Path(scratch)) for name, scripts in CONTENDERS.items()}
            for _ in range(repeat)
        ]
    for verb in ("push", "pull"):
        medians = {name: median([runs[name][verb] for runs in rounds]) for name in CONTENDERS}
        for name, usage in medians.items():
            print(f"{verb} {name:6} {usage}  {usage.wall / medians['s3fs'].wall:5.2f}x s3fs's time")


if __name__ == "__main__":
    main()
