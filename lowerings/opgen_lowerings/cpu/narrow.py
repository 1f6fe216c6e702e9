"""Types narrower than 32 bits, in terms of the 32-bit ops that every host has. A 16-bit float is held as its bits."""

from __future__ import annotations

import math

import numpy as np

from opgen.execution.layout import DTYPES
from opgen_lowerings.cpu.functions import compared, fma
from opgen_lowerings.cpu.host import Host
from opgen_lowerings.cpu.lanes import lane_of
from opgen_lowerings.fusion import numerics
from opgen_lowerings.fusion.expr import Expr
from opgen_lowerings.fusion.numerics import FORMATS, SCALE, Format, choose, op, shortened, test, with_nans
from opgen_lowerings.fusion.rewrite import substitute
from opgen_lowerings.fusion.scalars import make, select, without

HALVES = ("f16", "bf16")
HALF = Format(5, 10, 15, 0x7BFF, 0x7E00, 0x7C00)
PERMUTE_8, PERMUTE_16 = "llvm.x86.avx2.permd", "llvm.x86.avx512.permvar.si.512"
MOVES = frozenset(("const", "load", "hole", "select", "bitcast"))


def decoded(code: Expr, form: Format) -> Expr:
    """Of the low bits of an i32. No step is a subnormal f32: arithmetic on those can be a hundred times slower."""
    magnitude = op("andi", code, (1 << form.sign) - 1)
    normal = make("bitcast", "f32", op("addi", op("shli", magnitude, 23 - form.mantissa), 127 - form.bias << 23))
    subnormal = fma(normal, 2.0, -(2.0 ** (1 - form.bias)))
    value = select(compared("olt", subnormal, normal), subnormal, normal)
    if form.infinity:
        value = choose(test("eq", magnitude, form.infinity), math.inf, value)
    value = make("copysign", "f32", value, make("bitcast", "f32", op("shli", code, 31 - form.sign)))
    return with_nans(value, code, magnitude, form)


def to_half(x: Expr) -> Expr:
    bits = make("bitcast", "i32", x)
    magnitude = op("andi", bits, 0x7FFFFFFF)
    normal = op("minsi", op("subi", shortened(magnitude, 13), 112 << 10), 0x7C00)
    tiny = op("subi", make("bitcast", "i32", op("addf", make("bitcast", "f32", magnitude), 0.5)), 126 << 23)
    code = choose(test("sgt", magnitude, 0x7F800000), 0x7E00, select(test("slt", magnitude, 113 << 23), tiny, normal))
    return make("bitcast", "f16", make("trunci", "i16", op("ori", code, op("shli", op("shrui", bits, 31), 15))))


def nibble(byte: Expr) -> Expr:
    """An i32 whose low four bits are those of `byte`. Vectors of bytes have no shift by a varying amount."""
    if byte.op == "shrui" and byte.args[1].op == "index_cast":
        return Expr("nibble", "i32", [byte.args[0], byte.args[1].args[0]])
    return make("extui", "i32", byte)


def integer(x: Expr, is_signed: bool) -> Expr:
    """A narrow integer as an i32."""
    if x.type == "i8" and (byte := without(x, "andi", 15)):
        return op("andi", nibble(byte), 15)
    if x.type == "i8" and is_signed and (high := without(x, "shrsi", 4)) and (byte := without(high, "shli", 4)):
        return op("shrsi", op("shli", nibble(byte), 28), 28)
    return make("extsi" if is_signed else "extui", "i32", x)


def widened(x: Expr) -> Expr:
    return make("extf", "f32", x) if x.type in HALVES else x


def fits_bf16(x: Expr) -> bool:
    """Whether `x` is a small float, or one of up to 6 bits with its scale."""
    kinds = {arg.attr for arg in x.args if arg.op == "decode"}
    is_scaled = x.op == "mulf" and SCALE in kinds and any(FORMATS[name].sign < 7 for name in kinds - {SCALE})
    return x.op == "decode" or is_scaled


def looked_up(code: Expr, host: Host) -> Expr | None:
    """A 4-bit float, by a permutation of a register. With eight lanes, that ignores the sign."""
    values = np.arange(16, dtype=np.uint8).view(DTYPES["f4E2M1FN"]).astype(np.float32).view(np.uint32).tolist()
    if "avx512" in host.features:
        return Expr("intrinsic", "i32", [Expr("table", "i32", (), tuple(values)), code], (PERMUTE_16, "i32", "i32"))
    if "avx2" not in host.features:
        return None
    table = Expr("table", "i32", (), tuple(value ^ i << 28 for i, value in enumerate(values[:8])))
    return op("xori", Expr("intrinsic", "i32", [table, code], (PERMUTE_8, "i32", "i32")), op("shli", code, 28))


def half_conversion(node: Expr, host: Host) -> Expr | None:
    """Between f32 and a 16-bit float."""
    x = node.args[0]
    if node.type == "bf16" and fits_bf16(x):
        return make("bitcast", "bf16", make("trunci", "i16", op("shrui", make("bitcast", "i32", x), 16)))
    if "bf16" in (x.type, node.type):
        plain = Expr("hole", x.type, (), "operand")
        return substitute(numerics.expand_bf16([Expr(node.op, node.type, [plain])]), {plain: x})[0]
    if host.features & {"f16c", "neon"}:
        return None
    return to_half(x) if node.op == "truncf" else decoded(make("extui", "i32", make("bitcast", "i16", x)), HALF)


def expanded(node: Expr, host: Host) -> Expr | None:
    """`node` in ops on wider types, if the host needs that."""
    if node.op in MOVES or not node.args:
        return None
    x = node.args[0]
    if node.op == "decode":
        code = nibble(x) if node.attr == "f4E2M1FN" else make("extui", "i32", x)
        if node.attr == "f4E2M1FN" and lane_of(x).vars and (bits := looked_up(code, host)):
            return make("bitcast", "f32", bits)
        return numerics.decode(x, SCALE) if node.attr == SCALE else decoded(code, FORMATS[node.attr])
    if node.op == "encode":
        return numerics.encode(x, node.attr)
    if node.op in ("extf", "truncf") and {x.type, node.type} in ({"f32", "f16"}, {"f32", "bf16"}):
        return half_conversion(node, host)
    if node.type in HALVES:
        return Expr("truncf", node.type, [Expr(node.op, "f32", map(widened, node.args), node.attr)])
    if x.type in HALVES:
        return Expr(node.op, node.type, map(widened, node.args), node.attr)
    if node.op in ("sitofp", "uitofp") and x.type in ("i8", "i16"):
        return Expr("sitofp", node.type, [integer(x, node.op == "sitofp")])
    if node.op in ("extsi", "extui") and node.type == "i32" and (wide := integer(x, node.op == "extsi")) is not node:
        return wide
    return None
