"""Between MLIR's objects and the plain values of rules, builders and lowerings."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

from opgen.runtime.definition import OPS, Attribute, Ports
from opgen.runtime.kinds import INTS, Kind
from opgen.runtime.mlir import ir
from opgen.runtime.text.reader import BY_INTERNAL, Reader
from opgen.runtime.values import NO_OP, Elements, Op, Parametric, Region, Type


@lru_cache(maxsize=1 << 16)
def decode_type(type_: ir.Type) -> Type:
    text = str(type_)
    return BY_INTERNAL.get(text) or Reader(text, internal=True).type()


def encode_type(type_: str | ir.Type) -> ir.Type:
    """MLIR's type, in the current context, for a value or for text in custom syntax."""
    if not isinstance(type_, str):
        return type_
    return parsed_type(type_ if isinstance(type_, Parametric) else str(type_), ir.Context.current)


@lru_cache(maxsize=4096, typed=True)
def parsed_type(text: str, context: ir.Context) -> ir.Type:
    value = text if isinstance(text, Parametric) else Reader(text).type()
    if isinstance(value, Parametric):
        value.require_valid()
    return ir.Type.parse(value.internal, context)


@lru_cache(maxsize=4096)
def decode_as(kind: Kind[Any], attribute: ir.Attribute) -> Any:
    return kind.decode(attribute)


def decode_attribute(op: ir.Operation, declared: Attribute) -> Any:
    return declared.value(op.attributes.get(declared.name), partial(decode_as, declared.kind))


def decode_number(attribute: Any) -> float | None:
    """What a scalar attribute is, or what each element of a splat is."""
    scalar = attribute.get_splat_value() if getattr(attribute, "is_splat", False) else attribute
    return scalar.value if isinstance(scalar, ir.IntegerAttr | ir.FloatAttr | ir.BoolAttr) else None


def encode_attribute(kind: Kind[Any], value: Any) -> ir.Attribute:
    value = value.source if isinstance(value, Elements) and not isinstance(value.source, str) else value
    if isinstance(value, Parametric):
        value.require_valid()
    return value if isinstance(value, ir.Attribute) else ir.Attribute.parse(kind.spell(value))


def divide(op: ir.Operation, ports: Ports, values: Sequence[Any]) -> list[Any]:
    """`values`, one for each of the op's operands or results, as its ports present them."""
    if not ports.flexible and len(values) == len(ports.ports):
        return list(values)
    slots = op.attributes.get(ports.attribute) if ports.slotted else None
    stated = None if slots is None else ports.from_slots(decode_as(INTS, slots))
    return ports.unpack(ports.split(values, ports.sizes(len(values), stated)))


def traits_of(op: ir.Operation | ir.OpView) -> frozenset[str]:
    """The names of the traits that an op's spec gives it. Ops of native dialects have none."""
    definition = OPS.get(op.operation.name)
    return definition.traits if definition else frozenset()


def decode_region(region: ir.Region, has_terminator: bool) -> Region:
    blocks = list(region.blocks)
    ops = [
        Op(op.name, traits_of(op), types_of(op.operands), types_of(op.results), op.location)
        for op in (view.operation for block in blocks for view in block.operations)
    ]
    terminator = ops.pop() if has_terminator else ops[-1] if ops else NO_OP
    return Region(types_of(blocks[0].arguments) if blocks else (), tuple(ops), terminator, blocks=len(blocks))


def types_of(values: Sequence[ir.Value]) -> tuple[Type, ...]:
    return tuple([decode_type(value.type) for value in values])
