"""`--migraphx-to-linalg` and `--migraphx-to-tosa`: flat signatures, and IR that upstream's own passes can run."""

import re

import numpy as np
import pytest

import opgen
import upstream
from anchored import ATTENTIONS, CONVOLUTIONS, convolution
from checking import one_op, runnable_program
from ir_text import Function
from opgen.execution.layout import DTYPES
from opgen_dialects.migraphx import Shaped
from opgen_lowerings.flat import memory_of

pytestmark = pytest.mark.filterwarnings("ignore:.*out_lens")


@pytest.fixture(params=upstream.PATHS)
def path(request):
    return request.param


def exported(text, pipeline):
    opgen.run_passes(module := opgen.parse(text), pipeline)
    return str(module)


def names(text, dialect):
    return [name for name in re.findall(rf"= {dialect}\.(\w+)", text) if name not in ("const_shape", "empty")]


@pytest.mark.parametrize(
    ("shape", "strides", "order", "memory"),
    [
        ((2, 3, 4, 5), (60, 1, 15, 3), (0, 2, 3, 1), (2, 4, 5, 3)),
        ((4, 3), (0, 1), (1, 0), (3, 1)),
        ((3, 2), (4, 1), (0, 1), (3, 4)),
        ((1, 4), (100, 1), (0, 1), (1, 100)),
        ((1, 4), (1, 1), (1, 0), (4, 1)),
        ((2, 1, 3), (3, 2, 1), (0, 2, 1), (2, 3, 1)),
    ],
)
def test_memory_layouts(shape, strides, order, memory):
    assert memory_of(Shaped(shape, "f32", strides))[:2] == (order, memory)


@pytest.mark.parametrize(
    ("strides", "message"),
    [
        ((12, 6, 2), "1:1: .*smallest stride is 2"),
        ((9, 4, 1), "1:1: .*not a multiple"),
        ((6, 2, 1), "overlaps"),
        ((0, 3, 1), "2:8: .*a stride of 0"),
    ],
)
def test_a_layout_that_no_flat_tensor_has_is_refused_and_the_module_is_kept(path, strides, message):
    f = Function("f")
    module = opgen.parse(f.text(f.op("neg", f.arg((2, 2, 3), "f32"), strides=strides)))
    before = str(module)
    with pytest.raises(opgen.Error, match=message):
        opgen.run_passes(module, f"migraphx-to-{path}")
    assert str(module) == before


@pytest.mark.parametrize(
    ("shape", "strides", "ops"),
    [
        ((6,), (1,), "exp"),
        ((2, 3), (3, 1), "reshape exp reshape"),
        ((2, 1, 3), (3, 3, 1), "reshape exp reshape"),
        ((2, 3), (1, 2), "reshape transpose exp transpose reshape"),
        ((2, 3), (5, 1), "reshape slice exp custom reshape"),
    ],
)
def test_a_layout_gets_only_the_steps_that_it_needs(shape, strides, ops):
    f = Function("f")
    text = f.text(f.op("exp", f.arg(shape, "f16", strides), strides=strides))
    assert names(exported(text, "migraphx-to-tosa"), "tosa") == ops.split()
    assert names(exported(text, "migraphx-to-linalg"), "linalg").count("exp") == 1


def test_linalg_takes_empty_tensors():
    f = Function("f")
    assert "tensor<0xf32>" in exported(f.text(f.op("exp", f.arg((3, 0, 2), "f32", (2, 0, 1)))), "migraphx-to-linalg")
    assert "tensor<0xf32>" in exported(convolution("convolution", (0, 2, 5), (2, 2, 3)), "migraphx-to-linalg")


def test_a_window_of_an_empty_tensor():
    f, window = Function("f"), "axes = [0], starts = [1], ends = [3]"
    part = f.op("slice", x := f.arg((4, 0), "f32"), attrs=window, shape=(2, 0))
    text = f.text(f.op("insert_slice", part, x, attrs=window, shape=(4, 0)))
    assert "-> tensor<0xf32>" in exported(text, "migraphx-to-linalg")
    assert opgen.compile(text)(np.zeros((4, 0), np.float32)).shape == (4, 0)


