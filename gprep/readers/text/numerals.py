"""Parsing lines of plain decimal numbers, which is nearly all that OGB's gigabytes of CSV hold.

The starts of the cells are found first, 64 bytes at a time, so that no cell has to wait for the one before it. Short
cells are then read four at a time, and others one by one.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gprep.engine.jit import bare
from gprep.readers.blocks import PADDING
from gprep.readers.text.lanes import CELLS, separators, short_cells

U = np.uint64
_LINE_FEED, _RETURN, _MINUS, _PLUS, _POINT, _E, _ZERO = b"\n\r-+.e0"
_TENS = 10 ** np.arange(20, dtype=np.uint64)
# A whole number up to 2**53, times or over one of these, is rounded once and so is exact (Clinger, 1990).
_EXACT_TENS = np.array([float(10**power) for power in range(23)])
# This much text and the starts of its cells stay in the nearest cache.
_WINDOW = 8 << 10


def parse_numbers(text: np.ndarray, width: int, out: np.ndarray) -> int:
    """Fill `out` from lines of `width` cells, and return the number of values.

    `text` has as many bytes as `PADDING` after its last line feed, and they may be any. The result is -1 if a cell
    cannot be converted exactly, so no value is ever another than a general parser gives.
    """
    return _parse(text, width, out, out.dtype.kind == "i", np.zeros(_WINDOW + 64, np.uint32))


@bare
def _parse(text: np.ndarray, width: int, out: np.ndarray, integers: bool, starts: np.ndarray) -> int:
    size, done, lines, line_end = len(text) - len(PADDING), 0, 0, width
    for window in range(0, size, _WINDOW):
        cells, feeds = _find_starts(text, window, min(window + _WINDOW, size), starts)
        while line_end <= done + cells:
            if text[U(starts[U(line_end - done)]) - U(1)] != _LINE_FEED:
                return -1
            line_end += width
        if done + cells > len(out):  # Some cells are empty.
            return -1
        for first in range(0, cells, CELLS):
            last = min(first + CELLS, cells)
            if last - first == CELLS and short_cells(text, starts, first, out, done + first):
                continue
            for cell in range(U(first), U(last)):
                start, stop = U(starts[cell]), U(starts[cell + U(1)]) - U(1)
                stop -= U(stop > start and text[stop] == _LINE_FEED and text[stop - U(1)] == _RETURN)
                if not _any_cell(text, start, stop, integers, out, U(done) + cell):
                    return -1
        starts[0], done, lines = starts[cells], done + cells, lines + feeds
    return done if done == lines * width else -1


@bare
def _find_starts(text: np.ndarray, first: int, last: int, starts: np.ndarray) -> tuple[int, int]:
    """Fill `starts[1:]` with the places after the commas and line feeds in [first, last). Counts all, and the feeds."""
    cells, lines = U(0), U(0)
    for chunk in range(first, last, 64):
        found, count, feeds = separators(text.ctypes.data + U(chunk), ~U(0) >> U(max(chunk + 64 - last, 0)))
        for group in range(0, count, 8):  # Always eight, since a loop of varying length is mispredicted.
            for place in range(8):
                starts[cells + U(group + place + 1)] = U(chunk + 1) + trailing_zeros(found)
                found &= found - U(1)
        cells, lines = cells + U(count), lines + U(feeds)
    return np.int64(cells), np.int64(lines)  # type: ignore[return-value]


@bare
def _any_cell(text: np.ndarray, at: np.uint64, stop: np.uint64, integer: bool, out: np.ndarray, to: np.uint64) -> bool:
    negative = text[at] == _MINUS
    at += U(negative)
    if not integer:
        number = _any_decimal(text, at, stop)
        out[to] = -number if negative else number
        return number >= 0
    value, length = _sixteen_digits(text, at)
    out[to] = -np.int64(value) if negative else np.int64(value)
    padded = text[at] == _ZERO and length > 1  # 07 may be a name rather than a number.
    return length > 0 and not padded and at + length == stop


@bare
def _any_decimal(text: np.ndarray, at: np.uint64, stop: np.uint64) -> float:
    """The number, with no sign, in [at, stop). It is -1 if there is none, or if it would have to be rounded twice."""
    value, length = _sixteen_digits(text, at)
    at, decimals = at + length, U(0)
    if text[at] == _POINT:
        fraction, decimals = _sixteen_digits(text, at + U(1))
        value = value * _TENS[decimals] + fraction
        at += U(1) + decimals
    power = -np.int64(decimals)
    if text[at] | 32 == _E:
        sign = text[at + U(1)]
        at += U(1) + U((sign == _MINUS) | (sign == _PLUS))
        exponent, exponent_length = _eight_digits(text, at)
        if exponent_length == 0:
            return -1.0
        power += -np.int64(exponent) if sign == _MINUS else np.int64(exponent)
        at += exponent_length
    if length == 0 or at != stop or length + decimals > 19 or value > U(1 << 53) or abs(power) > 22:
        return -1.0
    whole = np.float64(np.int64(value))
    return whole / _EXACT_TENS[U(-power)] if power <= 0 else whole * _EXACT_TENS[U(power)]


@bare
def _eight_digits(text: np.ndarray, at: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The value and the length of the run of digits, up to eight, that starts at `at`."""
    word = U(0)
    for byte in range(8):  # The compiler makes one load of this.
        word |= U(text[at + U(byte)]) << U(8 * byte)
    digits = word - U(0x3030303030303030)
    length = U(trailing_zeros((digits | word + U(0x4646464646464646)) & U(0x8080808080808080))) >> U(3)
    half_shift = U(32) - (length << U(2))  # Twice, since a shift by 64 is undefined.
    digits = digits << half_shift << half_shift
    digits = (digits * U(2561)) >> U(8) & U(0x00FF00FF00FF00FF)
    digits = (digits * U(6553601)) >> U(16) & U(0x0000FFFF0000FFFF)
    return (digits * U(42949672960001)) >> U(32), length


@bare
def _sixteen_digits(text: np.ndarray, at: np.uint64) -> tuple[np.uint64, np.uint64]:
    high, high_length = _eight_digits(text, at)
    low, low_length = _eight_digits(text, at + U(8))
    goes_on = high_length >> U(3)
    return high * _TENS[low_length * goes_on] + low * goes_on, high_length + low_length * goes_on
