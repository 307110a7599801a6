"""Naming an option in a message as the caller spells it: a flag, a keyword, or a key of a recipe.

Every message is written, and stored, with flags. A flag that has a value goes in backticks with it, and the value is
quoted as for a shell: "Pass --relabel, or `--reduce w=sum`." A public function respells those, and the flags of
its own parameters, as the message leaves it. Text in quotes, the caller's arguments and whole commands
stay as they are.
"""

import functools
import inspect
import json
import logging
import os
import re
import shlex
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, ParamSpec, TypeVar, Unpack, get_args, get_origin

from gprep.errors import GprepError, GprepWarning
from gprep.options import Parameter, keys_of
from gprep.progress import log

P = ParamSpec("P")
R = TypeVar("R")
Spell = Callable[[str], str]

_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)"""
_WITH_VALUES = r"`(?P<words>--[a-z][^`]*)`"
_COMMAND = r"`[^`]*`"
_FLAG = r"(?<![^\s(])(?P<flag>--[a-z][a-z0-9-]*)(?=[.,:;)]*(?:\s|$))"
_NO_VALUE = object()

_spellings: ContextVar[tuple[Spell, ...]] = ContextVar("spellings", default=())
"""Those of the calls under way, innermost first."""


def as_flags(message: str) -> str:
    """For the command line."""
    return _replace(message, lambda words: words)


@dataclass(frozen=True)
class Keywords:
    """Spells the flags of some parameters as Python's keywords, or as the keys of a TOML file."""

    parameters: Callable[[], Iterable[Parameter]]
    """Asked for only once a message has a flag."""
    arguments: Iterable[Any] = ()
    """What the caller gave. A message may cite any of it without quotes, as it does a path."""
    toml: bool = False

    def __call__(self, message: str) -> str:
        return _replace(message, self._spell, _texts(self.arguments)) if "--" in message else message

    def _spell(self, text: str) -> str | None:
        """None if it is no option that we know of."""
        try:
            words = shlex.split(text)
        except ValueError:
            return None
        flags, values = dict(_flags(self.parameters())), dict[str, Any]()
        while words:
            flag = words.pop(0)
            if flag in flags:
                parameter, value = flags[flag]
            elif words and flag.startswith("--"):  # It is advice for another call, such as the import.
                parameter, value = Parameter.of(flag[2:].replace("-", "_"), str), _NO_VALUE
            else:
                return None
            if value is _NO_VALUE and words:
                value = _value(parameter, words.pop(0))
            if isinstance(value, dict):
                value = values.get(parameter.name, {}) | value
            values[parameter.name] = value
        return f"`{', '.join(self._assignment(name, value) for name, value in values.items())}`"

    def _assignment(self, name: str, value: Any) -> str:
        if value is _NO_VALUE:
            return name
        if self.toml:
            return f"{name} = {json.dumps(value, ensure_ascii=False, separators=(', ', ' = '))}"
        return f"{name}={value if isinstance(value, bool) else json.dumps(value, ensure_ascii=False)}"


@contextmanager
def spelling(spell: Spell) -> Iterator[None]:
    """Respell the errors, warnings and notes that leave the statement."""
    token = _spellings.set((spell, *_spellings.get()))
    try:
        yield
    except GprepError as error:
        error.args = (spell(str(error)), *error.args[1:])
        raise
    finally:
        _spellings.reset(token)


def public(function: Callable[P, R], declared: Sequence[Parameter] = ()) -> Callable[P, R]:
    """A function whose messages name its keywords, unless the command line has called it.

    `declared` are those of its parameters of which more is known than the signature says.
    """

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if as_flags in _spellings.get():
            return function(*args, **kwargs)
        with spelling(Keywords(lambda: [*_parameters(function), *declared], [*args, *kwargs.values()])):
            return function(*args, **kwargs)

    return call


def _parameters(function: Callable[..., Any]) -> Iterator[Parameter]:
    """With the keys of its `**options: Unpack[...]`."""
    for parameter in inspect.signature(function).parameters.values():
        if get_origin(parameter.annotation) is Unpack:
            yield from keys_of(get_args(parameter.annotation)[0])
        else:
            yield Parameter.of(parameter.name, parameter.annotation)


def spelt(message: str) -> str:
    """As the present caller would have it."""
    for spell in _spellings.get():
        message = spell(message)
    return message


def warn(message: str) -> None:
    """Give a GprepWarning, as from the line that called gprep."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("gprep", "contextlib"):
        frame, level = frame.f_back, level + 1
    warnings.warn(spelt(message), GprepWarning, stacklevel=level)


def _spell_note(record: logging.LogRecord) -> bool:
    record.msg, record.args = spelt(record.getMessage()), ()
    return True


log.addFilter(_spell_note)


def _replace(message: str, spell: Callable[[str], str | None], kept: Iterable[str] = ()) -> str:
    def replacement(match: re.Match[str]) -> str:
        words = match["words"] or match["flag"]
        return (words and spell(words)) or match[0]

    return re.sub("|".join([*map(re.escape, kept), _QUOTED, _WITH_VALUES, _COMMAND, _FLAG]), replacement, message)


def _texts(arguments: Iterable[Any]) -> Iterator[str]:
    """The names and paths among them in which a flag could be seen."""
    for argument in arguments:
        if isinstance(argument, str | os.PathLike):
            yield from (part for part in PurePath(argument).parts if "--" in part)
        elif isinstance(argument, dict):
            yield from _texts([*argument, *argument.values()])
        elif isinstance(argument, list | tuple):
            yield from _texts(argument)


def _flags(parameters: Iterable[Parameter]) -> Iterator[tuple[str, tuple[Parameter, Any]]]:
    """Each flag, with its parameter and the value that it gives by itself."""
    for parameter in parameters:
        yield parameter.flag, (parameter, True if parameter.is_switch else _NO_VALUE)
        if parameter.is_switch:
            yield f"--no-{parameter.flag.removeprefix('--')}", (parameter, False)
        if parameter.option.empty_flag:
            yield parameter.option.empty_flag[0], (parameter, [])


def _value(parameter: Parameter, word: str) -> Any:
    if parameter.is_mapping and "=" in word:
        return dict([word.split("=", 1)])
    return int(word) if parameter.takes(int) and word.isdecimal() and word == str(int(word)) else word
