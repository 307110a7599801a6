"""The pieces that need no server."""

import io
import zipfile
import zlib
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gprep.storage.archives import WrongContent, check_zip
from gprep.storage.part import ByteRange, Part
from gprep.storage.retry import parse_retry_after
from gprep.storage.store import RemoteFile
from gprep.storage.web import LARGEST_PIECE, Web


def divide(missing, connections):
    part = Part(RemoteFile(""), "", Path("absent"))
    part.missing = missing
    part.divide(Web("").piece_bytes(sum(gap.stop - gap.start for gap in missing), connections))
    return part.missing


@given(st.lists(st.integers(0, 1 << 33), min_size=2, max_size=12, unique=True), st.integers(1, 16))
def test_pieces_cover_exactly_what_is_missing(bounds, connections):
    bounds = sorted(bounds)
    missing = list(zip(bounds[::2], bounds[1::2], strict=False))
    pieces = divide([ByteRange(*gap) for gap in missing], connections)
    assert sum(piece.stop - piece.start for piece in pieces) == sum(stop - start for start, stop in missing)
    assert all(any(start <= piece.start < piece.stop <= stop for start, stop in missing) for piece in pieces)
    assert all(left.stop <= right.start for left, right in pairwise(pieces))


def test_a_large_file_is_cut_into_whole_rounds_of_bounded_pieces():
    sizes = [piece.stop - piece.start for piece in divide([ByteRange(0, 56 << 30 | 12345)], 4)]
    assert len(sizes) % 4 == 0
    assert 0.99 * LARGEST_PIECE < min(sizes) <= max(sizes) <= LARGEST_PIECE


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("120", 120),
        ("Sat, 01 Jan 2000 00:01:30 GMT", 90),
        ("Saturday, 01-Jan-00 00:01:30 GMT", 90),
        ("Sat Jan  1 00:01:30 2000", 90),
        ("Fri, 31 Dec 1999 00:00:00 GMT", 0),
        ("-5", 0),
        ("soon", 0),
        ("", 0),
    ],
)
def test_retry_after_is_read_against_the_servers_clock(value, seconds):
    assert parse_retry_after(value, "Sat, 01 Jan 2000 00:00:00 GMT") == seconds


@pytest.mark.parametrize("mask", [0xFF, 0x01, 0x80])
def test_no_flipped_byte_changes_the_contents_unnoticed(tmp_path, mask):
    """A flip is refused here, or fails when its member is read, or lies in a field that does not matter."""
    contents = {f"data/{name}": name.encode() * 9 for name in ("edge", "feat", "label")}
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in contents.items():
            archive.writestr(name, data)
    path, refused = tmp_path / "flipped.zip", 0
    for offset in range(buffer.tell()):
        flipped = bytearray(buffer.getvalue())
        flipped[offset] ^= mask
        path.write_bytes(flipped)
        try:
            check_zip(path)
        except WrongContent:
            refused += 1
            continue
        with zipfile.ZipFile(path) as archive:
            assert archive.namelist() == list(contents), offset
            try:
                assert {name: archive.read(name) for name in contents} == contents, offset
            except (zipfile.BadZipFile, zlib.error, EOFError):
                refused += 1
    assert refused > buffer.tell() / 2
