"""The rules for features and weights, which are the same for arrays and tensors."""

from collections.abc import Sequence

from gprep.errors import UsageError

FLOATS = ("float32", "float64", "float16", "bfloat16")


def check_features(shape: Sequence[int], dtype: str, matrix: tuple[int, int], conversion: str) -> None:
    if dtype not in FLOATS:
        raise UsageError(f"x has dtype {dtype}; expected one of {', '.join(FLOATS)}. Convert it with {conversion}.")
    if not shape or shape[0] != matrix[1]:
        raise UsageError(
            f"x has shape {tuple(shape)}; expected {matrix[1]:,} rows, one for each column of the "
            f"{matrix[0]:,} by {matrix[1]:,} matrix."
        )


def check_weight(shape: Sequence[int], dtype: str, num_entries: int) -> None:
    if not dtype.startswith(("float", "bfloat", "int", "uint", "bool")):
        raise UsageError(f"The weights have dtype {dtype}; expected real numbers.")
    if tuple(shape) != (num_entries,) and tuple(shape) != (num_entries, 1):
        raise UsageError(f"weight has shape {tuple(shape)}; expected ({num_entries},), one number for each edge.")
