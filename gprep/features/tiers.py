"""One dense attribute, spread over the tiers."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from gprep.features import resident
from gprep.features.budget import Share
from gprep.features.index import RowRange
from gprep.features.mapped import Mapped
from gprep.features.memory import CPU, empty, host_memory, upload_buffer
from gprep.features.row_format import Parts, RowFormat
from gprep.format.gather import Segments

TIERS = ("device", "host", "mapped")
_FEW_BYTES = 2 << 20


class Usage(NamedTuple):
    """What one tier holds of an attribute, and how many rows were read from it."""

    rows: int
    bytes: int
    hits: int


class Tiers:
    """Every row lives in exactly one tier, so a write has only one place to change.

    Slots number the rows on the device and then those on the host; any later slot means the dataset's files.
    `slots` maps rows to slots. Without it, the two are the same.
    """

    def __init__(
        self,
        form: RowFormat,
        rows: RowRange,
        share: Share,
        slots: np.ndarray | None,
        mapped: Sequence[Mapped],
        device: torch.device,
        threads: Callable[[], int],
    ) -> None:
        self.form, self.rows, self.share, self.device = form, rows, share, device
        self.shape = (len(rows.span), *form.shape)
        self.hits = [0] * len(TIERS)
        self.changed = self.is_text = False
        self.near = [empty(share.device, width, device) for width in form.widths]
        allocated = [host_memory(share.host, width, device) for width in form.widths]
        self.far = [part for part, _ in allocated]
        self._pinned = all(pinned for _, pinned in allocated)
        self._slots = None if slots is None else torch.from_numpy(slots).to(device if share.slots == "device" else CPU)
        self._mapped, self._threads = mapped, threads
        self._kernel, self._whole, self._few = None, None, 0
        whole = share.device == rows.total > 0 and slots is None
        if (
            whole
            and device.type == "cpu"
            and form.row_bytes
            and form.dtype == form.stored
            and form.dtype.is_floating_point
        ):
            self._whole, self._few = form.decode(self.near, form.dtype), _FEW_BYTES // form.row_bytes
        if share.device or (share.host and self._pinned):
            direct = self.far if self._pinned else [part[:0] for part in self.far]
            self._kernel = resident.kernel_for(device, form, self.near, direct, threads)

    def __str__(self) -> str:
        return str(self.form)

    def usage(self) -> list[Usage]:
        rows = self.share.device, self.share.host, self.shape[0] - self.share.device - self.share.host
        slots = {self.share.slots: 0 if self._slots is None else self._slots.nbytes}
        return [
            Usage(count, count * self.form.row_bytes + slots.get(tier, 0), hits)
            for tier, count, hits in zip(TIERS, rows, self.hits, strict=True)
        ]

    def gather(self, ids: torch.Tensor, dtype: torch.dtype | None = None) -> torch.Tensor:
        """A copy of the rows at `ids`, which are one-dimensional and contiguous, as (len(ids), *row shape)."""
        dtype, count = dtype or self.form.dtype, ids.numel()
        if not (count and self.form.widths[0]):
            self.rows.check(ids)
            return torch.empty((count, *self.form.shape), dtype=dtype, device=self.device)
        if count <= self._few and dtype is self.form.dtype and ids.is_cpu and self._may_use_torch():
            return self._select(ids)
        out, near, far = self._kernel(*self._kernel_input(ids), dtype) if self._kernel else (None, 0, 0)
        hits = [near, far, 0]
        if out is None or near + far < count:
            out = self._add_staged(out, ids, dtype, hits)
        self.hits = list(map(operator.add, self.hits, hits))
        return out

    def take(self, ids: torch.Tensor) -> Parts:
        """The rows at `ids`, which are in range, as they are kept. They count as no tier's hits."""
        parts = [empty(len(ids), width, self.device) for width in self.form.widths]
        for tier, places, where in self._locate(ids, range(len(TIERS)) if self.form.widths[0] else ()):
            for component, part in enumerate(parts):
                if TIERS[tier] == "device":
                    rows = self.near[component].index_select(0, where.to(self.device))
                else:
                    rows = self._staged(tier, component, where.cpu().numpy())
                if len(rows) == len(part):
                    parts[component] = rows
                else:
                    part.index_copy_(0, places.to(self.device), rows)
        return parts

    def put(self, ids: torch.Tensor, parts: Parts) -> None:
        """Change the rows at `ids`, which are on the CPU, in range, distinct and rising."""
        self.changed = True
        for tier, places, where in self._locate(ids, range(len(TIERS))):
            for component, part in enumerate(parts):
                rows = part if len(places) == len(part) else part[places]
                if TIERS[tier] == "mapped":
                    self._mapped[component].put(where.numpy(), rows.cpu().numpy())
                else:
                    _scatter(rows, where, (self.near, self.far)[tier][component])

    def _may_use_torch(self) -> bool:
        return self._threads() >= torch.get_num_threads() > 1

    def _select(self, ids: torch.Tensor) -> torch.Tensor:
        """torch's threads wait busily, so they can share a gather that would be over before ours had woken."""
        assert self._whole is not None
        try:
            out = self._whole.index_select(0, ids)
        except (IndexError, RuntimeError):
            self.rows.check(ids)
            raise
        self.hits = [self.hits[0] + ids.numel(), *self.hits[1:]]
        return out

    def _kernel_input(self, ids: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None, int]:
        if self._slots is None or self._slots.device == self.device:
            return ids if ids.device == self.device else ids.to(self.device), self._slots, self.rows.span.start
        self.rows.check(ids)
        return self._slots_of(ids).to(self.device), None, 0

    def _add_staged(
        self, out: torch.Tensor | None, ids: torch.Tensor, dtype: torch.dtype, hits: list[int]
    ) -> torch.Tensor:
        """Add the rows that the device cannot read where they are: the CPU gathers them, and they are copied."""
        self.rows.check(ids)
        for tier, places, where in self._locate(ids, (2,) if self._pinned else (1, 2)):
            wanted = where.cpu().numpy()
            rows = self.form.decode([self._staged(tier, at, wanted) for at in range(len(self.form.widths))], dtype)
            hits[tier] = len(rows)
            if len(rows) == len(ids):
                return rows
            if out is None:
                out = rows.new_empty((len(ids), *self.form.shape))
            as_words(out).index_copy_(0, places.to(self.device), as_words(rows))
        assert out is not None
        return out

    def _staged(self, tier: int, component: int, places: np.ndarray) -> torch.Tensor:
        """Bytes from the host or the files, on their way to the device."""
        part = upload_buffer(len(places), self.form.widths[component], self.device)
        if TIERS[tier] == "mapped":
            self._mapped[component].take(places, part.numpy(), self._threads())
        else:
            Segments([self.far[component].numpy()]).gather(places, part.numpy(), self._threads())
        return part.to(self.device, non_blocking=True)

    def _locate(self, ids: torch.Tensor, tiers: Sequence[int]) -> Iterator[tuple[int, torch.Tensor, torch.Tensor]]:
        """Each of `tiers` that has any of `ids`, with their positions among `ids` and their places in that tier."""
        bounds = 0, self.share.device, self.share.device + self.share.host, self.shape[0]
        slots = self._slots_of(ids)
        for tier in tiers:
            places = ((slots >= bounds[tier]) & (slots < bounds[tier + 1])).nonzero().view(-1)
            if len(places):
                where = ids.to(places.device)[places] if TIERS[tier] == "mapped" else slots[places] - bounds[tier]
                yield tier, places, where.long()

    def _slots_of(self, ids: torch.Tensor) -> torch.Tensor:
        rows = ids.long() - self.rows.span.start
        return rows if self._slots is None else self._slots[rows.to(self._slots.device)].to(ids.device)


def _scatter(rows: torch.Tensor, where: torch.Tensor, target: torch.Tensor) -> None:
    """`where` rises. A whole tensor is written in runs, which need no index and no second copy on the device."""
    first, last = int(where[0]), int(where[-1])
    if last - first == len(rows) - 1:
        target[first : last + 1] = rows
    else:
        target.index_copy_(0, where.to(target.device), rows.to(target.device))


def as_words(rows: torch.Tensor) -> torch.Tensor:
    """The same bits as signed integers, since torch cannot scatter its wider unsigned types."""
    return rows.view(getattr(torch, f"int{8 * rows.itemsize}"))
