"""For each file: the time to compile it for the CPU, and the time of a call beside that of the NumPy reference.

python cpu_files.py FILE...
"""

from __future__ import annotations

import statistics
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import opgen
from opgen.execution.timing import host_seconds


def main() -> None:
    warnings.simplefilter("ignore")
    compiling, speedups = [], []
    for file in map(Path, sys.argv[1:]):
        reference = opgen.compile(file, "reference")
        arguments = reference.sample_arguments(0)
        start = time.perf_counter()
        kernel = opgen.compile(file, "cpu")
        compiling.append(time.perf_counter() - start)
        ours, theirs = (host_seconds(partial(call, *arguments)) for call in (kernel, reference))
        speedups.append(theirs / ours)
        times = f"{compiling[-1]:5.2f} s to compile, {ours * 1e6:8.0f} us against {theirs * 1e6:9.0f}"
        print(f"{file.stem:46} {times} {speedups[-1]:7.1f}x", flush=True)
    print(f"compiling: median {statistics.median(compiling):.2f} s, worst {max(compiling):.2f} s")
    print(f"against the reference: geomean {statistics.geometric_mean(speedups):.1f}x, worst {min(speedups):.1f}x")


if __name__ == "__main__":
    main()
