"""Which failures may pass, and how long to wait for that.

`urllib3.Retry` would not do. It cannot continue a body, its sleep cannot be interrupted, and it logs the URL's query.
"""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import TypeVar

from gprep.errors import StorageError
from gprep.progress import log

T = TypeVar("T")

ATTEMPTS = 8
# A server that has never answered is more likely mistyped or out of reach than about to come back.
ATTEMPTS_UNREACHED = 3
FIRST_DELAY = 0.25
LONGEST_RETRY_AFTER = 900


class NetworkError(StorageError):
    """The server did not deliver. `url` is safe to show."""

    def __init__(self, url: str, cause: str) -> None:
        super().__init__(url, cause)
        self.url, self.cause = url, cause

    def __str__(self) -> str:
        return f"Cannot download {self.url}: {self.cause}."


class Transient(NetworkError):
    """A failure that another attempt may not meet."""

    def __init__(self, url: str, cause: str, retry_after: float = 0) -> None:
        super().__init__(url, cause)
        self.retry_after = retry_after


class Unreachable(Transient):
    """No answer came."""


class Changed(Transient):
    """The reply does not continue the bytes already held, so the download must start again."""


class Backoff:
    """Counts one connection's failures in a row, and sleeps twice as long after each."""

    def __init__(self, sleep: Callable[[float], object] = time.sleep) -> None:
        self._sleep = sleep
        self._failures = 0

    def reset(self) -> None:
        self._failures = 0

    def wait(self, error: Transient, attempts: int | None) -> None:
        """Sleep before the next attempt, or give up if this was the last of `attempts`."""
        self._failures += 1
        if error.retry_after > LONGEST_RETRY_AFTER:
            raise NetworkError(error.url, f"{error.cause} and asks for a wait of {error.retry_after / 60:,.0f} minutes")
        if attempts is not None and self._failures >= attempts:
            raise NetworkError(error.url, f"{error.cause} (tried {self._failures} times)")
        # Jitter keeps connections, and the jobs of a cluster, from all coming back at once.
        delay = FIRST_DELAY * 2 ** (min(self._failures, ATTEMPTS) - 1) * random.uniform(1, 1.25)
        delay = max(delay, error.retry_after)
        log.info("Trying again in %.1f s: %s", delay, error.cause)
        self._sleep(delay)


def retried(request: Callable[[], T]) -> T:
    """For a small request, which has no progress to keep."""
    backoff = Backoff()
    while True:
        try:
            return request()
        except Transient as error:
            backoff.wait(error, ATTEMPTS_UNREACHED)


def parse_retry_after(value: str, server_date: str) -> float:
    """Seconds to wait. A date is taken against the server's own clock, since ours may differ from it."""
    if value.strip().isdecimal():
        return float(value)
    return max((_timestamp(value) or 0) - (_timestamp(server_date) or time.time()), 0)


def _timestamp(date: str) -> float | None:
    with suppress(ValueError, OverflowError):
        moment = parsedate_to_datetime(date)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None
