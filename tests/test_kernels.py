"""What fuses, and each path of the hand-written GPU kernels at small and ragged sizes."""

import numpy as np
import pytest
import torch

import opgen
import workloads
from checking import faults, launches, retiled
from ir_text import Function
from opgen.execution import timing
from opgen_lowerings.fusion import tensors
from opgen_lowerings.gpu import operands

RAGGED = {
    "gather_rows": (dict(rows=50, width=77, count=13), ["map"]),
    "gather_narrow": (dict(rows=500, width=6, count=301), ["map"]),
    "gather_inner": (dict(rows=65, width=300, count=150), ["map"]),
    "gather_rmsnorm": (dict(rows=40, width=100, count=9), ["reduce"]),
    "scatter_rows": (dict(rows=30, width=50, count=40), ["map", "map", "map"]),
    "scatter_elements": (dict(rows=9, width=70, count=33), ["scatter"]),
    "relayout_long_stride": (dict(n=2, c=19, hw=5), ["map"]),
    "row_gather_mxfp4": (dict(rows=30, width=96, count=5, run=3), ["map"]),
    "dot_sigmoid_long_stride": (dict(b=3, m=40, n=24, k=72), ["gemm"]),
    "dot_bias_relu": (dict(m=17, n=33, k=65, t="bf16"), ["gemm"]),
    "gather_dot": (dict(rows=90, k=40, count=70, n=24), ["gemm"]),
    "int4_dot": (dict(m=13, n=70, k=384), ["map", "gemm"]),
    "mxfp4_dot": (dict(m=20, n=70, k=448), ["map", "gemm"]),
    "int8_dot_requantize": (dict(m=50, n=48, k=80), ["gemm"]),
    "conv_bias_relu": (dict(n=2, c=32, hw=8, k=24), ["gemm"]),
    "attention_causal": (dict(b=1, h=2, s=150, d=24), ["attention"]),
    "attention_softcap": (dict(b=1, h=2, s=70, d=16, t="bf16"), ["attention"]),
    "paged_decode": (dict(b=2, hq=6, hkv=2, s=176, d=16), ["attention"]),
}


def small(name, **sizes):
    return getattr(workloads, name)(**RAGGED[name][0] | sizes).mlir


@pytest.fixture(autouse=True)
def small_products_decode_as_large_ones_do(monkeypatch):
    monkeypatch.setattr(operands, "LEAST_WORK_FOR_HALVES", 0)


def applied(name):
    f = Function("f")
    return f.text(f.op(name, *(f.arg((2,), "f32") for _ in range(1 + (name == "pow")))))


def floor_of_sum(element):
    f = Function("f")
    a, b, c = (f.arg((2,), element) for _ in range(3))
    return f.text(f.op("floor", f.op("add", f.op("mul", a, b), c)))


def sum_of_converted():
    f = Function("f")
    a, b, c = (f.arg((2,), "f16") for _ in range(3))
    return f.text(f.op("add", f.convert(f.op("mul", f.convert(a, "f32"), f.convert(b, "f32")), "f16"), c))


@pytest.mark.parametrize(("name", "expected"), [("ceil", 1), ("sqrt", 2.0**-70), ("rsqrt", 2.0**70), ("pow", 2.0**-70)])
def test_a_subnormal_is_not_taken_for_zero(name, expected, target):
    arguments = [np.full(2, x, np.float32) for x in (2.0**-140, 0.5)][: 1 + (name == "pow")]
    np.testing.assert_allclose(opgen.compile(applied(name), target)(*arguments), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("text", "dtype"), [(floor_of_sum("f16"), "f2"), (floor_of_sum("f32"), "f4"), (sum_of_converted(), "f2")]
)
def test_a_product_is_rounded_ahead_of_a_step_or_by_a_convert(text, dtype, target):
    step = np.finfo(dtype).eps
    assert opgen.compile(text, target)(*(np.full(2, x, dtype) for x in (1 + step, 1 - step, -1))).tolist() == [0, 0]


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


