"""`--migraphx-to-linalg`: flat signatures, and IR that upstream's own passes can run."""

import ctypes
import re

import numpy as np
import pytest

import opgen
from checking import programs
from ir_text import Function
from opgen.execution.agreement import disagreement
from opgen.execution.arrays import bits
from opgen.runtime.mlir import jit
from opgen_dialects.migraphx import Shaped
from opgen_lowerings.flat import memory_of

UPSTREAM = (
    "one-shot-bufferize{bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map},"
    "buffer-results-to-out-params{modify-public-functions}"
)
TO_LLVM = (
    "convert-linalg-to-loops,expand-strided-metadata,lower-affine,convert-math-to-funcs,convert-scf-to-cf,"
    "convert-math-to-llvm,convert-math-to-libm,convert-func-to-llvm{use-bare-ptr-memref-call-conv},convert-to-llvm,"
    "reconcile-unrealized-casts"
)


def run_upstream(module, arrays):
    """The wheel has no runtime library for strided copies, so each memref.copy becomes a linalg.copy."""
    opgen.run_passes(module, UPSTREAM)
    copies = r"memref\.copy (\S+), (\S+) : (.*) to (.*)"
    module = opgen.parse(re.sub(copies, r"linalg.copy ins(\1 : \3) outs(\2 : \4)", str(module)))
    opgen.run_passes(module, TO_LLVM)
    engine = jit(module.ir)
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in arrays]
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.raw_lookup("main"))(
        (ctypes.c_void_p * len(arrays))(*map(ctypes.addressof, pointers))
    )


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
def test_a_layout_that_no_flat_tensor_has_is_refused_and_the_module_is_kept(strides, message):
    f = Function("f")
    module = opgen.parse(f.text(f.op("neg", f.arg((2, 2, 3), "f32"), strides=strides)))
    before = str(module)
    with pytest.raises(opgen.Error, match=message):
        opgen.run_passes(module, "migraphx-to-linalg")
    assert str(module) == before


@pytest.mark.filterwarnings("ignore:.*out_lens")
def test_random_programs_agree_with_the_reference_through_upstreams_passes():
    ran = 0
    for seed in range(150):
        text = programs().function(seed, 1 + seed % 3)
        module, reference = opgen.parse(text), opgen.compile(text, "reference")
        if any(name in text for name in ("xf8", "xf6", "xf4", "i4", "xi1", "bf16", "xf64", "tensor<", "<f")):
            continue  # the JIT lacks conversions for these
        try:
            opgen.run_passes(module, "migraphx-to-linalg")
        except opgen.Error as refusal:
            assert "no flat tensor can hold" in str(refusal)
            continue
        signature, arguments = reference.signature, reference.sample_arguments(seed)
        layouts = [*signature.arguments, *signature.results]
        memories = [
            np.zeros(np.prod(memory_of(Shaped(x.shape, x.element, x.strides)).shape, dtype=int), x.dtype)
            for x in layouts
        ]
        views = [layout.view(memory) for layout, memory in zip(layouts, memories, strict=True)]
        for view, argument in zip(views, arguments, strict=False):
            bits(view)[...] = bits(argument)
        expected = reference(*arguments)
        run_upstream(module, memories)
        results = views[len(arguments) :], expected if isinstance(expected, tuple) else [expected]
        assert not any(map(disagreement, signature.results, *results, reference.tolerances)), text
        ran += 1
    assert ran > 30


def test_ops_of_other_dialects_are_kept_unless_they_touch_our_types():
    t = "!migraphx.shaped<2xf32, 1>"
    text = f"""func.func @f(%x: {t}) -> tensor<2xf32> {{
      %0 = migraphx.mlir.as.logical.shape %x : {t} to tensor<2xf32>
      %1 = math.sin %0 : tensor<2xf32>
      return %1 : tensor<2xf32> }}"""
    opgen.run_passes(module := opgen.parse(text), "migraphx-to-linalg")
    assert "math.sin %arg0 : tensor<2xf32>" in str(module)
    cast = text.replace("math.sin %0 :", f"builtin.unrealized_conversion_cast %x : {t} to")
    with pytest.raises(opgen.Error, match=r"3:12: error: .* has no linalg lowering"):
        opgen.run_passes(opgen.parse(cast), "migraphx-to-linalg")
