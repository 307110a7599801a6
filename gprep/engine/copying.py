"""Copying bytes between addresses, in a kernel."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gprep.engine.jit import bare
from gprep.engine.prefetch import CACHE_LINE

_LINE = ir.VectorType(ir.IntType(64), CACHE_LINE // 8)


@intrinsic
def copy_bytes(typing: Any, target: Any, source: Any, size: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointers = (builder.inttoptr(address, cgutils.voidptr_t) for address in args[:2])
        cgutils.raw_memcpy(builder, *pointers, args[2], 1)

    return types.void(types.int64, types.int64, types.int64), emit


@bare
def stream_bytes(target: int, source: int, size: int) -> None:
    """`copy_bytes` past the cache, which spares reading the target. Other threads see it after `end_streaming`."""
    head = min(-target % CACHE_LINE, size)
    tail = size - (size - head) % CACHE_LINE
    copy_bytes(target, source, head)
    for offset in range(head, tail, CACHE_LINE):
        _stream_line(target + offset, source + offset)
    copy_bytes(target + tail, source + tail, size - tail)


@intrinsic
def end_streaming(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), emit


@intrinsic
def _stream_line(typing: Any, target: Any, source: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        to, line = (builder.inttoptr(address, _LINE.as_pointer()) for address in args)
        store = builder.store(builder.load(line, align=1), to, align=CACHE_LINE)
        store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))

    return types.void(types.int64, types.int64), emit
