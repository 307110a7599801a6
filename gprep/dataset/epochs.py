"""Counting passes over batches, so that each is the next epoch, whether it is made directly or by torch's DataLoader.

A DataLoader only indexes its dataset, often in other processes, and has no call that announces a pass. But torch's
samplers ask for the length, in the main process, as each pass begins. The pass is counted there, and the workers read
its epoch from shared memory. Being an IterableDataset instead would import torch, and would rule out the
DistributedSampler that Lightning adds.
"""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing import RawArray
from multiprocessing.context import get_spawning_popen
from types import FrameType
from typing import Any, Generic, NamedTuple, TypeVar
from weakref import WeakSet

import numpy as np

from gprep.errors import OutOfRangeError, UsageError
from gprep.model.indexing import as_integer, whole_number
from gprep.model.schedule import Batching

T = TypeVar("T")
_TORCH_DATA = "torch.utils.data"
_alive: "WeakSet[Epochs]" = WeakSet()


class Schedule(NamedTuple):
    """One rank's part of an epoch. Step `i` has the inputs `share[offsets[i]:offsets[i + 1]]`."""

    epoch: int
    share: np.ndarray
    offsets: np.ndarray

    def inputs(self, step: int) -> np.ndarray:
        return self.share[self.offsets[step] : self.offsets[step + 1]]


@dataclass
class EpochCounter:
    """The first epoch that has not been taken yet. Several `Epochs` may take from one."""

    upcoming: int = 0


class Epochs(ABC, Generic[T]):
    """Batches that can be passed over many times. A length or an index refers to the latest pass, or the chosen one.

    If `advancing`, each pass is the next epoch. The first pass skips `start` steps.
    """

    def __init__(self, batching: Batching, counter: EpochCounter, start: int, advancing: bool) -> None:
        self._batching, self._counter, self._advancing = batching, counter, advancing
        self._cached = self._plan(counter.upcoming)
        self._steps = len(self._cached.offsets) - 1
        self._epoch: int | None = None  # It is taken when it is first needed, so that asking for a length takes none.
        self._start, self._begun = whole_number("start", start, 0, self._steps), False
        # Workers read (changes, epoch, start) from `_shared`. The first tells them if their own copy is out of date.
        self._shared: Any = None
        self._changes, self._owner, self._has_sampler = 0, 0, False
        _alive.add(self)

    @abstractmethod
    def _input_ids(self) -> np.ndarray:
        """What batches are made of, before any shuffle."""

    @abstractmethod
    def _batch_at(self, schedule: Schedule, step: int) -> T: ...

    @abstractmethod
    def _batches(self, schedule: Schedule, steps: range) -> Iterator[T]:
        """`_batch_at` for each step, but faster."""

    def _assign_batches(self, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """This rank's share of the inputs, and the offsets of its batches in that. Every epoch has as many."""
        return self._batching.assign(order)

    def set_epoch(self, epoch: int, start: int = 0) -> None:
        """Choose the epoch of the next pass; later ones count on from it. To resume, `start` skips its first steps."""
        counter = EpochCounter(whole_number("epoch", epoch, 0))
        self._start = whole_number("start", start, 0, self._steps)
        self._counter, self._epoch, self._begun = counter, None, False
        self._note_change()
        if not self._has_sampler:  # Otherwise workers hear of it at the next pass, and not in the middle of this one.
            self._publish()

    def __iter__(self) -> Iterator[T]:
        """The pass counts from its first batch, since Lightning also makes iterators that it never uses."""
        self._follow_main_process()
        self._begin_pass()
        yield from self._batches(self._schedule(), range(self._start, self._steps))

    def __len__(self) -> int:
        caller = _past_wrappers(sys._getframe(1))
        if caller and _begins_a_pass(caller):
            self._has_sampler = True
            self._begin_pass()
            self._publish()
        self._follow_main_process()
        module = caller.f_globals.get("__name__", "") if caller else ""
        if self._start and module == f"{_TORCH_DATA}.distributed":
            raise UsageError(
                "A DistributedSampler needs passes of one length, so it cannot skip steps with start. "
                "Give the loader rank and world_size instead, and use no such sampler."
            )
        # Lightning keeps the first length as the limit of every epoch.
        return self._steps if module.startswith(("lightning", "pytorch_lightning")) else self._steps - self._start

    def __getitem__(self, step: int) -> T:
        if as_integer(step) is None:
            raise UsageError(f"A step is one integer, not {step!r}. To skip steps, pass start to set_epoch.")
        self._follow_main_process()
        steps = range(self._start, self._steps)
        if not -len(steps) <= step < len(steps):
            raise OutOfRangeError(f"There is no step {step}; there are {len(steps):,}.")
        return self._batch_at(self._schedule(), steps[step])

    def __getstate__(self) -> dict[str, Any]:
        if get_spawning_popen() is None:  # Shared memory can go only to a process that is being started.
            return vars(self) | {"_shared": None}
        self._share()
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _alive.add(self)

    def _plan(self, epoch: int) -> Schedule:
        return Schedule(epoch, *self._assign_batches(self._batching.order(self._input_ids(), epoch)))

    def _begin_pass(self) -> None:
        if self._begun:
            self._epoch, self._start = None, 0
        self._begun = True
        self._note_change()

    def _current_epoch(self) -> int:
        if self._epoch is None:
            self._epoch = self._counter.upcoming
            self._counter.upcoming += 1 if self._advancing else 0
        return self._epoch

    def _schedule(self) -> Schedule:
        epoch = self._current_epoch()
        if self._cached.epoch != epoch:
            self._cached = self._plan(epoch)
        return self._cached

    def _share(self) -> None:
        """Before a process is started, which may be a worker. A rank that was itself started so counts on its own."""
        if (self._shared is None or self._owner != os.getpid()) and _TORCH_DATA in sys.modules and not _in_worker():
            self._shared, self._owner = RawArray("q", 3), os.getpid()

    def _note_change(self) -> None:
        if not _in_worker():  # Whatever a worker does with its copy, the main process's next change overrides.
            self._changes += 1

    def _publish(self) -> None:
        if self._shared is not None and self._owner == os.getpid():
            self._shared[:] = self._changes, self._current_epoch(), self._start

    def _follow_main_process(self) -> None:
        if self._shared is not None and self._shared[0] > self._changes and _in_worker():
            self._changes, epoch, self._start = self._shared
            self._counter, self._epoch, self._begun = EpochCounter(epoch), None, False


def _share_all() -> None:
    for each in list(_alive):
        each._share()


os.register_at_fork(before=_share_all)


def _in_worker() -> bool:
    return _TORCH_DATA in sys.modules and sys.modules[_TORCH_DATA].get_worker_info() is not None


def _past_wrappers(caller: FrameType | None) -> FrameType | None:
    """Who asks for a length, perhaps through a DataLoader or a dataset that wraps."""
    while caller and caller.f_code.co_name == "__len__":
        caller = caller.f_back
    return caller


def _begins_a_pass(caller: FrameType) -> bool:
    """Whether it is one of torch's samplers as it starts."""
    if not _is_torch_method(caller, "__iter__"):
        return False
    # With workers, a DataLoader's iterator starts its sampler twice, and throws the first away.
    parent = caller.f_back
    if parent and _is_torch_method(parent, "__init__"):
        return not getattr(parent.f_locals["self"], "_num_workers", 0)
    return True


def _is_torch_method(frame: FrameType, name: str) -> bool:
    return frame.f_code.co_name == name and frame.f_globals.get("__name__", "").startswith(_TORCH_DATA)
