"""Making a store's tables: from a dataset's files, or from a user's tensor."""

from collections.abc import Iterable, Mapping
from contextlib import closing
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch

from gprep.engine.engine import Engine
from gprep.engine.limits import available_threads
from gprep.errors import UsageError, unknown
from gprep.features.budget import Budget, Held, Need, Share
from gprep.features.index import RowRange
from gprep.features.loading import MAX_THREADS, Staging, fill
from gprep.features.mapped import Mapped
from gprep.features.ragged import Ragged
from gprep.features.ranking import assign_slots, given_counts, hottest, reads_from
from gprep.features.row_format import RowFormat
from gprep.features.tiers import Tiers
from gprep.format.column import ColumnReader
from gprep.format.ranks import rank_rows
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import spans
from gprep.model.names import Group
from gprep.ops.degrees import degrees
from gprep.progress import track

Key = tuple[Group, str]

_COPY_BYTES = 16 << 20
_ID_BYTES = 8


class Copies(NamedTuple):
    """Other ranks' rows that this one keeps: row `i` of `table` has the id `ids[i]`. The ids rise."""

    ids: torch.Tensor
    table: Tiers


def held_by(tables: Iterable[Tiers | Ragged]) -> Held:
    usage = [[tier.bytes for tier in table.usage()] for table in tables if isinstance(table, Tiers)]
    return Held(sum(map(sum, usage)), sum(sizes[0] for sizes in usage), sum(sizes[1] for sizes in usage))


