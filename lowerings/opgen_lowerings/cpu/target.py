"""Compiles a plan with the LLVM JIT, and calls it."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

import numpy as np

from opgen.execution.kernel import Kernel
from opgen.execution.layout import Array, Signature
from opgen.runtime.mlir import PassManager, ir, jit
from opgen.runtime.module import Module
from opgen_lowerings.cpu.schedules import STATUS, Schedules, parameters
from opgen_lowerings.fusion.expr import size_in_bytes
from opgen_lowerings.fusion.fuse import plan

TO_LLVM = (
    "builtin.module(convert-math-to-funcs, convert-scf-to-cf, convert-math-to-llvm, convert-math-to-libm,"
    " convert-vector-to-llvm, convert-to-llvm, reconcile-unrealized-casts)"
)


class CpuKernel(Kernel):
    def __init__(self, function: ir.OpView, signature: Signature, module: Module) -> None:
        super().__init__(signature)
        planned, code = plan(function, signature, fuses_attention=False), Schedules()
        parts = [code.function(f"kernel{i}", kernel) for i, kernel in enumerate(planned.kernels)]
        constants, temporaries = planned.buffers("constant"), [*planned.buffers("temporary"), *code.scratch]
        self.messages, self.constants = code.messages, [buffer.data for buffer in constants]
        self.temporaries = [buffer.size * size_in_bytes(buffer.type) for buffer in temporaries]
        buffers = [*planned.arguments, *planned.results, *constants, *temporaries, STATUS]
        entry = [f"func.func @kernel({parameters(buffers)}) {{", *(call for _, call in parts), "return }"]
        lowered = ir.Module.parse("\n".join([*(function for function, _ in parts), *entry]))
        PassManager.parse(TO_LLVM).run(lowered.operation)
        self.engine = jit(lowered)
        self.entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self.engine.raw_lookup("kernel"))

    def run(self, arguments: Sequence[Array], results: Sequence[Array]) -> None:
        status = np.zeros(STATUS.size, np.int64)
        arrays = [
            *arguments,
            *results,
            *self.constants,
            *(np.empty(size, np.uint8) for size in self.temporaries),
            status,
        ]
        # The entry point takes an array of pointers to its arguments.
        count = len(arrays)
        table = (ctypes.c_void_p * (2 * count))(*[array.ctypes.data for array in arrays])  # type: ignore[union-attr]
        start = ctypes.addressof(table)
        table[count:] = list(range(start, start + 8 * count, 8))
        self.entry(start + 8 * count)
        if status[0]:
            raise IndexError(self.messages[status[0] - 1].replace("{}", str(status[1])))


class CpuTarget:
    compile = CpuKernel


TARGET = CpuTarget()
