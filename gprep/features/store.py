"""Rows of node, edge and graph attributes, served to a training loop."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Self

import torch

from gprep.dataset.dataset import Dataset
from gprep.engine.device import resolve_device
from gprep.errors import UsageError, unknown
from gprep.features import BaseStore, writing
from gprep.features.budget import Budget, Cache, parse_cache
from gprep.features.builder import Builder, Key, held_by
from gprep.features.exchange import Exchange
from gprep.features.index import RowRange
from gprep.features.prefetch import Prefetched, Prefetcher
from gprep.features.ragged import Ragged
from gprep.features.spread import SPREAD_TIERS, Spread, fingerprint
from gprep.features.tiers import TIERS, Tiers
from gprep.format.snapshot import PathLike, Snapshot
from gprep.model.names import NODE, Group, describe
from gprep.ops.choosing import choose_attributes
from gprep.pipeline.produce import open_input


class FeatureStore(BaseStore):
    """Attributes by `(group, name)`, in three tiers: on the device, in pinned host memory, and in mapped files.

        store["node", "feat", ids]     # Rows, as a new tensor on the device.
        store["node", "x"] = tensor    # A key without an index, or with None, means the whole tensor.

    A group is a node type, an edge type, or None for graphs. The store shares memory with nothing that it is given
    or gives out, and never writes to a dataset. `FeatureStore()` is an empty store; `load` fills one.
    """

    def __init__(
        self,
        device: str | torch.device = "auto",
        *,
        cache: Cache = None,
        memory: int | str | None = None,
        threads: int | None = None,
    ) -> None:
        self.device = resolve_device(device)
        self._builder = Builder(self.device, Budget(self.device, cache, memory), threads)
        self._tables: dict[Key, Tiers | Ragged] = {}
        self._prefetcher: Prefetcher | None = None
        self._spread: Spread | None = None
        self._gpu_process = os.getpid() if self.device.type == "cuda" else None

    @classmethod
    def load(
        cls,
        dataset: Dataset | PathLike,
        device: str | torch.device = "auto",
        *,
        cache: Cache = None,
        memory: int | str | None = None,
        counts: Any = None,
        attributes: str | Sequence[str] | None = None,
        rank: int = 0,
        world_size: int = 1,
        group: "torch.distributed.ProcessGroup | None" = None,
        remote_cache: int | float | str = 0.25,
        threads: int | None = None,
    ) -> Self:
        """Load a dataset's attributes: all, or those with the names in `attributes`.

        `cache` bounds the device tier, as bytes or as a fraction of the data; by default, to half of a GPU's free
        memory. `memory` bounds host memory, by default to half of the job's. The nodes of highest degree take the
        fastest tiers, unless `counts` (a number for each node, or such arrays by group) says how often rows are read.
        With `rank` and `world_size`, only that rank's slice of each group is loaded; see `row_range`.

        With a `torch.distributed` `group`, each rank loads its slice, and can gather any rank's rows. Loading and
        every read are then collective: all ranks make them in the same order. Each also keeps copies of the others'
        rows that it reads most, up to `remote_cache`: bytes, or a fraction of its own rows.
        """
        if group is None:
            store = cls(device, cache=cache, memory=memory, threads=threads)
            store._load(open_input(dataset), attributes, counts, rank, world_size)
            return store
        exchange = Exchange(group)
        with exchange.reporting():
            if (rank, world_size) not in ((0, 1), (exchange.rank, exchange.world_size)):
                raise UsageError("The group gives the rank and the world_size. Leave them out.")
            size, snapshot = parse_cache(remote_cache, "remote_cache"), open_input(dataset)
            if size is None:
                raise UsageError(f"remote_cache is {remote_cache!r}; expected a size or a fraction, or 0 for none.")
            store = cls(device, cache=cache, memory=memory, threads=threads)
            store._load(snapshot, attributes, counts, exchange.rank, exchange.world_size)
            copies = store._builder.room_for_copies(store._tables, size) if size else {}
        exchange.announce(f"loading {snapshot.path}", fingerprint(snapshot.manifest.checksum, list(store)))
        store._spread = Spread(exchange, snapshot)
        store._spread.fill(store._tables, copies)
        return store

    def _load(
        self, snapshot: Snapshot, attributes: str | Sequence[str] | None, counts: Any, rank: int, world_size: int
    ) -> None:
        found = {(group, name): a for group, named in snapshot.columns.items() for name, a in named.items()}
        keys = found if attributes is None else choose_attributes(found, attributes)
        self._builder.attach(snapshot, counts, rank, world_size)
        self._tables = self._builder.load({key: found[key] for key in keys})

    def __repr__(self) -> str:
        return f"FeatureStore(device='{self.device}', keys={list(self)})"

    def __len__(self) -> int:
        return len(self._tables)

    def __iter__(self) -> Iterator[Key]:
        return iter(list(self._tables))

    def __contains__(self, key: Any) -> bool:
        return isinstance(key, tuple) and key[:2] in self._tables

    def __getitem__(self, key: Any) -> Any:
        group, name, index = _parse(key)
        return self.gather(index, group, name)

    def __setitem__(self, key: Any, value: Any) -> None:
        group, name, index = _parse(key)
        self._finish_prefetches()
        if self._spread and group not in self._builder.groups:
            raise unknown("group", group, self._builder.groups)
        if index is None:
            self._replace(group, name, value)
        else:
            writing.update(self._table(group, name), index, value, f"{describe(group)} attribute {name!r}")
        if self._spread:
            self._spread.written.add((group, name))

    def _replace(self, group: Group, name: str, value: Any) -> None:
        others = {key: table for key, table in self._tables.items() if key != (group, name)}
        values, rows = writing.whole(value, group, name, self._rows(group, others))
        copies = [each.table for each in self._spread.copies.values()] if self._spread else []
        self._tables[group, name] = self._builder.copy(values, group, rows, held_by([*others.values(), *copies]))

    def __delitem__(self, key: Any) -> None:
        group, name, index = _parse(key)
        if index is not None:
            raise UsageError("Single rows cannot be deleted, since ids would shift. Delete store[group, name].")
        self._table(group, name)
        del self._tables[group, name]
        if self._spread:
            self._spread.copies.pop((group, name), None)

    def __reduce__(self) -> tuple[Any, ...]:
        """For worker processes: a CPU store that maps the dataset's files, and carries only what was written."""
        if self._spread:
            raise UsageError("A store that is spread over ranks cannot go to another process. Gather in this one.")
        written = {key: _read_whole(table) for key, table in self._tables.items() if table.changed}
        return _restore, (self._builder.snapshot, self._builder.rank, self._builder.world_size, list(self), written)

    def gather(self, ids: Any, group: Group = NODE, name: str = "feat", *, dtype: torch.dtype | None = None) -> Any:
        """`store[group, name, ids]`, cast to `dtype` on the way. The shape is that of `ids`, then that of a row."""
        if self._spread is None:
            table = self._table(group, name)
            return _read(table.gather, table.rows.select(ids), dtype)
        with self._spread.exchange.reporting():
            table = self._table(group, name)
            selected = table.rows.select(ids)
            table.rows.check(selected, any_rank=True)
            _check_dtype(dtype)
        return _read(partial(self._spread.gather, (group, name), table), selected, dtype)

    def prefetch(
        self, ids: Any, group: Group = NODE, name: str = "feat", *, dtype: torch.dtype | None = None
    ) -> Prefetched:
        """Start `gather` on another thread and stream, and return at once. `.result()` gives the rows.

        With a process group it gathers first, since collectives on two threads may reach the ranks in two orders.
        """
        if self._spread:
            return Prefetched.of(self.gather(ids, group, name, dtype=dtype))
        table = self._table(group, name)
        own_ids = table.rows.select(ids).clone()
        if self._prefetcher is None or self._prefetcher.process != os.getpid():
            self._prefetcher = Prefetcher(self.device)
        return self._prefetcher.start(lambda: _read(table.gather, own_ids, dtype))

    def row_range(self, group: Group = NODE) -> range:
        """The ids of the group's rows that this store holds: all of them, unless it is one of several ranks."""
        rows = self._rows(group, self._tables)
        if rows is None:
            raise unknown("group", group, self._groups())
        return rows.span

    def stats(self, key: Key | None = None, *, reset: bool = False) -> dict[str, dict[str, Any]]:
        """For "device", "host" and "mapped": the `rows` and `bytes` there, and the `hits` and `hit_rate` of reads.

        They cover the whole store, or the attribute `key`. `reset` then starts the hits again from 0. With a process
        group, "remote_cache" has the copies of other ranks' rows, and "remote" the rows that had to be fetched.
        """
        names = (*TIERS, *(SPREAD_TIERS if self._spread else ()))
        tiers: dict[str, dict[str, Any]] = {tier: {"rows": 0, "bytes": 0, "hits": 0} for tier in names}
        for each in self if key is None else [_parse(key)[:2]]:
            table = self._tables[each] if key is None else self._table(*each)
            usages = table.usage() + (self._spread.usage(each, table, reset) if self._spread else [])
            for figures, usage in zip(tiers.values(), usages, strict=True):
                figures.update({name: figures[name] + value for name, value in usage._asdict().items()})
            if reset:
                table.hits = [0] * len(TIERS)
        reads = max(1, sum(figures["hits"] for figures in tiers.values()))
        return {tier: figures | {"hit_rate": figures["hits"] / reads} for tier, figures in tiers.items()}

    def _table(self, group: Group, name: str) -> Tiers | Ragged:
        if self._gpu_process and self._gpu_process != os.getpid():
            raise UsageError(
                "A store on a GPU cannot be read in a forked worker. Gather in the main process (for PyG's loaders, "
                "pass filter_per_worker=False), or load it with device='cpu'."
            )
        try:
            return self._tables[group, name]
        except (KeyError, TypeError):
            if group not in self._groups():
                raise unknown("group", group, self._groups()) from None
            raise unknown(f"{describe(group)} attribute", name, [n for g, n in self if g == group]) from None

    def _readable(self, group: Group) -> range:
        return range(self._builder.groups[group].total) if self._spread else self.row_range(group)

    def _groups(self) -> list[Group]:
        return list(dict.fromkeys([*self._builder.groups, *(group for group, _ in self)]))

    def _rows(self, group: Group, tables: Mapping[Key, Tiers | Ragged]) -> RowRange | None:
        """A group that the dataset lacks has as many rows as its other attributes."""
        return self._builder.groups.get(group) or next((t.rows for k, t in tables.items() if k[0] == group), None)

    def _finish_prefetches(self) -> None:
        if self._prefetcher and self._prefetcher.process == os.getpid():
            self._prefetcher.finish()


