"""Writes expressions and loops as MLIR text."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from opgen.execution.layout import DTYPES
from opgen_lowerings.fusion.expr import INDEX, Buffer, Expr, nodes
from opgen_lowerings.fusion.scalars import identity, is_float, value_of

MATH = frozenset("absf absi ceil erf exp floor ipowi log powf roundeven rsqrt sqrt tanh".split())
CASTS = frozenset("bitcast extf extsi extui fptosi fptoui sitofp truncf trunci uitofp".split())


def machine(type_: str) -> str:
    """bf16 is only ever moved: its conversions are expanded into integer ops."""
    return {INDEX: "i64", "bf16": "i16"}.get(type_, type_)


def in_memory(type_: str) -> str:
    return "i8" if type_ == "i1" else machine(type_)


class Body:
    """`names` gives the SSA value of each expression that is in scope."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.names: ChainMap[Expr, str] = ChainMap()
        self.columns: Sequence[Expr] = ()
        self.used: dict[Buffer, None] = {}
        self.count = 0

    def fresh(self) -> str:
        self.count += 1
        return f"%v{self.count}"

    def op(self, text: str) -> str:
        self.lines.append(f"{(name := self.fresh())} = {text}")
        return name

    def number(self, value: float, type_: str = INDEX) -> str:
        if is_float(type_):
            return self.op(
                f"arith.constant 0x{np.array(value).astype(DTYPES[type_]).tobytes()[::-1].hex()} : {machine(type_)}"
            )
        return self.op(f"arith.constant {value} : {machine(type_)}")

    def pointer(self, buffer: Buffer, offset: str) -> str:
        self.used[buffer] = None
        return self.op(
            f"llvm.getelementptr %{buffer.name}[{offset}] : (!llvm.ptr, i64) -> !llvm.ptr, {in_memory(buffer.type)}"
        )

    def store(self, buffer: Buffer, offset: Expr, value: str) -> None:
        if buffer.type == "i1":
            value = self.op(f"arith.extui {value} : i1 to i8")
        self.lines.append(
            f"llvm.store {value}, {self.pointer(buffer, self.value(offset))} : {in_memory(buffer.type)}, !llvm.ptr"
        )

    def value(self, root: Expr) -> str:
        if root not in self.names:
            inner = [node for node in nodes([root], self.names) if node.op in ("reduce", "hole")]
            for node in inner:
                self.names[node] = (
                    self.reduction(node) if node.op == "reduce" else self.names[Expr("hole", node.type, (), node.attr)]
                )
            for node in nodes([root], self.names):
                self.names[node] = self.node(node, [self.names[arg] for arg in node.args])
        return self.names[root]

    def fill(self, name: str, type_: str, value: str) -> None:
        """Give a hole its value."""
        self.names[Expr("hole", type_, (), name)] = value

    def hoist(self, roots: Iterable[Expr]) -> None:
        """Compute here all that can be, ahead of loops."""
        for node in list(nodes(roots, self.names)):
            if node.op not in ("var", "hole") and all(arg in self.names for arg in node.args):
                self.value(node)
            elif node.op == "reduce" and all(variable in self.names for variable in node.vars):
                self.value(node)

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.lines.append(f"{header} {{")
        self.names = self.names.new_child()
        yield
        self.names = self.names.parents
        self.lines.append("}")

    @contextmanager
    def loop(self, variable: Expr, stop: str | None = None, carried: str = "", results: str = "") -> Iterator[None]:
        counter, bounds = self.fresh(), (self.number(0), stop or self.number(variable.extent), self.number(1))
        with self.block(f"{results}scf.for {counter} = {bounds[0]} to {bounds[1]} step {bounds[2]} {carried} : i64"):
            if variable.op == "var":
                self.names[variable] = counter
            yield

    def nest(self, variables: Sequence[Expr], roots: Sequence[Expr], inside: Callable[[], None]) -> None:
        """Loops over `variables`, with each part of `roots` computed as far out as it can be."""
        if not variables:
            return inside()
        self.hoist(roots)
        with self.loop(variables[0]):
            return self.nest(variables[1:], roots, inside)

    def reduction(self, node: Expr) -> str:
        type_, term = machine(node.type), node.args[0]
        # A long sum in f32 would drift, so it is kept in f64.
        wide = "f64" if node.attr == "addf" else type_

        def over(variables: Sequence[Expr], start: str) -> str:
            if not variables:
                item = (
                    self.value(term) if wide == type_ else self.op(f"arith.extf {self.value(term)} : {type_} to {wide}")
                )
                return self.op(
                    f"arith.{node.attr} {start}, {item} {'fastmath<reassoc>' * (node.attr == 'addf')} : {wide}"
                )
            self.hoist([term])
            total, so_far = self.fresh(), self.fresh()
            with self.loop(variables[0], carried=f"iter_args({so_far} = {start}) -> {wide}", results=f"{total} = "):
                self.lines.append(f"scf.yield {over(variables[1:], so_far)} : {wide}")
            return total

        total = over(self.columns, self.number(value_of(identity(node.attr, node.type)), wide))
        return total if wide == type_ else self.op(f"arith.truncf {total} : {wide} to {type_}")

    def node(self, node: Expr, args: list[str]) -> str:
        op, type_ = node.op, machine(node.type)
        source = machine(node.args[0].type) if args else ""
        match op:
            case "const":
                return self.number(value_of(node), node.type)
            case "affine":
                total = self.number(node.attr[1])
                for arg, scale in zip(args, node.attr[0], strict=True):
                    total = self.op(
                        f"arith.addi {total}, {self.op(f'arith.muli {arg}, {self.number(scale)} : i64')} : i64"
                    )
                return total
            case "div" | "mod":
                return self.op(f"arith.{'divui' if op == 'div' else 'remui'} {args[0]}, {self.number(node.attr)} : i64")
            case "clamp":
                wide = args[0] if source == "i64" else self.op(f"arith.extsi {args[0]} : {source} to i64")
                raised = self.op(f"arith.maxsi {wide}, {self.number(node.low)} : i64")
                return self.op(f"arith.minsi {raised}, {self.number(node.high)} : i64")
            case "nonneg":
                return self.op(f"arith.cmpi sge, {args[0]}, {self.number(0)} : i64")
            case "index_cast":
                return args[0] if type_ == "i64" else self.op(f"arith.trunci {args[0]} : i64 to {type_}")
            case "load":
                return self.load(node.attr, *args)
            case "cmpi" | "cmpf":
                return self.op(f"arith.{op} {node.attr}, {', '.join(args)} : {source}")
        if op in CASTS:
            return args[0] if source == type_ else self.op(f"arith.{op} {args[0]} : {source} to {type_}")
        return self.op(f"{'math' if op in MATH else 'arith'}.{op} {', '.join(args)} : {type_}")

    def load(self, buffer: Buffer, offset: str, guard: str | None = None) -> str:
        """Where the guard is false, the first element is read in its place."""
        type_ = in_memory(buffer.type)
        offset = self.op(f"arith.select {guard}, {offset}, {self.number(0)} : i64") if guard else offset
        value = self.op(f"llvm.load {self.pointer(buffer, offset)} : !llvm.ptr -> {type_}")
        if guard:
            value = self.op(f"arith.select {guard}, {value}, {self.number(0, type_)} : {type_}")
        return self.op(f"arith.trunci {value} : i8 to i1") if buffer.type == "i1" else value
