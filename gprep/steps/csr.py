"""Store edges as compressed sparse rows."""

from typing import ClassVar, Unpack

from msgspec import structs

from gprep.dataset.dataset import Dataset
from gprep.engine.engine import Engine
from gprep.format.draft import Draft
from gprep.format.manifest import Manifest
from gprep.format.snapshot import PathLike, Snapshot
from gprep.model.graph import check_side
from gprep.pipeline.produce import produce
from gprep.pipeline.stage import Options, Transform


def csr(dataset: Dataset | PathLike, *, rows: str = "dst", **options: Unpack[Options]) -> Dataset:
    """Sort the edges, with their attributes, by graph, row and column. Duplicates stay.

    Rows are destinations, so that `adj @ x` gathers incoming messages; `rows="src"` gives the transpose.
    """
    return produce(dataset, [Csr(rows=rows)], options)


class Csr(Transform, frozen=True, kw_only=True):
    name: ClassVar[str] = "csr"
    rows: str = "dst"

    def __post_init__(self) -> None:
        check_side(self.rows)

    def apply(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        rows, edges = check_side(self.rows), list(snapshot.manifest.edges)
        for at, old in enumerate(edges):
            if old.order is None or old.order.rows != rows:
                from gprep.ops.sorting.sort import sort_edges

                edges[at] = sort_edges(snapshot, old, draft, engine, rows)
        return structs.replace(snapshot.manifest, edges=tuple(edges), shards=())
