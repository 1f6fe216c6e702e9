"""Assembles the kernels of a plan into one module, and lays out the memory that they need.

Every function takes a table: the range of steps to do, and the addresses of the pool of threads, the workspace, the
arguments and the results. The workspace holds the status of the checks, the temporaries, and each thread's scratch.
"""

from __future__ import annotations

from functools import partial
from types import ModuleType
from typing import NamedTuple

from opgen_lowerings.cpu import pool
from opgen_lowerings.cpu.host import Host
from opgen_lowerings.cpu.kernels import attention, check, gemm, pointwise, reduction, scatter
from opgen_lowerings.cpu.memory import ZEROS
from opgen_lowerings.cpu.stage import TASKS_FOR_A_THREAD, Stage
from opgen_lowerings.fusion.expr import Buffer, size_in_bytes
from opgen_lowerings.fusion.index import ceil_div
from opgen_lowerings.fusion.kernels import Kernel, Plan
from opgen_lowerings.fusion.placement import scratch_offsets
from opgen_lowerings.fusion.repeats import Repeats

KINDS: dict[str, ModuleType] = {
    "map": pointwise,
    "reduce": reduction,
    "scatter": scatter,
    "gemm": gemm,
    "attention": attention,
    "check": check,
}
FIRST, STOP, POOL, WORKSPACE, ARRAYS = range(5)
APART = 128
"""Bytes. Processors fetch lines in pairs, so threads that write this far apart do not disturb one another."""
TASKS = "(!llvm.ptr, i64, i64, i64, i64) -> ()"


def prepared(kernel: Kernel, host: Host) -> list[Kernel]:
    """A kernel of another kind, which this one may need or turn into, is then prepared as its own kind is."""
    parts = KINDS[kernel.kind].prepare(kernel, host)
    return [ready for part in parts for ready in ([part] if part.kind == kernel.kind else prepared(part, host))]


def padded_size(buffer: Buffer) -> int:
    return ceil_div(buffer.size * size_in_bytes(buffer.type), APART) * APART


class Call(NamedTuple):
    stage: Stage
    buffers: list[Buffer]


