"""The functions of the rule language that Python lacks, and what generated verifiers call."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterable
from math import prod
from typing import Any, TypeVar

from opgen.runtime.values import DYNAMIC, Container, Ints

T = TypeVar("T")
LONGEST_RANGE = 1 << 16


def span(*bounds: int) -> Ints:
    """`range` in a rule. It is bounded, since its arguments may come from the IR."""
    numbers = range(*bounds)
    if len(numbers) > LONGEST_RANGE:
        raise ValueError(f"a range is longer than {LONGEST_RANGE}")
    return tuple(numbers)


def distinct(items: tuple[object, ...]) -> bool:
    return len(set(items)) == len(items)


def all_equal(items: tuple[object, ...]) -> bool:
    return len(set(items)) <= 1


def present(items: Iterable[T | None]) -> tuple[T, ...]:
    return tuple([item for item in items if item is not None])


def is_static(shape: Ints) -> bool:
    return DYNAMIC not in shape


def row_major(shape: Ints) -> Ints:
    return tuple([prod(shape[i + 1 :]) for i in range(len(shape))])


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


def show(value: object) -> str:
    """A value as a message spells it."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(show, value))}]"
    return "none" if value is None else str(value)


def hook(name: str) -> Any:
    """The object that a spec names as `module:attribute`, imported on first use."""
    return pkgutil.resolve_name(name)
