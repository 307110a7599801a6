"""The store that a URL names."""

import os

from gprep.errors import UsageError
from gprep.format.snapshot import PathLike
from gprep.storage.bucket import BUCKETS, Bucket
from gprep.storage.store import Store
from gprep.storage.urls import redact, scheme_of


def open_store(url: PathLike) -> Store:
    scheme, text = scheme_of(url), os.fspath(url)
    if scheme not in (*BUCKETS, "http", "https"):
        given = f"{scheme}://..." if scheme else repr(redact(text))
        raise UsageError(f"{given} is not a URL that gprep can use. Give s3://BUCKET/PATH or gs://BUCKET/PATH.")
    if not text.partition(":")[2].strip("/"):
        raise UsageError(f"{scheme}:// names no bucket or server.")
    if scheme in BUCKETS:
        return Bucket(text)

    from gprep.storage.web import Web

    # A signature may end in a slash.
    path, mark, query = text.partition(":")[2].partition("?")
    return Web(f"{scheme}://{path.strip('/')}{mark}{query}")
