"""Renumber the nodes of one big graph, so that neighbours lie close together in memory."""

from typing import ClassVar, Unpack

from gprep.engine.engine import Engine
from gprep.errors import DataError, UsageError, unknown
from gprep.progress import log
from gprep.steps.run import run_step
from gprep.storage.dataset import Dataset, PathLike
from gprep.storage.draft import Draft
from gprep.storage.manifest import Manifest
from gprep.storage.stage import Options, Transform
from gprep.units import format_size

METHODS = ("community", "degree")
# Labels, degrees, the order and its inverse, and the sort's own arrays.
_BYTES_PER_NODE = 40


def reorder(dataset: Dataset | PathLike, *, by: str = "community", **options: Unpack[Options]) -> Dataset:
    """Renumber each node type by "community", which makes SpMM several times faster, or by falling "degree".

    Attributes, edges and splits follow, and the node attribute "orig_id" keeps the old ids. The edges end up
    sorted, as by `csr`. It needs 40 bytes of memory for each node.
    """
    return run_step(dataset, Reorder(by=by), options)


class Reorder(Transform, frozen=True, kw_only=True):
    name: ClassVar[str] = "reorder"
    by: str = "community"

    def __post_init__(self) -> None:
        if self.by not in METHODS:
            raise unknown("way to reorder", self.by, METHODS)

    def apply(self, dataset: Dataset, draft: Draft, engine: Engine) -> Manifest:
        if len(dataset) != 1:
            raise UsageError(f"{dataset.name} has {len(dataset):,} graphs, and reorder is for one big graph.")
        for split in dataset._manifest.splits:
            if split.ids is None:
                raise DataError(f"The split {split.label} does not say whether it holds node ids, so it cannot follow.")
        needed = engine.memory - engine.budget + _BYTES_PER_NODE * dataset.num_nodes
        need = f"Reordering {dataset.num_nodes:,} nodes needs {format_size(needed)} of memory"
        if needed > engine.memory:
            raise UsageError(f"{need}, and the budget is {format_size(engine.memory)}. Raise --memory.")
        log.info("%s or more", need)

        from gprep.steps.renumbering import new_orders, renumber

        return renumber(dataset, new_orders(dataset, self.by == "community", draft, engine), draft, engine)
