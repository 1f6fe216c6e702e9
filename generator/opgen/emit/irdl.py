"""A dialect in IRDL, for `mlir-opt --irdl-file`. Each op stands under a comment on what IRDL cannot check of it.

IRDL has no custom syntax, so this describes the form that `opgen opt --print-irdl-form` prints.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from opgen.rules.sorts import TYPE
from opgen.runtime.definition import SLOTS
from opgen.spec.constraints import Alternative, Constraint
from opgen.spec.model import Attribute, Declared, Dialect, Op, Port

BASES = {
    "Tensor": ("tensor",), "MemRef": ("memref",), "Vector": ("vector",), "Container": ("tensor", "memref", "vector"),
    "UnrankedTensor": ("unranked_tensor",), "UnrankedMemRef": ("unranked_memref",), "ScalableVector": ("vector",),
    "ComplexType": ("complex",), "TupleType": ("tuple",), "FunctionType": ("function",),
}  # fmt: skip
ATTRIBUTE_BASES = {
    "kinds.Dense(": "dense_array", "kinds.Array(": "array", "kinds.INTS": "array", "kinds.STRINGS": "array",
    "kinds.INDICES": "array", "kinds.STRING": "string", "kinds.SYMBOL_NAME": "string", "kinds.SYMBOL": "symbol_ref",
    "kinds.TYPE": "type", "kinds.AFFINE_MAP": "affine_map", "kinds.F32": "float", "kinds.F64": "float",
    "kinds.I32": "integer", "kinds.I64": "integer", "kinds.INDEX": "integer", "kinds.Integer(": "integer",
}  # fmt: skip


def snake(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def obstacle(dialect: Dialect, item: Declared | Op) -> str | None:
    if not re.fullmatch(r"[a-z_][a-z0-9_]*", item.name):
        return "a name may hold no dot or capital"
    first = next((other for other in dialect.declared if other.name == item.name), item)
    return None if first is item else f"{first.full_name} has its name"


class Body:
    """The constraints of one op or type. Each is a variable, which stands for one value wherever it is used."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.lines: list[str] = []
        self.is_exact = True
        """Of the constraint that was last begun."""

    def add(self, text: str) -> str:
        self.lines.append(f"%{len(self.lines)} = irdl.{text}")
        return f"%{len(self.lines) - 1}"

    def constraint(self, constraint: Constraint) -> str:
        """IRDL wants the alternatives to differ in their base, so those of one class become one."""
        options: dict[str, None] = {}
        classes = [each.cls for each in constraint.alternatives]
        for each in constraint.alternatives:
            options |= dict.fromkeys(self.options(each, is_alone=classes.count(each.cls) == 1))
        if "any" in options:
            return self.add("any")
        values = list(map(self.add, options))
        return self.add(f"any_of({', '.join(values)})") if values[1:] else values[0]

    def options(self, alternative: Alternative, is_alone: bool) -> list[str]:
        own = next((item for item in self.dialect.declared if item.sort == alternative.cls), None)
        element = alternative.element if own and is_alone else None
        self.is_exact &= not alternative.conditions and element is alternative.element
        if alternative.scalars:
            return [f"is {scalar}" for scalar in alternative.scalars]
        if own and not obstacle(self.dialect, own):
            symbol = f"@{self.dialect.name}::@{own.name}"
            if not element:
                return [f"base {symbol}"]
            values = (
                self.constraint(element) if each.name == "element" else self.add("any") for each in own.attributes
            )
            return [f"parametric {symbol}<{', '.join(values)}>"]
        self.is_exact &= alternative.cls == TYPE or alternative.cls.name in BASES
        return [f'base "!builtin.{base}"' for base in BASES.get(alternative.cls.name, ())] or ["any"]

    def attribute(self, attribute: Attribute) -> str:
        base = ATTRIBUTE_BASES.get(re.sub(r"(?<=\().*", "", attribute.kind))
        return self.add(f'base "#builtin.{base}"' if base else "any")

    def declare(self, op: str, uses: Sequence[str]) -> None:
        self.lines += [f"irdl.{op}({', '.join(uses)})"] * bool(uses)

    def text(self, kind: str, name: str, left: Sequence[str]) -> str:
        note = f"  // Not in IRDL: {self.dialect.name}.{name}: {'; '.join(left)}\n" * bool(left)
        return f"{note}  irdl.{kind} @{name} {{\n" + "".join(f"    {line}\n" for line in self.lines) + "  }\n"


def rules(names: Sequence[str]) -> list[str]:
    return [f"the rule{'s' * (len(names) > 1)} {', '.join(names)}"] * bool(names)


def declared_text(dialect: Dialect, item: Declared) -> str:
    body = Body(dialect)
    body.declare("parameters", [f"{snake(each.name)}: {body.add('any')}" for each in item.attributes])
    left = ["its syntax"] * bool(item.attributes) + rules([check.name for check in item.checks])
    return body.text("type" if item.full_name[0] == "!" else "attribute", item.name, left)


def op_text(dialect: Dialect, op: Op) -> str:
    body, expressed = Body(dialect), set()

    def slots(port: Port) -> list[str]:
        """IRDL's own variadic would force one type on all its values."""
        body.is_exact, name = True, snake(port.name)
        names = [f"{name}_{i}" for i in range(SLOTS)] if port.arity == "variadic" else [name]
        uses = [f"{each}: {'optional ' * (port.arity != 'single')}{body.constraint(port.allowed)}" for each in names]
        expressed.update([f"{port.name}_type"] * body.is_exact)
        return uses

    for role, ports in (("operands", op.operands), ("results", op.results)):
        body.declare(role, [use for port in ports for use in slots(port)])
    if required := [f'"{each.name}" = {body.attribute(each)}' for each in op.attributes if each.required]:
        body.lines.append(f"irdl.attributes {{{', '.join(required)}}}")
    regions = [
        f"{snake(r.name)}{f'_{i}' * (r.arity == 'variadic')}"
        for r in op.regions
        for i in range(SLOTS if r.arity == "variadic" else 1)
    ]
    body.declare("regions", [f"{name}: {body.add('region')}" for name in regions])
    optional = [each.name for each in op.attributes if not each.required]
    left = [
        *rules([check.name for check in op.checks if check.name not in expressed]),
        *[f"the optional attributes {', '.join(optional)}"] * bool(optional),
        *[f"the traits {', '.join(op.traits)}"] * bool(op.traits),
        *["its parent"] * bool(op.parents),
        *["its successors"] * bool(op.successors),
        *["a block that ends in one of the dialect's ops, which mlir-opt refuses"] * bool(op.regions),
    ]
    return body.text("operation", op.name, left)


def irdl(dialect: Dialect) -> str:
    def text(item: Declared | Op) -> str:
        if reason := obstacle(dialect, item):
            return f"  // Not in IRDL: {item.full_name}: the whole of it, since {reason}\n"
        return op_text(dialect, item) if isinstance(item, Op) else declared_text(dialect, item)

    head = "// Generated by `opgen build`. It accepts the IR that `opgen opt --print-irdl-form` prints.\n"
    items: list[Declared | Op] = [*dialect.declared, *dialect.ops]
    return f"{head}irdl.dialect @{dialect.name} {{\n" + "\n".join(map(text, items)) + "}\n"
