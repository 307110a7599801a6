"""Parsing lines of plain decimal numbers, which is nearly all that OGB's gigabytes of CSV hold.

Digits are converted eight at a time within one 64-bit word, with no branch on how many there are. A text must end
with a line feed and then `PADDING`. A kernel fills `out` and returns the number of values, or returns -1 on meeting
anything that it cannot convert exactly; so it never gives another value than a general parser does.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gprep.kernels.cpu.jit import jit

PADDING = bytes(24)

U = np.uint64
_COMMA, _LINE_FEED, _RETURN, _MINUS, _PLUS, _POINT, _E, _ZERO = b",\n\r-+.e0"
_TENS = 10 ** np.arange(20, dtype=np.uint64)
# A whole number up to 2**53, times or over one of these, is rounded once and so is exact (Clinger, 1990).
_EXACT_TENS = np.array([float(10**power) for power in range(23)])


@jit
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


@jit
def _sixteen_digits(text: np.ndarray, at: np.uint64) -> tuple[np.uint64, np.uint64]:
    high, high_length = _eight_digits(text, at)
    low, low_length = _eight_digits(text, at + U(8))
    goes_on = high_length >> U(3)
    return high * _TENS[low_length * goes_on] + low * goes_on, high_length + low_length * goes_on


@jit
def _after_cell(text: np.ndarray, at: np.uint64, last: bool) -> np.uint64:
    """Where the next cell starts, or 0 if this one does not end here as it should."""
    if last and text[at] == _RETURN:
        at += U(1)
    return at + U(1) if text[at] == (_LINE_FEED if last else _COMMA) else U(0)


@jit
def parse_integers(text: np.ndarray, width: int, out: np.ndarray) -> int:
    at, end, count = U(0), U(len(text) - len(PADDING)), U(0)
    while at < end:
        for column in range(width):
            negative = text[at] == _MINUS
            value, length = _sixteen_digits(text, at + U(negative))
            padded = (text[at + U(negative)] == _ZERO) & (length > 1)  # 07 may be a name rather than a number.
            at = _after_cell(text, at + U(negative) + length, column == width - 1)
            if length == 0 or at == 0 or padded:
                return -1
            out[count] = -np.int64(value) if negative else np.int64(value)
            count += U(1)
    return np.int64(count)  # type: ignore[return-value]


@jit
def parse_floats(text: np.ndarray, width: int, out: np.ndarray) -> int:
    at, end, count = U(0), U(len(text) - len(PADDING)), U(0)
    while at < end:
        for column in range(width):
            negative = text[at] == _MINUS
            at += U(negative)
            if text[at + U(1)] == _POINT and U(text[at]) - U(48) < U(10):
                value, length = U(text[at]) - U(48), U(1)
            else:
                value, length = _sixteen_digits(text, at)
            at += length
            decimals = U(0)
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
                    return -1
                power += -np.int64(exponent) if sign == _MINUS else np.int64(exponent)
                at += exponent_length
            at = _after_cell(text, at, column == width - 1)
            if length == 0 or at == 0 or length + decimals > 19 or value > U(1 << 53) or abs(power) > 22:
                return -1
            whole = np.float64(np.int64(value))
            number = whole / _EXACT_TENS[U(-power)] if power <= 0 else whole * _EXACT_TENS[U(power)]
            out[count] = number * (1.0 - 2.0 * negative)
            count += U(1)
    return np.int64(count)  # type: ignore[return-value]
