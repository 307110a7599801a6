"""Bringing an archive from object storage, where the client does the retrying."""

from pathlib import Path

import msgspec

from gprep.errors import StorageError
from gprep.pipeline.remote.place import Listing, Remote
from gprep.pipeline.remote.transfer import ObjectCopy, download, transfer_engine
from gprep.sources.download import ledger, verify


def object_size(url: str) -> int | None:
    return _listing(Remote(url)).size


def transfer_object(url: str, target: Path) -> str:
    """Complete the unfinished file of `target`, whose lock the caller holds, and return its SHA-256."""
    remote = Remote(url)
    listing = _listing(remote)
    part, progress = ledger.beside(target, ledger.PART), ledger.beside(target, ledger.PROGRESS)
    note = msgspec.json.encode([remote.url, listing])
    if not progress.exists() or progress.read_bytes() != note:
        ledger.remove_unfinished(target)
        progress.write_bytes(note)
    with transfer_engine() as engine:
        download(remote, [ObjectCopy("", listing.size, part)], engine)
    if remote.look("") != listing:
        raise StorageError(f"{remote.url} changed while it was being read. Run the command again.")
    return verify.file_sha256(part)


def _listing(remote: Remote) -> Listing:
    if listing := remote.look(""):
        return listing
    raise StorageError(f"The mirror has no {remote.url}.")
