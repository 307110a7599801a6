"""Which failures may pass, and how long to wait for that."""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime

from gprep.errors import DownloadError
from gprep.progress import log

ATTEMPTS = 8
# A server that has never answered is more likely mistyped or out of reach than about to come back.
ATTEMPTS_UNREACHED = 3
FIRST_DELAY = 0.25
LONGEST_RETRY_AFTER = 900


class NetworkError(DownloadError):
    """The server did not deliver. The message is the cause alone, with no URL."""


class Transient(NetworkError):
    """A failure that another attempt may not meet."""

    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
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
            raise NetworkError(f"{error} and asks for a wait of {error.retry_after / 60:,.0f} minutes")
        if attempts is not None and self._failures >= attempts:
            raise NetworkError(f"{error} (tried {self._failures} times)")
        # Jitter keeps connections, and the jobs of a cluster, from all coming back at once.
        delay = FIRST_DELAY * 2 ** (min(self._failures, ATTEMPTS) - 1) * random.uniform(1, 1.25)
        delay = max(delay, error.retry_after)
        log.info("Trying again in %.1f s: %s", delay, error)
        self._sleep(delay)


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