class Program:
    """`steps` are the plan's kernels. `@run` does a range of them, and returns the number of one that fails, plus 1."""

    def __init__(self, plan: Plan, host: Host) -> None:
        self.host, self.steps = host, plan.kernels
        self.slots = {buffer.name: i for i, buffer in enumerate((*plan.arguments, *plan.results), ARRAYS)}
        self.scratch, self.threads = 0, 1
        self.constants = [buffer.data for buffer in plan.buffers("constant")]
        self.repeats = Repeats[list[Stage]]()
        self.stages: dict[Stage, str] = {}
        """With the name of each one's function."""
        self.calls: list[Call] = []
        self.uses: list[list[Buffer]] = []
        """Of each step."""
        steps = [self.step(i, kernel) for i, kernel in enumerate(self.steps)]
        sizes = {x.name: padded_size(x) for buffers in self.uses for x in buffers if x.role == "temporary"}
        offsets = scratch_offsets([[x.name for x in buffers] for buffers in self.uses], sizes, APART)
        self.offsets = {check.STATUS.name: 0} | {name: APART + start for name, start in offsets.items()}
        self.shared = APART + max((start + sizes[name] for name, start in offsets.items()), default=0)
        target = f', target_cpu = "{host.processor}", target_features = #llvm.target_features<["+sse2"]>'
        zeros = f"!llvm.array<{ZEROS.size} x i64>"
        self.text = "\n".join(
            [
                f"llvm.mlir.global internal constant @zeros(dense<0> : tensor<{ZEROS.size}xi64>) : {zeros}",
                *(x.function(name, "no_inline" + target * bool(host.processor)) for x, name in self.stages.items()),
                *(self.tasks(i, call) for i, call in enumerate(self.calls)),
                "llvm.func internal @run(%table: !llvm.ptr) -> i64 {",
                *self.from_table("first", FIRST, "i64"),
                *self.from_table("stop", STOP, "i64"),
                *self.from_table("pool", POOL),
                *self.from_table("status", WORKSPACE),
                "%zero = arith.constant 0 : i64",
                "llvm.store %zero, %status : i64, !llvm.ptr",
                "cf.br ^step0",
                *(line for step in steps for line in step),
                f"^step{len(steps)}:",
                "llvm.return %zero : i64 }",
            ]
        )

    @property
    def workspace(self) -> int:
        return self.shared + self.threads * self.scratch

    def emitted(self, kernel: Kernel) -> list[Stage]:
        """For a check, the last is the search for the value that fails."""
        stages = []
        for part in prepared(kernel, self.host):
            stages.append(Stage(self.host))
            KINDS[part.kind].emit(part, stages[-1])
        if kernel.kind == "check":
            stages.append(Stage(self.host))
            check.emit_search(kernel, stages[-1])
        return stages

    def step(self, i: int, kernel: Kernel) -> list[str]:
        lines = [
            f"^step{i}:",
            f"%step{i} = arith.constant {i} : i64",
            f"%reached{i} = arith.cmpi sle, %first, %step{i} : i64",
            f"%before{i} = arith.cmpi slt, %step{i}, %stop : i64",
            f"%wanted{i} = arith.andi %reached{i}, %before{i} : i1",
            f"cf.cond_br %wanted{i}, ^do{i}, ^step{i + 1}",
            f"^do{i}:",
        ]
        stages, own = self.repeats.once([kernel], partial(self.emitted, kernel))
        calls = [Call(stage, [own.get(x.name, x) for x in stage.parameters]) for stage in stages]
        self.uses.append([buffer for call in calls for buffer in call.buffers])
        *work, last = map(self.call, calls)
        lines += [line for call in work for line in call]
        if kernel.kind != "check":
            return [*lines, *last, f"cf.br ^step{i + 1}"]
        return [
            *lines,
            f"%flag{i} = llvm.load %status : !llvm.ptr -> i64",
            f"%passed{i} = arith.cmpi eq, %flag{i}, %zero : i64",
            f"cf.cond_br %passed{i}, ^step{i + 1}, ^failed{i}",
            f"^failed{i}:",
            *last,
            f"%number{i} = arith.constant {i + 1} : i64",
            f"llvm.return %number{i} : i64",
        ]

    def call(self, call: Call) -> list[str]:
        i, stage, count = len(self.calls), call.stage, call.stage.task.extent
        self.calls.append(call)
        self.stages.setdefault(stage, f"task{len(self.stages)}")
        self.threads = max(self.threads, stage.threads)
        self.scratch = max(self.scratch, sum(padded_size(x) for x in stage.parameters if x.role == "scratch"))
        lines = [f"%count{i} = arith.constant {count} : i64"]
        if stage.threads == 1:
            return [*lines, f"llvm.call @tasks{i}(%table, %zero, %zero, %count{i}, %zero) : {TASKS}"]
        return [
            *lines,
            *self.at_address(f"share{i}", pool.routines()["share"]),
            f"%tasks{i} = llvm.mlir.addressof @tasks{i} : !llvm.ptr",
            f"%threads{i} = arith.constant {stage.threads} : i64",
            f"%batch{i} = arith.constant {max(1, count // (4 * TASKS_FOR_A_THREAD * stage.threads))} : i64",
            f"llvm.call %share{i}(%pool, %tasks{i}, %table, %count{i}, %threads{i}, %batch{i})"
            " : !llvm.ptr, (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64, i64) -> ()",
        ]

    def at_address(self, name: str, address: int) -> list[str]:
        return [
            f"%{name}_at = arith.constant {address} : i64",
            f"%{name} = llvm.inttoptr %{name}_at : i64 to !llvm.ptr",
        ]

    def from_table(self, name: str, slot: int, type_: str = "!llvm.ptr") -> list[str]:
        return [
            f"%{name}_at = llvm.getelementptr %table[{slot}] : (!llvm.ptr) -> !llvm.ptr, i64",
            f"%{name} = llvm.load %{name}_at {{alignment = 1}} : !llvm.ptr -> {type_}",
        ]

    def beyond(self, name: str, base: str, offset: int) -> list[str]:
        return [
            f"%{name}_at = arith.constant {offset} : i64",
            f"%{name} = llvm.getelementptr %{base}[%{name}_at] : (!llvm.ptr, i64) -> !llvm.ptr, i8",
        ]

    def tasks(self, i: int, call: Call) -> str:
        """A function that finds the buffers of a call, and does a range of its tasks on the thread in `seat`."""
        lines = [
            *self.from_table("workspace", WORKSPACE),
            f"%pitch = arith.constant {self.scratch} : i64",
            "%skipped = arith.muli %seat, %pitch : i64",
            "%own = llvm.getelementptr %workspace[%skipped] : (!llvm.ptr, i64) -> !llvm.ptr, i8",
        ]
        used = self.shared
        for buffer in call.buffers:
            if buffer.name in self.slots:
                lines += self.from_table(buffer.name, self.slots[buffer.name])
            elif buffer.name in self.offsets:
                lines += self.beyond(buffer.name, "workspace", self.offsets[buffer.name])
            elif buffer.data is not None:
                lines += self.at_address(buffer.name, buffer.data.ctypes.data)
            elif buffer is ZEROS:
                lines.append("%zeros = llvm.mlir.addressof @zeros : !llvm.ptr")
            else:
                lines += self.beyond(buffer.name, "own", used)
                used += padded_size(buffer)
        passed = "".join(f", %{buffer.name}" for buffer in call.buffers)
        types = ", !llvm.ptr" * len(call.buffers)
        return "\n".join(
            [
                f"llvm.func internal @tasks{i}",
                "(%table: !llvm.ptr, %seat: i64, %first: i64, %stop: i64, %before: i64) attributes {no_inline} {",
                *lines,
                "%one = arith.constant 1 : i64",
                "%last = scf.for %task = %first to %stop step %one iter_args(%previous = %before) -> i64 : i64 {",
                f"llvm.call @{self.stages[call.stage]}(%task, %previous{passed}) : (i64, i64{types}) -> ()",
                "%next = arith.addi %task, %one : i64",
                "scf.yield %next : i64 }",
                "llvm.return }",
            ]
        )
