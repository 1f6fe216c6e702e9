"""The index algebra against Python's own integers."""

from itertools import product
from math import prod

from hypothesis import given
from hypothesis import strategies as st

from opgen_lowerings.fusion import index

EXTENTS = (4, 6, 3)
VARIABLES = [index.var(name, n) for name, n in zip("abc", EXTENTS, strict=True)]
NUMBERS = st.sampled_from([-6, -1, 1, 2, 3, 4, 6, 8, 12, 24])


def evaluate(x, values):
    args = [evaluate(arg, values) for arg in x.args]
    if x.op == "affine":
        return x.attr[1] + sum(scale * arg for scale, arg in zip(x.attr[0], args, strict=True))
    assert x.op == "var" or args[0] >= 0
    return values[x] if x.op == "var" else divmod(args[0], x.attr)[x.op == "mod"]


def grown(inner):
    """Each is an index, and a function that computes the same."""
    return st.one_of(
        st.builds(
            lambda x, y, c, k: (index.linear([(x[0], 1), (y[0], c)], k), lambda v: x[1](v) + c * y[1](v) + k),
            inner,
            inner,
            NUMBERS,
            st.integers(-3, 3),
        ),
        st.builds(lambda x, c: (index.div(x[0], c), lambda v: x[1](v) // c), inner, NUMBERS.map(abs)),
        st.builds(lambda x, c: (index.mod(x[0], c), lambda v: x[1](v) % c), inner, NUMBERS.map(abs)),
    )


@given(st.recursive(st.sampled_from([(x, lambda v, x=x: v[x]) for x in VARIABLES]), grown, max_leaves=8))
def test_simplifying_keeps_values_and_ranges(pair):
    x, function = pair
    for point in product(*map(range, EXTENTS)):
        values = dict(zip(VARIABLES, point, strict=True))
        assert x.low <= evaluate(x, values) == function(values) <= x.high


@given(st.permutations([2, 2, 2, 3, 3]), st.integers(0, 5))
def test_a_reshape_cancels_against_row_major_strides(factors, count):
    shape = [*factors[:count], 72 // prod(factors[:count])]
    flat = index.var("flat", 72)
    assert index.flatten(index.unflatten(flat, shape), shape) is flat
