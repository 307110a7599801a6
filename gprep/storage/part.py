"""A download in progress: a sparse file, and a note of which bytes it still lacks."""

import os
import shutil
import sys
import threading
from contextlib import suppress
from pathlib import Path

import msgspec

from gprep.errors import StorageError
from gprep.model.indexing import spans
from gprep.storage.store import RemoteFile, Version
from gprep.units import format_size

PART = ".gprep-part"
PROGRESS = ".gprep-progress"
NEXT_PROGRESS = ".gprep-progress-next"
UNFINISHED = (PROGRESS, NEXT_PROGRESS, PART)


class ByteRange(msgspec.Struct, array_like=True):
    """Bytes that are missing. Whoever fills them moves `start` after each write."""

    start: int
    stop: int


class _Note(msgspec.Struct):
    source: str
    version: Version
    missing: list[ByteRange]


class Part:
    """What there is so far of `file`, whose URL is `source`. It lies beside `target`, whose lock the caller holds.

    After a power cut, a note may claim bytes that never reached the disk. So a part is synced before its note is
    written, unless it is an `archive`, whose CRCs catch that.
    """

    def __init__(self, file: RemoteFile, source: str, target: Path, *, archive: bool = False) -> None:
        self.file, self.source, self.target, self.archive = file, source, target, archive
        self.path = beside(target, PART)
        self.version = file.version
        self.missing: list[ByteRange] = []
        self.received = 0
        self.resumable = self.finished = False
        self._saved = b""
        self._lock = threading.Lock()
        with suppress(OSError, ValueError, msgspec.DecodeError):
            note = msgspec.json.decode(beside(target, PROGRESS).read_bytes(), type=_Note)
            if note.source == source and note.version.size == (size := self.path.stat().st_size):
                self.version, self.missing = note.version, note.missing
                self.received = size - sum(gap.stop - gap.start for gap in note.missing)
                self.resumable, self._saved = self.can_mix_replies, msgspec.json.encode(note)

    @property
    def can_mix_replies(self) -> bool:
        """Whether it would be noticed if two replies were of different versions."""
        return bool(self.version.size and (self.archive or self.version.etag or self.version.modified))

    @property
    def lacking(self) -> int:
        """How many bytes are known to be still to come."""
        return max((self.version.size or 0) - self.received, 0)

    @property
    def first_missing(self) -> int:
        """Where the bytes that can be read in order end."""
        received = self.received
        for span in self.missing:
            if (start := span.start) < span.stop:
                return start
        return received

    def restart(self, version: Version) -> None:
        # A new file rather than a truncated one, since a connection that Ctrl-C left behind may yet write to the old.
        remove_unfinished(self.target)
        check_space(self.target.name, self.target.parent, version.size or 0)
        self.version, self.received, self._saved = version, 0, b""
        self.missing = [ByteRange(0, sys.maxsize if version.size is None else version.size)]
        self.resumable = self.can_mix_replies
        with self.path.open("xb") as file:
            file.truncate(version.size or 0)

    def gaps(self) -> list[ByteRange]:
        """A copy of what is missing, with neighbours joined and the empty left out."""
        joined: list[ByteRange] = []
        for start, stop in [(span.start, span.stop) for span in self.missing]:
            if joined and joined[-1].stop == start:
                joined[-1].stop = stop
            elif start < stop:
                joined.append(ByteRange(start, stop))
        return joined

    def divide(self, piece_bytes: int) -> None:
        self.missing = [ByteRange(*span) for gap in self.gaps() for span in spans(gap.stop, piece_bytes, gap.start)]

    def save(self) -> None:
        """Note what is missing. The note never runs ahead of the writes, so the next process can trust it."""
        with self._lock:
            note = msgspec.json.encode(_Note(self.source, self.version, self.gaps()))
            if self.received and note != self._saved and not self.finished:
                self._sync()
                beside(self.target, NEXT_PROGRESS).write_bytes(note)
                beside(self.target, NEXT_PROGRESS).replace(beside(self.target, PROGRESS))
                self._saved = note

    def finish(self) -> None:
        """Move the complete file to `target`. An archive stays where it is, to be checked first."""
        if self.archive:
            self.save()
            return
        with self._lock:
            self._sync()
            self.path.replace(self.target)
            if self._saved:
                remove_unfinished(self.target)
            self.finished = True

    def _sync(self) -> None:
        if not self.archive:
            with self.path.open("rb", buffering=0) as file:
                os.fsync(file.fileno())


def check_space(what: str, folder: Path, needed: int) -> None:
    if needed > (free := shutil.disk_usage(folder).free):
        raise StorageError(
            f"Not enough disk space for {what}: it needs {format_size(needed)}, and {folder} has "
            f"{format_size(free)} free. Make room (see gprep clean) or use another --root."
        )


def beside(target: Path, suffix: str) -> Path:
    return target.with_name(target.name + suffix)


def remove_unfinished(target: Path) -> None:
    for suffix in UNFINISHED:
        beside(target, suffix).unlink(missing_ok=True)
