"""How a dataset's own files were read, so that more of them can be read in the same way."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import structs

from gprep.errors import GprepError, UsageError
from gprep.format.snapshot import Snapshot
from gprep.model.names import EdgeType, Group, describe
from gprep.readers.table import Table, is_position
from gprep.sources.tables.attributes import FEAT
from gprep.sources.tables.flags import node_files, pick
from gprep.sources.tables.name_lists import SEPARATORS
from gprep.sources.tables.opening import open_edges, open_keyed
from gprep.sources.tables.options import OF_ALL_FILES
from gprep.sources.tables.spec import EdgeSpec, NodeSpec, Spec, T
from gprep.sources.tables.stages import IMPORT
from gprep.sources.tables.workbench import Workbench

_OF_EDGES = ("src", "dst", "relation", "reverse", "header", "skip_rows", "edges", "edges_in")
# The layout of each file is worked out anew: yesterday's may have been text, and today's Parquet.
_OF_ONE_FILE = dict.fromkeys(("delimiter", "header", "skip_rows"))


class Recalled:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._spec = snapshot, Spec()
        for step in snapshot.manifest.steps[:1]:
            if step.name == IMPORT and "spec" in step.params:
                self._spec = msgspec.convert(step.params["spec"], Spec)

    def feat_titles(self, group: Group) -> list[str | int] | None:
        """The columns that a group's "feat" is made of, as far as the step that made it says."""
        titles = None
        for step in self._snapshot.manifest.steps:
            report = step.report
            if step.name == IMPORT and isinstance(group, tuple):
                forward = next((edges.type for edges in self._spec.edges if group in edges.types), group)
                titles = report.get("edge_feat_columns", {}).get(describe(forward))
            elif step.name == IMPORT:
                of_graphs = group is None and "molecules" not in step.params
                titles = report.get("graph_feat_columns" if of_graphs else "feat_columns")
                titles = titles.get(group) if isinstance(titles, dict) else titles
            elif FEAT in report.get("attached", ()) and "group" not in report:
                titles = None
            elif FEAT in report.get("attached", ()) and report["group"] in (group, list(group or ())):
                titles = report.get("feat_columns")
        return titles

    def feat_sources(self, group: Group) -> list[str | int]:
        """The table columns behind `feat_titles`, in which "age" stands beside "city=Oslo" and "emb[0]"."""
        coded = [
            name
            for name, column in self._snapshot.columns.get(group, {}).items()
            if column.encoding.ragged or column.encoding.categories
        ]
        sources = []
        for title in self.feat_titles(group) or ():
            name = next((name for name in coded if str(title).startswith(f"{name}=")), None)
            sources.append(name or (re.sub(r"\[\d+\]$", "", title) if isinstance(title, str) else title))
        return [source for source in dict.fromkeys(sources) if source != FEAT]

    def with_whole_cells(self, group: Group, spec: T) -> T:
        """Where "feat" has a column for a whole cell such as "Rome, Italy", new cells are not split into lists."""
        titles, features = set(self.feat_titles(group) or ()), {str(name).casefold() for name in spec.features or ()}
        whole = [
            name
            for name, column in self._snapshot.columns.get(group, {}).items()
            if name.casefold() in features
            and any(set(cell) & set(SEPARATORS) and f"{name}={cell}" in titles for cell in column.encoding.categories)
        ]
        return structs.replace(spec, categories=[*(spec.categories or ()), *whole]) if whole else spec

    def spec_for(self, files: Spec, options: dict[str, Any], bench: Workbench) -> Spec:
        """The spec of the new `files`: the old one, with `options` laid over it."""
        edges = [self._edges(table.path, options, bench) for table in files.edges]
        types = [*self._snapshot.node_types, *(name for table in edges for name in table.type[::2])]
        paths = node_files({"nodes": {name: table.path for name, table in files.nodes.items()}}, types)
        nodes = {name: self._nodes(name, found, options, bench) for name, found in paths.items()}
        if edges and not nodes:
            edges = [structs.replace(edges[0], **pick(options, ["features"]))]
        return Spec(nodes=nodes, edges=edges, **pick(options, ("time", "categories", "drop", "missing_nodes")))

    def _edges(self, paths: list[Any], options: dict[str, Any], bench: Workbench) -> EdgeSpec:
        given: dict[str, Any] = {
            "path": paths,
            "split": {},
            "split_column": None,
            "edges": None,
            "edges_in": None,
            **_OF_ONE_FILE,
        }
        given |= pick(options, (*OF_ALL_FILES, *_OF_EDGES))
        wanted = options.get("src_type"), options.get("edge_type"), options.get("dst_type")
        known = {edges.type: edges for edges in self._spec.edges if edges.type_column is None}
        reverses = [edge_type for edges in known.values() for edge_type in edges.types[1:]]
        types: list[EdgeType] = [
            edge_type
            for edge_type in self._snapshot.edge_types
            if all(name in (None, own) for name, own in zip(wanted, edge_type, strict=True))
            and (edge_type not in reverses or wanted[1])
        ]
        if not types and None not in wanted:
            types = [wanted]  # type: ignore[list-item]
        specs = [structs.replace(known.get(t) or EdgeSpec(), type=t, **given) for t in types]
        if len(specs) > 1:
            specs = [spec for spec in specs if self._fits(spec, bench)]
        if len(specs) != 1:
            choices = ", ".join(map(describe, self._snapshot.edge_types))
            raise UsageError(
                f"Choose the edges' type with --edge-type, and if need be --src-type and --dst-type, from: {choices}. "
                "All three together may name a new type."
            )
        spec = structs.replace(specs[0], has_type=specs[0].has_type or "src_type" in options)
        spec = self.with_whole_cells(spec.type, spec)
        return self._with_shared(spec, lambda: open_edges(spec, Spec(), bench)[0].table)

    def _fits(self, spec: EdgeSpec, bench: Workbench) -> bool:
        """Whether the files have the columns that a spec names."""
        with suppress(GprepError):
            table = open_edges(spec, Spec(), bench)[0].table
            columns = [name for name in (spec.src, spec.dst, spec.time, spec.relation) if name is not None]
            return bool(columns) and all(is_position(name) or table.named(str(name)) for name in columns)
        return False

    def _nodes(self, name: str, paths: list[Any], options: dict[str, Any], bench: Workbench) -> NodeSpec:
        old = self._spec.nodes.get(name) or NodeSpec()
        # Which numbers go into feat must not depend on what the new ones are.
        features = old.features
        was_attached = any(FEAT in step.report.get("attached", ()) for step in self._snapshot.manifest.steps)
        if name in self._snapshot.node_types and (features is None or was_attached):
            features = self.feat_sources(name) or features or []
        given = {
            "path": paths,
            "features": features,
            **_OF_ONE_FILE,
            **pick(options, (*OF_ALL_FILES, "label", "features")),
        }
        spec = self.with_whole_cells(name, structs.replace(old, id=options.get("node_id", old.id), **given))
        return self._with_shared(spec, lambda: open_keyed(spec, bench))

    def _with_shared(self, spec: T, opened: Callable[[], Table]) -> T:
        """With the columns that the old spec named for all tables, as far as this one has them."""
        whole = self._spec
        if whole.time is None and not (whole.categories or whole.drop or spec.categories or spec.drop):
            return spec
        table, is_last = opened(), isinstance(spec, NodeSpec) or not whole.nodes

        def present(own: Any, shared: Any) -> list[Any]:
            names = [*(own or ()), *(name for name in shared or () if is_last or not is_position(name))]
            return [name for name in names if is_position(name) or table.has(name)]

        time = spec.time
        if whole.time is not None and (
            isinstance(spec, EdgeSpec) if is_position(whole.time) else table.named(str(whole.time))
        ):
            time = whole.time
        categories, drop = present(spec.categories, whole.categories), present(spec.drop, whole.drop)
        return structs.replace(spec, time=time, categories=categories, drop=drop)
