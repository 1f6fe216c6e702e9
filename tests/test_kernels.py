"""What fuses, and each path of the hand-written GPU kernels at small and ragged sizes."""

import json

import pytest

import opgen
import workloads
from checking import ROOT, faults, launches, retiled
from ir_text import Function

RAGGED = {
    "gather_rows": (dict(rows=50, width=77, count=13), ["map"]),
    "gather_narrow": (dict(rows=500, width=6, count=301), ["map"]),
    "gather_inner": (dict(rows=65, width=300, count=150), ["map"]),
    "gather_rmsnorm": (dict(rows=40, width=100, count=9), ["reduce"]),
    "scatter_rows": (dict(rows=30, width=50, count=40), ["map", "map", "map"]),
    "scatter_elements": (dict(rows=9, width=70, count=33), ["scatter"]),
    "relayout_long_stride": (dict(n=2, c=19, hw=5), ["map"]),
    "dot_sigmoid_long_stride": (dict(b=3, m=40, n=24, k=72), ["gemm"]),
    "dot_bias_relu": (dict(m=17, n=33, k=65, t="bf16"), ["gemm"]),
    "gather_dot": (dict(rows=90, k=40, count=70, n=24), ["gemm"]),
    "int4_dot": (dict(m=13, n=200, k=1792), ["map", "gemm"]),
    "mxfp4_dot": (dict(m=20, n=200, k=1088), ["map", "gemm"]),
    "int8_dot_requantize": (dict(m=50, n=48, k=80), ["gemm"]),
    "conv_bias_relu": (dict(n=2, c=32, hw=8, k=24), ["gemm"]),
    "attention_causal": (dict(b=1, h=2, s=150, d=24), ["attention"]),
    "attention_softcap": (dict(b=1, h=2, s=70, d=16, t="bf16"), ["attention"]),
    "paged_decode": (dict(b=2, hq=6, hkv=2, s=176, d=16), ["attention"]),
}


def small(name, **sizes):
    return getattr(workloads, name)(**RAGGED[name][0] | sizes).mlir


@pytest.mark.parametrize("name", RAGGED)
def test_workload(name, compiled):
    assert faults(small(name), compiled) == []


@pytest.mark.parametrize("name", RAGGED)
def test_workload_fuses(name):
    assert launches(small(name)) == RAGGED[name][1]


@pytest.mark.parametrize(
    "name", ["dot_sigmoid_long_stride", "int8_dot_requantize", "conv_bias_relu", "attention_causal"]
)
def test_descriptors_with_ragged_edges(name):
    def retile(kernel, tiles):
        return tiles._replace(tma=True, m=16, **{"n": 16, "k": 32} if kernel.kind == "gemm" else {})

    assert "_tiles.load(" in retiled(small(name), retile).source
    assert faults(small(name), "gpu", retile=retile) == []


def test_a_gather_along_memory_is_staged():
    assert "tl.gather(" in opgen.compile(small("gather_inner"), "gpu").source


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        (small("dot_bias_relu", m=3, n=20, k=2048), ["gemm", "map"]),
        (small("paged_decode", b=1, hq=2, hkv=1, s=1024), ["attention", "map"]),
    ],
    ids=["product", "attention"],
)
def test_a_kernel_with_few_tiles_is_split(text, kinds):
    assert launches(text) == kinds
    assert faults(text, "gpu") == []


@pytest.mark.parametrize(
    ("shape", "op"), [((2, 40_001), "reduce_sum"), ((2, 17_000), "softmax"), ((1, 700, 5), "reduce_max")]
)
def test_long_reductions(shape, op, compiled):
    f = Function("f")
    attrs, result = ("axis = 1", shape) if op == "softmax" else ("axes = [1]", (shape[0], 1, *shape[2:]))
    assert faults(f.text(f.op(op, f.op("abs", f.arg(shape, "f32")), attrs=attrs, shape=result)), compiled) == []


def test_elementwise_ops_fuse_into_both_loads_of_a_product_and_through_views_after_it():
    f = Function("f")
    a, b = f.op("tanh", f.arg((12, 20), "f16")), f.op("neg", f.transpose(f.arg((30, 20), "f16"), 1, 0))
    text = f.text(f.op("exp", f.transpose(f.reshape(f.dot(a, b), 4, 9, 10), 2, 0, 1), strides=(80, 9, 1)))
    assert launches(text) == ["gemm"]
    assert faults(text, "gpu") == []


def test_long_chains_and_wide_sharing_stay_small(compiled):
    f = Function("f")
    x = f.arg((6, 6), "si32")
    for _ in range(60):
        x = f.op("add", f.op("neg", x), f.transpose(f.reshape(f.transpose(f.reshape(x, 4, 9), 1, 0), 6, 6), 1, 0))
    assert faults(f.text(x), compiled) == []


def test_offsets_past_32_bits_are_wide():
    f = Function("f")
    text = f.text(f.op("relu", f.arg((3, 8), "f16", (2**31, 1))))
    assert "tl.int64) * 2147483648" in opgen.compile(text, "gpu").source


INSPECT = """
import json, sys, workloads
from opgen_lowerings.gpu.offline import compiled_kernels
for name in sys.argv[2:]:
    kernel = compiled_kernels(getattr(workloads, name)().mlir, sys.argv[1])[-1]
    print(json.dumps([name, kernel.metadata.shared, kernel.asm.get("ptx") or kernel.asm["amdgcn"]]))
"""
MOVES, PRODUCT = ["ld.global.v4", "st.global.v4"], ["wgmma", "cp.async.bulk.tensor"]
INSTRUCTIONS = {
    name: MOVES if kinds[-1] in ("map", "reduce", "scatter") else PRODUCT for name, (_, kinds) in RAGGED.items()
}
INSTRUCTIONS |= {
    "int4_dot": ["lop3", "cp.async"],
    "mxfp4_dot": ["wgmma", "prmt"],
    "paged_decode": ["mma.sync", "cp.async"],
}


@pytest.mark.parametrize(("arch", "limit"), [("sm_90", 232_448), ("gfx942", 65_536)])
def test_the_workloads_compile_at_full_size(process, arch, limit):
    done = process("-c", INSPECT, arch, *RAGGED, cwd=ROOT / "benchmarks", without=["TRITON_INTERPRET"])
    assert done.returncode == 0, done.stderr[-3000:]
    for name, shared, code in map(json.loads, done.stdout.splitlines()):
        assert shared <= limit, name
        wanted = INSTRUCTIONS[name] if arch == "sm_90" else ["v_mfma"] * (INSTRUCTIONS[name] != MOVES)
        if arch == "sm_90" and name.startswith(("gather", "paged")):
            wanted = [*wanted, "__assertfail"]
        assert [word for word in wanted if word not in code] == [], name
