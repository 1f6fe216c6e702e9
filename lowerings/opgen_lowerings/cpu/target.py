"""The `cpu` target: compiles a plan with the LLVM JIT, and calls it."""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from opgen.execution.arrays import InPlace, address
from opgen.execution.kernel import Kernel
from opgen.execution.layout import Array, Signature
from opgen.execution.timing import Timing, host_seconds
from opgen.runtime.mlir import ir
from opgen.runtime.module import Module
from opgen_lowerings.cpu.host import this_host
from opgen_lowerings.cpu.native import Native
from opgen_lowerings.cpu.pool import POOL
from opgen_lowerings.cpu.program import ARRAYS, Program
from opgen_lowerings.cpu.recycling import array_maker, give_back, take, tensor_maker
from opgen_lowerings.fusion.fuse import plan
from opgen_lowerings.fusion.joins import with_siblings
from opgen_lowerings.fusion.work import work

RUN = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)
SMALL_WORKSPACE = 1 << 18
"""Bytes. A kernel keeps a workspace of this size for itself."""


class CpuKernel(Kernel):
    def __init__(self, function: ir.OpView, signature: Signature, module: Module) -> None:
        super().__init__(signature)
        program = Program(with_siblings(plan(function, signature)), this_host())
        self.native = Native(program.text, ["run"])
        self.entry = RUN(self.native.addresses["run"])
        self.steps, self.constants = program.steps, program.constants
        self.workspace, self.is_shared = program.workspace, program.threads > 1
        self.arguments = [InPlace(layout.stored) for layout in signature.arguments]
        self.results = list(map(InPlace, signature.results))
        self.makers = list(map(array_maker, signature.results))
        self.pack = struct.Struct(f"{ARRAYS + len(self.arguments) + len(self.results)}P").pack
        self.spaces: list[Array] = []

    @cached_property
    def tensor_makers(self) -> list[Callable[[], Any]]:
        return list(map(tensor_maker, self.signature.results))

    def __call__(self, *values: Any, out: Any = None) -> Any:
        """Takes a short cut if every array can be used where it lies. Plain loops are the quickest here."""
        if len(values) != len(self.arguments):
            return super().__call__(*values, out=out)
        addresses, results, is_torch = [], [], False
        for i, value in enumerate(values):
            addresses.append(self.arguments[i].address(value))
            is_torch = is_torch or type(value) is not np.ndarray
        if 0 in addresses:
            return super().__call__(*values, out=out)
        if out is None:
            for make in self.tensor_makers if is_torch else self.makers:
                result: Any = make()
                results.append(result)
                addresses.append(result.data_ptr() if is_torch else address(result))
        elif not self.accepts(results := list(out) if isinstance(out, (tuple, list)) else [out], addresses):
            return super().__call__(*values, out=out)
        self.run_at(addresses)
        return results[0] if len(results) == 1 else tuple(results)

    def accepts(self, out: list[Any], addresses: list[int]) -> bool:
        """Whether the arrays are fit for the results and clear of all others. Appends their addresses."""
        if len(out) != len(self.results):
            return False
        places = self.arguments + self.results
        for i, array in enumerate(out):
            start, size = self.results[i].address(array), self.results[i].size
            if not start or (type(array) is np.ndarray and not array.flags.writeable):
                return False
            for j, other in enumerate(addresses):
                if start - places[j].size < other < start + size:
                    return False
            addresses.append(start)
        return True

    def allocate(self) -> list[Array]:
        return [make() for make in self.makers]

    def run(self, arguments: Sequence[Array], results: Sequence[Array]) -> None:
        self.run_at(list(map(address, (*arguments, *results))))

    def run_at(self, addresses: list[int], first: int = 0, stop: int = sys.maxsize, lent: Array | None = None) -> None:
        """Some of the steps, in a workspace that no other call is using."""
        try:
            space = self.spaces.pop() if lent is None else lent
        except IndexError:
            space = take(self.workspace, "intermediate values")
        pool = self.is_shared and (POOL.address or POOL.start())
        if failed := self.entry(self.pack(first, stop, pool, address(space), *addresses)):
            raise IndexError(self.steps[failed - 1].message.replace("{}", str(space[:16].view(np.int64)[1])))
        if lent is None:
            (self.spaces.append if self.workspace <= SMALL_WORKSPACE else give_back)(space)

    def timings(self, arguments: Sequence[Array], results: Sequence[Array]) -> list[Timing]:
        addresses, space = list(map(address, (*arguments, *results))), take(self.workspace, "intermediate values")
        calls = (partial(self.run_at, addresses, i, i + 1, space) for i in range(len(self.steps)))
        return [
            Timing(f"{kernel.kind}_{i}", host_seconds(call, len(self.steps)), *work(kernel))
            for i, (kernel, call) in enumerate(zip(self.steps, calls, strict=True))
        ]


class CpuTarget:
    compile = CpuKernel


TARGET = CpuTarget()
