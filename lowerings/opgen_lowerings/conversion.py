"""Converts whole functions out of migraphx. Each new one is built beside the old, since a failed native conversion
would corrupt the module."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import ClassVar

from opgen.execution.layout import DTYPES, arrays_of
from opgen.runtime.decoding import decode_type, encode_type
from opgen.runtime.functions import is_static
from opgen.runtime.lowering import Inlining, Lowering, nested
from opgen.runtime.mlir import ir
from opgen.runtime.module import Refusal
from opgen.runtime.values import Tensor
from opgen_dialects import migraphx
from opgen_lowerings.builder import block_of, create, tensor
from opgen_lowerings.shapes import signless
from opgen_lowerings.tosa.reading import joined, parts


class Bridges:
    """How a strided argument becomes a logical tensor, and a logical tensor a result: by the bridging ops."""

    RUNS: ClassVar[bool] = True
    """Whether plain tensors too are to be lowered, and so become the signless arrays that hold them."""

    def outer_type(self, function: ir.OpView, type_: migraphx.Shaped) -> str:
        """The type in the new function's signature."""
        return type_

    def holders(self, function: ir.OpView, type_: ir.Type) -> list[ir.Type]:
        """The types that a value of any type has in the new function's signature."""
        if isinstance(ours := decode_type(type_), migraphx.Shaped):
            return [encode_type(self.outer_type(function, ours))]
        arrays = arrays_of(ours) if self.RUNS and isinstance(ours, Tensor) else ()
        return [encode_type(tensor(array.shape, signless(array.element))) for array in arrays] or [type_]

    def enter(self, argument: ir.Value, type_: migraphx.Shaped) -> ir.Value:
        return migraphx.MlirAsLogicalShapeOp.build(argument, out=tensor(type_.shape, signless(type_.element))).out

    def leave(self, logical: ir.Value, type_: migraphx.Shaped, producer: ir.OpView) -> ir.Value:
        return migraphx.MlirAsUnderlyingShapeOp.build(logical, out=type_).out


def check_types(op: ir.OpView, types: Sequence[ir.Type]) -> None:
    for found in (found for found in map(decode_type, types) if isinstance(found, migraphx.Shaped)):
        if not is_static(found.shape + found.strides):
            raise Refusal(op, f"has the type {found}, and only static lengths and strides can be converted")
        if found.element not in DTYPES:
            raise Refusal(op, f"has the type {found}, whose element type has no lowering")


def check_function(function: ir.OpView, inlining: Inlining) -> None:
    blocks, type_ = function.regions[0].blocks, function.attributes["function_type"].value
    if len(blocks) > 1:
        raise Refusal(function, "cannot be converted, since its body is not a single block")
    ops = inlining.ops(blocks[0], (function,))[0] if len(blocks) else ()
    for op, types in [(function, [*type_.inputs, *type_.results]), *((op, op.results.types) for op in ops)]:
        check_types(op, types)


def convert_function(function: ir.OpView, lowering: Lowering[ir.Value], bridges: Bridges) -> ir.Operation:
    """The converted function, at the current insertion point. `check_function` or `signature_of` has passed it."""
    blocks, type_ = function.regions[0].blocks, function.attributes["function_type"].value
    with function.location:
        holders = [bridges.holders(function, t) for t in type_.inputs]
        inputs = [t for group in holders for t in group]
        results = [t for result in type_.results for t in bridges.holders(function, result)]
        attributes = {name: function.attributes[name] for name in function.attributes.keys()}
        new = create(
            "func.func",
            [],
            [],
            1,
            **attributes | {"function_type": ir.TypeAttr.get(ir.FunctionType.get(inputs, results))},
        )
        if not len(blocks):
            return new
        block, end = block_of(new, inputs), blocks[0].operations[len(blocks[0].operations) - 1]
        with ir.InsertionPoint(block):
            outer = iter(block.arguments)
            entering = [joined([next(outer) for _ in group]) for group in holders]
            arguments = [
                bridges.enter(argument, ours) if isinstance(ours, migraphx.Shaped) else argument
                for argument, ours in zip(entering, map(decode_type, type_.inputs), strict=True)
            ]
            returned = lowering.lower_block(blocks[0], arguments)
            for i, old in enumerate(end.operands):
                if isinstance(ours := decode_type(old.type), migraphx.Shaped):
                    returned[i] = bridges.leave(
                        returned[i], ours, function if isinstance(old.owner, ir.Block) else old.owner
                    )
            with end.location:
                create("func.return", [part for value in returned for part in parts(value)], [])
    return new


def mentions_migraphx(op: ir.Operation) -> bool:
    values = [
        *op.operands,
        *op.results,
        *(value for region in op.regions for block in region.blocks for value in block.arguments),
    ]
    return any(isinstance(decode_type(value.type), migraphx.Shaped) for value in values) or "migraphx." in str(
        op.attributes.get("function_type")
    )


def convert_module(module: ir.Module, lowering: Callable[[], Lowering[ir.Value]], bridges: Bridges) -> None:
    """Convert every function that uses migraphx. The module changes only once all have been."""
    pending, functions, inlining = list(module.body.operations), [], Inlining()
    for op in pending:
        if op.operation.name == "builtin.module":
            pending += op.regions[0].blocks[0].operations
        elif any(map(mentions_migraphx, nested(op.operation))):
            if op.operation.name != "func.func":
                raise Refusal(op, "cannot be converted, since it is not a function")
            check_function(op, inlining)
            functions.append(op)
    scratch = ir.Module.create()
    with ir.InsertionPoint(scratch.body):
        converted = [convert_function(function, lowering(), bridges) for function in functions]
    for old, new in zip(functions, converted, strict=True):
        new.move_before(old)
        old.operation.erase()
