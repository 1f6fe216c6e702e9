"""Functions of many layers: what repeats is compiled once, and no layer works the earlier ones out again."""

import re
from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import opgen
from checking import faults, planned
from entry_points import SHAPES
from ir_text import Function
from models import residual_network, transformer
from opgen_lowerings.cpu.host import this_host
from opgen_lowerings.cpu.program import Program
from opgen_lowerings.fusion.placement import scratch_offsets
from opgen_lowerings.fusion.repeats import outline
from opgen_lowerings.fusion.tensors import progression
from opgen_lowerings.fusion.work import work
from opgen_lowerings.gpu.offline import emit


def text_of(shape, n):
    f = Function("f")
    return f.text(*SHAPES[shape](f, n))


@pytest.mark.parametrize("shape", ["layers", "softmaxes", "views", "fan_in", "fan_out"])
def test_layers_agree_with_the_reference(shape, compiled):
    assert faults(text_of(shape, 7), compiled) == []


@pytest.mark.parametrize("shape", ["products", "layers", "softmaxes"])
def test_more_layers_need_no_more_code_and_read_no_more_each(shape):
    short, long = (planned(text_of(shape, n)) for n in (30, 60))
    assert len(Program(long, this_host()).stages) == len(Program(short, this_host()).stages)
    assert len({emit(text_of(shape, n))[0].count("@triton.jit") for n in (30, 60)}) == 1
    assert max(work(kernel).bytes for kernel in long.kernels) == max(work(kernel).bytes for kernel in short.kernels)


@pytest.mark.parametrize("model", [transformer(3, 2, 9, 2, 8, "f32"), residual_network(2, 1, 4, 6, "f32")])
def test_whole_models(model, compiled):
    torch.manual_seed(0)
    inputs = model.inputs()
    torch.testing.assert_close(
        opgen.compile(model.mlir, compiled)(*inputs), model.torch_fn(*inputs), atol=1e-4, rtol=1e-4
    )


def test_made_up_arguments_keep_a_deep_model_well_conditioned():
    text = transformer(12, 1, 9, 2, 32, "f32").mlir
    assert all(x.min() < 0 for x in opgen.compile(text, "reference").sample_arguments(0))
    assert faults(text, "cpu") == []


def test_a_layer_of_a_transformer_is_nine_kernels_that_each_store_one_value():
    kernels = planned(transformer(3, 2, 9, 2, 8, "f32").mlir).kernels[-9:]
    assert [x.kind for x in kernels] == "reduce gemm gemm gemm attention gemm reduce gemm gemm".split()
    assert {len(x.stores) for x in kernels} == {1}


def test_a_repeat_needs_its_own_argument_aligned():
    source = emit(transformer(layers=3).mlir)[0]
    aligned = set(re.findall(r'"(arg\d+)": Operand.*aligned=True', source))
    assert aligned == set(re.findall(r'Tiled\("(arg\d+)"', source)) == {f"arg{i}" for i in range(1, 37, 2)}


def test_repeats_take_their_own_constants(compiled):
    f = Function("f")
    x = f.arg((2, 2), "f32")
    for i in range(4):
        w = f.value((2, 2), "f32")
        f.lines.append(f"{w.name} = migraphx.literal(dense<[[{i}.0, 1.0], [2.0, 0.5]]> : tensor<2x2xf32>) : {w.bare}")
        x = f.dot(x, w)
    assert faults(f.text(x), compiled) == []


def test_kernels_that_use_their_buffers_differently_are_not_repeats():
    def key(pick):
        f = Function("f")
        x, y = f.arg((4, 4), "f32"), f.arg((4, 4), "f32")
        return outline(planned(f.text(f.op("add", f.dot(x, y), pick(f, x, y)))).kernels)[0]

    picks = [lambda f, x, y: x, lambda f, x, y: y, lambda f, x, y: f.transpose(x, 1, 0), lambda f, x, y: f.splat(2, x)]
    assert len({key(pick) for pick in picks * 2}) == len(picks)


def test_a_temporary_takes_the_first_gap():
    steps = [["a", "b"], ["b", "c", "d"], ["d", "given", "e"]]
    sizes = {"a": 200, "b": 1, "c": 300, "d": 256, "e": 129}
    assert scratch_offsets(steps, sizes, 128) == {"a": 0, "b": 256, "c": 384, "d": 0, "e": 256}


@given(st.lists(st.tuples(st.integers(1, 2000), st.sets(st.integers(0, 5), min_size=1)), max_size=8))
def test_temporaries_that_are_needed_at_once_do_not_overlap(temporaries):
    steps = [[name for name, (_, uses) in enumerate(temporaries) if i in uses] for i in range(6)]
    offsets = scratch_offsets(steps, {name: size for name, (size, _) in enumerate(temporaries)}, 256)
    assert all(start % 256 == 0 for start in offsets.values())
    for (a, (size, uses)), (b, (other_size, others)) in combinations(enumerate(temporaries), 2):
        if min(uses) <= max(others) and min(others) <= max(uses):
            assert offsets[a] + size <= offsets[b] or offsets[b] + other_size <= offsets[a]


def test_only_a_table_that_counts_throughout_becomes_an_index():
    table = 7 - 2 * np.arange(5)[:, None] + np.arange(6)
    assert (progression(table).low, progression(table).high) == (-1, 12)
    table[4, 5] = 0
    assert progression(table) is None
