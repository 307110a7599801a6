"""Compiling Triton kernels for an H100, which needs no GPU."""

import json
import os
import subprocess
import sys
from importlib import import_module


def compile_for_sm90(kernel, *variants):
    """The PTX of each variant of `kernel` ("package.module:name"), once it has been assembled to a cubin.

    A variant maps every parameter to its Triton type ("*fp32", "i64") or, if it is a `tl.constexpr`, to its value.
    None stands for a pointer that is not given. Pointers count as aligned to 16 bytes, as torch's are.
    The key "num_warps" sets that option.
    """
    # Another process, because kernels that were defined for the interpreter cannot be compiled.
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "-P", __file__, kernel]
    done = subprocess.run(command, input=json.dumps(variants), env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def _compile(kernel, variant):
    import triton
    from triton.backends.compiler import GPUTarget

    from gprep.engine.launch import OPTIONS

    options = OPTIONS | {"num_warps": variant.pop("num_warps", 4)}
    constants = {p.name: variant[p.name] for p in kernel.params if p.is_constexpr or variant[p.name] is None}
    signature = {name: "constexpr" if name in constants else variant[name] for name in kernel.arg_names}
    aligned = {(at,): [["tt.divisibility", 16]] for at, kind in enumerate(signature.values()) if kind[0] == "*"}
    source = triton.compiler.ASTSource(kernel, signature, constants, aligned)
    compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32), options=options)
    assert compiled.asm["cubin"]
    return compiled.asm["ptx"]


if __name__ == "__main__":
    module, name = sys.argv[1].split(":")
    kernel = getattr(import_module(module), name)
    print(json.dumps([_compile(kernel, variant) for variant in json.load(sys.stdin)]))
