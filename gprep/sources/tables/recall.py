"""How a dataset's own files were read, so that more of them can be read in the same way."""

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
from gprep.sources.tables.opening import open_edges, open_keyed
from gprep.sources.tables.options import OF_ALL_FILES
from gprep.sources.tables.spec import EdgeSpec, NodeSpec, Spec, T
from gprep.sources.tables.stages import IMPORT
from gprep.sources.tables.workbench import Workbench

_OF_EDGES = ("src", "dst", "relation", "reverse", "header", "skip_rows", "edges", "edges_in")
# The layout of each file is worked out anew: yesterday's may have been text, and today's Parquet.
_OF_ONE_FILE = dict.fromkeys(("delimiter", "header", "skip_rows"))
# Earlier versions of the import gave a cell such as Comedy|Drama a column of its own.
_MULTI_HOT_SINCE = 3


class Recalled:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._spec, self._report = snapshot, Spec(), {}
        for step in snapshot.manifest.steps[:1]:
            if step.name == IMPORT and "spec" in step.params:
                self._spec, self._report = msgspec.convert(step.params["spec"], Spec), step.report
                if step.version < _MULTI_HOT_SINCE:
                    self._spec = self._spec.map_tables(self._with_whole_cells)
        self._replaced = {name for step in snapshot.manifest.steps for name in step.report.get("attached", ())}

    def _with_whole_cells(self, table: T) -> T:
        """With its features of text listed as categories, which makes each whole cell one name."""
        coded = {name for group in self._snapshot.columns.values() for name in group if group[name].encoding.categories}
        names = [name for name in table.features or () if name in coded]
        return structs.replace(table, categories=[*(table.categories or ()), *names])

    def feat_titles(self, group: Group) -> list[str | int] | None:
        """The columns that a group's "feat" was made of, unless it has been replaced since."""
        if FEAT in self._replaced:
            return None
        if isinstance(group, tuple):
            forward = next((edges.type for edges in self._spec.edges if group in edges.types), group)
            return self._report.get("edge_feat_columns", {}).get(describe(forward))
        titles = self._report.get("feat_columns")
        return titles.get(group) if isinstance(titles, dict) else titles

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
        return self._with_shared(specs[0], lambda: open_edges(specs[0], Spec(), bench)[0].table)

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
        if features is None and name in self._snapshot.node_types:
            features = self.feat_titles(name) or []
        given = {
            "path": paths,
            "features": features,
            **_OF_ONE_FILE,
            **pick(options, (*OF_ALL_FILES, "label", "features")),
        }
        spec = structs.replace(old, id=options.get("node_id", old.id), **given)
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
