"""Lowers tally to arith, scf and cf."""

from collections.abc import Sequence

from opgen_dialects.tally.lowering import ScfSkeleton
from torch_mlir import ir
from torch_mlir.dialects import arith, cf, scf

from opgen.runtime.conversion import Conversion, move_blocks
from opgen.runtime.values import Type
from opgen_dialects import tally

PREDICATES = {"equal": "eq", "unequal": "ne", "below": "slt", "above": "sgt"}


def number(value: int) -> ir.Value:
    return arith.constant(ir.IntegerType.get_signless(64), value)


class ToScf(Conversion, ScfSkeleton[ir.Value]):
    def convert_type(self, type_: Type) -> str:
        return "i64" if isinstance(type_, tally.Num) else type_

    def constant(self, op: tally.ConstantOp) -> ir.Value:
        return number(op.value)

    def add(self, op: tally.AddOp, lhs: ir.Value, rhs: ir.Value) -> ir.Value:
        return arith.addi(lhs, rhs)

    def sub(self, op: tally.SubOp, lhs: ir.Value, rhs: ir.Value) -> ir.Value:
        return arith.subi(lhs, rhs)

    def mul(self, op: tally.MulOp, lhs: ir.Value, rhs: ir.Value) -> ir.Value:
        return arith.muli(lhs, rhs)

    def divide(self, op: tally.DivideOp, input: ir.Value) -> ir.Value:
        return arith.floordivsi(input, number(op.divisor))

    def compare(self, op: tally.CompareOp, lhs: ir.Value, rhs: ir.Value) -> ir.Value:
        return arith.cmpi(arith.CmpIPredicate[PREDICATES[op.relation]], lhs, rhs)

    def if_(self, op: tally.IfOp, condition: ir.Value) -> ir.Value:
        choice = ir.Operation.create("scf.if", [self.converted(op.result.type)], [condition], regions=2)
        move_blocks(op.then, choice.regions[0])
        move_blocks(op.otherwise, choice.regions[1])
        return choice.result

    def repeat(self, op: tally.RepeatOp, trips: ir.Value, state: Sequence[ir.Value]) -> Sequence[ir.Value]:
        bounds = [number(0), trips, number(1)]
        loop = ir.Operation.create("scf.for", [x.type for x in state], [*bounds, *state], regions=1)
        move_blocks(op.body, loop.regions[0], leading=[trips.type])
        return list(loop.results)

    def give(self, op: tally.GiveOp, values: Sequence[ir.Value]) -> None:
        scf.YieldOp(values)

    def goto(self, op: tally.GotoOp, values: Sequence[ir.Value]) -> None:
        cf.br(values, op.next)

    def branch(self, op: tally.BranchOp, condition: ir.Value) -> None:
        cf.cond_br(condition, [], [], op.yes, op.no)


def tally_to_scf(module: ir.Module) -> None:
    ToScf().run(module)
