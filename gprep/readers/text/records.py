"""Lines of text as rows of cells, one at a time and with their line numbers."""

import csv
from collections.abc import Callable, Iterable, Iterator

from gprep.errors import DataError
from gprep.readers.cells import BLANKS
from gprep.readers.missing import ERROR_CELLS

Line = tuple[int, str]
Cells = tuple[int, list[str]]
SPACES = " "
"""The delimiter that stands for any run of spaces and tabs."""


def decode(name: str, first: int, block: bytes) -> Iterator[Line]:
    """The lines of `block`, with their endings, numbered from `first`."""
    for number, line in enumerate(block.splitlines(keepends=True), first):
        try:
            yield number, line.decode()
        except UnicodeDecodeError as error:
            raise DataError(
                f"{name}, line {number}: the byte {line[error.start]:#04x} is not UTF-8. Name the file's encoding, "
                "as in `--encoding cp1252`. If it is compressed, but not with gzip, zstd or bzip2, unpack it first."
            ) from error


def is_comment(line: str, marks: str) -> bool:
    text = line.lstrip(BLANKS)
    return text.startswith(tuple(marks)) and not text.startswith(ERROR_CELLS)


def records(
    lines: Iterable[Line],
    delimiter: str,
    marks: str,
    on_comment: Callable[[Line], object] = lambda line: None,
    on_error: Callable[[int, csv.Error], object] = lambda number, error: None,
    on_several_lines: Callable[[list[Line]], object] = lambda lines: None,
    quotes: bool = True,
) -> Iterator[Cells]:
    """Each row that has a value, with its cells trimmed. With `quotes`, a quoted cell may go on over several lines."""
    of_row: list[Line] = []

    def uncommented() -> Iterator[str]:
        for number, line in lines:
            if not of_row and is_comment(line, marks):
                on_comment((number, line))
                continue
            of_row.append((number, line))
            yield line.strip(BLANKS).replace("\t", " ") + "\n" if delimiter == SPACES else line.rstrip(" \r\n") + "\n"

    quotechar = '"' if quotes else None
    reader = csv.reader(uncommented(), delimiter=delimiter, skipinitialspace=True, strict=True, quotechar=quotechar)
    while True:
        of_row.clear()
        try:
            cells = [cell.strip(BLANKS) for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            on_error(of_row[0][0], error)
        else:
            if len(of_row) > 1:
                on_several_lines(of_row)
            if any(cells):
                yield of_row[0][0], cells
