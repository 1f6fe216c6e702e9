"""Each scalar op in Triton."""

from __future__ import annotations

import math
from collections.abc import Sequence, Set

from opgen_lowerings.fusion.expr import WIDTHS, Expr, nodes
from opgen_lowerings.fusion.scalars import is_float, value_of

TYPES = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}
TYPES |= {f"i{width}": f"int{width}" for width in (1, 8, 16, 32, 64)}
FP8 = {"f8E4M3FN": "float8_e4m3fn", "f8E5M2": "float8_e5m2"}
"""The 8-bit floats that NVIDIA's matrix units take, with their names in torch."""
INFIX = {
    "addf": "+", "subf": "-", "mulf": "*", "divf": "/", "addi": "+", "subi": "-", "muli": "*", "divsi": "//",
    "andi": "&", "ori": "|", "xori": "^", "shli": "<<", "shrsi": ">>",
}  # fmt: skip
FUNCTIONS = {
    "maximumf": "maximum", "minimumf": "minimum", "maxsi": "tl.maximum", "minsi": "tl.minimum", "select": "tl.where",
    "absf": "tl.abs", "absi": "tl.abs", "powf": "power", "ipowi": "integer_power", "roundeven": "rint", "tanh": "tanh",
    **{name: f"tl.{name}" for name in ("ceil", "floor", "erf", "exp", "log", "sqrt", "rsqrt")},
}  # fmt: skip
UNSIGNED = {"divui": "{} // {}", "shrui": "{} >> {}", "maxui": "tl.maximum({}, {})", "minui": "tl.minimum({}, {})"}
RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
LOG2_E = math.log2(math.e)
MAGNIFYING = ("ceil", "floor", "sqrt", "rsqrt", "powf")
"""Functions of NVIDIA's library whose result for a subnormal is far from that for zero."""


def dtype(type_: str) -> str:
    return f"tl.{TYPES[type_]}"


def grouped(text: str) -> str:
    """`text`, in parentheses unless it is one name, number or call."""
    depth = 0
    for character in text:
        depth += (character in "([") - (character in ")]")
        if depth == 0 and character in " -~":
            return f"({text})"
    return text


def number(value: float) -> str:
    return repr(value) if math.isfinite(value) else f'float("{value}")'


def constant(node: Expr) -> str:
    value = value_of(node)
    if node.attr == "-0.0":  # tl.full would drop the sign
        width = WIDTHS[node.type]
        return f"tl.full((), {-(2 ** (width - 1))}, tl.int{width}).to({dtype(node.type)}, bitcast=True)"
    if node.type == "bf16":
        return f"to_bf16(tl.full((), {number(value)}, tl.float32))"
    return f"tl.full((), {number(value)}, {dtype(node.type)})"


def with_literals(node: Expr, args: Sequence[str]) -> list[str]:
    """Constants as Python numbers, where Triton gives those the right type."""
    values = node.args[node.op == "select" :]
    takes_numbers = node.op in INFIX or node.op in ("cmpf", "select", "maxsi", "minsi", "maximumf", "minimumf")
    takes_numbers |= node.op == "cmpi" and node.attr[0] != "u"
    if not takes_numbers or all(value.op == "const" for value in values):
        return list(args)

    def is_plain(arg: Expr) -> bool:
        return arg.op == "const" and (
            arg.type == "i32" or (arg.type == "f32" and (arg.attr == "0.0" or not abs(value_of(arg)) < 1e-37))
        )

    return [number(value_of(arg)) if is_plain(arg) else text for arg, text in zip(node.args, args, strict=True)]


def unsigned(text: str, type_: str) -> str:
    return text if type_ == "i1" else f"{grouped(text)}.to(tl.u{TYPES[type_]})"


