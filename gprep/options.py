"""How an option is declared, once, for Python, the command line and recipes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from types import UnionType
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin

from gprep.errors import UsageError

EXAMPLE = "Example: "
"""Starts the last paragraph of a step's docstring, which is for the command alone."""


@dataclass(frozen=True)
class Option:
    """What the name, type and default of a field leave unsaid. It goes in the field's `Annotated` type."""

    help: str
    metavar: str | None = None
    _: KW_ONLY
    default: str = ""
    """The default in words, where its value says too little."""
    in_python: str = ""
    """What the function's docstring adds to `help`."""
    flag: str | None = None
    """By default, the field's name with dashes."""
    repeat: bool = False
    """The flag is given once for each item. The field gets a tuple, even where Python gives one string."""
    empty_flag: tuple[str, str] | None = None
    """Another flag, with its help, that gives no items where the default is None."""
    positional: bool = False
    """Python may leave out the keyword."""
    path: bool = False
    """Text is the path of a file, which in a recipe is relative to the recipe's folder."""
    least: int | None = None
    """It is a whole number from this to `most`."""
    most: int | None = None
    parse: Callable[[Any], Any] | None = None
    """The value that the flag's text stands for, or all its texts if it repeats."""
    convert: Callable[[Any], Any] | None = None
    """The field's value, from whatever else but None a caller may give."""


Use = Literal["import", "append", "attach", "smiles", "toml"]
"""A way to read a user's files: by that command, as molecules, or by a spec in a file."""
ALL_USES: tuple[Use, ...] = ("append", "attach", "smiles", "toml")


@dataclass(frozen=True)
class Scope:
    """Where an option for reading files applies. It goes beside its `Option`."""

    to: Literal["every", "edges", "nodes", "nodes or edges", "graphs or nodes", "spec"] | None = None
    """Which of several tables the flag describes: of two, the first that there is. A lone table gets all but the
    keys that only a whole spec has."""
    _: KW_ONLY
    also: tuple[Use, ...] = ()
    """Its uses besides "import"."""
    formats: tuple[str, ...] = ()
    """It describes the layout of one file, of such a format. Others refuse it, and only such files repeat it."""
    helps: Mapping[Use, str] = field(default_factory=dict)
    """For the uses in which it means something else."""


@dataclass(frozen=True)
class Parameter:
    """A field of a step, or a keyword of a function."""

    name: str
    type: Any
    option: Option
    default: Any = None

    @classmethod
    def of(cls, name: str, annotation: Any, default: Any = None) -> Self:
        kind, *extras = get_args(annotation) if get_origin(annotation) is Annotated else [annotation]
        return cls(name, kind, next((extra for extra in extras if isinstance(extra, Option)), Option("")), default)

    @property
    def flag(self) -> str:
        return self.option.flag or f"--{self.name.replace('_', '-')}"

    @property
    def choices(self) -> tuple[Any, ...]:
        """The values of a Literal, also of one within a union or a sequence."""
        return _literals(self.type)

    @property
    def is_switch(self) -> bool:
        return self.type in (bool, bool | None)

    @property
    def is_mapping(self) -> bool:
        return self.takes(Mapping) or self.takes(dict)

    def takes(self, kind: Any) -> bool:
        """Whether its type is `kind`, or a union with it."""
        members = get_args(self.type) if get_origin(self.type) in (Union, UnionType) else [self.type]
        return kind in [get_origin(member) or member for member in members]


def keys_of(options: Any) -> list[Parameter]:
    """Those of a TypedDict."""
    return [Parameter.of(name, annotation) for name, annotation in options.__annotations__.items()]


def assignments(texts: Sequence[str]) -> dict[str, str]:
    """The mapping that a repeated flag stands for."""
    if wrong := [text for text in texts if "=" not in text]:
        raise UsageError(f"{wrong[0]!r} is not of the form NAME=VALUE.")
    return dict(text.split("=", 1) for text in texts)


def _literals(kind: Any) -> tuple[Any, ...]:
    if get_origin(kind) is Literal:
        return get_args(kind)
    return tuple(dict.fromkeys(value for inner in get_args(kind) for value in _literals(inner)))
