"""Parsing lines of plain decimal numbers, which is nearly all that OGB's gigabytes of CSV hold.

The ends of the cells are found first, 64 bytes at a time, so that no cell has to wait for the one before it. A text
must end with a line feed and then `PADDING`. A kernel fills `out` and returns the number of values, or returns -1 on
meeting anything that it cannot convert exactly; so it never gives another value than a general parser does.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from gprep.engine.jit import bare

PADDING = bytes(64)

U = np.uint64
_I8, _I64 = ir.IntType(8), ir.IntType(64)
_COMMA, _LINE_FEED, _RETURN, _MINUS, _PLUS, _POINT, _E, _ZERO = b",\n\r-+.e0"
_TENS = 10 ** np.arange(20, dtype=np.uint64)
# A whole number up to 2**53, times or over one of these, is rounded once and so is exact (Clinger, 1990).
_EXACT_TENS = np.array([float(10**power) for power in range(23)])
# For 16 digits, by how many of them come before the point and by the sign.
_DIVISORS = np.outer(_EXACT_TENS[16:0:-1], [1, -1])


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


def parse_integers(text: np.ndarray, width: int, out: np.ndarray) -> int:
    return _parse(_integers, text, width, out)


def parse_floats(text: np.ndarray, width: int, out: np.ndarray) -> int:
    return _parse(_floats, text, width, out)


def _parse(kernel: Any, text: np.ndarray, width: int, out: np.ndarray) -> int:
    ends = np.empty(len(text), np.uint32)
    cells, lines = _find_ends(text, ends)
    return cells if cells == lines * width and kernel(text, ends[:cells], width, out) else -1


@bare
def _find_ends(text: np.ndarray, ends: np.ndarray) -> tuple[int, int]:
    """Fill `ends` with the places of the commas and line feeds. Returns how many there are, and how many lines."""
    cells, lines = U(0), U(0)
    for chunk in range(0, len(text) - len(PADDING), 64):
        found, count, feeds = _separators(text.ctypes.data + U(chunk))
        for first in range(0, count, 8):  # Always eight, since a loop of varying length is mispredicted.
            for place in range(8):
                ends[cells + U(first + place)] = U(chunk) + trailing_zeros(found)
                found &= found - U(1)
        cells, lines = cells + U(count), lines + U(feeds)
    return np.int64(cells), np.int64(lines)  # type: ignore[return-value]


@bare
def _integers(text: np.ndarray, ends: np.ndarray, width: int, out: np.ndarray) -> bool:
    start, last = U(0), U(width - 1)
    for cell in range(U(len(ends))):
        stop = U(ends[cell])
        if cell == last:
            stop, last = _line_end(text, stop), last + U(width)
        negative = text[start] == _MINUS
        first = start + U(negative)
        value, length = _eight_digits(text, first)
        if length == 8:
            value, length = _sixteen_digits(text, first)
        padded = (text[first] == _ZERO) & (length > 1)  # 07 may be a name rather than a number.
        if length == 0 or padded or first + length != stop:
            return False
        out[cell], start = -np.int64(value) if negative else np.int64(value), U(ends[cell]) + U(1)
    return True


@bare
def _floats(text: np.ndarray, ends: np.ndarray, width: int, out: np.ndarray) -> bool:
    start, last = U(0), U(width - 1)
    for cell in range(U(len(ends))):
        stop = U(ends[cell])
        if cell == last:
            stop, last = _line_end(text, stop), last + U(width)
        negative = U(text[start] == _MINUS)
        first, start = start + negative, U(ends[cell]) + U(1)
        digits, whole_digits, plain = _short_decimal(text.ctypes.data + first, stop - first)
        if plain:  # The digits are an even number below 2**54, so a float holds them exactly.
            out[cell] = np.float64(digits) / _DIVISORS[whole_digits, negative]
            continue
        number = _any_decimal(text, first, stop)
        if number < 0:
            return False
        out[cell] = -number if negative else number
    return True


@bare
def _line_end(text: np.ndarray, at: np.uint64) -> np.uint64:
    """Where a line's last cell ends, given its separator's place; or 0 if that is no line feed."""
    return at - U(at > 0 and text[at - U(1)] == _RETURN) if text[at] == _LINE_FEED else U(0)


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


@intrinsic
def _separators(typing: Any, address: Any) -> Any:
    """A bit for each of the 64 bytes at `address`, set for a comma or a line feed; their count; the line feeds'."""

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        text = _load(b, arguments[0], 64)
        commas, feeds = (b.icmp_unsigned("==", text, _each(text.type, byte)) for byte in (_COMMA, _LINE_FEED))
        found = b.bitcast(b.or_(commas, feeds), _I64)
        return context.make_tuple(b, signature.return_type, [found, b.ctpop(found), b.ctpop(b.bitcast(feeds, _I64))])

    return types.Tuple([types.uint64, types.int64, types.int64])(types.uint64), emit


@intrinsic
def _short_decimal(typing: Any, address: Any, length: Any) -> Any:
    """Reads all of a cell such as 12.5 at once, if it has up to 15 digits and nothing else but a point after one.

    Gives its digits, filled up to 16 with zeros; how many come before the point; and whether it is such a cell.
    """

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        address, length = arguments
        text, following = _load(b, address, 16), _load(b, b.add(address, _I64(1)), 16)
        points = b.bitcast(b.icmp_unsigned("==", text, _each(text.type, _POINT)), ir.IntType(16))
        point = b.zext(b.cttz(points, ir.IntType(1)(0)), _I64)
        has_point = b.icmp_unsigned("<", point, length)
        whole, count = b.select(has_point, point, length), b.sub(length, b.zext(has_point, _I64))
        digits = b.sub(b.select(_first_lanes(b, whole), text, following), _each(text.type, _ZERO))
        digits = b.select(_first_lanes(b, count), digits, _each(text.type, 0))
        others = b.bitcast(b.icmp_unsigned(">", digits, _each(text.type, 9)), ir.IntType(16))
        plain = b.and_(b.icmp_unsigned("<", count, _I64(16)), b.icmp_unsigned("!=", whole, _I64(0)))
        plain = b.and_(plain, b.icmp_unsigned("==", others, others.type(0)))
        for bits, scale in ((8, 10), (16, 100), (32, 10_000)):  # Each two neighbours become one of twice the width.
            kind = ir.VectorType(ir.IntType(2 * bits), 64 // bits)
            pairs = b.bitcast(digits, kind)
            high, low = b.and_(pairs, _each(kind, (1 << bits) - 1)), b.lshr(pairs, _each(kind, bits))
            digits = b.add(b.mul(high, _each(kind, scale)), low)
        high, low = (b.extract_element(digits, _I64(half)) for half in range(2))
        return context.make_tuple(b, signature.return_type, [b.add(b.mul(high, _I64(10**8)), low), whole, plain])

    return types.Tuple([types.int64, types.uint64, types.boolean])(types.uint64, types.uint64), emit


def _load(b: Any, address: Any, count: int) -> Any:
    return b.load(b.inttoptr(address, ir.VectorType(_I8, count).as_pointer()), align=1)


def _each(kind: Any, value: int) -> Any:
    return kind([value] * kind.count)


def _first_lanes(b: Any, count: Any) -> Any:
    """A mask of the first `count` of 16 lanes."""
    kind = ir.VectorType(_I8, 16)
    first = b.insert_element(kind(ir.Undefined), b.trunc(count, _I8), _I64(0))
    counts = b.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), 16)(None))
    return b.icmp_signed("<", kind(list(range(16))), counts)
