"""A small generated dataset, for trying gprep without a network."""

from typing import Any, ClassVar

import numpy as np
from msgspec import structs

from gprep.engine.engine import Engine
from gprep.format.draft import Draft
from gprep.format.graph_writer import GraphWriter
from gprep.format.manifest import Manifest
from gprep.format.split_writer import put_members
from gprep.ingest.catalogue import DEMO
from gprep.model.names import EDGE, NODE, SIDES
from gprep.model.packed import pack
from gprep.pipeline.stage import Source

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
        # The legacy generator, because NumPy promises that its numbers never change.
        random, labels = np.random.RandomState(0), np.arange(NODES) % CLASSES
        writer = GraphWriter(draft)
        writer.append_sizes(NODE, [NODES])
        writer.append_sizes(EDGE, [EDGES + DUPLICATES])
        for side, ids in zip(SIDES, _edges(random, labels), strict=True):
            writer.append_ends(EDGE, side, ids)
        features = random.randn(CLASSES, WIDTH)[labels] * 0.3 + random.randn(NODES, WIDTH)
        writer.append_rows(NODE, "feat", pack(features.round(4).astype(np.float32)))
        writer.append_rows(NODE, "label", pack(labels[:, None]))
        members = np.split(random.permutation(NODES), [NODES * 6 // 10, NODES * 8 // 10])
        return structs.replace(
            writer.close(),
            splits=tuple(
                put_members(draft, "random", name, NODE, ids)
                for name, ids in zip(("train", "valid", "test"), members, strict=True)
            ),
        )


def _edges(random: np.random.RandomState, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    src, dst = random.randint(NODES, size=(2, 2 * EDGES))
    dst = np.where(random.rand(len(dst)) < _SHARE_INSIDE, dst - labels[dst] + labels[src], dst)
    pairs = random.permutation(np.unique(src * NODES + dst))[:EDGES]
    return np.divmod(random.permutation(np.concatenate([pairs, pairs[:DUPLICATES]])), NODES)
