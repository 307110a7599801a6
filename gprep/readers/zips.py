"""Zip archives: checking their index, and reading a member with ISA-L at several times zlib's speed."""

import io
import struct
import zipfile
from pathlib import Path
from typing import IO, Any

from isal import igzip_lib, isal_zlib

from gprep.errors import DataError
from gprep.readers.sniff import HEAD_BYTES, what_instead

_LOCAL_HEADER = struct.Struct("<4s2xHH16xHH")
# The flags that say that a member is encrypted, or is a patch.
_UNREADABLE = 0b1100001
_UTF8_NAME = 0x800
_READ_BYTES = 1 << 18


class BrokenArchive(DataError):
    """`problem` completes "It is ..."."""

    def __init__(self, message: str, problem: str) -> None:
        super().__init__(message, problem)
        self.problem = problem


def _broken(name: str, problem: str) -> BrokenArchive:
    return BrokenArchive(f"{name} is {problem}.", problem)


def read_index(path: Path, name: str) -> list[zipfile.ZipInfo]:
    """The members, once each one's own header is known to agree with the index. `name` is what messages call it."""
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                for info in archive.infolist():
                    _seek_data(file, info)
                return archive.infolist()
        # What zipfile raises depends on the field that is damaged: an offset, a name, a flag or a method.
        except (zipfile.BadZipFile, NotImplementedError, ValueError, IndexError, struct.error, OverflowError) as error:
            file.seek(0)
            if not (head := file.read(HEAD_BYTES)).startswith(b"PK"):
                problem = what_instead(head, "a zip archive")
            elif zipfile.is_zipfile(file):
                problem = f"a damaged zip archive ({str(error).rstrip('.')})"
            else:
                problem = f"cut short or damaged: its {path.stat().st_size:,} bytes end with no zip directory"
            raise _broken(name, problem) from error


def is_broken(path: Path) -> bool:
    """Whether a header, a CRC or the inflating fails. It reads all of the archive."""
    try:
        for info in read_index(path, path.name):
            if _is_supported(info):
                with ZipMember(path, info, info.filename) as member:
                    while member.read(_READ_BYTES):
                        pass
    except BrokenArchive:
        return True
    return False


def _is_supported(info: zipfile.ZipInfo) -> bool:
    return not info.flag_bits & _UNREADABLE and info.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def _seek_data(archive: IO[bytes], info: zipfile.ZipInfo) -> None:
    """Go to a member's data, past its own header. The archive's index has no checksum, so the two are compared."""
    archive.seek(max(info.header_offset, 0))
    signature, flags, method, name_length, extra_length = _LOCAL_HEADER.unpack(archive.read(30).ljust(30))
    own_name = archive.read(name_length).decode("utf-8" if info.flag_bits & _UTF8_NAME else "cp437", "replace")
    # A wrong length in the index makes the entries that follow look like part of this one.
    hides_others = b"PK\x01\x02" in info.extra + info.comment
    own = (signature, own_name, flags & _UNREADABLE, method)
    if own != (b"PK\x03\x04", info.orig_filename, info.flag_bits & _UNREADABLE, info.compress_type) or hides_others:
        raise zipfile.BadZipFile(f"the header of {info.filename!r} does not match the archive's index")
    archive.seek(extra_length, io.SEEK_CUR)


class ZipMember(io.RawIOBase):
    """One that `read_index` gave. It has a file of its own, so members can be read side by side.

    `name` is what messages call it."""

    def __init__(self, archive: Path, info: zipfile.ZipInfo, name: str) -> None:
        self._file = io.FileIO(archive)
        self._info, self._name = info, name
        self._unread, self._size, self._crc = info.compress_size, 0, 0
        self._inflater = isal_zlib.decompressobj(-15) if info.compress_type == zipfile.ZIP_DEFLATED else None
        self._ready = memoryview(b"")
        if not _is_supported(info):
            raise DataError(f"{name} is encrypted, or compressed by another method than deflate. Unpack the archive.")
        _seek_data(self._file, info)

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        self._file.close()
        super().close()

    def readinto(self, buffer: Any) -> int:
        while not self._ready and self._size < self._info.file_size:
            self._ready = memoryview(self._next())
            self._size += len(self._ready)
            self._crc = isal_zlib.crc32(self._ready, self._crc)
            if self._size >= self._info.file_size and (self._size, self._crc) != (self._info.file_size, self._info.CRC):
                raise self._damaged(f"its CRC is {self._crc:08x}; expected {self._info.CRC:08x}")
        count = min(len(buffer), len(self._ready))
        memoryview(buffer)[:count], self._ready = self._ready[:count], self._ready[count:]
        return count

    def _next(self) -> bytes:
        data = self._inflater.unconsumed_tail if self._inflater else b""
        if not data:
            data = self._file.read(min(self._unread, _READ_BYTES))
            self._unread -= len(data)
        try:
            inflated = self._inflater.decompress(data, 4 * _READ_BYTES) if self._inflater else data
        except igzip_lib.IsalError as error:
            raise self._damaged(f"it does not inflate ({error})") from error
        if not inflated and (not data or (self._inflater and self._inflater.eof)):
            raise self._damaged("it ends early")
        return inflated

    def _damaged(self, problem: str) -> BrokenArchive:
        return _broken(self._name, f"damaged in the archive: {problem}")
