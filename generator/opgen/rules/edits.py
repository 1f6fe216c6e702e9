"""Small changes to the values of an example. They know the sorts of values and nothing of any rule."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from opgen.rules.sorts import Sort
from opgen.runtime.functions import shape_of, with_element
from opgen.runtime.values import (
    CONTAINERS,
    DYNAMIC,
    UNDEFINED,
    Block,
    ComplexType,
    Container,
    Elements,
    Holder,
    Ints,
    Parametric,
    Tensor,
    Type,
    Typed,
)
from opgen.spec.constraints import SCALARS
from opgen.spec.model import Declared

ELEMENTS = tuple(Type(name) for name in SCALARS)
ODD_TYPES = (Type("none"), Tensor((2,), "f32"))


def integer_edits(n: int) -> list[int]:
    return [m for m in dict.fromkeys((n + 1, n - 1, 0, 1, -1, 2 * n, n + 4, -n - 5)) if m != n]


def list_edits(items: tuple[Any, ...], spare: Any) -> Iterator[tuple[Any, ...]]:
    if items:
        yield from (items[1:], items[:-1], items[::-1], (*items, items[-1]), (items[0],) * len(items))
    if spare is not None:
        yield from ((spare, *items), (*items, spare))


def shape_edits(shape: Ints) -> Iterator[Ints]:
    for i, n in enumerate(shape):
        for m in dict.fromkeys((n + 1, 1, 2 * n, n - 1, 0, DYNAMIC)):
            if m != n and m >= 0:
                yield (*shape[:i], m, *shape[i + 1 :])
    yield from list_edits(shape, 1)


def scalar_in(type_: Type) -> Type | None:
    element = getattr(type_, "element", type_)
    return element if type(element) is Type else None


class Editor:
    def __init__(self, declared: tuple[Declared, ...]) -> None:
        self.declared = {item.full_name: item for item in declared}

    def rebuilt(self, value: Any, /, **changes: Any) -> Any:
        """A type with other parameters. Those that have defaults go back to them when a shape changes."""
        if isinstance(value, Container):
            return type(value)(changes.get("shape", value.shape), changes.get("element", value.element))
        if not isinstance(value, Parametric):
            element = changes["element"]
            return ComplexType(element) if isinstance(value, ComplexType) else with_element(value, element)
        kept = [p.id for p in self.declared[value.NAME].attributes if not (p.default and "shape" in changes)]
        return type(value)(**{name: getattr(value, name) for name in kept} | changes)

    def parameter_edits(self, value: Type) -> Iterator[dict[str, Any]]:
        if isinstance(value, Container):
            yield from ({"shape": shape} for shape in shape_edits(value.shape))
        if isinstance(value, Holder | ComplexType):
            yield from ({"element": element} for element in ELEMENTS)
        elif isinstance(value, Parametric):
            for parameter in self.declared[value.NAME].attributes:
                old = getattr(value, parameter.id)
                is_shape = parameter.kind in ("kinds.SHAPE", "kinds.DIMS")
                yield from (
                    {parameter.id: new} for new in (shape_edits(old) if is_shape else self.edits(old, parameter.sort))
                )

    def edits(self, value: Any, sort: Sort) -> Iterator[Any]:
        """Values of `sort` that differ from `value` in one way."""
        if sort.name == "optional":
            if value is not None:
                yield None
                yield from self.edits(value, sort.items[0])
        elif sort.name == "list":
            item = sort.items[0]
            for case in item.cases:
                yield tuple(other for other in item.cases if (other in value) != (other == case))
            if not item.cases:
                for i, old in enumerate(value):
                    yield from ((*value[:i], new, *value[i + 1 :]) for new in self.edits(old, item))
                yield from list_edits(value, {"int": 0, "str": "x", "Type": Type("i32")}.get(item.name))
        elif isinstance(value, Block):
            yield from map(Block, list_edits(value.arguments, Type("i32")))
        elif isinstance(value, Typed):
            yield from map(Typed, ("1 : i32", "1 : i64", "1 : index", "true", "1.0 : f32", "dense<1> : tensor<2xi32>"))
        elif isinstance(value, Elements):
            yield from (
                value._replace(type=type_) for type_ in self.edits(value.type, Sort("Tensor")) if value.is_splat
            )
        elif isinstance(value, Type):
            if sort.name == "Container":
                yield from (
                    cls(value.shape, value.element) for cls in CONTAINERS.values() if isinstance(value, Container)
                )
            for changes in self.parameter_edits(value):
                try:
                    yield self.rebuilt(value, **changes)
                except UNDEFINED:
                    continue
            yield from (*ELEMENTS, *ODD_TYPES) if sort.name == "Type" else ()
        elif sort.name == "int":
            yield from integer_edits(value)
        elif sort.name == "float":
            yield from (-value, 0.0, value + 1, value * 1e6)
        elif sort.name == "bool":
            yield not value
        elif sort.name == "str":
            yield from sort.cases or ("", f"{value}x")

    def joint_edits(self, values: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """One change made to every type that shares an element type, or a shape."""
        types = {name: value for name, value in values.items() if isinstance(value, Type)}
        for field, part, edits in (("element", scalar_in, lambda _: ELEMENTS), ("shape", shape_of, shape_edits)):
            groups: dict[Any, list[str]] = {}
            for name, value in types.items():
                groups.setdefault(part(value), []).append(name)
            for old, names in groups.items():
                for new in edits(old) if old is not None and len(names) > 1 else ():
                    with suppress(*UNDEFINED, TypeError):  # it is a let, and not a parameter
                        yield {
                            name: new if types[name] is part(types[name]) else self.rebuilt(types[name], **{field: new})
                            for name in names
                        }
