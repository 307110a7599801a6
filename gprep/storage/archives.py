"""Deciding whether an archive has to be downloaded, and saying what to do when it cannot be."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from gprep.errors import DownloadError, StorageError, UsageError
from gprep.progress import log
from gprep.storage import receipts, verify
from gprep.storage.bucket import BUCKETS, CONNECTIONS, Bucket
from gprep.storage.download import download_archive
from gprep.storage.part import PART, PROGRESS, beside, remove_unfinished
from gprep.storage.retry import NetworkError
from gprep.storage.store import RemoteFile, Version
from gprep.storage.urls import redact, scheme_of
from gprep.storage.verify import WrongContent

if TYPE_CHECKING:
    from gprep.storage.web import Web


def download(url: str, target: Path, *, sha256: str | None = None, connections: int = 4) -> str:
    """Make `target` hold the complete zip archive at `url`, and return its SHA-256 in hex.

    An earlier download is reused unless `sha256` pins another. A file placed by hand is used and never replaced.
    """
    pin = verify.parse_pin(sha256)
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
        verify.check_zip(target)
        digest = verify.file_sha256(target)
        verify.check_pin(digest, pin)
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
        verify.check_zip(beside(target, PART))
        verify.check_pin(digest, pin)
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
    return Web(url, check_start=verify.check_signature)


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
