"""Compares the values of a function before and after a rewrite, by whatever semantics its ops have.

A target called `reference` runs whole tensors. Failing that, ops with `compute` or `fold` are run on single numbers,
which is enough for ops that treat each element alike.
"""

from __future__ import annotations

import importlib
import math
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from random import Random
from typing import Any

from opgen.runtime import plugins
from opgen.runtime.constants import fitted
from opgen.runtime.decoding import decode_type
from opgen.runtime.diagnostics import Error
from opgen.runtime.functions import element_of
from opgen.runtime.lowering import Formula, Lowering
from opgen.runtime.mlir import ir
from opgen.runtime.module import Module, Refusal
from opgen.runtime.patterns import Number
from opgen.runtime.rewriting import declared_by, evaluated, number_of
from opgen.runtime.values import UNDEFINED

SAMPLES = 50
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in "add sub mul neg abs lt le gt ge eq ne".split()},
    **{name: getattr(math, name) for name in "ceil floor erf exp log sqrt tanh pow".split()},
    "div": lambda x, y: x / y if float in (type(x), type(y)) else math.trunc(x / y),
    "rsqrt": lambda x: 1 / math.sqrt(x),
    "select": lambda test, x, y: x if test else y,
    "cast": lambda x: x,
    "round": round, "max": max, "min": min,
}  # fmt: skip


class Arithmetic:
    def constant(self, value: float) -> Number:
        return value

    def apply(self, function: str, *operands: Number) -> Number:
        number: Number = FUNCTIONS[function](*operands)
        return number


class Numbers(Lowering[Number]):
    """Goes before a dialect's skeleton. Raises `Refusal` at an op with no semantics."""

    TARGET = "numeric"

    def elementwise(self, op: Any, formula: Formula, operands: Sequence[Number]) -> Number:
        return formula(Arithmetic(), operands)

    def lower_op(self, op: ir.OpView) -> Sequence[Number]:
        fold = declared_by(op.operation.name.partition(".")[0])[1].get(op.operation.name)
        if fold and fold.uses is not None:
            number = evaluated(op, fold, [self.values[value] for value in op.operands])
        elif (number := number_of(op.results[0])) is None:
            [number] = super().lower_op(op)
        if number is None:
            raise ArithmeticError("it has no value for these operands")
        scalar = element_of(decode_type(op.results[0].type))
        return [fitted(number if scalar.is_float else int(number), scalar) if scalar.width else number]


def on_numbers(before: Module, after: Module, dialect: str) -> list[str]:
    skeleton = importlib.import_module(f"opgen_dialects.{dialect}.lowering").Skeleton
    interpreter = type("Interpreter", (Numbers, skeleton), {})
    blocks = [module.ir.body.operations[0].regions[0].blocks[0] for module in (before, after)]
    scalars, random = [element_of(decode_type(argument.type)) for argument in blocks[0].arguments], Random(0)
    for _ in range(SAMPLES):
        numbers = [random.uniform(-9, 9) if scalar.is_float else random.randint(-9, 9) for scalar in scalars]
        numbers = [fitted(n, scalar) if scalar.width else n for n, scalar in zip(numbers, scalars, strict=True)]
        with suppress(*UNDEFINED):
            [old], [new] = (interpreter().lower_block(block, numbers) for block in blocks)
            if not math.isclose(old, new, rel_tol=1e-9, abs_tol=1e-12):
                return [f"the rewrite changes the value for the arguments {numbers} from {old} to {new}"]
    return []


def on_reference(before: Module, after: Module) -> list[str]:
    from opgen.execution.agreement import verify
    from opgen.execution.kernel import compile_function

    old: Any = compile_function(before, "reference", None)
    faults = verify(compile_function(after, "reference", None), old, old.sample_arguments(0))[1]
    return [f"the rewrite changes {fault}" for fault in faults]


def differences(before: Module, after: Module, dialect: str) -> list[str]:
    """Each module is one function of the dialect's ops. There are none to tell if some op has no semantics."""
    if "reference" in plugins.names("targets"):
        with suppress(Error):
            return on_reference(before, after)
    with suppress(Refusal), before.ir.context, ir.Location.unknown():
        return on_numbers(before, after, dialect)
    return []
