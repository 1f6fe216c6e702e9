"""The base of generated op classes: typed accessors, and building with inferred result types."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, Self

from opgen.runtime.context import load_dialect
from opgen.runtime.decoding import decode_attribute, decode_type, divide, encode_attribute, encode_type
from opgen.runtime.definition import SLOTS, OpDef, segments_text
from opgen.runtime.kinds import UNIT
from opgen.runtime.mlir import ir
from opgen.runtime.values import UNDEFINED, Type


class View(ir.OpView):  # type: ignore[misc]
    DEFINITION: ClassVar[OpDef]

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
        known = [
            *map(type_of, operands),
            *(
                declared.kind.decode(encoded[declared.name]) if declared.name in encoded else declared.default
                for declared in definition.attributes
            ),
        ]
        inputs = definition.operands.pack(operands)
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


def type_of(value: Any) -> Any:
    """The type of a value, as rules see it. None stays None, and a sequence gives a tuple."""
    if value is None:
        return None
    return decode_type(value.type) if isinstance(value, ir.Value) else tuple(map(type_of, value))


def infer(definition: OpDef, equation: Callable[..., Type], known: list[Any]) -> Type:
    try:
        return equation(*known)
    except UNDEFINED as fault:
        raise ValueError(f"cannot infer a result type of '{definition.name}' from {known}: {fault}") from None
