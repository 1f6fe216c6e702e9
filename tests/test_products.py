"""The GPU's ways of doing products that only some types and shapes take."""

import itertools

import numpy as np
import pytest

import opgen
import workloads
from checking import faults, launches, retiled
from ir_text import Function
from opgen_lowerings.gpu import operands


def two_products(m, depth, keys, n, t="f16", flipped=False):
    f = Function("f")
    hidden = f.dot(f.arg((2, m, depth), t), f.arg((2, depth, keys), t))
    hidden = f.op("sigmoid", f.op("add", hidden, f.stretch(f.arg((keys,), t), hidden.shape)))
    if flipped:
        return f.text(f.dot(f.arg((2, n, keys), t), f.transpose(hidden, 0, 2, 1)))
    return f.text(f.op("relu", f.dot(hidden, f.arg((2, keys, n), t))))


def convolutions():
    f = Function("f")
    x = f.convolution(f.arg((2, 3, 6, 5), "f32"), f.arg((20, 3, 3, 3), "f32"), padding=1)
    return f.text(f.convolution(f.op("relu", x), f.arg((7, 20, 1, 1), "f32")))


def quantised_products():
    f = Function("f")
    hidden = f.convert(f.dot(f.arg((9, 40), "si8"), f.arg((40, 21), "si8"), "quant_dot", "si32"), "si8")
    return f.text(f.dot(hidden, f.arg((21, 5), "si8"), "quant_dot", "si32"))


@pytest.mark.parametrize(
    "text",
    [two_products(70, 20, 150, 9), two_products(3, 1, 33, 40, "bf16", True), convolutions(), quantised_products()],
    ids=["f16", "flipped", "convolutions", "int8"],
)
def test_two_products_in_a_row_are_one_kernel(text):
    assert launches(text) == ["chain"]
    assert faults(text, "gpu") == []


@pytest.mark.parametrize(("m", "depth", "keys", "n"), list(itertools.product((1, 5), repeat=4)))
def test_a_chain_keeps_its_products_apart_whichever_lengths_are_1(m, depth, keys, n):
    assert faults(two_products(m, depth, keys, n, "f32"), "gpu") == []


def test_products_stay_apart_if_a_chain_would_idle_or_repeat_work():
    assert launches(two_products(8, 128, 512, 128)) == ["gemm", "gemm"]
    f = Function("f")
    hidden = f.dot(f.arg((8, 8), "f32"), f.arg((8, 8), "f32"))
    text = f.text(f.op("add", f.dot(hidden, f.arg((8, 8), "f32")), hidden))
    assert launches(text) == ["gemm", "gemm"]
    assert faults(text, "gpu") == []


def fp8_product(type_, result, m=20, k=80, n=48, strides=None):
    f = Function("f")
    product = f.dot(f.arg((m, k), type_), f.arg((k, n), type_, strides or (1, k)), "quant_dot", "f32")
    return f.text(f.convert(product, result))


@pytest.mark.parametrize("type_", ["f8E4M3FN", "f8E5M2"])
@pytest.mark.parametrize(
    ("result", "tma", "word"),
    [("bf16", True, "torch.float8_e"), ("f16", False, "as_fp8(x"), ("f32", False, "fp8_to_f16(x")],
)
def test_fp8_products_are_native_only_for_short_results(type_, result, tma, word):
    def retile(kernel, tiles):
        return tiles._replace(tma=tma, m=16, n=16, k=32)

    text = fp8_product(type_, result)
    source = retiled(text, retile).source
    assert ("dot_fp8(left" in source, 'Tiled("' in source, word in source) == (result != "f32", tma, True)
    assert faults(text, "gpu", retile=retile) == []


@pytest.mark.parametrize("type_", ["f8E4M3FN", "f8E5M2"])
def test_every_fp8_code_is_multiplied_exactly(type_):
    kernel = opgen.compile(fp8_product(type_, "f32", 256, 1, 1), "gpu")
    dtype = kernel.signature.arguments[0].dtype
    codes = np.arange(256, dtype=np.uint8).view(dtype)[:, None]
    np.testing.assert_array_equal(kernel(codes, np.ones((1, 1), dtype)), codes.astype(np.float32))


def test_bytes_that_run_across_the_inner_axis_are_laid_out_again(monkeypatch):
    monkeypatch.setattr(operands, "MUCH_WORK", 0)
    text = fp8_product("f8E4M3FN", "f16", m=256, strides=(48, 1))
    assert launches(text) == ["map", "gemm"]
    assert faults(text, "gpu") == []


