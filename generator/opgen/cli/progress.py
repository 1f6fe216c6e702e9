"""Shows on a terminal what a command is doing, once that has taken a while."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

PATIENCE, TICK = 1.5, 0.25


@contextmanager
def working(label: str) -> Iterator[None]:
    """Nothing else may write to the terminal inside. The line is gone afterwards."""
    start, done = time.monotonic(), threading.Event()

    def show() -> None:
        if not done.wait(PATIENCE):
            while not done.is_set():
                print(f"\r{label}... {time.monotonic() - start:.0f} s", end="", file=sys.stderr, flush=True)
                done.wait(TICK)
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    ticker = threading.Thread(target=show, daemon=True)
    if sys.stderr.isatty():
        ticker.start()
    try:
        yield
    finally:
        done.set()
        if ticker.is_alive():
            ticker.join()
