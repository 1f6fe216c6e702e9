"""Makes up an example for an op that has none, by trying plain types and values until its rules hold."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from typing import Any

from opgen.rules.edits import ELEMENTS
from opgen.rules.sorts import Sort
from opgen.rules.subject import Case, OpSubject, TypeSubject
from opgen.runtime.diagnostics import Error
from opgen.runtime.kinds import ELEMENTS as DENSE
from opgen.runtime.values import AffineMap, Type, Typed, native_type
from opgen.spec.model import Attribute, Port

MOST_TRIES = 3000
FORMS: tuple[str, ...] = (
    "{}",
    "complex<{}>",
    "tensor<2x3x{}>",
    "vector<4x{}>",
    "memref<2x3x{}>",
    "tensor<4x{}>",
    "memref<4x{}>",
)
FORMS += ("tensor<*x{}>", "memref<*x{}>", "vector<[4]x{}>", "tuple<{}>", "() -> {}")
VALUES: dict[str, list[Any]] = {
    "int": [1, 0], "float": [1.0], "bool": [True], "str": ["text"], "Type": [Type("f32"), Type("i32")],
    "Typed": [Typed("1 : i32"), Typed("1.0 : f32")], "AffineMap": [AffineMap("(d0) -> (d0)")],
    "Elements": [DENSE.unspell("dense<1> : tensor<2x3xi32>")],
}  # fmt: skip


def declared_values(subject: OpSubject, sort: Sort | None) -> Iterator[Type]:
    """The examples of a declared class, or of all declared types."""
    for item in subject.dialect.declared:
        if item.sort == sort or (sort is None and item.full_name[0] == "!"):
            other = TypeSubject(item, subject.dialect, subject.namespace)
            yield from map(other.build, map(other.example, item.examples) if item.attributes else [{}])


def types_for(subject: OpSubject, port: Port) -> list[Any]:
    builtin = (native_type(form.format(element)) for form in FORMS for element in ELEMENTS)
    checks = [check for check in subject.model.checks if check.derived and check.name == f"{port.name}_type"]
    found = []
    for type_ in (*builtin, *declared_values(subject, None)):
        value = (type_,) if port.arity == "variadic" else type_
        if subject.fits(port, value) and not any(subject.evaluate(check.broken, {port.id: value}) for check in checks):
            found.append(value)
    return found


def values_for(subject: OpSubject, attribute: Attribute, sort: Sort) -> list[Any]:
    if sort.name == "list":
        items = values_for(subject, attribute, sort.items[0])
        return [(item,) * count for count in (1, 2, 3, 4, 6) for item in items if count == 1 or not sort.items[0].cases]
    if attribute.kind == "kinds.SYMBOL":
        return [subject.value(attribute, attribute.name.like("@target"))]
    if "kinds.ATTRIBUTE" in attribute.kind:
        return ["1 : i32"]
    return list(sort.cases) or VALUES.get(sort.name) or list(declared_values(subject, sort))


def candidates(subject: OpSubject) -> Iterator[Case]:
    """Complete cases, which may yet break a rule. All that is optional is left out."""
    op = subject.model
    inferable = {name for name, inference in op.inferences.items() if not inference.free}
    ports = [port for port in (*op.operands, *op.results) if port.arity != "optional" and port.id not in inferable]
    ports = [port for port in ports if port.name not in op.implied or port.arity == "variadic"] + [
        port for port in op.results if port.id in inferable and port.name not in op.implied and op.implied
    ]
    choices = {port.id: types_for(subject, port) for port in ports}
    choices |= {a.id: values_for(subject, a, a.value) for a in op.attributes if a.required}
    # Types that are alike go together more often than others.
    alike = (
        [options[min(i, len(options) - 1)] for options in choices.values()] for i in range(40 * all(choices.values()))
    )
    for values in (*alike, *islice(product(*choices.values()), MOST_TRIES)):
        with suppress(Error):
            yield subject.completed(subject.blank() | dict(zip(choices, values, strict=True)), op.name, set(choices))
