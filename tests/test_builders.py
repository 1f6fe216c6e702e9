import pytest

import opgen
from opgen.runtime.decoding import encode_type
from opgen.runtime.mlir import ir
from opgen_dialects import migraphx
from opgen_dialects.migraphx import Shaped


@pytest.fixture
def arguments():
    """Values of the given types, with the insertion point in their function."""
    with opgen.context(), ir.Location.unknown():
        module = opgen.parse("func.func @f() { return }")
        block = module.ir.body.operations[0].regions[0].blocks[0]
        opgen.load_dialect("migraphx")
        with ir.InsertionPoint.at_block_begin(block):
            yield lambda *types: [block.add_argument(encode_type(type_), ir.Location.unknown()) for type_ in types]


def test_builders_infer_result_types_and_accessors_are_typed(arguments):
    data, indices = arguments(Shaped((4, 8), "f32"), "!migraphx.shaped<3xi32, 1>")
    op = migraphx.GatherOp.build(data, indices, axis=-1)
    assert (op.output_type, op.axis, op.indices) == ("!migraphx.shaped<4x3xf32, 3x1>", -1, indices)
    assert migraphx.GatherOp.build(data, indices).axis == 0
    assert migraphx.TransposeOp.build(data, permutation=[1, 0]).output_type.strides == (1, 8)
    assert migraphx.ReshapeOp.build(data, dims=[-1, 2]).output_type.shape == (16, 2)
    assert migraphx.ConvertOp.build(data, element="f16").output_type.element == "f16"
    assert isinstance(op.output.owner, migraphx.GatherOp)
    assert op.verify()


def test_a_builder_asks_for_what_it_cannot_infer(arguments):
    [x] = arguments(Shaped((2,), "f32"))
    with pytest.raises(TypeError, match="needs `element`"):
        migraphx.ConvertOp.build(x)
    with pytest.raises(ValueError, match="cannot infer a result type"):
        migraphx.TransposeOp.build(x, permutation=[5])


def test_mlirs_own_verify_runs_the_rules(arguments):
    [x] = arguments(Shaped((2,), "f32"))
    with pytest.raises(ir.MLIRError, match="axis_in_range"):
        migraphx.SoftmaxOp.build(x, axis=3).verify()


def test_optional_and_variadic_values(arguments):
    q, k, v, n = arguments(*(Shaped(shape, "f16") for shape in ((1, 2, 4), (1, 4, 6), (1, 6, 3))), Shaped((1,), "si32"))
    op = migraphx.AttentionOp.build(q, k, v, currentSeqLen=n, features=["causal", "kvcache"], lse=True)
    with ir.InsertionPoint(ir.Block.create_at_start(op.preSoftmaxBody)):
        migraphx.YieldOp.build()
    assert op.verify()
    assert (op.preSoftmaxElemWiseInputs, op.currentSeqLen, op.prefixOffset) == ((), n, None)
    assert (op.features, op.splitKV) == (("kvcache", "causal"), None)
    assert '} features = "kvcache|causal" : ' in opgen.to_text(op)


def test_code_can_ask_about_traits(arguments):
    [x] = arguments(Shaped((2,), "f32"))
    assert {"Elementwise", "Commutative", "Pure"} <= opgen.traits_of(migraphx.AddOp.build(x, x))
    assert "Commutative" not in opgen.traits_of(migraphx.SubOp.build(x, x))
