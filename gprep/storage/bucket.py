"""Objects in S3 or Google Cloud Storage, through fsspec, whose clients do their own retrying."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from gprep.errors import GprepError, StorageError, UsageError
from gprep.model.indexing import spans
from gprep.optional import require
from gprep.storage.store import RemoteFile, Reply, Store, Version
from gprep.storage.urls import redact, without_user

CONNECTIONS = 16
BUCKETS = {"s3": ("s3fs", "s3"), "s3a": ("s3fs", "s3"), "gs": ("gcsfs", "gcs"), "gcs": ("gcsfs", "gcs")}
"""For each scheme, the module that serves it and the extra that brings that."""
# In a bucket, any other question mark is a wildcard.
_QUERY = re.compile(r"\?[\w.-]+=")
_NO_KEYS = {"NoCredentialsError", "PartialCredentialsError", "CredentialRetrievalError", "DefaultCredentialsError"}
_KEYS = {
    "s3fs": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
    "gcsfs": "GOOGLE_APPLICATION_CREDENTIALS",
}
_REFUSED = (401, 403)


class Bucket(Store):
    """A store that can also be listed and written. Threads share its client, so it is its own connection."""

    chunk_bytes = 48 << 20

    def __init__(self, url: str) -> None:
        scheme, _, path = url.partition(":")
        scheme, self._path = scheme.lower(), path.strip("/")
        self.url = f"{scheme}://{self._path}"
        if without_user(self.url) != self.url or _QUERY.search(self.url):
            raise UsageError(
                f"{redact(self.url)} was given with credentials or a query. Put them in the environment, and give a "
                "signed URL in its https:// form."
            )
        self._module, extra = BUCKETS[scheme]
        require(self._module, extra)
        with self._explained("reach"):
            self._fs = _client(scheme, self._module)

    def look(self, name: str) -> Version | None:
        with self._explained("read", name):
            try:
                facts = self._fs.info(self._key(name))
            except FileNotFoundError:
                self._check_bucket()
                return None
        return _version(facts) if facts["type"] == "file" else None

    def list(self) -> dict[str, Version]:
        """Every object below the URL, at any depth."""
        found: dict[str, Any] = {}
        with self._explained("list"):
            with suppress(FileNotFoundError):
                found = self._fs.find(self._path, detail=True)
            if not found:
                self._check_bucket()
        top = f"{self._path}/"
        files = (key for key in found if key.startswith(top) and found[key]["type"] == "file")
        return {key.removeprefix(top): _version(found[key]) for key in files if not key.endswith("/")}

    def read(self, name: str, start: int | None = None, stop: int | None = None) -> bytes:
        with self._explained("read", name):
            return self._fs.cat_file(self._key(name), start=start, end=stop)

    def read_range(self, name: str, start: int, stop: int) -> bytes:
        data = self.read(name, start, stop)
        if len(data) != stop - start:
            raise StorageError(f"{self.shown(name)} was truncated or replaced: it does not have {stop:,} bytes.")
        return data

    def connect(self) -> nullcontext["Bucket"]:
        return nullcontext(self)

    def open(self, file: RemoteFile, start: int, stop: int | None, held: Version | None) -> nullcontext[Reply]:
        """The version is taken on trust. Afterwards the caller checks a digest, or looks at the object again."""
        if held != file.version:
            start = 0
        pieces = spans(stop or file.version.size or 0, self.chunk_bytes, start)
        return nullcontext(Reply(file.version, start, True, (self.read_range(file.name, *piece) for piece in pieces)))

    def piece_bytes(self, missing: int, connections: int) -> int:
        return self.chunk_bytes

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
        return f"{self._path}/{name}" if name else self._path

    def _check_bucket(self) -> None:
        bucket = self._path.partition("/")[0]
        try:
            with suppress(PermissionError):  # Keys may be good for one prefix alone.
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
            raise StorageError(f"Cannot {verb} {self.shown(name)}: {_cause_of(error, self._module)}.") from None


def _client(scheme: str, module: str) -> Any:
    """A new one each time, since a cached one would keep old keys and listings, and none survives a fork."""
    import fsspec

    options: dict[str, Any] = {"skip_instance_cache": True, "use_listings_cache": False}
    if module == "s3fs":
        own = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        options["config_kwargs"] = {"max_pool_connections": 2 * CONNECTIONS} | own
    return fsspec.filesystem(scheme, **options)


def _version(facts: dict[str, Any]) -> Version:
    return Version(facts["size"], facts.get("ETag") or facts.get("etag"))


def _callback(advance: Callable[[int], object]) -> Any:
    from fsspec.callbacks import Callback

    reported = 0

    def report(size: int | None, done: int, **more: Any) -> None:
        """s3fs counts each part and gcsfs sets the total so far. Both end in this hook."""
        nonlocal reported
        amount, reported = done - reported, done
        advance(amount)

    return Callback(hooks={"report": report})


def _cause_of(error: BaseException, module: str) -> str:
    """Why the client in `module` failed, in words that never quote it: its messages hold URLs and keys."""
    chain = [error]
    while (earlier := chain[-1].__cause__) and earlier not in chain:
        chain.append(earlier)
    kinds = " ".join(type(link).__name__ for link in chain)
    if _NO_KEYS & set(kinds.split()):
        return f"no credentials were found. Set {_KEYS[module]}"
    if "ProfileNotFound" in kinds:
        return "the profile that AWS_PROFILE names does not exist"
    if "ParamValidationError" in kinds:
        return "that is not a valid name for a bucket or an object"
    status, answer = next(filter(None, map(_answer, chain)), (None, None))
    if status in _REFUSED or (answer and isinstance(error, PermissionError)):
        return f"access was refused ({answer}). Check {_KEYS[module]}"
    if status == 404 or (isinstance(chain[-1], FileNotFoundError) and not chain[-1].filename):
        return "there is no such object"
    if answer:
        return f"the server answered {answer}"
    if "SSL" in kinds or "Certificate" in kinds:
        return "TLS failed. Check the server's certificate"
    if any(word in kinds for word in ("Connect", "Timeout", "Payload", "Incomplete", "Stream", "HTTPClient")):
        return "the connection failed or was dropped. Run the command again to continue"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    return f"the client failed with {type(chain[-1]).__name__}"


def _answer(error: BaseException) -> tuple[int | None, str] | None:
    """The HTTP status and the server's word for it, wherever botocore and gcsfs keep them."""
    if isinstance(response := getattr(error, "response", None), dict) and "Error" in response:
        status, code = response.get("ResponseMetadata", {}).get("HTTPStatusCode"), response["Error"].get("Code", "")
        return status, code if code.isalpha() else f"HTTP {status}"
    if type(error) is OSError and str(error).startswith("Forbidden"):  # All that gcsfs says of a 403.
        return 403, "HTTP 403"
    status = getattr(error, "status", None) or getattr(error, "code", None)
    return (status, f"HTTP {status}") if isinstance(status, int) else None
