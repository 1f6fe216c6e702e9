"""What the schedules know of a machine: its vectors, its caches, and the cores that this process may use."""

from __future__ import annotations

import math
import os
import platform
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

from opgen.runtime.diagnostics import Error, suggest

FEATURES = {
    "F16C": "f16c", "AVX2": "avx2", "AVX512BW": "avx512", "AVX512VNNI": "vnni", "SSE2": "sse2", "ASIMD": "neon",
    "ASIMDDP": "sdot",
}  # fmt: skip
"""From NumPy's names. It reports only what the operating system supports too."""
LEVELS = {
    "sse2": ("x86-64", {"sse2"}),
    "avx2": ("haswell", {"sse2", "f16c", "avx2"}),
    "avx512": ("skylake-avx512", {"sse2", "f16c", "avx2", "avx512"}),
}
"""The instruction sets that `OPGEN_CPU_ISA` can keep to, each with LLVM's name for a processor that has no more."""


class Host(NamedTuple):
    features: frozenset[str]
    lanes: int
    """How many 32-bit values a vector register holds."""
    registers: int
    level2: int
    """Bytes of second-level cache for each thread."""
    streamed: float
    """A result of more bytes than this is written past the caches, which it would only empty."""
    threads: int
    processor: str = ""
    """What LLVM compiles for, if not this machine's own processor."""


def with_features(features: set[str], threads: int, processor: str = "") -> Host:
    lanes = 16 if "avx512" in features else 8 if "avx2" in features else 4
    registers = 32 if features & {"avx512", "neon"} else 16
    (second, neighbours), (third, sharers) = cache_size(2, 1 << 19), cache_size(3, 1 << 25)
    level2 = max(1 << 18, min(second // neighbours, 1 << 21))
    cached = third * math.ceil(threads / sharers) + level2 * threads
    streamed = max(1 << 22, cached / 4) if "sse2" in features else math.inf
    return Host(frozenset(features), lanes, registers, level2, streamed, threads, processor)


def this_host() -> Host:
    features = {ours for theirs, ours in FEATURES.items() if __cpu_features__.get(theirs)}
    if not (level := os.environ.get("OPGEN_CPU_ISA")):
        return with_features(features, usable_cores())
    if level not in LEVELS:
        raise Error.at(None, f"OPGEN_CPU_ISA must be one of {', '.join(LEVELS)}, not '{level}'", suggest(level, LEVELS))
    processor, allowed = LEVELS[level]
    if not allowed <= features:
        raise Error.at(None, f"OPGEN_CPU_ISA is {level}, which this {platform.machine()} processor lacks")
    return with_features(allowed, usable_cores(), processor)


@cache
def cache_size(level: int, usual: int) -> tuple[int, int]:
    """Its bytes, and how many threads share them."""
    with suppress(OSError, ValueError):
        folder = Path(f"/sys/devices/system/cpu/cpu0/cache/index{level}")
        sharers = int(folder.joinpath("shared_cpu_map").read_text().replace(",", ""), 16).bit_count()
        return 1024 * int(folder.joinpath("size").read_text().strip().removesuffix("K")), max(1, sharers)
    return usual, 1


def quotas(membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> Iterator[int]:
    """The limits, in cores, of the process's control groups and of those above them, in either version."""
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group, names = Path(path.lstrip("/")), ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # the group is not visible, or its limit is "max"
                quota, period = " ".join((root / controllers / folder / name).read_text() for name in names).split()
                if int(quota) > 0:
                    yield math.ceil(int(quota) / int(period))


def usable_cores() -> int:
    if asked := os.environ.get("OPGEN_NUM_THREADS"):
        if not asked.isdecimal() or not 1 <= int(asked) <= 1024:
            raise Error.at(None, f"OPGEN_NUM_THREADS must be a number from 1 to 1024, not '{asked}'")
        return int(asked)
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, *quotas()]
    if (shared := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(shared):
        limits.append(int(shared))
    return min(limits)
