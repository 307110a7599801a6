"""Everything that gprep raises or warns with."""

import difflib
from collections.abc import Iterable


class GprepError(Exception):
    """Base of every error that gprep raises."""


class UsageError(GprepError, ValueError):
    """An argument is wrong, whatever the data."""


class DataError(GprepError, ValueError):
    """The data breaks a rule."""


class DamagedError(DataError):
    """A stored dataset is not as it was written."""


class DownloadError(GprepError):
    """An archive could not be had from its server."""


class UnknownKeyError(UsageError, KeyError):
    """No attribute, type or split has this name."""

    # KeyError would show the message in quotes.
    __str__ = Exception.__str__


class OutOfRangeError(GprepError, IndexError):
    """An index points past the rows that exist."""


class GprepWarning(UserWarning):
    """The result is complete, but may not be what was meant."""


def unknown(what: str, name: object, known: Iterable[object]) -> UnknownKeyError:
    """The error for a name that is not among `known`, with the nearest matches or else the choices."""
    choices = [str(choice) for choice in known]
    if near := difflib.get_close_matches(str(name).lower(), choices):
        hint = f"Did you mean {' or '.join(near)}?"
    else:
        hint = f"Choose from: {', '.join(choices)}." if choices else "There are none."
    return UnknownKeyError(f"Unknown {what} {name!r}. {hint}")
