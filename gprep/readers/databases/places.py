"""Telling databases from other files, and keeping a server's password out of sight."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote, unquote

from gprep.errors import UsageError

System = Literal["sqlite", "duckdb", "postgresql"]

# SQLAlchemy's and JDBC's spellings too. A URL that has passed through `Path` has lost one of its slashes.
_SCHEME = re.compile(r"(jdbc:)?postgres(ql)?(\+\w+)?://?", re.IGNORECASE)
_SECRET = re.compile(r"(?<=[?&])(\w*(?:password|secret)|scram_\w+_key)=([^&]*)&?", re.IGNORECASE)
_ADDRESS = re.compile(r"(?:(?P<user>[^:/?]*)(?::(?P<password>[^/]*))?@)?(?P<rest>[^@/?]*(/[^@?]*)?(\?.*)?)", re.DOTALL)
_HOSTS = re.compile(r"((\[[^\]]*\]|[^:,\[\]]*)(:[0-9]*)?(,|$))+")
_PARAMETERS = re.compile(r"(\w+=[^&]*(&|$))*")
_JOURNALS = ("-wal", "-journal", ".wal")


class Server:
    """A PostgreSQL database. `secrets` are further parameters for its `url`, such as password=...

    It is neither a string nor a record that could be serialised, so what shows or stores paths cannot come upon them.
    """

    def __init__(self, url: str, secrets: tuple[str, ...] = ()) -> None:
        self.url, self.secrets = url, secrets

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Server) and self.url == other.url

    def __hash__(self) -> int:
        return hash(self.url)

    def __str__(self) -> str:
        return self.url.partition("?")[0]

    @property
    def name(self) -> str:
        return unquote(str(self).removeprefix("postgresql://").partition("/")[2]) or "postgresql"

    @property
    def full_url(self) -> str:
        return f"{self.url}{'&' if '?' in self.url else '?'}{'&'.join(self.secrets)}" if self.secrets else self.url

    def without_secrets(self, message: str) -> str:
        """libpq cites a URL that it cannot read."""
        for secret in self.secrets:
            message = message.replace(secret, f"{secret.partition('=')[0]}=...")
        return message


def as_server(path: Any) -> Any:
    """The `Server` that a PostgreSQL URL names. Anything else is returned as it is."""
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else ""
    if not (scheme := _SCHEME.match(text)):
        if re.search(r"(^|\s)password\s*=", text) and not Path(text).exists():
            raise UsageError("Give the database as a URL: postgresql://USER@HOST:PORT/DATABASE.")
        return path
    secrets = _SECRET.findall(text)
    address = _ADDRESS.fullmatch(_SECRET.sub("", text[scheme.end() :]).rstrip("?&"))
    place, _, query = address["rest"].partition("?") if address else ("", "", "")
    # Nothing is cited, since the password may be any part of a URL that has no clear reading.
    if not (address and _HOSTS.fullmatch(place.partition("/")[0]) and _PARAMETERS.fullmatch(query)):
        raise UsageError(
            "The URL of the database is not of the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE. "
            "In a password, write / as %2F, & as %26 and @ as %40, or give it in PGPASSWORD or ~/.pgpass."
        )
    if address["password"]:
        secrets.append(("password", address["password"]))
    user = f"{address['user'].replace('@', '%40')}@" if address["user"] else ""
    hidden = tuple(f"{key.lower()}={quote(unquote(value), safe='', errors='replace')}" for key, value in secrets)
    return Server(f"postgresql://{user}{address['rest']}", hidden)


def system_of(path: Any) -> System | None:
    """Which kind of database this is, if it is one. A file's first bytes tell."""
    if isinstance(path, Server):
        return "postgresql"
    with suppress(OSError, ValueError):
        if isinstance(path, str) and Path(path).is_file():
            with Path(path).open("rb") as stream:
                return system_starting(stream.read(16))
    return None


def system_starting(start: bytes) -> System | None:
    if start.startswith(b"SQLite format 3\0"):
        return "sqlite"
    return "duckdb" if start[8:12] == b"DUCK" and b"\0" in start[12:16] else None


def has_journal(path: str) -> bool:
    """Whether a database has changes that are not in its file. They may show without any file changing again."""
    if system_of(path) is None:
        return False
    journals = (Path(f"{Path(path).resolve()}{suffix}") for suffix in _JOURNALS)
    with suppress(FileNotFoundError):
        return any(journal.exists() and journal.stat().st_size for journal in journals)
    return True  # One has just been removed, so somebody is writing.