def test_tosa_has_no_empty_tensors():
    f = Function("f")
    with pytest.raises(opgen.Error, match=r"1:1: .*TOSA has no empty tensors"):
        exported(f.text(f.op("exp", f.arg((2, 0), "f32", (1, 1)), strides=(1, 1))), "migraphx-to-tosa")


def has_flat_form(text, path):
    try:
        exported(text, f"migraphx-to-{path}")
    except opgen.Error as refusal:
        assert re.search("no flat tensor can hold|TOSA has no empty tensors", str(refusal)), text
        return False
    return not re.search(r"tensor<(\d+x)*0x", text.partition("\n")[0])


def random_programs(path, seeds):
    return [text for text in map(runnable_program, seeds) if text and has_flat_form(text, path)]


def test_random_programs_agree_with_the_reference_through_upstreams_passes(path):
    texts = random_programs(path, range(50))
    assert len(texts) > 20
    for text in texts:
        assert upstream.faults(text, upstream.PATHS[path]) == [], text


@pytest.mark.parametrize("element", ["ui32", "si8", "si4"])
def test_a_bridging_op_on_a_tensor_with_a_sign_runs(path, element):
    plain, ours = f"tensor<4x2x{element}>", f"!migraphx.shaped<4x2x{element}, 1x4>"
    text = f"""func.func @f(%x: {plain}) -> ({ours}, {plain}) {{
      %y = migraphx.mlir.as.underlying.shape %x : {plain} to {ours}
      %z = migraphx.mlir.as.logical.shape %y : {ours} to {plain}
      return %y, %z : {ours}, {plain} }}"""
    assert upstream.faults(text, upstream.PATHS[path]) == []


def faults_as_tosa(text, target):
    kernel = opgen.compile(exported(text, "migraphx-to-tosa"), target)
    layouts, count = kernel.signature.arguments + kernel.signature.results, len(kernel.signature.arguments)

    def call(_, memories):
        signless = [memory.view(layout.dtype) for memory, layout in zip(memories, layouts, strict=True)]
        kernel(*signless[:count], out=signless[count:])

    return upstream.faults_in_flat_form(text, call)


def test_the_tosa_that_we_emit_runs():
    for i, text in enumerate(random_programs("tosa", range(70, 130))):
        if not re.search(r"tensor<[\dx]*[su]i", text):  # its export has a tensor.bitcast, which is not TOSA
            assert faults_as_tosa(text, "cpu" if i % 2 else "reference") == [], text


def results_through(path, text, arrays, result):
    opgen.run_passes(module := opgen.parse(text), upstream.PATHS[path])
    upstream.run(module, "f", [*map(np.ascontiguousarray, arrays), result := np.zeros(result.shape, result.dtype)])
    return result


