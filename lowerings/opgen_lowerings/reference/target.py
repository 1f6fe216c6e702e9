"""Runs a function on the reference, and says how closely other targets must agree with it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opgen.execution.agreement import Tolerance
from opgen.execution.arrays import unpack
from opgen.execution.kernel import Kernel
from opgen.execution.layout import Array, Signature
from opgen.runtime.decoding import traits_of
from opgen.runtime.lowering import callee, executed
from opgen.runtime.mlir import ir
from opgen.runtime.module import Module
from opgen_dialects import migraphx
from opgen_dialects.migraphx.lowering import Skeleton
from opgen_lowerings.arithmetic import COMPARISONS, ROUNDINGS
from opgen_lowerings.reference.ops import Reference
from opgen_lowerings.reference.samples import sample_arguments
from opgen_lowerings.shapes import arrays_in
from opgen_lowerings.tosa.reading import check_runs, held, joined, parts
from opgen_lowerings.tosa.signatures import is_tosa

RELATIVE_ERROR = {"f32": 2e-5, "f16": 4e-3, "bf16": 2e-2}
STEPS = {*COMPARISONS, *ROUNDINGS}
MOVERS = (migraphx.GatherOp, migraphx.ScatterNoneOp, migraphx.InsertSliceOp, migraphx.LiteralOp, migraphx.ReduceMaxOp)
MOVERS += (migraphx.MlirAsLogicalShapeOp, migraphx.MlirAsUnderlyingShapeOp)  # type: ignore[assignment]


def returned(block: ir.Block) -> list[ir.Value]:
    return list(block.operations[len(block.operations) - 1].operands)


class ReferenceKernel(Kernel):
    def __init__(self, function: ir.OpView, signature: Signature, module: Module) -> None:
        super().__init__(signature)
        self.module, self.block = module, function.regions[0].blocks[0]
        self.tolerances: Sequence[Tolerance] = ()
        for op in executed(self.block):
            if is_tosa(op):
                check_runs(op)
            elif op.operation.name not in (*Skeleton.METHODS, "func.call"):
                raise Reference().missing(op)

    def sample_arguments(self, seed: int) -> list[Array]:
        return sample_arguments(self.block, self.signature.arguments, seed)

    def run(self, arguments: Sequence[Array], results: Sequence[Array]) -> None:
        interpreter = Reference()
        with self.module.reporting(), np.errstate(all="ignore"):
            arrays = map(unpack, arguments, self.signature.arguments)
            inputs = [joined([next(arrays) for _ in arrays_in(value)]) for value in self.block.arguments]
            outputs = interpreter.lower_block(self.block, inputs)
        for result, value in zip(results, [part for output in outputs for part in parts(output)], strict=True):
            result[...] = value
        self.tolerances = self.judge(interpreter.functions)

    def judge(self, functions: dict[Any, set[str]]) -> list[Tolerance]:
        """A result is exact unless float arithmetic leads to it."""
        ops = [op for op in executed(self.block) if op.operation.name != "tosa.const_shape"]
        elements = {array.element for op in ops for value in (*op.operands, *op.results) for array in arrays_in(value)}
        elements |= {op.softmaxType for op in ops if isinstance(op, migraphx.AttentionOp) and op.softmaxType}
        relative = max(error for element, error in RELATIVE_ERROR.items() if element in elements or element == "f32")
        known: dict[ir.Value, Tolerance] = {}
        for op in ops:
            if op.operation.name == "func.call":
                known |= {
                    x: known[y]
                    for x, y in zip(op.results, returned(callee(op).regions[0].blocks[0]), strict=True)
                    if y in known
                }
                if any(x in known for x in op.operands):  # what the function does with its arguments is not followed
                    is_stepped = any(known[x].step != "none" for x in (*op.operands, *op.results) if x in known)
                    known |= dict.fromkeys(op.results, Tolerance(relative, "earlier" if is_stepped else "none"))
                continue
            inputs = [known[value] for value in op.operands if value in known]
            used, element = functions.get(op.operation), held(op.results[0])
            moves = isinstance(op, MOVERS) or "ViewLike" in traits_of(op) or (is_tosa(op) and not used)
            computes = bool(used - {"select"}) if used is not None else element.is_float and not moves
            rounds = bool((used or set()) & STEPS) or (computes and element.is_float and element.width <= 8)
            steps = {tolerance.step for tolerance in inputs} - {"none"}
            if steps or rounds or computes or inputs:
                last = steps <= {"last"} and moves if steps else rounds
                known |= dict.fromkeys(
                    op.results, Tolerance(relative, "last" if last else "earlier" if steps else "none")
                )
        return [known.get(value, Tolerance()) for value in returned(self.block) for _ in arrays_in(value)]


class ReferenceTarget:
    compile = ReferenceKernel


TARGET = ReferenceTarget()
