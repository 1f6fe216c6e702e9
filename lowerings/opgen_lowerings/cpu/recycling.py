"""Memory for results and workspaces. A large block is used again once nothing refers to it, because faulting fresh
pages in takes longer than most kernels take to fill them."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opgen.execution.arrays import address, to_torch, torch_name
from opgen.execution.layout import Array, Layout

ALIGNMENT = 128
LEAST_ALIGNED, LEAST_RECYCLED = 1 << 15, 1 << 20
"""Bytes. For smaller results, either would cost more than it saves."""
MOST_IDLE_BYTES, MOST_IDLE_BLOCKS = 1 << 30, 16
IDLE: dict[int, Array] = {}
"""Oldest first. Only single operations touch it, since a block may come back in any thread and at any allocation."""


def aligned(size: int, purpose: str) -> Array:
    try:
        block = np.empty(size + ALIGNMENT, np.uint8)
    except (MemoryError, ValueError):
        raise MemoryError(f"cannot allocate {size:,} bytes for {purpose}") from None
    return block[-address(block) % ALIGNMENT :][:size]


def give_back(block: Array) -> None:
    IDLE[id(block)] = block
    total = 0
    for count, (key, idle) in enumerate(reversed(IDLE.copy().items()), 1):
        if (total := total + idle.size) > MOST_IDLE_BYTES or count > MOST_IDLE_BLOCKS:
            IDLE.pop(key, None)


def take(size: int, purpose: str) -> Array:
    """At least `size` bytes."""
    for key, block in reversed(IDLE.copy().items()):
        if size <= block.size <= size + size // 4 and IDLE.pop(key, None) is not None:
            return block
    return aligned(size, purpose)


def borrow(size: int, purpose: str) -> Array:
    """Bytes that go back when the last view of them has gone."""
    block = take(size, purpose)
    loan = np.frombuffer(block.data, np.uint8, size)  # a view of this holds on to it, not to the block
    weakref.finalize(loan, give_back, block).atexit = False
    return loan


def array_maker(layout: Layout) -> Callable[[], Array]:
    if (size := layout.span * layout.dtype.itemsize) < LEAST_ALIGNED:
        return layout.allocate
    source = aligned if size < LEAST_RECYCLED else borrow
    return lambda: layout.view(source(size, layout.name))


def tensor_maker(layout: Layout) -> Callable[[], Any]:
    if layout.span * layout.dtype.itemsize >= LEAST_RECYCLED:
        make = array_maker(layout)
        return lambda: to_torch(make())
    torch = sys.modules["torch"]
    model = torch.empty(0, dtype=getattr(torch, torch_name(layout.dtype)), device="cpu")
    return partial(model.new_empty_strided, layout.shape, layout.strides)
