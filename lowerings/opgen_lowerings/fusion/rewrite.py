"""Transformations of whole expressions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from opgen_lowerings.fusion.expr import INDEX, Expr, nodes
from opgen_lowerings.fusion.scalars import both, guard_of, load, make

STEPS = frozenset(("cmpf", "floor", "ceil", "roundeven", "fptosi", "fptoui", "encode", "bitcast"))
"""Ops whose result can jump when the operand moves by a rounding error."""


def is_step(node: Expr) -> bool:
    """The test of a softmax for a row that is all masked is none: no rounding makes a maximum -inf or its sum 0."""
    guards_softmax = (
        node.op == "cmpf" and node.attr == "oeq" and (node.args[0].op, node.args[1].op) == ("reduce", "const")
    )
    return node.op in STEPS and not guards_softmax


def rebuilt(node: Expr, args: list[Expr]) -> Expr:
    return node if tuple(args) == node.args else make(node.op, node.type, *args, attr=node.attr)


def rewrite(roots: Iterable[Expr], change: Callable[[Expr, list[Expr]], Expr | None]) -> list[Expr]:
    """Bottom up. `change` sees each old node with its new operands, and returns None to only rebuild it."""
    roots = list(roots)
    new: dict[Expr, Expr] = {}
    for node in nodes(roots):
        args = [new[arg] for arg in node.args]
        new[node] = change(node, args) or rebuilt(node, args)
    return [new[root] for root in roots]


def substitute(roots: Iterable[Expr], mapping: Mapping[Expr, Expr]) -> list[Expr]:
    return rewrite(roots, lambda node, _: mapping.get(node))


def guarded(value: Expr, test: Expr) -> Expr:
    """`value`, reading no memory wherever `test` is false. It is garbage there."""

    def change(node: Expr, args: list[Expr]) -> Expr | None:
        if node in own:
            return node
        return (
            load(node.attr, args[0], both(guard_of(rebuilt(node, args)), test))
            if node.op == "load" and args[0].vars
            else None
        )

    own = {node for node in nodes([test]) if node.op == "load"}
    return rewrite([value], change)[0]


def relaxed(roots: Iterable[Expr]) -> list[Expr]:
    """Drop the roundings to 16 bits that may stay wide, except those that a step depends on.

    A tanh or a quotient that was declared in 16 bits is marked with that type, since a target may then approximate it.
    """

    def change(node: Expr, args: list[Expr]) -> Expr | None:
        if is_step(node) or node.type == INDEX:
            return node
        if node.op == "truncf" and node.attr and args[0].op in ("tanh", "divf"):
            return make("truncf", node.type, Expr(args[0].op, args[0].type, args[0].args, node.type), attr=True)
        if node.op == "extf" and args[0].op == "truncf" and args[0].attr and args[0].args[0].type == node.type:
            return args[0].args[0]
        return None

    return rewrite(roots, change)


def stepped(roots: Iterable[Expr]) -> set[Expr]:
    """The nodes that a step depends on. These must be computed exactly."""
    return set(nodes(node for node in nodes(roots) if is_step(node)))
