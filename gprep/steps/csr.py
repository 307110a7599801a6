"""Store edges as compressed sparse rows."""

from typing import Annotated, ClassVar, Literal

from msgspec import structs

from gprep.dataset.dataset import Dataset
from gprep.engine.engine import Engine
from gprep.format.draft import Draft
from gprep.format.manifest import EdgeSet, Manifest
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
    version: ClassVar[int] = 2
    keeps_nodes: ClassVar[bool] = True

    rows: Annotated[Literal["dst", "src"], Option("The end that rows stand for.")] = "dst"

    def summary(self, result: Dataset) -> Summary:
        return Summary([f"Stored as CSR, with a row for each {self.rows} node"], {"rows": self.rows})

    def apply(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        history = self._sorted(snapshot.history, draft.history, engine)
        manifest = structs.replace(snapshot.manifest, edges=self._sorted(snapshot, draft, engine), shards=())
        return manifest.with_history(history)

    def _sorted(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> tuple[EdgeSet, ...]:
        edges = list(snapshot.manifest.edges)
        for at, old in enumerate(edges):
            if old.order is None or old.order.rows != self.rows:
                from gprep.ops.sorting.sort import sort_edges

                edges[at] = sort_edges(snapshot, old, draft, engine, self.rows)
        return tuple(edges)


csr = function_of(Csr)
