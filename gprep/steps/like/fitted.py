"""Attributes scaled, propagated and cast as a dataset's own were, by its statistics."""

from collections.abc import Callable, Collection, Iterator

import numpy as np
from msgspec import structs

from gprep.columns.conform import rescaled
from gprep.columns.context import Context
from gprep.errors import DataError, UsageError
from gprep.format.column import ColumnReader
from gprep.format.manifest import Column, Manifest
from gprep.format.paths import group_path
from gprep.format.snapshot import Snapshot
from gprep.ingest.conform import map_copies
from gprep.model.meaning import Narrow, Propagation
from gprep.model.names import Group
from gprep.model.packed import Packed, pack
from gprep.ops.choosing import title
from gprep.pipeline.interim import interim, side_draft
from gprep.steps.propagate.recompute import only_needed, propagate_for, runs_of


def attributes_of(manifest: Manifest, group: Group) -> dict[str, Column]:
    return next((columns for own, _, columns in manifest.groups() if own == group), {})


def fitted(group: Group, name: str, raw: ColumnReader, like: Manifest, context: Context) -> Column | None:
    """A temporary column with raw rows scaled and cast as in `like`, or None if they were neither."""
    stored = attributes_of(like, group).get(name)
    if stored is None or not (stored.scalings or stored.encoding.cast):
        return None
    return rescaled(raw, stored.scalings, stored.encoding.cast, title(group, name), context)


class Fitter:
    """It works on manifests whose files are in the context's draft, or else in `snapshot`."""

    def __init__(self, snapshot: Snapshot, like: Manifest, context: Context) -> None:
        self._snapshot, self._like, self._context = snapshot, like, context

    def derived(self, raw: Manifest) -> Manifest:
        """A dataset of raw rows with its hops, and with everything scaled and cast."""

        def change(group: Group, name: str, column: Column) -> Column | None:
            if column.propagation is not None:
                return None
            return fitted(group, name, self._snapshot.column(column), self._like, self._context)

        return map_copies(self.with_hops(raw, lambda how: True), change, self._context)

    def with_hops(self, manifest: Manifest, is_stale: Callable[[Propagation], bool]) -> Manifest:
        """With the hops that are stale, or that come from stale ones, computed anew."""
        for node_type, nodes in self._like.nodes.items():
            fresh: dict[str, Column] = {}
            for how, names in runs_of(nodes.attributes).items():
                if is_stale(how) or how.source in fresh:
                    fresh |= self._propagated(manifest, how, {name: nodes.attributes[name] for name in names}, fresh)
            for name, raw in fresh.items():
                column = fitted(node_type, name, self._context.reader(raw), self._like, self._context) or raw
                column = structs.replace(column, propagation=nodes.attributes[name].propagation)
                manifest = manifest.with_attribute(
                    node_type, name, self._context.publish(node_type, {name: column})[name]
                )
        return manifest

    def _propagated(
        self, manifest: Manifest, how: Propagation, stored: dict[str, Column], fresh: dict[str, Column]
    ) -> dict[str, Column]:
        """Temporary columns of float32. `fresh` are those of earlier runs."""
        context, node_type = self._context, how.edge_type[0]
        if not manifest.nodes[node_type].count:
            empty = {name: np.empty((0, *column.shape[1:]), np.float32) for name, column in stored.items()}
            return {name: context.put(values) for name, values in empty.items()}
        inputs: list[tuple[Group, str, int, Narrow | None]] = [
            (node_type, how.source, how.source_scalings, how.source_cast)
        ]
        if how.weight is not None:
            inputs.append((how.edge_type, how.weight, how.weight_scalings, None))
        for group, name, scalings, cast in inputs:
            column = fresh.get(name) if group == node_type else None
            column = column or attributes_of(manifest, group).get(name)
            if column is None:
                raise DataError(f"The new data lacks the {title(group, name)}, from which {', '.join(stored)} came.")
            manifest = manifest.with_attribute(
                group, name, self._as_it_was(group, name, column, scalings, cast, stored)
            )
        folders = [context.temporary.folder, context.draft.folder, self._snapshot.path]
        side, job = side_draft(context.draft), interim(only_needed(manifest, how), folders, context.draft)
        hops = propagate_for(how, stored).apply(job, side, context.engine).nodes[node_type].attributes
        context.draft.warnings += side.warnings
        stem = f"hops/{len(fresh)}/"
        return {
            name: context.temporary.move_column(hops[name], side, stem + group_path(node_type, name)) for name in stored
        }

    def _as_it_was(
        self, group: Group, name: str, column: Column, count: int, cast: Narrow | None, hops: Collection[str]
    ) -> Column:
        """An input of hops as it was when they were computed: after `count` of its scalings, and cast like this."""
        context, done = self._context, len(column.scalings)
        wanted = attributes_of(self._like, group)[name].scalings[done:count]
        if wanted or (done == count and cast and not column.encoding.cast):
            return rescaled(self._reader(column), wanted, cast, title(group, name), context)
        later = column.scalings[count:]
        if not later:
            return column
        if any(scaling.method != "standard" or 0 in scaling.std for scaling in later):
            raise UsageError(
                f"The {title(group, name)} was normalized after {', '.join(hops)} came from it, in a way that cannot "
                "be undone, so the hops cannot be brought up to date. Run `gprep propagate` again, and then append."
            )

        def unscaled() -> Iterator[Packed]:
            for rows in context.blocks(self._reader(column)):
                values = np.array(rows.unpack(), np.float64).reshape(len(rows), -1)
                for scaling in reversed(later):
                    values[:, : scaling.width] = values[:, : scaling.width] * scaling.std + scaling.mean
                yield pack(values.astype(np.float32).reshape(len(rows), *column.shape[1:]))

        return context.store(unscaled(), pack(np.empty((0, *column.shape[1:]), np.float32)).encoding)

    def _reader(self, column: Column) -> ColumnReader:
        path = next(iter(column.arrays.values())).parts[0].path
        for draft in (self._context.temporary, self._context.draft):
            if (draft.folder / path).exists():
                return draft.attribute(column)
        return self._snapshot.column(column)
