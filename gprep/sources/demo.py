"""A small generated dataset, for trying gprep without a network."""

from typing import Any, ClassVar

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.draft import Draft
from gprep.format.manifest import EdgeSet, Manifest, NodeSet
from gprep.format.split_writer import put_members
from gprep.model.names import EDGE, NODE, SIDES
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
        # The legacy generator, because NumPy promises that its numbers never change.
        random, labels = np.random.RandomState(0), np.arange(NODES) % CLASSES
        ends = {}
        for side, ids in zip(SIDES, _edges(random, labels), strict=True):
            writer = draft.array(EDGE, side, np.int32)
            writer.append(ids)
            ends[str(side)] = writer.close()
        features = random.randn(CLASSES, WIDTH)[labels] * 0.3 + random.randn(NODES, WIDTH)
        attributes: dict[str, np.ndarray] = {"feat": features.round(4).astype(np.float32), "label": labels[:, None]}
        columns = {name: draft.put_column(NODE, name, values) for name, values in attributes.items()}
        members = np.split(random.permutation(NODES), [NODES * 6 // 10, NODES * 8 // 10])
        count = EDGES + DUPLICATES
        return Manifest(
            num_graphs=1,
            nodes={NODE: NodeSet(count=NODES, ptr=draft.put_ptr(NODE, [0, NODES]), attributes=columns)},
            edges=(EdgeSet(type=EDGE, count=count, ptr=draft.put_ptr(EDGE, [0, count]), arrays=ends),),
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