def comparison(node: Expr, x: str, y: str) -> str:
    predicate = node.attr
    if node.op == "cmpi" and predicate[0] == "u":
        x, y = (unsigned(side, node.args[0].type) for side in (x, y))
    if node.op == "cmpi" or predicate in ("oeq", "une", "olt", "ole", "ogt", "oge"):
        return f"{x} {RELATIONS[predicate[-2:]]} {y}"
    unordered = f"{x} != {x}" if x == y else f"({x} != {x}) | ({y} != {y})"
    others = {"uno": unordered, "ord": f"~({unordered})", "one": f"({x} < {y}) | ({x} > {y})"}
    return others.get(predicate) or f"({x} {RELATIONS[predicate[-2:]]} {y}) | ({unordered})"


def cast(node: Expr, x: str) -> str:
    source, target = node.args[0].type, node.type
    match node.op:
        case "bitcast":
            return f"{x}.to({dtype(target)}, bitcast=True)"
        case "extf" if source == "bf16":
            return f"from_bf16({x})" + f".to({dtype(target)})" * (target != "f32")
        case "truncf" if target == "bf16":
            return f"to_bf16({x})"
        case "trunci" if target == "i1":
            return f"({x} & 1) != 0"
        case "extui" | "uitofp":
            x = unsigned(x, source)
        case "fptoui":
            x = unsigned(x, target)
    return f"{x}.to({dtype(target)})"


def spelled(node: Expr, texts: Sequence[str], precision: str) -> str:
    """`precision` is `exact` if a rounding step follows, `short` if only 16-bit results do, and else `full`."""
    op, args = node.op, with_literals(node, texts)
    tight = list(map(grouped, args))
    if node.type == "f32" and precision == "exact" and op in ("divf", "sqrt", "rsqrt"):
        root = f"tl.sqrt_rn({texts[0]})"
        return {"divf": f"tl.div_rn({', '.join(texts)})", "sqrt": root, "rsqrt": f"tl.div_rn(1.0, {root})"}[op]
    if node.type == "f32" and precision == "short":
        if op == "exp":
            return f"tl.exp2({tight[0]} * {LOG2_E})"
        if op == "divf" and value_of(node.args[0]) == 1:
            return f"short_reciprocal({args[1]})"
    if op == "tanh" and node.attr and precision != "exact":
        return f"short_tanh({args[0]})"
    if op == "call":
        return f"{node.attr[0]}({', '.join([*args, *(str(int(option)) for option in node.attr[1])])})"
    if op == "negf":  # Triton's minus subtracts from zero, which loses the sign of a zero
        return f"{tight[0]} * -1.0"
    if op in INFIX:
        return f" {INFIX[op]} ".join(tight)
    if op in FUNCTIONS:
        return f"{FUNCTIONS[op]}({', '.join(args)})"
    if op in UNSIGNED:
        return f"{grouped(UNSIGNED[op].format(*(unsigned(arg, node.type) for arg in args)))}.to({dtype(node.type)})"
    if op in ("cmpi", "cmpf"):
        return comparison(node, *tight)
    return cast(node, tight[0])


def needs_rounded_product(node: Expr, exact: Set[Expr]) -> bool:
    """Whether it is a sum that must not become a fused multiply-add. LLVM makes those across conversions too."""
    for term in node.args if node.op in ("addf", "subf") else ():
        is_rounded = node in exact
        while term.op in ("extf", "truncf", "negf"):
            term, is_rounded = term.args[0], is_rounded or term.op == "truncf"
        if is_rounded and term.op == "mulf":
            return True
    return False


def options_for(roots: Sequence[Expr], exact: Set[Expr], is_nvidia: bool) -> dict[str, bool]:
    """Turns off those of Triton's liberties that would change these values. Other kernels keep them, for speed."""
    found = list(nodes(roots))
    harmful = {
        "enable_fp_fusion": any(needs_rounded_product(node, exact) for node in found),
        "enable_reflect_ftz": is_nvidia and any(node.op in MAGNIFYING and node.type == "f32" for node in found),
    }
    return {option: False for option, is_harmful in harmful.items() if is_harmful}


def zeros(shape: Sequence[int], type_: str, value: float = 0) -> str:
    return f"tl.full({tuple(shape)}, {number(float(value) if is_float(type_) else value)}, {dtype(type_)})"
