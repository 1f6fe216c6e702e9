"""The rules of docs/semantics.md, with the right values written out, on every target."""

import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import opgen
from checking import one_op
from ir_text import Function
from opgen.execution.layout import DTYPES

NAN, INF = np.nan, np.inf
SMALL_FLOATS = [name for name in DTYPES if name[:3] in ("f8E", "f6E", "f4E")]


def run(target, name, *arrays, shape=None, element=None, attrs=""):
    shape = arrays[0].shape if shape is None else shape
    return opgen.compile(one_op(name, arrays, shape, element, attrs), target)(*arrays)


def test_negative_gather_indices_and_axis_count_from_the_end(target):
    data = np.float32([[1, 2, 3, 4], [5, 6, 7, 8]])
    result = run(target, "gather", data, np.int32([-1, 0, -4]), shape=(2, 3), attrs="axis = -1")
    assert result.tolist() == [[4, 1, 1], [8, 5, 5]]


@pytest.mark.parametrize("bad", [3, -4, 2**32 + 1])
@pytest.mark.parametrize("op", ["gather", "scatter_none"])
def test_an_index_out_of_range_names_the_op_and_the_value(target, op, bad):
    if target == "gpu" and torch.cuda.is_available():
        pytest.skip("a device-side assertion ends the process's use of the GPU")
    operands = [np.float32([1, 2, 3]), np.int64([0, bad]), np.float32([8, 9])][: 2 + (op != "gather")]
    with pytest.raises(IndexError, match=f"'migraphx.{op}' op index {bad} is out of range for length 3"):
        run(target, op, *operands, shape=(2 + (op != "gather"),))


def test_an_index_is_checked_even_where_its_row_is_not_used(target):
    if target == "gpu" and torch.cuda.is_available():
        pytest.skip("a device-side assertion ends the process's use of the GPU")
    f = Function("f")
    rows = f.gather(f.arg((3,), "f32"), f.arg((2,), "si32"), 0)
    text = f.text(f.op("slice", rows, attrs="axes = [0], starts = [0], ends = [1]", shape=(1,)))
    with pytest.raises(IndexError, match="index 7"):
        opgen.compile(text, target)(np.float32([1, 2, 3]), np.int32([0, 7]))


def test_the_last_of_repeated_scatter_indices_wins(target):
    data = np.float32([1, 2, 3, 4])
    assert run(target, "scatter_none", data, np.int32([3, 0, -1]), np.float32([7, 8, 9])).tolist() == [8, 2, 3, 9]
    assert data.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("axis", [0, 1])
def test_many_repeated_scatter_indices(target, axis):
    random = np.random.default_rng(0)
    data, updates = random.random((9, 11), np.float32), random.random((70, 11) if axis == 0 else (9, 70), np.float32)
    indices, expected = random.integers(0, data.shape[axis], updates.shape), data.copy()
    for at in np.ndindex(updates.shape):
        expected[(indices[at], at[1]) if axis == 0 else (at[0], indices[at])] = updates[at]
    assert_array_equal(run(target, "scatter_none", data, indices, updates, attrs=f"axis = {axis}"), expected)


def test_gaps_in_a_result_keep_their_values(target):
    f = Function("f")
    x = f.arg((2, 2, 2), "f32")
    memory = np.full(12, -1, np.float32)
    kernel = opgen.compile(f.text(f.op("mul", x, x, strides=(6, 2, 1))), target)
    kernel(np.arange(8, dtype=np.float32).reshape(2, 2, 2), out=memory.reshape(2, 3, 2)[:, :2])
    assert memory.tolist() == [0, 1, 4, 9, -1, -1, 16, 25, 36, 49, -1, -1]


def test_the_stride_of_a_unit_dimension_is_ignored(target):
    f = Function("f")
    text = f.text(f.op("squeeze", f.arg((2, 1, 3), "f32", (3, 2, 1)), attrs="axes = [-2]", shape=(2, 3)))
    assert opgen.compile(text, target)(np.arange(6, dtype=np.float32).reshape(2, 1, 3)).tolist() == [
        [0, 1, 2],
        [3, 4, 5],
    ]


def test_strides_show_where_a_multibroadcast_puts_its_input(target):
    f = Function("f")
    x = f.op("multibroadcast", f.arg((2,), "f32"), attrs="out_lens = [2, 2]", shape=(2, 2), strides=(1, 0))
    assert opgen.compile(f.text(f.op("abs", x)), target)(np.float32([1, 2])).tolist() == [[1, 1], [2, 2]]


def test_a_float_becomes_an_integer_by_saturating_truncation(target):
    x = np.float32([1.9, -1.9, 300, -300, NAN, INF, 3e9, 1e19])
    assert run(target, "convert", x, element="si8").tolist() == [1, -1, 127, -128, 0, 127, 127, 127]
    assert run(target, "convert", x, element="ui32").tolist() == [1, 0, 300, 0, 0, 2**32 - 1, 3 * 10**9, 2**32 - 1]
    assert run(target, "convert", x, element="si64").tolist()[4:] == [0, 2**63 - 1, 3 * 10**9, 2**63 - 1]


def test_integer_division_and_powers_are_always_defined(target):
    x, y = np.int32([7, -7, 7, -(2**31), -1, 2]), np.int32([2, 2, 0, -1, -3, -1])
    assert run(target, "div", x, y).tolist() == [3, -3, 0, -(2**31), 0, -2]
    assert run(target, "pow", x, y).tolist() == [49, 49, 1, 0, -1, 0]
    assert run(target, "div", np.uint8([200]), np.uint8([3])).tolist() == [66]
    assert run(target, "greater", np.uint8([200]), np.uint8([3])).tolist() == [1]


