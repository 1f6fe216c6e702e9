"""Constructors of scalar values. They fold what later steps must see through: constants, masks and needless casts."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from opgen.execution.layout import DTYPES
from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.expr import INDEX, WIDTHS, Buffer, Expr

CASTS = ("extf", "truncf", "extsi", "extui", "trunci", "sitofp", "uitofp", "decode")
RELATIONS = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}


def is_float(type_: str) -> bool:
    return "f" in type_


def const(value: float, type_: str) -> Expr:
    """Integers are held signed, and floats as text, which tells -0.0 from 0.0."""
    if type_ == INDEX:
        return index.number(int(value))
    if is_float(type_):
        with np.errstate(all="ignore"):
            return Expr("const", type_, (), repr(float(np.array(value).astype(DTYPES[type_]))))
    half = 1 << WIDTHS[type_] - 1
    return Expr("const", type_, (), int(value) & 1 if type_ == "i1" else (int(value) + half) % (2 * half) - half)


TRUE, FALSE = const(1, "i1"), const(0, "i1")


def value_of(x: Expr) -> Any:
    """The number that `x` is, or None."""
    return None if x.op != "const" else float(x.attr) if is_float(x.type) else x.attr


def unsigned_value(x: Expr) -> int:
    return int(x.attr % (1 << WIDTHS[x.type]))


def nonneg(x: Expr) -> Expr:
    if x.low >= 0 or x.high < 0:
        return TRUE if x.low >= 0 else FALSE
    for atom, scale in index.terms_of(x)[0].items():
        # A value that is only compared with a small index can be clamped to about its size, and so stay in 32 bits.
        rest = index.add(x, atom, -scale)
        bound = max(abs(rest.low), abs(rest.high)) + 1
        if atom.op == "clamp" and atom.low < -(2**30) < -bound:
            return Expr("nonneg", "i1", [index.add(rest, clamp(atom.args[0], -bound, bound), scale)])
    return Expr("nonneg", "i1", [x])


def less(x: Expr, bound: Expr | int) -> Expr:
    return nonneg(index.add(index.linear([(x, -1)], -1), bound))


def both(*tests: Expr) -> Expr:
    result = TRUE
    for test in dict.fromkeys(part for whole in tests for part in conjuncts(whole)):
        result = (
            test
            if result is TRUE or test is FALSE
            else result
            if result is FALSE
            else Expr("andi", "i1", [result, test])
        )
    return result


def conjuncts(test: Expr) -> list[Expr]:
    return [] if test is TRUE else [*conjuncts(test.args[0]), *conjuncts(test.args[1])] if test.op == "andi" else [test]


def negated(test: Expr) -> Expr:
    if test.op == "nonneg":
        return less(test.args[0], 0)
    return const(not test.attr, "i1") if test.op == "const" else Expr("xori", "i1", [test, TRUE])


def clamp(value: Expr, low: int, high: int) -> Expr:
    """An integer as an index."""
    if low >= high or value.op == "const":
        return index.number(max(low, min(high, value_of(value) or 0)))
    if value.op == "index_cast" and low <= value.args[0].low and value.args[0].high <= high and fits(value):
        return value.args[0]
    return Expr("clamp", INDEX, [value], (low, high), low, high)


def as_index(value: Expr) -> Expr:
    half = 1 << WIDTHS[value.type] - 1
    return clamp(value, -half, half - 1)


def fits(cast: Expr) -> bool:
    half = 1 << WIDTHS[cast.type] - 1
    return -half <= cast.args[0].low and cast.args[0].high < half


def load(buffer: Buffer, offset: Expr, guard: Expr = TRUE) -> Expr:
    if guard is FALSE or not buffer.size:
        return const(0, buffer.type)
    return Expr("load", buffer.type, [offset] if guard is TRUE else [offset, guard], buffer)


def guard_of(loaded: Expr) -> Expr:
    return loaded.args[1] if len(loaded.args) > 1 else TRUE


def select(test: Expr, yes: Expr, no: Expr) -> Expr:
    if test.op == "const" or yes is no:
        return no if test is FALSE else yes
    if yes.op == "load" and no is const(0, no.type) and set(conjuncts(test)) <= set(conjuncts(guard_of(yes))):
        return yes
    if (yes, no) in ((TRUE, FALSE), (FALSE, TRUE)):
        return test if yes is TRUE else negated(test)
    return Expr("select", yes.type, [test, yes, no])


def compare_indices(relation: str, x: Expr, y: Expr) -> Expr:
    low, high = (x, y) if relation in ("lt", "le", "eq", "ne") else (y, x)
    if relation in ("eq", "ne"):
        equal = both(nonneg(index.add(high, low, -1)), nonneg(index.add(low, high, -1)))
        return equal if relation == "eq" else negated(equal)
    return less(low, index.add(high, int(relation in ("le", "ge"))))


def compare(op: str, predicate: str, x: Expr, y: Expr) -> Expr:
    relation, is_signed = predicate[-2:], op == "cmpi" and predicate[0] != "u"
    if x.type == INDEX:
        return compare_indices(relation, x, y)
    if is_signed and x.type != "i64" and any(side.op == "index_cast" and fits(side) for side in (x, y)):
        return compare_indices(relation, as_index(x), as_index(y))
    if is_signed and x.op == y.op == "index_cast" and fits(x) and fits(y):
        return compare_indices(relation, x.args[0], y.args[0])
    if x.op == y.op == "const" and relation in RELATIONS:
        a, b = (value_of(side) if is_signed or op == "cmpf" else unsigned_value(side) for side in (x, y))
        unordered = op == "cmpf" and (math.isnan(a) or math.isnan(b))
        return const(predicate[0] == "u" if unordered else RELATIONS[relation](a, b), "i1")
    if x.op == "select" and y.op == x.args[1].op == x.args[2].op == "const":
        return select(x.args[0], *(compare(op, predicate, arm, y) for arm in x.args[1:]))
    return Expr(op, "i1", [x, y], predicate)


def cast(op: str, type_: str, x: Expr, attr: Any = None) -> Expr:
    if x.op == "const":
        if op == "decode":
            return const(float(np.array(unsigned_value(x), np.uint8).view(DTYPES[attr])), type_)
        return const(
            unsigned_value(x) if op in ("extui", "uitofp") else -x.attr if x.type == "i1" else value_of(x), type_
        )
    if x.op == "select" and "const" in (x.args[1].op, x.args[2].op):
        return select(x.args[0], *(cast(op, type_, arm, attr) for arm in x.args[1:]))
    if op in ("truncf", "trunci") and x.op in ("extf", "extsi", "extui") and x.args[0].type == type_:
        return x.args[0]
    if op in ("extsi", "trunci") and x.op == "index_cast" and fits(x):
        return Expr("index_cast", type_, x.args)
    return Expr(op, type_, [x], attr)


def make(op: str, type_: str, *args: Expr, attr: Any = None) -> Expr:
    """Any node with operands, simplified."""
    match op:
        case "affine":
            return index.linear(zip(args, attr[0], strict=True), attr[1])
        case "div" | "mod":
            return (index.div if op == "div" else index.mod)(args[0], attr)
        case "clamp":
            return clamp(args[0], *attr)
        case "nonneg":
            return nonneg(args[0])
        case "load":
            return load(attr, *args)
        case "select":
            return select(*args)
        case "cmpi" | "cmpf":
            return compare(op, attr, *args)
        case "andi" if type_ == "i1":
            return both(*args)
        case "xori" if args[1] is TRUE:
            return negated(args[0])
        case "index_cast" if not args[0].vars and args[0].op == "affine" and not args[0].args:
            return const(args[0].low, type_)
        case "shrui" if args[1] is const(0, type_):
            return args[0]
        case "muli" if args[0].op == "index_cast" and args[1].op == "const":
            return make("index_cast", type_, index.linear([(args[0].args[0], args[1].attr)]))
        case "divf" if (
            (divisor := value_of(args[1])) and abs(math.frexp(divisor)[0]) == 0.5 and 1e-30 < abs(divisor) < 1e30
        ):
            return Expr("mulf", type_, [args[0], const(1 / divisor, type_)])
    return cast(op, type_, args[0], attr) if op in CASTS else Expr(op, type_, args, attr)


def hole(name: str, type_: str, *variables: Expr) -> Expr:
    return Expr("hole", type_, variables, name)


def reduce(function: str, body: Expr, column: Expr) -> Expr:
    """`function` is the `arith` op that combines two values."""
    return Expr("reduce", body.type, [body, column], function)


def identity(function: str, type_: str) -> Expr:
    lowest = {"maximumf": -math.inf, "maxsi": 1 << WIDTHS[type_] - 1}
    return const(lowest.get(function, 0), type_)


def without(x: Expr, name: str, operand: int) -> Expr | None:
    """`y`, if `x` is the op `name` of `y` and that constant."""
    return x.args[0] if x.op == name and value_of(x.args[1]) == operand else None


def sums_of(type_: str) -> str:
    return "f32" if is_float(type_) else "i32"
