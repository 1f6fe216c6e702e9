"""Starts the process's one pool of threads, when a kernel first needs it. pool.mlir is what they run."""

from __future__ import annotations

import ctypes
import os
import threading
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from opgen_lowerings.cpu.host import this_host
from opgen_lowerings.cpu.native import Native

PAUSES = {
    "sse2": 'llvm.call_intrinsic "llvm.x86.sse2.pause"() : () -> ()',
    "neon": '%all = arith.constant 15 : i32\nllvm.call_intrinsic "llvm.aarch64.isb"(%all) : (i32) -> ()',
}
SEAT_WORDS, LOCK, SEATS = 32, 1, 5


def python_function(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


allocate_lock = python_function("PyThread_allocate_lock", ctypes.c_size_t)
acquire_lock = python_function("PyThread_acquire_lock", ctypes.c_int, ctypes.c_size_t, ctypes.c_int)
start_thread = python_function("PyThread_start_new_thread", ctypes.c_long, ctypes.c_size_t, ctypes.c_size_t)


def keep_forever(value: object) -> None:
    """The helpers outlive the interpreter, so their code and their memory must too."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


@cache
def routines() -> dict[str, int]:
    """The addresses of `serve` and `share`."""
    pause = next((text for feature, text in PAUSES.items() if feature in this_host().features), "")
    relax = f"llvm.func internal @relax() {{\n{pause}\nllvm.return }}"
    keep_forever(native := Native(Path(__file__).with_suffix(".mlir").read_text("utf-8") + relax, ["serve", "share"]))
    return native.addresses


class Pool:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """A child process has none of its parent's threads."""
        self.address, self.lock = 0, threading.Lock()

    def start(self) -> int:
        with self.lock:
            if not self.address:
                keep_forever(seats := np.zeros((this_host().threads, SEAT_WORDS), np.uint64))
                for i, seat in enumerate(seats):
                    seat[LOCK : LOCK + 3] = (lock := allocate_lock()), seats.ctypes.data, i
                    acquire_lock(lock, 1)
                    if i and start_thread(routines()["serve"], seat.ctypes.data) == -1:
                        break  # the system allows no more
                    seats[0, SEATS] = i + 1
                self.address = seats.ctypes.data
        return self.address


POOL = Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=POOL.forget)
