"""A text stream as blocks of whole lines, which threads can parse independently."""

from collections.abc import Iterator
from typing import IO

from gprep.errors import DataError

MAX_LINE_BYTES = 64 << 20


def line_blocks(stream: IO[bytes], block_bytes: int) -> Iterator[bytes]:
    """Blocks of about `block_bytes` that end with a line feed, as the last one does if the stream does."""
    while block := stream.read(block_bytes):
        if not block.endswith(b"\n"):
            rest = stream.readline(MAX_LINE_BYTES)
            if len(rest) == MAX_LINE_BYTES:
                raise DataError(f"A line is longer than {MAX_LINE_BYTES >> 20} MiB, which is the limit.")
            block += rest
        yield block
