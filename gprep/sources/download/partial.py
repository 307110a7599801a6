"""A download in progress: a sparse file, and a note of which bytes it still lacks."""

import shutil
import sys
from contextlib import suppress
from pathlib import Path

import msgspec

from gprep.errors import DownloadError
from gprep.sources.download import ledger
from gprep.units import format_size

# Below this, another connection costs more than it brings.
SMALLEST_PIECE = 1 << 20
# Pieces are taken in order, so the digest, which must follow the file in order, is never more than a round behind.
LARGEST_PIECE = 64 << 20


class Version(msgspec.Struct, frozen=True):
    """What tells one state of a file on a server from another."""

    size: int | None
    etag: str | None
    modified: str | None

    @property
    def validator(self) -> str | None:
        """The value for If-Range. RFC 9110, 13.1.5, allows no weak ETag, and a date only if there is no ETag at all."""
        if self.etag is None:
            return self.modified
        return None if self.etag.startswith("W/") else self.etag

    def continues(self, held: "Version") -> bool:
        # A reply to If-Range may leave out headers that the client already has.
        same = self.etag == held.etag if self.etag else self.modified in (None, held.modified)
        if self.validator is None:  # The server was not asked to compare, and a weak ETag may outlast a change.
            same = same and self.modified == held.modified
        return same and self.size == held.size


class ByteRange(msgspec.Struct, order=True, array_like=True):
    """Bytes that are missing. Whoever fills them moves `start` after each write."""

    start: int
    stop: int


class _Progress(msgspec.Struct):
    source: str
    version: Version
    missing: list[ByteRange]


class Partial:
    """The unfinished files of `target`, whose lock the caller holds. `version` is None when nothing can be resumed."""

    def __init__(self, target: Path, source: str) -> None:
        self.target = target
        self.path = ledger.beside(target, ledger.PART)
        self.version: Version | None = None
        self.spans: list[ByteRange] = []
        self._source = source
        self._saved = b""
        with suppress(OSError, ValueError, msgspec.DecodeError):
            progress = msgspec.json.decode(ledger.beside(target, ledger.PROGRESS).read_bytes(), type=_Progress)
            if progress.source == source and progress.version.size == self.path.stat().st_size:
                self.version, self.spans = progress.version, progress.missing

    @property
    def end(self) -> int:
        """The size of the file or, if the server gives none, an offset that is never reached."""
        return self.version.size if self.version and self.version.size is not None else sys.maxsize

    @property
    def received(self) -> int:
        return self.end - sum(span.stop - span.start for span in self.spans) if self.version else 0

    def restart(self, version: Version) -> None:
        # A new file rather than a truncated one, since a connection of the last attempt may yet write to the old.
        ledger.remove_unfinished(self.target)
        self.version, self._saved = version, b""
        self.spans = [ByteRange(0, self.end)]
        self.check_room()
        with self.path.open("xb") as file:
            file.truncate(version.size or 0)

    def check_room(self) -> None:
        needed = 0 if self.end == sys.maxsize else self.end - self.received
        if needed > (free := shutil.disk_usage(self.target.parent).free):
            raise DownloadError(
                f"Not enough disk space for {self.target.name}: it needs {format_size(needed)}, and "
                f"{self.target.parent} has {format_size(free)} free. Make room (see gprep clean) or use another --root."
            )

    def divide(self, connections: int) -> None:
        self.spans = divide(self.spans, connections)

    def save(self) -> None:
        """Note what is missing. The note never runs ahead of the writes, so a killed process can trust it."""
        if self.version is None:
            return
        note = msgspec.json.encode(_Progress(self._source, self.version, gaps(self.spans)))
        if note != self._saved:
            upcoming = ledger.beside(self.target, ledger.NEXT_PROGRESS)
            upcoming.write_bytes(note)
            upcoming.replace(ledger.beside(self.target, ledger.PROGRESS))
            self._saved = note


def gaps(spans: list[ByteRange]) -> list[ByteRange]:
    """Copies of ordered `spans`, with neighbours joined and the empty left out."""
    joined: list[ByteRange] = []
    for start, stop in [(span.start, span.stop) for span in spans]:
        if joined and joined[-1].stop == start:
            joined[-1].stop = stop
        elif start < stop:
            joined.append(ByteRange(start, stop))
    return joined


def divide(spans: list[ByteRange], connections: int) -> list[ByteRange]:
    """The same bytes in equal pieces, a whole number of rounds of them, so that all connections end together."""
    missing = gaps(spans)
    total = sum(gap.stop - gap.start for gap in missing)
    connections = min(connections, total // SMALLEST_PIECE)
    if connections < 2:
        return missing
    rounds = -(-total // (connections * LARGEST_PIECE))
    piece = -(-total // (connections * rounds))
    return [ByteRange(at, min(at + piece, gap.stop)) for gap in missing for at in range(gap.start, gap.stop, piece)]
