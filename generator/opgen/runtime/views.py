"""The base of generated op classes: typed accessors, and building with inferred result types."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

from opgen.runtime.context import load_dialect
from opgen.runtime.decoding import decode_attribute, decode_type, divide, encode_attribute, encode_type
from opgen.runtime.definition import SLOTS, OpDef, segments_text
from opgen.runtime.kinds import UNIT
from opgen.runtime.mlir import ir
from opgen.runtime.values import UNDEFINED, Type

if TYPE_CHECKING:

    class OpView:
        """The bindings have no types. With their members listed, a type checker can tell when a spec lacks one."""

        OPERATION_NAME: ClassVar[str]
        attached: Any
        attributes: Any
        clone: Any
        context: Any
        detach_from_parent: Any
        erase: Any
        get_asm: Any
        has_trait: Any
        is_before_in_block: Any
        location: Any
        move_after: Any
        move_before: Any
        name: Any
        op_operands: Any
        operands: Any
        operation: Any
        opview: Any
        parent: Any
        print: Any
        regions: Any
        results: Any
        successors: Any
        verify: Any
        walk: Any

        def __init__(self, operation: Any) -> None: ...

        @property
        def result(self) -> Any: ...

else:
    OpView = ir.OpView


class View(OpView):
    DEFINITION: ClassVar[OpDef]

    def _seen(self, *names: str) -> list[Any]:
        """Some members, as rules see them."""
        members = members_of(self)
        return [type_of(members[name]) for name in names]

    def _operand(self, index: int) -> Any:
        return divide(self.operation, self.DEFINITION.operands, list(self.operation.operands))[index]

    def _result(self, index: int) -> Any:
        return divide(self.operation, self.DEFINITION.results, list(self.operation.results))[index]

    def _type(self, value: ir.Value) -> Any:
        return decode_type(value.type)

    def _attribute(self, index: int) -> Any:
        return decode_attribute(self.operation, self.DEFINITION.attributes[index])

    def _regions_from(self, index: int) -> list[ir.Region]:
        return [region for region in list(self.operation.regions)[index:] if len(region.blocks)]

    @classmethod
    def _given(cls, equation: Callable[..., Type], **free: Any) -> Callable[..., Type]:
        """An equation, with the parameters that only the caller can choose."""
        for name in (name for name, value in free.items() if value is None):
            raise TypeError(f"building '{cls.DEFINITION.name}' needs `{name}`, or the whole result type")
        return partial(equation, **free)

    @classmethod
    def _build(
        cls,
        operands: Sequence[Any],
        attributes: Sequence[Any],
        results: Sequence[Any],
        loc: ir.Location | None,
        ip: ir.InsertionPoint | None,
        successors: Sequence[ir.Block] = (),
        regions: int = 0,
    ) -> Self:
        """A result is a type, or a function that infers it from the operand types and attributes.

        `regions` is the size of a variadic group of regions. Each gets a block, which is what makes it present.
        """
        definition = cls.DEFINITION
        if definition.deprecated:
            warnings.warn(f"'{definition.name}' is deprecated: {definition.deprecated}", DeprecationWarning, 3)
        load_dialect(definition.name.partition(".")[0], ir.Context.current)
        encoded = {
            declared.name: encode_attribute(declared.kind, value)
            for declared, value in zip(definition.attributes, attributes, strict=True)
            if value is not None and (value or declared.kind is not UNIT)
        }
        inputs = definition.operands.pack(operands)
        known = [
            *map(type_of, definition.operands.unpack(inputs)),
            *(
                declared.kind.decode(encoded[declared.name]) if declared.name in encoded else declared.default
                for declared in definition.attributes
            ),
        ]
        outputs = definition.results.pack([infer(definition, r, known) if callable(r) else r for r in results])
        for ports, groups in ((definition.operands, inputs), (definition.results, outputs)):
            if ports.slotted:
                sizes = tuple(map(len, groups))
                encoded[ports.attribute] = ir.Attribute.parse(
                    segments_text(ports.to_slots(ports.sizes(sum(sizes), sizes)))
                )
        types = [encode_type(type_) for group in outputs for type_ in group]
        values = [value for group in inputs for value in group]
        if regions > SLOTS:
            raise ValueError(f"'{definition.name}' takes at most {SLOTS} regions in a group, not {regions}")
        op = ir.Operation.create(
            definition.name, types, values, encoded, list(successors), definition.region_slots, loc, ip
        )
        for i in range(regions):
            op.regions[len(definition.regions) - 1 + i].blocks.append()
        return cls(op)


def members_of(op: View) -> dict[str, Any]:
    """The values of an op's operands, attributes and results, by name."""
    definition, operation = op.DEFINITION, op.operation
    values = divide(operation, definition.operands, list(operation.operands))
    values += divide(operation, definition.results, list(operation.results))
    attributes = {declared.name: decode_attribute(operation, declared) for declared in definition.attributes}
    return attributes | {port.name: value for port, value in zip(definition.ports, values, strict=True)}


def type_of(value: Any) -> Any:
    """As rules see it: a value is its type, and a sequence of values a tuple of types. All else is itself."""
    if isinstance(value, ir.Value):
        return decode_type(value.type)
    return tuple(map(type_of, value)) if type(value) in (tuple, list) else value


def infer(definition: OpDef, equation: Callable[..., Type], known: list[Any]) -> Type:
    try:
        return equation(*known)
    except UNDEFINED as fault:
        raise ValueError(f"cannot infer a result type of '{definition.name}' from {known}: {fault}") from None
