"""Floats that hardware may lack, in integer arithmetic. Results match ml_dtypes bit for bit, NaN payloads aside."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from opgen_lowerings.fusion.expr import Expr
from opgen_lowerings.fusion.rewrite import rewrite
from opgen_lowerings.fusion.scalars import const, make, select


class Format(NamedTuple):
    exponent: int
    mantissa: int
    bias: int
    largest: int
    """The code of the largest finite magnitude."""
    nan: int | None
    infinity: int | None = None

    @property
    def sign(self) -> int:
        return self.exponent + self.mantissa


FORMATS = {
    "f8E4M3FN": Format(4, 3, 7, 0x7E, 0x7F),
    "f8E4M3FNUZ": Format(4, 3, 8, 0x7F, 0x80),
    "f8E5M2": Format(5, 2, 15, 0x7B, 0x7E, 0x7C),
    "f8E5M2FNUZ": Format(5, 2, 16, 0x7F, 0x80),
    "f6E2M3FN": Format(2, 3, 1, 0x1F, None),
    "f6E3M2FN": Format(3, 2, 3, 0x1F, None),
    "f4E2M1FN": Format(2, 1, 1, 0x7, None),
}
SCALE = "f8E8M0FNU"


def op(name: str, x: Expr, y: Expr | float) -> Expr:
    return make(name, x.type, x, y if isinstance(y, Expr) else const(y, x.type))


def test(predicate: str, x: Expr, y: int) -> Expr:
    return make("cmpi", "i1", x, const(y, x.type), attr=predicate)


def choose(condition: Expr, yes: Expr | float, no: Expr) -> Expr:
    return select(condition, yes if isinstance(yes, Expr) else const(yes, no.type), no)


def decode(byte: Expr, name: str) -> Expr:
    code = make("extui", "i32", byte)
    if name == SCALE:
        special = choose(test("eq", code, 255), 0x7FC00000, const(0x00400000, "i32"))
        return make("bitcast", "f32", select(test("ult", op("subi", code, 1), 254), op("shli", code, 23), special))
    form = FORMATS[name]
    magnitude = op("andi", code, (1 << form.sign) - 1)
    # With the fields at the bottom of an f32's, one multiplication fixes the bias, for subnormals too.
    placed = op(
        "ori", op("shli", magnitude, 23 - form.mantissa), op("shli", op("andi", code, 1 << form.sign), 31 - form.sign)
    )
    value = op("mulf", make("bitcast", "f32", placed), 2.0 ** (127 - form.bias))
    if form.infinity:
        value = choose(test("eq", magnitude, form.infinity), op("mulf", value, math.inf), value)
    return with_nans(value, code, magnitude, form)


def with_nans(value: Expr, code: Expr, magnitude: Expr, form: Format) -> Expr:
    if form.nan == 1 << form.sign:
        return choose(test("eq", code, form.nan), math.nan, value)
    return choose(test("sgt", magnitude, form.infinity or form.largest), math.nan, value) if form.nan else value


def shortened(bits: Expr, dropped: int) -> Expr:
    """Drop low bits, rounding to nearest even."""
    odd = op("andi", op("shrui", bits, dropped), 1)
    return op("shrui", op("addi", op("addi", bits, (1 << dropped - 1) - 1), odd), dropped)


def encode(value: Expr, name: str) -> Expr:
    bits = make("bitcast", "i32", value)
    if name == SCALE:
        return make("trunci", "i8", op("shrui", bits, 23))
    form = FORMATS[name]
    magnitude = op("andi", bits, 0x7FFFFFFF)
    normal = op("subi", shortened(magnitude, 23 - form.mantissa), 127 - form.bias << form.mantissa)
    # Adding this power of two leaves the number of smallest subnormals, rounded, in the low bits.
    power = 24 - form.bias - form.mantissa
    tiny = op(
        "subi", make("bitcast", "i32", op("addf", make("bitcast", "f32", magnitude), 2.0**power)), 127 + power << 23
    )
    code = select(test("slt", magnitude, 128 - form.bias << 23), tiny, normal)
    code = choose(test("sgt", code, form.largest), form.infinity or form.nan or form.largest, code)
    signed = op("ori", code, op("shli", op("shrui", bits, 31), form.sign))
    if form.nan == 1 << form.sign:
        signed = choose(test("eq", code, 0), 0, signed)
    return make("trunci", "i8", choose(test("sgt", magnitude, 0x7F800000), form.nan or 0, signed))


def expand_small_floats(roots: Iterable[Expr]) -> list[Expr]:
    def change(node: Expr, args: list[Expr]) -> Expr | None:
        return (
            {"decode": decode, "encode": encode}[node.op](args[0], node.attr)
            if node.op in ("decode", "encode")
            else None
        )

    return rewrite(roots, change)


def expand_bf16(roots: Iterable[Expr]) -> list[Expr]:
    def change(node: Expr, args: list[Expr]) -> Expr | None:
        if node.op == "extf" and args[0].type == "bf16":
            return make("bitcast", "f32", op("shli", make("extui", "i32", make("bitcast", "i16", args[0])), 16))
        if node.op == "truncf" and node.type == "bf16":
            rounded = shortened(make("bitcast", "i32", args[0]), 16)
            is_nan = make("cmpf", "i1", args[0], args[0], attr="uno")
            return make("bitcast", "bf16", make("trunci", "i16", choose(is_nan, 0x7FC0, rounded)))
        return None

    return rewrite(roots, change)


def without_fp8(operand: Expr) -> Expr:
    """Its bytes, if it is an 8-bit float."""
    return operand.args[0] if operand.type in FORMATS else operand
