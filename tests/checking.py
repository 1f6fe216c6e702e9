"""Writes small functions, and compares a target with the reference on them."""

from functools import cache
from pathlib import Path

import opgen
from ir_text import Function
from opgen.execution.agreement import verify
from opgen.execution.kernel import choose_function
from opgen.execution.layout import DTYPES, signature_of
from opgen.programs import Programs
from opgen_lowerings.fusion.fuse import plan
from opgen_lowerings.gpu.target import GpuKernel

ROOT = Path(__file__).parents[1]
ELEMENTS = {dtype: name for name, dtype in reversed([*DTYPES.items()]) if name[0] != "i" or name == "i1"}


@cache
def programs():
    return Programs(ROOT, "migraphx", lambda type_: getattr(type_, "element", type_) in DTYPES)


def has_valid_indices(text):
    """An index that the program computes, rather than takes, may be out of range."""
    if "gather" not in text and "scatter" not in text:
        return True
    reference = opgen.compile(text, "reference")
    try:
        reference(*reference.sample_arguments(0))
    except IndexError:
        return False
    return True


@cache
def runnable_program(seed):
    text = programs().function(seed, 1 + seed % 3)
    return text if has_valid_indices(text) else None


def faults(text, target, seed=0, retile=None):
    reference = opgen.compile(text, "reference")
    kernel = retiled(text, retile) if retile else opgen.compile(text, target)
    return verify(kernel, reference, reference.sample_arguments(seed))[1]


def planned(text):
    module = opgen.parse(text)
    function = choose_function(module, None)
    with module.reporting():
        return plan(function, signature_of(function))


def retiled(text, retile):
    module = opgen.parse(text)
    function = choose_function(module, None)
    with module.reporting():
        return GpuKernel(function, signature_of(function), module, retile)


def launches(text):
    """The kind of each kernel that the GPU target runs."""
    lines = opgen.compile(text, "gpu").source.splitlines()
    return [line.split(" = ")[0].split("_")[-2].lower() for line in lines if " = Launcher(" in line]


def one_op(name, arrays, shape, element=None, attrs=""):
    """A function of one op on arguments like `arrays`."""
    f = Function("f")
    operands = [f.arg(array.shape, ELEMENTS[array.dtype]) for array in arrays]
    return f.text(f.op(name, *operands, attrs=attrs, shape=tuple(shape), element=element))
