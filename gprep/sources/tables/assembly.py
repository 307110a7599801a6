"""The finished rows of each type, and the manifest that they make."""

import numpy as np
from msgspec import structs

from gprep.errors import DataError
from gprep.format.manifest import Column, EdgeSet, Manifest, NodeSet
from gprep.model.indexing import index_dtype
from gprep.model.names import EdgeType, describe
from gprep.model.splits import Split, in_order
from gprep.progress import log
from gprep.sources.given_splits import SCHEME
from gprep.sources.tables import splits
from gprep.sources.tables.edges import EdgeRows
from gprep.sources.tables.subtypes import NodeRows
from gprep.sources.tables.workbench import Workbench, dense


class Assembly:
    """One graph whose columns are still on the workbench. `links` are the edges of each split."""

    def __init__(self, bench: Workbench) -> None:
        self.nodes: dict[str, NodeRows] = {}
        self.edges: dict[EdgeType, EdgeRows] = {}
        self.keys: dict[EdgeType, tuple[str, ...]] = {}
        self.links: dict[EdgeType, dict[str, EdgeRows]] = {}
        self._bench = bench

    def add_nodes(self, node_type: str, rows: NodeRows) -> None:
        if self.nodes.setdefault(node_type, rows) is not rows:
            raise DataError(f"Two tables give the node type {node_type!r}. Rename one.")

    def add_edges(self, edge_type: EdgeType, rows: EdgeRows, keys: tuple[str, ...], reverse: str | None = None) -> None:
        """Only the training edges stay in the graph, and only they are reversed."""
        if rows.splits is not None:
            rows, self.links[edge_type], unsplit = splits.deal_links(rows, self._bench)
            sizes = ", ".join(f"{edges.length:,} in {name}" for name, edges in self.links[edge_type].items())
            log.info("Link splits: %s. The graph keeps the training edges", sizes)
            if unsplit:
                self._bench.warn(
                    f"{unsplit:,} of the edges of {describe(edge_type)} have no split, and stay in the graph."
                )
        if self.edges.setdefault(edge_type, rows) is not rows:
            raise DataError(f"The edge type {describe(edge_type)} arises twice. Give one of them another name.")
        self.keys[edge_type] = keys
        if reverse:
            copy = rows.map(self._bench.copy)
            self.add_edges((edge_type[2], reverse, edge_type[0]), copy._replace(src=copy.dst, dst=copy.src), keys)

    def publish(self) -> Manifest:
        nodes = {name: self.node_set(name) for name in self.nodes}
        counts = {name: node_set.count for name, node_set in nodes.items()}
        edges = tuple(self.edge_set(edge_type, counts) for edge_type in self.edges)
        manifest = Manifest(num_graphs=1, nodes=nodes, edges=edges)
        return structs.replace(manifest, splits=self._splits(manifest))

    def node_set(self, name: str) -> NodeSet:
        bench, rows = self._bench, self.nodes[name]
        ptr = bench.draft.put_ptr(name, [0, rows.length])
        return NodeSet(count=rows.length, ptr=ptr, attributes=bench.publish(name, rows.attributes))

    def edge_set(self, edge_type: EdgeType, counts: dict[str, int]) -> EdgeSet:
        bench, rows = self._bench, self.edges[edge_type]
        dtype = index_dtype(max(counts[edge_type[0]], counts[edge_type[2]]))
        return EdgeSet(
            type=edge_type,
            count=rows.length,
            ptr=bench.draft.put_ptr(edge_type, [0, rows.length]),
            keys=self.keys[edge_type],
            arrays=bench.publish_ends(edge_type, self._as(rows.src, dtype), self._as(rows.dst, dtype)),
            attributes=bench.publish(edge_type, rows.attributes),
        )

    def _as(self, ends: Column, dtype: np.dtype) -> Column:
        return ends if ends.dtype == dtype else self._bench.map_values(ends, np.asarray, dense(dtype))

    def _splits(self, manifest: Manifest) -> tuple[Split[Column], ...]:
        """Link splits that would clash with others get a scheme named after their edge type."""
        found: list[Split[Column]] = []
        for name, rows in self.nodes.items():
            found = splits.with_members(found, rows.members, name, self._bench.draft)
        for edge_type, links in self.links.items():
            scheme = describe(edge_type) if found else SCHEME
            for name, edges in links.items():
                found.append(splits.put_links(scheme, name, edges, edge_type, manifest, self._bench))
        return in_order(found)
