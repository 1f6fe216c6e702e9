"""Reads the data of dense attributes."""

from __future__ import annotations

import re

import numpy as np

from opgen.execution.layout import DTYPES, Array
from opgen.runtime.mlir import ir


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
