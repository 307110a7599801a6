"""What the formats of `.npy` files share."""

from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import numpy as np

from gprep.export.job import Export
from gprep.export.sheets import Field, Sheet
from gprep.format import npy
from gprep.format.categories import name_blocks
from gprep.format.paths import slug


def write_array(stream: IO[bytes], dtype: Any, shape: tuple[int, ...], blocks: Iterable[np.ndarray]) -> None:
    """A `.npy` array, whose values are those of `blocks`, one after another."""
    stream.write(npy.header(np.dtype(dtype).name, shape))
    for block in blocks:
        stream.write(npy.raw(np.ascontiguousarray(block, dtype)))


def save(job: Export, name: str, dtype: Any, shape: tuple[int, ...], blocks: Iterable[np.ndarray]) -> str:
    with job.path(name).open("wb") as stream:
        write_array(stream, dtype, shape, blocks)
    return name


def save_field(job: Export, stem: str, count: int, field: Field) -> str:
    """Write a dense field, and return its file's name. A category's names go in a file beside it."""
    if field.encoding.categories:
        save_names(job, stem, field.encoding.categories)
    shape = (count, *field.encoding.shape)
    return save(job, f"{stem}.npy", field.encoding.dtype, shape, values_of(job, count, field))


def save_names(job: Export, stem: str, categories: Sequence[str]) -> None:
    """A category's names, as NumPy's text of a fixed width."""
    dtype = np.dtype((str, max(1, max(map(len, categories)))))
    with job.path(f"{stem}.categories.npy").open("wb") as stream:
        stream.write(npy.header(dtype.str, (len(categories),)))
        for rows in name_blocks(categories):
            stream.write(npy.raw(np.array(rows.unpack(), dtype)))


def values_of(job: Export, count: int, field: Field) -> Iterator[np.ndarray]:
    return job.blocks(field.title, count, [field], field.values)


def stem_of(sheet: Sheet, field: Field) -> str:
    return f"{sheet.stem}/{slug(field.name)}"
