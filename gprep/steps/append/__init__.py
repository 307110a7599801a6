"""Add new data to a dataset, prepared as its own was. Its nodes keep their numbers."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

from msgspec import structs

from gprep.dataset.dataset import Dataset, snapshot_of
from gprep.engine.engine import Engine
from gprep.errors import DataError, UsageError
from gprep.format.draft import Draft
from gprep.format.manifest import Manifest
from gprep.format.snapshot import PathLike, Snapshot
from gprep.ingest.importing import Tables, new_files
from gprep.ingest.like import ImportLike, NewFiles, unseen_in
from gprep.ingest.tables import provenance
from gprep.ingest.tables.flags import node_files
from gprep.ingest.tables.options import checked_options, options_for, split_options
from gprep.options import Parameter
from gprep.pipeline.declaration import with_keywords
from gprep.pipeline.produce import produce
from gprep.pipeline.stage import Source, Transform
from gprep.units import counted

_LAST_RAW = 3


@with_keywords([*options_for("append").values()])
def append(dataset: Dataset | PathLike, path: Tables | None = None, **options: Any) -> Dataset:
    """Add the edges in `path` and the nodes in the table `nodes`, or the graphs of a collection.

    The files are read as the dataset's own were, and get its steps, with its vocabularies and statistics. Old nodes
    keep their numbers, and a row for one updates it. `path` may also be a spec or a database.
    See docs/guides/new-data.md.
    """
    files, rest = split_options(options)
    return produce(dataset, [Append.of(path, rest.get("root"), **files)], rest)


class Append(Transform, frozen=True, kw_only=True):
    """`files` is a source if their layout says all about them, as a TUDataset's does."""

    name: ClassVar[str] = "append"
    version: ClassVar[int] = 4
    files: NewFiles | Source

    @classmethod
    def parameters(cls) -> list[Parameter]:
        return [Parameter.of("path", str | list[str]), *options_for("append").values()]

    @classmethod
    def of(cls, path: Tables | None = None, root: PathLike | None = None, **files: Any) -> Self:
        options = checked_options(files, "append")
        has_nodes = bool(node_files(options.get("nodes"), None))
        if path is None and not has_nodes:
            raise UsageError("There is nothing to append. Give a table of edges, or one of nodes with --nodes.")
        if "node_attr" in options and not has_nodes:
            raise UsageError("An array of new nodes has a row for each of their table's. Give that with --nodes.")
        if "edge_attr" in options and path is None:
            raise UsageError("--edge-attr has a row for each new edge, but there is no table of edges.")
        return cls(files=new_files(path, options, root))

    def with_paths(self, change: Callable[[Any], Any]) -> Self:
        return structs.replace(self, files=self.files.with_paths(change))

    def params(self) -> dict[str, Any]:
        return self.files.params()

    def inputs(self) -> list[Any] | None:
        identity = self.files.identity() if isinstance(self.files, Source) else self.files.stamps()
        return None if identity is None else [identity]

    def apply(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        from gprep.steps.append.graph import with_rows
        from gprep.steps.append.graphs import with_graphs

        _refuse_raw_rows(snapshot.manifest)
        source = snapshot.manifest.source
        if snapshot.num_graphs != 1 or source.molecules or source.graph_id is not None:
            manifest = with_graphs(snapshot, ImportLike(files=self.files, like=snapshot, dataset=""), draft, engine)
        elif isinstance(self.files, Source) or self.files.options.keys() & {"graph_id", "smiles"} or self.files.graphs:
            raise UsageError(
                f"{snapshot.name} is one graph, so it takes tables of nodes and edges, and no whole graphs."
            )
        else:
            manifest = with_rows(snapshot, self.files, draft, engine)
        nodes, edges = sum(own.count for own in manifest.nodes.values()), sum(own.count for own in manifest.edges)
        draft.report.update(added_nodes=nodes - snapshot.num_nodes, added_edges=edges - snapshot.num_edges)
        provenance.hide_folders(draft, self.files.paths())
        return structs.replace(manifest, shards=())


def _refuse_raw_rows(manifest: Manifest) -> None:
    """Earlier versions put raw rows beside scaled ones, and nothing says which rows those are."""
    scaled: set[str] = set()
    for step in manifest.steps:
        for entry in step.report.get("normalize", ()):
            scaled.add("added_edges" if isinstance(entry["group"], list) else "added_nodes")
        if step.name == Append.name and step.version <= _LAST_RAW and any(map(step.report.get, scaled)):
            raise DataError(
                f"An earlier gprep appended rows to {manifest.name} after `normalize`, and left them unscaled. Run "
                "`gprep append` again with those files too, on the dataset that `normalize` made."
            )


def summary_of(result: Dataset) -> list[str]:
    report = next(step.report for step in reversed(snapshot_of(result).manifest.steps) if step.name == Append.name)
    added = [
        counted(report[f"added_{noun}s"], noun) for noun in ("graph", "node", "edge") if f"added_{noun}s" in report
    ]
    lines = [f"Added {', '.join(added[:-1])} and {added[-1]}"]
    if updated := report.get("updated_nodes"):
        lines[0] += f", and updated {counted(updated, 'node')}"
    if later := report.get("added_history"):
        lines.append(f"Joined the history, and not the training graph: {counted(later, 'edge')}")
    return lines + unseen_in(report)
