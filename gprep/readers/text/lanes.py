"""The vector instructions of the parser of numbers, in LLVM's portable form. A mask has a bit for each of 64 bytes."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

CELLS, _CELL_BYTES = 4, 16

_I1, _I8, _I32, _I64, _DOUBLE = ir.IntType(1), ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.DoubleType()
_COMMA, _LINE_FEED, _MINUS, _POINT, _ZERO = b",\n-.0"
_FIRST_BYTES = _I64(0x0001_0001_0001_0001)
# For 16 digits, by how many of them come before the point, and then the same for negative numbers.
_DIVISORS = [sign * float(10 ** (_CELL_BYTES - whole)) for sign in (1, -1) for whole in range(_CELL_BYTES)]


@intrinsic
def separators(typing: Any, address: Any, wanted: Any) -> Any:
    """The mask of the commas and line feeds among the `wanted` bytes at `address`; their count; the line feeds'."""

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        text = _load(b, b.inttoptr(arguments[0], _I8.as_pointer()), _I8, 64)
        commas, feeds = (b.and_(_mask(b, "==", text, byte), arguments[1]) for byte in (_COMMA, _LINE_FEED))
        found = b.or_(commas, feeds)
        return context.make_tuple(b, signature.return_type, [found, b.ctpop(found), b.ctpop(feeds)])

    return types.Tuple([types.uint64, types.int64, types.int64])(types.uint64, types.uint64), emit


@intrinsic
def short_cells(typing: Any, text: Any, starts: Any, first: Any, out: Any, place: Any) -> Any:
    """Convert the four cells from `starts[first]` on, to `out[place:]`. Returns whether all are like -12.5.

    Those have up to 15 bytes and a digit before any point. For integers, they have no point and no leading zero.
    """
    integers = isinstance(out.dtype, types.Integer)

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        data, bounds, target = (
            context.make_array(signature.args[at])(context, b, arguments[at]).data for at in (0, 1, 3)
        )
        cells, inside, short = _load_cells(b, data, b.gep(bounds, [arguments[2]]))
        digits = b.sub(cells, _each(cells.type, _ZERO))
        is_digit = b.and_(_mask(b, "<", digits, 10), inside)
        minus = b.and_(_mask(b, "==", cells, _MINUS), _FIRST_BYTES)
        # Subtracting 1 from a cell's 16 bits sets those below its lowest, and adding it sets the lowest that is clear.
        stops = b.not_(inside) if integers else b.or_(b.not_(inside), _mask(b, "==", cells, _POINT))
        whole = b.and_(b.sub(stops, _FIRST_BYTES), b.not_(stops))
        leading, point = b.add(minus, _FIRST_BYTES), b.add(whole, _FIRST_BYTES)
        wrong = b.and_(inside, b.not_(b.or_(is_digit, b.or_(minus, point))))
        wrong = b.or_(wrong, b.and_(leading, b.not_(is_digit)))
        if integers:
            wrong = b.or_(wrong, b.and_(b.shl(b.and_(leading, _mask(b, "==", cells, _ZERO)), _I64(1)), inside))

        digits = b.select(_lanes(b, is_digit), digits, _each(cells.type, 0))
        if not integers:  # The decimals move up over the point. A cell's last byte is never a digit.
            following = _pick(b, digits, [min(at + 1, at | _CELL_BYTES - 1) for at in range(64)])
            digits = b.select(_lanes(b, whole), digits, following)
        # The digits are an even number below 2**54, so a float holds them exactly and is rounded once.
        values = b.fdiv(_sixteen_digits(b, digits), _divisors(context, b, whole, minus))
        kind = ir.VectorType(context.get_data_type(out.dtype), CELLS)
        values = b.fptosi(values, kind) if integers else b.fptrunc(values, kind)
        b.store(values, b.bitcast(b.gep(target, [arguments[4]]), kind.as_pointer()), align=1)
        return b.select(short, b.icmp_unsigned("==", wrong, _I64(0)), _I1(0))

    return types.boolean(text, starts, types.int64, out, types.int64), emit