class Builder:
    """Knows a store's device and budget and, once it has a dataset, each group's rows and how often they are read."""

    def __init__(self, device: torch.device, budget: Budget, threads: int | None) -> None:
        if threads is not None and threads < 1:
            raise UsageError(f"threads is {threads}; it must be 1 or more.")
        self.device, self._budget = device, budget
        self._cores = cores = threads or available_threads()
        # By default a gather follows torch, which gives a loader's worker one thread.
        self._threads = lambda: threads or min(cores, torch.get_num_threads())
        self.snapshot: Snapshot | None = None
        self.groups: dict[Group, RowRange] = {}
        self.rank, self.world_size = 0, 1
        self._counts: dict[Group, np.ndarray] = {}

    def attach(self, snapshot: Snapshot, counts: Any, rank: int, world_size: int) -> None:
        if not 0 <= rank < world_size:
            raise UsageError(f"rank is {rank} and world_size {world_size}; expected 0 <= rank < world_size.")
        self.snapshot, self.rank, self.world_size = snapshot, rank, world_size
        for group, total, _ in snapshot.manifest.groups():
            self.groups[group] = RowRange(total, rank_rows(snapshot, group, rank, world_size))
        if counts is not None and not isinstance(counts, Mapping):
            if len(snapshot.node_types) != 1:
                raise UsageError(f"counts must be keyed by type, since there are the node types {snapshot.node_types}.")
            counts = {snapshot.node_types[0]: counts}
        for group, values in (counts or {}).items():
            if group not in self.groups:
                raise unknown("group", group, self.groups)
            self._counts[group] = given_counts(values, group, self.groups[group]).copy()

    def load(self, attributes: Mapping[Key, ColumnReader]) -> dict[Key, Tiers | Ragged]:
        assert self.snapshot is not None
        forms = {key: RowFormat.of(a.encoding) for key, a in attributes.items() if not a.encoding.ragged}
        shares = self._budget.share([self._need(key[0], self.groups[key[0]], forms[key]) for key in forms], Held())
        engine = Engine(min(self._cores, MAX_THREADS))
        widest = max((form.row_bytes for form in forms.values()), default=0)
        size = sum((s.device + s.host) * form.row_bytes for s, form in zip(shares, forms.values(), strict=True))
        staging = Staging(min(self._budget.staging, 4 * size), engine.threads, widest, self.device)
        tables: dict[Key, Tiers | Ragged] = {}
        ranking = cache(self._ranking)
        with closing(staging), engine, track("Loading", size) as advance:
            for (key, form), share in zip(forms.items(), shares, strict=True):
                rows = self.groups[key[0]]
                readers = [attributes[key].arrays[name] for name in attributes[key].encoding.components()]
                slots = assign_slots(ranking(key[0]), share.device, share.host) if share.slots else None
                mapped = [Mapped(reader, rows.span) for reader in readers]
                tables[key] = table = Tiers(form, rows, share, slots, mapped, self.device, self._threads)
                fill(table, readers, slots, staging, engine, advance)
        return {key: tables.get(key) or Ragged(a, self.groups[key[0]], self.device) for key, a in attributes.items()}

    def copy(self, values: torch.Tensor, group: Group, rows: RowRange, held: Held) -> Tiers:
        """A table with its own copy of `values`, in what the budget has left beside `held`."""
        form = RowFormat(tuple(values.shape[1:]), values.dtype)
        share: Share = self._budget.share([self._need(group, rows, form)], held, mappable=False)[0]
        slots = assign_slots(self._ranking(group), share.device, share.host) if share.slots else None
        table = Tiers(form, rows, share, slots, (), self.device, self._threads)
        table.changed = True
        for start, stop in spans(len(values), _COPY_BYTES // max(form.row_bytes, 1) + 1):
            table.put(torch.arange(start, stop) + rows.span.start, form.encode(values[start:stop], str))
        return table

    def room_for_copies(self, tables: Mapping[Key, Tiers | Ragged], size: int | float) -> dict[Key, Copies]:
        """Unfilled tables for the other ranks' rows that this one reads most, in what the budget has left.

        `size` is in bytes, or a fraction of the rank's own rows. Only rows that can be ranked get copies.
        """
        assert self.snapshot is not None
        dense = {key: table for key, table in tables.items() if isinstance(table, Tiers) and table.form.row_bytes}
        ranked = {key: table for key, table in dense.items() if self._need(key[0], table.rows, table.form).ranked}
        own_bytes = sum(len(table.rows.span) * (table.form.row_bytes + _ID_BYTES) for table in ranked.values())
        fraction = size if isinstance(size, float) else size / max(own_bytes, 1)
        groups: list[Any] = list(dict.fromkeys(group for group, _ in ranked))
        counts = {
            g: self._counts[g] if g in self._counts else reads_from(self.snapshot, g, self.groups) for g in groups
        }

        def chosen(key: Key, number: int) -> np.ndarray:
            return hottest(counts[key[0]], ranked[key].rows.span, number)

        needs = [
            Need(len(chosen(key, int(fraction * len(table.rows.span)))), table.form.row_bytes + _ID_BYTES, False, True)
            for key, table in ranked.items()
        ]
        copies = {}
        for (key, table), share in zip(ranked.items(), self._budget.share(needs, held_by(dense.values())), strict=True):
            if count := share.device + share.host:
                kept = Tiers(table.form, RowRange(count, range(count)), share, None, (), self.device, self._threads)
                copies[key] = Copies(torch.from_numpy(chosen(key, count)).to(self.device), kept)
        return copies

    def _need(self, group: Group, rows: RowRange, form: RowFormat) -> Need:
        # In a collection, an epoch reads every graph once, whatever its degrees.
        by_degree = (
            isinstance(group, str)
            and group in self.groups
            and self.snapshot is not None
            and self.snapshot.num_graphs == 1
        )
        ranked = by_degree or group in self._counts
        return Need(len(rows.span), form.row_bytes, ranked, urgent=ranked or not isinstance(group, tuple))

    def _ranking(self, group: Group) -> np.ndarray:
        if group in self._counts:
            return self._counts[group][self.groups[group].span.start : self.groups[group].span.stop]
        assert self.snapshot is not None and isinstance(group, str)
        return degrees(self.snapshot, group, self.groups[group].span)
