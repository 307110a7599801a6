"""Store edges as compressed sparse rows."""

from typing import ClassVar, Unpack

from msgspec import structs

from gprep.engine.engine import Engine
from gprep.model.graph import check_side
from gprep.model.names import Side, opposite
from gprep.steps.run import run_step
from gprep.storage.dataset import Dataset, PathLike
from gprep.storage.draft import Draft
from gprep.storage.manifest import EdgeSet, Manifest
from gprep.storage.reader import ArrayReader
from gprep.storage.stage import Options, Transform


def csr(dataset: Dataset | PathLike, *, rows: str = "dst", **options: Unpack[Options]) -> Dataset:
    """Sort the edges, with their attributes, by graph, row and column. Duplicates stay.

    Rows are destinations, so that `adj @ x` gathers incoming messages; `rows="src"` gives the transpose.
    """
    return run_step(dataset, Csr(rows=rows), options)


class Csr(Transform, frozen=True, kw_only=True):
    name: ClassVar[str] = "csr"
    rows: str = "dst"

    def __post_init__(self) -> None:
        check_side(self.rows)

    def apply(self, dataset: Dataset, draft: Draft, engine: Engine) -> Manifest:
        rows = check_side(self.rows)
        edges = tuple(
            edges if edges.order and edges.order.rows == rows else sort_edges(dataset, edges, rows, draft, engine)
            for edges in dataset._manifest.edges
        )
        return structs.replace(dataset._manifest, edges=edges, shards=())


def catalogue_keys(manifest: Manifest, edges: EdgeSet) -> tuple[str, ...]:
    """The attributes that, by the dataset's nature, tell its parallel edges apart."""
    return tuple(key for key in (manifest.task.dedup_keys if manifest.task else ()) if key in edges.attributes)


def sort_edges(
    dataset: Dataset,
    edges: EdgeSet,
    rows: Side,
    draft: Draft,
    engine: Engine,
    new_ids: dict[Side, ArrayReader] | None = None,
) -> EdgeSet:
    """Write `edges` as CSR, without merging any, after renumbering the ends that `new_ids` has."""
    from gprep.steps.sorting.job import Job
    from gprep.steps.sorting.sort import largest_graph, write_sorted

    reader = dataset._edge_reader(edges)
    job = Job(
        reader,
        dataset._attributes[edges.type],
        rows,
        largest_graph(reader, opposite(rows), engine),
        keys=edges.order.keys if edges.order else catalogue_keys(dataset._manifest, edges),
        new_ids=new_ids or {},
    )
    return write_sorted(job, draft, engine, distinct=bool(edges.order and edges.order.distinct)).edges
