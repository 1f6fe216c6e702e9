"""Runs an export through upstream's own passes and the JIT, and compares it with the reference.

As a script it checks files: `python tests/upstream.py FILE...`.
"""

import ctypes
import re
import sys
import warnings
from math import prod
from pathlib import Path

import numpy as np

import opgen
from opgen.execution.agreement import disagreement
from opgen.execution.arrays import bits
from opgen.runtime.mlir import jit
from opgen_dialects.migraphx import Shaped
from opgen_lowerings.flat import memory_of

FROM_TOSA = (
    "rocmlir-custom-tosa-decompose,"
    "func.func(tosa-optional-decompositions,tosa-to-scf,tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith,tosa-to-tensor)"
)
PATHS = {"linalg": "migraphx-to-linalg", "tosa": f"migraphx-to-tosa,{FROM_TOSA}"}
TO_LLVM = (
    "widen-accumulators,expand-small-floats,expand-bitcasts,"
    "one-shot-bufferize{bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map},"
    "buffer-results-to-out-params{modify-public-functions},expand-strided-copies,convert-linalg-to-loops,"
    "math-extend-to-supported-types,arith-emulate-unsupported-floats{source-types=bf16 target-type=f32},"
    "arith-expand{include-bf16=true},expand-strided-metadata,lower-affine,convert-math-to-funcs,convert-scf-to-cf,"
    "convert-math-to-llvm,convert-math-to-libm,convert-func-to-llvm{use-bare-ptr-memref-call-conv},convert-to-llvm,"
    "reconcile-unrealized-casts"
)


def run(module, name, arrays):
    """Of a module of linalg. The arrays are the memory of its arguments and then of its results."""
    opgen.run_passes(module, TO_LLVM)
    assert not re.search(rf"@{re.escape(name)}\(.*: i64", str(module)), "an empty memref cannot be a bare pointer"
    engine = jit(module.ir)
    assert engine.raw_lookup(name), "LLVM's code calls a function that the JIT lacks"
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in arrays]
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.raw_lookup(name))(
        (ctypes.c_void_p * len(arrays))(*map(ctypes.addressof, pointers))
    )


def faults_in_flat_form(text, call, seed=0):
    """`call` takes the function's name and the flat memory of its arguments and results."""
    reference = opgen.compile(text, "reference")
    signature, arguments = reference.signature, reference.sample_arguments(seed)
    expected = reference(*arguments)
    layouts = [*signature.arguments, *signature.results]
    memories = [np.zeros(prod(memory_of(Shaped(x.shape, x.element, x.strides)).shape), x.dtype) for x in layouts]
    views = [layout.view(memory) for layout, memory in zip(layouts, memories, strict=True)]
    for view, argument in zip(views, arguments, strict=False):
        bits(view)[...] = bits(argument)
    call(signature.name, memories)
    results = views[len(arguments) :], expected if isinstance(expected, tuple) else [expected]
    return list(filter(None, map(disagreement, signature.results, *results, reference.tolerances)))


def faults(text, pipeline, seed=0):
    module = opgen.parse(text.replace("func.func private", "func.func"))
    opgen.run_passes(module, pipeline)
    return faults_in_flat_form(text, lambda name, memories: run(module, name, memories), seed)


def main(files):
    warnings.simplefilter("ignore")
    failed = 0
    for file in files:
        for path, pipeline in PATHS.items():
            try:
                found = faults(Path(file).read_text(), pipeline)
            except opgen.Error as error:
                found = [str(error).splitlines()[0]]
            failed += bool(found)
            for fault in found:
                print(f"{Path(file).name} through {path}: {fault}", flush=True)
    print(f"{len(PATHS) * len(files) - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
