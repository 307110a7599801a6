"""Whether bytes are the archive that was asked for. CRCs are left to the reader, which inflates members anyway."""

import hashlib
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from gprep.errors import DownloadError, UsageError
from gprep.progress import track
from gprep.readers.sniff import HEAD_BYTES, what_instead
from gprep.readers.zips import BrokenArchive, read_index

_ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")


class WrongContent(DownloadError):
    """The bytes are not the archive. The message completes "It is ..."."""


def parse_pin(sha256: str | None) -> str | None:
    if sha256 is not None and not re.fullmatch(r"[0-9a-fA-F]{64}", sha256):
        raise UsageError(f"{sha256!r} is not a SHA-256. Give 64 hexadecimal digits, as sha256sum prints them.")
    return sha256 and sha256.lower()


def check_signature(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The same bytes, once they are known to begin as a zip archive does."""
    head = b""
    for chunk in chunks:
        head += chunk
        if head.startswith(_ZIP_SIGNATURES):
            return chain([head], chunks)
        if len(head) >= HEAD_BYTES:
            break
    raise WrongContent(what_instead(head[:HEAD_BYTES], "a zip archive"))


def check_zip(path: Path) -> None:
    with path.open("rb") as file:
        check_signature(iter([file.read(HEAD_BYTES)]))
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
