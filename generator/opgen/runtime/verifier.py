"""Runs the generated verifiers when MLIR verifies an op."""

from __future__ import annotations

from collections.abc import Container, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, NamedTuple

from opgen.runtime import symbols
from opgen.runtime.decoding import decode_attribute, decode_region, decode_type, divide, types_of
from opgen.runtime.definition import Body, OpDef, grouped
from opgen.runtime.mlir import ir
from opgen.runtime.values import Block, Failure, Parametric, Region, Symbol, Type, collect


class Unsound(Exception):
    """A type's own failure is reported where the type is written, so its ops are left unchecked."""


class Finding(NamedTuple):
    location: ir.Location
    message: str
    warning: bool


FINDINGS: ContextVar[list[Finding] | None] = ContextVar("findings", default=None)
SKIPPED: ContextVar[Container[str]] = ContextVar("skipped", default=())


@contextmanager
def collecting() -> Iterator[list[Finding]]:
    """Gather failures in place of emitting them: MLIR would stop at a function's first, and has no warnings."""
    findings: list[Finding] = []
    token, tables = FINDINGS.set(findings), symbols.KNOWN.set({})
    try:
        yield findings
    finally:
        FINDINGS.reset(token)
        symbols.KNOWN.reset(tables)


def report(location: ir.Location, message: str) -> None:
    """An error of a pass that goes on to find more. The pass fails when it ends."""
    findings = FINDINGS.get()
    if findings is None:
        raise ValueError(message)
    findings.append(Finding(location, message, warning=False))


@contextmanager
def skipping(names: Container[str]) -> Iterator[None]:
    """Do not verify these ops, as that has been done."""
    token = SKIPPED.set(names)
    try:
        yield
    finally:
        SKIPPED.reset(token)


def verifier_trait(definition: OpDef) -> type:
    def verify_invariants(op: ir.OpView) -> bool:
        if definition.name in SKIPPED.get() or not (failures := check(definition, op.operation)):
            return True
        found = [
            Finding(
                failure.at.location if failure.at else op.location, failure.describe(definition.name), failure.warning
            )
            for failure in failures
        ]
        if (findings := FINDINGS.get()) is not None:
            findings += found
            return True
        for finding in found:
            if not finding.warning:
                finding.location.emit_error(finding.message)
        return all(finding.warning for finding in found)

    return type("Verifier", (), {"verify_invariants": staticmethod(verify_invariants)})


@lru_cache(maxsize=1 << 16)
def sound_type(type_: ir.Type) -> Type:
    """Raises Unsound for a type that breaks its own rules."""
    value = decode_type(type_)
    if isinstance(value, Parametric) and not all(failure.warning for failure in value.failures):
        raise Unsound
    return value


def check(definition: OpDef, op: ir.Operation) -> tuple[Failure, ...]:
    """Structure first, so that the generated rules see values of the kinds that they were compiled for."""
    try:
        inputs: list[Any] = [sound_type(value.type) for value in op.operands]
        outputs: list[Any] = list(map(sound_type, op.results.types))
        as_declared = (
            len(outputs) == len(definition.results.ports) and [*map(type, inputs + outputs)] == definition.classes
        )
        if not (definition.is_simple and as_declared):
            inputs, outputs = divide(op, definition.operands, inputs), divide(op, definition.results, outputs)
            for port, value in zip(definition.ports, inputs + outputs, strict=True):
                port.check(value)
        for attribute in definition.attributes:
            value = decode_attribute(op, attribute)
            inputs.append(symbols.resolved(op, attribute, value) if type(value) is Symbol else value)
        if definition.has_surroundings:
            inputs += surroundings(definition, op)
    except Unsound:
        return ()
    except ValueError as reason:
        return (Failure("structure", str(reason)),)
    failures = collect(definition.verify(*inputs, *outputs))
    if definition.parents and not failures and (op.parent is None or op.parent.name not in definition.parents):
        return (Failure("structure", f"must be directly inside {' or '.join(map(repr, definition.parents))}"),)
    return failures


def surroundings(definition: OpDef, op: ir.Operation) -> Iterator[Any]:
    """The op's regions and successors, as rules see them."""
    has_terminator = "no_terminator" not in definition.native
    for body, group in zip(definition.regions, grouped(definition.regions, list(op.regions), "regions"), strict=True):
        found = [region(body, each, has_terminator) for each in group if body.arity == "single" or len(each.blocks)]
        yield tuple(found) if body.arity == "variadic" else next(iter(found), None)
    groups = grouped(definition.successors, list(op.successors), "successors")
    for successor, group in zip(definition.successors, groups, strict=True):
        blocks = tuple(Block(types_of(block.arguments)) for block in group)
        yield blocks if successor.arity == "variadic" else blocks[0]
    if "symbol_table" in definition.native:
        symbols.check_table(op)


def region(body: Body, found: ir.Region, has_terminator: bool) -> Region:
    sizes = [len(block.operations) for block in found.blocks]
    if (len(sizes) > 1 and not body.many_blocks) or (has_terminator and not all(sizes or [0])):
        wanted = "blocks that each hold" if body.many_blocks else "one block that holds"
        raise ValueError(f"region '{body.name}' must be {f'{wanted} a terminator' if has_terminator else 'one block'}")
    decoded = decode_region(found, has_terminator)
    if body.terminator and decoded.terminator.name != body.terminator:
        raise ValueError(f"region '{body.name}' must end with '{body.terminator}'")
    return decoded
