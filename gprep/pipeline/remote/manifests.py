"""Reading a manifest that lies in a bucket."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from gprep.errors import DamagedError, DataError
from gprep.format.manifest_io import MANIFEST, MAX_MANIFEST_BYTES
from gprep.format.snapshot import Snapshot
from gprep.pipeline.remote.place import Remote


class Outline(NamedTuple):
    """A manifest's bytes, and a snapshot of it that has no files to read."""

    content: bytes
    snapshot: Snapshot


def find_outline(remote: Remote) -> Outline | None:
    """None if the place has no manifest."""
    listing = remote.look(MANIFEST)
    if listing is None:
        return None
    if (listing.size or 0) > MAX_MANIFEST_BYTES:
        raise DamagedError(
            f"{remote.shown(MANIFEST)} is over {MAX_MANIFEST_BYTES >> 20} MiB, the limit for a manifest."
        )
    return outline_of(remote.read(MANIFEST), remote, MANIFEST)


def outline_of(content: bytes, remote: Remote, name: str) -> Outline:
    """It is checked as any other manifest is. Errors name the object that it came from."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        (folder / MANIFEST).write_bytes(content)
        try:
            return Outline(content, Snapshot(folder))
        except DataError as error:
            message = str(error).replace(str(folder / MANIFEST), remote.shown(name))
            raise type(error)(message.replace(str(folder), remote.url)) from None


def read_outline(remote: Remote) -> Outline:
    if outline := find_outline(remote):
        return outline
    raise DataError(f"{remote.url} is not a gprep dataset: it has no {MANIFEST}. A push to it may not have finished.")
