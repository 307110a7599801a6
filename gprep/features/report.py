"""Loading a feature store: how fast, what went where, and whether it serves what the files hold."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from gprep.dataset.dataset import Dataset, snapshot_of
from gprep.engine.device import resolve_device, timed
from gprep.engine.engine import Engine
from gprep.errors import GprepError
from gprep.features.store import FeatureStore
from gprep.format.integrity import damaged_files
from gprep.format.manifest import MAX_COUNT, File
from gprep.format.reader import take_ranges
from gprep.format.snapshot import Snapshot
from gprep.model.names import Group, describe

_CHECKED_BYTES = 4 << 20
_CHECKED_ROWS = 4096


def measure_load(dataset: Dataset, device: str = "auto", **options: Any) -> dict[str, Any]:
    """Load a store with the `options` of `FeatureStore.load`, check its files and some rows, and report as JSON."""
    target, snapshot = resolve_device(device), snapshot_of(dataset)
    store, seconds = timed(lambda: FeatureStore.load(dataset, target, **options), target)
    with Engine(options.get("threads")) as engine:
        if error := next(damaged_files(snapshot, engine, _files(store, snapshot)), None):
            raise error
    attributes = []
    for group, name in store:
        span, stored = store.row_range(group), snapshot.columns[group][name]
        count = min(len(span), _CHECKED_ROWS, int(_CHECKED_BYTES / max(stored.row_bytes, 1)) + 2)
        check_rows(store, snapshot, group, name, np.linspace(span.start, span.stop - 1, count).astype(np.int64))
        facts = {"group": group, "name": name, "dtype": str(store._table(group, name)), "rows": [span.start, span.stop]}
        attributes.append(facts | {"bytes": _bytes(store, (group, name))})
    sizes = _bytes(store, None)
    loaded = sizes["device"] + sizes["host"]
    speed = {"seconds": seconds, "gb_per_s": loaded / seconds / 1e9}
    return {"device": str(target), "bytes": sizes, **speed, "attributes": attributes}


def check_rows(store: FeatureStore, snapshot: Snapshot, group: Group, name: str, ids: np.ndarray) -> None:
    """Fail unless the store's rows equal, exactly, those that the dataset's own reader gives."""
    found, expected = store[group, name, ids], np.asarray(snapshot.columns[group][name].rows_at(ids))
    if isinstance(found, torch.Tensor):
        found = found.cpu().to_dense().numpy()
    if not np.array_equal(found, expected, equal_nan=expected.dtype.kind == "f"):
        raise GprepError(f"The store's rows of the {describe(group)} attribute {name!r} differ from {snapshot.path}.")


def _files(store: FeatureStore, snapshot: Snapshot) -> Iterator[File]:
    """The files that hold the store's rows, and no other rank's."""
    columns = {group: attributes for group, _, attributes in snapshot.manifest.groups()}
    for group, name in store:
        span, attribute = store.row_range(group), snapshot.columns[group][name]
        rows = entries = span.start, span.stop
        if span and attribute.offsets is not None:
            starts, stops = take_ranges(attribute.offsets, np.array([span[0], span[-1]]), MAX_COUNT)
            entries = starts[0], stops[1]
        for component, array in columns[group][name].arrays.items():
            start, stop = rows if component == "offsets" else entries
            yield from (part for part in array.parts if max(part.start, start) < min(part.stop, stop))


def _bytes(store: FeatureStore, key: tuple[Group, str] | None) -> dict[str, int]:
    return {tier: figures["bytes"] for tier, figures in store.stats(key).items()}
