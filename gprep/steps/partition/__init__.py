"""Cut one big graph into even parts with few edges between them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import xxhash

from gprep.dataset.dataset import Dataset
from gprep.engine.engine import Engine
from gprep.errors import DataError, UsageError
from gprep.format.draft import Draft
from gprep.format.manifest import Manifest
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import index_dtype
from gprep.model.names import end_type
from gprep.model.splits import TRAIN
from gprep.model.values import as_values
from gprep.ops.degrees import add_degrees
from gprep.ops.training_rows import training_rows
from gprep.optional import require
from gprep.options import Option
from gprep.pipeline.declaration import function_of
from gprep.pipeline.sharding import MAX_SHARDS
from gprep.pipeline.stage import Summary, Transform, stamps
from gprep.steps.partition.assignment import files_of, given_parts
from gprep.units import counted

BALANCES = {"edges": "edges", "train": "training nodes"}
_MAX_NODES = 2**32 - 1
# Offsets, labels, weights and loads, then the new order, its inverse and the sort's own arrays.
_BYTES_PER_NODE, _BYTES_PER_WEIGHT = 24, 24


def _plain_assignment(given: Any) -> Any:
    if isinstance(given, Mapping):
        return {name: np.asarray(as_values(each, "The assignment")) for name, each in given.items()}
    if not (parts := np.asarray(as_values(given, "The assignment"))).ndim:
        raise UsageError(f"--assignment is {given!r}; expected a path, or each node's part.")
    return parts


class Partition(Transform, frozen=True):
    """Cut one big graph into even parts with few edges between them.

    No part has over 1.05 times its share of the nodes. They are renumbered part by part, and the attribute orig_id
    keeps the old ids. Shard p is part p. The report has cut, the fraction of edges between parts, and balance. It needs
    48 bytes of memory for each node, and 24 more for each --balance.

    Example: gprep prepare demo | gprep partition --parts 4 --balance train
    """

    name: ClassVar[str] = "partition"
    version: ClassVar[int] = 2
    makes_parts: ClassVar[bool] = True

    parts: Annotated[
        int | None, Option("Number of parts: one for each GPU.", "K", positional=True, least=1, most=MAX_SHARDS)
    ] = None
    balance: Annotated[
        str | Sequence[Literal["edges", "train"]],
        Option(
            "Give each part its share of the edges, or of the training nodes, as well as of the nodes.", repeat=True
        ),
    ] = ()
    assignment: Annotated[
        Any,
        Option(
            "Take each node's part from a text or .npy file, or from a folder with a TYPE.txt for each node type.",
            "FILE",
            in_python="It may also be an array, or arrays by type.",
            path=True,
            convert=_plain_assignment,
        ),
    ] = None
    seed: Annotated[int, Option("Another seed gives another partition.", least=0)] = 0

    def __post_init__(self) -> None:
        if self.parts is None and self.assignment is None:
            raise UsageError("Give the number of parts with --parts, or another tool's answer with --assignment.")
        if self.balance and self.assignment is not None:
            raise UsageError("An assignment is taken as it is, so --balance cannot go with it.")

    @property
    def _balanced(self) -> list[str]:
        return sorted(set(self.balance))

    def params(self) -> dict[str, Any]:
        given = Path(self.assignment).name if isinstance(self.assignment, str) else _digest(self.assignment)
        return {"parts": self.parts, "balance": self._balanced, "assignment": given, "seed": self.seed}

    def summary(self, result: Dataset) -> Summary:
        names = ("num_parts", "cut", "balance", *(f"{name}_balance" for name in self.balance))
        figures = {name: result.report[name] for name in names}
        line = (
            f"Cut into {counted(figures['num_parts'], 'part')}, with {figures['cut']:.1%} of the edges between them; "
            f"the largest has {figures['balance']:.3f} times its share of the nodes"
        )
        return Summary([line], figures)

    def inputs(self) -> list[Any] | None:
        return stamps(files_of(Path(self.assignment))) if isinstance(self.assignment, str) else []

    def apply(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        self._check(snapshot, engine)

        from gprep.ops.renumbering import renumber_by_part
        from gprep.steps.partition.figures import cut_edges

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
        from gprep.steps.partition.adjacency import adjacency_of
        from gprep.steps.partition.multilevel import find_parts, loads_of, part_limits

        assert self.parts
        count, weights = self.parts, _weights(snapshot, self._balanced, engine)
        parts = np.zeros(snapshot.num_nodes, np.int16)
        if count > 1:
            require("pymetis", "metis")  # Before the long work that comes ahead of its use.
            parts = find_parts(adjacency_of(snapshot, draft, engine), weights, count, self.seed, draft, engine)
        for name, loads in zip(self._balanced, loads_of(parts, weights, count).T[1:], strict=True):
            draft.report[f"{name}_balance"] = ratio = float(loads.max() / loads.mean()) if loads.any() else 1.0
            if loads.max() > part_limits(loads.sum(), count):
                draft.warnings.append(
                    f"Part {loads.argmax()} has {ratio:.2f} times its share of the {BALANCES[name]}: no better way "
                    "was found that keeps the nodes even. Fewer parts may help."
                )
        return parts


partition = function_of(Partition)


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
                f"{snapshot.name} has no training nodes to balance. Make some with `gprep split --on nodes`."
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
