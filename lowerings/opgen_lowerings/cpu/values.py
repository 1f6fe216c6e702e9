"""Writes expressions and loops as MLIR text. LLVM is left to hoist what does not vary and to share what repeats."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np

from opgen.execution.layout import DTYPES
from opgen_lowerings.cpu import functions, narrow
from opgen_lowerings.cpu.host import Host
from opgen_lowerings.cpu.lanes import lane_of, lane_values
from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.expr import INDEX, WIDTHS, Expr, loads
from opgen_lowerings.fusion.scalars import hole, is_float, value_of

MATH = frozenset("absf absi ceil copysign floor ipowi powf roundeven sqrt".split())
CASTS = frozenset("bitcast extf extsi extui fptosi fptoui sitofp truncf trunci uitofp".split())
MUTABLE = ("scratch", "stack")
"""The roles of the buffers that a kernel both writes and reads."""


class Span(NamedTuple):
    """The values that a loop gives its variable: by default, all."""

    variable: Expr
    start: Expr | None = None
    stop: Expr | None = None
    unroll: int = 1


def vector(element: str, width: int) -> str:
    element = "i16" if element in narrow.HALVES else element
    return element if width == 1 else f"vector<{width}x{element}>"


def element_of(x: Expr) -> str:
    """A vector of indices has 32-bit lanes wherever its range allows."""
    if x.type != INDEX:
        return x.type
    return "i32" if lane_of(x).extent > 1 and -(2**31) <= x.low and x.high < 2**31 else "i64"


def type_of(x: Expr) -> str:
    return vector(element_of(x), lane_of(x).extent)


def literal(value: float, element: str) -> str:
    if element in narrow.HALVES:
        return str(np.array(value).astype(DTYPES[element]).view(np.int16))
    if is_float(element):
        return f"0x{np.array(value, DTYPES[element]).tobytes()[::-1].hex()}"
    half = 1 << WIDTHS[element] - 1
    return str(value if element == "i1" else (value + half) % (2 * half) - half)


class Values:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.lines: list[str] = []
        self.constants: dict[str, str] = {}
        """By their text. They go at the top of the function."""
        self.names: ChainMap[Expr, str] = ChainMap()
        self.passing: dict[Expr, str] = {}
        """The names of values that were read from mutable memory, which hold until the next store or block."""
        self.count = 0

    def fresh(self) -> str:
        self.count += 1
        return f"%v{self.count}"

    def op(self, text: str) -> str:
        self.lines.append(f"{(name := self.fresh())} = {text}")
        return name

    def variable(self, extent: int) -> Expr:
        return index.var(self.fresh(), extent)

    def number(self, value: float | Sequence[int], element: str = "i64", width: int = 1) -> str:
        if isinstance(value, Sequence):
            text = f"[{', '.join(literal(item, element) for item in value)}]"
        else:
            text = literal(value, element)
        text = f"{text if width == 1 else f'dense<{text}>'} : {vector(element, width)}"
        return self.constants.setdefault(text, self.fresh())

    def held(self, name: str, type_: str, lane: Expr | None = None) -> Expr:
        """An SSA value as an expression."""
        x = hole(name, type_, *([lane] if lane and lane.vars else []))
        self.names[x] = name
        return x

    def computed(self, x: Expr) -> Expr:
        """`x` as it is now, in an expression that no substitution changes."""
        return x if x.op == "const" else self.held(self.value(x), x.type, lane_of(x))

    def shuffle(self, x: str, y: str, picks: Sequence[int], type_: str) -> str:
        return self.op(f"vector.shuffle {x}, {y} {list(picks)} : {type_}, {type_}")

    def resized(self, name: str, source: str, target: str, width: int) -> str:
        if source == target:
            return name
        cast = "extsi" if WIDTHS[source] < WIDTHS[target] else "trunci"
        return self.op(f"arith.{cast} {name} : {vector(source, width)} to {vector(target, width)}")

    def operand(self, x: Expr, width: int, element: str | None = None) -> str:
        """`x` in each of `width` lanes; an integer, in the type `element`."""
        element, own = element or element_of(x), lane_of(x).extent
        if x.op == "const" or (x.op == "affine" and not x.args):
            return self.number(x.low if x.type == INDEX else value_of(x), element, width)
        name = self.resized(self.value(x), element_of(x), element, own)
        return (
            name
            if own == width
            else self.op(f"vector.broadcast {name} : {vector(element, 1)} to {vector(element, width)}")
        )

    def value(self, root: Expr) -> str:
        stack, expansions = [root], dict[Expr, Expr | None]()
        while stack:
            node = stack.pop()
            if node in self.passing or node in self.names:
                continue
            if node not in expansions:
                expansions[node] = self.expanded(node)
            other = expansions[node]
            needs = [other] if other else () if self.is_leaf(node) else node.args
            if missing := [x for x in needs if x.op != "const" and x not in self.passing and x not in self.names]:
                stack += [node, *reversed(missing)]
                continue
            passes = (
                any(x in self.passing for x in needs) if needs else any(x.attr.role in MUTABLE for x in loads([node]))
            )
            name = self.value(other) if other else self.node(node)
            (self.passing if passes else self.names)[node] = name
        return self.passing.get(root) or self.names[root]

    def expanded(self, node: Expr) -> Expr | None:
        return narrow.expanded(node, self.host) or functions.expanded(node)

    def is_leaf(self, node: Expr) -> bool:
        """Whether `node` is written without the values of its operands."""
        return node.type == INDEX and lane_values(node) is not None

    def node(self, node: Expr) -> str:
        op, width, element, type_ = node.op, lane_of(node).extent, element_of(node), type_of(node)
        if op == "const":
            return self.number(value_of(node), element)
        if node.type == INDEX or op in ("nonneg", "index_cast"):
            return self.index(node, width, element)
        if op == "spread":
            return self.operand(node.args[0], width)
        args, source = [self.operand(arg, width) for arg in node.args], vector(node.args[0].type, width)
        if op in ("cmpi", "cmpf"):
            return self.op(f"arith.{op} {node.attr}, {', '.join(args)} : {source}")
        if op == "select":
            return self.op(f"arith.select {', '.join(args)} : {source}, {type_}")
        if op == "fma":
            return self.op(f"llvm.intr.fmuladd({', '.join(args)}) : ({type_}, {type_}, {type_}) -> {type_}")
        if op == "extf" and node.args[0].type == "f16":
            half = source.replace("i16", "f16")
            return self.op(f"arith.extf {self.op(f'arith.bitcast {args[0]} : {source} to {half}')} : {half} to {type_}")
        if op == "truncf" and node.type == "f16":
            half = type_.replace("i16", "f16")
            return self.op(
                f"arith.bitcast {self.op(f'arith.truncf {args[0]} : {source} to {half}')} : {half} to {type_}"
            )
        if op in CASTS:
            return args[0] if source == type_ else self.op(f"arith.{op} {args[0]} : {source} to {type_}")
        return self.op(f"{'math' if op in MATH else 'arith'}.{op} {', '.join(args)} : {type_}")

    def index(self, node: Expr, width: int, element: str) -> str:
        if node.type == INDEX and (values := lane_values(node)):
            return self.number(values, element, width)
        if node.op == "affine":
            total, type_ = self.number(node.attr[1], element, width), vector(element, width)
            exact = "overflow<nsw>" * (width == 1 and max(-node.low, node.high) < 2**60)
            for atom, scale in sorted(index.terms_of(node)[0].items(), key=lambda term: lane_of(term[0]).extent):
                term = self.operand(atom, width, element)
                if scale != 1:
                    term = self.op(f"arith.muli {term}, {self.number(scale, element, width)} {exact} : {type_}")
                total = self.op(f"arith.addi {total}, {term} {exact} : {type_}")
            return total
        x = node.args[0]
        if node.op == "index_cast":
            return self.operand(x, width, element)
        working = "i64" if "i64" in (element, element_of(x)) else "i32"
        name, type_ = self.operand(x, width, working), vector(working, width)
        if node.op == "nonneg":
            return self.op(f"arith.cmpi sge, {name}, {self.number(0, working, width)} : {type_}")
        steps = {"div": [("divui", node.attr)], "mod": [("remui", node.attr)]}
        for function, number in steps.get(node.op, [("maxsi", node.low), ("minsi", node.high)]):
            name = self.op(f"arith.{function} {name}, {self.number(number, working, width)} : {type_}")
        return self.resized(name, working, element, width)

    @contextmanager
    def block(self, header: str, footer: str = "") -> Iterator[None]:
        self.lines.append(f"{header} {{")
        self.names, self.passing = self.names.new_child(), {}
        yield
        self.names, self.passing = self.names.parents, {}
        self.lines.append(f"}} {footer}")

    @contextmanager
    def when(self, test: Expr) -> Iterator[None]:
        with self.block(f"scf.if {self.value(test)}"):
            yield

    @contextmanager
    def loop(self, span: Span | Expr, results: str = "", carried: str = "") -> Iterator[None]:
        """A variable of extent 1 is the constant 0, and needs no loop."""
        variable, start, stop, unroll = span if isinstance(span, Span) else Span(span)
        if variable.op != "var":
            yield
            return
        counter, first = self.fresh(), self.value(start) if start else self.number(0)
        bounds = f"{first} to {self.value(stop) if stop else self.number(variable.extent)} step {self.number(1)}"
        hint = "disable = true" if unroll == 1 else f"count = {unroll} : i32"
        annotation = f"{{loop_annotation = #llvm.loop_annotation<vectorize = <disable = true>, unroll = <{hint}>>}}"
        with self.block(f"{results}scf.for {counter} = {bounds} {carried} : i64", annotation):
            self.names[variable] = counter
            yield

    @contextmanager
    def loops(self, *spans: Span | Expr) -> Iterator[None]:
        with ExitStack() as stack:
            for span in spans:
                stack.enter_context(self.loop(span))
            yield

    def carry(
        self, span: Span, initial: list[Expr], lane: Expr, step: Callable[[list[Expr]], list[Expr]]
    ) -> list[Expr]:
        """A loop in which `step` updates some vectors."""
        if span.variable.op != "var":
            return step(initial)
        total, names = self.fresh(), [self.fresh() for _ in initial]
        types = ", ".join(vector(x.type, lane.extent) for x in initial)
        starts = ", ".join(f"{name} = {self.operand(x, lane.extent)}" for name, x in zip(names, initial, strict=True))
        with self.loop(span, f"{total}:{len(names)} = ", f"iter_args({starts}) -> ({types})"):
            updated = step([self.held(name, x.type, lane) for name, x in zip(names, initial, strict=True)])
            self.lines.append(f"scf.yield {', '.join([self.operand(x, lane.extent) for x in updated])} : {types}")
        return [self.held(f"{total}#{i}", x.type, lane) for i, x in enumerate(initial)]
