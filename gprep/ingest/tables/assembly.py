"""The finished rows of each type, and the manifest that they make."""

from msgspec import structs

from gprep.columns.context import Context
from gprep.errors import DataError
from gprep.format.graph_writer import Declarations, GraphWriter
from gprep.format.manifest import Column, Manifest
from gprep.ingest.given_splits import SCHEME
from gprep.ingest.tables import splits
from gprep.ingest.tables.edges import EdgeRows
from gprep.ingest.tables.reference_rows import SortedRows
from gprep.ingest.tables.subtypes import NodeRows
from gprep.model.names import EdgeType, describe
from gprep.model.splits import Split, in_order
from gprep.progress import log


class Assembly:
    """One graph whose columns are still on the workbench. `links` are the edges of each split."""

    def __init__(self, context: Context) -> None:
        self.nodes: dict[str, NodeRows] = {}
        self.edges: dict[EdgeType, EdgeRows] = {}
        self.sorted: dict[EdgeType, SortedRows] = {}
        self.declarations: dict[EdgeType, Declarations] = {}
        self.links: dict[EdgeType, dict[str, EdgeRows]] = {}
        self._context = context

    def add_nodes(self, node_type: str, rows: NodeRows) -> None:
        if self.nodes.setdefault(node_type, rows) is not rows:
            raise DataError(f"Two tables give the node type {node_type!r}. Rename one.")

    def add_edges(self, edge_type: EdgeType, rows: EdgeRows, declarations: Declarations) -> None:
        """Only the training edges stay in the graph."""
        if rows.splits is not None:
            rows, self.links[edge_type], unsplit = splits.separate_links(rows, self._context)
            sizes = ", ".join(f"{edges.length:,} in {name}" for name, edges in self.links[edge_type].items())
            log.info("Link splits: %s. The graph keeps the training edges", sizes)
            if unsplit:
                self._context.warn(
                    f"{unsplit:,} of the edges of {describe(edge_type)} have no split, and stay in the graph."
                )
        self._declare(edge_type, declarations)
        self.edges[edge_type] = rows

    def add_sorted(self, edge_type: EdgeType, rows: SortedRows, declarations: Declarations) -> None:
        self._declare(edge_type, declarations)
        self.sorted[edge_type] = rows

    def _declare(self, edge_type: EdgeType, declarations: Declarations) -> None:
        if edge_type in self.declarations:
            raise DataError(f"The edge type {describe(edge_type)} arises twice. Give one of them another name.")
        self.declarations[edge_type] = declarations

    def add_reverse(self, edge_type: EdgeType, relation: str, static: bool | None = None) -> None:
        """A type with a copy of those edges of `edge_type` that stay in the graph, running the other way."""
        copy, declarations = self.edges[edge_type].map(self._context.copy), self.declarations[edge_type]
        self.declarations[edge_type] = structs.replace(declarations, reverse=relation)
        self.add_edges(
            (edge_type[2], relation, edge_type[0]),
            copy._replace(src=copy.dst, dst=copy.src),
            structs.replace(
                declarations, reverse=edge_type[1], static=declarations.static if static is None else static
            ),
        )

    def publish(self) -> Manifest:
        writer = GraphWriter(self._context.draft)
        writer.append_sizes(None, [1])
        for name, nodes in self.nodes.items():
            write_nodes(writer, name, nodes, self._context)
        for edge_type, edges in self.edges.items():
            write_edges(writer, edge_type, edges, self.declarations[edge_type], self._context)
        for edge_type, (indptr, indices) in self.sorted.items():
            writer.append_sizes(edge_type, [indices.shape[0]])
            writer.move_sorted(edge_type, indptr, indices, self._context.temporary)
            writer.declare(edge_type, self.declarations[edge_type])
        manifest = writer.close()
        return structs.replace(manifest, splits=self._splits(manifest))

    def _splits(self, manifest: Manifest) -> tuple[Split[Column], ...]:
        """Link splits that would clash with others get a scheme named after their edge type."""
        found: list[Split[Column]] = []
        for name, rows in self.nodes.items():
            found = splits.with_members(found, rows.members, name, self._context.draft)
        for edge_type, links in self.links.items():
            scheme = describe(edge_type) if found else SCHEME
            for name, edges in links.items():
                found.append(splits.put_links(scheme, name, edges, edge_type, manifest, self._context))
        return in_order(found)


def write_nodes(writer: GraphWriter, name: str, rows: NodeRows, context: Context) -> None:
    """Move one graph's nodes of a type into the dataset."""
    writer.append_sizes(name, [rows.length])
    writer.add_attributes(name, context.publish(name, rows.attributes))


def write_edges(
    writer: GraphWriter, edge_type: EdgeType, rows: EdgeRows, declarations: Declarations, context: Context
) -> None:
    writer.append_sizes(edge_type, [rows.length])
    writer.move_ends(edge_type, "src", rows.src, context.temporary)
    writer.move_ends(edge_type, "dst", rows.dst, context.temporary)
    writer.add_attributes(edge_type, context.publish(edge_type, rows.attributes))
    writer.declare(edge_type, declarations)
