"""Add edges and nodes to a dataset, whose nodes keep their numbers."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

from msgspec import structs

from gprep.columns.context import Context
from gprep.dataset.dataset import Dataset
from gprep.engine.engine import Engine
from gprep.errors import UsageError
from gprep.format.draft import Draft
from gprep.format.manifest import Manifest
from gprep.format.snapshot import PathLike, Snapshot
from gprep.ingest.importing import Tables, checked_paths
from gprep.ingest.tables import provenance
from gprep.ingest.tables.assembly import Assembly
from gprep.ingest.tables.build import assemble
from gprep.ingest.tables.flags import node_files
from gprep.ingest.tables.options import checked_options, options_for, split_options
from gprep.ingest.tables.plan import ImportPlan
from gprep.ingest.tables.recall import spec_for
from gprep.ingest.tables.spec import EdgeSpec, NodeSpec, Spec
from gprep.ops.times import check_one_kind_of_time
from gprep.options import Parameter
from gprep.pipeline.declaration import with_keywords
from gprep.pipeline.produce import produce
from gprep.pipeline.stage import Transform
from gprep.steps.append.merging import merged

_DERIVING = ("normalize", "propagate")


@with_keywords([*options_for("append").values()])
def append(dataset: Dataset | PathLike, path: Tables | None = None, **options: Any) -> Dataset:
    """Add the edges in `path` and the new nodes in the table `nodes`. Old nodes and categories keep their numbers.

    The files are read as the dataset's own were, unless `options` say otherwise; docs/tables.md lists them. The new
    edges follow the old ones, so run `dedup` or `csr` again.
    """
    files, rest = split_options(options)
    return produce(dataset, [Append.of(path, **files)], rest)


class Append(Transform, frozen=True, kw_only=True):
    """`files` has the paths alone, since what they mean depends on the dataset."""

    name: ClassVar[str] = "append"
    version: ClassVar[int] = 3
    files: Spec
    options: dict[str, Any]

    @classmethod
    def parameters(cls) -> list[Parameter]:
        return [Parameter.of("path", str | list[str]), *options_for("append").values()]

    @classmethod
    def of(cls, path: Tables | None = None, **files: Any) -> Self:
        options = checked_options(files, "append")
        nodes = {name: NodeSpec(path=paths) for name, paths in node_files(options.pop("nodes", None), None).items()}
        if path is None and not nodes:
            raise UsageError("There is nothing to append. Give a table of edges, or one of nodes with --nodes.")
        edges = [] if path is None else [EdgeSpec(path=checked_paths(path))]
        return cls(files=Spec(nodes=nodes, edges=edges), options=options)

    def with_paths(self, change: Callable[[Any], Any]) -> Self:
        return structs.replace(self, files=self.files.map_paths(change))

    def params(self) -> dict[str, Any]:
        return {"files": provenance.params_of(self.files), "options": self.options}

    def inputs(self) -> list[Any] | None:
        return provenance.stamps_of(self.files)

    def apply(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        if snapshot.num_graphs != 1:
            raise UsageError("append extends one graph, but this is a collection. Import all its files together.")
        context = Context(draft, engine)

        def read() -> tuple[ImportPlan, Assembly]:
            plan = ImportPlan(spec_for(snapshot, self.files, self.options, context), context, snapshot)
            return plan, assemble(plan, self.options.get("missing_nodes", "add"), context)

        plan, additions = context.reading(read)
        manifest = merged(snapshot, additions, plan, context)
        check_one_kind_of_time(manifest)
        for step in (step.name for step in snapshot.manifest.steps if step.name in _DERIVING):
            context.warn(f"What `{step}` computed does not take the new rows into account. Append before that step.")
        draft.warnings[:0] = [warning for table in plan.tables for warning in table.warnings]
        provenance.hide_folders(draft, provenance.paths_of(self.files))
        return structs.replace(manifest, source=provenance.with_appended(snapshot.manifest, plan.source()))
