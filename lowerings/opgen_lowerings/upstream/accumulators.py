"""`--widen-accumulators`: upstream sums a product in the type of its result, where rocMLIR and opgen use f32."""

from __future__ import annotations

from opgen.runtime.mlir import ir
from opgen_lowerings.arithmetic import F32
from opgen_lowerings.linalg.algebra import LinalgAlgebra
from opgen_lowerings.linalg.products import is_product
from opgen_lowerings.linalg.scalars import multiply_add
from opgen_lowerings.linalg.tensors import structured
from opgen_lowerings.replacement import Builder, replace_ops
from opgen_lowerings.shapes import element_of, shape_of


def widened(op: ir.OpView) -> Builder | None:
    if not is_product(op) or (element := element_of(op.results[0])) not in ("f16", "bf16"):
        return None

    def build() -> list[ir.Value]:
        (*inputs, start), shape, algebra = op.operands, shape_of(op.results[0]), LinalgAlgebra()
        kept = {name: op.attributes[name] for name in op.attributes.keys() if name != "operandSegmentSizes"}
        start = algebra.converted(start, shape, element, F32)
        total = structured(op.operation.name, inputs, start, multiply_add, **kept)
        return [algebra.compute(shape, element, [(total, F32)], lambda math, x: math.cast(x, element))]

    return build


def widen_accumulators(module: ir.Module) -> None:
    replace_ops(module, "linalg.", widened)
