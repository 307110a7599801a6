"""Storing float features in fewer bits."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from msgspec import structs

from gprep.dataset.dataset import Dataset
from gprep.engine.engine import Engine
from gprep.errors import UsageError
from gprep.format.column import ColumnReader
from gprep.format.draft import Draft
from gprep.format.manifest import Column, EdgeSet, Manifest
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import spans
from gprep.model.names import Group, describe
from gprep.model.narrow import Narrow, narrow, narrow_encoding
from gprep.model.packed import Packed
from gprep.ops.budget import map_rows
from gprep.ops.choosing import choose_attributes, title
from gprep.options import Option
from gprep.pipeline.declaration import function_of
from gprep.pipeline.stage import Summary, Transform
from gprep.progress import track
from gprep.units import format_size

# The values, the rounded ones and their differences, with temporaries, mostly as float64.
_COPIES = 8


class Cast(Transform, frozen=True):
    """Store float features in fewer bits, and report the error.

    The feature store keeps them small, and gives them back as float32. A feature is a float attribute of nodes or
    edges that is named feat or has several values a row, except label.

    Example: gprep prepare demo | gprep cast --dtype int8 | gprep load
    """

    name: ClassVar[str] = "cast"

    dtype: Annotated[Narrow, Option("How to store the values. int8 keeps a scale for each row.", positional=True)] = (
        "float16"
    )
    attributes: Annotated[
        str | Sequence[str],
        Option(
            "Attribute to cast, of every type or as in node.feat.",
            "NAME",
            default="the features",
            flag="--attribute",
            repeat=True,
        ),
    ] = ()

    def params(self) -> dict[str, Any]:
        return {"dtype": self.dtype, "attributes": sorted(set(self.attributes))}

    def summary(self, result: Dataset) -> Summary:
        changes = result.report["cast"]
        if not changes:
            return Summary([], {"cast": changes})
        rows = [
            (
                describe(tuple(change["group"]) if isinstance(change["group"], list) else change["group"]),
                change["name"],
                format_size(change["bytes_before"]),
                format_size(change["bytes_after"]),
                f"{change['max_error']:.3g}",
                f"{change['relative_error']:.3g}",
            )
            for change in changes
        ]
        header = ("Of", "Attribute", "Before", "After", "Largest error", "Relative error")
        return Summary([], {"cast": changes}, (f"Cast to {self.dtype}", header, rows))

    def apply(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        manifest, chosen = snapshot.manifest, self._choose(snapshot.manifest)
        draft.report["cast"] = []
        if not chosen:
            draft.warnings.append(f"{snapshot.name} has no float features left to cast to {self.dtype}.")
            return manifest

        def change(group: Group, columns: dict[str, Column]) -> dict[str, Column]:
            return {
                name: self._write(snapshot, group, name, column, draft, engine) if (group, name) in chosen else column
                for name, column in columns.items()
            }

        def follow(edges: EdgeSet) -> EdgeSet:
            cast = {
                name: self._write(snapshot, edges.type, name, column, draft.history, engine)
                for name, column in edges.attributes.items()
                if (edges.type, name) in chosen
            }
            return structs.replace(edges, attributes=edges.attributes | cast)

        manifest = manifest.map_attributes(change).with_history(map(follow, manifest.history_edges))
        return structs.replace(manifest, shards=())

    def _choose(self, manifest: Manifest) -> set[tuple[Group, str]]:
        columns = {(group, name): column for group, _, named in manifest.groups() for name, column in named.items()}
        floats = {key for key, column in columns.items() if _is_float(column)}
        # Rounding could make two keys equal, and the edges' recorded order false.
        keys = {(edges.type, name) for edges in manifest.edges if edges.order for name in edges.order.keys}
        keys |= {(edges.type, name) for edges in manifest.edges for name in edges.keys}
        for name in self.attributes:
            named = choose_attributes(columns, name)
            if floats.isdisjoint(named):
                raise UsageError(f"{name!r} holds {columns[named[0]].encoding}; only dense floats can be cast.")
            if keys.intersection(named):
                raise UsageError(f"{name!r} tells parallel edges apart, so it must stay exact and cannot be cast.")
        if self.attributes:
            wanted = choose_attributes(columns, self.attributes)
        else:
            wanted = [key for key, column in columns.items() if _is_feature(*key, column)]
        castable = floats.intersection(wanted) - keys
        return {key for key in castable if self.dtype not in (columns[key].kind, columns[key].dtype)}

    def _write(self, snapshot: Snapshot, group: Group, name: str, old: Column, draft: Draft, engine: Engine) -> Column:
        what = title(group, name)
        writer = draft.column(group, name, narrow_encoding(self.dtype, old.shape[1:]).with_origin_of(old.encoding))
        task = partial(_cast_block, snapshot.column(old), self.dtype, what)
        # The error is worked out in float64, so that sets the size of a block.
        blocks = spans(old.shape[0], engine.block_rows(8 * math.prod(old.shape[1:])))
        error = _Error()
        with track(f"Casting {name}", old.shape[0], "rows") as advance:
            for rows, block_error in map_rows(engine, task, [snapshot.column(old)], blocks, _COPIES):
                writer.append(rows)
                error = error.merge(block_error)
                advance(len(rows))
        new = writer.close()
        sizes = {"bytes_before": old.nbytes, "bytes_after": new.nbytes}
        group_json = list(group) if isinstance(group, tuple) else group
        draft.report.setdefault("cast", []).append(
            {"group": group_json, "name": name, "dtype": self.dtype} | sizes | error.figures()
        )
        return new


cast = function_of(Cast)


class _Error(NamedTuple):
    """The largest difference, and the sums of squares of the differences and of the values."""

    largest: float = 0.0
    differences: float = 0.0
    values: float = 0.0

    def merge(self, other: "_Error") -> "_Error":
        return _Error(
            max(self.largest, other.largest), self.differences + other.differences, self.values + other.values
        )

    def figures(self) -> dict[str, Any]:
        relative = math.sqrt(self.differences / self.values) if self.values else 0.0
        # Rounded, because the last digits of a sum depend on where the blocks were cut.
        return {"max_error": self.largest, "relative_error": float(f"{relative:.4g}")}


def _cast_block(attribute: ColumnReader, kind: Narrow, what: str, span: tuple[int, int]) -> tuple[Packed, _Error]:
    values = np.asarray(attribute.read(*span).unpack())
    rows = narrow(values, kind, lambda row: f"Row {span[0] + row} of the {what}")
    finite = np.isfinite(values)
    exact = values[finite].astype(np.float64, copy=False)
    difference = np.abs(exact - np.asarray(rows.unpack())[finite])
    return rows, _Error(float(difference.max(initial=0)), _sum_of_squares(difference), _sum_of_squares(exact))


def _sum_of_squares(values: np.ndarray) -> float:
    return float(np.einsum("i,i", values, values))  # `dot` would start the threads of BLAS.


def _is_float(column: Column) -> bool:
    return not column.encoding.ragged and np.dtype(column.dtype).kind == "f"


def _is_feature(group: Group, name: str, column: Column) -> bool:
    """A single float a row is usually a weight, a time or a target, which rounding would change in meaning."""
    return group is not None and name != "label" and (name == "feat" or math.prod(column.shape[1:]) > 1)
