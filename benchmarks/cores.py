"""Estimate what more cores would give `prepare` and `reorder`, from the share of each stage that is serial.

    python -m benchmarks.cores FOLDER [--cores 16]

The folder holds a products.zip. Each stage runs with that many threads, however many cores there are. Its serial time
is the CPU time of the thread that drives it, plus that of its longest stream, such as one gzip file. The bound is the
larger of that and an equal share of all its CPU time. It leaves out the disk, memory bandwidth and the interpreter's
lock. With that many real cores, the wall time is the answer.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import click

import gprep
from gprep.engine.engine import Engine
from gprep.pipeline.produce import _Pipeline

SIDE_BY_SIDE, AHEAD, RUN = Engine.side_by_side, Engine.ahead, _Pipeline._run


class Clock:
    def __init__(self, cores: int) -> None:
        self.cores, self.bound, self._streams, self._inflating = cores, 0.0, 0.0, 0.0

    def ahead(self, engine: Engine, items: Iterator[object]) -> object:
        def timed() -> Iterator[object]:
            yield from items
            self._inflating = max(self._inflating, time.thread_time())  # The thread has done nothing else.

        return AHEAD(engine, timed())

    def side_by_side(self, engine: Engine, jobs: list[Callable[[], object]]) -> list[object]:
        def timed(job: Callable[[], object]) -> tuple[object, float]:
            start = time.thread_time()
            return job(), time.thread_time() - start

        results, seconds = zip(*SIDE_BY_SIDE(engine, [partial(timed, job) for job in jobs]), strict=True)
        self._streams += max(seconds)
        return list(results)

    def run(self, pipeline: _Pipeline, index: int, *arguments: object) -> object:
        self._streams = self._inflating = 0.0
        clocks = (time.perf_counter, time.process_time, time.thread_time)
        before = [clock() for clock in clocks]
        result = RUN(pipeline, index, *arguments)
        wall, cpu, own = (clock() - start for clock, start in zip(clocks, before, strict=True))
        serial = own + max(self._streams, self._inflating)
        self.bound += (bound := max(serial, cpu / self.cores))
        print(f"{pipeline.stages[index].name:8} {wall:6.1f} {cpu:6.1f} {serial:6.1f} {serial / cpu:6.0%} {bound:6.1f}")
        return result


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--cores", default=16)
@click.option("--memory", default="64GiB", help="The budget; the default is that of a machine with 128 GiB.")
def main(folder: Path, cores: int, memory: str) -> None:
    with tempfile.TemporaryDirectory() as root:
        options, clock = {"root": root, "threads": cores, "memory": memory}, Clock(cores)
        gprep.prepare("demo", reorder=True, **options)  # Loads the kernels.
        print(f"{'seconds':8} {'wall':>6} {'CPU':>6} {'serial':>6} {'share':>6} {'bound':>6}")
        with (
            patch.object(Engine, "side_by_side", lambda *arguments: clock.side_by_side(*arguments)),
            patch.object(Engine, "ahead", lambda *arguments: clock.ahead(*arguments)),
            patch.object(_Pipeline, "_run", lambda *arguments: clock.run(*arguments)),
        ):
            prepared = gprep.prepare("ogbn-products", mirror=folder, **options)
            print(f"prepare on {cores} cores takes at least {clock.bound:.1f} s")
            gprep.reorder(prepared, **options)


if __name__ == "__main__":
    main()
