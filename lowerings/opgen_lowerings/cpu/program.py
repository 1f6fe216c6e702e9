"""Assembles the kernels of a plan into one module, and lays out the memory that they need.

Every function takes a table: the range of steps to do, and the addresses of the pool of threads, the workspace, the
arguments and the results. The workspace holds the status of the checks, the temporaries, and each thread's scratch.
"""

from __future__ import annotations

from types import ModuleType

from opgen_lowerings.cpu import pool
from opgen_lowerings.cpu.host import Host
from opgen_lowerings.cpu.kernels import attention, check, gemm, pointwise, reduction, scatter
from opgen_lowerings.cpu.memory import ZEROS
from opgen_lowerings.cpu.stage import TASKS_FOR_A_THREAD, Stage
from opgen_lowerings.fusion.expr import Buffer, size_in_bytes
from opgen_lowerings.fusion.index import ceil_div
from opgen_lowerings.fusion.kernels import Kernel, Plan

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


class Program:
    """`steps` are the plan's kernels. `@run` does a range of them, and returns the number of one that fails, plus 1."""

    def __init__(self, plan: Plan, host: Host) -> None:
        self.host, self.steps = host, plan.kernels
        self.slots = {buffer.name: i for i, buffer in enumerate((*plan.arguments, *plan.results), ARRAYS)}
        self.offsets = {check.STATUS.name: 0}
        self.shared, self.scratch, self.threads = APART, 0, 1
        self.constants = [buffer.data for buffer in plan.buffers("constant")]
        self.stages: dict[Stage, int] = {}
        """With the step that each belongs to."""
        steps = [self.step(i, kernel) for i, kernel in enumerate(self.steps)]
        self.place_temporaries()
        zeros = f"!llvm.array<{ZEROS.size} x i64>"
        self.text = "\n".join(
            [
                f"llvm.mlir.global internal constant @zeros(dense<0> : tensor<{ZEROS.size}xi64>) : {zeros}",
                *(self.functions(i, stage) for i, stage in enumerate(self.stages)),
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

    def place_temporaries(self) -> None:
        """Each takes the first gap among those that its step, or a later one, still needs."""
        last = {buffer.name: step for stage, step in self.stages.items() for buffer in stage.parameters}
        live: list[tuple[int, int, int]] = []
        for stage, step in self.stages.items():
            live = [place for place in live if place[2] >= step]
            for buffer in stage.parameters:
                if buffer.role == "temporary" and buffer.name not in self.offsets:
                    start, size = APART, padded_size(buffer)
                    for first, end, _ in sorted(live):
                        start = end if first < start + size else start
                    live.append((start, start + size, last[buffer.name]))
                    self.offsets[buffer.name], self.shared = start, max(self.shared, start + size)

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
        for part in prepared(kernel, self.host):
            KINDS[part.kind].emit(part, stage := Stage(self.host))
            lines += self.call(stage, i)
        if kernel.kind != "check":
            return [*lines, f"cf.br ^step{i + 1}"]
        check.emit_search(kernel, search := Stage(self.host))
        return [
            *lines,
            f"%flag{i} = llvm.load %status : !llvm.ptr -> i64",
            f"%passed{i} = arith.cmpi eq, %flag{i}, %zero : i64",
            f"cf.cond_br %passed{i}, ^step{i + 1}, ^failed{i}",
            f"^failed{i}:",
            *self.call(search, i),
            f"%number{i} = arith.constant {i + 1} : i64",
            f"llvm.return %number{i} : i64",
        ]

    def call(self, stage: Stage, step: int) -> list[str]:
        i, count = len(self.stages), stage.task.extent
        self.stages[stage] = step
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

    def functions(self, i: int, stage: Stage) -> str:
        """A task, and a function that finds its buffers and does a range of tasks on the thread in `seat`."""
        lines = [
            *self.from_table("workspace", WORKSPACE),
            f"%pitch = arith.constant {self.scratch} : i64",
            "%skipped = arith.muli %seat, %pitch : i64",
            "%own = llvm.getelementptr %workspace[%skipped] : (!llvm.ptr, i64) -> !llvm.ptr, i8",
        ]
        used = self.shared
        for buffer in stage.parameters:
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
        passed = "".join(f", %{buffer.name}" for buffer in stage.parameters)
        types = ", !llvm.ptr" * len(stage.parameters)
        target = f', target_cpu = "{self.host.processor}", target_features = #llvm.target_features<["+sse2"]>'
        return "\n".join(
            [
                stage.function(f"task{i}", "no_inline" + target * bool(self.host.processor)),
                f"llvm.func internal @tasks{i}",
                "(%table: !llvm.ptr, %seat: i64, %first: i64, %stop: i64, %before: i64) {",
                *lines,
                "%one = arith.constant 1 : i64",
                "%last = scf.for %task = %first to %stop step %one iter_args(%previous = %before) -> i64 : i64 {",
                f"llvm.call @task{i}(%task, %previous{passed}) : (i64, i64{types}) -> ()",
                "%next = arith.addi %task, %one : i64",
                "scf.yield %next : i64 }",
                "llvm.return }",
            ]
        )
