"""What web servers and buckets have in common: files, which can be read by range."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

import msgspec

from gprep.errors import StorageError


class Version(msgspec.Struct, frozen=True):
    """What tells one state of a file on a server from another. A web server may give none of it."""

    size: int | None
    etag: str | None = None
    modified: str | None = None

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


class RemoteFile(NamedTuple):
    """A file in a store. A bucket needs its `version`; a web server gives that with each reply."""

    name: str
    version: Version = Version(None)


class Reply(NamedTuple):
    """A file's bytes from `start` on. `ranged` says whether the server takes requests for ranges."""

    version: Version
    start: int
    ranged: bool
    chunks: Iterator[bytes]
    interrupt: Callable[[], None] = lambda: None
    """Ends `chunks` early, from another thread, if that can be done."""


class Connection(Protocol):
    def open(
        self, file: RemoteFile, start: int, stop: int | None, held: Version | None
    ) -> AbstractContextManager[Reply]:
        """Ask for a range of the version that is `held`. The reply may be of another version, or begin at 0."""


class Store(ABC):
    """The files at or below one URL. Names are relative to it, and "" is the file at the URL itself."""

    url: str
    """Safe to show and to store."""
    chunk_bytes: int
    """The most that a reply holds in memory."""

    def shown(self, name: str) -> str:
        return f"{self.url}/{name}" if name else self.url

    def check_unchanged(self, before: Mapping[str, Version], after: Mapping[str, Version | None]) -> None:
        """A file comes in pieces, which must all be of one version."""
        changed = [name for name in before if after.get(name) != before[name]]
        if changed:
            raise StorageError(f"{self.shown(changed[0])} changed while it was being read. Run the command again.")

    @abstractmethod
    def look(self, name: str) -> Version | None:
        """None if there is no such file."""

    @abstractmethod
    def read(self, name: str) -> bytes:
        """All of a small file."""

    @abstractmethod
    def connect(self) -> AbstractContextManager[Connection]:
        """For one thread."""

    @abstractmethod
    def piece_bytes(self, missing: int, connections: int) -> int:
        """How much to ask for in one request, if so many connections are to share `missing` bytes of a file."""
