"""The node table: a first pass for ids, labels, splits and what each column holds, and a second for features."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gprep.engine.engine import Engine
from gprep.errors import DataError
from gprep.format.draft import Draft
from gprep.model.packed import Encoding, Packed, pack
from gprep.progress import log
from gprep.sources.files import cells, roles
from gprep.sources.files.ids import Index, read_ids
from gprep.sources.files.lookalikes import lookalikes
from gprep.sources.files.placing import NO_LABEL, NodeColumns
from gprep.readers.problems import quoted
from gprep.sources.files.source import Files
from gprep.readers.table import RowBlock, Table

_FLOAT32_EXACT = 2**24


class _Profile(NamedTuple):
    """What a numeric column's blocks have in common. `largest` is the greatest magnitude among its integers."""

    dtype: np.dtype
    shape: tuple[int, ...]
    largest: int
    gaps: int

    @property
    def encoding(self) -> Encoding:
        return Encoding("dense", self.dtype.name, self.shape)

    def join(self, other: "_Profile | str") -> "_Profile | str":
        if isinstance(other, str):
            return other
        dtype, largest = np.result_type(self.dtype, other.dtype), max(self.largest, other.largest)
        if self.shape != other.shape:
            return "its lists differ in length"
        if dtype.kind == "f" and largest > cells.FLOAT64_EXACT:
            return "its large integers would be rounded, as its gaps or fractions need floats"
        return _Profile(dtype, self.shape, largest, self.gaps + other.gaps)


def id_column(table: Table, options: Files) -> int:
    """The column that --node-id chose, else the one with a name such as "id", else the first."""
    if not table.headings:
        raise DataError(f"{table.name} has no columns.")
    return roles.sole(table, roles.NODE_ID, options.node_id, "--node-id") or 0


