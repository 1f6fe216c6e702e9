"""The passes that give rock ops. Their results are checked by value, with the rock ops spelled out in NumPy or linalg."""

import re

import numpy as np
import pytest

import opgen
import upstream
from anchored import ATTENTIONS, CONVOLUTIONS
from ir_text import Function
from opgen.execution.layout import DTYPES
from opgen_dialects import rock
from opgen_lowerings.algebra import accumulator
from opgen_lowerings.linalg import tensors
from opgen_lowerings.linalg.export import ExportAlgebra
from opgen_lowerings.linalg.scalars import multiply_add
from opgen_lowerings.reference.ops import Reference
from opgen_lowerings.replacement import replace_ops
from opgen_lowerings.shapes import Geometry, element_of, shape_of

ALGEBRA = ExportAlgebra()


def in_order(x, layout, wanted):
    names = [name.rstrip("io") for name in layout]
    return ALGEBRA.transpose(x, [names.index(name) for name in wanted])


def as_linalg(op):
    if isinstance(op, rock.ExpandStridesOp):
        return ALGEBRA.expand_strides(op.input, shape_of(op.output))
    shape, element = shape_of(op.result), element_of(op.result)
    if isinstance(op, rock.GemmOp):
        a, b, c = (
            ["d3"] * (len(shape_of(x)) - 2) + index[:: -1 if is_transposed else 1]
            for x, index, is_transposed in zip(
                op.operands,
                (["d0", "d2"], ["d2", "d1"], ["d0", "d1"]),
                (op.aTransposed, op.bTransposed, op.cTransposed),
                strict=True,
            )
        )
        start = tensors.filled(shape, accumulator(element), 0), c
        total = tensors.generic([(op.a, a), (op.b, b)], start, len(shape) + 1, multiply_add)
        return ALGEBRA.converted(total, shape, accumulator(element), element)
    pixels, sides = "012"[: len(op.strides)], [(op.input, op.input_layout, "ngc"), (op.output, op.output_layout, "ngk")]
    (x, layout, first), (_, result_layout, last) = sides[:: 1 if isinstance(op, rock.ConvOp) else -1]
    x, w = in_order(x, layout, first + pixels), in_order(op.filter, op.filter_layout, "gkc" + pixels)
    lengths = {name.rstrip("io"): n for name, n in zip(result_layout, shape, strict=True)}
    batch, groups, each, *size = ordered = [lengths[name] for name in last + pixels]
    padding = op.padding[::2] + op.padding[1::2]
    geometry = Geometry(
        (batch, groups * each, *size), element, padding, op.strides, op.dilations, groups, last == "ngc"
    )
    x = ALGEBRA.reshape(x, [batch, groups * shape_of(x)[2], *shape_of(x)[3:]])
    total = ALGEBRA.convolve(x, ALGEBRA.reshape(w, [groups * shape_of(w)[1], *shape_of(w)[2:]]), geometry)
    return in_order(ALGEBRA.reshape(total, ordered), last + pixels, list(lengths))


def through_rock(text, pipeline):
    """The text with rock ops, and the module with those spelled out again."""
    opgen.run_passes(module := opgen.parse(text), pipeline)
    module = opgen.parse(printed := str(module))
    with module.reporting():
        replace_ops(module.ir, "rock.", lambda op: lambda: [as_linalg(op)])
    opgen.run_passes(module, upstream.FROM_TOSA)
    return printed, module


def long_stride_product():
    f = Function("f")
    total = f.op("dot", f.arg((2, 3, 4), "f16"), f.arg((2, 4, 5), "f16"), shape=(2, 3, 5), attrs='perf_config = "v2:1"')
    return f.text(f.op("exp", total, strides=(35, 5, 1)))


@pytest.mark.parametrize("path", upstream.PATHS)
@pytest.mark.parametrize("text", [long_stride_product(), *CONVOLUTIONS], ids=range(7))
def test_each_product_becomes_one_anchor_with_the_same_values(path, text):
    printed, module = through_rock(text, f"migraphx-to-{path},{path}-to-rock")
    anchors = re.findall(r"rock\.(\w+)", printed)
    assert anchors in (["gemm", "expand_strides"], ["conv"], ["conv_bwd_data"]) and printed.count('"v2:1"') == 1
    assert upstream.faults_in_flat_form(text, lambda name, memories: upstream.run(module, name, memories)) == []


