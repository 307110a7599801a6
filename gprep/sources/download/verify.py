"""Whether bytes are the archive that was asked for. CRCs are left to the reader, which inflates members anyway."""

import hashlib
import re
import zipfile
from collections.abc import Callable
from pathlib import Path

from gprep.errors import DownloadError, UsageError
from gprep.progress import track

HEAD_BYTES = 512
BLOCK_BYTES = 1 << 20

_ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
_DIRECTORY_ENTRY = b"PK\x01\x02"
_HTML = re.compile(rb"<(!doctype\s+html|html|head|body|title|meta|script|h1)\b", re.IGNORECASE)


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
    head += read(HEAD_BYTES - len(head))
    if _HTML.search(head):
        raise WrongContent("an HTML page, not a zip archive; a login portal or a proxy may have answered instead")
    raise WrongContent(f"not a zip archive: it begins with {head[:16]!r}" if head else "empty, not a zip archive")


def check_zip(path: Path) -> None:
    """Check the signature, the central directory, and that each member's own header agrees with it."""
    with path.open("rb") as file:
        read_signature(file.read)
        try:
            with zipfile.ZipFile(file) as archive:
                for member in archive.infolist():
                    archive.open(member).close()
                    # A damaged length makes zipfile take later members for a comment, and list the rest in silence.
                    if _DIRECTORY_ENTRY in member.comment:
                        raise zipfile.BadZipFile(f"the directory entry of {member.filename!r} runs into the next")
        # What zipfile raises depends on the field that is damaged: an offset, a name, a flag or a method.
        except (zipfile.BadZipFile, OSError, ValueError, OverflowError, RuntimeError) as error:
            if not zipfile.is_zipfile(file):
                size = path.stat().st_size
                raise WrongContent(f"cut short or damaged: its {size:,} bytes end with no zip directory") from None
            raise WrongContent(f"a damaged zip archive ({str(error).rstrip('.')})") from None


def check_pin(digest: str, pin: str | None) -> None:
    if pin not in (None, digest):
        raise WrongContent(f"damaged, or not the pinned archive: its SHA-256 is {digest}, expected {pin}")


def file_sha256(path: Path) -> str:
    digest = hashlib.sha256()
    block = memoryview(bytearray(BLOCK_BYTES))
    with path.open("rb", buffering=0) as file, track(f"Hashing {path.name}", path.stat().st_size) as advance:
        while count := file.readinto(block):
            digest.update(block[:count])
            advance(count)
    return digest.hexdigest()
