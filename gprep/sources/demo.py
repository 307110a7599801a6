"""A small generated dataset in OGB's CSV layout, for trying gprep without a network."""

import gzip
import io
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.draft import Draft
from gprep.format.manifest import Manifest
from gprep.pipeline.stage import Source
from gprep.sources.catalogue import DEMO

NODES, EDGES, DUPLICATES, WIDTH, CLASSES = 10_000, 100_000, 1_000, 16, 8
_SHARE_INSIDE = 0.8


class Demo(Source, frozen=True, kw_only=True):
    """Nodes in classes that both their features and their neighbours give away, with planted duplicate edges."""

    name: ClassVar[str] = "fetch"

    def dataset_name(self) -> str:
        return DEMO

    def identity(self) -> Any:
        return DEMO

    def create(self, draft: Draft, engine: Engine) -> Manifest:
        from gprep.sources.ogb.convert import convert

        for name, rows in _tables().items():
            _save(draft.scratch / DEMO / f"{name}.csv.gz", rows)
        return convert(draft.scratch / DEMO, None, draft, engine)


def _tables() -> dict[str, np.ndarray]:
    # The legacy generator, because NumPy promises that its numbers never change.
    random = np.random.RandomState(0)
    labels = np.arange(NODES) % CLASSES
    src, dst = random.randint(NODES, size=(2, 2 * EDGES))
    dst = np.where(random.rand(len(dst)) < _SHARE_INSIDE, dst - labels[dst] + labels[src], dst)
    edges = random.permutation(np.unique(np.stack([src, dst], axis=1), axis=0))[:EDGES]
    edges = random.permutation(np.concatenate([edges, edges[:DUPLICATES]]))
    features = random.randn(CLASSES, WIDTH)[labels] * 0.3 + random.randn(NODES, WIDTH)
    train, valid, test = np.split(random.permutation(NODES), [NODES * 6 // 10, NODES * 8 // 10])
    return {
        "raw/edge": edges,
        "raw/node-feat": features,
        "raw/node-label": labels,
        "raw/num-node-list": np.array([NODES]),
        "raw/num-edge-list": np.array([len(edges)]),
        "split/random/train": train,
        "split/random/valid": valid,
        "split/random/test": test,
    }


def _save(path: Path, rows: np.ndarray) -> None:
    text = io.BytesIO()
    np.savetxt(text, rows, "%.4f" if rows.dtype.kind == "f" else "%d", ",")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.getvalue(), 1))
