"""Elementwise arithmetic and conversion in NumPy."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opgen.execution.layout import DTYPES, Array
from opgen.runtime.values import Type
from opgen_lowerings.arithmetic import Arithmetic, working
from opgen_lowerings.shapes import integer_range


def divide(x: Array, y: Array) -> Any:
    """Integers truncate toward zero, and give 0 for a zero divisor."""
    return x / y if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y


def power(x: Array, y: Array) -> Any:
    """An integer to a negative power is the truncated fraction."""
    if x.dtype.kind != "i":
        return np.power(x, y)
    return np.where(y < 0, np.where(np.abs(x) == 1, x ** (y & 1), 0), x ** np.maximum(y, 0))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": divide, "pow": power, "neg": np.negative,
    "abs": np.abs, "max": np.maximum, "min": np.minimum, "ceil": np.ceil, "floor": np.floor, "round": np.rint,
    "exp": np.exp, "log": np.log, "sqrt": np.sqrt, "rsqrt": lambda x: 1 / np.sqrt(x), "tanh": np.tanh,
    "erf": np.vectorize(math.erf, otypes=[np.float64]), "select": np.where,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "shl": np.left_shift, "shr": np.right_shift,
    "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal, "eq": np.equal, "ne": np.not_equal,
}  # fmt: skip


def convert(x: Array, source: Type, target: Type) -> Array:
    x = x.astype(DTYPES[working(source)], copy=False)
    if target == "f8E8M0FNU":
        return np.asarray(x.astype(np.float32).view(np.uint32) >> 23).astype(np.uint8).view(DTYPES[target])
    if target.is_float:
        x = x.astype(DTYPES[working(target)], copy=False)
        has_nan = target.width >= 8
        return (x if has_nan else np.where(np.isnan(x), 0, x)).astype(DTYPES[target], copy=False)
    low, high = integer_range(target)
    if source.is_float:
        whole = np.trunc(np.nan_to_num(x.astype(np.float64), nan=0))
        inside = np.where((low < whole) & (whole < high), whole, 0).astype(DTYPES[working(target)])
        x = np.where(whole <= low, inside.dtype.type(low), np.where(whole >= high, inside.dtype.type(high), inside))
    if target.width < 8:
        return np.asarray(x.astype(np.uint8) & (2**target.width - 1)).view(DTYPES[target])
    return x.astype(DTYPES[target], copy=False)


class NumPyArithmetic(Arithmetic[Array]):
    def __init__(self, result: Type) -> None:
        super().__init__(result)
        self.used: set[str] = set()

    def literal(self, number: float, element: Type) -> Array:
        return np.array(number, DTYPES[element])

    def convert(self, value: Array, source: Type, target: Type, may_stay_wide: bool = False) -> Array:
        if source.is_float and (target.is_integer or target.width <= 8):
            self.used.add("round")
        return convert(value, source, target)

    def primitive(self, function: str, element: Type, *operands: Array) -> Array:
        if element.is_float:
            self.used.add(function)
        result = np.asarray(FUNCTIONS[function](*operands))
        return result if result.dtype == np.bool_ else result.astype(DTYPES[element], copy=False)
