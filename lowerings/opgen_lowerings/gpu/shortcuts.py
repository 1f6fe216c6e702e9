"""Cheaper ways for a GPU to get the same values. Conversions run at an eighth of the rate of other arithmetic, so the
ones that matter are done with bit tricks: decoding 4-bit operands, and rounding to small integers."""

from __future__ import annotations

from collections.abc import Iterable
from math import inf

from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.expr import WIDTHS, Expr, nodes, size_in_bytes
from opgen_lowerings.fusion.numerics import SCALE, op
from opgen_lowerings.fusion.rewrite import rebuilt, rewrite, stepped, substitute
from opgen_lowerings.fusion.scalars import TRUE, both, conjuncts, const, guard_of, less, make, select, value_of, without
from opgen_lowerings.gpu.spelling import FP8
from opgen_lowerings.gpu.tiling import Placement

ROUNDER = 1.5 * 2**23
"""Adding this leaves a small number, rounded to even, in the low bits of an f32."""


def call(function: str, type_: str, *args: Expr, options: tuple[bool, ...] = ()) -> Expr:
    """A function of the prelude."""
    return Expr("call", type_, args, (function, options))


def nibble_of(x: Expr) -> tuple[Expr, bool]:
    """The byte whose low or high half `x` holds in its own low half, and whether it is the high."""
    byte = without(x, "shrui", 4)
    return byte or x, byte is not None


def narrowed(x: Expr, type_: str) -> Expr | None:
    """An f32 as a 16-bit float, computed without passing through f32."""
    suffix = "bf16" if type_ == "bf16" else "f16"
    if x.op == "extf" and x.args[0].type == type_:
        return x.args[0]
    if x.op == "decode" and x.attr == "f4E2M1FN" and type_ == "bf16":
        byte, is_high = nibble_of(x.args[0])
        return call("e2m1_to_bf16", type_, byte, options=(is_high,))
    if x.op in ("uitofp", "sitofp") and x.args[0].type == "i8":
        shifted = without(x.args[0], "shrsi", 4)
        if nibble := without(shifted, "shli", 4) if shifted and x.op == "sitofp" else without(x.args[0], "andi", 15):
            byte, is_high = nibble_of(nibble)
            return call(f"nibble_to_{suffix}", type_, byte, options=(is_high, shifted is not None))
        return make("truncf", type_, x)
    if (x.op == "decode" and x.attr == SCALE and type_ == "bf16") or (
        x.op == "const" and value_of(const(value_of(x), type_)) == value_of(x)
    ):
        return make("truncf", type_, x)
    if x.op in ("mulf", "subf") and None not in (args := [narrowed(arg, type_) for arg in x.args]):
        operands = [arg for arg in args if arg]
        return call(f"{x.op[:3]}_bf16", type_, *operands) if type_ == "bf16" else Expr(x.op, type_, operands)
    return None


def decoded_narrow(operand: Expr) -> Expr:
    """An operand of a product, with its 4-bit data decoded and scaled in pairs of 16-bit floats."""
    if operand.op == "select":
        return rebuilt(operand, [operand.args[0], *map(decoded_narrow, operand.args[1:])])
    found = narrowed(operand.args[0], operand.type) if operand.op == "truncf" and WIDTHS[operand.type] == 16 else None
    return found if found and any(node.op == "call" and node.attr[1] for node in nodes([found])) else operand


def fp8_in(operand: Expr) -> Expr | None:
    """An operand of a product as an 8-bit float, if it only decodes one that the matrix unit knows."""
    decoded = operand.args[0] if operand.op == "truncf" and operand.type == "bf16" else operand
    return Expr("bitcast", decoded.attr, decoded.args) if decoded.op == "decode" and decoded.attr in FP8 else None


