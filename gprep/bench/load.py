"""Loading a feature store: how fast, what went where, and whether it serves what the files hold."""

from typing import Any

import numpy as np
import torch

from gprep.bench.timing import once
from gprep.errors import GprepError
from gprep.features.store import FeatureStore
from gprep.kernels.device import resolve_device
from gprep.model.names import Group, describe
from gprep.storage.dataset import Dataset

_CHECKED_BYTES = 4 << 20
_CHECKED_ROWS = 4096


def measure_load(dataset: Dataset, device: str = "auto", **options: Any) -> dict[str, Any]:
    """Load a store with the `options` of `FeatureStore.load`, check rows from all over it, and report as JSON."""
    target = resolve_device(device)
    store, seconds = once(lambda: FeatureStore.load(dataset, target, **options), target)
    attributes = []
    for group, name in store:
        span, stored = store.row_range(group), dataset._attributes[group][name]
        count = min(len(span), _CHECKED_ROWS, int(_CHECKED_BYTES / max(stored.row_bytes, 1)) + 2)
        check_rows(store, dataset, group, name, np.linspace(span.start, span.stop - 1, count).astype(np.int64))
        facts = {"group": group, "name": name, "dtype": str(store._table(group, name)), "rows": [span.start, span.stop]}
        attributes.append(facts | {"bytes": _bytes(store, (group, name))})
    sizes = _bytes(store, None)
    loaded = sizes["device"] + sizes["host"]
    speed = {"seconds": seconds, "gb_per_s": loaded / seconds / 1e9}
    return {"device": str(target), "bytes": sizes, **speed, "attributes": attributes}


def check_rows(store: FeatureStore, dataset: Dataset, group: Group, name: str, ids: np.ndarray) -> None:
    """Fail unless the store's rows equal, exactly, those that the dataset's own reader gives."""
    found, expected = store[group, name, ids], np.asarray(dataset._attributes[group][name][ids])
    if isinstance(found, torch.Tensor):
        found = found.cpu().to_dense().numpy()
    if not np.array_equal(found, expected, equal_nan=expected.dtype.kind == "f"):
        raise GprepError(f"The store's rows of the {describe(group)} attribute {name!r} differ from {dataset.path}.")


def _bytes(store: FeatureStore, key: tuple[Group, str] | None) -> dict[str, int]:
    return {tier: figures["bytes"] for tier, figures in store.stats(key).items()}
