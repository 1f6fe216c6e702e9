"""Runs the generated verifiers when MLIR verifies an op."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, NamedTuple

from opgen.runtime.decoding import decode_attribute, decode_region, decode_type, divide
from opgen.runtime.definition import Body, OpDef, Port
from opgen.runtime.mlir import ir
from opgen.runtime.values import Failure, Parametric, Region, Type, collect


class Unsound(Exception):
    """A type's own failure is reported where the type is written, so its ops are left unchecked."""


class Finding(NamedTuple):
    location: ir.Location
    message: str
    warning: bool


FINDINGS: ContextVar[list[Finding] | None] = ContextVar("findings", default=None)


@contextmanager
def collecting() -> Iterator[list[Finding]]:
    """Gather failures in place of emitting them: MLIR would stop at a function's first, and has no warnings."""
    findings: list[Finding] = []
    token = FINDINGS.set(findings)
    try:
        yield findings
    finally:
        FINDINGS.reset(token)


def report(location: ir.Location, message: str) -> None:
    """An error of a pass that goes on to find more. The pass fails when it ends."""
    findings = FINDINGS.get()
    if findings is None:
        raise ValueError(message)
    findings.append(Finding(location, message, warning=False))


def verifier_trait(definition: OpDef) -> type:
    def verify_invariants(op: ir.OpView) -> bool:
        if not (failures := check(definition, op.operation)):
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
                check_class(port, value)
        for attribute in definition.attributes:
            inputs.append(decode_attribute(op, attribute))
        if definition.regions:
            inputs += [region(body, found) for body, found in zip(definition.regions, op.regions, strict=True)]
    except Unsound:
        return ()
    except ValueError as reason:
        return (Failure("structure", str(reason)),)
    failures = collect(definition.verify(*inputs, *outputs))
    if definition.parent and not failures and (op.parent is None or op.parent.name != definition.parent):
        return (Failure("structure", f"must be directly inside '{definition.parent}'"),)
    return failures


def check_class(port: Port, value: Type | tuple[Type, ...] | None) -> None:
    for type_ in value if isinstance(value, tuple) else () if value is None else (value,):
        if not isinstance(type_, port.cls):
            wanted = getattr(port.cls, "NAME", None) or getattr(port.cls, "KEYWORD", "tensor, memref or vector")
            raise ValueError(f"'{port.name}' must be a {wanted}, not {type_}")


def region(body: Body, found: ir.Region) -> Region | None:
    if body.arity == "optional" and not len(found.blocks):
        return None
    if len(found.blocks) != 1 or not len(found.blocks[0].operations):
        raise ValueError(f"region '{body.name}' must be one block that holds a terminator")
    decoded = decode_region(found)
    if body.terminator and decoded.terminator.name != body.terminator:
        raise ValueError(f"region '{body.name}' must end with '{body.terminator}'")
    return decoded
