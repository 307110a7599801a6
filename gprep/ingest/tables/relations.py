"""Node tables that refer to each other, from their keys to their edges and their times."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import structs

from gprep.columns.attributes import add_attribute
from gprep.columns.context import Context
from gprep.columns.sinks import scan
from gprep.errors import DataError, UsageError
from gprep.format.column import ColumnReader
from gprep.format.graph_writer import Declarations
from gprep.format.manifest import Column
from gprep.format.snapshot import Snapshot
from gprep.ingest.tables import row_times
from gprep.ingest.tables.assembly import Assembly
from gprep.ingest.tables.edges import EdgeSource
from gprep.ingest.tables.keyed import KeyedTable
from gprep.ingest.tables.keys import usual_id
from gprep.ingest.tables.nodes import NodeIndex
from gprep.ingest.tables.references import Link, UniqueKey
from gprep.ingest.tables.spec import NodeSpec, Reference, Spec, as_list
from gprep.ingest.tables.subtypes import Subtypes, split_edges
from gprep.model.times import TIME
from gprep.ops.times import timed_rows
from gprep.progress import log
from gprep.readers.table import Table
from gprep.units import counted


def with_keys(name: str, table: Table, spec: NodeSpec, whole: Spec) -> NodeSpec:
    """A table's spec, with its id and with the other keys that references to it use."""
    referring = [reference for reference in whole.references if reference.target == name]
    unique = list(dict.fromkeys([*spec.unique, *(reference.key for reference in referring if reference.key)]))
    if spec.id is not None or any(name in edges.type[::2] for edges in whole.edges):
        return structs.replace(spec, unique=unique)
    by_id = [reference for reference in referring if reference.key is None]
    # A task's ids must not pass for the numbers of rows.
    for title, task in whole.tasks.items():
        if task.type == name or (task.type is None and len(whole.nodes) == 1):
            by_id.append(Reference(f"tasks.{title}", ",".join(map(str, as_list(task.id))) or "id", name))
    key = usual_id(name, table, spec, by_id)
    return structs.replace(spec, unique=unique, id=key[0] if len(key) == 1 else key)


