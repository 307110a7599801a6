"""A text stream as blocks of whole lines, which threads can parse independently."""

from collections.abc import Iterator
from typing import IO

from gprep.errors import DataError

MAX_LINE_BYTES = 64 << 20
# The parser of numbers loads this far past its last line.
PADDING = bytes(64)


def line_blocks(stream: IO[bytes], block_bytes: int) -> Iterator[bytes]:
    """Blocks of about `block_bytes` that each end with a line feed."""
    return (block + rest for block, rest in unjoined_blocks(stream, block_bytes))


def unjoined_blocks(stream: IO[bytes], block_bytes: int) -> Iterator[tuple[bytes, bytes]]:
    """The same with no copy: `block_bytes`, and the rest of their last line."""
    while block := stream.read(block_bytes):
        rest = b"" if block.endswith(b"\n") else stream.readline(MAX_LINE_BYTES)
        if len(rest) == MAX_LINE_BYTES:
            raise DataError(f"A line is longer than {MAX_LINE_BYTES >> 20} MiB, which is the limit.")
        yield block, rest if (rest or block).endswith(b"\n") else rest + b"\n"
