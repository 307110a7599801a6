"""The objects at or below one URL, through fsspec."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from gprep.errors import GprepError, StorageError, UsageError
from gprep.format.snapshot import PathLike
from gprep.format.urls import join, redact, scheme_of, without_user
from gprep.optional import require
from gprep.pipeline.remote.failures import cause_of

CONNECTIONS = 16
BUCKETS = {"s3": ("s3fs", "s3"), "s3a": ("s3fs", "s3"), "gs": ("gcsfs", "gcs"), "gcs": ("gcsfs", "gcs")}
"""For each scheme, the module that serves it and the extra that brings that."""
_WEB = dict.fromkeys(("http", "https"), ("aiohttp", "s3"))
# In a bucket, any other question mark is a wildcard.
_QUERY = re.compile(r"\?[\w.-]+=")
_STALL_SECONDS = 60


class Listing(NamedTuple):
    """What a server says of an object. `version` changes with its content. A web server may give neither."""

    size: int | None
    version: str | None


class Remote:
    """Names are relative to the URL, and "" is the object at the URL itself. `url` is safe to show and store."""

    def __init__(self, url: PathLike) -> None:
        scheme, clients = scheme_of(url), BUCKETS | _WEB
        if scheme not in clients:
            given = f"{scheme}://..." if scheme else repr(redact(os.fspath(url)))
            raise UsageError(f"{given} is not a URL that gprep can use. Give s3://BUCKET/PATH or gs://BUCKET/PATH.")
        self.is_web = scheme in _WEB
        path, mark, query = os.fspath(url).partition(":")[2].partition("?")
        # A signature may end in a slash.
        self._path = path.strip("/") + mark + query if self.is_web else (path + mark + query).strip("/")
        self._given = f"{scheme}://{self._path}"
        if not self._path:
            raise UsageError(f"{scheme}:// names no bucket or server.")
        if not self.is_web and (without_user(self._given) != self._given or _QUERY.search(self._given)):
            raise UsageError(
                f"{redact(self._given)} was given with keys or a query. Put keys in the environment, and give a "
                "signed URL in its https:// form."
            )
        self.url = redact(self._given) if self.is_web else self._given
        self._module, extra = clients[scheme]
        require(self._module, extra)
        with self._explained("reach"):
            self._fs = _client(scheme, self._module)

    def shown(self, name: str) -> str:
        return f"{self.url}/{name}" if name else self.url

    def look(self, name: str) -> Listing | None:
        """None if there is no such object."""
        with self._explained("read", name):
            try:
                facts = self._fs.info(self._key(name))
            except FileNotFoundError as error:
                # fsspec reports every failure of a web server as a missing file.
                if self.is_web and getattr(error.__cause__, "status", None) != 404:
                    raise
                self._check_bucket()
                return None
        return _listing(facts) if facts["type"] == "file" else None

    def list(self) -> dict[str, Listing]:
        """Every object below the URL, at any depth."""
        found: dict[str, Any] = {}
        with self._explained("list"):
            with suppress(FileNotFoundError):
                found = self._fs.find(self._path, detail=True)
            if not found:
                self._check_bucket()
        top = f"{self._path}/"
        files = (key for key in found if key.startswith(top) and found[key]["type"] == "file")
        return {key.removeprefix(top): _listing(found[key]) for key in files if not key.endswith("/")}

    def read(self, name: str, start: int | None = None, stop: int | None = None) -> bytes:
        with self._explained("read", name):
            return self._fs.cat_file(self._key(name), start=start, end=stop)

    def save(self, name: str, path: Path, advance: Callable[[int], object]) -> None:
        """Stream a whole object to a file, for a server that may not serve ranges."""
        with self._explained("read", name), path.open("wb") as file:
            self._fs.get_file(self._key(name), file, chunk_size=1 << 20, callback=_callback(advance))

    def create(self, name: str, content: bytes) -> bool:
        """Write an object, unless there is one of that name. The server decides, so of two rivals only one wins."""
        return self._created(name, lambda: self._fs.pipe_file(self._key(name), content, mode="create"))

    def upload(self, name: str, path: Path, part_bytes: int, lanes: int, advance: Callable[[int], object]) -> bool:
        """The same for a file, `lanes` parts at a time. The object appears whole or not at all."""
        options = {"mode": "create", "chunksize": part_bytes, "callback": _callback(advance)}
        if self._module == "s3fs":
            options["max_concurrency"] = lanes
        return self._created(name, lambda: self._fs.put_file(os.fspath(path), self._key(name), **options))

    def empty(self, name: str) -> None:
        with self._explained("write", name):
            self._fs.pipe_file(self._key(name), b"")

    def remove(self, name: str) -> None:
        with self._explained("remove", name), suppress(FileNotFoundError):
            self._fs.rm_file(self._key(name))

    def _created(self, name: str, write: Callable[[], object]) -> bool:
        with self._explained("write", name):
            try:
                write()
            except OSError:  # Servers word the refusal in several ways.
                if self.look(name) is None:
                    raise
                return False
        return True

    def _key(self, name: str) -> str:
        if self.is_web:
            return join(self._given, quote(name)) if name else self._given
        return f"{self._path}/{name}" if name else self._path

    def _check_bucket(self) -> None:
        bucket = self._path.partition("/")[0]
        try:
            with suppress(PermissionError):  # Keys may be good for one prefix alone.
                if not self.is_web:
                    self._fs.info(bucket)
        except FileNotFoundError:
            raise StorageError(f"Cannot reach {self.url}: there is no bucket {bucket!r}. Check its name.") from None

    @contextmanager
    def _explained(self, verb: str, name: str = "") -> Iterator[None]:
        try:
            yield
        except (GprepError, MemoryError):
            raise
        except Exception as error:
            # The clients' errors have no common base, and quote URLs with their signatures.
            raise StorageError(f"Cannot {verb} {self.shown(name)}: {cause_of(error, self._module)}.") from None


def _client(scheme: str, module: str) -> Any:
    """A new one each time, since a cached one would keep old keys and listings, and none survives a fork."""
    import fsspec

    options: dict[str, Any] = {"skip_instance_cache": True, "use_listings_cache": False}
    if module == "s3fs":
        own = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        options["config_kwargs"] = {"max_pool_connections": 2 * CONNECTIONS} | own
    elif module == "aiohttp":
        from aiohttp import ClientTimeout

        # By default a download may take five minutes in all, and a signature's escapes are rewritten.
        timeout = ClientTimeout(sock_connect=_STALL_SECONDS, sock_read=_STALL_SECONDS)
        options |= {"client_kwargs": {"timeout": timeout, "trust_env": True}, "encoded": True}
    return fsspec.filesystem(scheme, **options)


def _listing(facts: dict[str, Any]) -> Listing:
    versions = (facts[key] for key in ("ETag", "etag", "Last-Modified") if facts.get(key))
    return Listing(facts.get("size"), next(versions, None))


def _callback(advance: Callable[[int], object]) -> Any:
    from fsspec.callbacks import Callback

    reported = 0

    def report(size: int | None, done: int, **more: Any) -> None:
        """s3fs counts each part and gcsfs sets the total so far. Both end in this hook."""
        nonlocal reported
        amount, reported = done - reported, done
        advance(amount)

    return Callback(hooks={"report": report})
