"""Turns a lowering skeleton into a pass that replaces a dialect's ops with others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opgen.runtime.decoding import decode_type, encode_type
from opgen.runtime.lowering import Lowering, nested
from opgen.runtime.mlir import ir
from opgen.runtime.values import Type


def move_blocks(source: ir.Region, target: ir.Region, leading: Sequence[ir.Type] = ()) -> None:
    """Give a new op the body of an old one. The ops in it are lowered afterwards, where they then are.

    The first block gets arguments of the types `leading` before its own, such as a loop's counter.
    """
    for block in list(source.blocks):
        block.append_to(target)
    if leading:
        entry = target.blocks[0]
        own = list(entry.arguments)
        for type_ in leading:
            entry.add_argument(type_, ir.Location.current)
        for argument in own:
            argument.replace_all_uses_with(entry.add_argument(argument.type, argument.location))
            entry.erase_argument(0)


class Lowered(dict[ir.Value, ir.Value]):
    """A value that no lowered op gave stands for itself, through a cast for as long as it has its old type."""

    def __init__(self, conversion: Conversion) -> None:
        self.conversion = conversion
        self.casts: list[ir.OpView] = []

    def __missing__(self, value: ir.Value) -> ir.Value:
        if (type_ := self.conversion.converted(value.type)) == value.type:
            return value
        self.casts.append(ir.Operation.create("builtin.unrealized_conversion_cast", [type_], [value]))
        return self.casts[-1].result


class Conversion(Lowering[ir.Value]):
    """Subclass this and a target's skeleton. Each method builds ops in place of its own, and returns their values.

    Other dialects' ops stay, with their types converted. If any op is refused, the module is left as it was.
    """

    def convert_type(self, type_: Type) -> str | ir.Type:
        """The type that takes the place of `type_` in signatures, block arguments and other dialects' ops."""
        return type_

    def converted(self, type_: ir.Type) -> ir.Type:
        if isinstance(type_, ir.FunctionType):
            return ir.FunctionType.get(*(list(map(self.converted, side)) for side in (type_.inputs, type_.results)))
        old = decode_type(type_)
        new = self.convert_type(old)
        return type_ if new is old else encode_type(new)

    def run(self, module: ir.Module) -> None:
        draft = module.operation.clone(ip=False)
        self.values = values = Lowered(self)
        ours = [op for op in nested(draft) if op.name in self.METHODS or op.name in self.TERMINATORS]
        for op in ours:
            with op.location, ir.InsertionPoint(op):
                values.update(zip(op.results, self.lower_op(op.opview), strict=True))
        values.update((cast.result, cast.operands[0]) for cast in values.casts)
        for old, new in values.items():
            while new in values:
                new = values[new]
            old.replace_all_uses_with(new)
        for op in (*values.casts, *reversed(ours)):
            op.erase()
        for op in nested(draft):
            self.retype(op)
        draft.verify()
        for op in reversed(list(module.body.operations)):
            op.erase()
        for op in list(draft.regions[0].blocks[0].operations):
            module.body.append(op)

    def retype(self, op: ir.Operation) -> None:
        arguments: list[Any] = [x for region in op.regions for block in region.blocks for x in block.arguments]
        for value in (*op.results, *arguments):
            value.set_type(self.converted(value.type))
        if isinstance(signature := op.attributes.get("function_type"), ir.TypeAttr):
            op.attributes["function_type"] = ir.TypeAttr.get(self.converted(signature.value))
