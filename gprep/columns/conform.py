"""New rows of an attribute in the form of the stored ones: their columns, codes, dtype and scale. Nothing is fitted."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from gprep.columns.attributes import FEAT
from gprep.columns.categories import extended
from gprep.columns.context import NO_CODE, Context
from gprep.columns.features import Placement
from gprep.errors import DataError
from gprep.format.column import ColumnReader, row_blocks
from gprep.format.manifest import Column, Span
from gprep.model.meaning import Narrow, Scaling
from gprep.model.names import Group
from gprep.model.packed import Encoding, Kind, Packed, blank, pack
from gprep.model.scaling import Rescaler
from gprep.model.times import TIME, lacks_time
from gprep.ops.budget import map_rows
from gprep.ops.choosing import title
from gprep.ops.labels import LABEL, has_negative_labels
from gprep.ops.times import GIVE_A_UNIT, check_same_unit
from gprep.readers.cells import FLOAT64_EXACT

# Scaling holds the rows, and a few arrays like them in float64.
_COPIES = 8
_NAMES_SHOWN = 10


class Conformer:
    """Gives raw rows the columns, codes and dtype of a stored attribute. `finish` tells what was new among them."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._unseen: set[str] = set()
        self._new_classes: dict[Group, int] = {}

    def __call__(self, group: Group, name: str, new: ColumnReader, old: ColumnReader) -> Column | None:
        """A temporary column, or None if `new` will do as it is."""
        where, own, stored = f"the {title(group, name)}", new.encoding, old.encoding
        if own.scalings or own.cast:
            raise DataError(f"The new rows of {where} are normalized or cast already. Give them as they were read.")
        if decides_nothing(old):
            return None
        if not len(new):
            return self._context.store([], raw_encoding(stored, stored))
        placement = None
        if stored.columns and (own.columns or own.shape == (0,)) and own.columns != stored.columns:
            placement = Placement(own.columns, stored.columns, where)
            self._unseen.update(placement.unseen)
            own = own._replace(shape=stored.shape)
        raw = raw_encoding(stored, own)
        if own.kind == raw.kind == "dense" and self._fits(name, new, old, raw):
            own = own._replace(dtype=raw.dtype)
        elif raw.categories and not own.categories and own.kind == "dense":
            raise DataError(f"The new rows of {where} are {own}, but the old ones are {stored}.")
        common = Common(raw, own, where, self._context)
        if name == TIME and not (stored.scalings or stored.categories or stored.ragged):
            check_same_unit(old, new, where)
        if name == LABEL and stored.categories:
            self._new_classes[group] = len(common.encoding.categories) - len(stored.categories)
        if placement is None and common.encoding == new.encoding:
            return None

        def blocks() -> Iterator[Packed]:
            step = self._context.engine.block_bytes
            for span in row_blocks([new], len(new), step, 0 if stored.ragged else 4 * math.prod(stored.shape)):
                rows = new.read(*span)
                if placement is not None:
                    rows = pack(placement(rows.arrays["values"]))
                yield common.of_new(_as_dtype(name, rows, own))

        return self._context.store(blocks(), common.encoding)

    def finish(self) -> None:
        unseen, classes = sorted(self._unseen), sum(self._new_classes.values())
        self._context.draft.report.update(unseen_categories=len(unseen), new_classes=classes)
        if unseen:
            more = f" and {len(unseen) - _NAMES_SHOWN:,} more" if len(unseen) > _NAMES_SHOWN else ""
            self._context.warn(
                f"There is no column for {', '.join(unseen[:_NAMES_SHOWN])}{more} in feat, which keeps its width. "
                "An unseen category is zeros there, before any scaling."
            )
        if classes:
            self._context.warn(f"The labels have unseen classes ({classes:,} in all), whose codes follow the old ones.")

    def _fits(self, name: str, new: ColumnReader, old: ColumnReader, stored: Encoding) -> bool:
        """Whether the stored dtype holds the new values, or for features rounds them as it did the old ones."""
        blocks = self._context.blocks(new)
        if stored.categories or new.encoding.categories:
            return bool(new.encoding.categories) or all((rows.arrays["values"] == NO_CODE).all() for rows in blocks)
        if new.dtype == stored.dtype or (new.encoding.time and np.dtype(stored.dtype).kind == "f"):
            return False
        may_lack = name == LABEL and not has_negative_labels(old, self._context.engine)
        for rows in blocks:
            values, converted = rows.arrays["values"], _as_dtype(name, rows, stored).arrays["values"]
            if converted.dtype.kind == "f" and (name == FEAT or values.dtype.kind == "f") and not stored.time:
                same = np.isfinite(converted) == np.isfinite(values)
            else:
                same = (converted == values) | (np.isnan(values) & may_lack & (converted == NO_CODE))
            if not same.all():
                return False
        return True