def on_tensors(op, shapes):
    """In `op`, {0}, {1}... are the types of %0, %1..., and of the result last."""
    *types, result = (f"tensor<{'x'.join(map(str, shape))}xf32>" for shape in shapes)
    arguments = ", ".join(f"%{i}: {type_}" for i, type_ in enumerate(types))
    return f"func.func @f({arguments}) -> {result} {{\n{op.format(*types, result)}\nreturn %r : {result} }}"


NAMED = "ins(%0, %1 : {0}, {1}) outs(%2 : {2}) -> {2}"
TRANSPOSED = "indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]"
ZERO = '%z = "tosa.const"() {{values = dense<0.0> : tensor<1xf32>}} : () -> tensor<1xf32>\n'
TOSA = "%0, %1, %2, %z, %z {{{{acc_type = f32, {}}}}} : ({{0}}, {{1}}, {{2}}, tensor<1xf32>, tensor<1xf32>) -> {{3}}"
WINDOW = "pad = array<i64: 1, 0, 0, 1>, stride = array<i64: 1, 2>, dilation = array<i64: 2, 1>"


@pytest.mark.parametrize(
    ("op", "shapes", "anchor"),
    [
        (f"%r = linalg.matmul {TRANSPOSED} {NAMED}", [(4, 2), (3, 4), (2, 3), (2, 3)], "= tr %arg0 * tr %arg1"),
        (f"%r = linalg.matvec {NAMED}", [(2, 4), (4,), (2,), (2,)], "rock.gemm"),
        (f"%r = linalg.conv_2d_nhwc_hwcf {NAMED}", [(1, 5, 4, 3), (2, 2, 3, 6), *[(1, 4, 3, 6)] * 2], "rock.conv("),
        (f"%r = linalg.depthwise_conv_1d_ncw_cw {NAMED}", [(2, 3, 5), (3, 2), (2, 3, 4), (2, 3, 4)], "rock.conv("),
        (
            f"{ZERO}%r = tosa.depthwise_conv2d {TOSA.format(WINDOW)}",
            [(1, 5, 5, 3), (2, 2, 3, 2), (6,), (1, 4, 3, 6)],
            "rock.conv(",
        ),
        (
            f"{ZERO}%r = tosa.transpose_conv2d {TOSA.format('out_pad = array<i64: -1, 0, 0, 0>, stride = array<i64: 2, 1>')}",
            [(1, 3, 3, 2), (4, 2, 3, 2), (4,), (1, 5, 5, 4)],
            "rock.conv_bwd_data(",
        ),
    ],
    ids=range(6),
)
def test_products_that_others_wrote(op, shapes, anchor):
    text = on_tensors(op, shapes)
    printed, module = through_rock(text, "tosa-to-rock,linalg-to-rock")
    opgen.run_passes(original := opgen.parse(text), upstream.FROM_TOSA)
    *arrays, got, expected = (np.random.default_rng(0).random(s, np.float32) for s in [*shapes, shapes[-1]])
    if "tosa" in op:
        np.testing.assert_allclose(opgen.compile(text, "reference")(*arrays), opgen.compile(text)(*arrays), 1e-5)
    upstream.run(module, "f", [*map(np.copy, arrays), got])
    upstream.run(original, "f", [*arrays, expected])
    assert anchor in printed
    np.testing.assert_allclose(got, expected, 1e-5)


def test_only_a_tagged_insert_slice_expands_strides():
    insert = "%r = tensor.insert_slice %0 into %1[0, 1] [2, 3] [1, 1] : {0} into {1}"
    assert "rock" not in through_rock(on_tensors(insert, [(2, 3), (2, 5), (2, 5)]), "linalg-to-rock")[0]
    tagged = on_tensors(insert.replace(" :", " {{rock.is_expand_strides}} :"), [(2, 3), (2, 5), (2, 5)])
    with pytest.raises(opgen.Error, match=r"2:6: .*does not fill the low corner"):
        through_rock(tagged, "linalg-to-rock")
    assert "rock.expand_strides" in through_rock(tagged.replace("[0, 1]", "[0, 0]"), "linalg-to-rock")[0]


