"""`--expand-strided-copies`: upstream turns these into calls of a runtime library that the JIT does not have."""

from __future__ import annotations

from opgen.runtime.mlir import ir
from opgen_lowerings.builder import array, block_of, create
from opgen_lowerings.replacement import Builder, replace_ops


def as_loops(op: ir.OpView) -> Builder | None:
    types = [operand.type for operand in op.operands]
    if not all(isinstance(t, ir.MemRefType) for t in types) or all("strided" not in str(t.layout) for t in types):
        return None

    def build() -> list[ir.Value]:
        copy = create("linalg.copy", op.operands, [], 1, operandSegmentSizes=array([1, 1], "i32"))
        with ir.InsertionPoint(block := block_of(copy, [type_.element_type for type_ in types])):
            create("linalg.yield", [block.arguments[0]], [])
        return []

    return build


def expand_strided_copies(module: ir.Module) -> None:
    replace_ops(module, "memref.copy", as_loops)
