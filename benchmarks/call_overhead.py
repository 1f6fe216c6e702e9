"""Host time for one call of a tiny kernel, result allocation included: python call_overhead.py [cpu|gpu]"""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Callable

import torch

import opgen
from workloads import dot_sigmoid_long_stride


def microseconds(call: Callable[[], object]) -> float:
    """The median of 30 runs of 200 calls, which is too few to fill a GPU's queue."""
    runs = []
    for _ in range(30):
        start = time.perf_counter()
        for _ in range(200):
            call()
        runs.append((time.perf_counter() - start) / 200 * 1e6)
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    return statistics.median(runs)


def main() -> None:
    target = sys.argv[1] if len(sys.argv) > 1 else "cpu"
    torch.set_default_device("cuda" if target == "gpu" else "cpu")
    work = dot_sigmoid_long_stride(b=4, m=24, n=24, k=16, t="f16" if target == "gpu" else "f32")
    inputs = work.inputs()
    torch.set_default_device(None)  # a default device makes every torch call go through Python
    start = time.perf_counter()
    kernel = opgen.compile(work.mlir, target)
    kernel(*inputs)
    print(f"compile and first call: {time.perf_counter() - start:.2f} s")
    calls = {"opgen.compile": lambda: kernel(*inputs), "eager": lambda: work.torch_fn(*inputs)}
    if target == "gpu":
        calls["emitted module"] = lambda: kernel.function(*inputs)
    else:
        arrays = [x.numpy() for x in inputs]
        calls["opgen.compile, NumPy"] = lambda: kernel(*arrays)
        out = kernel(*arrays)
        calls["opgen.compile, NumPy, with out"] = lambda: kernel(*arrays, out=out)
    for name, call in calls.items():
        print(f"{name}: {microseconds(call):.1f} us")


if __name__ == "__main__":
    main()
