"""Memory for results and workspaces. A large block is used again once nothing refers to it, because faulting fresh
pages in takes longer than most kernels take to fill them."""

from __future__ import annotations

import weakref
from contextlib import suppress

import numpy as np

from opgen.execution.layout import Array

ALIGNMENT = 128
LEAST_BYTES, MOST_IDLE_BYTES, MOST_IDLE_BLOCKS = 1 << 17, 1 << 30, 16
IDLE: dict[int, Array] = {}
"""Oldest first. Only single operations touch it, since a block may come back in any thread and at any allocation."""


def aligned(size: int, purpose: str) -> Array:
    try:
        block = np.empty(size + ALIGNMENT, np.uint8)
    except (MemoryError, ValueError):
        raise MemoryError(f"cannot allocate {size:,} bytes for {purpose}") from None
    return block[-block.ctypes.data % ALIGNMENT :][:size]


def give_back(block: Array) -> None:
    IDLE[id(block)] = block
    total = 0
    for count, (key, idle) in enumerate(reversed(IDLE.copy().items()), 1):
        if (total := total + idle.size) > MOST_IDLE_BYTES or count > MOST_IDLE_BLOCKS:
            IDLE.pop(key, None)


def reused(size: int) -> Array | None:
    for key, block in reversed(IDLE.copy().items()):
        if size <= block.size <= size + size // 4:
            with suppress(KeyError):
                return IDLE.pop(key)
    return None


def borrow(size: int, purpose: str) -> Array:
    """Bytes that go back when the last view of them has gone."""
    block = reused(size)
    block = aligned(size, purpose) if block is None else block
    loan = np.frombuffer(block.data, np.uint8, size)  # a view of this holds on to it, not to the block
    weakref.finalize(loan, give_back, block).atexit = False
    return loan
