"""Choosing among candidate kernels by timing them, once for each kind of GPU."""

import contextlib
import gc
import hashlib
import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch
import triton
from triton.runtime.cache import get_cache_manager
from triton.testing import do_bench

from opgen_lowerings.gpu.prelude.host import Function
from opgen_lowerings.gpu.prelude.launching import ON_CPU, Launcher, Memory, Schedule

TUNES = not ON_CPU and os.environ.get("OPGEN_TUNE") != "0"
PATIENCE = 2.5
"""Seconds into a first call after which no further step is timed. Later processes go on from there."""
MARGIN = 0.98
"""A candidate must beat the heuristic's by more than the noise of the clock."""


def device_seconds(call: Callable[[], object], milliseconds: int = 10) -> float:
    """The median of the runs that fit in `milliseconds`, each from an empty L2 cache."""
    return float(do_bench(call, warmup=milliseconds // 4, rep=milliseconds, return_mode="median")) / 1e3


@contextlib.contextmanager
def compiling_in_parallel() -> Iterator[None]:
    """With the garbage collector off. In Python 3.11 it can switch threads within `ast.parse`, which then raises a
    SystemError, and each of Triton's threads parses kernels."""
    collects = gc.isenabled()
    gc.disable()
    try:
        with ThreadPoolExecutor() as pool, triton.AsyncCompileMode(pool, ignore_errors=True):
            yield
    finally:
        if collects:
            gc.enable()


def is_capturing(device: torch.device) -> bool:
    """Timing waits for the device, which the capture of a graph forbids."""
    return device.type == "cuda" and torch.cuda.is_current_stream_capturing()


class Choice:
    """Candidates for one step of a function, the heuristic's first. `digest` stands for their code.

    The times are kept beside Triton's compiled kernels, by its cache, which replaces a file whole."""

    def __init__(self, digest: str, *candidates: Sequence[Launcher]) -> None:
        self.digest, self.candidates = digest, candidates

    def cache(self, device: torch.device) -> triton.runtime.cache.CacheManager:
        chip = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
        return get_cache_manager(hashlib.sha256(f"{self.digest} {chip} {triton.__version__}".encode()).hexdigest())

    def remembered(self, device: torch.device) -> Sequence[Launcher] | None:
        """None if the file is missing or damaged."""
        try:
            choice = json.loads(Path(self.cache(device).get_file("tiles.json")).read_bytes())["choice"]
            return dict(enumerate(self.candidates))[choice]
        except (OSError, ValueError, TypeError, KeyError):
            return None

    def timed(self, device: torch.device, memory: Memory) -> Sequence[Launcher]:
        with compiling_in_parallel():
            for launcher in (launcher for candidate in self.candidates for launcher in candidate):
                launcher.dispatch(1, memory, only_compile=True)
        schedules = dict(enumerate(Schedule(device, x, list(memory), {}) for x in self.candidates))
        tensors, seconds = list(memory.values()), dict[int, float]()
        for i in [*schedules, *reversed(schedules)]:  # both ways, since a GPU's clock drifts as it warms
            try:
                taken = device_seconds(partial(schedules[i].run, tensors))
            except Exception:  # another candidate may not fit this GPU, or not compile with this Triton
                if i == 0:
                    raise
            else:
                seconds[i] = min(taken, seconds.get(i, taken))
        choice = min(seconds, key=lambda i: seconds[i] * (1 if i else MARGIN))
        self.cache(device).put(json.dumps({"choice": choice, "seconds": seconds}), "tiles.json")
        return self.candidates[choice]


class TunedFunction(Function):
    """Some of its steps are choices. They are timed on the first call's arguments, into memory of their own."""

    def chosen(self, device: torch.device, arguments: Sequence[torch.Tensor]) -> tuple[Sequence[Launcher], bool]:
        picks = [
            (step.remembered(device) if TUNES else step.candidates[0]) if isinstance(step, Choice) else [step]
            for step in self.steps
        ]
        is_final = None not in picks or not is_capturing(device)
        if None in picks and is_final:
            with contextlib.suppress(torch.OutOfMemoryError):
                self.tune(device, arguments, picks)
        steps = zip(self.steps, picks, strict=True)  # one that there was no time for may repeat one that was timed
        return [x for step, pick in steps for x in pick or step.remembered(device) or step.candidates[0]], is_final

    def tune(
        self, device: torch.device, arguments: Sequence[torch.Tensor], picks: list[Sequence[Launcher] | None]
    ) -> None:
        """Fills in `picks`. Every step runs, since it makes what later ones read."""
        start = time.monotonic()
        memory = self.trial_memory(device, arguments)
        for i, step in enumerate(self.steps):
            if None not in picks or time.monotonic() > start + PATIENCE:
                return
            launchers = picks[i] = picks[i] or step.remembered(device) or step.timed(device, memory)
            Schedule(device, launchers, list(memory), {}).run(list(memory.values()))
