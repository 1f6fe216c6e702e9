"""Brings callers' arrays into the form that a signature asks for, and converts between NumPy and torch."""

from __future__ import annotations

import ctypes
import sys
from typing import Any

import numpy as np

from opgen.execution.layout import Array, Layout


def is_torch(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def address(array: Array) -> int:
    """The first field of an array, which NumPy's ABI fixes. `array.ctypes.data` takes five times as long."""
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


def bits(array: Array) -> Array:
    return array.view(f"u{array.itemsize}")


def to_numpy(tensor: Any) -> Array:
    """A view of a CPU tensor; a copy of any other."""
    torch, tensor = sys.modules["torch"], tensor.detach().resolve_neg().cpu()
    name = str(tensor.dtype).removeprefix("torch.").replace("float4_e2m1fn_x2", "uint8")
    array: Array = tensor.view(getattr(torch, f"int{8 * min(tensor.itemsize, 8)}")).numpy()
    return array.view(name)


def to_torch(array: Array) -> Any:
    """A view. Types that torch lacks become uint8, one element to a byte."""
    import torch

    return torch.from_numpy(bits(array)).view(getattr(torch, torch_name(array.dtype)))


def torch_name(dtype: np.dtype[Any]) -> str:
    return "uint8" if dtype.name.startswith(("int4", "uint4", "float4_", "float6_")) else dtype.name


def pack(array: Array, axis: int) -> Array:
    codes = np.moveaxis(bits(array) & 15, axis, 0)
    return np.moveaxis(codes[::2] | codes[1::2] << 4, 0, axis)


def unpack(array: Array, layout: Layout) -> Array:
    """The elements of an argument that is held as `layout.stored`."""
    if (axis := layout.packed_axis) is None:
        return array
    return np.stack([array & 15, array >> 4], axis + 1).reshape(layout.shape).view(layout.dtype)


def typed(array: Array, layout: Layout) -> Array:
    """Check an array's type and shape. Bytes stand for the types that torch lacks, and for E8M0 scales."""
    if array.dtype != layout.dtype:
        if array.dtype != np.uint8 or not (layout.element == "f8E8M0FNU" or torch_name(layout.dtype) == "uint8"):
            raise TypeError(f"{layout.name} must have the dtype {layout.dtype}, not {array.dtype}")
        array = array.view(layout.dtype)
    if array.shape != layout.shape:
        raise ValueError(f"{layout.name} must have the shape {layout.shape}, not {array.shape}")
    return array


def as_array(value: object, layout: Layout) -> Array:
    if not isinstance(value, np.ndarray | np.generic) and not is_torch(value):
        raise TypeError(f"{layout.name} must be a NumPy array or a torch tensor, not {type(value).__name__}")
    return to_numpy(value) if is_torch(value) else np.asarray(value)


def argument(value: object, layout: Layout) -> Array:
    """An argument as `layout.stored`: itself if it is already so, and otherwise a copy."""
    array = value if type(value) is np.ndarray else as_array(value, layout)
    if layout.packed_axis is not None:
        array = array if array.dtype == np.uint8 else pack(typed(array, layout), layout.packed_axis)
        layout = layout.stored
    if layout.matches(array := typed(array, layout)):
        return array
    copy = layout.allocate()
    bits(copy)[...] = bits(array)
    if layout.overlaps and not np.array_equal(bits(copy), bits(array)):
        raise ValueError(
            f"{layout.name} has the strides {layout.strides}, which repeat elements, but its values differ"
        )
    return copy


def destination(value: Any, layout: Layout) -> Array:
    """The caller's memory for a result."""
    if is_torch(value) and value.device.type != "cpu":
        raise ValueError(f"`out` for {layout.name} must be on the CPU, not on {value.device}")
    named = Layout(f"`out` for {layout.name}", layout.shape, layout.element, layout.strides)
    array = typed(as_array(value, named), named)
    if not layout.matches(array):
        strides = ", ".join(f"{stride / array.itemsize:g}" for stride in array.strides)
        raise ValueError(f"{named.name} must be aligned with the strides {layout.strides}, not ({strides})")
    if not array.flags.writeable:
        raise ValueError(f"{named.name} is read-only")
    return array
