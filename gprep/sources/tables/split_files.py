"""Files whose names say which split they hold, such as train.csv, edges_test.csv or valid/part-0.parquet."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from gprep.errors import DataError
from gprep.model.splits import TRAIN
from gprep.readers.listing import COMPRESSED, Listed, printable
from gprep.readers.text.header import words
from gprep.sources.tables import roles
from gprep.sources.tables.workbench import Workbench

SPLIT = "split"
"""The column that such files are given."""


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
    listed: list[Listed], same_columns: Callable[[Listed, Listed], bool], bench: Workbench
) -> list[Listed] | None:
    """The files of edges, each with its split, or None if no file is named after a held-out one.

    Other files, such as a list of entities, are left out unless they could be edges too.
    """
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
        raise DataError(
            f"{printable(held_out[0].path)} is named like held-out links, but it is not clear what "
            f"{printable(unclear.path)} is. Give the files of the training graph as the paths, and each other split "
            f"as in --split test=FILE. If all the files are one graph, pass --drop {SPLIT}."
        )
    if others:
        bench.warn(f"Read a file for each split, and left out {', '.join(printable(file.path) for file in others)}.")
    return [with_split(str(name.split), file) for name, file in chosen]


def _names(listed: list[Listed]) -> list[_Name]:
    """A file's own name counts first, and then those of the folders that not all the files share."""
    if len(listed) < 2 or not all(isinstance(file.path, str) for file in listed):
        return [_Name()] * len(listed)
    paths = [Path(file.path).absolute() for file in listed]
    top = os.path.commonpath([path.parent for path in paths])
    found = []
    for path in paths:
        candidates = map(_name, [_stem(path), *reversed(path.parent.relative_to(top).parts)])
        found.append(next((name for name in candidates if name.split), _Name()))
    if len({name.split for name in found}) == 1:  # As in train/test_data.csv and valid/test_data.csv.
        found = [_name("/".join(path.parent.relative_to(top).parts)) for path in paths]
    return found


def _stem(path: Path) -> str:
    path = Path(path.stem) if path.suffix in COMPRESSED else path
    return path.name if path.suffix[1:].lower() in roles.LINK_SPLITS else path.stem


def _name(text: str) -> _Name:
    found = words(text)
    splits = {roles.LINK_SPLITS[word] for word in found if word in roles.LINK_SPLITS}
    if len(splits) != 1:
        return _Name()
    before_numbers = found[: next((index for index, word in enumerate(found) if word.isdigit()), len(found))]
    if not roles.LINK_SPLITS.keys() & set(before_numbers):
        before_numbers = found
    rest = (word for word in before_numbers if word not in roles.LINK_SPLITS and not word.isdigit())
    return _Name(splits.pop(), tuple(rest))
