"""What an attribute's numbers stand for. These records travel with its rows through every step."""

from typing import Literal

from msgspec import Struct

from gprep.model.names import EdgeType

Time = Literal["dates", "numbers", "unknown"]
"""Dates are microseconds since 1970, in UTC. Format versions 1 and 2 did not say which of the two a column holds."""

TimeUnit = Literal["s", "ms", "us", "ns"]
"""What a user's numbers count since 1970, if they stand for dates."""

Narrow = Literal["float16", "bfloat16", "int8"]
"""What floats can be cast to."""

MEAN = "mean"
"""As the `fill` of a scaling, each column's own."""

NO_TIME = -(2**63)
"""In a column of times, a row that has none. It is NumPy's NaT."""

SEPARATORS = "|;,"
BRACKETS = "[]"
"""The separator of names that come as a list: one of Parquet's, or one in text as Python, JSON or SQL writes it."""


class Feature(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One column of "feat": the table's column `source`, the value at `index` of it, or a 1 where it is `category`.

    A column without a name is known by its position. If its cells list several categories, `separator` is the
    character between them, or `BRACKETS`.
    """

    source: str | int
    index: int | None = None
    category: str | None = None
    separator: str | None = None

    @property
    def key(self) -> tuple[str | int, int | None, str | None]:
        """What makes it the same column as one that another table gives."""
        return self.source, self.index, self.category

    @property
    def name(self) -> str | int:
        if self.category is not None:
            return f"{self.source}={self.category}"
        return self.source if self.index is None else f"{self.source}[{self.index}]"


class Scaling(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What one `normalize` did to the first `width` values of each row. Later columns were attached since.

    `cast` is what the values had been cast to before.
    """

    method: Literal["standard", "l1", "l2"]
    width: int
    fill: float | str | None = None
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    cast: Narrow | None = None


class Propagation(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The node attribute `source`, multiplied `hop` times by the normalised adjacency of `edge_type`.

    By then the source had had its first `source_scalings` scalings, and was cast to `source_cast`. The weight had had
    `weight_scalings`.
    """

    source: str
    edge_type: EdgeType
    hop: int
    norm: Literal["sym", "row"]
    self_loops: bool
    weight: str | None = None
    source_scalings: int = 0
    source_cast: Narrow | None = None
    weight_scalings: int = 0
