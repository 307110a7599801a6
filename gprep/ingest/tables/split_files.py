"""Files whose names say which split they hold, such as train.csv, edges_test.csv or valid/part-0.parquet."""

import os
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from gprep.columns.context import Context
from gprep.errors import DataError
from gprep.ingest.tables import roles
from gprep.model.splits import TRAIN
from gprep.readers.listing import COMPRESSED, Listed, printable
from gprep.readers.text.header import words

SPLIT = "split"
"""The column that such files are given."""
_SPLITS = roles.LINK_SPLITS | {f"{word}set": split for word, split in roles.SPLITS.items()} | {"eval": "eval"}
# What tells the parts of one table apart: UUIDs, hashes, numbers and dates.
_PART = re.compile(r"(?<![^\W_])([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(part)?[a-f]*\d[0-9a-f]*|part|of)(?![^\W_])")


class _Name(NamedTuple):
    """`rest` has the other words, which the files of one table have in common. Numbers of parts are not among them."""

    split: str | None = None
    rest: tuple[str, ...] = ()


def with_split(name: str, file: Listed) -> Listed:
    return Listed(file.path, file.constants | {SPLIT: name})


def rows_by_split(listed: list[Listed]) -> list[Listed]:
    """The parts of a table of nodes or graphs, each with its split if all are named after one."""
    names = [name.split for name in _names(listed)]
    if None in names or not set(names) > {TRAIN}:
        return listed
    return [with_split(str(name), file) for name, file in zip(names, listed, strict=True)]


def links_by_split(
    listed: list[Listed], same_columns: Callable[[Listed, Listed], bool], context: Context
) -> list[Listed] | None:
    """The files of edges, each with its split, or None if no file is named after a held-out one.

    Other files, such as a list of entities, are left out unless they could be edges too.
    """
    if any(SPLIT in file.constants for file in listed):  # Folders such as split=train give the column already.
        return None
    names = _names(listed)
    named = [(name, file) for name, file in zip(names, listed, strict=True) if name.split]
    held_out = [file for name, file in named if name.split != TRAIN]
    if not held_out or len({name.split for name in names}) == 1:
        return None
    train = [name.rest for name, _ in named if name.split == TRAIN]
    shared = [rest for rest in train if any(name.rest == rest and name.split != TRAIN for name, _ in named)]
    rest = min(shared, key=len, default=None)
    chosen = [(name, file) for name, file in named if name.rest == rest]
    chosen.sort(key=lambda pair: pair[0].split != TRAIN)
    others = [file for name, file in zip(names, listed, strict=True) if not name.split or name.rest != rest]
    doubtful = [file for file in others if not chosen or same_columns(chosen[0][1], file)]
    if doubtful:
        unclear = next((file for file in doubtful if file != held_out[0]), doubtful[0])
        clear = next((file for file in held_out if file != unclear), unclear)
        raise DataError(
            f"{printable(clear.path)} is named like held-out links, but it is not clear what "
            f"{printable(unclear.path)} is. Give the files of the training graph as the paths, and each other split "
            f"as in `--split test=FILE`. If all the files are one graph, pass `--drop {SPLIT}`."
        )
    if others:
        context.warn(f"Read a file for each split, and left out {', '.join(printable(file.path) for file in others)}.")
    return [with_split(str(name.split), file) for name, file in chosen]


def _names(listed: list[Listed]) -> list[_Name]:
    """Each file's name, with those of its own folders unless it says enough by itself."""
    if len(listed) < 2 or not all(isinstance(file.path, str) for file in listed):
        return [_Name()] * len(listed)
    paths = [Path(file.path).absolute() for file in listed]
    top = os.path.commonpath([path.parent for path in paths])
    stems = list(map(_stem, paths))
    if len(set(stems)) == 1:  # It tells nothing, even if it is test_data.
        stems = [""] * len(paths)
    found, counts = [], Counter(stems)
    for path, stem in zip(paths, stems, strict=True):
        folders = () if _splits_in(stem) and counts[stem] == 1 else path.parent.relative_to(top).parts
        # A folder such as day=2024-01-02 gives a column, and its files are parts of one table.
        found.append(_name("/".join([*(name for name in folders if "=" not in name or _splits_in(name)), stem])))
    return found


def _stem(path: Path) -> str:
    path = Path(path.stem) if path.suffix in COMPRESSED else path
    return path.name if _splits_in(path.suffix) else path.stem


def _splits_in(text: str) -> set[str]:
    return {_SPLITS[word] for word in words(text) if word in _SPLITS}


def _name(text: str) -> _Name:
    if len(splits := _splits_in(text)) != 1:
        return _Name()
    found = words(text if "fold" in words(text) else _PART.sub("", text))
    return _Name(splits.pop(), tuple(word for word in found if word not in _SPLITS))