class Relations:
    """Use it in this order: `read` once the node tables have been, `resolve` once the nodes are settled, `add_times`
    and `add_edges`. Without references, none of them does anything.

    `timed` are the node types that have a time, of which the `heirs` take it from the rows that they refer to.
    """

    def __init__(
        self,
        spec: Spec,
        nodes: Mapping[str, NodeIndex],
        edges: Sequence[EdgeSource],
        base: Snapshot | None,
        limit: float,
        context: Context,
    ) -> None:
        self._nodes, self._context = nodes, context
        self._tables = {name: index.table for name, index in nodes.items() if index.table}
        self._old: Mapping[Any, Mapping[str, ColumnReader]] = base.columns if base else {}
        self._keys = {(to.target, to.key): UniqueKey(limit, context) for to in spec.references if to.key}
        self._links = [self._link(reference) for reference in spec.references]
        own = [name for name, table in self._tables.items() if table.positions["time"] is not None]
        self.timed = {*own, *(name for name in nodes if TIME in self._old.get(name, ()))}
        self._has_times = bool(self.timed) or any(source.positions["time"] is not None for source in edges)
        # A type that a dataset has without a time stays so.
        self.undeclared = [
            name
            for name, table in self._tables.items()
            if spec.is_relational and name not in own and not table.spec.static
            if name in self.timed or name not in self._old
        ]
        self._untimed_edges = [
            source
            for source in edges
            if spec.is_relational and source.positions["time"] is None and not source.spec.static
            if source.spec.type not in self._old
        ]
        self.heirs = row_times.heirs_among(self.undeclared, self.timed, spec.references)
        self.timed.update(self.heirs)

    def dates_of(self, name: str) -> list[str]:
        """The columns that could be a table's time."""
        keyed = self._tables[name]
        found = row_times.date_columns(keyed.source, keyed.spec, self._context)
        return [str(keyed.source.key_of(position)) for position in found]

    def check_dates(self) -> None:
        if self._has_times:
            row_times.refuse_undeclared({n: self.dates_of(n) for n in self.undeclared if n not in self._old})
        for edges in self._untimed_edges if self._has_times else ():
            if found := row_times.date_columns(edges.table, edges.spec, self._context):
                raise DataError(
                    f"{edges.table.name} has dates in {edges.table.title(found[0])}, but its edges have no time. Under "
                    "their heading, give them a `time`, or `static = true` if they were always there."
                )

    def read(self) -> None:
        for (name, attribute), key in self._keys.items():
            nodes, new = self._nodes[name], None
            if nodes.table:
                copy = self._context.copy(nodes.table.attributes[attribute])
                new = nodes.arranged({attribute: copy})[attribute]
            key.enlist(f"{name}.{attribute}", self._old.get(name, {}).get(attribute), new, nodes.count)
        for keyed in self._tables.values():
            if sinks := [link.sink() for link in self._links if link.table is keyed]:
                scan(keyed.table, sinks, self._context)

    def resolve(self, missing_nodes: str) -> None:
        for key in self._keys.values():
            key.settle()
        report = self._context.draft.report
        for link in self._links:
            link.resolve(missing_nodes)
            if missing_nodes == "drop":
                report["dropped_edges"] = report.get("dropped_edges", 0) + link.dropped
            if link.dropped:
                log.info("%s: dropped %s to no row", link.reference.title, counted(link.dropped, "reference"))

    def add_times(self, attributes: Mapping[str, dict[str, Column]]) -> None:
        """Give the heirs theirs. `attributes` are those of each type, in the order of its nodes."""
        if not self.heirs:
            return
        times = {name: own[TIME] for name, own in attributes.items() if name in self.timed and TIME in own}
        old = {name: self._old[name][TIME] for name in self.timed if TIME in self._old.get(name, ())}
        parents = {link.reference: link.parents for link in self._links}
        for name, column in row_times.Inheritance(times, old, parents, self._context).times_of(self.heirs).items():
            add_attribute(attributes[name], TIME, column, name)
            timed = timed_rows(self._context.reader(column), self._context.engine.block_rows(np.int64().itemsize))
            if lacking := int((~timed[self._nodes[name].inherited :]).sum()):
                log.info("%s: no time for %s, whose references lead to none", name, counted(lacking, "row"))

    def add_edges(self, assembly: Assembly, subtypes: dict[str, Subtypes]) -> None:
        """An edge has no time of its own, but is as old as its source, so it is static if that is."""
        for link in self._links:
            forward, reverse = link.reference.types
            if not self._old and not subtypes.keys() & forward[::2]:
                for own, other, csr in zip((forward, reverse), (reverse, forward), link.sorted_rows(), strict=True):
                    assembly.add_sorted(own, csr, Declarations(reverse=other[1], static=self._is_static(own[0])))
                continue
            for edge_type, rows in split_edges(link.edges(), forward, subtypes, forward[0], self._context).items():
                assembly.add_edges(edge_type, rows, Declarations(static=self._is_static(forward[0])))
                assembly.add_reverse(edge_type, reverse[1], static=self._is_static(reverse[0]))

    def summary(self) -> dict[str, dict[str, Any]]:
        """Each table's rows, where its time comes from, and the edges that each of its references gave."""
        tables = {}
        for name, keyed in self._tables.items():
            links = [link for link in self._links if link.table is keyed]
            time = keyed.positions["time"]
            parents = [link.reference.target for link in links if link.reference.target in self.timed]
            tables[name] = {
                "rows": keyed.count,
                "id": list(map(keyed.source.key_of, keyed.key)),
                "time": keyed.source.key_of(time) if isinstance(time, int) else None,
                "time_from": list(dict.fromkeys(parents)) if name in self.heirs else [],
                "static": self._is_static(name),
                "references": [
                    {"columns": link.reference.columns, "table": link.reference.target, "edges": link.count}
                    for link in links
                ],
            }
        return tables

    def _is_static(self, name: str) -> bool:
        keyed = self._tables.get(name)
        return name not in self.timed and (self._has_times or (keyed is not None and keyed.spec.static))

    def _link(self, reference: Reference) -> Link:
        nodes, target, key = self._nodes[reference.source], self._nodes[reference.target], reference.key
        assert nodes.table is not None
        if key is not None and not target.table and key not in self._old.get(reference.target, ()):
            raise UsageError(f"{reference.title} refers to {reference.target}.{key}, but no table has that column.")
        if key is None and target.table and target.table.has_id:
            _check_widths(reference, nodes.table, target.table)
        unique = None if key is None else self._keys[reference.target, key]
        return Link(reference, nodes, target, unique, self._context)


def _check_widths(reference: Reference, source: KeyedTable, target: KeyedTable) -> None:
    if len(source.foreign[reference]) != len(target.key):
        raise UsageError(
            f"{reference.title} has {counted(len(source.foreign[reference]), 'column')}, but the id of "
            f"{reference.target} has {len(target.key)}. Name a column for each, in the same order."
        )