def convolution(shape, filters, groups=1, padding=(1, 1, 1, 1), step=1, strides=None, t="f32", resized=False):
    f = Function("f")
    x, w = f.arg(shape, t, strides), f.arg((filters, shape[1] // groups, 3, 3), t)
    for along in (2, 3) if resized else ():
        x = f.gather(x, f.arg((2 * shape[along],), "si32"), along)
    name, element = ("quant_convolution", "si32") if t == "si8" else ("convolution", t)
    return f.text(f.convolution(x, w, name, groups, step, padding=padding, element=element))


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        (convolution((2, 20, 7, 6), 5, padding=(1, 0, 2, 1), t="f16"), ["map", "map", "gemm"]),
        (convolution((1, 32, 9, 9), 6, 2, (0, 0, 0, 0), strides=(1, 100, 11, 1), t="si8"), ["map", "map", "gemm"]),
        (convolution((2, 16, 7, 6), 4, step=2), ["map", "map", "gemm"]),
        (convolution((2, 16, 5, 5), 4, strides=(400, 1, 80, 16)), ["gemm"]),
        (convolution((1, 16, 3, 4), 4, resized=True), ["gemm"]),
        (convolution((2, 6, 7, 5), 6, 6, step=2, t="bf16"), ["map"]),
        (convolution((2, 6, 4, 4), 12, 6, strides=(96, 1, 24, 6), t="si8"), ["map"]),
    ],
    ids=["padded", "grouped with gaps", "strided", "channels last", "resized", "depthwise", "depthwise int8"],
)
def test_a_convolution_reads_its_channels_together_or_is_a_map(text, kinds, monkeypatch):
    monkeypatch.setattr(operands, "LEAST_WORK_FOR_CHANNELS", 0)
    assert launches(text) == kinds
    assert faults(text, "gpu") == []


def test_f32_in_parts_keeps_every_bit_and_every_infinity():
    f = Function("f")
    kernel = retiled(
        f.text(f.dot(f.arg((16, 64), "f32"), f.arg((64, 16), "f32"))), lambda _, x: x._replace(in_parts=True)
    )
    assert "dot_f32(" in kernel.source
    a, b = (np.random.default_rng(0).uniform(0.5, 2, shape).astype(np.float32) for shape in ((16, 64), (64, 16)))
    np.testing.assert_allclose(kernel(a, b), a.astype(np.float64) @ b, rtol=1e-6)
    a[0, 0] = np.finfo(np.float32).max
    np.testing.assert_array_equal(kernel(a, np.eye(64, 16, dtype=np.float32)), a[:, :16])
    a[:3, 0] = np.inf, -np.inf, np.nan
    np.testing.assert_array_equal(kernel(a, b)[:3, 5], a[:3, 0])


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        (workloads.dot_bias_relu(m=3, n=20, k=2048).mlir, ["gemm", "map"]),
        (workloads.dot_bias_relu(m=3, n=20, k=2077).mlir, ["gemm", "map"]),
        (workloads.int4_dot(m=16, n=64, k=4224).mlir, ["map", "gemm", "map"]),
        (fp8_product("f8E5M2", "bf16", 2, 2100, 9), ["gemm", "map"]),
        (two_products(3, 8, 1030, 8), ["chain", "map"]),
        (workloads.paged_decode(b=1, hq=2, hkv=1, s=1024, d=16).mlir, ["attention", "map"]),
        (workloads.paged_decode(b=1, hq=2, hkv=1, s=1072, d=16).mlir, ["attention", "map"]),
    ],
    ids=["product", "ragged", "int4", "fp8", "chain", "attention", "ragged attention"],
)
def test_a_kernel_with_few_tiles_is_split(text, kinds):
    assert launches(text) == kinds
    assert faults(text, "gpu") == []


def test_a_long_context_with_few_queries_is_still_attention():
    assert launches(workloads.paged_decode(b=1, hq=4, hkv=1, s=65536).mlir) == ["attention", "map"]


@pytest.mark.parametrize(("rows", "head"), [(20, 300), (70, 72), (70, 192)])
def test_a_head_of_any_size_is_one_kernel(rows, head):
    text = workloads.attention_causal(b=1, h=1, s=rows, d=head).mlir
    assert launches(text) == ["attention"]
    assert faults(text, "gpu") == []
