"""The feature store's gather, timed beside torch."""

from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import torch

from gprep.bench.hardware import describe_hardware, upload_bandwidth
from gprep.bench.timing import measure
from gprep.dataset.dataset import Dataset, snapshot_of
from gprep.engine.device import resolve_device
from gprep.engine.limits import available_memory
from gprep.errors import DataError
from gprep.features.budget import Cache, parse_cache
from gprep.features.report import check_rows
from gprep.features.store import FeatureStore
from gprep.format.column import ColumnReader
from gprep.format.snapshot import Snapshot
from gprep.model.names import Group, describe
from gprep.ops.choosing import choose_attributes
from gprep.ops.degrees import degrees
from gprep.progress import log

CACHES = ("0%", "20%", "100%")
# Batches take turns, so that no run finds its rows in a cache that the run before it filled.
_BATCHES = 4
_DEFAULT_ROWS = 500_000
_DEFAULT_BYTES = 256 << 20
_CHECKED_BYTES = 64 << 20


def bench_gather(
    dataset: Dataset,
    device: str = "auto",
    *,
    attribute: str | None = None,
    caches: Sequence[Cache] = CACHES,
    rows: int | None = None,
    repeat: int = 5,
    memory: int | str | None = None,
    threads: int | None = None,
) -> dict[str, Any]:
    """Time gathers of `rows` uniform and degree-skewed ids for each cache size, and report as JSON.

    GB/s counts the bytes returned, once. `speedup` is over `index_select` on a tensor that is all on the device.
    """
    target, snapshot = resolve_device(device), snapshot_of(dataset)
    for cache in caches:
        parse_cache(cache)
    if threads:
        torch.set_num_threads(threads)
    group, name = _choose(snapshot, attribute)
    stored = snapshot.columns[group][name]
    rows = rows or max(1, min(_DEFAULT_ROWS, int(_DEFAULT_BYTES / stored.row_bytes)))
    weights = _degrees(snapshot, group)
    batches = _batches(len(stored), weights, rows)
    counts = None if weights is None else {group: weights}

    results, row = list[dict[str, Any]](), torch.empty(0)
    for cache in caches:
        store = FeatureStore.load(dataset, target, cache=cache, memory=memory, counts=counts, attributes=name)
        row = store[group, name, 0]
        for kind, ids in batches.items():
            check_rows(store, snapshot, group, name, ids[0][: _CHECKED_BYTES // row.nbytes + 1].numpy())
            store.stats(reset=True)
            figures = _time(_gather_from(store, group, name), ids, target, target, repeat)
            hits = {tier: figures["hit_rate"] for tier, figures in store.stats().items()}
            results.append({"ids": kind, "method": "gprep", "cache": cache, "hit_rates": hits, **figures})
        del store
    for method, (work, ids_device) in _peers(stored, row, target).items():
        results += [
            {"ids": k, "method": method, **_time(work, i, ids_device, target, repeat)} for k, i in batches.items()
        ]

    baselines = {result["ids"]: result["seconds"] for result in results if result["method"] == "index_select"}
    for result in results:
        result["gb_per_s"] = rows * row.nbytes / result["seconds"] / 1e9
        result["speedup"] = baselines[result["ids"]] / result["seconds"] if baselines else None
    hardware = describe_hardware(target)
    if target.type == "cuda":
        hardware["upload_gb_per_s"] = upload_bandwidth(target)
    results.sort(key=lambda result: list(batches).index(result["ids"]))
    facts = {"group": group, "attribute": name, "dtype": str(stored.encoding), "rows": rows}
    return facts | {"hardware": hardware, "results": results}


def _choose(snapshot: Snapshot, name: str | None) -> tuple[Group, str]:
    """The largest dense attribute of that name, or of any; of nodes if there is one."""
    dense = {
        (group, own): attribute
        for group, named in snapshot.columns.items()
        for own, attribute in named.items()
        if not attribute.encoding.ragged and all(attribute.shape)
    }
    if not dense:
        raise DataError(f"{snapshot.name} has no dense attribute, so there is nothing to gather.")
    named = dense if name is None else choose_attributes(dense, name, "dense attribute")
    key = max(named, key=lambda key: (isinstance(key[0], str), len(dense[key]) * dense[key].row_bytes))
    log.info("Gathering the %s attribute %r", describe(key[0]), key[1])
    return key


def _degrees(snapshot: Snapshot, group: Group) -> np.ndarray | None:
    """None unless the group is nodes of a single graph, and they have edges."""
    if snapshot.num_graphs != 1 or not isinstance(group, str):
        return None
    found = degrees(snapshot, group)
    return found if found.any() else None


def _batches(count: int, weights: np.ndarray | None, rows: int) -> dict[str, list[torch.Tensor]]:
    """Ids with repeats. Skewed ones are drawn in proportion to degree, as a neighbour sampler reaches nodes."""
    rng = np.random.default_rng(0)
    chances = {"uniform": None} | ({} if weights is None else {"skewed": weights / weights.sum()})
    return {kind: list(torch.from_numpy(rng.choice(count, (_BATCHES, rows), p=p))) for kind, p in chances.items()}


def _gather_from(store: FeatureStore, group: Group, name: str) -> Callable[[torch.Tensor], torch.Tensor]:
    return lambda ids: store[group, name, ids]


def _peers(stored: ColumnReader, row: torch.Tensor, device: torch.device) -> dict[str, tuple[Callable, torch.device]]:
    """Each peer that has room for the whole attribute, with the device that it wants its ids on."""
    size, peers = len(stored) * row.nbytes, dict[str, tuple[Callable, torch.device]]()
    if size > available_memory() // 3:
        log.info("The attribute is too large to hold as one tensor, so torch is not timed.")
        return peers
    host = torch.from_numpy(np.asarray(stored.rows(0, len(stored)))).to(row.dtype)
    if device.type == "cpu" or size < torch.cuda.get_device_properties(device).total_memory // 2:
        table = host.to(device)
        peers["index_select"] = lambda ids: table.index_select(0, ids), device
    if device.type == "cuda":
        peers["CPU gather, then copy"] = lambda ids: host.index_select(0, ids).to(device), host.device
    return peers


def _time(
    work: Callable, batches: list[torch.Tensor], ids_device: torch.device, device: torch.device, repeat: int
) -> dict[str, float]:
    turns = cycle([ids.to(ids_device) for ids in batches])
    timing = measure(lambda: work(next(turns)), device, repeat)
    return {"seconds": timing.median, "spread": timing.spread}
