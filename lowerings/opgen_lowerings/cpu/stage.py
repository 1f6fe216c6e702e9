"""One kernel as a function that does one task, with the scratch memory that a thread needs for it."""

from __future__ import annotations

from math import prod

from opgen_lowerings.cpu.host import Host
from opgen_lowerings.cpu.lanes import lane_of
from opgen_lowerings.cpu.memory import Memory, in_memory
from opgen_lowerings.cpu.values import type_of, vector
from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.expr import WIDTHS, Buffer, Expr
from opgen_lowerings.fusion.index import ceil_div
from opgen_lowerings.fusion.scalars import load

LEAST_CYCLES_FOR_A_THREAD, LEAST_CYCLES_FOR_A_TASK, TASKS_FOR_A_THREAD = 40_000, 8_000, 16


def threads_for(cycles: float, host: Host) -> int:
    return max(1, min(host.threads, int(cycles // LEAST_CYCLES_FOR_A_THREAD)))


def tasks_for(cycles: float, host: Host) -> int:
    """Enough that a thread which is held up leaves little undone."""
    threads = threads_for(cycles, host)
    return 1 if threads == 1 else min(threads * TASKS_FOR_A_THREAD, int(cycles // LEAST_CYCLES_FOR_A_TASK))


class Stage(Memory):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.task = self.previous = index.number(0)
        """`previous` is the task that this thread did last, if any, plus 1."""
        self.threads = 1

    def tasks(self, cycles: float, *counts: int) -> list[Expr]:
        """Make a task for each position in a grid, and return the position of this one."""
        self.task, self.previous = self.variable(prod(counts)), self.variable(prod(counts) + 1)
        self.names.update({self.previous: "%previous"} | {task: "%task" for task in self.task.vars})
        self.threads = min(self.task.extent, threads_for(cycles, self.host))
        return index.unflatten(self.task, counts)

    def scratch(self, type_: str, size: int, role: str = "scratch") -> Buffer:
        """With the role `stack`, LLVM may keep it in registers."""
        return Buffer(f"{role}{self.fresh()[2:]}", type_, size, role)

    def room(self, type_: str, *variables: Expr) -> Expr:
        """A load from new scratch memory that has a place for each value of `variables`, in whole vectors."""
        return load(self.scratch(type_, ceil_div(index.volume(variables), 64) * 64), index.together(variables))

    def node(self, node: Expr) -> str:
        width = lane_of(node).extent
        if node.op == "pair":
            bytes_, shorts = f"vector<{2 * width}xi8>", f"vector<{2 * width}xi16>"
            name = self.op(f"llvm.bitcast {self.value(node.args[0])} : {type_of(node.args[0])} to {bytes_}")
            name = self.op(f"arith.extsi {name} : {bytes_} to {shorts}")
            return self.op(f"llvm.bitcast {name} : {shorts} to {type_of(node)}")
        if node.op == "table":
            return self.number(node.attr, node.type, self.host.lanes)
        return self.intrinsic(node, width) if node.op == "intrinsic" else super().node(node)

    def intrinsic(self, node: Expr, width: int) -> str:
        """An instruction on whole registers of 32-bit lanes, whatever the width. It views each as it is told to."""
        (function, *elements), lanes, result = node.attr, self.host.lanes, ""
        register, types = vector("i32", lanes), [vector(element, lanes * 32 // WIDTHS[element]) for element in elements]
        for first in range(0, width, lanes):
            args = []
            for x, type_ in zip(node.args, types, strict=True):
                name = self.value(x) if lane_of(x).vars or x.op == "table" else self.operand(x, lanes)
                if lane_of(x).vars and width != lanes:
                    name = self.shuffle(name, name, [(first + i) % width for i in range(lanes)], type_of(x))
                args.append(self.op(f"llvm.bitcast {name} : {register} to {type_}"))
            part = self.op(f'llvm.call_intrinsic "{function}"({", ".join(args)}) : ({", ".join(types)}) -> {register}')
            if width == 1:
                return self.op(f"vector.extract {part}[0] : i32 from {register}")
            part = self.shuffle(part, part, [i % lanes for i in range(width)], register)
            picks = [i + width * (i >= first) for i in range(width)]
            result = self.shuffle(result, part, picks, type_of(node)) if first else part
        return result

    @property
    def parameters(self) -> list[Buffer]:
        return [buffer for buffer in self.used.values() if buffer.role != "stack"]

    def function(self, name: str, attributes: str) -> str:
        pointers = "".join(f", %{buffer.name}: !llvm.ptr {{llvm.noalias}}" for buffer in self.parameters)
        stack = [
            f"%{buffer.name} = llvm.alloca {self.number(buffer.size)} x {vector(in_memory(buffer.type), 1)}"
            " {alignment = 64} : (i64) -> !llvm.ptr"
            for buffer in self.used.values()
            if buffer.role == "stack"
        ]
        head = f"llvm.func internal @{name}(%task: i64, %previous: i64{pointers}) attributes {{{attributes}}} {{"
        constants = [f"{constant} = arith.constant {text}" for text, constant in self.constants.items()]
        return "\n".join([head, *constants, *stack, *self.lines, "llvm.return }"])
