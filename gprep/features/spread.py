"""Reading rows that are spread over the ranks of a process group."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
import xxhash

from gprep.features.builder import Copies, Key
from gprep.features.exchange import Exchange
from gprep.features.ragged import Ragged
from gprep.features.row_format import Parts
from gprep.features.tiers import Tiers, Usage, as_words
from gprep.format.ranks import rank_rows
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import offsets_of, spans
from gprep.model.names import describe
from gprep.model.packed import Packed

SPREAD_TIERS = ("remote_cache", "remote")
# What all ranks together ask of one while their copies are filled.
_FILL_BYTES = 32 << 20


class Spread:
    """Each rank owns a range of every group's rows."""

    def __init__(self, exchange: Exchange, snapshot: Snapshot) -> None:
        self.exchange, ranks = exchange, exchange.world_size
        self._ends = {
            group: torch.tensor([rank_rows(snapshot, group, rank, ranks).stop for rank in range(ranks)])
            for group, _, _ in snapshot.manifest.groups()
        }
        self.copies: dict[Key, Copies] = {}
        self.written: set[Key] = set()
        """The attributes that this rank has changed, and of which the others may still have copies."""
        self._hits: dict[Key, list[int]] = defaultdict(lambda: [0, 0])

    def fill(self, tables: Mapping[Key, Tiers | Ragged], copies: Mapping[Key, Copies]) -> None:
        """Get the rows of `copies` from their owners, so that no rank opens another's files."""
        for key, table in tables.items():
            if not isinstance(table, Tiers):
                continue
            ids = copies[key].ids if key in copies else torch.empty(0, dtype=torch.int64)
            step = max(1, _FILL_BYTES // self.exchange.world_size // max(table.form.row_bytes, 1))
            blocks = spans(len(ids), step)
            rounds, _ = self.exchange.announce("filling its cache", counts=[len(blocks)] * self.exchange.world_size)
            for start, stop in blocks + [(0, 0)] * (max(rounds) - len(blocks)):
                parts = self._fetch(key, table, ids[start:stop].to(table.device))
                if stop:
                    copies[key].table.put(torch.arange(start, stop), parts)
        self.copies = dict(copies)

    def gather(self, key: Key, table: Tiers | Ragged, ids: torch.Tensor, dtype: torch.dtype | None) -> Any:
        """`table.gather` for any rank's ids, which exist. A row crosses once, however often it is asked for."""
        if isinstance(table, Ragged):
            return self._gather_ragged(key, table, ids.cpu().long(), dtype)
        ids, span, dtype = ids.to(table.device).long(), table.rows.span, dtype or table.form.dtype
        is_own = (ids >= span.start) & (ids < span.stop)
        own, others = is_own.nonzero().view(-1), (~is_own).nonzero().view(-1)
        wanted, places = ids[others].unique(return_inverse=True)
        while True:
            slots, copied = self._find_copies(key, wanted)
            request = self._request(key, table, wanted[~copied])
            if request is not None:
                break
        fetched = table.form.decode(self._answer(key, table, *request), dtype)

        out = torch.empty((len(ids), *table.form.shape), dtype=dtype, device=table.device)
        words, from_copies = as_words(out), copied[places]
        words.index_copy_(0, own, as_words(table.gather(ids[own], dtype)))
        arrivals = (~copied).cumsum(0)[places[~from_copies]] - 1
        words.index_copy_(0, others[~from_copies], as_words(fetched).index_select(0, arrivals))
        if key in self.copies:
            rows = self.copies[key].table.gather(slots[places[from_copies]], dtype)
            words.index_copy_(0, others[from_copies], as_words(rows))
        self._hits[key][0] += len(others) - len(arrivals)
        self._hits[key][1] += len(arrivals)
        return out

    def usage(self, key: Key, table: Tiers | Ragged, reset: bool) -> list[Usage]:
        """For each of SPREAD_TIERS. The rows that only other ranks have take no bytes here."""
        rows = size = 0
        if copies := self.copies.get(key):
            rows, size = len(copies.ids), copies.ids.nbytes + sum(tier.bytes for tier in copies.table.usage())
        copied, fetched = self._hits.pop(key, (0, 0)) if reset else self._hits[key]
        return [Usage(rows, size, copied), Usage(table.rows.total - len(table.rows.span) - rows, 0, fetched)]

    def _find_copies(self, key: Key, ids: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Each id's slot among the copies, and whether it has one."""
        if key not in self.copies:
            return ids, torch.zeros_like(ids, dtype=torch.bool)
        held = self.copies[key].ids
        slots = torch.searchsorted(held, ids).clamp_(max=len(held) - 1)
        return slots, held[slots] == ids

    def _request(
        self, key: Key, table: Tiers | Ragged, ids: torch.Tensor
    ) -> tuple[torch.Tensor, list[int], list[int]] | None:
        """Ask the owners for `ids`, which rise. Returns the ids asked of this rank, and how many go and come by rank.

        After a write on any rank, every rank drops its copies instead and returns None, to ask again without them.
        """
        ends = torch.searchsorted(ids, self._ends[key[0]].to(ids.device)).tolist()
        coming, subject = np.diff(ends, prepend=0).tolist(), fingerprint(key, str(table))
        going, written = self.exchange.announce(_doing(key), subject, coming, key in self.written)
        if written:
            self.written.discard(key)
            self.copies.pop(key, None)
            return None
        return self.exchange.swap(ids, coming, going), going, coming

    def _served(self, key: Key, read: Callable[[], Any]) -> Any:
        """What `read` gives, once every rank has read what it was asked for."""
        with self.exchange.reporting():
            rows = read()
        self.exchange.announce(_doing(key))
        return rows

    def _answer(self, key: Key, table: Tiers, asked: torch.Tensor, going: list[int], coming: list[int]) -> Parts:
        """Rows cross as they are stored, so narrow ones stay small."""
        return [self.exchange.swap(part, going, coming) for part in self._served(key, lambda: table.take(asked))]

    def _fetch(self, key: Key, table: Tiers, ids: torch.Tensor) -> Parts:
        request = self._request(key, table, ids)
        assert request is not None
        return self._answer(key, table, *request)

    def _gather_ragged(self, key: Key, table: Ragged, ids: torch.Tensor, dtype: torch.dtype | None) -> Any:
        """The lengths of the rows cross first, then their entries. This rank's own rows go the same way."""
        wanted, places = ids.unique(return_inverse=True)
        request = self._request(key, table, wanted)
        assert request is not None
        asked, going, coming = request
        rows = self._served(key, lambda: table.take(asked))
        offsets = offsets_of(self.exchange.swap(torch.from_numpy(np.diff(rows.offsets)), going, coming).numpy())
        sizes = [np.diff(each[offsets_of(runs)]).tolist() for each, runs in ((rows.offsets, going), (offsets, coming))]
        arrays = {}
        for name, array in rows.arrays.items():
            raw = torch.from_numpy(array.view(np.uint8).reshape(len(array), array.itemsize))
            arrays[name] = self.exchange.swap(raw, *sizes).numpy().reshape(-1).view(array.dtype)
        own = int(((ids >= table.rows.span.start) & (ids < table.rows.span.stop)).sum())
        table.hits[-1] += own
        self._hits[key][1] += len(ids) - own
        return table.unpack(Packed(rows.encoding, arrays, offsets).take(places.numpy()), dtype)


def fingerprint(*facts: Any) -> int:
    """A number that is the same on the ranks that agree on `facts`."""
    return xxhash.xxh3_64_intdigest(repr(facts).encode()) >> 1


def _doing(key: Key) -> str:
    return f"gathering the {describe(key[0])} attribute {key[1]!r}"
