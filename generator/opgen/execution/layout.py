"""How an argument or a result lies in memory."""

from __future__ import annotations

import importlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from opgen.runtime.decoding import decode_type
from opgen.runtime.functions import is_static, row_major
from opgen.runtime.lowering import executed
from opgen.runtime.mlir import ir
from opgen.runtime.module import Refusal
from opgen.runtime.values import Ints, Tensor, Type

Array = np.ndarray[Any, Any]
NUMPY_NAMES = {
    "f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64", "i1": "bool",
    "f8E4M3FN": "float8_e4m3fn", "f8E4M3FNUZ": "float8_e4m3fnuz", "f8E5M2": "float8_e5m2",
    "f8E5M2FNUZ": "float8_e5m2fnuz", "f8E8M0FNU": "float8_e8m0fnu",
    "f6E2M3FN": "float6_e2m3fn", "f6E3M2FN": "float6_e3m2fn", "f4E2M1FN": "float4_e2m1fn",
    **{f"{sign}i{n}": f"{'u' * (sign == 'u')}int{n}" for sign in ("", "s", "u") for n in (4, 8, 16, 32, 64)},
}  # fmt: skip
LARGEST = 1 << 62
BLOCK_SCALED = re.compile(r"!tosa\.block_scaled<BLOCK_SHAPE_(\d+):(\w+):([\w!.]+)>")
MXINT8 = "!tosa.mxint8"


@cache
def dtype_named(name: str) -> np.dtype[Any]:
    """Importing ml_dtypes takes longer than most commands, so it waits until one of its types is needed."""
    if name not in np.sctypeDict:
        importlib.import_module("ml_dtypes")
    found: np.dtype[Any] = np.dtype(name)
    return found


class Dtypes(Mapping[str, np.dtype[Any]]):
    """For each element type that can be run."""

    def __getitem__(self, element: str) -> np.dtype[Any]:
        return dtype_named(NUMPY_NAMES[element])

    def __contains__(self, element: object) -> bool:
        return element in NUMPY_NAMES

    def __iter__(self) -> Iterator[str]:
        return iter(NUMPY_NAMES)

    def __len__(self) -> int:
        return len(NUMPY_NAMES)


DTYPES = Dtypes()


def largest_finite(element: str) -> float:
    return float(importlib.import_module("ml_dtypes").finfo(DTYPES[element]).max)


@dataclass(frozen=True)
class Layout:
    name: str
    """As messages call it: `argument 0`."""
    shape: Ints
    element: Type
    strides: Ints
    """In elements."""

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return DTYPES[self.element]

    @cached_property
    def byte_strides(self) -> Ints:
        return tuple(stride * self.dtype.itemsize for stride in self.strides)

    @cached_property
    def span(self) -> int:
        """The number of elements from the first to the last, gaps included."""
        return 1 + sum((n - 1) * s for n, s in zip(self.shape, self.strides, strict=True)) if all(self.shape) else 0

    @cached_property
    def overlaps(self) -> bool:
        """Whether two positions share an address."""
        reach, interleaved = 1, False
        for stride, n in sorted((s, n) for n, s in zip(self.shape, self.strides, strict=True) if n > 1):
            interleaved |= stride < reach
            reach += (n - 1) * stride
        if not interleaved or not self.span or prod(self.shape) > self.span:
            return interleaved and bool(self.span)
        marks = np.zeros(self.span, np.bool_)
        as_strided(marks, self.shape, self.strides)[...] = True
        return int(marks.sum()) < prod(self.shape)

    @cached_property
    def packed_axis(self) -> int | None:
        """For 4-bit data, the dimension along which two elements share a byte, if the strides allow that."""
        dimensions = [
            (i, n, s) for i, (n, s) in enumerate(zip(self.shape, self.strides, strict=True)) if n > 1 and s % 2
        ]
        match dimensions:
            case [(axis, n, 1)] if self.element.width == 4 and n % 2 == 0:
                return axis
        return None

    @cached_property
    def stored(self) -> Layout:
        """An argument as compiled code reads it: 4-bit data is packed into bytes where it can be."""
        if (axis := self.packed_axis) is None:
            return self
        shape = tuple(n // 2 if i == axis else n for i, n in enumerate(self.shape))
        return Layout(
            self.name, shape, Type("ui8"), tuple(1 if i == axis else s // 2 for i, s in enumerate(self.strides))
        )

    def matches(self, array: Array) -> bool:
        """Whether an array of the right shape and type has these strides. A length of 1 may have any."""
        if array.strides != self.byte_strides and self.span:
            if any(n > 1 and a != b for n, a, b in zip(self.shape, array.strides, self.byte_strides, strict=True)):
                return False
        return bool(array.flags.aligned)

    def view(self, memory: Array) -> Array:
        return np.ndarray(self.shape, self.dtype, memory, 0, self.byte_strides)

    def allocate(self) -> Array:
        return self.view(np.empty(self.span, self.dtype))


@dataclass(frozen=True)
class Signature:
    name: str
    arguments: tuple[Layout, ...]
    results: tuple[Layout, ...]


def arrays_of(type_: Type) -> tuple[Any, ...]:
    """The types of the arrays that hold a value: data and then scales if it is block scaled, and none for a scalar."""
    if isinstance(type_, Tensor) and (match := BLOCK_SCALED.fullmatch(type_.element)) and type_.shape:
        scales = Tensor((*type_.shape[:-1], type_.shape[-1] // int(match[1])), match[2])
        return *arrays_of(Tensor(type_.shape, match[3])), scales
    if isinstance(type_, Tensor) and type_.element == MXINT8:
        return (Tensor(type_.shape, "i8"),)
    return (type_,) if hasattr(type_, "shape") else ()


def layouts_of(op: ir.OpView, role: str, types: Sequence[ir.Type]) -> tuple[Layout, ...]:
    held = [array for type_ in map(decode_type, types) for array in arrays_of(type_) or [type_]]
    return tuple(layout_of(op, f"{role} {i}", type_) for i, type_ in enumerate(held))


def layout_of(op: ir.OpView, name: str, type_: Any) -> Layout:
    """Of any type that has a `shape` and an `element`; without `strides`, it is row-major."""
    if not hasattr(type_, "shape") or getattr(type_, "element", None) not in DTYPES:
        wanted = "an array of a supported element type and known rank"
        raise Refusal(op, f"cannot be run: {name} has the type {type_}, which is not {wanted}")
    layout = Layout(name, type_.shape, type_.element, getattr(type_, "strides", row_major(type_.shape)))
    if not is_static(layout.shape + layout.strides):
        raise Refusal(op, f"cannot be run: {name} has the type {type_}, and only static lengths and strides compile")
    if max(layout.span, prod(layout.shape)) * layout.dtype.itemsize >= LARGEST:
        raise Refusal(op, f"cannot be run: {name} has the type {type_}, which is too large for any memory")
    return layout


def signature_of(function: ir.OpView) -> Signature:
    """Refuses a function that no target could run."""
    if len(function.regions[0].blocks) != 1:
        raise Refusal(function, "cannot be run, since its body is not a single block")
    for op in executed(function.regions[0].blocks[0], (function,)):
        for result in op.operation.results:
            for array in arrays_of(decode_type(result.type)):
                layout_of(op, "its result", array)
    type_ = function.attributes["function_type"].value
    arguments, results = layouts_of(function, "argument", type_.inputs), layouts_of(function, "result", type_.results)
    for layout in results:
        if layout.overlaps:
            raise Refusal(function, f"cannot be run: the strides {list(layout.strides)} of {layout.name} overlap")
    return Signature(function.attributes["sym_name"].value, arguments, results)