def test_long_chains_and_wide_sharing_stay_small(compiled, monkeypatch):
    """Each round reads the last in two places, so an expression that was never stored would double each time."""
    monkeypatch.setattr(tensors, "MOST_DIVISIONS", 6)
    f = Function("f")
    x = f.arg((6, 6), "si32")
    for _ in range(8):
        x = f.op("add", f.op("neg", x), f.transpose(f.reshape(f.transpose(f.reshape(x, 4, 9), 1, 0), 6, 6), 1, 0))
    assert faults(f.text(x), compiled) == []
    assert opgen.compile(f.text(x), "gpu").source.count("tl.load(") < 64


def test_a_deep_expression_is_stored_on_the_way():
    f = Function("f")
    x = f.arg((6,), "si32")
    for _ in range(200):
        x = f.op("add", f.op("neg", x), f.args[0])
    assert launches(f.text(x)) == ["map"] * 3


@pytest.mark.parametrize("scale", [0.25, 0.3, -0.25])
def test_a_relu_before_quantisation_keeps_its_meaning(scale):
    f = Function("f")
    x = np.float32([np.nan, np.inf, -np.inf, -3, -0.0, 0.375, 0.625, 7, 40])
    y = f.op("relu", f.arg(x.shape, "f32"))
    text = f.text(f.op("quantizelinear", y, f.splat(scale, y), element="si8"))
    assert opgen.compile(text, "gpu")(x).tolist() == opgen.compile(text, "reference")(x).tolist()


def test_offsets_past_32_bits_are_wide():
    f = Function("f")
    text = f.text(f.op("relu", f.arg((3, 8), "f16", (2**31, 1))))
    assert "tl.int64) * 2147483648" in opgen.compile(text, "gpu").source


@pytest.mark.parametrize(("second", "kinds"), [("neg", ["map"]), ("transposed", ["map", "map"])])
def test_maps_that_walk_memory_alike_are_one_kernel(second, kinds):
    f = Function("f")
    x = f.op("exp", f.arg((20, 33), "f32"))
    text = f.text(f.reshape(x, 33, 20), f.op("neg", x, strides=(1, 20) if second == "transposed" else None))
    assert launches(text) == kinds
    assert faults(text, "gpu") == []


def test_reductions_of_one_tensor_share_a_kernel_and_a_sweep():
    f = Function("f")
    x, how = f.arg((700, 5), "f32", (1, 700)), dict(attrs="axes = [0]", shape=(1, 5))
    text = f.text(f.op("reduce_max", x, **how), f.op("reduce_sum", f.op("mul", x, x), **how))
    source = retiled(text, retile := lambda _, tiles: tiles._replace(rows=1, columns=256)).source
    assert (launches(text), source.count("tl.load(")) == (["reduce"], 1)
    assert faults(text, "gpu", retile=retile) == []


def test_a_misaligned_view_is_used_in_place_unless_a_descriptor_reads_it():
    work = workloads.gather_dot(rows=19, k=32, count=16, n=16)
    kernel = retiled(work.mlir, lambda _, tiles: tiles._replace(tma=True))
    inputs = [x.to(kernel.device) for x in work.inputs()]
    shifted = [x.new_empty(x.numel() + 1)[1:].view(x.shape).copy_(x) for x in inputs]
    used = [operand.argument(x, x.device) is x for operand, x in zip(kernel.inner.arguments, shifted, strict=True)]
    assert used == [True, True, False]
    assert torch.equal(kernel.function(*shifted), kernel.function(*inputs))


def test_bench_reports_each_kernel(command, monkeypatch):
    monkeypatch.setattr(timing, "MOST_RUNS", 1)
    status, output, _ = command("bench", "--target", "gpu", text=workloads.dot_bias_relu(m=2, n=25, k=2048).mlir)
    _, product, merge, total = (line.split() for line in output.splitlines())
    assert (status, product[0], merge[0], total[0]) == (0, "dot_bias_relu_gemm_0", "dot_bias_relu_map_1", "total")
    assert (product[2], product[4]) == ("0.111", "0.205")  # millions of bytes and of operations
    assert float(total[1]) == pytest.approx(float(product[1]) + float(merge[1]), abs=0.2)
    status, _, errors = command("bench", "--target", "reference", text=small("gather_rows"))
    assert (status, "has no kernels to time" in errors) == (1, True)
