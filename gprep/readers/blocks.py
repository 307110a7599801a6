"""A text stream as blocks of whole lines, which threads can parse independently."""

from collections.abc import Iterator
from typing import IO

from gprep.errors import DataError

MAX_LINE_BYTES = 64 << 20


def line_blocks(stream: IO[bytes], block_bytes: int, padding: bytes = b"") -> Iterator[bytes]:
    """Blocks of about `block_bytes` that each end with a line feed, and then with `padding`."""
    while block := stream.read(block_bytes):
        rest = b"" if block.endswith(b"\n") else stream.readline(MAX_LINE_BYTES)
        if len(rest) == MAX_LINE_BYTES:
            raise DataError(f"A line is longer than {MAX_LINE_BYTES >> 20} MiB, which is the limit.")
        yield b"".join((block, rest, b"" if (rest or block).endswith(b"\n") else b"\n", padding))
