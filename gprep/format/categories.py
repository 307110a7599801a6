"""The names of a category's codes. They are stored once, as text at a path that their content decides.

So an attribute, its reverse type's and its copies in link splits all name the same files, and steps carry them over
without reading them.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from gprep.format.column import ColumnReader, row_blocks
from gprep.format.folder import Folder
from gprep.format.manifest import Column, Manifest
from gprep.format.manifest_io import digest_of
from gprep.format.writer import ColumnWriter
from gprep.model.packed import TEXT, Packed, pack

_BLOCK_BYTES = 1 << 20


class Categories(Sequence[str]):
    """The rows of the text column `names`, read on demand. It pickles as paths, and compares by digest."""

    def __init__(self, folder: Folder, names: Column) -> None:
        self.folder, self.names = folder, names
        self.reader = ColumnReader(folder, names)
        self.digest = digest_of({key: [part.digest for part in array.parts] for key, array in names.arrays.items()})

    def __reduce__(self) -> tuple[Any, ...]:
        return Categories, (self.folder, self.names)

    def __repr__(self) -> str:
        return f"Categories({len(self):,} names)"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Categories) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __len__(self) -> int:
        return len(self.reader)

    def __getitem__(self, index: Any) -> Any:
        codes = range(len(self))[index]
        if isinstance(codes, int):
            return self.reader.rows(codes, codes + 1)[0]
        return np.asarray(self.reader.rows_at(np.array(codes, np.int64))).tolist()

    def __iter__(self) -> Iterator[str]:
        for rows in name_blocks(self):
            yield from np.asarray(self.reader.unpack(rows)).tolist()

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        for code, name in enumerate(self):
            if name == value and code in range(len(self))[start:stop]:
                return code
        raise ValueError(f"There is no category {value!r}.")

    @cached_property
    def strings(self) -> tuple[str, ...]:
        return tuple(self)

    @cached_property
    def packed(self) -> Packed:
        return self.reader.read(0, len(self))


def packed_names(categories: Sequence[str]) -> Packed:
    """All the names, with no Python string made for those that are stored."""
    return categories.packed if isinstance(categories, Categories) else pack(np.array(categories, object))


def name_blocks(categories: Sequence[str]) -> Iterator[Packed]:
    """The same, in small blocks."""
    if isinstance(categories, Categories):
        spans = row_blocks([categories.reader], len(categories), _BLOCK_BYTES)
        yield from (categories.reader.read(*span) for span in spans)
    elif categories:
        yield packed_names(categories)


def with_categories(manifest: Manifest, folder: Folder) -> Manifest:
    """The manifest of the dataset in `folder`, with `categories` for each column that has `names`."""
    found: dict[str, Categories] = {}

    def opened(column: Column) -> Column:
        if column.names is None:
            return column
        categories = Categories(folder, column.names)
        return structs.replace(column, categories=found.setdefault(categories.digest, categories))

    return manifest.map_columns(opened) if any(column.names for column in manifest.columns()) else manifest


def store_names(manifest: Manifest, folder: Path, inherited: Collection[Column] = ()) -> Manifest:
    """The manifest with `names` for each column's `categories`. Those that are not `inherited` go into `folder`."""
    written: dict[Sequence[str], Column] = {}

    def stored(column: Column) -> Column:
        categories = column.categories
        if not categories:
            return structs.replace(column, names=None)
        if isinstance(categories, Categories) and categories.names in inherited:
            return structs.replace(column, names=categories.names)
        if categories not in written:
            written[categories] = _write(categories, folder)
        return structs.replace(column, names=written[categories])

    return manifest.map_columns(stored)


def _write(categories: Sequence[str], folder: Path) -> Column:
    writer = ColumnWriter(folder, "categories/new", TEXT)
    for rows in name_blocks(categories):
        writer.append(rows)
    names = writer.close()
    digest, arrays = Categories(Folder(folder), names).digest, {}
    for key, array in names.arrays.items():
        (part,), path = array.parts, f"categories/{digest}.{key}.npy"
        (folder / part.path).replace(folder / path)
        arrays[key] = structs.replace(array, parts=(structs.replace(part, path=path),))
    return structs.replace(names, arrays=arrays)
