"""ONNX's own test cases, from the onnx package, on each op that has an ONNX twin."""

import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import opgen
from checking import ELEMENTS, one_op

ELEMENTWISE = "Abs Add Ceil Div Equal Erf Exp Floor Greater Log Max Mul Neg Pow Relu Sigmoid Sqrt Sub Tanh Where Clip"
TWINS = {name: name.lower() for name in ELEMENTWISE.split()} | {
    "Reciprocal": "recip", "Gather": "gather", "ScatterElements": "scatter_none", "Squeeze": "squeeze",
    "Unsqueeze": "unsqueeze", "Transpose": "transpose", "MatMul": "dot", "Softmax": "softmax", "Conv": "convolution",
    "ConvTranspose": "backwards_data_convolution", "ReduceSum": "reduce_sum", "ReduceMean": "reduce_mean",
    "ReduceMax": "reduce_max", "QuantizeLinear": "quantizelinear", "DequantizeLinear": "dequantizelinear",
}  # fmt: skip


def as_array(value):
    return np.asarray(onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value)


def window(op, attrs, x, w, result):
    """ONNX's attributes of a convolution as ours, unless it grows the output in a way that migraphx cannot."""
    rank = x.ndim - 2
    strides, dilations = attrs.get("strides", [1] * rank), attrs.get("dilations", [1] * rank)
    reach = (np.array(w.shape[2:]) - 1) * dilations + 1
    small, large = (result, x) if op == "Conv" else (x, result)
    total = (np.array(small.shape[2:]) - 1) * strides + reach - large.shape[2:]
    pads = attrs.get("pads", [0] * 2 * rank)
    if mode := attrs.get("auto_pad", b"").decode().removeprefix("NOTSET"):
        pads = [*(total + (mode == "SAME_LOWER")) // 2, *(total + (mode != "SAME_LOWER")) // 2]
    if {"output_padding", "output_shape"} & attrs.keys():
        return None
    return (
        f"padding = {list(map(int, pads))}, stride = {strides}, dilation = {dilations}, group = {attrs.get('group', 1)}"
    )


def translated(op, attrs, arrays, expected):
    """The operands, attributes and result of the twin; None where ONNX's op does something that ours does not."""
    x, text = arrays[0], ""
    if op in ("Equal", "Greater", "Where"):
        arrays = [a.astype(np.int8) if a.dtype == bool else a for a in arrays]
        expected = expected.astype(arrays[-1].dtype)
    if op in ("Clip", "Where"):
        arrays = [np.broadcast_to(a, expected.shape) for a in arrays]
    elif op in ("Gather", "ScatterElements", "Softmax"):
        text = None if "reduction" in attrs else f"axis = {attrs.get('axis', -(op == 'Softmax'))}"
    elif op in ("Squeeze", "Unsqueeze"):
        arrays, text = [x], f"axes = {arrays[1].tolist()}"
    elif op == "Transpose":
        text = f"permutation = {attrs.get('perm', list(range(x.ndim))[::-1])}"
    elif op.startswith("Conv"):
        text = window(op, attrs, x, arrays[1], expected) if len(arrays) == 2 else None
    elif op.startswith("Reduce"):
        axes = (arrays[1].tolist() if len(arrays) > 1 else []) or list(range(x.ndim))
        arrays, text = [x], None if attrs.get("noop_with_empty_axes") else f"axes = {axes}"
        expected = (
            expected.reshape([1 if i in np.mod(axes, x.ndim) else n for i, n in enumerate(x.shape)]) if text else None
        )
    elif op.endswith("Linear"):
        axis, block = attrs.get("axis", 1), attrs.get("block_size")
        spread = [1] * x.ndim
        spread[axis % x.ndim] = -1
        arrays = [x, *(a.repeat(block, axis) if block else a.reshape(spread) for a in arrays[1:])]
    same_types = (
        op.endswith("Linear") or op in ("Gather", "ScatterElements", "Where") or len({a.dtype for a in arrays}) == 1
    )
    counts = {"Clip": 3, "Max": 2}
    is_product = op != "MatMul" or (min(a.ndim for a in arrays) > 1 and arrays[0].shape[:-2] == arrays[1].shape[:-2])
    fits = text is not None and same_types and is_product and len(arrays) == counts.get(op, len(arrays))
    return (arrays, text, expected) if fits and all(a.dtype in ELEMENTS for a in (*arrays, expected)) else None


def twin_cases():
    with warnings.catch_warnings(action="ignore"):
        found = collect_testcases(None)
    for case in found:
        nodes = case.model.graph.node
        if len(nodes) == 1 and nodes[0].op_type in TWINS and "expanded" not in case.name:
            attrs = {a.name: onnx.helper.get_attribute_value(a) for a in nodes[0].attribute}
            inputs, [output] = case.data_sets[0]
            if twin := translated(nodes[0].op_type, attrs, list(map(as_array, inputs)), as_array(output)):
                yield pytest.param(nodes[0].op_type, *twin, id=case.name)


CASES = list(twin_cases())


def test_every_twin_has_cases():
    assert {case.values[0] for case in CASES} == set(TWINS)


@pytest.mark.parametrize(("op", "arrays", "attrs", "expected"), CASES)
def test_case(op, arrays, attrs, expected, target):
    text = one_op(TWINS[op], arrays, expected.shape, ELEMENTS[expected.dtype], attrs)
    result = opgen.compile(text, target)(*arrays)
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(result.astype(np.float64), expected.astype(np.float64), rtol=2e-5, atol=2e-6)
