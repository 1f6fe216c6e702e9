"""`--linalg-to-rock`: products and tagged insert_slices become rock ops. All other ops stay."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from opgen.runtime.mlir import ir
from opgen.runtime.module import Refusal
from opgen_lowerings.builder import producer
from opgen_lowerings.linalg.export import ExportAlgebra
from opgen_lowerings.linalg.products import Terms, accesses, is_product, yielded
from opgen_lowerings.linalg.tensors import reshape
from opgen_lowerings.literals import splat_value
from opgen_lowerings.replacement import Builder, replace_ops
from opgen_lowerings.rock import building
from opgen_lowerings.shapes import element_of, shape_of

Value: TypeAlias = ir.Value
Lengths = dict[str, int]
ROLES = {(True, True, True): "g", (True, False, True): "n", (False, True, True): "k", (True, True, False): "c"}
"""By whether the first input, the second and the output use a loop. In a matrix product, n is rows and k columns."""


def is_zero(x: Value) -> bool:
    fill = producer(x, "linalg.fill")
    return splat_value(fill.operands[0] if fill else x) == 0


def is_plain_window(op: ir.OpView) -> bool:
    """Whether an insert_slice has a static window, with steps of 1, and keeps the rank."""
    return (
        len(op.operands) == 2
        and set(op.attributes["static_strides"]) <= {1}
        and (tuple(op.attributes["static_sizes"]) == shape_of(op.operands[0]))
    )


def unpadded(x: Value) -> tuple[Value, list[tuple[int, int]]]:
    """What `x` has inside a margin of zeros, and that margin."""
    if (op := producer(x, "tensor.insert_slice")) and is_plain_window(op) and is_zero(op.operands[1]):
        lows = op.attributes["static_offsets"]
    elif (op := producer(x, "tensor.pad")) and len(op.operands) == 1 and is_zero(yielded(op)):
        lows = op.attributes["static_low"]
    else:
        return x, [(0, 0)] * len(shape_of(x))
    sizes = zip(lows, shape_of(op.operands[0]), shape_of(x), strict=True)
    return op.operands[0], [(low, outer - inner - low) for low, inner, outer in sizes]


def named(indices: list[list[Terms]]) -> list[list[str]] | None:
    """A name for each dimension of each operand, if the op is a product or a convolution that rock has."""
    loops = [{loop for terms in index for loop in terms} for index in indices]
    windows = [terms for terms in indices[0] if len(terms) > 1]
    names = {loop: ROLES.get(tuple(loop in used for used in loops), "") for loop in set().union(*loops)}  # type: ignore[arg-type]
    for i, terms in enumerate(windows):
        if sorted(names[loop] for loop in terms) != ["c", "n"]:
            return None
        names |= dict.fromkeys(terms, str(i))
    plain = [terms for index in indices for terms in index if not any(terms is window for window in windows)]
    found = [[names[next(iter(terms))] for terms in index] for index in indices]
    fits = all(list(terms.values()) == [1] for terms in plain) and all(len(set(x) - {""}) == len(x) for x in found)
    return found if fits else None


def lengths(x: Value, names: list[str], wanted: str) -> Lengths:
    """With a length of 1 for each wanted dimension that `x` lacks."""
    own = dict(zip(names, shape_of(x), strict=True))
    return own | {name: 1 for name in wanted if name not in own}


def gemm(op: ir.OpView, names: list[list[str]]) -> Callable[[], Value] | None:
    if any("g" in own[1:] for own in names):
        return None
    a, b, c = map(lengths, op.operands, names, ("nc", "ck", "nk"))

    def build() -> Value:
        left, right = (reshape(x, list(own.values())) for x, own in zip(op.operands, (a, b), strict=False))
        transposed = [list(own)[-1] != last for own, last in zip((a, b, c), "ckk", strict=True)]
        return reshape(building.gemm(op, left, right, tuple(c.values()), transposed), shape_of(op.results[0]))

    return build


def convolution(op: ir.OpView, names: list[list[str]], indices: list[list[Terms]]) -> Value:
    image, margins = unpadded(op.operands[0])
    if any(any(margin) for margin, name in zip(margins, names[0], strict=True) if not name.isdigit()):
        image, margins = op.operands[0], [(0, 0)] * len(margins)
    places = {loop for terms in indices[2] for loop in terms}
    spatial = [i for i, name in enumerate(names[0]) if name.isdigit()]
    strides, dilations = (
        tuple(step for i in spatial for loop, step in indices[0][i].items() if (loop in places) == is_place)
        for is_place in (True, False)
    )
    return building.convolution(
        op, (image, lengths(image, names[0], "ngc")), (op.operands[1], lengths(op.operands[1], names[1], "gkc")),
        lengths(op.results[0], names[2], "ngk"),
        building.Window(tuple(n for i in spatial for n in margins[i]), strides, dilations), reshape,
    )  # fmt: skip


def product(op: ir.OpView) -> Builder | None:
    if not (is_product(op) and (indices := accesses(op)) and (names := named(indices))):
        return None
    build = (lambda: convolution(op, names, indices)) if "0" in names[0] else gemm(op, names)
    if not build or not any(name in names[0] for name in "c0"):
        return None

    def accumulated() -> list[Value]:
        total, start, element = build(), op.operands[2], element_of(op.results[0])
        if is_zero(start):
            return [total]
        terms = [(start, element), (total, element)]
        return [ExportAlgebra().compute(shape_of(total), element, terms, lambda math, x, y: math.apply("add", x, y))]

    return accumulated


def anchor(op: ir.OpView) -> Builder | None:
    if op.operation.name.startswith("linalg."):
        return product(op)
    if "rock.is_expand_strides" not in op.attributes:
        return None
    is_static = op.results[0].type.has_static_shape
    if not (is_static and is_plain_window(op)) or any(op.attributes["static_offsets"]):
        raise Refusal(op, "is tagged rock.is_expand_strides, but does not fill the low corner of a static tensor")
    return lambda: building.expand_strides(op)


def linalg_to_rock(module: ir.Module) -> None:
    replace_ops(module, ("linalg.", "tensor.insert_slice"), anchor)
