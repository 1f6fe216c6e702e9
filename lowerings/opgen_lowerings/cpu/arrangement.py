"""Brings a product into the form that its schedule takes, or into another kind of kernel if that suits it better.

The form has the axes batch, outer m, m, outer n, n and k, with one variable each for m and n. Its operands are f32, or
words of integers. The left one is to be broadcast, and vectors are to run along the right one.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise
from math import prod

from opgen_lowerings.cpu import windows
from opgen_lowerings.cpu.blocking import choose, words_of
from opgen_lowerings.cpu.host import Host
from opgen_lowerings.cpu.lanes import SHORT_PERIOD, slope
from opgen_lowerings.cpu.order import by_slope, is_dense, offsets, ordered, plain
from opgen_lowerings.cpu.products import Words, as_f32
from opgen_lowerings.cpu.stage import threads_for
from opgen_lowerings.cpu.tiling import parts_of
from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.axes import joined
from opgen_lowerings.fusion.expr import Expr
from opgen_lowerings.fusion.index import ceil_div
from opgen_lowerings.fusion.kernels import Axis, Kernel, axis
from opgen_lowerings.fusion.rewrite import stepped
from opgen_lowerings.fusion.scalars import is_float, make, reduce
from opgen_lowerings.fusion.splitting import split_gemm

OWN = {"a": "m", "b": "n"}
LEAST_TASK = 48 * 48
"""A product with fewer results than this for each thread is cut along k."""


def with_axes(kernel: Kernel, axes: dict[str, Axis]) -> Kernel:
    return replace(kernel, axes=kernel.axes | axes)


def swapped(kernel: Kernel) -> Kernel:
    outer = {f"outer {new}": kernel.axes.get(f"outer {old}", ()) for old, new in ("mn", "nm")}
    return with_axes(kernel.transposed(), outer)


def arrange(kernel: Kernel, host: Host) -> list[Kernel]:
    if any(is_float(x.type) for x in kernel.operands.values()):
        may_stay_wide = not stepped(kernel.roots) & set(kernel.holes("product"))
        kernel = kernel.with_operands(**{name: as_f32(x, may_stay_wide) for name, x in kernel.operands.items()})
    kernel = plain(kernel)
    for name, other in (("m", "b"), ("n", "a")):  # a batch that only one operand varies along is more of its own
        own = tuple(v for v in kernel.axes["batch"] if v not in kernel.operands[other].vars)
        batch = tuple(v for v in kernel.axes["batch"] if v not in own)
        kernel = with_axes(kernel, {"batch": batch, name: own + kernel.axes[name]})
    for candidate in (kernel, swapped(kernel)):
        image, places = windows.windows(candidate.operands["a"], candidate.axes["m"], candidate.axes["k"])
        if places:
            return convolution(candidate, image, places, host)
    if kernel.extent("m") == kernel.extent("n") == 1:
        return [as_reduction(kernel)]
    kernel, *after = in_parts(kernel, host)
    larger = kernel.operands[max(OWN, key=lambda operand: kernel.extent(OWN[operand]))]
    kernel = flattened(ordered(kernel, "k", offsets(larger, *kernel.operands.values())), host)
    return [min(kernel, swapped(kernel), key=lambda candidate: choose(candidate, host).cycles), *after]


def convolution(kernel: Kernel, image: Expr, places: dict[Expr, Expr], host: Host) -> list[Kernel]:
    """The left operand takes its patches from `image`. That is stored with its channels last, unless each group has
    only one filter: then there is nothing to reuse, and vectors run along the image as it lies."""
    before, is_lone, stem = [], kernel.extent("n") == 1, kernel.stores[0].buffer.name
    variables = (*places, *(v for variables in kernel.axes.values() for v in variables))
    order = by_slope([v for v in variables if v in image.vars], offsets(image))
    if image.op != "load" or (len(image.args) > 1 and (not is_lone or order[-1] in image.args[1].vars)):
        order = tuple(sorted(order, key=lambda v: not is_lone and v in kernel.axes["k"]))
        first, patches = windows.stored(f"{stem}_image", image, order, places)
        before, kernel = [first], kernel.with_operands(a=patches)
    a, b = kernel.operands.values()
    if not is_lone:
        return [*before, flattened(ordered(kernel, "k", offsets(b if is_float(a.type) else a)), host)]
    if not is_dense(b, order[-1]):
        last = tuple(sorted((v for v in variables if v in b.vars), key=lambda v: v is order[-1]))
        first, filters = windows.stored(f"{stem}_filters", b, last, {})
        before, kernel = [*before, first], kernel.with_operands(b=filters)
    return [*before, as_reduction(kernel)]


def as_reduction(kernel: Kernel) -> Kernel:
    a, b = (x if is_float(x.type) else make("extsi", "i32", x) for x in kernel.operands.values())
    total = reduce("addf" if is_float(a.type) else "addi", Words().term(a, b), kernel.counter("k"))
    axes = {"rows": (*kernel.axes["batch"], *kernel.axes["m"], *kernel.axes["n"]), "columns": kernel.axes["k"]}
    return Kernel("reduce", axes, kernel.substituted(dict.fromkeys(kernel.holes("product"), total)).stores)


def in_parts(kernel: Kernel, host: Host) -> list[Kernel]:
    depth, area = kernel.extent("k"), kernel.extent("batch") * prod(max(12, kernel.extent(name)) for name in "mn")
    threads = threads_for(area * depth / host.lanes / 2, host)
    if threads == 1 or (parts := parts_of(depth, threads * LEAST_TASK // area)) == 1:
        return [kernel]
    first, *rest = split_gemm(kernel, parts)
    return [plain(first), *rest]


def contiguous(variables: Axis, guides: list[Expr]) -> Axis:
    """The last of `variables`, as far as every address that runs along them goes on without a jump."""
    jumps = [
        i
        for guide in guides
        for i, (outer, inner) in enumerate(pairwise(variables), 1)
        if 0 < slope(guide, variables[-1]) <= 1 and slope(guide, outer) != slope(guide, inner) * inner.extent
    ]
    run = variables[max(jumps, default=0) :]
    return run if index.volume(run) >= 2 * SHORT_PERIOD else variables


def flattened(kernel: Kernel, host: Host) -> Kernel:
    def guides(operand: str) -> list[Expr]:
        """Patches are read where they lie, an element at a time, so their jumps do not matter."""
        x = kernel.operands[operand]
        return [*(store.offset for store in kernel.stores), *offsets(x)[: 0 if windows.are_patches(x) else 1]]

    for operand, name in OWN.items():
        kernel = ordered(kernel, name, guides(operand))
        inner = contiguous(kernel.axes[name], guides(operand))
        outer = tuple(v for v in kernel.axes[name] if v not in inner)
        kernel = joined(with_axes(kernel, {name: inner, f"outer {name}": outer}), name, inner)
    if is_float(kernel.operands["a"].type):
        return kernel
    words, (*outer_k, k) = words_of(kernel, host), kernel.axes["k"] or (index.number(0),)
    word = index.var("word", ceil_div(k.extent, words.group))
    operands = {name: words.of(x, k, word) for name, x in kernel.operands.items()}
    return with_axes(kernel.with_operands(**operands), {"k": axis(*outer_k, word)})