def decides_nothing(stored: ColumnReader) -> bool:
    """The dtype of an attribute without rows means nothing, unless more is known of it."""
    encoding = stored.encoding
    return not (len(stored) or encoding.categories or encoding.columns or encoding.scalings or encoding.cast)


def raw_encoding(stored: Encoding, new: Encoding) -> Encoding:
    """What the stored rows were before they were scaled or cast. Their dtype is taken to be that of the new ones."""
    if not (stored.scalings or stored.cast):
        return stored
    dtype, time = ("float32", None) if new.dtype == "object" else (new.dtype, new.time)
    kind: Kind = "sparse" if stored.kind == "sparse" else "dense"
    return Encoding(kind, dtype, stored.shape, stored.layout, time=time, columns=stored.columns)


def _as_dtype(name: str, rows: Packed, encoding: Encoding) -> Packed:
    """Among integer labels, a missing one is -1."""
    if rows.encoding.kind != "dense" or rows.encoding.dtype == encoding.dtype:
        return rows
    values = rows.arrays["values"]
    if name == LABEL and values.dtype.kind == "f" and np.dtype(encoding.dtype).kind == "i":
        values = np.where(np.isnan(values), NO_CODE, values)
    with np.errstate(invalid="ignore", over="ignore"):
        return pack(values.astype(encoding.dtype))


def rescaled(
    column: ColumnReader, scalings: Sequence[Scaling], cast: Narrow | None, what: str, context: Context
) -> Column:
    """A temporary column with the rows scaled by these statistics, and then cast."""
    rescale, engine, old = Rescaler(scalings, cast), context.engine, column.encoding

    def task(span: Span) -> Packed:
        return rescale(column.read(*span), lambda row: f"Row {span[0] + row} of the new rows of the {what}")

    encoding = rescale(blank(old), str).encoding.with_origin_of(old)._replace(scalings=(*old.scalings, *scalings))
    blocks = row_blocks([column], len(column), engine.block_bytes, 0 if old.ragged else 8 * math.prod(old.shape))
    return context.store(map_rows(engine, task, [column], blocks, _COPIES, local=True), encoding)


class Common:
    """The `encoding` that holds both old and new rows of an attribute. New names of a category come after the old."""

    def __init__(self, old: Encoding, new: Encoding, where: str, context: Context) -> None:
        if old.kind == new.kind == "sparse" and len(old.shape) == len(new.shape) == 1:
            old = old._replace(shape=max(old.shape, new.shape))
        elif (
            old.kind != new.kind
            or math.prod(old.shape) != math.prod(new.shape)
            or (new.categories and not old.categories)
        ):
            raise DataError(f"The new rows of {where} are {new}, but the old ones are {old}.")
        _check_same_kind_of_time(old, new, where)
        self._where = where
        self._codes: np.ndarray | None = None
        if old.categories and old.categories != new.categories:
            names, self._codes = extended(old.categories, new.categories, context)
            self.encoding = old._replace(categories=names if len(names) > len(old.categories) else old.categories)
        elif old.categories or old.cast or old.scalings:
            self.encoding = old
        else:
            self.encoding = old._replace(dtype=np.result_type(old.dtype, new.dtype).name, time=old.time or new.time)

    def of_old(self, rows: Packed) -> Packed:
        return widened(rows, self.encoding, self._where)

    def of_new(self, rows: Packed) -> Packed:
        rows = self.of_old(rows)
        return rows if self._codes is None else pack(self._codes[rows.arrays["values"]])


def widened(rows: Packed, encoding: Encoding, where: str) -> Packed:
    """Rows in an encoding that differs from theirs by a wider dtype, or a shape of the same size, at most."""
    if encoding.kind == "sparse":
        return Packed(encoding, rows.arrays | {"values": rows.arrays["values"].astype(encoding.dtype)}, rows.offsets)
    if encoding.kind != "dense":
        return rows
    values = rows.arrays["values"].reshape(len(rows), *encoding.shape)
    if values.dtype.kind in "iu" and np.dtype(encoding.dtype).kind == "f":
        missing = lacks_time(values) & bool(rows.encoding.time)
        if (np.abs(values[~missing]) > FLOAT64_EXACT).any():
            raise DataError(f"The large integers of {where} would be rounded, as other rows need floats.")
        values = np.where(missing, np.nan, values)
    if not encoding.categories or np.can_cast(values.dtype, encoding.dtype):
        values = values.astype(encoding.dtype, copy=False)
    return Packed(encoding, {"values": values})


def _check_same_kind_of_time(old: Encoding, new: Encoding, where: str) -> None:
    if "unknown" in (old.time, new.time) or (old.time == "dates") == (new.time == "dates"):
        return
    if old.time == "dates":
        raise DataError(f"The new rows of {where} are bare numbers, but the old ones are dates. {GIVE_A_UNIT}")
    raise DataError(
        f"The new rows of {where} are dates, but the old ones are bare numbers. If those count from 1970, as Unix "
        "seconds do, import the dataset again with `--time-unit s`, ms, us or ns."
    )
