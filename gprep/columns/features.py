"""A table's columns side by side in "feat": numbers as they are, and names one-hot or multi-hot."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gprep.columns.categories import as_names, codes_among
from gprep.columns.context import Context
from gprep.columns.name_lists import coded_lists
from gprep.columns.sinks import Sink
from gprep.errors import DataError
from gprep.format.manifest import Column
from gprep.model.indexing import offsets_of, spans
from gprep.model.meaning import Feature
from gprep.model.packed import Encoding, pack
from gprep.readers import cells
from gprep.readers.table import WIDE, RowBlock
from gprep.readers.text.options import TextOptions
from gprep.readers.vectors import numbers_of, plain_numbers

IMPORT_AGAIN = "If an earlier gprep made it from a table without recording the columns, run `gprep import` again."


class FeatureSource(NamedTuple):
    """A column of the table in "feat". With `categories`, it is one-hot or, with a `separator` too, multi-hot.

    `lists` has the names that each cell lists, where they are written as text.
    """

    position: int
    name: str | int
    shape: tuple[int, ...] = ()
    categories: tuple[str, ...] | None = None
    separator: str | None = None
    lists: dict[str, list[str]] | None = None

    def columns(self) -> list[Feature]:
        if self.categories is not None:
            return [Feature(source=self.name, category=name, separator=self.separator) for name in self.categories]
        if self.shape:
            return [Feature(source=self.name, index=index) for index in range(self.width)]
        return [Feature(source=self.name)]

    @property
    def is_number(self) -> bool:
        return self.categories is None and not self.shape

    @property
    def width(self) -> int:
        return math.prod(self.shape) if self.categories is None else len(self.categories)


class FeatureMatrix:
    """From cells to rows of float32, in two steps, since one-hot rows may be thousands of times their cells' size."""

    def __init__(self, features: list[FeatureSource], options: TextOptions) -> None:
        self._missing, self.width = options.missing, sum(feature.width for feature in features)
        self._coded = {
            feature.position: (pa.array(list(lists), pa.large_string()), coded_lists(pa.array(lists.values()), names))
            for feature in features
            if (lists := feature.lists) and (names := feature.categories)
        }
        starts = offsets_of([feature.width for feature in features])[:-1].tolist()
        placed = list(zip(starts, features, strict=True))
        single = [(start, feature) for start, feature in placed if feature.is_number]
        # These are converted together, and the rest one by one.
        self._single = single if len(single) >= WIDE else []
        self._rest = [(start, feature) for start, feature in placed if not (self._single and feature.is_number)]
        self._single_starts = np.array([start for start, _ in self._single], np.int64)

    def convert(self, rows: RowBlock) -> tuple[np.ndarray, list[Any]]:
        """The single numbers of a wide table, with a row for each row, and the values of each other source."""
        positions = [feature.position for _, feature in self._single]
        numbers, is_plain = plain_numbers(rows, positions, self._missing)
        for place in np.flatnonzero(~is_plain):
            with np.errstate(over="ignore"):
                numbers[place] = numbers_of(rows, positions[place], self._missing)
        return numbers.T, [self._values(rows, feature) for _, feature in self._rest]

    def _values(self, rows: RowBlock, feature: FeatureSource) -> Any:
        """Numbers, a code for each row, or a list of codes for each."""
        column = rows.columns[feature.position]
        if feature.categories is None:
            return numbers_of(rows, feature.position, self._missing)
        if feature.position in self._coded:
            texts, codes = self._coded[feature.position]
            return codes.take(pc.index_in(as_names(column, feature.categories), texts))
        if cells.kind_of_type(column.type) == "words":
            return coded_lists(column, feature.categories)
        return codes_among(column, feature.categories)

    def fill(self, numbers: np.ndarray, others: list[Any]) -> np.ndarray:
        """The rows for what `convert` gave."""
        matrix = np.zeros((len(numbers), self.width), np.float32)
        matrix[:, self._single_starts] = numbers
        with np.errstate(over="ignore"):
            for (start, feature), values in zip(self._rest, others, strict=True):
                if feature.categories is None:
                    matrix[:, start : start + feature.width] = values.reshape(len(values), feature.width)
                elif isinstance(values, pa.Array):
                    rows = np.repeat(np.arange(len(values)), values.value_lengths().fill_null(0).to_numpy())
                    codes = values.flatten().fill_null(-1).to_numpy()
                    matrix[rows[codes >= 0], start + codes[codes >= 0]] = 1
                else:
                    matrix[np.flatnonzero(values >= 0), start + values[values >= 0]] = 1
        return matrix


class FeatureSink(Sink):
    def __init__(self, features: list[FeatureSource], options: TextOptions, context: Context) -> None:
        self.positions = [feature.position for feature in features]
        self.spelled = [feature.position for feature in features if feature.categories is not None]
        self._matrix, self._engine = FeatureMatrix(features, options), context.engine
        columns = tuple(column for feature in features for column in feature.columns())
        self._writer = context.writer(Encoding("dense", "float32", (len(columns),), columns=columns))

    def convert(self, rows: RowBlock) -> tuple[np.ndarray, list[Any]]:
        return self._matrix.convert(rows)

    def append(self, converted: tuple[np.ndarray, list[Any]]) -> None:
        numbers, others = converted
        for start, stop in spans(len(numbers), self._engine.block_rows(self._matrix.width * np.float32().itemsize)):
            self._writer.append(pack(self._matrix.fill(numbers[start:stop], [values[start:stop] for values in others])))

    def close(self) -> Column:
        return self._writer.close()


class Placement:
    """Moves rows of "feat" from the columns `new` to the `stored` ones. `unseen` are the categories that have none."""

    def __init__(self, new: Sequence[Feature], stored: Sequence[Feature], where: str) -> None:
        were, are = _kinds(stored), _kinds(new)
        for source in dict.fromkeys([*were, *are]):
            if source not in were:
                raise DataError(f"The column {source!r} is a feature of the new rows, but not of {where}.")
            if source not in are and were[source] != "names":
                raise DataError(f"The new rows lack the column {source!r}, which {where} is made of.")
            if are.get(source, "names") != were[source]:
                raise DataError(
                    f"The new rows have {are[source]} in the column {source!r}, but {where} was made of "
                    f"{were[source]} from it. Correct the cells or, if a word marks a missing number, list it with "
                    "--na."
                )
        known, places = {feature.key for feature in stored}, {feature.key: place for place, feature in enumerate(new)}
        self.unseen = [str(feature.name) for feature in new if feature.key not in known]
        self._taken = np.array([places.get(feature.key, len(new)) for feature in stored], np.int64)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.pad(values, ((0, 0), (0, 1))).take(self._taken, axis=1)


def _kinds(features: Sequence[Feature]) -> dict[str | int, str]:
    """What each of the table's columns holds, in words."""
    widths = Counter(feature.source for feature in features if feature.index is not None)
    kinds = {feature.source: "numbers" if feature.category is None else "names" for feature in features}
    return kinds | {source: f"lists of {width:,} numbers" for source, width in widths.items()}
