"""Turns ODS's type predicates, which are trees over C++ snippets, into constraints.

A snippet that is not understood is taken to hold, and is reported. So a constraint never refuses what ODS accepts.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import reduce
from typing import NamedTuple

from opgen.ods.records import Record
from opgen.runtime.values import Type

SIGNS = {"Signless": "", "Signed": "s", "Unsigned": "u"}
TENSORS, VECTORS, MEMREFS = ("Tensor", "UnrankedTensor"), ("Vector", "ScalableVector"), ("MemRef", "UnrankedMemRef")
CLASSES = {
    "RankedTensorType": ("Tensor",), "UnrankedTensorType": ("UnrankedTensor",), "TensorType": TENSORS,
    "MemRefType": ("MemRef",), "UnrankedMemRefType": ("UnrankedMemRef",), "BaseMemRefType": MEMREFS,
    "VectorType": VECTORS, "ShapedType": TENSORS + VECTORS + MEMREFS, "ComplexType": ("Complex",),
    "TupleType": ("Tuple",), "FunctionType": ("Function",), "IndexType": ("index",), "NoneType": ("none",),
    "FloatType": ("AnyFloat",), "IntegerType": ("AnyInteger",), "BFloat16Type": ("bf16",), "FloatTF32Type": ("tf32",),
}  # fmt: skip
FAMILIES: dict[str, Callable[[Type], bool]] = {
    "AnyFloat": lambda scalar: scalar.is_float,
    "AnyInteger": lambda scalar: scalar.is_integer,
    "AnySignlessInteger": lambda scalar: scalar.is_signless,
}
RANKED = ("Tensor", "MemRef", "Vector")


class Choice(NamedTuple):
    """One alternative of a constraint."""

    name: str = "Any"
    element: tuple[Choice, ...] | None = None
    checks: tuple[str, ...] = ()


Choices = tuple[Choice, ...]
ANY: Choices = (Choice(),)


def narrower(x: str, y: str) -> str | None:
    for wide, narrow in ((x, y), (y, x)):
        if wide in ("Any", narrow) or (wide, narrow) == ("AnyInteger", "AnySignlessInteger"):
            return narrow
        if wide in FAMILIES and FAMILIES[wide](Type(narrow)):
            return narrow
    return None


def both(left: Choices, right: Choices) -> Choices:
    found = []
    for x in left:
        for y in right:
            element = both(x.element, y.element) if x.element and y.element else x.element or y.element
            if (name := narrower(x.name, y.name)) and element != ():
                found.append(Choice(name, element, tuple(dict.fromkeys(x.checks + y.checks))))
    return tuple(dict.fromkeys(found))


def plain(code: str) -> str:
    """C++ without spaces, the usual namespaces and outer parentheses."""
    code = re.sub(r"\s|(::)?(mlir|llvm)::(?=\w+\b(?!::))", "", code)
    while code[:1] == "(" and code[-1:] == ")" and balanced(code[1:-1]):
        code = code[1:-1]
    return code


def balanced(code: str) -> bool:
    depth = 0
    for character in code:
        if (depth := depth + (character == "(") - (character == ")")) < 0:
            return False
    return depth == 0


def named(*names: str, checks: tuple[str, ...] = ()) -> Choices:
    return tuple(Choice(name, None, checks) for name in names)


def shape_test(code: str) -> Choices | None:
    call = re.fullmatch(r"(!?)cast<(?:Shaped|Vector)Type>\(\$_self\)\.(\w+)\(\)(?:(==|>=|<=|>|<)(\d+))?", code)
    match call.groups() if call else None:
        case "", "hasRank", None, None:
            return named(*RANKED, "ScalableVector")
        case "", "hasStaticShape", None, None:
            return named("Tensor", "MemRef", checks=("is_static(self.shape)",)) + named(*VECTORS)
        case negation, "isScalable", None, None:
            return named("Vector" if negation else "ScalableVector")
        case "", "getRank" | "getNumElements" as method, str(relation), str(number):
            size = "self.rank" if method == "getRank" else "prod(self.shape)"
            return named(*RANKED, checks=(f"{size} {relation} {number}",)) + named("ScalableVector")
    return None


class Predicates:
    """`own` has the class of each of the dialect's types, by its C++ name. `report` is given what is not understood."""

    def __init__(self, own: Mapping[str, str], report: Callable[[str], None]) -> None:
        self.own, self.report = own, report

    def read(self, predicate: Record) -> Choices:
        if predicate.is_a("CPred"):
            return self.snippet(plain(predicate["predExpr"]))
        children, kind = predicate["children"], predicate["kind"].name
        if kind == "PredCombinerAnd":
            return reduce(both, map(self.read, children), ANY)
        if kind == "PredCombinerOr":
            found = tuple(dict.fromkeys(choice for child in children for choice in self.read(child)))
            return ANY if Choice() in found else found
        if plain(predicate["suffix"] or predicate["replacement"] or "").rstrip(")").endswith(".getElementType("):
            inner = children[0]["children"][0] if children[0]["replacement"] == "elementType" else children[0]
            return (Choice(element=element),) if (element := self.read(inner)) != ANY else ANY
        self.report(text_of(predicate))
        return ANY

    def snippet(self, code: str) -> Choices:
        for operator in ("||", "&&"):
            for split in re.finditer(re.escape(operator), code):
                if balanced(code[: split.start()]):
                    left, right = self.snippet(plain(code[: split.start()])), self.snippet(plain(code[split.end() :]))
                    return both(left, right) if operator == "&&" else ANY if ANY in (left, right) else left + right
        if code == "true":
            return ANY
        if code == "$_self.hasTrait<ValueSemantics>()":
            return named(*TENSORS, *VECTORS)
        if match := re.fullmatch(r"isa<([\w:]+)>\(\$_self\)", code):
            if real := re.fullmatch(r"Float(\d\w*)Type", match[1]):
                return named(f"f{real[1]}")
            if names := CLASSES.get(match[1]) or ((self.own[match[1]],) if match[1] in self.own else ()):
                return named(*names)
        if match := re.fullmatch(r"\$_self\.is(Index|[BT]?F\d+)\(\)", code):
            return named(match[1].lower())
        if match := re.fullmatch(r"\$_self\.is(Signless|Signed|Unsigned|)Integer\((\d+)\)", code):
            return named(*(f"{sign}i{match[2]}" for name, sign in SIGNS.items() if match[1] in (name, "")))
        known = {
            "$_self.isSignlessInteger()": named("AnySignlessInteger"),
            "$_self.isUnsignedInteger()": named("AnyInteger", checks=("self.is_unsigned",)),
            "$_self.isSignedInteger()": named("AnyInteger", checks=("not (self.is_unsigned or self.is_signless)",)),
            "$_self.isSignlessIntOrIndex()": named("AnySignlessInteger", "index"),
            "$_self.isSignlessIntOrIndexOrFloat()": named("AnySignlessInteger", "index", "AnyFloat"),
            "$_self.isSignlessIntOrFloat()": named("AnySignlessInteger", "AnyFloat"),
        }
        if found := known.get(code) or shape_test(code):
            return found
        self.report(code)
        return ANY


def text_of(predicate: Record) -> str:
    """Roughly its C++, to show in a report."""
    if predicate.is_a("CPred"):
        return plain(predicate["predExpr"])
    kind, parts = predicate["kind"].name.removeprefix("PredCombiner"), list(map(text_of, predicate["children"]))
    if kind == "SubstLeaves":
        return parts[0].replace(predicate["pattern"], plain(predicate["replacement"]))
    if kind == "Concat":
        return f"{plain(predicate['prefix'])} {parts[0]} {plain(predicate['suffix'])}"
    return f"!({parts[0]})" if kind == "Not" else f"({(' && ' if kind == 'And' else ' || ').join(parts)})"
