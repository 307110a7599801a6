"""The files that a folder or a glob stands for."""

import glob
import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from gprep.errors import DataError

STDIN = "-"
COMPRESSED = (".gz", ".zst", ".bz2")
_DELTA_LOG = "_delta_log"
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_NOTES = re.compile(r"(readme|licen[cs]e)(\.\w+)?|.*\.(md|crc)", re.IGNORECASE)
has_wildcard = re.compile(r"[*?[]").search


class Listed(NamedTuple):
    """A file, and the values that all its rows have, as folders such as `day=2024-01-02` say."""

    path: str
    constants: dict[str, str]


def is_glob(path: str) -> bool:
    return has_wildcard(path) is not None and not Path(path).exists()


def files_of(path: str) -> list[Listed]:
    """In an order that puts part-2 before part-10. Markers, checksums and notes are skipped.

    A Delta table is listed as its folder.
    """
    if is_glob(path):
        top = top_folder(path)
        matches = [Path(match) for match in glob.glob(path, recursive=True)]  # noqa: PTH207 - It may be absolute.
        found = {file for match in matches for file in (_under(match) if match.is_dir() else [match])}
    elif path != STDIN and Path(path).is_dir():
        top, found = Path(path), set(_under(Path(path)))
    else:
        _refuse_files_of_logged_tables([Path(path)])
        return [Listed(path, {})]
    files = sorted((file for file in found if _is_data(file.relative_to(top))), key=_natural)
    if not files:
        raise DataError(f"No file matches {path}." if is_glob(path) else f"{path} has no files to read.")
    _refuse_files_of_logged_tables(files)
    return [Listed(os.fspath(file), _partitions(file.relative_to(top))) for file in files]


def is_delta(path: str | Path) -> bool:
    return Path(path, _DELTA_LOG).is_dir()


def deciding_files(path: str) -> list[Path]:
    """The files of which one changes when the rows in `path` do."""
    paths = [Path(file.path) for file in files_of(path)]
    return [file for each in paths for file in (sorted(_under(each / _DELTA_LOG)) if is_delta(each) else [each])]


def top_folder(path: str) -> Path:
    """The folder that holds a file, a folder or all that a glob matches."""
    if is_glob(path):
        return next(folder for folder in Path(path).parents if not is_glob(os.fspath(folder)))
    return Path(path).parent


def printable(text: str) -> str:
    """A file name that JSON can hold, even if its bytes are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def _under(folder: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise DataError(f"{error.filename} cannot be read: {error.strerror}.") from error

    found = []
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if _DELTA_LOG in folders:
            found.append(Path(parent))
            folders.clear()
        else:
            found += [Path(parent, name) for name in names]
    return found


def _refuse_files_of_logged_tables(files: list[Path]) -> None:
    """Delta, Iceberg and Hudi keep the files of deleted and overwritten rows, which only their logs tell apart."""
    parents = {file.absolute().parent for file in files if file.suffix in (".parquet", ".orc", ".avro")}
    for folder in sorted({above for parent in parents for above in (parent, *parent.parents)}):
        name = printable(os.fspath(folder))
        if is_delta(folder):
            raise DataError(f"{name} is a Delta table, whose files may hold deleted rows. Give that folder itself.")
        is_iceberg = any(folder.glob("metadata/*.metadata.json*"))
        if is_iceberg or (folder / ".hoodie").is_dir():
            raise DataError(
                f"{name} is {'an Iceberg' if is_iceberg else 'a Hudi'} table, which gprep does not read: its files "
                "may hold deleted rows. Write its current rows to a new folder as Parquet, and import that."
            )


def _is_data(path: Path) -> bool:
    hidden = any(part.startswith((".", "_")) and "=" not in part for part in path.parts)
    return not hidden and not _NOTES.fullmatch(path.name)


def _natural(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split("([0-9]+)", os.fspath(path))
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], os.fspath(path)


def _partitions(path: Path) -> dict[str, str]:
    pairs = (printable(folder).split("=", 1) for folder in path.parent.parts if "=" in folder)
    return {unquote(name): "" if value == _NULL_PARTITION else unquote(value) for name, value in pairs}