@pytest.mark.parametrize("element", ["si8", "ui8", "si32", "ui32", "ui64"])
def test_integers_at_their_limits(path, element):
    limits = np.iinfo(DTYPES[element])
    edges = np.array([0, 1, 2, 3, 7, limits.max, limits.max - 1, limits.max // 2 + 1, limits.min], limits.dtype)
    x, y = np.meshgrid(*[np.concatenate([edges, ~edges])] * 2)
    reals = np.float32([[0.5, -0.5, 2.5, -3.9, 255.9, 3e9, 1e19, 1e30, -1e30, np.nan, np.inf]])
    cases = [(name, [x, y], None) for name in ("div", "pow", "max", "greater")]
    for name, arrays, result in [*cases, ("convert", [x], "f32"), ("convert", [reals], element)]:
        text = one_op(name, arrays, arrays[0].shape, result)
        expected = opgen.compile(text, "reference")(*arrays)
        np.testing.assert_array_equal(results_through(path, text, arrays, expected), expected, err_msg=name)


@pytest.mark.parametrize(("axis", "updated"), [(0, (7, 2, 3)), (1, (3, 2, 5)), (-1, (2, 4, 9))])
def test_a_scatter_with_any_indices_and_smaller_updates(path, axis, updated):
    random = np.random.default_rng(0)
    data, updates = (random.random(shape, np.float32) for shape in ((3, 4, 5), updated))
    arrays = [data, random.integers(-data.shape[axis], data.shape[axis], updated), updates]
    text = one_op("scatter_none", arrays, data.shape, attrs=f"axis = {axis}")
    assert np.array_equal(results_through(path, text, arrays, data), opgen.compile(text, "reference")(*arrays))


def test_a_stride_of_0_inside_a_function_does_not_make_indices_repeat():
    f = Function("f")
    indices = f.op("floor", f.arg((4, 3), "si32"), strides=(1, 0))
    text = f.text(f.op("scatter_none", f.arg((200, 3), "f32"), indices, f.arg((4, 3), "f32")))
    assert upstream.faults(text, upstream.PATHS["tosa"]) == []


@pytest.mark.parametrize("text", CONVOLUTIONS, ids=range(len(CONVOLUTIONS)))
def test_convolutions(path, text):
    assert upstream.faults(text, upstream.PATHS[path]) == []
    assert "tosa.custom" not in exported(text, "migraphx-to-tosa,rocmlir-custom-tosa-decompose")


@pytest.mark.parametrize("text", ATTENTIONS, ids=range(len(ATTENTIONS)))
def test_attention_by_decomposition(path, text):
    assert upstream.faults(text, upstream.PATHS[path]) == []


def test_a_long_product_of_halves_needs_a_wide_accumulator(path):
    f = Function("f")
    text = f.text(f.dot(f.arg((1, 4096), "f16"), f.arg((4096, 1), "f16")))
    ones = np.ones(4096, np.float16)
    assert results_through(path, text, [ones, ones], ones[:1]) == 4096


def test_an_unknown_custom_op_is_refused_and_nothing_is_decomposed():
    f = Function("f")
    text = exported(f.text(f.op("div", *[f.arg((2, 3), "ui32")] * 2, strides=(4, 1))), "migraphx-to-tosa")
    module = opgen.parse(text.replace("expand_strides", "deref"))
    with pytest.raises(opgen.Error, match='"deref" has no form'):
        opgen.run_passes(module, "rocmlir-custom-tosa-decompose")
    assert "unsigned_div" in str(module)


def test_ops_of_other_dialects_are_kept_unless_they_touch_our_types(path):
    t = "!migraphx.shaped<2xf32, 1>"
    text = f"""func.func @f(%x: {t}) -> tensor<2xf32> {{
      %0 = migraphx.mlir.as.logical.shape %x : {t} to tensor<2xf32>
      %1 = math.sin %0 : tensor<2xf32>
      return %1 : tensor<2xf32> }}"""
    opgen.run_passes(module := opgen.parse(text), f"migraphx-to-{path}")
    assert "math.sin %arg0 : tensor<2xf32>" in str(module)
    cast = text.replace("math.sin %0 :", f"builtin.unrealized_conversion_cast %x : {t} to")
    with pytest.raises(opgen.Error, match=f"3:12: error: .* has no {path} lowering"):
        opgen.run_passes(opgen.parse(cast), f"migraphx-to-{path}")


def test_calls_that_blow_up_are_refused_before_any_is_inlined(path):
    t = "!migraphx.shaped<2xf32, 1>"
    link = f"func.func @fNEW(%x: {t}) {{ {f'func.call @fOLD(%x) : ({t}) -> () ' * 2} return }}\n"
    links = (link.replace("NEW", str(i + 1)).replace("OLD", str(i)) for i in range(40))
    with pytest.raises(opgen.Error, match="once calls are inlined"):
        exported(f"func.func @f0(%x: {t}) {{ return }}\n{''.join(links)}", f"migraphx-to-{path}")
