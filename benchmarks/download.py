"""Time a download over loopback with 1 and 4 connections, beside curl.

    python -m benchmarks.download [--size 256MiB] [--rate 32MiB]

The server is another process. It first limits each connection to `--rate` a second, then runs flat out. Every
contender ends with the archive on disk and its SHA-256 known.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from gprep.storage.archives import download
from gprep.storage.receipts import file_sha256
from gprep.units import format_size, parse_size
from tests.support.downloads import write_zip
from tests.support.server import serve_apart

Contender = Callable[[str, Path], str]
OURS = "gprep, 4 connections"


def curl(url: str, target: Path) -> str:
    subprocess.run(["curl", "--silent", "--fail", "--output", target, url], check=True)
    return file_sha256(target)


def seconds(contender: Contender, url: str, digest: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        target = Path(folder, "archive.zip")
        start = time.perf_counter()
        reported = contender(url, target)
        elapsed = time.perf_counter() - start
        if not reported == file_sha256(target) == digest:
            sys.exit(f"{contender} gave the wrong bytes.")
    return elapsed


@click.command(help=__doc__)
@click.option("--size", type=parse_size, default="256MiB", help="Size of the archive.")
@click.option("--rate", type=parse_size, default="32MiB", help="Bytes a second on each connection.")
@click.option("--repeat", default=3, help="Runs of each contender; the median is shown.")
def main(size: int, rate: int, repeat: int) -> None:
    contenders: dict[str, Contender] = {
        OURS: partial(download, connections=4),
        "gprep, 1 connection": partial(download, connections=1),
    }
    if shutil.which("curl"):
        contenders["curl, then SHA-256"] = curl
    with tempfile.TemporaryDirectory() as served:
        digest = write_zip(Path(served, "archive.zip"), size)
        for limit in (rate, None):
            print(f"{format_size(size)}, " + (f"{format_size(limit)}/s on each connection" if limit else "no limit"))
            with serve_apart(served, limit) as url:
                # Taking turns spreads any drift of the machine over all of them.
                rounds = [
                    {name: seconds(contender, f"{url}/archive.zip", digest) for name, contender in contenders.items()}
                    for _ in range(repeat)
                ]
            medians = {name: statistics.median(times[name] for times in rounds) for name in contenders}
            for name, median in medians.items():
                print(f"  {name:22} {median:7.2f} s  {median / medians[OURS]:5.2f}x")


if __name__ == "__main__":
    main()
