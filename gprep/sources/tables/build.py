"""One graph from an edge file, a node table and attached arrays."""

import numpy as np

from gprep.engine.engine import Engine
from gprep.errors import DataError, UsageError
from gprep.format.draft import Draft
from gprep.format.manifest import Array, Column, EdgeSet, Ids, Manifest, NodeSet, Split
from gprep.model.indexing import index_dtype
from gprep.model.names import EDGE, NODE
from gprep.progress import log
from gprep.sources.files import attached, edges, ids, roles
from gprep.readers.inputs import Input
from gprep.sources.files.lookalikes import lookalikes, placeholders
from gprep.sources.files.nodes import NodeTable, id_column
from gprep.sources.files.opening import open_edges, open_nodes
from gprep.sources.files.placing import NodeColumns, Placement
from gprep.sources.files.source import Files

_SPLIT_ORDER = {"train": 0, "valid": 1, "test": 2}


def build(options: Files, draft: Draft, engine: Engine) -> Manifest:
    return _Import(options, draft, engine).run()


class _Import:
    """Opens everything first, so that a wrong name or shape is found before a long read."""

    def __init__(self, options: Files, draft: Draft, engine: Engine) -> None:
        self.options, self.draft, self.engine = options, draft, engine
        self.file = open_edges(Input(options.path, draft.scratch), options, engine)
        self.table = self.file.table
        self.ends = roles.edge_ends(self.table, options.src, options.dst)
        self.attached = attached.find_attached(self.file, options, draft, engine)
        nodes = None if options.nodes is None else open_nodes(Input(options.nodes, draft.scratch), options)
        id_columns = [(self.table, end) for end in self.ends] + ([(nodes, id_column(nodes, options))] if nodes else [])
        self.strings = max(ids.are_strings(*column) for column in id_columns) or options.string_ids
        self.relabel = options.relabel or self.strings
        padded = [(table.name, cell) for table, position in id_columns if (cell := table.headings[position].padded)]
        for name, cell in [] if self.strings else padded[:1]:
            draft.warnings.append(f"{name}: read the id {cell!r} as a number. If its zeros matter, pass --string-ids.")
        if self.strings and options.num_nodes is not None:
            raise UsageError(
                f"--num-nodes is for integer ids, but {self.table.name} has strings. Use --nodes to list them."
            )
        if self.strings and not nodes and self.attached.node:
            raise UsageError("With string ids, an array's rows belong to no node. List the ids in order with --nodes.")
        src, dst = map(self.table.title, self.ends)
        log.info(
            "%s: edges from %s to %s, with %s ids", self.table.name, src, dst, "string" if self.strings else "integer"
        )
        self.nodes = NodeTable(nodes, options, self.strings, engine) if nodes else None
        self.limit, self.origin = self._stated_count()

    def run(self) -> Manifest:
        draft = self.draft
        copied, placement = self._copy_listed(self.nodes) if self.nodes else self._copy_unlisted()
        count, arrays = copied.arrays["src"].shape[0], copied.arrays
        if not count and not placement.count and self.options.num_nodes is None:
            raise DataError(f"{self.table.name} has no edges.")
        if (dtype := index_dtype(placement.count)) != arrays["src"].dtype:
            arrays = self._rewritten(arrays, np.asarray, dtype)
        attributes = copied.attributes | self._edge_arrays(count, copied.attributes)
        nodes = NodeSet(
            count=placement.count,
            ptr=draft.put_ptr(NODE, [0, placement.count]),
            attributes=self._node_columns(placement),
        )
        ptr = draft.put_ptr(EDGE, [0, count])
        edge_set = EdgeSet(type=EDGE, count=count, ptr=ptr, arrays=arrays, attributes=attributes)
        draft.warnings[:0] = self.table.warnings + (self.nodes.table.warnings if self.nodes else [])
        if self.strings and placement.orig_id is not None:
            draft.warnings += lookalikes(placement.orig_id, (self.nodes or self).table.name, "nodes")
            draft.warnings += [] if self.nodes else placeholders(placement.orig_id, self.table.name)
        return Manifest(num_graphs=1, nodes={NODE: nodes}, edges=(edge_set,), splits=self._splits(placement))

    def _stated_count(self) -> tuple[int | None, str]:
        """The bound on integer ids, and what gave it. Beside a node table, arrays follow its rows and bound nothing."""
        counts = [(self.options.num_nodes, "--num-nodes"), (self.file.num_nodes, self.table.name)]
        if not self.nodes:
            counts += [(array.shape[0], array.name) for array in self.attached.node.values()]
            counts += [(attached.mask_rows(array), array.name) for array in self.attached.splits.values()]
        return next(((count, origin) for count, origin in counts if count is not None), (None, ""))

    def _copy(self, numbering: ids.Numbering) -> edges.Copied:
        return edges.copy_edges(self.table, self.ends, self.strings, numbering, self.draft, self.engine)

    def _rewritten(self, arrays: dict[str, Array], change: edges.Change, dtype: np.dtype) -> dict[str, Array]:
        return {side: edges.rewrite(a, side, change, dtype, self.draft, self.engine) for side, a in arrays.items()}

    def _copy_listed(self, nodes: NodeTable) -> tuple[edges.Copied, Placement]:
        """The nodes are those of the table: in its order if they are relabelled, and otherwise by id."""
        keys, name = nodes.index.keys, nodes.table.name
        numbering = ids.listed(nodes.index, name, self.relabel)
        if self.relabel:
            return self._copy(numbering), Placement(len(keys), numbering, orig_id=keys)
        ids.check(ids.kept(self.limit, self.origin), keys, name)
        count = int(keys.max(initial=-1)) + 1 if self.limit is None else self.limit
        if 2 * len(keys) < count:
            raise DataError(f"{name} has rows for only {len(keys):,} of the ids 0 to {count - 1}. Pass --relabel.")
        rows = nodes.index.find(np.arange(count))
        if count > len(keys):
            self.draft.warnings.append(
                f"{name} has no row for {count - len(keys):,} of the ids 0 to {count - 1}, first for {rows.argmin()}. "
                "Such nodes get zeros, no label and no split; --relabel leaves them out."
            )
        return self._copy(numbering), Placement(count, numbering, None if (rows == np.arange(count)).all() else rows)

    def _copy_unlisted(self) -> tuple[edges.Copied, Placement]:
        """The nodes are the ids up to the largest or, if they are relabelled, those that have an edge."""
        bounded = ids.kept(self.limit, self.origin)
        if not self.relabel:
            copied = self._copy(bounded)
            count = copied.largest + 1 if self.limit is None else self.limit
            if (
                self.limit is None
                and 2 * (used := edges.count_used(copied.arrays, count, self.draft, self.engine)) < count
            ):
                self.draft.warnings.append(
                    f"{self.table.name}: no more than {used:,} of the ids 0 to {count - 1} have an edge. "
                    "Pass --relabel to leave out the rest, or --num-nodes if they are nodes too."
                )
            return copied, Placement(count, ids.kept(count, self.origin or self.table.name))
        collector, by_id = ids.Collector(self.strings), self.limit is not None and not self.strings
        copied = self._copy(
            (lambda found: collector(found)._replace(faults=bounded(found).faults)) if by_id else collector
        )
        index, renumber = collector.finish()
        copied = copied._replace(arrays=self._rewritten(copied.arrays, renumber, index_dtype(len(index.keys))))
        numbering = ids.listed(index, f"any edge of {self.table.name}", relabel=True)
        return copied, Placement(len(index.keys), numbering, index.keys if by_id else None, index.keys, has_rows=by_id)

    def _input_rows(self, placement: Placement) -> int:
        """How many rows an array of node values has."""
        if self.nodes:
            return len(self.nodes.index.keys)
        return placement.count if self.limit is None else self.limit

    def _node_columns(self, placement: Placement) -> dict[str, Column]:
        columns = NodeColumns(placement, self.draft, self.engine)
        if self.nodes:
            self.nodes.write(columns, self.draft)
        what = f"rows in {self.nodes.table.name}" if self.nodes else f"nodes, going by {self.origin}"
        for name, array in self.attached.node.items():
            columns.begin(name, attached.encoding_of(array))
            for rows in attached.rows_of(array, self._input_rows(placement), what, self.engine):
                columns.append(name, rows)
        stored = columns.close()
        # Ids that an earlier import or reorder kept are the more original ones.
        if placement.orig_id is not None and "orig_id" not in stored:
            stored["orig_id"] = self.draft.put_column(NODE, "orig_id", placement.orig_id)
        return stored

    def _edge_arrays(self, count: int, taken: dict[str, Column]) -> dict[str, Column]:
        columns = {}
        for name, array in self.attached.edge.items():
            if name in taken:
                raise UsageError(f"{self.table.name} already gives the edge attribute {name!r}. Rename {array.name}.")
            writer = self.draft.column(EDGE, name, attached.encoding_of(array))
            for rows in attached.rows_of(array, count, "edges", self.engine):
                writer.append(rows)
            columns[name] = writer.close()
        return columns

    def _splits(self, placement: Placement) -> tuple[Split, ...]:
        masks = self.nodes.masks() if self.nodes else {}
        schemes = {attached.DEFAULT_SCHEME: {name: placement.nodes_where(mask) for name, mask in masks.items()}}
        for name, array in self.attached.splits.items():
            if name in masks:
                raise UsageError(f"The node table already gives the split {name!r}. Rename {array.name}.")
            for scheme, nodes in attached.read_split(
                array, placement, self._input_rows(placement), self.strings
            ).items():
                schemes.setdefault(scheme, {})[name] = nodes
        # A split that is given once, such as a fixed test set, belongs beside each of several masks.
        common = schemes.pop(attached.DEFAULT_SCHEME)
        schemes = {scheme: common | splits for scheme, splits in schemes.items()} or {attached.DEFAULT_SCHEME: common}
        return tuple(
            self.draft.put_split(scheme, name, None, Ids(space="nodes", node_type=NODE), splits[name])
            for scheme, splits in schemes.items()
            for name in sorted(splits, key=lambda name: _SPLIT_ORDER.get(name, len(_SPLIT_ORDER)))
        )
