"""Reads and makes the attributes that hold numbers."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from opgen.execution.layout import DTYPES, Array
from opgen.runtime.decoding import decode_number, encode_type
from opgen.runtime.mlir import ir
from opgen.runtime.values import Tensor, Type
from opgen_lowerings.builder import producer
from opgen_lowerings.shapes import signless


def dense_array(attribute: ir.Attribute) -> Array:
    """Of rank 0 for a splat."""
    dtype = DTYPES[str(attribute.type.element_type)]
    shape = () if attribute.is_splat else tuple(attribute.type.shape)
    if not attribute.is_splat and dtype.isbuiltin == 1 and all(shape):
        return np.array(attribute).view(dtype)
    # The bindings offer no buffer for the types of ml_dtypes, but MLIR's text is exact.
    data = str(attribute).partition("<")[2].partition(">")[0]
    if data.startswith('"'):
        return np.frombuffer(bytes.fromhex(data[3:-1]), dtype).reshape(shape)
    return np.array([scalar(word, dtype) for word in re.findall(r"[^][, ]+", data)], dtype).reshape(shape)


def scalar(word: str, dtype: np.dtype[np.generic]) -> Array:
    """One element as MLIR prints it."""
    if word.startswith("0x"):
        return np.array(int(word, 16), f"u{dtype.itemsize}").view(dtype)
    if word in ("true", "false"):
        return np.array(word == "true")
    return np.array(float(word) if "." in word else int(word)).astype(dtype)


def number_attribute(number: float, element: str) -> ir.Attribute:
    type_ = encode_type(signless(element))
    if Type(element).is_float:
        return ir.FloatAttr.get(type_, number)
    return ir.IntegerAttr.get(type_, int(number) - 2**64 * (number >= 2**63))


def splat(shape: Sequence[int], element: str, number: float) -> ir.Attribute:
    type_ = encode_type(Tensor(tuple(shape), signless(element)))
    return ir.DenseElementsAttr.get_splat(type_, number_attribute(number, element))


def splat_value(value: ir.Value) -> float | None:
    """The number that fills a constant, or a scalar constant's own."""
    if not (owner := producer(value, "arith.constant", "tosa.const")):
        return None
    return decode_number(owner.attributes["values" if owner.operation.name == "tosa.const" else "value"])


def retyped(data: ir.Attribute, shape: Sequence[int], element: str) -> ir.Attribute:
    """The same bits as a signless tensor. Only a splat may have another shape."""
    if data.type == encode_type(Tensor(tuple(shape), signless(element))):
        return data
    held = dense_array(data)
    bits = held.view(f"u{held.itemsize}").copy()
    return ir.DenseElementsAttr.get(bits, type=encode_type(signless(element)), shape=list(shape))
