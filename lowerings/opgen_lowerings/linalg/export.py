"""`--migraphx-to-linalg`: the lowering that execution starts with, in upstream's dialects and flat signatures."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from opgen.runtime.mlir import ir
from opgen.runtime.values import Ints, Type
from opgen_lowerings.arithmetic import Scalar
from opgen_lowerings.conversion import convert_module
from opgen_lowerings.flat import FlatBridges
from opgen_lowerings.linalg import tensors
from opgen_lowerings.linalg.anchors import UpstreamAnchors
from opgen_lowerings.linalg.ops import MigraphxToLinalg
from opgen_lowerings.linalg.scalars import ArithBuilder
from opgen_lowerings.shapes import shape_of
from opgen_lowerings.tracing import operand, trace

NAMED = {name: name for name in "add sub mul div max min abs ceil floor erf exp log rsqrt sqrt tanh".split()}
NAMED |= {"neg": "negf", "pow": "powf"}


class ExportAlgebra(UpstreamAnchors):
    def compute(
        self,
        shape: Ints,
        element: Type,
        operands: Sequence[tuple[ir.Value, Type]],
        formula: Callable[..., Scalar[ir.Value]],
    ) -> ir.Value:
        """One function of floats that need no broadcast is a named op."""
        function, arguments = trace(formula, len(operands))
        is_plain = all((shape_of(x), type_) == (shape, element) for x, type_ in operands)
        is_named = function in NAMED and arguments == tuple(map(operand, range(len(operands))))
        if not (is_named and is_plain and element.is_float and element.width >= 16):
            return super().compute(shape, element, operands, formula)
        return tensors.structured(
            f"linalg.{NAMED[function]}", [x for x, _ in operands], tensors.empty(shape, element),
            lambda *scalars: ArithBuilder(element).primitive(function, element, *scalars[:-1]),
        )  # fmt: skip


def migraphx_to_linalg(module: ir.Module) -> None:
    convert_module(module, lambda: MigraphxToLinalg(ExportAlgebra()), FlatBridges(ExportAlgebra()))
