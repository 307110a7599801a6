"""Cut one big graph into even parts with few edges between them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Unpack

import numpy as np
import xxhash

from gprep.dataset.dataset import Dataset
from gprep.engine.engine import Engine
from gprep.errors import DataError, UsageError, unknown
from gprep.format.draft import Draft
from gprep.format.manifest import Manifest
from gprep.format.snapshot import PathLike, Snapshot
from gprep.model.indexing import index_dtype, whole_number
from gprep.model.names import end_type
from gprep.model.splits import TRAIN
from gprep.model.values import as_values
from gprep.ops.degrees import add_degrees
from gprep.ops.partitioning.assignment import files_of, given_parts
from gprep.ops.training_rows import training_rows
from gprep.optional import require
from gprep.pipeline.produce import produce
from gprep.pipeline.sharding import MAX_SHARDS, PARTITION
from gprep.pipeline.stage import Options, Transform, stamps

BALANCES = {"edges": "edges", "train": "training nodes"}
_MAX_NODES = 2**32 - 1
# Offsets, labels, weights and loads, then the new order, its inverse and the sort's own arrays.
_BYTES_PER_NODE, _BYTES_PER_WEIGHT = 24, 24


def partition(
    dataset: Dataset | PathLike,
    parts: int | None = None,
    *,
    balance: str | Sequence[str] = (),
    assignment: Any = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Dataset:
    """Cut into `parts` parts, none with over 1.05 times its share of the nodes, and make each part a shard.

    `balance` adds "edges" and "train", the training nodes, to what is shared evenly. `assignment` gives each node's
    part instead: a file, a folder with a TYPE.txt for each node type, an array, or arrays by type.

    Nodes are renumbered part by part, and "orig_id" keeps the old ids. The report has `cut`, the fraction of edges
    between parts, and `balance`. It needs 48 bytes of memory for each node, and 24 more for each `balance`.
    """
    if isinstance(assignment, str | os.PathLike):
        assignment = os.fspath(assignment)
    elif isinstance(assignment, Mapping):
        assignment = {name: np.asarray(as_values(each, "The assignment")) for name, each in assignment.items()}
    elif assignment is not None:
        assignment = np.asarray(as_values(assignment, "The assignment"))
    balance = (balance,) if isinstance(balance, str) else tuple(balance)
    return produce(dataset, [Partitioning(parts=parts, balance=balance, assignment=assignment, seed=seed)], options)


class Partitioning(Transform, frozen=True, kw_only=True):
    name: ClassVar[str] = PARTITION
    version: ClassVar[int] = 2

    parts: int | None = None
    balance: tuple[str, ...] = ()
    assignment: Any = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.parts is None and self.assignment is None:
            raise UsageError("Give the number of parts with --parts, or another tool's answer with --assignment.")
        if self.parts is not None:
            whole_number("parts", self.parts, 1, MAX_SHARDS)
        whole_number("seed", self.seed, 0)
        for name in self.balance:
            if name not in BALANCES:
                raise unknown("thing to balance", name, BALANCES)
        if self.balance and self.assignment is not None:
            raise UsageError("An assignment is taken as it is, so --balance cannot go with it.")

    @property
    def _balanced(self) -> list[str]:
        return sorted(set(self.balance))

    def params(self) -> dict[str, Any]:
        given = Path(self.assignment).name if isinstance(self.assignment, str) else _digest(self.assignment)
        parts = self.parts and int(self.parts)
        return {"parts": parts, "balance": self._balanced, "assignment": given, "seed": int(self.seed)}

    def inputs(self) -> list[Any] | None:
        return stamps(files_of(Path(self.assignment))) if isinstance(self.assignment, str) else []

    def apply(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        self._check(snapshot, engine)

        from gprep.ops.partitioning.figures import cut_edges
        from gprep.ops.renumbering import renumber_by_part

        if self.assignment is None:
            parts = self._find(snapshot, draft, engine)
        else:
            parts = given_parts(self.assignment, snapshot, self.parts or MAX_SHARDS)
        count = int(self.parts or parts.max() + 1)
        sizes = np.bincount(parts, minlength=count)
        if not sizes.all():
            hint = " Parts count from 0." if not sizes[0] else ""
            draft.warnings.append(f"The assignment puts no node in part {sizes.argmin()}.{hint}")
        by_type = _by_type(snapshot, parts)
        cut = cut_edges(snapshot, by_type, engine) / max(snapshot.num_edges, 1)
        draft.report.update(num_parts=count, cut=cut, balance=float(sizes.max() / sizes.mean()))
        return renumber_by_part(snapshot, by_type, count, draft, engine)

    def _check(self, snapshot: Snapshot, engine: Engine) -> None:
        name, nodes = snapshot.name, snapshot.num_nodes
        if snapshot.num_graphs != 1:
            raise UsageError(
                f"{name} has {snapshot.num_graphs:,} graphs, and partition is for one big graph. Use shard instead."
            )
        if nodes < (self.parts or 1):
            raise UsageError(f"{name} has {nodes:,} nodes, too few for {self.parts or 1:,} parts.")
        if nodes > _MAX_NODES:
            raise DataError(f"{name} has {nodes:,} nodes, and partition takes up to {_MAX_NODES:,}.")
        snapshot.manifest.check_splits_can_follow()
        needed = (_BYTES_PER_NODE + _BYTES_PER_WEIGHT * (1 + len(self._balanced))) * nodes
        engine.require_memory(needed, f"Partitioning {nodes:,} nodes")

    def _find(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> np.ndarray:
        from gprep.ops.partitioning.adjacency import adjacency_of
        from gprep.ops.partitioning.multilevel import find_parts, loads_of, part_limits

        assert self.parts
        count, weights = int(self.parts), _weights(snapshot, self._balanced, engine)
        parts = np.zeros(snapshot.num_nodes, np.int16)
        if count > 1:
            require("pymetis", "metis")  # Before the long work that comes ahead of its use.
            parts = find_parts(adjacency_of(snapshot, draft, engine), weights, count, int(self.seed), draft, engine)
        for name, loads in zip(self._balanced, loads_of(parts, weights, count).T[1:], strict=True):
            draft.report[f"{name}_balance"] = ratio = float(loads.max() / loads.mean()) if loads.any() else 1.0
            if loads.max() > part_limits(loads.sum(), count):
                draft.warnings.append(
                    f"Part {loads.argmax()} has {ratio:.2f} times its share of the {BALANCES[name]}: no better way "
                    "was found that keeps the nodes even. Fewer parts may help."
                )
        return parts


def _weights(snapshot: Snapshot, balanced: list[str], engine: Engine) -> np.ndarray:
    """For each node: 1, then the edges that are stored with it or whether it is a training node."""
    weights = np.zeros((snapshot.num_nodes, 1 + len(balanced)), index_dtype(snapshot.num_nodes + snapshot.num_edges))
    weights[:, 0] = 1
    if "edges" in balanced:
        counts = _by_type(snapshot, weights[:, 1])
        for edges in map(snapshot.edges, snapshot.manifest.edges):
            side = edges.order.rows if edges.order else "dst"
            add_degrees(edges, side, counts[end_type(edges.type, side)])
    if TRAIN in balanced:
        for name, marks in _by_type(snapshot, weights[:, -1]).items():
            if mask := training_rows(snapshot, name, engine):
                marks[:] = mask((0, len(marks)))
        if not weights[:, -1].any():
            raise UsageError(
                f"{snapshot.name} has no training nodes to balance. Make some with gprep split --on nodes."
            )
    return weights


def _by_type(snapshot: Snapshot, values: np.ndarray) -> dict[str, np.ndarray]:
    """Views of an array that has the nodes of one type after another."""
    ends = np.cumsum([nodes.count for nodes in snapshot.manifest.nodes.values()])
    return dict(zip(snapshot.node_types, np.split(values, ends[:-1]), strict=True))


def _digest(given: Any) -> Any:
    if isinstance(given, Mapping):
        return {name: _digest(parts) for name, parts in given.items()}
    if given is None:
        return None
    parts = np.asarray(given)
    return xxhash.xxh3_128_hexdigest(f"{parts.dtype}{parts.shape}".encode() + parts.tobytes())
