"""Running a kernel's parts on the OpenMP threads that torch has started.

After each of torch's operations those threads spin for a while. So they take up work within a microsecond, where a
thread of Python's needs fifty and then has to share a core with them.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_BODY = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
_GOMP_PARALLEL = ir.FunctionType(ir.VoidType(), [_BODY.as_pointer(), cgutils.voidptr_t, _I32, _I32])
_forked = threading.Event()
_kernels: dict[str, Any] = {}


@cache
def launcher(library: str) -> int | None:
    """The address of GOMP_parallel, if a loaded `library` links it. LLVM's and Intel's runtimes have it too.

    A forked child gets none, since GNU's runtime would wait there for its parent's threads.
    """
    function = None if _forked.is_set() else getattr(ctypes.CDLL(library), "GOMP_parallel", None)
    return None if function is None else ctypes.c_void_p.from_buffer(function).value


def named(kernel: Callable[..., bool]) -> str:
    """What `share` knows a kernel by. Numba could not cache a caller that held the kernel itself."""
    _kernels[kernel.__qualname__] = kernel
    return kernel.__qualname__


@intrinsic(prefer_literal=True)
def share(typing: Any, name: Any, launch: Any, threads: Any, bounds: Any, arguments: Any) -> Any:
    """Whether `kernel(first, last, *arguments)` is true for each range of `bounds`. Threads take them in turn."""
    call = types.boolean(types.int64, types.int64, *arguments)
    compiled = _kernels[name.literal_value].get_compile_result(call)
    shared = types.Tuple([types.int64, types.int64, bounds, arguments])  # The next part, and how many have failed.

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        context.add_linking_libs([compiled.library])
        state = cgutils.alloca_once_value(builder, context.make_tuple(builder, shared, [_I64(0), _I64(0), *values[3:]]))
        body = ir.Function(builder.module, _BODY, builder.module.get_unique_name("parts"))
        body.linkage = "internal"
        _emit_parts(context, body, compiled, shared)
        start = builder.inttoptr(values[1], _GOMP_PARALLEL.as_pointer())
        builder.call(start, [body, builder.bitcast(state, cgutils.voidptr_t), builder.trunc(values[2], _I32), _I32(0)])
        return cgutils.is_null(builder, builder.load(cgutils.gep_inbounds(builder, state, 0, 1)))

    return types.boolean(name, types.int64, types.int64, bounds, arguments), emit


def _emit_parts(context: Any, body: Any, compiled: Any, shared: Any) -> None:
    """What each thread runs."""
    b = ir.IRBuilder(body.append_basic_block())
    state = b.bitcast(body.args[0], context.get_value_type(shared).as_pointer())
    turn, failures, bounds, arguments = (cgutils.gep_inbounds(b, state, 0, field) for field in range(4))
    bounds, arguments = context.make_array(shared[2])(context, b, b.load(bounds)), b.load(arguments)
    parts = b.sub(bounds.nitems, _I64(1))
    with cgutils.for_range(b, parts) as loop:
        part = b.atomic_rmw("add", turn, _I64(1), "monotonic")
        with b.if_then(b.icmp_signed(">=", part, parts)):
            loop.do_break()
        ends = [b.load(b.gep(bounds.data, [b.add(part, _I64(end))])) for end in (0, 1)]
        values = [*ends, *cgutils.unpack_tuple(b, arguments)]
        status, done = context.call_internal_no_propagate(b, compiled.fndesc, compiled.signature, values)
        with b.if_then(b.or_(status.is_error, b.not_(done))):
            b.atomic_rmw("add", failures, _I64(1), "monotonic")
    b.ret_void()


os.register_at_fork(after_in_child=_forked.set)
os.register_at_fork(after_in_child=launcher.cache_clear)
