"""One kernel as a function that does one task, with the scratch memory that a thread needs for it."""

from __future__ import annotations

from math import prod

from opgen_lowerings.cpu.host import Host
from opgen_lowerings.cpu.lanes import lane_of
from opgen_lowerings.cpu.memory import Memory, in_memory
from opgen_lowerings.cpu.values import type_of, vector
from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.expr import Buffer, Expr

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

    def node(self, node: Expr) -> str:
        width = lane_of(node).extent
        if node.op == "pair":
            bytes_, shorts = f"vector<{2 * width}xi8>", f"vector<{2 * width}xi16>"
            name = self.op(f"llvm.bitcast {self.value(node.args[0])} : {type_of(node.args[0])} to {bytes_}")
            name = self.op(f"arith.extsi {name} : {bytes_} to {shorts}")
            return self.op(f"llvm.bitcast {name} : {shorts} to {type_of(node)}")
        if node.op != "intrinsic":
            return super().node(node)
        function, *elements = node.attr
        lanes, args, types = self.host.lanes, [], []
        for x, element in zip(node.args, elements, strict=True):
            name = self.operand(x, lanes if lane_of(x).extent == 1 else width)
            if 1 < lane_of(x).extent < lanes:
                name = self.shuffle(name, name, [i % width for i in range(lanes)], type_of(x))
            types.append(vector(element, lanes * 32 // int(element[1:])))
            args.append(self.op(f"llvm.bitcast {name} : {vector(x.type, lanes)} to {types[-1]}"))
        own = vector(node.type, lanes)
        name = self.op(f'llvm.call_intrinsic "{function}"({", ".join(args)}) : ({", ".join(types)}) -> {own}')
        if width == 1:
            return self.op(f"vector.extract {name}[0] : {node.type} from {own}")
        return name if width == lanes else self.shuffle(name, name, range(width), own)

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
