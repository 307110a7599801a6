"""What graphs must have in common to be collated or written together."""

from collections.abc import Collection
from typing import Any

import numpy as np

from gprep.errors import DataError
from gprep.model.names import Group, describe
from gprep.model.packed import Encoding, Packed

_NUMBERS = {"b": "booleans", "i": "integers", "u": "integers", "f": "floats"}


class Schema:
    """The types and attributes of the graphs seen so far. Within a kind of number, the widest dtype wins."""

    def __init__(self) -> None:
        self.encodings: dict[Group, dict[str, Encoding]] = {}
        # An attribute without rows is often written as [], whose dtype and width mean nothing.
        self._witnesses: dict[tuple[Group, str], int] = {}

    def admit(self, index: int, columns: dict[Group, dict[str, Packed]]) -> None:
        """Check the attributes of graph `index` against those before it."""
        if not self.encodings:
            for group, attributes in columns.items():
                self.encodings[group] = {name: rows.encoding for name, rows in attributes.items()}
        if columns.keys() != self.encodings.keys():
            raise _names_differ(columns, self.encodings, "type")
        for group, attributes in columns.items():
            known = self.encodings[group]
            if attributes.keys() != known.keys():
                raise _names_differ(attributes, known, f"{describe(group)} attribute")
            for name, rows in attributes.items():
                if rows.encoding != known[name]:
                    known[name] = self._merged(group, name, rows)
                if len(rows):
                    self._witnesses.setdefault((group, name), index)

    def _merged(self, group: Group, name: str, rows: Packed) -> Encoding:
        old, new = self.encodings[group][name], rows.encoding
        witness = self._witnesses.get((group, name))
        if not len(rows) and not new.shape:
            return old
        if witness is None and not old.shape:
            return new
        what, other = f"The {describe(group)} attribute {name!r}", f"graph {witness or 0}"
        if old.shape != new.shape and old.kind == new.kind:
            raise DataError(
                f"{what} has rows of shape {new.shape}, but {old.shape} in {other}. Pad or reshape them to one shape."
            )
        if old.kind == new.kind and (witness is None or not len(rows)):
            return new if len(rows) else old
        dtype = np.promote_types(old.dtype, new.dtype)
        if _kind(old) != _kind(new) or _kind(old) != _kind(old._replace(dtype=dtype.name)):
            raise DataError(f"{what} holds {_kind(new)} ({new}), but {_kind(old)} ({old}) in {other}. Convert one.")
        return old._replace(dtype=dtype.name)


def _kind(encoding: Encoding) -> str:
    if encoding.dtype == "object":
        return "strings" if encoding.kind == "string" else "lists of strings"
    if encoding.time == "dates":
        return "dates"
    return f"{encoding.kind} {_NUMBERS[np.dtype(encoding.dtype).kind]}"


def _names_differ(given: Collection[Any], known: Collection[Any], what: str) -> DataError:
    fix = f"Give every graph the same {what}s, empty where it has no rows."
    if missing := [name for name in known if name not in given]:
        return DataError(f"It lacks the {what} {missing[0]!r}, which graph 0 has. {fix}")
    extra = next(name for name in given if name not in known)
    return DataError(f"It has the {what} {extra!r}, which graph 0 lacks. {fix}")
