"""Timing that warms up, waits for the device, and says how much the runs varied."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass

import torch

from gprep.engine.device import timed

# Shorter work is called several times in a run, so that neither the clock nor the wait for the device shows.
_MIN_RUN_SECONDS = 0.005


@dataclass(frozen=True)
class Timing:
    """The seconds that one call took in each run."""

    runs: tuple[float, ...]

    @property
    def median(self) -> float:
        return statistics.median(self.runs)

    @property
    def spread(self) -> float:
        """The slowest run minus the fastest, as a share of the median."""
        return (max(self.runs) - min(self.runs)) / self.median


def measure(work: Callable[[], object], device: torch.device, repeat: int = 5) -> Timing:
    """Time `repeat` runs of `work()`, after a warm-up."""

    def run(calls: int) -> float:
        def loop() -> None:
            for _ in range(calls):
                work()

        return timed(loop, device)[1] / calls

    run(1)
    first = run(1)
    calls = math.ceil(_MIN_RUN_SECONDS / first)
    runs = [first] if calls == 1 else []
    return Timing((*runs, *(run(calls) for _ in range(repeat - len(runs)))))