def test_nan_propagates_through_maxima(target):
    x = np.float32([[NAN, -1], [2, 3]])
    assert_array_equal(run(target, "relu", x), [[NAN, 0], [2, 3]])
    assert_array_equal(run(target, "max", x[::-1].copy(), x), [[NAN, 3], [NAN, 3]])
    assert_array_equal(run(target, "reduce_max", x, shape=(2, 1), attrs="axes = [1]"), [[NAN], [3]])


def test_quantisation_rounds_to_even_then_adds_the_zero_point_then_saturates(target):
    x, scale = np.float32([1, 3, 5, -1, 600, -600, NAN]), np.float32([2])
    assert run(target, "quantizelinear", x, scale, element="si8").tolist() == [0, 2, 2, 0, 127, -128, 0]
    assert run(target, "quantizelinear", x, scale, np.uint8([129]), element="ui8").tolist() == [
        129,
        131,
        131,
        129,
        255,
        0,
        129,
    ]


@pytest.mark.parametrize("element", [*SMALL_FLOATS, "bf16"])
def test_every_small_float_decodes_and_every_tie_rounds_as_in_ml_dtypes(target, element):
    dtype = DTYPES[element]
    codes = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=f"u{dtype.itemsize}")[:: 1 if dtype.itemsize == 1 else 61]
    with np.errstate(all="ignore"):
        values = codes.view(dtype).astype(np.float32)
        assert_array_equal(run(target, "convert", codes.view(dtype), element="f32"), values)
        ties = (values / 2 + (codes + 1).view(dtype).astype(np.float32) / 2)[np.isfinite(values)]
        x = np.concatenate([values, ties, np.nextafter(ties, INF), np.nextafter(ties, -INF), np.float32([1e30, -INF])])
        x = x[~np.isnan(x)]
        expected = (x.view(np.uint32) >> 23).astype(np.uint8).view(dtype) if element == "f8E8M0FNU" else x.astype(dtype)
        assert_array_equal(run(target, "convert", x, element=element).astype(np.float32), expected.astype(np.float32))


def test_convert_rounds_even_when_fused(target):
    f = Function("f")
    text = f.text(f.convert(f.convert(f.arg((1,), "f32"), "f16"), "f32"))
    assert opgen.compile(text, target)(np.float32([1 + 2**-12])).tolist() == [1]


def test_sigmoid_keeps_its_relative_accuracy_in_the_tail(target):
    x = np.linspace(-9, -5, 64).astype(np.float16)
    np.testing.assert_allclose(run(target, "sigmoid", x), 1 / (1 + np.exp(-x.astype(np.float64))), rtol=1e-3)


def test_unpack_gives_the_low_nibble_first(target):
    packed = np.uint8([[0xF1, 0x82]])
    assert run(target, "unpack", packed, shape=(1, 4), attrs="axis = 1").tolist() == [[1, 15, 2, 8]]
    assert run(target, "unpack", packed.view(np.int8), shape=(2, 2), attrs="axis = 0").tolist() == [[1, 2], [-1, -8]]


def test_a_spelled_out_softmax_gives_nan_only_for_a_row_that_is_all_masked(target):
    f = Function("f")
    q, k, v, hide = f.arg((1, 3, 1), "f32"), f.arg((1, 1, 2), "f32"), f.arg((1, 2, 1), "f32"), f.arg((1, 3, 2), "si8")
    scores = f.dot(q, k)
    kept = f.op("where", hide, f.op("log", f.splat(0, scores)), scores, element="f32")
    kernel = opgen.compile(f.text(f.dot(f.op("softmax", kept, attrs="axis = 2"), v)), target)
    result = kernel(
        np.float32([[[0], [2], [3]]]),
        np.float32([[[0, 1]]]),
        np.float32([[[2], [6]]]),
        np.int8([[[0, 0], [1, 0], [1, 1]]]),
    )
    assert_array_equal(result.ravel(), [4, 6, NAN])


def test_empty_tensors(target):
    assert (
        run(target, "dot", np.ones((2, 0), np.float32), np.ones((0, 3), np.float32), shape=(2, 3)).tolist()
        == [[0] * 3] * 2
    )
    assert run(target, "relu", np.ones((0, 3), np.float32)).shape == (0, 3)


@pytest.mark.parametrize("indices", ["[0, 5]", "[5, 5]", "[0, 5, 1]"])
def test_constant_indices_are_checked_too(target, indices):
    if target == "gpu" and torch.cuda.is_available():
        pytest.skip("a device-side assertion ends the process's use of the GPU")
    f, count = Function("f"), indices.count(",") + 1
    data, constant = f.arg((3,), "f32"), f.value((count,), "si32")
    f.lines.append(f"{constant.name} = migraphx.literal(dense<{indices}> : tensor<{count}xsi32>) : {constant.bare}")
    with pytest.raises(IndexError, match="index 5 is out of range"):
        opgen.compile(f.text(f.gather(data, constant, 0)), target)(np.float32([1, 2, 3]))


def test_calls_run_and_recursion_is_refused(target):
    t = "!migraphx.shaped<2xf32, 1>"
    text = f"""func.func @g(%x: {t}) -> {t} {{ %0 = migraphx.sqrt %x : {t} -> {t}  return %0 : {t} }}
    func.func @f(%x: {t}) -> {t} {{ %0 = call @g(%x) : ({t}) -> {t}  %1 = call @g(%0) : ({t}) -> {t}  return %1 : {t} }}"""
    np.testing.assert_allclose(opgen.compile(text, target, "f")(np.float32([16, 81])), [2, 3], rtol=1e-6)
    with pytest.raises(opgen.Error, match="calls a function from within itself"):
        opgen.compile(text.replace("@g(%0)", "@f(%0)"), target, "f")
