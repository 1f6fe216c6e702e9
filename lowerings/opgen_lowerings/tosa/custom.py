"""`--rocmlir-custom-tosa-decompose`: rocMLIR's custom ops in TOSA's own, for upstream's passes to lower."""

from __future__ import annotations

from opgen.runtime.mlir import ir
from opgen.runtime.module import Refusal
from opgen.runtime.values import Ints
from opgen_lowerings.replacement import Builder, replace_ops
from opgen_lowerings.tosa.algebra import TosaAlgebra
from opgen_lowerings.tosa.checks import check
from opgen_lowerings.tosa.emit import DOMAIN
from opgen_lowerings.tosa.reading import TosaReading
from opgen_lowerings.tosa.signatures import name_of


class PlainForms(TosaReading[ir.Value]):
    def expand_strides(self, op: ir.OpView, shape: Ints, x: ir.Value) -> ir.Value:
        return self.algebra.expand_strides(x, shape)


def plain_form(op: ir.OpView) -> Builder | None:
    if op.attributes["domain_name"].value != DOMAIN:
        return None
    if name_of(op) == "custom":
        raise Refusal(op, f'"{op.attributes["operator_name"].value}" has no form in TOSA\'s own ops')
    check(op)
    return lambda: PlainForms(TosaAlgebra(has_custom_ops=False)).lower(op, list(op.operands))


def rocmlir_custom_tosa_decompose(module: ir.Module) -> None:
    replace_ops(module, "tosa.custom", plain_form)
