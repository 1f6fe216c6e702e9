"""The `cpu` target: compiles a plan with the LLVM JIT, and calls it."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from functools import partial

import numpy as np

from opgen.execution import arrays
from opgen.execution.kernel import Kernel
from opgen.execution.layout import Array, Layout, Signature
from opgen.execution.timing import Timing, host_seconds
from opgen.runtime.mlir import ir
from opgen.runtime.module import Module
from opgen_lowerings.cpu.host import Host, this_host
from opgen_lowerings.cpu.native import Native
from opgen_lowerings.cpu.pool import POOL
from opgen_lowerings.cpu.program import Program
from opgen_lowerings.cpu.recycling import LEAST_BYTES, aligned, borrow
from opgen_lowerings.fusion.fuse import plan
from opgen_lowerings.fusion.work import work

RUN = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_int64, ctypes.c_int64)


class CpuKernel(Kernel):
    def __init__(self, function: ir.OpView, signature: Signature, module: Module, host: Host | None = None) -> None:
        super().__init__(signature)
        program = Program(plan(function, signature, fuses_attention=True), host or this_host())
        self.native = Native(program.text, ["run"])
        self.entry = RUN(self.native.addresses["run"])
        self.steps, self.constants = program.steps, program.constants
        self.workspace, self.is_shared = program.workspace, program.threads > 1
        self.table = struct.Struct(f"{2 + len(signature.arguments) + len(signature.results)}P")
        self.spaces: list[Array] = []
        """Small workspaces that no call is using."""

    def allocate(self, layout: Layout) -> Array:
        size = layout.span * layout.dtype.itemsize
        return layout.allocate() if size < LEAST_BYTES else layout.view(borrow(size, layout.name))

    def run(self, arguments: Sequence[Array], results: Sequence[Array]) -> None:
        self.run_at(list(map(arrays.address, (*arguments, *results))))

    def run_at(self, addresses: list[int]) -> None:
        try:
            space = self.spaces.pop()
        except IndexError:
            space = self.new_space()
        self.run_steps(addresses, space, 0, len(self.steps))
        if self.workspace < LEAST_BYTES:
            self.spaces.append(space)

    def new_space(self) -> Array:
        return (aligned if self.workspace < LEAST_BYTES else borrow)(self.workspace, "intermediate values")

    def run_steps(self, addresses: list[int], space: Array, first: int, stop: int) -> None:
        pool = self.is_shared and (POOL.address or POOL.start())
        if failed := self.entry(self.table.pack(pool, arrays.address(space), *addresses), first, stop):
            raise IndexError(self.steps[failed - 1].message.replace("{}", str(space.view(np.int64)[1])))

    def timings(self, arguments: Sequence[Array], results: Sequence[Array]) -> list[Timing]:
        run = partial(self.run_steps, list(map(arrays.address, (*arguments, *results))), self.new_space())
        return [
            Timing(kernel.kind, host_seconds(partial(run, i, i + 1)), *work(kernel))
            for i, kernel in enumerate(self.steps)
        ]


class CpuTarget:
    compile = CpuKernel


TARGET = CpuTarget()
