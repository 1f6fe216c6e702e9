"""The loops of each kind of kernel. They are scalar, for LLVM to vectorise, but for the register tile of a product."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterable, Sequence

from opgen_lowerings.cpu.body import Body, machine
from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.axes import addresses, arranged, joined, refined
from opgen_lowerings.fusion.expr import Buffer, Expr
from opgen_lowerings.fusion.kernels import Kernel, Store, axis
from opgen_lowerings.fusion.numerics import expand_bf16, expand_small_floats
from opgen_lowerings.fusion.rewrite import guarded, substitute
from opgen_lowerings.fusion.scalars import const, is_float, less, load, make, negated, select

TILE_ROWS, TILE_COLUMNS = 6, 16
"""Twelve AVX2 registers of sums, which leaves enough for the operands."""
STATUS = Buffer("status", "i64", 2, "status")
"""The number of the check that failed, counted from 1, and its value."""
ALL_WELL = make("cmpi", "i1", load(STATUS, index.number(0)), const(0, "i64"), attr="eq")


def expanded(roots: list[Expr]) -> list[Expr]:
    return expand_bf16(expand_small_floats(roots))


def parameters(buffers: Iterable[Buffer]) -> str:
    return ", ".join(f"%{buffer.name}: !llvm.ptr {{llvm.noalias}}" for buffer in buffers)


def widened(x: Expr) -> Expr:
    wide = "f32" if is_float(x.type) else "i32"
    return x if x.type == wide else make("extf" if is_float(x.type) else "extsi", wide, x)


class Schedules(Body):
    def __init__(self) -> None:
        super().__init__()
        self.scratch: list[Buffer] = []
        self.messages: list[str] = []

    def write(self, stores: Sequence[Store]) -> None:
        for store in stores:
            value = store.value
            if store.keeps_maximum:
                value = make("maxsi", value.type, value, load(store.buffer, store.offset))
            self.store(store.buffer, store.offset, self.value(value))

    def write_all(self, variables: Sequence[Expr], stores: Sequence[Store]) -> None:
        if stores:
            self.nest(variables, [store.value for store in stores], lambda: self.write(stores))

    def function(self, name: str, kernel: Kernel) -> tuple[str, str]:
        """A function for one kernel, which keeps LLVM's work linear in their number; and a call of it."""
        schedule: Callable[[Kernel], None] = getattr(self, f"{kernel.kind}_kernel")
        self.lines, self.names, self.used = [], ChainMap(), {}
        with self.block(f"scf.if {self.value(ALL_WELL)}"):  # nothing more is written once a check has failed
            self.names = ChainMap({}, {})
            schedule(kernel)
        head = f"func.func private @{name}({parameters(self.used)}) attributes {{no_inline}} {{"
        operands, types = (
            ", ".join(f"%{buffer.name}" for buffer in self.used),
            ", ".join("!llvm.ptr" for _ in self.used),
        )
        return "\n".join([head, *self.lines, "return }"]), f"func.call @{name}({operands}) : ({types}) -> ()"

    def map_kernel(self, kernel: Kernel) -> None:
        kernel = refined(kernel.rewritten(expanded))
        kernel = arranged(kernel, "rows", [kernel.stores[0].offset])
        self.write_all(kernel.axes["rows"], kernel.stores)

    def reduce_kernel(self, kernel: Kernel) -> None:
        kernel = refined(kernel.rewritten(expanded))
        kernel = arranged(kernel, "columns", addresses(*kernel.roots))
        self.columns = kernel.axes["columns"]
        wide = [store for store in kernel.stores if store.offset.vars & set(self.columns)]

        def row() -> None:
            self.write([store for store in kernel.stores if store not in wide])
            self.write_all(self.columns, wide)

        self.nest(kernel.axes["rows"], [], row)

    def check_kernel(self, kernel: Kernel) -> None:
        kernel = kernel.rewritten(expanded)
        self.messages.append(kernel.message)
        value = kernel.operands["value"]

        def element() -> None:
            with (
                self.block(f"scf.if {self.value(negated(kernel.operands['holds']))}"),
                self.block(f"scf.if {self.value(ALL_WELL)}"),
            ):
                self.store(STATUS, index.number(0), self.number(len(self.messages)))
                self.store(
                    STATUS, index.number(1), self.value(value if value.type == "i64" else make("extsi", "i64", value))
                )

        self.nest(kernel.axes["rows"], [], element)

    def scatter_kernel(self, kernel: Kernel) -> None:
        kernel = kernel.rewritten(expanded)
        patch = kernel.substituted(dict.fromkeys(kernel.axes["line"], kernel.operands["index"]))

        def write(stores: Sequence[Store], element: Expr) -> None:
            self.fill("element", element.type, self.value(element))
            self.write(stores)

        def row() -> None:
            for name, stores, operand in (("line", kernel.stores, "data"), ("updates", patch.stores, "update")):
                with self.loop((*kernel.axes[name], index.number(0))[0]):
                    write(stores, kernel.operands[operand])

        self.nest(kernel.axes["rows"], [], row)

    def allocate(self, type_: str, size: int) -> Buffer:
        self.scratch.append(Buffer(f"scratch{len(self.scratch)}", type_, size))
        return self.scratch[-1]

    def tiled(self, variable: Expr, name: str, block: int) -> tuple[Expr, Expr, Expr]:
        """A variable as a tile and a lane within it, and their sum."""
        tile, lane = index.var(f"{name} tile", -(-variable.extent // block)), index.var(f"{name} lane", block)
        return tile, lane, index.add(lane, tile, block)

    def gemm_kernel(self, kernel: Kernel) -> None:
        """Both operands are evaluated into panels, once each, and a tile of sums is kept in registers over all of k."""
        for name in kernel.axes:
            kernel = joined(kernel, name, kernel.axes[name])
        g, m, n, k = (kernel.counter(name) for name in ("batch", "m", "n", "k"))
        m_tile, m_lane, row = self.tiled(m, "m", TILE_ROWS)
        n_tile, n_lane, column = self.tiled(n, "n", TILE_COLUMNS)
        kernel = kernel.substituted({old: new for old, new in ((m, row), (n, column)) if old.op == "var"})

        def panel(operand: str, inside: Expr, position: list[Expr]) -> Store:
            value = widened(kernel.operands[operand])
            [value] = expanded([select(inside, guarded(value, inside), const(0, value.type))])
            return Store(self.allocate(value.type, index.volume(position)), index.together(position), value)

        left, right = (
            panel("a", less(row, m.extent), [m_tile, k, m_lane]),
            panel("b", less(column, n.extent), [k, n_lane]),
        )
        sums = self.allocate(left.buffer.type, TILE_ROWS * TILE_COLUMNS)
        stores = kernel.rewritten(expanded).stores

        def remaining(variable: Expr, tile: Expr, block: int) -> str:
            return self.op(
                f"arith.minsi {self.value(index.linear([(tile, -block)], variable.extent))}, {self.number(block)} : i64"
            )

        with self.loop(g):
            self.write_all(axis(m_tile, m_lane, k), [left])
            with self.loop(n_tile):
                self.write_all(axis(k, n_lane), [right])
                with self.loop(m_tile):
                    self.register_tile(left, right, sums, k, m_lane, n_lane)
                    with (
                        self.loop(m_lane, remaining(m, m_tile, TILE_ROWS)),
                        self.loop(n_lane, remaining(n, n_tile, TILE_COLUMNS)),
                    ):
                        self.fill("product", sums.type, self.value(load(sums, index.together([m_lane, n_lane]))))
                        self.write(stores)

    def register_tile(self, left: Store, right: Store, sums: Buffer, k: Expr, m_lane: Expr, n_lane: Expr) -> None:
        scalar = machine(sums.type)
        vector, rows = f"vector<{TILE_COLUMNS}x{scalar}>", range(TILE_ROWS)
        zero, total = self.op(f"arith.constant dense<{'0.0' if is_float(scalar) else 0}> : {vector}"), self.fresh()
        so_far, types = [self.fresh() for _ in rows], ", ".join([vector] * TILE_ROWS)
        carried = f"iter_args({', '.join(f'{name} = {zero}' for name in so_far)}) -> ({types})"
        with self.loop(k, carried=carried, results=f"{total}:{TILE_ROWS} = "):
            start = self.pointer(right.buffer, self.value(substitute([right.offset], {n_lane: index.number(0)})[0]))
            y, updated = self.op(f"llvm.load {start} {{alignment = 4}} : !llvm.ptr -> {vector}"), []
            for i in rows:
                item = self.value(load(left.buffer, substitute([left.offset], {m_lane: index.number(i)})[0]))
                x = self.op(f"vector.broadcast {item} : {scalar} to {vector}")
                if is_float(scalar):
                    updated.append(
                        self.op(
                            f"llvm.intr.fmuladd({x}, {y}, {so_far[i]}) : ({vector}, {vector}, {vector}) -> {vector}"
                        )
                    )
                else:
                    updated.append(
                        self.op(f"arith.addi {self.op(f'arith.muli {x}, {y} : {vector}')}, {so_far[i]} : {vector}")
                    )
            self.lines.append(f"scf.yield {', '.join(updated)} : {types}")
        for i in rows:
            row = self.pointer(sums, self.number(i * TILE_COLUMNS))
            self.lines.append(f"llvm.store {total}#{i}, {row} {{alignment = 4}} : {vector}, !llvm.ptr")
