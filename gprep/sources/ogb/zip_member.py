"""One member of a zip archive as a stream, inflated and checked by ISA-L at several times zlib's speed."""

import io
import struct
import zipfile
from pathlib import Path
from typing import IO, Any

from isal import igzip_lib, isal_zlib

from gprep.errors import DataError

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_READ_BYTES = 1 << 18


def seek_data(archive: IO[bytes], info: zipfile.ZipInfo, name: str) -> None:
    """Go to a member's data, past its own header. The archive's index has no checksum, so the two are compared."""
    archive.seek(max(info.header_offset, 0))
    signature, name_length, extra_length = _LOCAL_HEADER.unpack(archive.read(30).ljust(30))
    own_name = archive.read(name_length).decode("utf-8" if info.flag_bits & 0x800 else "cp437", "replace")
    # A wrong length in the index makes the entries that follow look like part of this one.
    hides_others = b"PK\x01\x02" in info.extra + info.comment
    if signature != b"PK\x03\x04" or own_name != info.orig_filename or hides_others:
        raise DataError(f"{name} is damaged in the archive: its header does not match the archive's index.")
    archive.seek(extra_length, io.SEEK_CUR)


class ZipMember(io.RawIOBase):
    """Has a file of its own, so that members can be read side by side. `name` is what messages call it."""

    def __init__(self, archive: Path, info: zipfile.ZipInfo, name: str) -> None:
        self._file = io.FileIO(archive)
        self._info, self._name = info, name
        self._unread, self._size, self._crc = info.compress_size, 0, 0
        self._inflater = isal_zlib.decompressobj(-15) if info.compress_type == zipfile.ZIP_DEFLATED else None
        self._ready = memoryview(b"")
        if info.flag_bits & 1 or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise DataError(f"{name} is encrypted, or compressed by another method than deflate. Unpack the archive.")
        seek_data(self._file, info, name)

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

    def _damaged(self, problem: str) -> DataError:
        return DataError(f"{self._name} is damaged in the archive: {problem}.")
