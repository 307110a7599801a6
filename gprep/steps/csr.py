"""Store edges as compressed sparse rows."""

from typing import Annotated, ClassVar, Literal

from msgspec import structs

from gprep.dataset.dataset import Dataset
from gprep.engine.engine import Engine
from gprep.format.draft import Draft
from gprep.format.manifest import Manifest
from gprep.format.snapshot import Snapshot
from gprep.options import Option
from gprep.pipeline.declaration import function_of
from gprep.pipeline.stage import Summary, Transform


class Csr(Transform, frozen=True, kw_only=True):
    """Store the edges as compressed sparse rows.

    They are sorted with their attributes, and duplicates stay. With destinations as rows, adj @ x gathers each node's
    incoming messages.

    Example: gprep fetch demo | gprep csr
    """

    name: ClassVar[str] = "csr"
    keeps_nodes: ClassVar[bool] = True

    rows: Annotated[Literal["dst", "src"], Option("The end that rows stand for.")] = "dst"

    def summary(self, result: Dataset) -> Summary:
        return Summary([f"Stored as CSR, with a row for each {self.rows} node"], {"rows": self.rows})

    def apply(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        rows, edges = self.rows, list(snapshot.manifest.edges)
        for at, old in enumerate(edges):
            if old.order is None or old.order.rows != rows:
                from gprep.ops.sorting.sort import sort_edges

                edges[at] = sort_edges(snapshot, old, draft, engine, rows)
        return structs.replace(snapshot.manifest, edges=tuple(edges), shards=())


csr = function_of(Csr)
