"""All-to-all between the ranks of a process group, in which one rank's error becomes every rank's."""

import os
import traceback
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist

from gprep.errors import GprepError, UsageError
from gprep.features.loans import forget_returned, lend

# A header has these three numbers, after one that says whether its sender failed.
_FIELDS = 3


class Exchange:
    """Every rank makes the same calls in the same order, on the thread that makes the group's other collectives."""

    def __init__(self, group: Any) -> None:
        if not isinstance(group, dist.ProcessGroup):
            raise UsageError(
                f"group is {group!r}; expected a process group that this rank is in, such as "
                "torch.distributed.group.WORLD after init_process_group."
            )
        # destroy_process_group ends a group's threads only if nothing else refers to it.
        self._group, self._process = weakref.ref(group), os.getpid()
        self.rank, self.world_size = dist.get_rank(group), dist.get_world_size(group)
        self._wire = torch.device("cpu")
        # After a plain init_process_group(), get_backend says "undefined".
        if "nccl" in dist.get_backend_config(group):
            self._wire = torch.device("cuda", torch.cuda.current_device())

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """For the work before an `announce`. If it fails, the other ranks hear so there, and do not wait."""
        if self._process != os.getpid():
            raise UsageError("A store that is spread over ranks cannot be read in a forked worker.")
        try:
            yield
        except Exception:
            self._headers(torch.ones((self.world_size, 1 + _FIELDS), dtype=torch.int64))
            raise

    def announce(
        self, what: str, subject: int = 0, counts: Sequence[int] | None = None, flag: bool = False
    ) -> tuple[list[int], bool]:
        """Tell each rank its one of `counts`. Returns theirs for this rank, and whether any rank set `flag`.

        All ranks must name the same `subject`. `what` is for errors.
        """
        headers = [[0, subject, count, flag] for count in counts or [0] * self.world_size]
        failed, subjects, theirs, flags = self._headers(torch.tensor(headers, dtype=torch.int64)).T.tolist()
        if any(failed):
            raise GprepError(f"Rank {failed.index(1)} failed while {what}, so every rank stops. Its error says why.")
        if differing := [rank for rank, other in enumerate(subjects) if other != subject]:
            raise UsageError(
                f"Rank {self.rank} is {what}, but rank {differing[0]} is not. Every rank must load the same data, "
                "and gather the same attributes in the same order; one that needs no rows passes no ids."
            )
        return theirs, any(flags)

    def swap(self, rows: torch.Tensor, sent: list[int], received: list[int]) -> torch.Tensor:
        """Send each rank its run of `rows`, and return their runs for this rank, on the device of `rows`."""
        out = torch.empty((sum(received), *rows.shape[1:]), dtype=rows.dtype, device=self._wire)
        if 0 in rows.shape[1:]:
            return out.to(rows.device)
        rows_sent, group = rows.to(self._wire).contiguous(), self._group()
        if group is None:
            raise UsageError("The store's process group has been destroyed. Load it again, with a new group or none.")
        try:
            dist.all_to_all_single(lend(out), lend(rows_sent), received, sent, group=group)
        except RuntimeError as error:
            traceback.clear_frames(error.__traceback__)  # They hold what was lent.
            raise GprepError(
                f"Rank {self.rank} could not exchange rows: another rank has died, or has not joined in within the "
                f"group's timeout. {error}"
            ) from error
        finally:
            forget_returned()
        return out.to(rows.device)

    def _headers(self, headers: torch.Tensor) -> torch.Tensor:
        return self.swap(headers, [1] * self.world_size, [1] * self.world_size)
