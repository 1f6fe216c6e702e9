"""How a target reports the time that each of a function's kernels takes: what `opgen bench` prints."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import NamedTuple, Protocol, runtime_checkable

from opgen.execution.layout import Array

ENOUGH_SECONDS, MOST_SECONDS, MOST_RUNS = 0.2, 2, 1000


class Timing(NamedTuple):
    name: str
    seconds: float
    bytes: int
    """The least that the kernel must read and write."""
    operations: int


@runtime_checkable
class Timed(Protocol):
    """A `Kernel` that `opgen bench` can time."""

    def timings(self, arguments: Sequence[Array], results: Sequence[Array]) -> list[Timing]:
        """One for each kernel, in the order in which they run. The arrays are as `Kernel.run` takes them."""


def host_seconds(call: Callable[[], object], among: int = 1) -> float:
    """The median time of a call that has finished when it returns. It is one of `among` that share MOST_SECONDS."""
    times: list[float] = []
    while sum(times) < min(ENOUGH_SECONDS, MOST_SECONDS / among) and len(times) < MOST_RUNS:
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
    return statistics.median(times)
