"""A task's rows, added to a dataset."""

from collections.abc import Mapping
from typing import Any

from msgspec import structs

from gprep.columns.context import Context
from gprep.errors import UsageError
from gprep.format.manifest import Manifest
from gprep.format.snapshot import Snapshot
from gprep.ingest.tables import provenance
from gprep.ingest.tables.flags import keys_of_lone_table
from gprep.ingest.tables.options import OPTIONS
from gprep.ingest.tables.spec import Spec, TaskSpec
from gprep.ingest.tables.tasks import with_tasks


def spec_of_task(name: str, keys: Mapping[str, Any], options: Mapping[str, Any]) -> Spec:
    """`keys` are those that only a task has, and `options` are for reading files."""
    if not isinstance(name, str) or not name:
        raise UsageError("A task needs a name, as in `--task churn`.")
    if stray := [option for option in ("graphs", "node_attr", "edge_attr", "features") if option in options]:
        raise UsageError(f"A task has ids, times and labels, so {OPTIONS[stray[0]].flag} does not go with --task.")
    if not options.keys() & {"nodes", "split"}:
        raise UsageError("Give the task's table with --nodes, or one for each split, as in `--split train=FILE`.")
    task = TaskSpec(path=options.get("nodes"), split=options.get("split", {}), **keys, **keys_of_lone_table(options))
    return Spec(tasks={name: task}, missing_nodes=options.get("missing_nodes"))


def attach_task(snapshot: Snapshot, spec: Spec, replace: bool, context: Context) -> Manifest:
    manifest = snapshot.manifest
    if replace:
        kept = {name: task for name, task in manifest.tasks.items() if name not in spec.tasks}
        manifest = structs.replace(manifest, tasks=kept)
    manifest = with_tasks(manifest, spec, snapshot.column, context, manifest.tasks)
    is_fitted = any(scaling.mean for column in manifest.columns() for scaling in column.scalings)
    if is_fitted and spec.tasks.keys() - snapshot.manifest.tasks.keys():
        context.warn(
            "What `normalize` fitted may include rows from after this task's training times. Attach tasks before it."
        )
    context.draft.report["attached"] = [f"the task {name}" for name in spec.tasks]
    provenance.hide_folders(context.draft, provenance.paths_of(spec))
    return manifest
