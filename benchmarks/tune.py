"""Times the GPU kernels of workloads with other tiles than those that opgen chooses.

    python tune.py TRIALS.json

The file is a list of {"workload": NAME, "sizes": {...}, "kind": KERNEL KIND, "tiles": [{FIELD: VALUE, ...}, ...]}. The
fields are those of the kind's `Tiles`. Each trial is checked against PyTorch before it is timed.
"""

from __future__ import annotations

import json
import multiprocessing
import sys
from functools import partial
from pathlib import Path
from typing import Any

import torch

import workloads
from measure import gpu_seconds
from opgen_lowerings.fusion.kernels import Kernel
from opgen_lowerings.gpu.offline import compiled_steps, emit
from opgen_lowerings.gpu.steps import Retile
from opgen_lowerings.gpu.target import load


def retiling(kind: str, changes: dict[str, int], chosen: list[Any]) -> Retile:
    def retile(kernel: Kernel, tiles: Any) -> Any:
        if kernel.kind == kind:
            chosen.append(tiles := tiles._replace(**changes))
        return tiles

    return retile


def workload_of(trial: dict[str, Any]) -> workloads.Workload:
    return getattr(workloads, trial["workload"])(**trial.get("sizes", {}))


def warm(trial: dict[str, Any], changes: dict[str, int]) -> None:
    """Fill Triton's cache. A failure shows when the trial is run."""
    try:
        compiled_steps(workload_of(trial).mlir, retile=retiling(trial["kind"], changes, []))
    except Exception:
        return


def main() -> None:
    trials = json.loads(Path(sys.argv[1]).read_text())
    with multiprocessing.get_context("fork").Pool() as pool:
        pool.starmap(warm, [(trial, changes) for trial in trials for changes in [{}, *trial["tiles"]]], chunksize=1)
    torch.set_default_device("cuda")
    for trial in trials:
        work = workload_of(trial)
        inputs = work.inputs()
        expected, rows = work.torch_fn(*inputs).float(), []
        print(
            trial["workload"], trial.get("sizes", ""), f"eager {gpu_seconds(partial(work.torch_fn, *inputs)) * 1e6:.0f}"
        )
        for changes in [{}, *trial["tiles"]]:
            chosen: list[Any] = []
            try:
                source, name = emit(work.mlir, retile=retiling(trial["kind"], changes, chosen))
                call = load(source)[name]
                error = float((call(*inputs).float() - expected).norm() / expected.norm())
                outcome = (
                    f"{gpu_seconds(partial(call, *inputs)) * 1e6:.0f}"
                    if error <= work.tolerance
                    else f"WRONG {error:.2g}"
                )
            except Exception as failure:  # tiles may not fit, and the other trials still count
                outcome = type(failure).__name__
            rows.append(f"{','.join(str(int(value)) for value in chosen[-1]) if chosen else changes}: {outcome}")
        print("   ", " | ".join(rows), flush=True)


if __name__ == "__main__":
    main()
