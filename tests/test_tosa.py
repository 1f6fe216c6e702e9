"""Running TOSA: the gather family, the MX formats, and the ops that `--migraphx-to-tosa` emits."""

import ml_dtypes
import numpy as np
import pytest

import opgen
from checking import faults, launches
from opgen.execution.arrays import bits
from opgen.execution.layout import DTYPES
from opgen_lowerings.tosa.reading import LIMITS

FORMATS = ["f4E2M1FN", "f6E2M3FN", "f6E3M2FN", "f8E4M3FN", "f8E5M2", "!tosa.mxint8"]


def blocks(shape, element):
    return f"tensor<{shape}x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:{element}>>"


def function(name, arguments, results, runs=None, attributes="", then=None):
    """A function of one op. `runs` is a constant row count, and `then` a type to cast the result to."""
    names = [f"%a{i}" for i in range(len(arguments))]
    head = ", ".join(map("{}: {}".format, names, arguments))
    lines = [f'%runs = "tosa.const"() {{values = dense<{runs}> : tensor<1xi32>}} : () -> tensor<1xi32>'] if runs else []
    names, arguments = names + ["%runs"] * bool(runs), arguments + ["tensor<1xi32>"] * bool(runs)
    if name.endswith("block_scaled"):
        attributes = f"block_size = #tosa.block_size<BLOCK_SIZE_{32 if len(arguments + results) != 4 else 1}>"
    made = ", ".join(f"%r{i}" for i in range(len(results)))
    types = f"({', '.join(arguments)}) -> ({', '.join(results)})"
    lines.append(f'{made} = "tosa.{name}"({", ".join(names)}) {{{attributes}}} : {types}')
    if then:
        lines.append(f"%cast = tosa.cast %r0 : ({results[0]}) -> {then}")
        made, results = "%cast", [then]
    lines.append(f"return {made} : {', '.join(results)}")
    return f"func.func @main({head}) -> ({', '.join(results)}) {{\n" + "\n".join(lines) + "\n}"


