"""Type constraints: how they are written, and the tests that they compile to."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from opgen.rules import sorts
from opgen.rules.expressions import AND, ATOM, COMPARISON, NOT, OR, Code, combined
from opgen.rules.sorts import BOOL, TYPE, Sort, join
from opgen.rules.syntax import Parsed
from opgen.runtime.diagnostics import suggest
from opgen.runtime.values import Type
from opgen.spec import schema
from opgen.spec.source import Text

SCALARS = (
    *("f32", "f16", "bf16", "f64", "index", "i1"),
    *(f"{sign}i{width}" for width in (32, 8, 64, 16, 4) for sign in ("", "s", "u")),
    *("f8E4M3FN", "f8E4M3FNUZ", "f8E5M2", "f8E5M2FNUZ", "f8E8M0FNU", "f6E2M3FN", "f6E3M2FN", "f4E2M1FN"),
)
"""The usual ones. A constraint may name any other that MLIR has."""
Seen = dict[str, list["Alternative"]]
"""What each name in a constraint has come to, so that it is read only once."""
LONGEST_CHAIN = 40
MOST_ALTERNATIVES = 1000


def is_scalar(name: str) -> bool:
    return name in ("index", "none") or Type(name).is_integer or Type(name).is_float


def string_tuple(words: tuple[str, ...]) -> str:
    quoted = [f'"{word}"' for word in words]
    return f"({', '.join(quoted)}{',' * (len(quoted) == 1)})"


class Alternative(NamedTuple):
    """Some scalar types; or a class, perhaps with a constraint on its element."""

    cls: Sort = TYPE
    scalars: tuple[str, ...] = ()
    constant: str | None = None
    """The generated name of `scalars`."""
    element: Constraint | None = None
    """On any type, this is `Like[...]`."""
    conditions: tuple[Callable[[Code], Code], ...] = ()

    def tests(self, value: Code) -> list[Code]:
        found = []
        if self.cls not in (TYPE, value.sort):
            found.append(combined(f"isinstance({value.text}, {self.cls})", BOOL, ATOM, value))
        if self.scalars:
            found.append(
                combined(f"{value.text} in {self.constant or string_tuple(self.scalars)}", BOOL, COMPARISON, value)
            )
        if self.element:
            inner = f"mapped_element({value.text})" if self.cls == TYPE else f"{value.text}.element"
            found += filter(None, [self.element.test(combined(inner, TYPE, ATOM, value))])
        return found + [condition(value._replace(sort=self.cls)) for condition in self.conditions]


class Constraint(NamedTuple):
    alternatives: list[Alternative]

    @property
    def cls(self) -> Sort:
        """The narrowest class of the types that it admits."""
        result = sorts.NOTHING
        for alternative in self.alternatives:
            result = join(result, alternative.cls) or TYPE
        return TYPE if "|" in result.name else result

    @property
    def only_scalar(self) -> str | None:
        """The type, if it admits just one and that is a scalar."""
        [first, *rest] = self.alternatives
        return first.scalars[0] if len(first.scalars) == 1 and not rest else None

    @property
    def size(self) -> int:
        return sum(1 + (each.element.size if each.element else 0) for each in self.alternatives)

    def test(self, value: Code) -> Code | None:
        """What remains to be checked of `value`, given its sort."""
        options = []
        for alternative in self.alternatives:
            if not (parts := alternative.tests(value)):
                return None
            both = combined(" and ".join(part.within(NOT) for part in parts), BOOL, AND, *parts)
            options.append(both if len(parts) > 1 else parts[0])
        either = combined(" or ".join(option.within(NOT) for option in options), BOOL, OR, *options)
        return either if len(options) > 1 else options[0]


@dataclass
class Constraints:
    """Reads constraints, given the names that they may use."""

    aliases: Mapping[Any, schema.Constraint]
    classes: Mapping[str, Sort]
    constants: Mapping[str, str]
    """The generated name of each alias that is a set of scalars."""
    condition: Callable[[Text, Code], Code]

    def read(
        self, text: Text, start: int = 0, end: int | None = None, within: tuple[str, ...] = (), seen: Seen | None = None
    ) -> Constraint:
        parsed, names = Parsed(text, start, end), {} if seen is None else seen

        def visit(node: ast.expr) -> list[Alternative]:
            match node:
                case ast.BinOp(op=ast.BitOr()):
                    both = visit(node.left) + visit(node.right)
                    plain = [a for a in both if a.scalars and not a.conditions]
                    scalars = tuple(dict.fromkeys(name for a in plain for name in a.scalars))
                    return [a for a in both if a not in plain] + [Alternative(scalars=scalars)] * bool(scalars)
                case ast.Name(id=name):
                    if name not in names:
                        names[name] = self.named(parsed, node, name, within, names)
                    return names[name]
                case ast.Subscript(value=ast.Name(id="Like")) if "Like" not in (*self.aliases, *self.classes):
                    return [Alternative(element=Constraint(visit(node.slice)))]
                case ast.Subscript():
                    classes, element = visit(node.value), Constraint(visit(node.slice))
                    if not all(alternative.cls.members.get("element") == TYPE for alternative in classes):
                        raise parsed.fault(node, "brackets constrain the `element` of a class that has one")
                    if any(alternative.element for alternative in classes):
                        raise parsed.fault(node, "the element is constrained already")
                    return [alternative._replace(element=element) for alternative in classes]
            raise parsed.fault(node, "a constraint is made of names, | and brackets, as in Tensor[f16 | f32]")

        found = Constraint(visit(parsed.root))
        if found.size > MOST_ALTERNATIVES:
            raise text.fault(f"a constraint may expand to at most {MOST_ALTERNATIVES} alternatives")
        return found

    def named(
        self, parsed: Parsed, node: ast.expr, name: str, within: tuple[str, ...], seen: Seen
    ) -> list[Alternative]:
        if name in self.classes:
            return [Alternative(self.classes[name])]
        if len(within) > LONGEST_CHAIN:
            raise parsed.fault(node, f"constraints may name each other in a chain of at most {LONGEST_CHAIN}")
        if name in within:
            raise parsed.fault(node, f"constraint '{name}' is defined in terms of itself")
        if name in self.aliases and name not in SCALARS:
            alias = self.aliases[name]
            found = (
                self.read(alias.type, within=(*within, name), seen=seen).alternatives if alias.type else [Alternative()]
            )
            if check := alias.check:
                return [
                    a._replace(conditions=(*a.conditions, lambda value: self.condition(check, value))) for a in found
                ]
            return [found[0]._replace(constant=self.constants[name])] if name in self.constants else found
        if is_scalar(name):
            return [Alternative(scalars=(name,))]
        if name in sorts.BUILTINS:
            return [Alternative(sorts.BUILTINS[name])]
        known = [*SCALARS, *self.classes, *self.aliases, *sorts.BUILTINS]
        raise parsed.fault(node, f"no type or constraint is called '{name}'", suggest(name, known))
