"""Conditions such as `year < 2018 and country in (DE, FR)`, parsed into a tree. Nothing in one is run as code."""

import operator
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NoReturn

import numpy as np

from gprep.errors import UsageError, unknown
from gprep.format.categories import name_blocks
from gprep.format.column import ColumnReader
from gprep.format.manifest import Span
from gprep.model.times import lacks_time
from gprep.ops.choosing import width_of
from gprep.ops.times import check_comparable, parse_date

_TOKEN = re.compile(r"""\s*("[^"]*"|'[^']*'|[<>=!]=|[<>=(),]|[^\s<>=!(),"']+|\S)""")
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    **{"=": operator.eq, "==": operator.eq, "!=": operator.ne},
}
_MAX_DEPTH = 50
_BOOLEANS = {"true": 1, "false": 0}
# Times in seconds lie below this. As microseconds, it is the second day of 1970.
_SMALL_TIME = 10**11
_SAMPLE = 1024

Test = Callable[[Span], np.ndarray]


@dataclass(frozen=True)
class Comparison:
    """True where the attribute stands in this relation to any of `values`."""

    name: str
    relation: str
    values: tuple[str, ...]

    def names(self) -> Iterator[str]:
        yield self.name

    def bind(self, columns: Mapping[str, ColumnReader]) -> Test:
        column = columns[self.name]
        if column.encoding.kind == "string_list" or width_of(column) != 1:
            raise UsageError(f"{self.name!r} holds {column.encoding}, but a condition is on one value a row.")
        return _Compare(column, self.relation, [self._value(column, text) for text in self.values])

    def _value(self, column: ColumnReader, text: str) -> Any:
        categories = column.encoding.categories
        if categories and text not in categories and _OPERATORS[self.relation] in (operator.eq, operator.ne):
            raise unknown(f"category of {self.name!r}", text, categories)
        if categories or column.encoding.kind == "string":
            return text
        number = _number(text)
        date = parse_date(text) if number is None else None
        if number is None and date is None:
            holds = "dates" if column.encoding.time == "dates" else "numbers"
            raise UsageError(f"{self.name!r} holds {holds}, but {text!r} is neither a number nor an ISO date.")
        if date is None:
            check_comparable(np.array(number), None, [column], "The condition's value", self.name)
            return number
        check_comparable(np.array(date), "dates", [column], text, self.name)
        if column.encoding.time == "unknown" and _is_small(column):
            raise UsageError(f"{self.name!r} does not hold dates, which are microseconds since 1970. Give a number.")
        return date


@dataclass(frozen=True)
class Combination:
    word: str
    parts: tuple["Comparison | Combination", ...]

    def names(self) -> Iterator[str]:
        for part in self.parts:
            yield from part.names()

    def bind(self, columns: Mapping[str, ColumnReader]) -> Test:
        return _Combine(self.word, [part.bind(columns) for part in self.parts])


Condition = Comparison | Combination


@dataclass(frozen=True)
class _Compare:
    """A missing value passes no comparison."""

    column: ColumnReader
    relation: str
    values: list[Any]

    def __call__(self, span: Span) -> np.ndarray:
        rows = np.asarray(self.column.rows(*span)).reshape(-1)
        if self.column.encoding.categories:
            return self._by_code[rows]
        present = ~lacks_time(rows) if self.column.encoding.time else rows == rows
        return self._holds(rows.view(np.uint8) if rows.dtype == bool else rows) & present

    @cached_property
    def _by_code(self) -> np.ndarray:
        """Whether each of a category's names passes, and last that -1 does not."""
        blocks = name_blocks(self.column.encoding.categories)
        return np.concatenate([*(self._holds(np.asarray(names.unpack())) for names in blocks), [False]])

    def _holds(self, rows: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return reduce(operator.or_, (_OPERATORS[self.relation](rows, value) for value in self.values))


@dataclass(frozen=True)
class _Combine:
    word: str
    parts: list[Test]

    def __call__(self, span: Span) -> np.ndarray:
        if self.word == "not":
            return ~self.parts[0](span)
        return reduce(operator.and_ if self.word == "and" else operator.or_, (part(span) for part in self.parts))


def _is_small(column: ColumnReader) -> bool:
    first = np.asarray(column.rows(0, min(len(column), _SAMPLE)))
    first = first[~lacks_time(first)]
    return bool(first.size and np.abs(first).max() < _SMALL_TIME)


def _number(text: str) -> float | None:
    for parse in (_integer, float):
        with suppress(ValueError):
            return parse(text)
    return _BOOLEANS.get(text.lower())


def _integer(text: str) -> int:
    """Integers are compared exactly. NumPy refuses one of more than 64 bits, which is left to be read as a float."""
    if abs(number := int(text)) >> 64:
        raise ValueError(text)
    return number


def parse_condition(text: str) -> Condition:
    return _Parser(text).whole()


class _Parser:
    """`not` binds before `and`, and `and` before `or`."""

    def __init__(self, text: str) -> None:
        self._tokens = _TOKEN.findall(text)[::-1]

    def whole(self) -> Condition:
        condition = self._joined("or", 0)
        if self._tokens:
            self._fail('"and", "or" or the end')
        return condition

    def _joined(self, word: str, depth: int) -> Condition:
        parts: list[Condition] = []
        while not parts or self._accept(word):
            parts.append(self._joined("and", depth) if word == "or" else self._single(depth))
        return parts[0] if len(parts) == 1 else Combination(word, tuple(parts))

    def _single(self, depth: int) -> Condition:
        if depth > _MAX_DEPTH:
            raise UsageError(f"The condition is nested more than {_MAX_DEPTH} deep.")
        if self._accept("not"):
            return Combination("not", (self._single(depth + 1),))
        if self._accept("("):
            inner = self._joined("or", depth + 1)
            self._expect(")")
            return inner
        name = self._word("an attribute")
        if self._accept("not"):
            self._expect("in")
            return Combination("and", tuple(Comparison(name, "!=", (value,)) for value in self._list()))
        if self._accept("in"):
            return Comparison(name, "==", self._list())
        if not self._tokens or self._tokens[-1] not in _OPERATORS:
            self._fail(f"one of {' '.join(_OPERATORS)} in")
        return Comparison(name, self._tokens.pop(), (self._word("a value"),))

    def _list(self) -> tuple[str, ...]:
        self._expect("(")
        values = [self._word("a value")]
        while self._accept(","):
            values.append(self._word("a value"))
        self._expect(")")
        return tuple(values)

    def _word(self, what: str) -> str:
        if not self._tokens or self._tokens[-1] in (*_OPERATORS, *"(),!'\""):
            self._fail(what)
        word = self._tokens.pop()
        return word[1:-1] if word[0] in "'\"" else word

    def _accept(self, token: str) -> bool:
        found = bool(self._tokens) and self._tokens[-1].lower() == token
        if found:
            self._tokens.pop()
        return found

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            self._fail(f'"{token}"')

    def _fail(self, expected: str) -> NoReturn:
        found = f"has {self._tokens[-1][:40]!r}" if self._tokens else "ends"
        raise UsageError(
            f"The condition {found} where {expected} should come. An example: year < 2018 and city in (Oslo, 'St Ives')"
        )
