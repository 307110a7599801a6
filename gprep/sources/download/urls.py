"""URLs as they may be shown and stored."""

import re

# The first form is a password that holds a raw slash; a colon followed by a port number is not one.
_USER = re.compile(r"(?<=://)(?:[^/:@\[]*:(?!\d+/).*@|[^/]*@)", re.DOTALL)


def redact(url: str) -> str:
    """`url` without its user, password and query, which is where signed URLs keep their token."""
    return _USER.sub("", url, count=1).partition("?")[0]


def join(folder: str, name: str) -> str:
    """The URL of a file in a folder, with the folder's query."""
    path, mark, query = folder.partition("?")
    return f"{path.rstrip('/')}/{name}{mark}{query}"
