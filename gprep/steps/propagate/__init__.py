"""Precompute the features of SGC and SIGN."""

from functools import partial
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from msgspec import structs

from gprep.dataset.dataset import Dataset
from gprep.engine.device import resolve_device
from gprep.engine.engine import Engine
from gprep.engine.space import require_space
from gprep.errors import UsageError
from gprep.format.column import ColumnReader
from gprep.format.draft import Draft
from gprep.format.manifest import Column, EdgeSet, Manifest
from gprep.format.snapshot import Snapshot
from gprep.model.meaning import Propagation
from gprep.model.names import describe
from gprep.model.narrow import narrow, narrow_encoding
from gprep.model.packed import Encoding, Packed, pack
from gprep.ops.choosing import TypeName, choose_edges, holds_numbers, require_one_number, title, type_name, width_of
from gprep.ops.labels import LABEL
from gprep.options import Option
from gprep.pipeline.declaration import function_of
from gprep.pipeline.stage import Summary, Transform
from gprep.units import counted

VALUE_BYTES = {"float32": 4, "float16": 2, "bfloat16": 2}
MAX_HOPS = 1000

Precision = Literal["float32", "float16", "bfloat16"]


class Propagate(Transform, frozen=True, kw_only=True):
    """Precompute the features of SGC and SIGN.

    Each hop is the one before times the normalised adjacency matrix. The features need not fit in memory.

    Example: gprep prepare demo | gprep propagate --hops 3
    """

    name: ClassVar[str] = "propagate"

    hops: Annotated[int, Option("Make feat_hop1 to feat_hopK.", "K", least=1, most=MAX_HOPS)] = 2
    norm: Annotated[
        Literal["sym", "row"], Option("sym is GCN's normalisation; row is the mean over incoming edges.")
    ] = "sym"
    self_loops: Annotated[bool | None, Option("Give each node one. SIGN has none.", default="for sym")] = None
    attribute: Annotated[str, Option("The node attribute.", "NAME")] = "feat"
    weight: Annotated[str | None, Option("Edge attribute that weighs each edge.", "NAME")] = None
    type: Annotated[TypeName | None, Option("The edge type, as in paper,cites,paper.", "TYPE", convert=type_name)] = (
        None
    )
    dtype: Annotated[Precision, Option("How to store the result. Sums are in float32.")] = "float32"
    device: Annotated[Any, Option("cpu, cuda, cuda:N or auto.", convert=str)] = "cpu"

    def params(self) -> dict[str, Any]:
        # A GPU adds in another order, and so gives other last bits. Which GPU makes no difference.
        device = "cpu" if self._gpu() is None else "cuda"
        return structs.asdict(self) | {"self_loops": self._adds_loops, "device": device}

    def summary(self, result: Dataset) -> Summary:
        added = result.report["propagated"]
        return Summary([f"Added {', '.join(added)}"], {"propagated": added})

    def apply(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        manifest, edges = snapshot.manifest, self._edges(snapshot)
        node_type = edges.type[0]
        features, what = snapshot.columns[node_type][self.attribute], title(node_type, self.attribute)
        if not holds_numbers(features) or not width_of(features):
            raise UsageError(f"The {what} holds {features.encoding}; only numbers can be propagated.")
        if self.attribute == LABEL and any(node_type in split.nodes for split in manifest.splits):
            raise UsageError(
                f"Hops of the {what} would give the held-out ones away. Attach the training labels under another "
                "name, with zeros for the rest, and propagate that."
            )
        require_space(
            draft.folder, self.hops * len(features) * width_of(features) * VALUE_BYTES[self.dtype], "Propagating"
        )
        columns = self._write(snapshot, edges, features, draft, engine)
        draft.report["propagated"] = list(columns)
        old = manifest.nodes[node_type]
        if replaced := [name for name in columns if name in old.attributes]:
            draft.warnings.append(f"Replaced {', '.join(replaced)}, which the input had already.")
        nodes = manifest.nodes | {node_type: structs.replace(old, attributes=old.attributes | columns)}
        return structs.replace(manifest, nodes=nodes, shards=())

    @property
    def _adds_loops(self) -> bool:
        return self.norm == "sym" if self.self_loops is None else self.self_loops

    def _gpu(self) -> Any:
        """None for the CPU, whose path does without torch."""
        if self.device == "cpu":
            return None
        device = resolve_device(self.device)
        return None if device.type == "cpu" else device

    def _edges(self, snapshot: Snapshot) -> EdgeSet:
        manifest = snapshot.manifest
        within = [edges for edges in manifest.edges if edges.type[0] == edges.type[2]]
        likely = [edges for edges in within if self.attribute in snapshot.columns[edges.type[0]]]
        # If no type will do, any one gives the error that says why.
        edges = choose_edges(manifest, self.type, likely or within[:1] or manifest.edges[:1])
        if edges.type[0] != edges.type[2]:
            raise UsageError(f"{describe(edges.type)} joins two node types, so features cannot hop along it twice.")
        if self.weight is not None:
            require_one_number(snapshot.columns[edges.type][self.weight], title(edges.type, self.weight), "a weight")
        return edges

    def _write(
        self, snapshot: Snapshot, edges: EdgeSet, features: ColumnReader, draft: Draft, engine: Engine
    ) -> dict[str, Column]:
        from gprep.ops.sorted_copy import sorted_copy, stored_table
        from gprep.steps.propagate.hops import Hops
        from gprep.steps.propagate.matrix import Matrix, find_factors

        table = stored_table(snapshot, edges)
        if edges.order is None or edges.order.rows != "dst":
            carried = {} if self.weight is None else {self.weight: table.attributes[self.weight]}
            table = sorted_copy(snapshot, edges, draft, engine, attributes=carried, keys=())
        matrix = Matrix(table.edges, None if self.weight is None else table.attributes[self.weight])
        factors = find_factors(matrix, self.norm, self._adds_loops, draft, engine)
        hops, shape, columns = Hops(features, matrix, factors, self._gpu(), draft, engine), features.shape[1:], {}
        encoding = (
            Encoding("dense", "float32", shape) if self.dtype == "float32" else narrow_encoding(self.dtype, shape)
        )
        for hop in range(1, self.hops + 1):
            name = f"{self.attribute}_hop{hop}"
            how = Propagation(
                source=self.attribute,
                edge_type=edges.type,
                hop=hop,
                norm=self.norm,
                self_loops=self._adds_loops,
                weight=self.weight,
                source_scalings=len(features.encoding.scalings),
                source_cast=features.encoding.cast,
                weight_scalings=0 if self.weight is None else len(edges.attributes[self.weight].scalings),
            )
            writer = draft.column(edges.type[0], name, encoding._replace(propagation=how))
            hops.write_next(writer, partial(self._encode, name), is_last=hop == self.hops)
            columns[name] = writer.close()
        if hops.nonfinite:
            draft.warnings.append(
                f"{self.attribute!r} has {counted(hops.nonfinite, 'NaN or infinite value')}, which each hop spreads. "
                "Run `gprep normalize --fill mean` first."
            )
        return columns

    def _encode(self, name: str, rows: np.ndarray, first: int) -> Packed:
        if self.dtype == "float32":
            return pack(rows)
        return narrow(rows, self.dtype, lambda row: f"Row {first + row} of {name!r}")


propagate = function_of(Propagate)
