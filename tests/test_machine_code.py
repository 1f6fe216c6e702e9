"""Kernels as a GPU gets them, compiled and launched through a stand-in for its driver.

The other tests have Triton interpret, which is decided as it is imported, so this file runs itself in a process.
"""

import gc
import json
import os
import re
import sys

import torch

import workloads
from machine_code import resources
from opgen_lowerings.gpu.offline import StandIn, compiled_steps, loaded
from test_kernels import applied, floor_of_sum, sum_of_converted
from test_products import fp8_product, two_products

MOVES, PRODUCT, CHECK = ["ld.global.v4", "st.global.v4"], ["wgmma", "cp.async.bulk.tensor"], ["__assertfail"]
INSTRUCTIONS = {
    "gather_narrow": MOVES + CHECK,
    "gather_inner": MOVES + CHECK,
    "gather_rmsnorm": MOVES + CHECK,
    "scatter_rows": MOVES,
    "scatter_elements": MOVES + CHECK,
    "relayout_long_stride": MOVES,
    "row_gather_mxfp4": ["ld.global.v2.b32", "st.global.v4", *CHECK],
    "gather_dot": PRODUCT + CHECK,
    "int4_dot": ["lop3", "cp.async"],
    "mxfp4_dot": ["wgmma", "prmt"],
    "int8_dot_requantize": PRODUCT,
    "conv_bias_relu": PRODUCT,
    "attention_softcap": PRODUCT,
    "paged_decode": ["mma.sync", "cp.async", *CHECK],
}
"""The workloads left out are contained in others: gather_rows in gather_rmsnorm, dot_bias_relu in conv_bias_relu,
dot_sigmoid_long_stride in that and the chain, and attention_causal in attention_softcap."""
CASES = {name: (getattr(workloads, name)().mlir, wanted) for name, wanted in INSTRUCTIONS.items()} | {
    "fp8": (fp8_product("f8E4M3FN", "bf16", 512, 1024, 512), ["f32.e4m3.e4m3", *PRODUCT]),
    "f32": (workloads.dot_bias_relu(512, 512, 1024, "f32").mlir, ["wgmma", "f32.bf16.bf16"]),
    "chain": (two_products(4096, 32, 1024, 32), PRODUCT),
}
SHARED_BYTES = {"sm_90": 232_448, "gfx942": 65_536}
LIBERTIES = [
    *((applied(name), "ftz") for name in ("ceil", "floor", "sqrt", "rsqrt")),
    (applied("pow"), "abs.ftz"),
    *((text, "fma.rn") for text in (*map(floor_of_sum, ("f16", "bf16", "f32")), sum_of_converted())),
]
"""Programs, each with an instruction that would change its result, though not in the interpreter."""


def compiled(text, arch):
    kernel = compiled_steps(text, arch)[-1][0][0]
    if arch == "sm_90":
        return kernel.metadata.shared, resources(kernel)["STACK"], kernel.asm["ptx"]
    code = kernel.asm["amdgcn"]
    return kernel.metadata.shared, int(re.search(r"vgpr_spill_count: +(\d+)", code)[1]), code


def launched():
    """What the launchers are given in a first call, a second on another stream, and one with `out`."""
    seen, work = [], workloads.scatter_rows(rows=8, width=16, count=4)
    stand_in, inputs = StandIn("sm_90", lambda *arguments: seen.append(arguments)), work.inputs()
    names, function = loaded(work.mlir)
    calls = []
    for stand_in.stream, out in enumerate([None, None, torch.empty(8, 16).half()]):
        seen.clear()
        result = names["scatter_rows"](*inputs, out=out)
        known = {x.data_ptr(): name for name, x in zip(function.names, (*inputs, result), strict=True)}
        addresses = [[x if type(x) is int else x.data_ptr() for x in launch[9:]] for launch in seen]
        buffers = [[known.setdefault(x, f"other{len(known)}") for x in own] for own in addresses]
        calls.append(
            [[[x[0], x[4], own] for x, own in zip(seen, buffers, strict=True)], seen[0][3], type(seen[0][9]).__name__]
        )
    return calls


def described():
    """What the driver is asked in a first call and a second of a kernel with descriptors, and in one with a negated view."""
    events, work = [], workloads.dot_bias_relu(m=1024, n=512, k=512)

    def launch(*arguments):
        events.append([[x.base.data_ptr(), x.shape, x.strides] for x in arguments if hasattr(x, "block_shape")])

    StandIn("sm_90", launch).set_current_device = lambda _: events.append("context")
    (names, function), inputs, out = loaded(work.mlir), work.inputs(), torch.empty(1024, 512).half()
    names["TUNES"] = False
    for first in (inputs[0], inputs[0], torch._neg_view(inputs[0])):
        function.call([first, *inputs[1:]], out)
    return events


def test_each_kind_of_kernel_compiles_at_full_size_and_later_calls_launch_as_the_first_did(process, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    monkeypatch.setenv("TRITON_DISABLE_LINE_INFO", "1")
    done = process(__file__, without=["TRITON_INTERPRET"])
    assert done.returncode == 0, done.stderr[-3000:]
    found = json.loads(done.stdout)
    for arch, limit in SHARED_BYTES.items():
        for name, (shared, spilled, code) in found[arch].items():
            multiplies = "st.global.v4" not in (wanted := CASES[name][1])
            wanted = wanted if arch == "sm_90" else ["v_mfma"] * multiplies
            assert (shared <= limit, spilled, [word for word in wanted if word not in code]) == (True, 0, []), name
    launches, streams, kinds = zip(*found["calls"], strict=True)
    assert launches[0] == launches[1] == launches[2]
    assert (len(launches[0]), streams, kinds) == (3, (0, 1, 2), ("Tensor", "int", "int"))
    first, second, negated = found["described"][1::2]
    assert found["described"][::2] == ["context"] * 3
    assert (len(first), first) == (3, second)
    assert first != negated
    assert found["liberties"] == []


if __name__ == "__main__":
    gc.disable()
    kernels = {arch: {name: compiled(text, arch) for name, (text, _) in CASES.items()} for arch in SHARED_BYTES}
    taken = [text for text, instruction in LIBERTIES if instruction in compiled(text, "sm_90")[2]]
    print(json.dumps(kernels | {"calls": launched(), "described": described(), "liberties": taken}))
