"""`--expand-bitcasts`: upstream cannot bufferize a `tensor.bitcast`, by which an export changes a tensor's sign."""

from __future__ import annotations

from opgen.runtime.mlir import ir
from opgen_lowerings.builder import value
from opgen_lowerings.linalg import tensors
from opgen_lowerings.replacement import Builder, replace_ops
from opgen_lowerings.shapes import element_of, shape_of


def as_map(op: ir.OpView) -> Builder | None:
    if not all(x.type.has_static_shape and element_of(x).is_integer for x in (*op.operands, *op.results)):
        return None

    def build() -> list[ir.Value]:
        index, empty = tensors.dimensions(len(shape_of(op.result))), value("tensor.empty", [], op.result.type)
        return [tensors.generic([(op.operands[0], index)], (empty, index), len(index), same_bits)]

    return build


def same_bits(x: ir.Value, old: ir.Value) -> ir.Value:
    """LLVM's integers have no sign, so this cast vanishes there."""
    return value("builtin.unrealized_conversion_cast", [x], old.type)


def expand_bitcasts(module: ir.Module) -> None:
    replace_ops(module, "tensor.bitcast", as_map)
