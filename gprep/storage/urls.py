"""Telling URLs from paths, and URLs as they may be shown and stored."""

import os
import posixpath
import re
from pathlib import Path
from typing import Any

from gprep.errors import UsageError

# A URL that has passed through `Path` has lost one of its slashes.
_SCHEME = re.compile(r"([a-z][a-z0-9+.-]+):/", re.IGNORECASE)
# The first form is a password that holds a raw slash; a colon followed by a port number is not one.
_USER = re.compile(r"(?<=://)(?:[^/:@\[]*:(?!\d+/).*@|[^/]*@)", re.DOTALL)


def scheme_of(given: Any) -> str | None:
    """Such as "s3". None for a path, and for anything that is neither a path nor a URL."""
    match = _SCHEME.match(os.fspath(given)) if isinstance(given, str | Path) else None
    return match[1].lower() if match else None


def is_url(given: Any) -> bool:
    return scheme_of(given) is not None


def local_path(given: str | os.PathLike[str], what: str) -> Path:
    if scheme := scheme_of(given):
        raise UsageError(f"{what} is a URL ({scheme}://...), but it must be a path on this machine or a mounted disk.")
    return Path(given)


def without_user(url: str) -> str:
    return _USER.sub("", url, count=1)


def redact(url: str) -> str:
    """`url` without its user, password and query, which is where signed URLs keep their token."""
    return without_user(url).partition("?")[0]


def join(folder: str, name: str) -> str:
    """The URL of a file in a folder, with the folder's query."""
    path, mark, query = folder.partition("?")
    return f"{path.rstrip('/')}/{name}{mark}{query}"


def named_in(file: str | Path, name: str) -> str:
    """What `name` means where it is written in `file`. Either may be a path or a URL."""
    if is_url(name):
        return name
    path = Path(name).expanduser()
    if not is_url(file) or path.is_absolute():
        return str(Path(file).parent / path)
    place, mark, query = os.fspath(file).partition("?")
    scheme, _, rest = place.partition(":/")
    return f"{scheme}://{posixpath.normpath(posixpath.join(posixpath.dirname(rest.lstrip('/')), name))}{mark}{query}"
