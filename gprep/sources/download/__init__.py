"""Getting a zip archive from a server, over a network that may fail at any byte.

`obtain` decides, `transfer` or `bucket` moves the bytes, `verify` judges them and `ledger` knows which are gprep's own.
"""

from gprep.format.urls import redact
from gprep.sources.download.ledger import discard, reclaimable, recorded_sha256
from gprep.sources.download.obtain import download, probe
from gprep.sources.download.verify import file_sha256

__all__ = ["discard", "download", "file_sha256", "probe", "reclaimable", "recorded_sha256", "redact"]
