"""Seeded random programs, on the text layer and on every target."""

from functools import cache

import numpy as np
import pytest

import opgen
from checking import faults, has_valid_indices, programs
from composed_programs import composed_program
from opgen.execution.arrays import argument, unpack
from opgen.execution.kernel import choose_function
from opgen_lowerings.reference.ops import Reference
from opgen_lowerings.shapes import element_of, shape_of

ANCHORS = (
    "dot gather scatter_none transpose reshape add slice reduce_sum softmax convolution multibroadcast insert_slice"
)
pytestmark = pytest.mark.filterwarnings("ignore:.*out_lens")


@cache
def program(seed):
    return programs().function(seed, 1 + seed % 5, ANCHORS.split() if seed % 2 else None)


def test_a_seed_gives_one_program_and_seeds_cover_every_op():
    assert program(7) == program.__wrapped__(7)
    text = "".join(map(program, range(0, 300, 2)))
    assert [op for op in programs().subjects if f"migraphx.{op}" not in text] == []


@pytest.mark.parametrize("seed", range(100))
def test_both_printed_forms_read_back(seed):
    module = opgen.parse(program(seed))
    assert str(opgen.parse(str(module))) == str(opgen.parse(module.text(generic=True))) == str(module)


@pytest.mark.parametrize("seed", range(100))
def test_inferred_types_are_those_that_the_reference_computes(seed):
    if not has_valid_indices(text := program(seed)):
        pytest.skip("an index is out of range")
    module, kernel, interpreter = opgen.parse(text), opgen.compile(text, "reference"), Reference()
    arguments = [
        unpack(argument(x, a), a) for x, a in zip(kernel.sample_arguments(0), kernel.signature.arguments, strict=True)
    ]
    with module.reporting(), np.errstate(all="ignore"):
        interpreter.lower_block(choose_function(module, None).regions[0].blocks[0], arguments)
    for value, array in interpreter.values.items():
        assert (array.shape, array.dtype) == (shape_of(value), opgen.execution.layout.DTYPES[element_of(value)])


@pytest.mark.parametrize(("target", "seed"), [("cpu", s) for s in range(200)] + [("gpu", s) for s in range(200, 300)])
def test_a_target_agrees_with_the_reference(target, seed):
    if not has_valid_indices(text := program(seed)):
        pytest.skip("an index is out of range")
    assert faults(text, target) == [], text


@pytest.mark.parametrize("seed", range(150, 250))
def test_kernels_that_feed_one_another_agree_with_the_reference(compiled, seed):
    assert faults(text := composed_program(seed), compiled) == [], text
