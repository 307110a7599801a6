"""Zip archives: whether one has to be downloaded, whether it is the right one, and what to do if it cannot be had."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from gprep.errors import DownloadError, StorageError, UsageError
from gprep.progress import log
from gprep.readers.sniff import HEAD_BYTES, what_instead
from gprep.readers.zips import BrokenArchive, read_index
from gprep.storage import receipts
from gprep.storage.bucket import BUCKETS, CONNECTIONS, Bucket
from gprep.storage.download import download_archive
from gprep.storage.part import PART, PROGRESS, beside, remove_unfinished
from gprep.storage.retry import NetworkError
from gprep.storage.store import RemoteFile, Version
from gprep.storage.urls import redact, scheme_of

if TYPE_CHECKING:
    from gprep.storage.web import Web

_ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")


class WrongContent(DownloadError):
    """The bytes are not the archive. The message completes "It is ..."."""


def download(url: str, target: Path, *, sha256: str | None = None, connections: int = 4) -> str:
    """Make `target` hold the complete zip archive at `url`, and return its SHA-256 in hex.

    An earlier download is reused unless `sha256` pins another. A file placed by hand is used and never replaced.
    """
    pin = parse_pin(sha256)
    if connections < 1:
        raise UsageError(f"connections is {connections}; it must be at least 1.")
    try:
        # First without the lock, so that a root that cannot be written still serves what it has.
        if digest := _existing(target, pin):
            return digest
        target.parent.mkdir(parents=True, exist_ok=True)
        with receipts.locked(target), _explained(url, target):
            return _existing(target, pin) or _download(url, target, pin, connections)
    except OSError as error:
        raise DownloadError(
            f"Cannot get {target.name}: {error.strerror or error} ({error.filename or target.parent})."
        ) from error


def probe(url: str) -> int | None:
    """The size of the archive at `url`, or None if the server does not give it. Writes nothing."""
    with _explained(url, None):
        return (_version_in(Bucket(url)) if scheme_of(url) in BUCKETS else _web(url).version("")).size


def _existing(target: Path, pin: str | None) -> str | None:
    if receipts.placed_by_hand(target):
        return _use_placed(target, pin)
    digest = receipts.recorded_sha256(target)
    return digest if pin in (None, digest) else None


def _use_placed(target: Path, pin: str | None) -> str:
    try:
        check_zip(target)
        digest = receipts.file_sha256(target)
        check_pin(digest, pin)
    except WrongContent as error:
        raise DownloadError(
            f"{target} is {error}. It was placed or changed by hand, so gprep leaves it alone: "
            "replace it, or remove it to have it downloaded."
        ) from None
    return digest


def _download(url: str, target: Path, pin: str | None, connections: int) -> str:
    log.info("Downloading %s", redact(url))
    if scheme_of(url) in BUCKETS:
        bucket = Bucket(url)
        version = _version_in(bucket)
        digest = download_archive(bucket, RemoteFile("", version), target, CONNECTIONS)
        bucket.check_unchanged({"": version}, {"": bucket.look("")})
    else:
        digest = download_archive(_web(url), RemoteFile(""), target, connections)
    try:
        check_zip(beside(target, PART))
        check_pin(digest, pin)
    except WrongContent:
        remove_unfinished(target)
        raise
    if receipts.placed_by_hand(target):  # It came while the download ran.
        remove_unfinished(target)
        return _use_placed(target, pin)
    receipts.publish(target, digest)
    return digest


def _web(url: str) -> "Web":
    from gprep.storage.web import Web

    # Checked before anything is written, so that a login page never displaces half an archive.
    return Web(url, check_start=check_signature)


def _version_in(bucket: Bucket) -> Version:
    if version := bucket.look(""):
        return version
    raise StorageError(f"The mirror has no {bucket.url}.")


@contextmanager
def _explained(url: str, target: Path | None) -> Iterator[None]:
    try:
        yield
    except (NetworkError, WrongContent) as error:
        if isinstance(error, WrongContent):
            problem = f"What came from {redact(url)} is {error}. It was not kept; run the command again to retry."
        else:
            problem = str(error)
            if target and beside(target, PROGRESS).exists():
                problem += " Run the command again to continue."
        place = f"at {target}" if target else "in the root's downloads folder"
        raise DownloadError(
            f"{problem} To work offline, place the archive {place}, pass a folder that holds it as --mirror, "
            "or run `gprep import` on an existing OGB folder."
        ) from None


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
    """CRCs are left to the reader, which inflates the members anyway."""
    with path.open("rb") as file:
        check_signature(iter([file.read(HEAD_BYTES)]))
    try:
        read_index(path, path.name)
    except BrokenArchive as error:
        raise WrongContent(error.problem) from None


def check_pin(digest: str, pin: str | None) -> None:
    if pin not in (None, digest):
        raise WrongContent(f"damaged, or not the pinned archive: its SHA-256 is {digest}, expected {pin}")
