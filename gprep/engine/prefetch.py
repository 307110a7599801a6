"""Asking the processor for a cache line before it is needed. Any address will do, since a prefetch cannot fault."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

CACHE_LINE = 64


def emit_prefetch(builder: Any, pointer: Any) -> None:
    word = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
    function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
    reading, keep_close, data = word(0), word(3), word(1)
    builder.call(function, [builder.bitcast(pointer, cgutils.voidptr_t), reading, keep_close, data])


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emit_prefetch(builder, builder.inttoptr(args[0], cgutils.voidptr_t))

    return types.void(types.int64), emit