class NodeTable:
    """`index` finds an id's row. Ids, labels and splits are held in memory; features are not."""

    def __init__(self, table: Table, options: Files, strings: bool, engine: Engine) -> None:
        self.table, self._engine = table, engine
        self._id = id_column(table, options)
        self._label = roles.sole(table, roles.LABEL, options.label, "--label")
        words = [roles.word(field.name) for field in table.headings]
        self._split = words.index("split") if "split" in words else None
        self._masks = {
            p: roles.SPLITS[w]
            for p, word in enumerate(words)
            if (w := word.removesuffix("mask")) != word and w in roles.SPLITS
        }
        held = {self._label, self._split, *self._masks} - {None}
        self._held: dict[int, list[pa.Array]] = {position: [] for position in held}  # type: ignore[misc]
        self._profiles: dict[int, _Profile | str] = {}
        log.info("%s: nodes by %s", table.name, table.title(self._id))
        self._survey(strings)

    def write(self, columns: NodeColumns, draft: Draft) -> None:
        """Numbers that float32 holds become the columns of "feat"; any other column keeps its own name."""
        table, count = self.table, len(self.index.keys)
        numeric = {p: profile for p, profile in self._profiles.items() if isinstance(profile, _Profile)}
        for position, profile in list(numeric.items()):
            if profile.gaps == count * math.prod(profile.shape):
                del numeric[position]
                if table.headings[position].name:
                    draft.warnings.append(f"{table.name}: left out {table.title(position)}: it is empty.")
        text = self._text_columns(draft)
        has_feat = any(
            field.name == "feat" and numeric[p].shape for p, field in enumerate(table.headings) if p in numeric
        )
        feat = [
            position
            for position, profile in numeric.items()
            if not (
                has_feat
                or profile.shape
                or profile.largest > _FLOAT32_EXACT
                or table.headings[position].name == "orig_id"
            )
        ]
        own = roles.attribute_names(table, sorted({*numeric, *text} - set(feat)))
        if feat:
            draft.report["feat_columns"] = [table.headings[position].name or position for position in feat]
            columns.begin("feat", Encoding("dense", "float32", (len(feat),)))
        if gaps := [position for position in feat if numeric[position].gaps]:
            total = sum(numeric[position].gaps for position in gaps)
            draft.warnings.append(
                f"{table.name}: empty cells are NaN in feat ({total:,} in all), first in {table.title(gaps[0])}."
            )
        for position, name in own.items():
            columns.begin(name, numeric[position].encoding if position in numeric else Encoding("string", "object"))

        def convert(rows: RowBlock) -> dict[str, Packed]:
            values = {
                name: cells.strings(rows.columns[p]) if p in text else np.asarray(table.numbers(rows, p))
                for p, name in own.items()
            }
            if feat:
                values["feat"] = np.stack(
                    [table.numbers(rows, p) for p in feat], axis=1, dtype=np.float32, casting="unsafe"
                )
            return {name: pack(array) for name, array in values.items()}

        for block in table.map(convert, self._engine, text) if feat or own else ():
            for name, rows in block.items():
                columns.append(name, rows)
        if self._label is not None and count:
            columns.put("label", pack(self._labels(self._label, draft)))

    def masks(self) -> dict[str, np.ndarray]:
        """For each split, which rows are in it."""
        masks = {}
        for position, name in self._masks.items():
            flags = self.table.numbers(self._whole(position), position) if len(self._places) else np.empty(0)
            if isinstance(flags, str) or flags.ndim > 1 or not (np.isin(flags, (0, 1)) | np.isnan(flags)).all():
                raise DataError(
                    f"{self.table.name}: {self.table.title(position)} should hold 0 and 1, or true and false."
                )
            masks[name] = flags == 1
        if self._split is not None:
            codes, spellings = self._classes(self._split)
            for code, spelling in enumerate(spellings):
                name = roles.SPLITS.get(roles.word(spelling), spelling)
                masks[name] = (codes == code) | masks.get(name, False)
        return masks

    def _survey(self, strings: bool) -> None:
        table = self.table
        rest = [
            p
            for p in range(len(table.headings))
            if p not in (self._id, *self._held) and not roles.is_row_number(table, p)
        ]

        def look(rows: RowBlock) -> tuple[np.ndarray, RowBlock, dict[int, _Profile | str]]:
            profiles = {p: _profile(table.numbers(rows, p)) for p in rest if not isinstance(self._profiles.get(p), str)}
            return read_ids(table, rows, self._id, strings)[0], rows, profiles

        ids, places = [np.empty(0, object if strings else np.int64)], [np.empty(0, np.int64)]
        for block, rows, profiles in table.map(look, self._engine, {*self._held, *[self._id] * strings}):
            ids.append(block)
            places.append(rows.at(np.arange(len(block))))
            for position, chunks in self._held.items():
                chunks.append(rows.columns[position])
            for position, profile in profiles.items():
                before = self._profiles.get(position)
                if not isinstance(before, str):
                    self._profiles[position] = before.join(profile) if before else profile
        table.problems.check()
        self.index, self._places = Index(np.concatenate(ids)), np.concatenate(places)
        self._check_distinct()
        if strings and len(self._places) and roles.word(last := self.index.keys[-1]) in roles.TOTALS:
            table.warnings.append(f"{table.name}: took the last row, {quoted(last)}, for a node. Is it a row of sums?")

    def _check_distinct(self) -> None:
        keys = self.index.keys
        found = self.index.find(keys)
        if (found != np.arange(len(keys))).any():
            repeats = np.setdiff1d(np.arange(len(keys)), np.unique(found, return_index=True)[1])
            first = self._places[np.argmax(found == found[repeats[0]])]
            message = (
                f"node {quoted(keys[repeats[:1]].item())} is already in {self.table.unit} {first}. "
                f"If the ids are not in {self.table.title(self._id)}, choose theirs with --node-id."
            )
            self.table.problems.add("repeated nodes", self._places[repeats], message)
        self.table.problems.check()

    def _text_columns(self, draft: Draft) -> list[int]:
        table, text = self.table, []
        for position, fault in self._profiles.items():
            if isinstance(fault, str):
                field = table.headings[position]
                kept = field.kind == "text" or field.decimal is not None
                text += [position] * kept
                if field.kind != "text":
                    fate = f"kept {table.title(position)} as text" if kept else f"left out {table.title(position)}"
                    draft.warnings.append(f"{table.name}: {fate}: {fault}.")
        return text

    def _whole(self, position: int) -> RowBlock:
        return RowBlock([pa.concat_arrays(self._held[position])] * len(self.table.headings), self._places)

    def _labels(self, position: int, draft: Draft) -> np.ndarray:
        """Numbers, with NaN where one is missing, or else the numbers of the classes in alphabetical order."""
        table = self.table
        if table.headings[position].kind == "text":
            codes, draft.report["classes"] = self._classes(position)
            draft.warnings += lookalikes(draft.report["classes"], table.name, "classes")
            return codes
        labels = table.numbers(self._whole(position), position)
        if isinstance(labels, str):
            raise DataError(f"{table.name}: the labels in {table.title(position)} cannot be read: {labels}.")
        return labels

    def _classes(self, position: int) -> tuple[np.ndarray, list[str]]:
        """The distinct names in a column, sorted, and each row's position among them."""
        if self.table.headings[position].kind == "other":
            raise DataError(f"{self.table.name}: {self.table.title(position)} should hold names.")
        column = pa.chunked_array([chunk.cast(pa.string()) for chunk in self._held[position]], pa.string())
        names = sorted(set(column.unique().to_pylist()) - {None, "", "\\N", "NA", "NaN", "nan"})
        codes = pc.index_in(column, pa.array(names, pa.string())).fill_null(NO_LABEL)
        return codes.to_numpy().astype(np.int64), names


def _profile(values: np.ndarray | str) -> _Profile | str:
    if isinstance(values, str):
        return values
    gaps = int(np.isnan(values).sum()) if values.dtype.kind == "f" else 0
    # Integers with gaps among them come as floats.
    whole = values.dtype.kind != "f" or (gaps and (np.isnan(values) | (np.floor(values) == values)).all())
    ends = (np.fmin.reduce(values, None, initial=0), np.fmax.reduce(values, None, initial=0)) if whole else (0, 0)
    return _Profile(values.dtype, values.shape[1:], max(abs(int(np.nan_to_num(end))) for end in ends), gaps)
