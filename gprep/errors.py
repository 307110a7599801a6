"""Everything that gprep raises or warns with."""

import difflib
from collections.abc import Iterable
from itertools import islice
from typing import Literal, NamedTuple

NEXT_LINE = "\n  "
"""Starts a further line of a message. The command line takes any other line break for a user's, and escapes it."""


class GprepError(Exception):
    """Base of every error that gprep raises. Its first argument is the message."""

    def __str__(self) -> str:
        return str(self.args[0]) if self.args else ""


class UsageError(GprepError, ValueError):
    """An argument is wrong, whatever the data."""


class DataError(GprepError, ValueError):
    """The data breaks a rule."""


class DamagedError(DataError):
    """A stored dataset is not as it was written."""


class DamagedFileError(DamagedError):
    """One of a dataset's files is not as it was written."""

    def __init__(self, message: str, state: Literal["missing", "truncated", "altered", "unreadable"]) -> None:
        super().__init__(message, state)
        self.state = state


class Problem(NamedTuple):
    """One kind of fault, how often it was found, and where first."""

    kind: str
    count: int  # type: ignore[assignment]
    first: str


class InvalidError(DamagedError):
    """A dataset failed `validate`. `problems` has each kind of fault that was found."""

    def __init__(self, message: str, problems: list[Problem]) -> None:
        super().__init__(message, problems)
        self.problems = problems


class FindingsError(DataError):
    """A valid dataset has findings that `validate` was told to fail on. `problems` has each, by its key."""

    def __init__(self, message: str, problems: list[Problem]) -> None:
        super().__init__(message, problems)
        self.problems = problems


class DownloadError(GprepError):
    """An archive could not be had from its server."""


class StorageError(DownloadError):
    """Object storage could not be read or written."""


class UnknownKeyError(UsageError, KeyError):
    """No attribute, type or split has this name."""


class OutOfRangeError(GprepError, IndexError):
    """An index points past the rows that exist."""


class GprepWarning(UserWarning):
    """The result is complete, but may not be what was meant."""


# A category may have a million names.
_MAX_SEARCHED = 10_000
_MAX_LISTED = 100


def unknown(what: str, name: object, known: Iterable[object]) -> UnknownKeyError:
    """The error for a name that is not among `known`, with the nearest matches or else the choices."""
    texts = map(str, islice(known, _MAX_SEARCHED))
    choices = [text if text.isprintable() and "--" not in text else repr(text) for text in texts]
    if near := difflib.get_close_matches(str(name).lower(), choices):
        hint = f"Did you mean {' or '.join(near)}?"
    else:
        more = " and more" if len(choices) > _MAX_LISTED else ""
        between = "; " if any("," in choice for choice in choices) else ", "
        hint = f"Choose from: {between.join(choices[:_MAX_LISTED])}{more}." if choices else "There are none."
    return UnknownKeyError(f"Unknown {what} {name!r}. {hint}")
