"""Compiles MLIR text to machine code."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

from opgen.runtime.context import context
from opgen.runtime.diagnostics import Error
from opgen.runtime.mlir import PassManager, ir, jit

TO_LLVM = (
    "builtin.module(convert-math-to-funcs, arith-expand, convert-scf-to-cf, convert-vector-to-llvm, convert-to-llvm,"
    " reconcile-unrealized-casts)"
)


class Native:
    """The code lives as long as this does."""

    def __init__(self, text: str, functions: Sequence[str]) -> None:
        lines = [text, "llvm.func @addresses(%table: !llvm.ptr) {"]
        for i, name in enumerate(functions):
            lines += [
                f"%function{i} = llvm.mlir.addressof @{name} : !llvm.ptr",
                f"%place{i} = llvm.getelementptr %table[{i}] : (!llvm.ptr) -> !llvm.ptr, i64",
                f"llvm.store %function{i}, %place{i} : !llvm.ptr, !llvm.ptr",
            ]
        module = ir.Module.parse("\n".join([*lines, "llvm.return }"]), context())
        PassManager.parse(TO_LLVM, context()).run(module.operation)
        self.engine = jit(module)
        # The engine gives only wrappers, which take an array of pointers to the arguments.
        table = (ctypes.c_size_t * len(functions))()
        if not (found := self.engine.raw_lookup("addresses")):
            raise Error.at(None, "the compiled code needs a function that this machine's C library lacks")
        wrapper = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(found)
        wrapper(ctypes.pointer(ctypes.pointer(ctypes.pointer(table))))
        self.addresses = dict(zip(functions, table, strict=True))