def _parse(key: Any) -> tuple[Group, str, Any]:
    if isinstance(key, tuple) and len(key) in (2, 3):
        group, name, index = key if len(key) == 3 else (*key, None)
        is_group = group is None or isinstance(group, str) or (isinstance(group, tuple) and len(group) == 3)
        if is_group and isinstance(name, str) and not isinstance(index, str):
            return group, name, index
    raise UsageError(
        'A store is read by (group, name) or (group, name, index), such as store["node", "feat", ids]. '
        "A group is a node type, "
        'an edge type such as ("node", "to", "node"), or None for graphs.'
    )


def _check_dtype(dtype: Any) -> None:
    if dtype is not None and not isinstance(dtype, torch.dtype):
        raise UsageError(f"dtype is {dtype!r}; expected one of torch's, such as torch.bfloat16.")


def _read(gather: Callable[..., Any], ids: torch.Tensor, dtype: torch.dtype | None) -> Any:
    _check_dtype(dtype)
    if ids.ndim == 1:
        return gather(ids.contiguous(), dtype)
    rows = gather(ids.contiguous().view(-1), dtype)
    if ids.ndim and getattr(rows, "is_sparse", False):
        raise UsageError(f"The index has shape {tuple(ids.shape)}; a sparse attribute takes only one dimension.")
    return rows.reshape((*ids.shape, *rows.shape[1:])) if ids.ndim else rows[0]


def _read_whole(table: Tiers | Ragged) -> torch.Tensor:
    """A copy on the CPU, read in blocks, since the device may not have room for it."""
    hits = table.hits
    blocks = [table.gather(ids).cpu() for ids in table.rows.select(None).split(1 << 16)]
    table.hits = hits
    return torch.cat(blocks)


def _restore(
    dataset: PathLike | None, rank: int, world_size: int, keys: list[Key], written: dict[Key, torch.Tensor]
) -> FeatureStore:
    store = FeatureStore("cpu")
    if dataset is not None:
        store = FeatureStore.load(dataset, "cpu", cache=0, memory=0, rank=rank, world_size=world_size)
    for key, values in written.items():
        store[key] = values
    store._tables = {key: store._tables[key] for key in keys}
    return store