def random_codes(shape, element, seed=0):
    """Any bits as data, and every scale in turn, NaN among them."""
    dtype, random = DTYPES.get(element, np.dtype(np.int8)), np.random.default_rng(seed)
    data = random.integers(0, 256 if dtype == np.int8 else 2 ** ml_dtypes.finfo(dtype).bits, shape, np.uint8)
    scales = np.resize(np.arange(256, dtype=np.uint8), (*shape[:-1], shape[-1] // 32))
    return data.view(dtype), scales.view(ml_dtypes.float8_e8m0fnu)


def awkward_blocks(element):
    """Of every magnitude; with their largest values at, below and above the format's limit; zero; and not finite."""
    random = np.random.default_rng(0)
    x = (random.uniform(-1, 1, (300, 32)) * 2.0 ** np.linspace(-140, 127.9, 300)[:, None]).astype(np.float32)
    x[:8] = random.uniform(-1, 1, (8, 32))
    limit = np.float32(LIMITS.get(element, LIMITS["i8"]))
    x[:4, 5] = limit, -limit, np.nextafter(limit, np.float32(0)), np.nextafter(limit, np.float32(np.inf))
    x[4], x[5, 3], x[6, 7], x[7, 0] = 0, np.nan, -np.inf, np.finfo(np.float32).max
    return x


def assert_same(got, expected):
    for x, y in zip(got, expected, strict=True) if isinstance(got, tuple) else [(got, expected)]:
        np.testing.assert_array_equal(x.astype(np.float64), y.astype(np.float64))


@pytest.mark.parametrize("element", FORMATS)
def test_casts_give_the_references_values_exactly(compiled, element):
    x = awkward_blocks(element)
    plain, scaled = "tensor<300x32xf32>", blocks("300x32", element)
    for text, arguments in [
        (function("cast", [plain], [scaled]), [x]),
        (function("cast", [scaled], [plain.replace("f32", "bf16")]), random_codes(x.shape, element)),
    ]:
        assert_same(opgen.compile(text, compiled)(*arguments), opgen.compile(text, "reference")(*arguments))


def test_known_values_of_a_block(target):
    x = np.zeros((3, 32), np.float32)
    x[0, :4], x[1, :2], x[2, 0] = (7, 1.25, -0.5, 5), (6.9, 1.25), np.inf
    apart = ["tensor<3x32xf4E2M1FN>", "tensor<3x1xf8E8M0FNU>"]
    data, scales = opgen.compile(function("cast_to_block_scaled", ["tensor<3x32xf32>"], apart), target)(x)
    assert bits(scales).ravel().tolist() == [128, 127, 255]
    back = opgen.compile(function("cast_from_block_scaled", apart, ["tensor<3x32xf32>"]), target)(data, scales)
    assert back[:2, :4].tolist() == [[8, 1, 0, 4], [6, 1, 0, 0]] and np.isnan(back[2]).all()


def test_scales_move_with_their_rows(target):
    (data, scales), ids = random_codes((2, 9, 64), "f6E2M3FN"), np.array([[7, 0], [2, 2]])
    text = function("row_gather", [blocks("2x9x64", "f6E2M3FN"), "tensor<2x2xi64>"], [blocks("2x4x64", "f6E2M3FN")], 2)
    rows = [[0], [1]], [[7, 8, 0, 1], [2, 3, 2, 3]]
    assert_same(opgen.compile(text, target)(data, scales, ids), (data[rows], scales[rows]))


@pytest.mark.parametrize("element", FORMATS)
def test_a_gather_and_a_cast_are_one_kernel(element):
    table, ids = blocks("2x9x64", element), "tensor<2x3xi32>"
    text = function("row_gather", [table, ids], [blocks("2x6x64", element)], 2, then="tensor<2x6x64xbf16>")
    assert launches(text) == ["map"] and faults(text, "gpu") == faults(text, "cpu") == []


F4, APART = blocks("2x5x32", "f4E2M1FN"), ["tensor<2x5x32x!tosa.mxint8>", "tensor<2x5x1xf8E8M0FNU>"]
IMAGE, ZEROS = "tensor<1x5x5x4xf32>", ["tensor<1xf32>"] * 2


@pytest.mark.parametrize(
    "text",
    [
        function("gather", ["tensor<2x5x3xi1>", "tensor<2x7xi64>"], ["tensor<2x7x3xi1>"]),
        function("gather", ["tensor<2x5x3xui8>", "tensor<2x7xi32>"], ["tensor<2x7x3xui8>"]),
        function("scatter", [F4, "tensor<2x5xi32>", F4], [F4]),
        function("row_gather", ["tensor<2x5x3xf16>", "tensor<2x2xi32>", "tensor<1xi32>"], ["tensor<2x6x3xf16>"]),
        function("row_gather_block_scaled", [*APART, "tensor<2x1xi32>"], APART, 5),
        function("row_gather_block_scaled", ["tensor<2x5x3xi8>", "tensor<2x2xi32>"], ["tensor<2x4x3xi8>"], 2),
    ],
    ids=range(6),
)
def test_the_gather_family_agrees_with_the_reference(compiled, text):
    assert faults(text, compiled) == []


@pytest.mark.parametrize(
    ("ids", "runs", "message"),
    [
        ([0, 3], 3, "index 3 is out of range for length 5, as the first of 3 rows"),
        ([-1, 0], 3, "index -1 is out of range"),
        ([0, 0], 2, "has room for runs of 3 rows"),
    ],
)
@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_rows_outside_the_table_are_an_index_error(target, ids, runs, message):
    text = function("row_gather", ["tensor<1x5x3xf32>", "tensor<1x2xi32>", "tensor<1xi32>"], ["tensor<1x6x3xf32>"])
    with pytest.raises(IndexError, match=f"'tosa.row_gather' op {message}"):
        opgen.compile(text, target)(np.zeros((1, 5, 3), np.float32), np.int32([ids]), np.int32([runs]))


def custom(name, arguments, result, attributes=""):
    names = f'domain_name = "rocmlir", implementation_attrs = "", operator_name = "{name}"{attributes}'
    return function("custom", arguments, [result], attributes=names)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (function("sin", [IMAGE], [IMAGE]), "'tosa.sin' op cannot be run"),
        (function("bitwise_and", [IMAGE, IMAGE], [IMAGE]), "has no meaning on the elements f32, f32, f32"),
        (custom("deref", [IMAGE], IMAGE), '"deref" cannot be run'),
        (custom("unsigned_div", [IMAGE], IMAGE), "takes 2 operands"),
        (custom("expand_strides", [IMAGE], "tensor<1x4x5x4xf32>"), "cannot make tensor<1x4x5x4xf32>"),
        (custom("grouped_conv", [IMAGE, IMAGE, "tensor<1xf32>", *ZEROS], IMAGE), "cannot convolve"),
        (function("matmul", ["tensor<1x2x2xf32>"] * 2 + ZEROS, ["tensor<1x2x2xf32>"]), "zero point"),
        (
            function("row_gather", ["tensor<1x2x3xi8>", "tensor<1x1xi32>"], ["tensor<1x3x3xi8>"], 3),
            "cannot take 3 rows",
        ),
    ],
    ids=range(8),
)
def test_what_cannot_run_is_refused_at_its_op(command, text, message):
    for target in ("cpu", "reference"):
        status, _, errors = command("run", "--target", target, text=text)
        assert status == 1 and message in errors and errors.startswith(("in.mlir:2:", "in.mlir:3:"))


def test_an_unranked_tensor_is_refused(target):
    with pytest.raises(opgen.Error, match=r"argument 1 has the type tensor<\*xi32>, which .* known rank"):
        opgen.compile(function("gather", ["tensor<2x5x3xf32>", "tensor<*xi32>"], ["tensor<2x7x3xf32>"]), target)