def test_expand_strides_of_a_view_becomes_a_copy_into_a_view():
    module = opgen.parse("""func.func @f(%x: memref<6xf32>, %y: memref<2x8xf32>) {
      %v = rock.transform %x by <affine_map<(d0, d1) -> (d0 * 3 + d1)>
        by [<Unmerge{2, 3} ["r", "c"] at [0, 1] -> ["flat"] at [0]>] bounds = [2, 3] -> [6]> : memref<6xf32> to memref<2x3xf32>
      rock.expand_strides %v into %y : memref<2x3xf32> into memref<2x8xf32>
      return }""")
    opgen.run_passes(module, "rock-expand-strides-lowering")
    source, corner, copy, _ = module.ir.body.operations[0].regions[0].blocks[0].operations
    assert list(copy.operands) == [source.output, corner.output]
    assert corner.transform.transforms[0].parameters == (0, 2, 0, 3) and corner.transform.lowerBounds == (2, 8)


class WithRockAttention(Reference):
    def foreign(self, op):
        operands, name = [self.values[x] for x in op.operands], op.operation.name
        if name in ("tensor.empty", "bufferization.alloc_tensor"):
            return [np.zeros(shape_of(op.result), DTYPES[element_of(op.result)])]
        if name.endswith("_shape"):
            return [operands[0].reshape(shape_of(op.result))]
        if name == "linalg.sub":
            return [operands[0] - operands[1]]
        q, k, v = (x.astype(np.float64) for x in operands[:3])
        k, v = (np.repeat(x, op.numHeadsQ // op.numHeadsKV, 0) for x in (k, v))

        def split(x):
            return np.stack(np.split(x, op.splitKV, -1), 1).reshape(-1, x.shape[1], x.shape[2] // op.splitKV)

        scores, (_, i, j) = split(q @ k), np.indices((*q.shape[:2], k.shape[2]))
        for block in op.preSoftmaxBody.blocks:
            [scores] = self.lower_block(block, [scores, *(self.values[x] for x in op.preSoftmaxElemWiseInputs)])
        n, p = (None if x is None else self.values[x][:, None, None] for x in (op.currentSeqLen, op.prefixOffset))
        kept = (j <= i + (0 if p is None else p)) | (not op.causal)
        kept &= n is None or (j <= n) & (j >= n - (op.slidingWindowSize or k.shape[2]))
        weights = np.exp(scores) * split(kept)
        total = weights.sum(-1, keepdims=True)
        out = weights / np.maximum(total, 1e-300) @ v.reshape(len(scores), -1, v.shape[2])
        return [out.astype(DTYPES[element_of(op.out)]), np.log(total[..., 0]).astype(np.float32)]


@pytest.mark.parametrize("text", ATTENTIONS, ids=range(3))
def test_attention_keeps_its_meaning(text):
    opgen.run_passes(module := opgen.parse(text), "migraphx-attention-to-rock")
    module, reference = opgen.parse(str(module)), opgen.compile(text, "reference")
    arguments = reference.sample_arguments(0)
    with module.reporting(), np.errstate(divide="ignore"):
        results = WithRockAttention().lower_block(module.ir.body.operations[0].regions[0].blocks[0], arguments)
    for got, expected in zip(results, reference(*arguments), strict=True):
        np.testing.assert_allclose(got, expected, atol=2e-3)
    opgen.run_passes(module, "migraphx-to-tosa")
    assert "rock.attention" in str(module) and "migraphx" not in str(module)


def test_beside_a_kernel_a_host_functions_attention_stays():
    kernel = ATTENTIONS[0].replace("@f", "@kernel").replace(") {\n", ") attributes {rock.kernel} {\n", 1)
    opgen.run_passes(module := opgen.parse(f"{kernel}\n{ATTENTIONS[0]}"), "migraphx-attention-to-rock")
    assert re.findall(r"(\w+)\.attention", str(module)) == ["rock", "migraphx"]
