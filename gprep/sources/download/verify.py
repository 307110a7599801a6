"""Whether bytes are the archive that was asked for. CRCs are left to the reader, which inflates members anyway."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path

from gprep.errors import DownloadError, UsageError
from gprep.progress import track
from gprep.readers.sniff import HEAD_BYTES, what_instead
from gprep.sources.zips import BrokenArchive, read_index

BLOCK_BYTES = 1 << 20

_ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")


class WrongContent(DownloadError):
    """The bytes are not the archive. The message completes "It is ..."."""


def parse_pin(sha256: str | None) -> str | None:
    if sha256 is not None and not re.fullmatch(r"[0-9a-fA-F]{64}", sha256):
        raise UsageError(f"{sha256!r} is not a SHA-256. Give 64 hexadecimal digits, as sha256sum prints them.")
    return sha256 and sha256.lower()


def read_signature(read: Callable[[int], bytes]) -> bytes:
    """Read the first bytes of a zip archive, or up to `HEAD_BYTES` of anything else, to say what it is."""
    head = read(4)
    if head in _ZIP_SIGNATURES:
        return head
    raise WrongContent(what_instead(head + read(HEAD_BYTES - len(head)), "a zip archive"))


def check_zip(path: Path) -> None:
    with path.open("rb") as file:
        read_signature(file.read)
    try:
        read_index(path, path.name)
    except BrokenArchive as error:
        raise WrongContent(error.problem) from None


def check_pin(digest: str, pin: str | None) -> None:
    if pin not in (None, digest):
        raise WrongContent(f"damaged, or not the pinned archive: its SHA-256 is {digest}, expected {pin}")


def file_sha256(path: Path) -> str:
    with path.open("rb", buffering=0) as file, track(f"Hashing {path.name}", path.stat().st_size) as advance:
        digest = hashlib.file_digest(file, "sha256")
        advance(file.tell())
    return digest.hexdigest()
