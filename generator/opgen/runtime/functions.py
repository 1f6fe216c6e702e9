"""The functions of the rule language that Python lacks, and what generated verifiers call."""

from __future__ import annotations

import math
import pkgutil
from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any, TypeVar

from opgen.runtime.diagnostics import Error
from opgen.runtime.values import (
    BUDGET,
    DYNAMIC,
    MOST_STEPS,
    Container,
    Holder,
    Ints,
    MemRef,
    Parametric,
    Type,
    UnrankedMemRef,
    builtin_type,
)

T = TypeVar("T")
LONGEST_RANGE = 1 << 16


class TooCostly(ValueError):
    """Rules took more steps than they may."""


def spend(steps: int) -> None:
    BUDGET.steps -= steps
    if BUDGET.steps < 0:
        raise TooCostly(f"its ranges and nested loops take more than {MOST_STEPS} steps")


def metered(items: tuple[T, ...]) -> tuple[T, ...]:
    """What a loop inside another runs over."""
    spend(len(items))
    return items


def prod(numbers: Iterable[int]) -> int:
    """The digits pile up, so the time grows with the square of the count."""
    spend(len(factors := tuple(numbers)) ** 2)
    return math.prod(factors)


def span(*bounds: int) -> Ints:
    """`range` in a rule. It is bounded, since its arguments may come from the IR."""
    numbers = range(*bounds)
    if len(numbers) > LONGEST_RANGE:
        raise ValueError(f"a range is longer than {LONGEST_RANGE}")
    return metered(tuple(numbers))


def distinct(items: tuple[object, ...]) -> bool:
    return len(set(items)) == len(items)


def all_equal(items: tuple[object, ...]) -> bool:
    return len(set(items)) <= 1


def present(items: Iterable[T | None]) -> tuple[T, ...]:
    return tuple([item for item in items if item is not None])


def is_static(shape: Ints) -> bool:
    return DYNAMIC not in shape


def row_major(shape: Ints) -> Ints:
    spend(len(shape) ** 2)
    return tuple([math.prod(shape[i + 1 :]) for i in range(len(shape))])


def stretches(shape: Ints, target: Ints) -> bool:
    """Whether NumPy would broadcast `shape` to `target`."""
    if shape == target:
        return True
    return len(shape) <= len(target) and all(n in (1, m) for n, m in zip(shape[::-1], target[::-1], strict=False))


def broadcast(shapes: tuple[Ints, ...]) -> Ints:
    """Right-aligned, the first length other than 1 in each dimension."""
    if all_equal(shapes):
        return shapes[0]
    rank = max(map(len, shapes))
    padded = [(1,) * (rank - len(shape)) + shape for shape in shapes]
    return tuple([next((n for n in column if n != 1), 1) for column in zip(*padded, strict=True)])


def combines(shapes: tuple[Ints, ...], target: Ints) -> bool:
    """Whether NumPy would broadcast `shapes` together to exactly `target`."""
    if shapes.count(target) == len(shapes):
        return True
    return broadcast(shapes) == target and all(stretches(shape, target) for shape in shapes)


def with_shape(type_: Container, shape: Ints) -> Container:
    return type(type_)(shape, type_.element)


def element_of(type_: Type) -> Type:
    """Of a tensor, memref or vector, or of a declared type with an `element`. Any other type is its own."""
    element = getattr(type_, "element", None)
    return element if isinstance(element, Type) and isinstance(type_, Holder | Parametric) else type_


def shape_of(value: object) -> Ints | None:
    """Of a type that has a list of lengths called `shape`."""
    shape = getattr(value, "shape", None)
    return shape if isinstance(shape, tuple) and all(isinstance(n, int) for n in shape) else None


def mapped_element(type_: Type) -> Type:
    """What `Like[...]` constrains: the element of a tensor or a vector, or else the type itself."""
    return type_.element if isinstance(type_, Holder) and not isinstance(type_, MemRef | UnrankedMemRef) else type_


def with_element(type_: Type, element: Type) -> Type:
    """The type whose `element_of` is `element`, and that is otherwise the same."""
    if isinstance(type_, Holder):
        head, _, tail = type_.partition("<")
        return builtin_type(f"{head}<{tail.replace(type_.element, element, 1)}", lambda _: element)
    if isinstance(type_, Parametric) and "element" in type_.PARAMETERS and element_of(type_) is not type_:
        parameters: dict[str, Any] = {name: getattr(type_, name) for name in type_.PARAMETERS}
        return type(type_)(**parameters | {"element": element})
    return element


def compatible_shapes(types: tuple[Type, ...]) -> bool:
    """Whether all are scalars, or none is and their shapes could be equal once all lengths are known."""
    shapes = [shape for type_ in types if (shape := shape_of(type_)) is not None]
    return (
        all_equal(tuple(element_of(type_) is type_ for type_ in types))
        and all_equal(tuple(map(len, shapes)))
        and all(len(set(column) - {DYNAMIC}) <= 1 for column in zip(*shapes, strict=True))
    )


def segmented(items: tuple[T, ...], sizes: Ints) -> tuple[tuple[T, ...], ...]:
    """Runs of `items` of the given sizes, and one more if any are left."""
    runs = [items[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]
    return tuple(runs + [items[sum(sizes) :]] * (sum(sizes) != len(items)))


def show(value: object) -> str:
    """A value as a message spells it."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(show, value))}]"
    return "none" if value is None else str(value)


def hook(name: str) -> Any:
    """The object that a spec names as `module:attribute`, imported on first use."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as fault:
        hint = "its module belongs in the project's lowerings/"
        raise Error.at(None, f"cannot load the hook '{name}' that a spec names: {fault}", hint) from None