def in_words(roots: Iterable[Expr], lanes: Placement, only_varied: bool = False) -> list[Expr]:
    """Read narrow elements as whole words, where one word or two serve all the `lanes`: each is then loaded once, and
    only loads of 4 bytes or more are prefetched. Lanes outside their axis get garbage. `only_varied` leaves the loads
    that are the same in each lane."""
    lane, ignored = lanes.lane, conjuncts(lanes.inside)

    def change(node: Expr, args: list[Expr]) -> Expr | None:
        count = 4 // size_in_bytes(node.type) if node.op == "load" and node.type != "i1" else 0
        if count < 2 or node.attr.size % count or (only_varied and lane not in args[0].vars):
            return None
        offset, bits = args[0], WIDTHS[node.type]
        [first] = substitute([offset], {lane: index.number(0)})
        start, step = index.div(first, count), index.add(offset, first, -1)
        if step.low < 0 or step.high >= count or not start.vars:
            return None
        guard = both(*(test for test in conjuncts(guard_of(rebuilt(node, args))) if test not in ignored))

        def word(at: Expr, inside: Expr) -> Expr:
            return Expr("load_word", "i32", [at] if inside is TRUE else [at, inside], node.attr)

        whole, place = word(start, guard), index.add(index.mod(first, count), step)
        if place.high >= count:
            following = word(index.add(start, 1), both(guard, less(start, node.attr.size // count - 1)))
            whole = select(less(place, count), whole, following)
        shift = make("index_cast", "i32", index.linear([(index.mod(place, count), bits)]))
        held = make("trunci", f"i{bits}", op("shrsi", whole, shift))
        return held if held.type == node.type else make("bitcast", node.type, held)

    return rewrite(roots, change)


def with_shortcuts(roots: Iterable[Expr]) -> list[Expr]:
    roots = list(roots)
    exact = stepped(roots)
    return rewrite(
        roots, lambda node, args: rounded_by_addition(node, args) or (None if node in exact else sigmoid(node, args))
    )


def sigmoid(node: Expr, args: list[Expr]) -> Expr | None:
    """1 / (1 + exp(x)), declared in f16."""
    if node.op == "divf" and node.attr == "f16" and value_of(args[0]) == 1 and args[1].op == "addf":
        for one, power in (args[1].args, args[1].args[::-1]):
            if value_of(one) == 1 and power.op == "exp":
                x = power.args[0]
                return call("short_sigmoid", "f32", x.args[0] if x.op == "negf" else make("negf", "f32", x))
    return None


def rounded_by_addition(node: Expr, args: list[Expr]) -> Expr | None:
    """Quantisation: a float that is rounded, clamped to a small range and made an integer."""
    if node.op != "fptosi" or node.type != "i32" or args[0].op != "select" or args[0].type != "f32":
        return None
    is_nan, zero, upper = args[0].args
    if (
        upper.op != "minimumf"
        or (lower := upper.args[0]).op != "maximumf"
        or (whole := lower.args[0]).op != "roundeven"
    ):
        return None
    bounds = value_of(lower.args[1]), value_of(upper.args[1])
    if is_nan is not make("cmpf", "i1", whole, whole, attr="uno") or not all(
        b is not None and abs(b) < 2**22 and b % 1 == 0 for b in bounds
    ):
        return None
    x = whole.args[0]
    drops_nan = (
        x.op == "select"
        and x.args[0] is make("cmpf", "i1", x.args[1], x.args[1], attr="oeq")
        and x.args[2].op == "const"
    )
    raised = rebuilt(lower, [x, lower.args[1]])
    if drops_nan and value_of(x.args[2]) == 0 and bounds[0] <= 0 and (signed := before_relu(x.args[1])):
        raised = call("tl.maximum", "f32", signed, x.args[2])  # which gives 0 for NaN too
    clamped = rebuilt(upper, [raised, upper.args[1]])
    if not drops_nan:
        clamped = select(make("cmpf", "i1", x, x, attr="uno"), zero, clamped)
    return op("subi", make("bitcast", "i32", op("addf", clamped, ROUNDER)), 0x4B400000)


def before_relu(x: Expr) -> Expr | None:
    """`y` in the place of its relu, if `x` is a positive constant's multiple of that."""
    if x.op in ("mulf", "divf") and 0 < (value_of(x.args[1]) or 0) < inf and (signed := before_relu(x.args[0])):
        return rebuilt(x, [signed, x.args[1]])
    return without(x, "maximumf", 0)
