"""Checked access to the files of one dataset."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path
from typing import Any, Literal

import numpy as np
import xxhash

from gprep.errors import DamagedFileError, DataError
from gprep.format.manifest import File
from gprep.format.manifest_io import MANIFEST, read_manifest
from gprep.format.mapping import ask_for_huge_pages, map_file

Stamp = tuple[int, int]

# The kernel allows a process about 65,000 mappings.
MAX_MAPPED = 4096
PARTIAL = ".gprep-partial"
"""Marks a copy that has only some ranks' shards, and holds the URL that it came from."""


class Folder:
    """Opens files only if they have the size and header that the manifest gives. Pickles as its path.

    Given the manifest's `stamp`, it also refuses the files of another dataset that has since taken the folder.
    """

    def __init__(self, path: Path, stamp: Stamp | None = None) -> None:
        self.path, self._stamp = path, stamp
        self._replacement: tuple[Stamp | None, set[File]] = None, set()
        self._mapped: dict[str, np.ndarray] = {}
        self._in_huge_pages = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Folder, (self.path, self._stamp)

    @contextmanager
    def open(self, file: File, header: bytes = b"") -> Iterator[FileIO]:
        """The file, positioned after `header`."""
        path = self.path / file.path
        try:
            stream = FileIO(path)
        except OSError as error:
            if isinstance(error, FileNotFoundError) and (self.path / PARTIAL).exists():
                url = (self.path / PARTIAL).read_text(errors="replace")
                raise DataError(
                    f"{path} was not pulled: this copy has only the shards of the ranks that asked. "
                    f"Run `gprep pull {url}` without --rank for the rest."
                ) from None
            if isinstance(error, FileNotFoundError):
                raise DamagedFileError(f"{path} is missing.", "missing") from error
            raise DamagedFileError(f"{path} cannot be read: {error.strerror}.", "unreadable") from error
        with stream:
            self._check_not_replaced(file)
            if (size := os.fstat(stream.fileno()).st_size) != file.bytes:
                change: Literal["truncated", "altered"] = "truncated" if size < file.bytes else "altered"
                raise DamagedFileError(f"{path} was {change}: it has {size:,} bytes; expected {file.bytes:,}.", change)
            if stream.read(len(header)) != header:
                raise DamagedFileError(f"{path} was altered: its header does not match the manifest.", "altered")
            yield stream

    def map(self, file: File, header: bytes) -> np.ndarray:
        """The bytes after the header, in a mapping of the caller's own."""
        with self.open(file, header) as stream:
            return map_file(stream.fileno(), file.bytes)[len(header) :]

    def shared_map(self, file: File, header: bytes, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
        """The file's array, read-only, in a mapping that is kept for the next caller."""
        array = self._mapped.get(file.path)
        if array is None:
            if len(self._mapped) >= MAX_MAPPED:
                self._mapped.clear()
            array = self._mapped[file.path] = self.map(file, header).view(dtype).reshape(shape)
            array.flags.writeable = False
            if self._in_huge_pages:
                ask_for_huge_pages(array)
        return array

    def map_in_huge_pages(self) -> None:
        """For a reader that will come to touch most of what it maps, and has the memory to cache it."""
        self._in_huge_pages = True
        for array in list(self._mapped.values()):
            ask_for_huge_pages(array)

    def verify(self, file: File, header: bytes = b"") -> None:
        """Read the whole file and compare its digest."""
        with self.open(file, header) as stream:
            digest = hashlib.file_digest(stream, xxhash.xxh3_128)
        if digest.hexdigest() != file.digest:
            raise DamagedFileError(
                f"{self.path / file.path} was altered: its digest is {digest.hexdigest()}; expected {file.digest}.",
                "altered",
            )

    def _check_not_replaced(self, file: File) -> None:
        if self._stamp is None or (stamp := stamp_of(self.path)) in (self._stamp, None):
            return
        if stamp != self._replacement[0]:
            self._replacement = stamp, set(read_manifest(self.path).all_files())
        if file not in self._replacement[1]:  # A rebuild gives the same files, and so disturbs nobody.
            raise DataError(f"{self.path} was replaced by another dataset while it was open. Open it again.")


def stamp_of(folder: Path) -> Stamp | None:
    """Changes when the folder gets another manifest."""
    try:
        status = os.stat(f"{folder}/{MANIFEST}")  # noqa: PTH116 - Every read comes this way, and Path is slow.
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns
