"""Scalar arithmetic and conversion as `arith` and `math` ops. None of it has undefined behaviour."""

from __future__ import annotations

import numpy as np

from opgen.execution.layout import DTYPES
from opgen.runtime.mlir import ir
from opgen.runtime.values import Type
from opgen_lowerings.arithmetic import BOOL, COMPARISONS, Arithmetic, working
from opgen_lowerings.builder import value as op
from opgen_lowerings.literals import number_attribute
from opgen_lowerings.shapes import integer_range, signless

FLOAT_OPS = {
    "add": "arith.addf", "sub": "arith.subf", "mul": "arith.mulf", "div": "arith.divf", "neg": "arith.negf",
    "max": "arith.maximumf", "min": "arith.minimumf", "abs": "math.absf", "pow": "math.powf", "round": "math.roundeven",
    **{name: f"math.{name}" for name in ("ceil", "floor", "erf", "exp", "log", "rsqrt", "sqrt", "tanh")},
}  # fmt: skip
FLOAT_PREDICATES = (
    "false",
    "oeq",
    "ogt",
    "oge",
    "olt",
    "ole",
    "one",
    "ord",
    "ueq",
    "ugt",
    "uge",
    "ult",
    "ule",
    "une",
    "uno",
)
INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")


def constant(number: float, element: str) -> ir.Value:
    return op("arith.constant", [], signless(element), value=number_attribute(number, element))


def compare(predicate: str, x: ir.Value, y: ir.Value) -> ir.Value:
    is_float = Type(str(x.type)).is_float
    number = (FLOAT_PREDICATES if is_float else INTEGER_PREDICATES).index(predicate)
    return op("arith.cmpf" if is_float else "arith.cmpi", [x, y], BOOL, predicate=f"{number} : i64")


def select(test: ir.Value, yes: ir.Value, no: ir.Value) -> ir.Value:
    return op("arith.select", [test, yes, no], yes.type)


def arith(name: str, x: ir.Value, y: ir.Value | float) -> ir.Value:
    return op(f"arith.{name}", [x, constant(y, str(x.type)) if isinstance(y, int | float) else y], x.type)


def is_unsigned(element: Type) -> bool:
    return integer_range(element)[0] == 0


def multiply_add(x: ir.Value, y: ir.Value, total: ir.Value) -> ir.Value:
    """The body of a product. Its factors are signed, and no wider than `total`."""
    is_float = Type(str(total.type)).is_float
    x, y = (
        v if v.type == total.type else op("arith.extf" if is_float else "arith.extsi", [v], total.type) for v in (x, y)
    )
    return arith("addf", total, arith("mulf", x, y)) if is_float else arith("addi", total, arith("muli", x, y))


def saturated(x: ir.Value, source: Type, target: Type) -> ir.Value:
    """A float as an integer: truncated, clamped, and 0 for NaN."""
    (low, high), real = integer_range(target), DTYPES[source].type
    top = float(real(high)) if int(real(high)) <= high else float(np.nextafter(real(high), real(0)))
    clamped = arith("minimumf", arith("maximumf", x, float(low)), top)
    wide = Type("i32") if target.width < 32 else signless(target)
    name = "arith.fptoui" if target.is_unsigned and target.width >= 32 else "arith.fptosi"
    whole = op(name, [select(compare("uno", x, x), constant(0.0, source), clamped)], wide)
    if top < high:
        whole = select(compare("ogt", x, constant(top, source)), constant(high, wide), whole)
    return op("arith.trunci", [whole], signless(target)) if target.width < 32 else whole


def quotient(x: ir.Value, y: ir.Value, element: Type) -> ir.Value:
    """0 for a zero divisor. The most negative number over -1 wraps round."""
    zero, one = constant(0, element), constant(1, element)
    by_zero = compare("eq", y, zero)
    if is_unsigned(element):
        return select(by_zero, zero, arith("divui", x, select(by_zero, one, y)))
    negates = compare("eq", y, constant(-1, element))
    safe = arith("divsi", x, select(arith("ori", by_zero, negates), one, y))
    return select(by_zero, zero, select(negates, arith("subi", zero, x), safe))


def power(x: ir.Value, y: ir.Value, element: Type) -> ir.Value:
    """math.ipowi is given only exponents whose top bit is clear."""
    zero = constant(0, element)
    top_bit = compare("slt", y, zero)
    if is_unsigned(element):  # powers repeat, modulo 2**width, with a period that divides 2**(width - 2)
        period = 2 ** (element.width - 2)
        return op("math.ipowi", [x, select(top_bit, arith("ori", arith("andi", y, period - 1), period), y)], x.type)
    result = op("math.ipowi", [x, select(top_bit, arith("andi", y, 1), y)], x.type)
    vanishes = compare("ne", op("math.absi", [x], x.type), constant(1, element))
    return select(arith("andi", top_bit, vanishes), zero, result)


class ArithBuilder(Arithmetic[ir.Value]):
    def literal(self, number: float, element: Type) -> ir.Value:
        return constant(number, element)

    def convert(self, value: ir.Value, source: Type, target: Type, may_stay_wide: bool = False) -> ir.Value:
        if source.is_integer and target.is_integer:
            widens = "arith.extui" if is_unsigned(source) else "arith.extsi"
            name = widens if source.width < target.width else "arith.trunci"
            return value if source.width == target.width else op(name, [value], signless(target))
        if source != working(source):
            wide = working(source)
            value, source = (
                op("arith.extf", [value], wide) if source.is_float else self.convert(value, source, wide),
                wide,
            )
        if target.is_integer:
            return saturated(value, source, target)
        if source != working(target):
            integer = "arith.uitofp" if source.is_unsigned else "arith.sitofp"
            name = integer if source.is_integer else "arith.extf" if source == "f32" else "arith.truncf"
            value = op(name, [value], working(target))
        # `contract` is MLIR's own permission to drop a truncation that an extension follows.
        flags = {"fastmath": "#arith.fastmath<contract>"} if may_stay_wide and target.width == 16 else {}
        return value if target == working(target) else op("arith.truncf", [value], target, **flags)

    def primitive(self, function: str, element: Type, *operands: ir.Value) -> ir.Value:
        if function == "select":
            return select(*operands)
        sign = "u" if element.is_unsigned else "s"
        if function in COMPARISONS:
            prefix = (
                ("u" if function == "ne" else "o") if element.is_float else "" if function in ("eq", "ne") else sign
            )
            return compare(prefix + function, *operands)
        if element.is_float:
            return op(FLOAT_OPS[function], operands, element)
        x, y = operands[0], operands[-1]
        match function:
            case "div":
                return quotient(x, y, element)
            case "pow":
                return power(x, y, element)
            case "neg":
                return arith("subi", constant(0, element), x)
            case "abs":
                return x if element.is_unsigned else op("math.absi", [x], x.type)
        return arith(f"{function}{sign if function in ('max', 'min', 'shr') else ''}i", x, y)
