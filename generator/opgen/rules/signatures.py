"""The functions of the rule language: what each takes, what it gives, and its Python."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from opgen.rules.sorts import BOOL, BUILTINS, CONTAINERS, INT, INTS, TYPE, Sort, join, list_of

Signature = Callable[[list[Sort]], Sort | None]


class Function(NamedTuple):
    code: str
    takes: str
    result: Signature
    lazy: bool = False
    """Whether it can take a generator."""


def fixed(result: Sort, *overloads: tuple[Sort, ...]) -> Signature:
    def signature(given: list[Sort]) -> Sort | None:
        fits = (len(given) == len(wanted) and tuple(map(join, given, wanted)) == wanted for wanted in overloads)
        return result if any(fits) else None

    return signature


def of_items(result: Callable[[Sort], Sort]) -> Signature:
    return lambda given: result(given[0].items[0]) if [sort.name for sort in given] == ["list"] else None


def zipped(given: list[Sort]) -> Sort | None:
    if len(given) < 2 or any(sort.name != "list" for sort in given):
        return None
    return list_of(Sort("tuple", tuple(sort.items[0] for sort in given)))


def position(given: list[Sort]) -> Sort | None:
    return INT if len(given) == 2 and join(given[0], list_of(given[1])) == given[0] else None


FUNCTIONS = {
    "len": Function("len({})", "a list", of_items(lambda item: INT)),
    "abs": Function("abs({})", "an integer", fixed(INT, (INT,))),
    **{
        name: Function(f"{name}({{}})", "a list of integers, or two", fixed(INT, (INTS,), (INT, INT)), lazy=True)
        for name in ("min", "max")
    },
    **{
        name: Function(f"{name}({{}})", "a list of integers", fixed(INT, (INTS,)), lazy=True)
        for name in ("sum", "prod")
    },
    **{
        name: Function(f"{name}({{}})", "a list of conditions", fixed(BOOL, (list_of(BOOL),)), lazy=True)
        for name in ("all", "any")
    },
    "range": Function("span({})", "one or two integers", fixed(INTS, (INT,), (INT, INT))),
    "sorted": Function("tuple(sorted({}))", "a list of integers", fixed(INTS, (INTS,)), lazy=True),
    "zip": Function("tuple(zip({}, strict=True))", "two or more lists", zipped),
    "enumerate": Function("tuple(enumerate({}))", "a list", of_items(lambda item: list_of(Sort("tuple", (INT, item))))),
    "index": Function("tuple.index({})", "a list and an item", position),
    "count": Function("tuple.count({})", "a list and an item", position),
    "distinct": Function("distinct({})", "a list", of_items(lambda item: BOOL)),
    "all_equal": Function("all_equal({})", "a list", of_items(lambda item: BOOL)),
    "present": Function(
        "present({})", "a list", of_items(lambda item: list_of(item.items[0] if item.name == "optional" else item))
    ),
    "with_shape": Function(
        "with_shape({})",
        "a tensor, memref or vector, and a shape",
        fixed(CONTAINERS["Container"], (CONTAINERS["Container"], INTS)),
    ),
    "element_of": Function("element_of({})", "a type", fixed(TYPE, (TYPE,))),
    "with_element": Function("with_element({})", "two types", fixed(TYPE, (TYPE, TYPE))),
    "compatible_shapes": Function("compatible_shapes({})", "a list of types", fixed(BOOL, (list_of(TYPE),))),
    "complex_of": Function("ComplexType({})", "a type", fixed(BUILTINS["Complex"], (TYPE,))),
    "is_static": Function("is_static({})", "a shape", fixed(BOOL, (INTS,))),
    "row_major": Function("row_major({})", "a shape", fixed(INTS, (INTS,))),
    "stretches": Function("stretches({})", "two shapes", fixed(BOOL, (INTS, INTS))),
    "combines": Function("combines({})", "a list of shapes and a shape", fixed(BOOL, (list_of(INTS), INTS))),
    "broadcast": Function("broadcast({})", "a list of shapes", fixed(INTS, (list_of(INTS),))),
}
