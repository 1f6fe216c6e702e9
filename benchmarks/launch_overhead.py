"""Host time for one call of a tiny GPU kernel, without a GPU: python launch_overhead.py

A stand-in takes the place of Triton's driver, and a launch does nothing. So this is the time of an emitted module's own
Python, with a result allocated on the CPU, beside that of Triton's dispatch. `call_overhead.py gpu` times a real call.
"""

from __future__ import annotations

import torch

from call_overhead import microseconds
from opgen_lowerings.gpu.offline import StandIn, loaded
from workloads import dot_sigmoid_long_stride


def main() -> None:
    StandIn("sm_90")
    work = dot_sigmoid_long_stride(b=4, m=24, n=24, k=16)
    (names, function), inputs = loaded(work.mlir), work.inputs()
    call, [launcher] = names["dot_sigmoid_long_stride"], function.steps
    out = call(*inputs)
    calls = {
        "emitted module": lambda: call(*inputs),
        "emitted module, with out": lambda: call(*inputs, out=out),
        "Triton's kernel[grid](...)": lambda: launcher.kernel[(launcher.programs,)](
            *inputs, torch.empty_strided(out.shape, out.stride(), dtype=out.dtype), **launcher.options
        ),
    }
    for name, timed in calls.items():
        print(f"{name}: {microseconds(timed):.1f} us")


if __name__ == "__main__":
    main()
