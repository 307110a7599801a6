"""TOML files that users write: recipes and specs."""

import re
import tomllib
from itertools import accumulate
from pathlib import Path
from typing import Any

import msgspec

from gprep.errors import UsageError, unknown

MAX_BYTES = 256 << 10
# tomllib has no limits of its own. It recurses into lists, and takes quadratic time over a dotted key.
MAX_DEPTH = 64
MAX_DOTS = 200


def read_toml(path: Path) -> dict[str, Any]:
    """Its errors do not name the file."""
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UsageError(f"it is longer than {MAX_BYTES >> 10} KiB, which is the limit.")
        text = data.decode("utf-8-sig")
        for number, line in enumerate(text.split("\n"), 1):
            if line.count(".") > MAX_DOTS:
                raise UsageError(f"line {number} has more than {MAX_DOTS} dots, which is the limit for a line.")
        depths = accumulate(1 if bracket in "[{" else -1 for bracket in re.findall(r"[\[\]{}]", text))
        if max(depths, default=0) > MAX_DEPTH:
            raise RecursionError
        return tomllib.loads(text)
    except RecursionError as error:
        raise UsageError(f"its brackets are nested more than {MAX_DEPTH} deep, which is the limit.") from error
    except OSError as error:
        raise UsageError(f"it cannot be read: {error.strerror}.") from error
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise UsageError(str(error)) from error


def checked(fields: Any, kind: Any, where: str) -> Any:
    """A TOML table as `kind`, a Struct or a TypedDict, with a suggestion for a misspelt key."""
    known = getattr(kind, "__struct_fields__", kind.__annotations__)
    try:
        if isinstance(fields, dict) and (stray := [key for key in fields if key not in known]):
            raise unknown("setting", stray[0], known)
        return msgspec.convert(fields, kind)
    except (msgspec.ValidationError, UsageError) as error:
        raise UsageError(f"in {where}: {error}") from error
