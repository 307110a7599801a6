"""A table in memory as rows of a stored "feat", for serving. It writes nothing, and loads neither torch nor Numba."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gprep.columns.attributes import FEAT
from gprep.columns.categories import as_names, check_are_names
from gprep.columns.features import IMPORT_AGAIN, FeatureMatrix, FeatureSource, Placement
from gprep.columns.name_lists import items_of, separator_like
from gprep.errors import DataError, UsageError
from gprep.format.manifest import Manifest
from gprep.format.source import SourceTable
from gprep.model.meaning import Feature
from gprep.model.names import Group, describe
from gprep.model.packed import Encoding, pack
from gprep.model.scaling import Rescaler
from gprep.ops.choosing import TypeName, choose_edges, title
from gprep.readers import cells
from gprep.readers.declared import declarations_of
from gprep.readers.parquet import rows_in_memory
from gprep.readers.table import RowBlock, Table
from gprep.readers.text.options import TextOptions
from gprep.readers.vectors import UnfitError, numbers_of

GRAPH = "graph"


def choose_group(manifest: Manifest, name: TypeName | None) -> Group:
    """The node type, the edge type or the graphs of this name. Without one, those whose "feat" a table gave."""
    feats = {group: columns[FEAT] for group, _, columns in manifest.groups() if FEAT in columns}
    if name is None:
        found = [group for group, feat in feats.items() if feat.columns] or list(feats)
        found = [group for group in found if isinstance(group, str)] or found
        if len(found) > 1:
            names = (",".join(group) if isinstance(group, tuple) else group or GRAPH for group in found)
            raise UsageError(f"Say whose rows these are with --type: {' or '.join(names)}.")
    elif isinstance(name, str) and name in (*manifest.nodes, GRAPH):
        found = [name if name in manifest.nodes else None]
    else:
        found = [choose_edges(manifest, name).type]
    if not found or found[0] not in feats:
        whose = f"The type {describe(found[0])}" if found else manifest.name
        raise UsageError(f"{whose} has no feat. Choose its columns with `gprep import --features`.")
    return found[0]


class Encoder:
    """Text is read as the dataset's own files were, so a number may come as text too."""

    def __init__(self, manifest: Manifest, group: Group) -> None:
        self._encoding: Encoding = next(own[FEAT] for each, _, own in manifest.groups() if each == group).encoding
        self._where = f"the {title(group, FEAT)}"
        if manifest.source.molecules and not self._encoding.columns:
            raise UsageError("The features of molecules come from their SMILES. Read those with `gprep import --like`.")
        if self._encoding.ragged:
            raise UsageError(f"The {title(group, FEAT)} is {self._encoding}, and encode gives dense rows.")
        self._rescale = Rescaler(self._encoding.scalings, self._encoding.cast)
        given = _table_of(manifest, group).options
        self._options = TextOptions(na=given.get("na"), decimal=given.get("decimal"))
        self._by_source: dict[str | int, list[Feature]] = {}
        for feature in self._encoding.columns:
            self._by_source.setdefault(feature.source, []).append(feature)
        grouped = tuple(feature for features in self._by_source.values() for feature in features)
        same = grouped == self._encoding.columns
        self._placement = None if same else Placement(grouped, self._encoding.columns, self._where)

    def __call__(self, frame: Any) -> np.ndarray:
        if isinstance(frame, Sequence) and not isinstance(frame, str) and all(isinstance(r, Mapping) for r in frame):
            frame = {name: [row.get(name) for row in frame] for name in dict.fromkeys(n for row in frame for n in row)}
            frame = frame or {str(source): [] for source in self._by_source or [FEAT]}
        if not (isinstance(frame, Mapping) or hasattr(frame, "columns")):
            raise UsageError(
                f"encode takes a pandas, Polars or Arrow table, a dict of columns or a list of dicts, and not a "
                f"{type(frame).__name__}."
            )
        rows = rows_in_memory(f"the {type(frame).__name__}", frame)
        table = rows.origin
        spellings = [heading.name or "" for heading in table.headings]
        for position, declared in enumerate(declarations_of(spellings) or ()):
            table.headings[position] = table.headings[position]._replace(
                name=declared.name, spelling=spellings[position]
            )
        positions = {source: self._find(table, source) for source in self._by_source or [FEAT]}
        if not len(rows):
            raw = np.empty((0, *self._encoding.shape), np.float32)
        elif self._by_source:
            raw = self._matrix(rows, positions)
        else:
            raw = self._vectors(rows, positions[FEAT])
        values = np.asarray(self._rescale(pack(raw), lambda row: f"Row {row} of {table.name}").unpack())
        if self._encoding.cast:
            return values.astype(np.float32, copy=False)
        return values.astype(self._encoding.dtype, copy=False)

    def _find(self, table: Table, source: str | int) -> int:
        if isinstance(source, int) and source < len(table.headings):
            return source
        if not self._by_source and not table.named(FEAT):
            raise DataError(
                f"No columns are recorded for {self._where}, so give it whole, as a column {FEAT!r} of lists. "
                f"{IMPORT_AGAIN}"
            )
        if len(found := table.named(str(source))) != 1:
            raise DataError(
                f"There {'are several columns named' if found else 'is no column'} {source!r} in {table.name}, "
                f"which {self._where} is made of."
            )
        return found[0]

    def _matrix(self, rows: RowBlock, positions: dict[str | int, int]) -> np.ndarray:
        sources = [self._source(rows, positions[name], features) for name, features in self._by_source.items()]
        matrix = FeatureMatrix(sources, self._options)
        try:
            values = matrix.fill(*matrix.convert(rows))
        except UnfitError:
            for source in sources:  # The error does not say which column it is about.
                if source.categories is None:
                    self._numbers(rows, source.position)
            raise
        return values if self._placement is None else self._placement(values)

    def _source(self, rows: RowBlock, position: int, features: list[Feature]) -> FeatureSource:
        first, column, kind = features[0], rows.columns[position], rows.headings[position].kind
        if first.category is None:
            shape = () if first.index is None else (len(features),)
            self._expect_numbers(rows, position, shape)
            return FeatureSource(position, first.source, shape)
        names, where = (
            tuple(str(feature.category) for feature in features),
            f"{rows.origin.name}: {rows.title(position)}",
        )
        if kind in ("vector", "other") or (kind == "words" and not first.separator):
            raise DataError(f"{where} holds {column.type}, but {self._where} was made of names from it.")
        if kind in ("integer", "number"):
            found = as_names(column, names).drop_null().unique().to_pylist()
            check_are_names(found, names, where, "If they are names, give them as text.")
        if not first.separator or kind == "words":
            return FeatureSource(position, first.source, (), names, first.separator)
        texts = cells.without_missing(as_names(column, names), self._options.nulls).drop_null().unique().to_pylist()
        separator = separator_like(first.separator, texts)
        return FeatureSource(position, first.source, (), names, separator, {t: items_of(t, separator) for t in texts})

    def _expect_numbers(self, rows: RowBlock, position: int, shape: tuple[int, ...]) -> None:
        heading = rows.headings[position]
        if heading.kind == "text":
            heading = heading._replace(decimal=self._options.decimal or ".")
        if shape and heading.kind in ("text", "empty"):
            heading = heading._replace(kind="vector", width=math.prod(shape))
        rows.headings[position] = heading
        if heading.kind == "vector":
            fits = bool(shape) and math.prod(self._numbers(rows, position).shape[1:]) == math.prod(shape)
        else:
            fits = not shape
        if not fits:
            wanted = f"lists of {math.prod(shape):,} numbers" if shape else "single numbers"
            raise DataError(
                f"{rows.origin.name}: {rows.title(position)} does not hold {wanted}, as it did for {self._where}."
            )

    def _vectors(self, rows: RowBlock, position: int) -> np.ndarray:
        """A "feat" that came whole, from an array or from a column of lists."""
        self._expect_numbers(rows, position, self._encoding.shape)
        values = self._numbers(rows, position).reshape(len(rows), *self._encoding.shape)
        is_exact = self._encoding.scalings or np.dtype(self._encoding.dtype).kind == "f"
        if not is_exact and (np.rint(values) != values).any():
            raise DataError(f"{rows.origin.name}: {rows.title(position)} has gaps or fractions, but feat is integers.")
        return values

    def _numbers(self, rows: RowBlock, position: int) -> np.ndarray:
        try:
            return numbers_of(rows, position, self._options.missing)
        except UnfitError as fault:
            raise DataError(f"{rows.origin.name}: {rows.title(position)} cannot be a feature: {fault}") from fault


def _table_of(manifest: Manifest, group: Group) -> SourceTable:
    source = manifest.source
    tables = (
        [source.edge_table(group)] if isinstance(group, tuple) else [*source.attached, *source.nodes, source.graphs]
    )
    return next((table for table in reversed(tables) if table and table.type == group), SourceTable())
