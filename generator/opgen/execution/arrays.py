"""Brings callers' arrays into the form that a signature asks for, and converts between NumPy and torch."""

from __future__ import annotations

import ctypes
import sys
from functools import cache
from typing import Any

import numpy as np

from opgen.execution.layout import Array, Layout, dtype_named

word_at, HEADER = ctypes.c_size_t.from_address, object.__basicsize__
MOST_FORMS = 16


def is_torch(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


@cache
def is_plain_tensor(type_: Any) -> bool:
    """Other subclasses may have no memory of their own."""
    return (torch := sys.modules.get("torch")) is not None and type_ in (torch.Tensor, torch.nn.Parameter)


def address(array: Array) -> int:
    """The first field of an array, which NumPy's ABI fixes. `array.ctypes.data` takes five times as long."""
    return word_at(id(array) + HEADER).value


def bits(array: Array) -> Array:
    return array.view(f"u{array.itemsize}")


def to_numpy(tensor: Any) -> Array:
    """A view of a CPU tensor; a copy of any other."""
    torch, tensor = sys.modules["torch"], tensor.detach().resolve_conj().resolve_neg().cpu()
    name = str(tensor.dtype).removeprefix("torch.").replace("float4_e2m1fn_x2", "uint8")
    array: Array = tensor.view(getattr(torch, f"int{8 * min(tensor.itemsize, 8)}")).numpy()
    return array.view(dtype_named(name))


def to_torch(array: Array) -> Any:
    """A view. Types that torch lacks become uint8, one element to a byte."""
    import torch

    if array.dtype.isbuiltin == 1:
        return torch.from_numpy(array)
    return torch.from_numpy(bits(array)).view(getattr(torch, torch_name(array.dtype)))


@cache
def torch_name(dtype: np.dtype[Any]) -> str:
    return "uint8" if dtype.name.startswith(("int4", "uint4", "float4_", "float6_")) else dtype.name


def pack(array: Array, axis: int) -> Array:
    pairs: Array = np.ascontiguousarray(bits(array).swapaxes(axis, -1)).view("<u2") & 0x0F0F
    pairs |= pairs >> 4
    return pairs.astype(np.uint8).swapaxes(axis, -1)


def unpack(array: Array, layout: Layout) -> Array:
    """The elements of an argument that is held as `layout.stored`."""
    if (axis := layout.packed_axis) is None:
        return array
    return np.stack([array & 15, array >> 4], axis + 1).reshape(layout.shape).view(layout.dtype)


def is_held_as_bytes(layout: Layout) -> bool:
    """Bytes may stand for the types that torch lacks, and for E8M0 scales."""
    return layout.element == "f8E8M0FNU" or torch_name(layout.dtype) == "uint8"


def typed(array: Array, layout: Layout) -> Array:
    """Check an array's type and shape."""
    if array.dtype != layout.dtype:
        if array.dtype != np.uint8 or not is_held_as_bytes(layout):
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


class InPlace:
    """Finds the memory of an array that needs neither a copy nor an error, which most do, in under a microsecond."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.size, self.alignment = layout, layout.span * layout.dtype.itemsize, layout.dtype.itemsize
        self.forms: set[tuple[Any, ...]] = set()
        """The types, shapes and strides of arrays that have been found to fit."""

    def address(self, value: Any) -> int:
        """0 for any other value."""
        kind: Any = type(value)
        if kind is np.ndarray:
            form, found = (value.dtype, value.shape, value.strides), word_at(id(value) + HEADER).value
        elif is_plain_tensor(kind) and value.is_cpu and not value.is_neg():
            form, found = (value.dtype, value.shape, value.stride()), value.data_ptr()
        else:
            return 0
        return found if (form in self.forms or self.admits(value, form)) and not found % self.alignment else 0

    def admits(self, value: Any, form: tuple[Any, ...]) -> bool:
        array, layout = as_array(value, self.layout), self.layout
        is_typed = array.dtype == layout.dtype or (array.dtype == np.uint8 and is_held_as_bytes(layout))
        if fits := is_typed and array.shape == layout.shape and layout.matches(array) and len(self.forms) < MOST_FORMS:
            self.forms.add(form)
        return fits


def destination(value: Any, layout: Layout) -> Array:
    """The caller's memory for a result."""
    if is_torch(value) and value.device.type != "cpu":
        raise ValueError(f"`out` for {layout.name} must be on the CPU, not on {value.device}")
    if is_torch(value) and value.is_neg():
        raise ValueError(f"`out` for {layout.name} is a negated view")
    named = Layout(f"`out` for {layout.name}", layout.shape, layout.element, layout.strides)
    array = typed(as_array(value, named), named)
    if not layout.matches(array):
        strides = ", ".join(f"{stride / array.itemsize:g}" for stride in array.strides)
        raise ValueError(f"{named.name} must be aligned with the strides {layout.strides}, not ({strides})")
    if not array.flags.writeable:
        raise ValueError(f"{named.name} is read-only")
    return array
