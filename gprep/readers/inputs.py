"""A user's file as something that can be read more than once, and what its first bytes say it is."""

import codecs
import io
import lzma
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any, Literal

import pyarrow as pa
from isal import igzip, isal_zlib

from gprep.errors import DataError
from gprep.readers.databases.places import system_starting
from gprep.readers.listing import STDIN, printable

Format = Literal["text", "parquet", "npy", "npz", "mtx", "graphml", "gexf", "gml", "pajek"]

BANNER = re.compile(r'[\ufeff\s"%]*matrix[ _-]?market(?=\W+(matrix|vector|coordinate|array))', re.IGNORECASE)
"""The start of the line that says a file is Matrix Market."""

_COMPRESSIONS = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
    "bz2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P)"),
}
_START_BYTES = 1 << 12
_SIGNATURES: dict[Format, tuple[bytes, ...]] = {
    # With the byte that follows, since a protein may be called PAR1 too.
    "parquet": (b"PAR1\x15", b"PAR1\x19", b"PAR1\0"),
    "npy": (b"\x93NUMPY",),
    "npz": (b"PK\x03\x04", b"PK\x05\x06"),
}
_XML = rb"(?s)(\s|<\?.*?\?>|<!--.*?-->)*+<(!DOCTYPE\s+)?(\w+:)?%b\b"
NETWORKS: dict[Format, re.Pattern[bytes]] = {
    "graphml": re.compile(_XML % b"graphml"),
    "gexf": re.compile(_XML % b"gexf"),
    # Before the graph come keys such as Creator, each with its value.
    "gml": re.compile(rb'(\s|#.*|(?!graph\b)[A-Za-z]\w*\s+("[^"]*"|[-+.0-9]+))*+graph\s*\[\s*(#|\w+\s)'),
    "pajek": re.compile(rb"(?i)(\s|%.*)*+\*(vertices|network)\b"),
}
"""How the files begin that hold a whole graph, with its nodes."""
_BROKEN = (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, isal_zlib.error, pa.ArrowException)


class Input:
    """stdin and pipes are copied to `scratch` first. `name` is what messages call the file."""

    def __init__(self, path: str, scratch: Path, encoding: str | None = None) -> None:
        self.name = "stdin" if path == STDIN else printable(path)
        self.path, self.scratch = Path(path), scratch
        if path == STDIN and (sys.stdin is None or sys.stdin.isatty()):
            raise DataError("Nothing is piped to stdin. Pipe a file in, or give its path.")
        with self.reading(ValueError):
            if path == STDIN or not self.path.is_file():
                with nullcontext(sys.stdin.buffer) if path == STDIN else self.path.open("rb") as stream:
                    self._copy(stream)
            with self.path.open("rb") as stream:
                start = stream.read(_START_BYTES)
        self._compression = next((name for name, magic in _COMPRESSIONS.items() if magic.match(start)), None)
        self.encoding: str | None = None
        self._look()
        if encoding and self.format in ("text", "mtx", *NETWORKS):
            self.encoding = encoding
            self._look()
        if self._compression and self.format in ("parquet", "npz"):  # Their readers jump about in the file.
            with self.open() as stream:
                self._copy(stream)
            self._compression = None
        self.size = None if self._compression or self.encoding else self.path.stat().st_size

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The file's bytes from the start, inflated and turned into UTF-8 if need be."""
        with self.reading(UnicodeError), ExitStack() as stack:
            stream: Any = stack.enter_context(self.path.open("rb"))
            if self._compression == "gzip":  # ISA-L inflates a few times faster than Arrow's zlib.
                stream = igzip.IGzipFile(fileobj=stream)
            elif self._compression:
                stream = io.BufferedReader(pa.CompressedInputStream(stream, self._compression))
            if self.encoding:
                stream = io.BufferedReader(
                    pa.transcoding_input_stream(pa.PythonFile(stream, "r"), self.encoding, "utf-8")
                )
            yield stream

    @contextmanager
    def reading(self, *others: type[Exception]) -> Iterator[None]:
        """Name this file in the errors of the libraries that read it."""
        broken: tuple[Any, ...] = (*_BROKEN, *others)
        try:
            yield
        except (DataError, MemoryError):
            raise
        except broken as error:
            reason = getattr(error, "strerror", None) or str(error).rstrip(". \n") or "it ends too soon"
            raise DataError(f"{self.name} cannot be read: {reason}.") from error

    def _look(self) -> None:
        with self.open() as stream:
            start = stream.read(_START_BYTES)
        if system_starting(start):
            raise DataError(
                f"{self.name} is a database, which can be read only as a plain file. Save or unpack it first."
            )
        self.start, self.format = start, _format_of(start)
        self.is_blank = len(start) < _START_BYTES and not start.removeprefix(codecs.BOM_UTF8).strip()

    def _copy(self, stream: IO[bytes]) -> None:
        with tempfile.NamedTemporaryFile(dir=self.scratch, delete=False) as copy:
            shutil.copyfileobj(stream, copy, 1 << 20)
        self.path = Path(copy.name)


def _format_of(start: bytes) -> Format:
    for name, signatures in _SIGNATURES.items():
        if start.startswith(signatures):
            return name
    for name, pattern in NETWORKS.items():
        if pattern.match(start.removeprefix(codecs.BOM_UTF8)):
            return name
    # Read as plain text, a Matrix Market file would pass for an edge list with one edge too many.
    return "mtx" if any(BANNER.match(line.decode(errors="replace")) for line in start.splitlines()) else "text"
