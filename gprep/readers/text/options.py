"""What a user may say of how a text file is written. A table's spec and a reader's hints both have these fields."""

import codecs
from typing import Annotated, Literal

from msgspec import Struct

from gprep.errors import UsageError
from gprep.model.meaning import TimeUnit
from gprep.options import ALL_USES, Option, Scope
from gprep.readers.missing import MISSING, NULLS

Several = str | list[str | int] | None
"""A list, or its items between commas."""

DOUBLE_COLON = "::"

_DELIMITERS = {"comma": ",", "semicolon": ";", "space": " ", "tab": "\t", "\\t": "\t"}
_EVERY_FILE = Scope("every", also=ALL_USES)
_ONE_TEXT_FILE = Scope("edges", also=("append", "attach", "smiles"), formats=("text",))


def list_option(help: str, default: str = "") -> Option:
    """For `Several`."""
    return Option(help, "A,B", default=default, repeat=True, parse=",".join)


class TextOptions(Struct, kw_only=True, omit_defaults=True):
    """None leaves it to be worked out from the file."""

    delimiter: Annotated[
        str | None,
        Option("What separates cells: a character, '::', 'tab' or 'space'.", "CHAR"),
        Scope("every", also=ALL_USES, formats=("text",)),
    ] = None
    header: Annotated[bool | None, Option("Whether the first row names the columns."), _ONE_TEXT_FILE] = None
    quotes: Annotated[
        bool | None, Option("Whether double quotes enclose cells, or are part of the text."), _EVERY_FILE
    ] = None
    skip_rows: Annotated[int | None, Option("Lines to skip at the top.", "N"), _ONE_TEXT_FILE] = None
    comment: Annotated[
        str | None, Option("Marks that start a comment line; '' for none.", "MARKS", default="#%"), _EVERY_FILE
    ] = None
    decimal: Annotated[Literal[".", ","] | None, Option("The decimal mark."), _EVERY_FILE] = None
    encoding: Annotated[
        str | None, Option("The encoding of text, such as cp1252.", "CODEC", default="utf-8"), _EVERY_FILE
    ] = None
    na: Annotated[Several, list_option("Words that mean a missing value; '' to keep NA as a name."), _EVERY_FILE] = None
    time_format: Annotated[
        str | None, Option("The form of dates that are not ISO, such as '%d/%m/%Y'.", "FORMAT"), _EVERY_FILE
    ] = None
    time_unit: Annotated[
        TimeUnit | None, Option("Read times that are numbers as dates: the unit since 1970."), _EVERY_FILE
    ] = None

    def __post_init__(self) -> None:
        self.na = items_of(self.na)
        if self.delimiter is not None and self.delimiter != DOUBLE_COLON:
            self.delimiter = _DELIMITERS.get(self.delimiter.lower(), self.delimiter)
            if len(self.delimiter) != 1 or not self.delimiter.isascii() or self.delimiter in '\0\r\n"':
                raise UsageError(
                    f"--delimiter is {self.delimiter!r}; give one ASCII character, or '::', 'tab' or 'space'."
                )
        if self.comment and not all("!" <= mark <= "~" and not mark.isdigit() for mark in self.comment):
            raise UsageError(f"--comment is {self.comment!r}; list the ASCII marks that start a comment, as in '#%'.")
        check_count("--skip-rows", self.skip_rows)
        if self.encoding is not None:
            try:
                "".encode(self.encoding)  # It refuses codecs that are not for text.
                self.encoding = codecs.lookup(self.encoding).name
            except (LookupError, ValueError) as error:
                raise UsageError(f"--encoding is {self.encoding!r}; name a codec, such as cp1252.") from error

    @property
    def missing(self) -> tuple[str, ...]:
        """The words that stand for a missing number or time."""
        return (*MISSING, *map(str, self.na)) if self.na else MISSING

    @property
    def nulls(self) -> tuple[str, ...]:
        """The words that stand for a missing id or name."""
        return NULLS if self.na is None else tuple(map(str, self.na))


def items_of(value: Several) -> list[str | int] | None:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def check_count(flag: str, count: int | None) -> None:
    from gprep.format.manifest import MAX_COUNT  # It loads NumPy, which a command's help can do without.

    if count is not None and not 0 <= count <= MAX_COUNT:
        raise UsageError(f"{flag} is {count}; it must lie between 0 and {MAX_COUNT:,}.")
