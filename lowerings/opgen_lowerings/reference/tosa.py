"""The meaning of TOSA's gather family and of its block-scaled casts."""

from __future__ import annotations

import numpy as np

from opgen.execution.layout import DTYPES, Array
from opgen.runtime.mlir import ir
from opgen.runtime.values import Type
from opgen_lowerings.reference.algebra import F64, NumPyAlgebra, wide
from opgen_lowerings.reference.scalars import convert
from opgen_lowerings.shapes import index_fault
from opgen_lowerings.tosa.reading import LIMITS, MXINT8_STEPS, SCALE, UNDER_NAN, Blocks, TosaReading


def fail_outside(x: Array, allowed: range, message: str) -> None:
    outside = (x < allowed.start) | (x >= allowed.stop)
    if outside.any():
        raise IndexError(message.replace("{}", str(x[outside][0])))


class TosaReference(TosaReading[Array]):
    algebra: NumPyAlgebra

    def rows(self, op: ir.OpView, indices: Array, length: int, count: int) -> Array:
        fail_outside(indices, range(length - count + 1), index_fault(op, length, count))
        return indices

    def require(self, x: Array, number: int, message: str) -> None:
        fail_outside(x, range(number, number + 1), message)

    def gather_rows(self, table: Array, indices: Array, count: int) -> Array:
        rows = (indices[:, :, None] + np.arange(count)).reshape(len(table), -1)
        picked: Array = table[np.arange(len(table))[:, None], rows]
        return picked

    def scatter_rows(self, table: Array, indices: Array, rows: Array) -> Array:
        result = table.copy()
        for w in range(indices.shape[1]):
            result[np.arange(len(table)), indices[:, w]] = rows[:, w]
        return result

    def decode(self, blocks: Blocks, source: Type, target: Type) -> Array:
        return convert(
            wide(blocks.data) / (MXINT8_STEPS if source.is_integer else 1) * wide(blocks.scales), F64, target
        )

    def encode(self, x: Array, source: Type, target: Type) -> Blocks:
        self.algebra.used.add("round")
        values = wide(x.astype(np.float32))
        top = np.abs(values).max(1, keepdims=True)
        ratio = np.log2(top / LIMITS[target])
        exponent = np.clip(np.ceil(ratio) if target == "f8E4M3FN" else np.floor(ratio) + 1, -127, 127)
        scaled = np.where(np.isfinite(top), values / 2**exponent, UNDER_NAN[target])
        data = convert(np.rint(scaled * MXINT8_STEPS) if target.is_integer else scaled, F64, target)
        return Blocks(data, np.where(np.isfinite(top), exponent + 127, 255).astype(np.uint8).view(DTYPES[SCALE]))
