"""Bring features to one scale."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from msgspec import structs

from gprep.dataset.dataset import Dataset, snapshot_of
from gprep.engine.engine import Engine
from gprep.errors import DataError, UsageError
from gprep.format.column import ColumnReader, row_blocks
from gprep.format.draft import Draft
from gprep.format.manifest import Column, Manifest, Span
from gprep.format.snapshot import Snapshot
from gprep.format.split_writer import attribute_writer
from gprep.format.writer import ColumnWriter
from gprep.model.meaning import MEAN, Scaling
from gprep.model.names import Group
from gprep.model.packed import Encoding, Packed
from gprep.model.scaling import Scaler, scaled_encoding
from gprep.model.splits import PARTS, TRAIN, Split
from gprep.model.times import TIME
from gprep.ops.budget import map_rows
from gprep.ops.choosing import find_attribute, holds_numbers, title, width_of
from gprep.ops.statistics import Moments, find_moments
from gprep.ops.training_rows import fitted_rows, is_held_out_by_time
from gprep.options import Option
from gprep.pipeline.declaration import function_of
from gprep.pipeline.stage import Summary, Transform
from gprep.progress import track
from gprep.units import counted

MAX_COLUMNS = 1_000_000
# The rows, and a few arrays like them in float64.
_COPIES = 8


def _parse_fill(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _plain_fill(fill: Any) -> float | str:
    if isinstance(fill, Real) and math.isfinite(fill):
        return float(fill)
    if not (isinstance(fill, str) and fill == MEAN):
        raise UsageError(f'--fill is {fill!r}; give a finite number, or "{MEAN}".')
    return MEAN


class Normalize(Transform, frozen=True, kw_only=True):
    """Standardise features, or scale their rows.

    The statistics come from the training split alone, and from the rows that every task's training times can see. A
    column that is constant there becomes zeros. The report has each attribute's mean and std, for use at inference.

    Example: gprep prepare demo | gprep normalize --fill mean
    """

    name: ClassVar[str] = "normalize"
    version: ClassVar[int] = 3

    attribute: Annotated[
        str | Sequence[str], Option("Attribute to change, of every type or as in node.feat.", "NAME", repeat=True)
    ] = "feat"
    method: Annotated[
        Literal["standard", "l1", "l2"], Option("Give each column mean 0 and deviation 1, or each row a norm of 1.")
    ] = "standard"
    fill: Annotated[
        float | str | None,
        Option("Replace NaN and infinities: a number, or mean.", "VALUE", parse=_parse_fill, convert=_plain_fill),
    ] = None

    def __post_init__(self) -> None:
        if not self._names:
            raise UsageError("Name an attribute to normalize.")

    def params(self) -> dict[str, Any]:
        return super().params() | {"attribute": self._names}

    def summary(self, result: Dataset) -> Summary:
        reports = [
            step.report["normalize"] for step in snapshot_of(result).manifest.steps if "normalize" in step.report
        ]
        earlier, lines = len(reports[-2]) if len(reports) > 1 else 0, []
        for entry in reports[-1][earlier:]:
            group = tuple(entry["group"]) if isinstance(entry["group"], list) else entry["group"]
            notes = [counted(entry["std"].count(0), "constant column")] if entry["method"] == "standard" else []
            notes.append(f"{counted(entry['filled'], 'value')} filled")
            lines.append(f"Normalized the {title(group, entry['name'])}: {', '.join(notes)}")
        return Summary(lines, {"normalize": reports[-1]})

    def apply(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        manifest = snapshot.manifest
        chosen = [item for name in self._names for item in find_attribute(manifest, name).items()]
        for group, name in chosen:
            self._check(manifest, group, name, snapshot.columns[group][name])
        if self._learns and manifest.default_scheme().keys().isdisjoint(PARTS) and not is_held_out_by_time(manifest):
            draft.warnings.append(
                f"{snapshot.name} has no split named {TRAIN}, so the statistics are those of all rows. "
                "To keep held-out rows out of them, run `gprep split` first."
            )
        draft.report["normalize"] = scalings_reported(manifest)
        for group, name in chosen:
            manifest = self._normalized(snapshot, manifest, group, name, draft, engine)
        return structs.replace(manifest, shards=())

    @property
    def _names(self) -> list[str]:
        return [self.attribute] if isinstance(self.attribute, str) else sorted(set(self.attribute))

    @property
    def _learns(self) -> bool:
        return self.method == "standard" or self.fill == MEAN

    def _check(self, manifest: Manifest, group: Group, name: str, column: ColumnReader) -> None:
        what = title(group, name)
        if not holds_numbers(column):
            raise UsageError(f"The {what} holds {column.encoding}; only numbers can be normalized.")
        if column.encoding.kind == "sparse" and self._learns:
            raise UsageError(
                f"The {what} is sparse, which a mean would undo. Use `--method l1` or l2, and no `--fill mean`."
            )
        if self._learns and width_of(column) > MAX_COLUMNS:
            raise UsageError(
                f"The {what} has {width_of(column):,} columns, and the manifest keeps the statistics of at most "
                f"{MAX_COLUMNS:,}. Use `--method l1` or l2, and no `--fill mean`."
            )
        if name == TIME and manifest.tasks:
            raise UsageError(f"The {what} is what the tasks' times are compared with, so it must stay exact.")
        for edges in manifest.edges:
            if edges.type == group and name in (
                *manifest.dedup_keys(edges),
                *(edges.order.keys if edges.order else ()),
            ):
                raise UsageError(f"The {what} tells parallel edges apart, so it must stay exact.")

    def _normalized(
        self, snapshot: Snapshot, manifest: Manifest, group: Group, name: str, draft: Draft, engine: Engine
    ) -> Manifest:
        """`manifest` with the attribute scaled, and its history and its copies in link splits scaled alike."""
        column, what = snapshot.columns[group][name], title(group, name)
        record = Scaling(method=self.method, width=width_of(column), fill=self.fill, cast=column.encoding.cast)
        entry: dict[str, Any] = {"group": group, "name": name, "method": self.method, "fill": self.fill}
        if self._learns:
            moments = self._learn(snapshot, group, name, engine)
            entry |= {"mean": moments.mean.tolist(), "std": moments.std.tolist()}
            record = structs.replace(record, mean=tuple(entry["mean"]), std=tuple(entry["std"]))
        scaled, missing = _write(column, record, partial(draft.column, group, name), name, engine)
        if missing and self.fill is None:
            draft.warnings.append(f"The {what} keeps {counted(missing, 'NaN')}. Pass `--fill {MEAN}`, or a number.")
        draft.report["normalize"].append(entry | {"filled": 0 if self.fill is None else missing})

        history = list(manifest.history_edges)
        for at, edges in enumerate(history):
            if edges.type == group:
                open_writer = partial(draft.history.column, group, name)
                later, _ = _write(snapshot.history.columns[group][name], record, open_writer, name, engine)
                history[at] = structs.replace(edges, attributes=edges.attributes | {name: later})
        manifest, splits = manifest.with_history(history), list(manifest.splits)
        for at, split in enumerate(snapshot.manifest.splits):
            links = splits[at].links
            if links and split.links and _holds_copy(snapshot, split, group, name, engine):
                open_writer = partial(attribute_writer, draft, split.scheme, split.name, name)
                copy, _ = _write(snapshot.column(split.links.attributes[name]), record, open_writer, name, engine)
                links = structs.replace(links, attributes=links.attributes | {name: copy})
                splits[at] = structs.replace(split, links=links)
        return structs.replace(manifest.with_attribute(group, name, scaled), splits=tuple(splits))

    def _learn(self, snapshot: Snapshot, group: Group, name: str, engine: Engine) -> Moments:
        column, what = snapshot.columns[group][name], title(group, name)
        with np.errstate(over="ignore", invalid="ignore"):
            moments = find_moments(column, fitted_rows(snapshot, group, engine), engine)
        if len(column) and width_of(column) and not moments.size.any():
            among = "that training can see" if snapshot.manifest.tasks else "in the training split"
            raise DataError(f"The {what} has no finite value {among}, so there are no statistics.")
        if not np.isfinite(moments.squares).all():
            raise DataError(f"The {what} has values whose squares are too large for float64.")
        return moments


normalize = function_of(Normalize)


def scalings_reported(manifest: Manifest) -> list[dict[str, Any]]:
    """Inference has to repeat every `normalize`, so the latest report lists them all."""
    return next((list(step.report["normalize"]) for step in reversed(manifest.steps) if "normalize" in step.report), [])


def _holds_copy(snapshot: Snapshot, split: Split[Column], group: Group, name: str, engine: Engine) -> bool:
    """Whether the split's links are of this edge type, and have the attribute too."""
    links = split.links
    if links is None or not isinstance(group, tuple) or name not in links.attributes or not links.may_be(group):
        return False
    from gprep.ops.links.stored import edge_types_of

    types = edge_types_of(snapshot, links, engine)
    if group not in types or not links.count:
        return types == [group]
    if len(types) > 1:
        raise UsageError(
            f"The links of the split {split.label} may be of several edge types, so {name!r} has no one scale."
        )
    copy, original = snapshot.column(links.attributes[name]), snapshot.columns[group][name]
    if not holds_numbers(copy) or width_of(copy) != width_of(original):
        raise DataError(
            f"The {title(group, name)} is {original.encoding}, but {copy.encoding} in the split {split.label}."
        )
    return True


def _write(
    column: ColumnReader, record: Scaling, open_writer: Callable[[Encoding], ColumnWriter], name: str, engine: Engine
) -> tuple[Column, int]:
    """The scaled attribute, and how many of its values were NaN or infinite."""
    scaler = partial(_scale, column, Scaler(record))
    encoding = scaled_encoding(column.encoding).with_origin_of(column.encoding)
    writer, missing = open_writer(encoding._replace(scalings=(*encoding.scalings, record))), 0
    # The work is in float64, so that sets the size of a block.
    overhead = 0 if column.encoding.ragged else 8 * width_of(column)
    with track(f"Normalizing {name}", len(column), "rows") as advance:
        blocks = row_blocks([column], len(column), engine.block_bytes, overhead)
        for rows, count in map_rows(engine, scaler, [column], blocks, _COPIES):
            writer.append(rows)
            missing += count
            advance(len(rows))
    return writer.close(), missing


def _scale(column: ColumnReader, scaler: Scaler, span: Span) -> tuple[Packed, int]:
    return scaler(column.read(*span))