def _load_cells(b: Any, text: Any, starts: Any) -> tuple[Any, Any, Any]:
    """16 bytes from the start of each cell, the mask of those within it, and whether all cells are shorter."""
    places = [b.zext(b.load(b.gep(starts, [_I64(cell)])), _I64) for cell in range(CELLS)]
    cells = [_load(b, b.gep(text, [place]), _I8, _CELL_BYTES) for place in places]
    halves = [_pick(b, cells[at], range(32), cells[at + 1]) for at in (0, 2)]
    sizes = b.sub(_load(b, b.gep(starts, [_I64(1)]), _I32, CELLS), _load(b, starts, _I32, CELLS))  # With separators.
    long = b.bitcast(b.icmp_unsigned(">", sizes, _each(sizes.type, _CELL_BYTES)), ir.IntType(CELLS))
    spread = _pick(b, b.trunc(sizes, ir.VectorType(_I8, CELLS)), [at // _CELL_BYTES for at in range(64)])
    inside = b.icmp_signed("<", spread.type([at % _CELL_BYTES + 1 for at in range(64)]), spread)
    joined = _pick(b, halves[0], range(64), halves[1])
    return joined, b.bitcast(inside, _I64), b.icmp_unsigned("==", long, long.type(0))


def _sixteen_digits(b: Any, digits: Any) -> Any:
    """Each cell's digits as one float."""
    for bits, scale in ((8, 10), (16, 100), (32, 10_000)):  # Each two neighbours become one of twice the width.
        kind = ir.VectorType(ir.IntType(2 * bits), 256 // bits)
        pairs = b.bitcast(digits, kind)
        high, low = b.and_(pairs, _each(kind, (1 << bits) - 1)), b.lshr(pairs, _each(kind, bits))
        digits = b.add(b.mul(high, _each(kind, scale)), low)
    words, kind = b.bitcast(digits, ir.VectorType(_I32, 16)), ir.VectorType(_DOUBLE, CELLS)
    high, low = (b.sitofp(_pick(b, words, range(half, 16, 4)), kind) for half in (0, 2))
    return b.fadd(b.fmul(high, _each(kind, 1e8)), low)


def _divisors(context: Any, b: Any, whole: Any, minus: Any) -> Any:
    table = context.insert_unique_const(b.module, "divisors", cgutils.create_constant_array(_DOUBLE, _DIVISORS))
    divisors = ir.VectorType(_DOUBLE, CELLS)(ir.Undefined)
    for cell in range(CELLS):
        count, sign = (b.and_(b.lshr(mask, _I64(cell * _CELL_BYTES)), _I64(0x7FFF)) for mask in (whole, minus))
        entry = b.add(b.ctpop(count), b.mul(sign, _I64(_CELL_BYTES)))
        divisors = b.insert_element(divisors, b.load(b.gep(table, [_I64(0), entry])), _I64(cell))
    return divisors


def _load(b: Any, pointer: Any, kind: Any, count: int) -> Any:
    return b.load(b.bitcast(pointer, ir.VectorType(kind, count).as_pointer()), align=1)


def _each(kind: Any, value: float) -> Any:
    return kind([value] * kind.count)


def _mask(b: Any, comparison: str, text: Any, byte: int) -> Any:
    return b.bitcast(b.icmp_unsigned(comparison, text, _each(text.type, byte)), _I64)


def _lanes(b: Any, mask: Any) -> Any:
    return b.bitcast(mask, ir.VectorType(_I1, 64))


def _pick(b: Any, vector: Any, lanes: Any, second: Any = None) -> Any:
    """These lanes of `vector`, which those of `second` follow."""
    return b.shuffle_vector(vector, vector if second is None else second, ir.VectorType(_I32, len(lanes))(list(lanes)))
