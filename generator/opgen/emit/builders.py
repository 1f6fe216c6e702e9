"""The class of each op, and the inference that its builder calls."""

from __future__ import annotations

from typing import Any

from opgen.emit.functions import Function, Functions, declaration, shaped_like
from opgen.emit.verifier import returning
from opgen.spec.model import Attribute, Method, Op


def builder_annotation(attribute: Attribute) -> str:
    value = attribute.value
    plain = f"Sequence[{value.items[0].annotation}]" if value.name == "list" else value.annotation
    return f"{plain} | ir.Attribute"


def call(op: Op, method: Method, rules: Functions) -> str:
    """What an interface's method returns."""
    if not method.body:
        return f'hook("{method.hook}")({", ".join(["self", *method.arguments])})'
    members = op.members_for(method.body.uses)
    parameters = [
        *(f"{name}: {annotation}" for name, annotation in method.arguments.items()),
        *map(declaration, members),
    ]
    name = rules.add(
        Function(f"method_{op.stem}__{method.name}", parameters, method.returns, returning(op, method.body))
    )
    seen = ", ".join(f'"{member.name}"' for member in members)
    return f"{name}({', '.join([*method.arguments, *[f'*self._seen({seen})'] * bool(seen)])})"


def view(op: Op, rules: Functions) -> dict[str, Any]:
    """An op's class: its accessors, and what its builder takes and passes on."""
    known = [*map(declaration, op.operands), *map(declaration, op.attributes)]
    last_single = max((i for i, port in enumerate(op.operands) if port.arity == "single"), default=-1)
    positional = [
        f"{port.id}: {shaped_like(port, 'ir.Value')}"
        + {"optional": " = None", "variadic": " = ()"}.get(port.arity, "") * (i > last_single)
        for i, port in enumerate(op.operands)
    ]
    keywords = [f"{a.id}: {builder_annotation(a)}" + " | None = None" * (not a.required) for a in op.attributes]
    keywords += [f"{s.id}: {'Sequence[ir.Block] = ()' if s.arity == 'variadic' else 'ir.Block'}" for s in op.successors]
    blocks = ", ".join("*" * (successor.arity == "variadic") + successor.id for successor in op.successors)
    extras = f", successors=[{blocks}]" * bool(blocks)
    for region in (region for region in op.regions if region.arity == "variadic"):
        keywords.append(f"{region.id}: int = 0")
        extras += f", regions={region.id}"
    results = []
    for port in op.results:
        given = "Type | ir.Type"
        inference = op.inferences.get(port.id)
        taken = {member.id for member in op.members} | {text.partition(":")[0] for text in keywords}
        if inference is None or taken & inference.free.keys():
            keywords.append(f"{port.id}: {shaped_like(port, given)}" + " = None" * (port.arity == "optional"))
            results.append(port.id)
            continue
        free = [f"{key}: {sort.annotation}" for key, sort in inference.free.items()]
        returns = inference.whole.sort.annotation if inference.whole else port.cls.name
        infer = rules.add(
            Function(f"infer_{op.stem}_{port.name}", known + free, returns, returning(op, inference.code(port.cls)))
        )
        keywords += [f"{text} | None = None" for text in free]
        if inference.free:
            infer = f"cls._given({infer}, {', '.join(f'{key}={key}' for key in inference.free)})"
        if port.arity == "optional":
            keywords.append(f"{port.id}: {given} | bool = False")
            results.append(f"{infer} if {port.id} is True else {port.id} or None")
        else:
            keywords.append(f"{port.id}: {shaped_like(port, given)} | None = None")
            results.append(f"{port.id} or {infer}")
    return {
        "model": op,
        "positional": positional,
        "keywords": keywords,
        "results": results,
        "extras": extras,
        "methods": [(method, call(op, method, rules)) for method in op.methods],
    }
